"""Measure tracks: distances, speeds, time in zones and crossings of lines, with plots."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.cli.options import add_flag, count, frame_rate, natural


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis measure`."""
    parser.add_argument("tracks", type=Path, help="a folder from mmvis track, or its tracks.csv")
    add_flag(
        parser,
        "zones",
        type=Path,
        metavar="FILE",
        help="zones, lines and scale (default: zones.json beside tracks.csv, if it is there)",
    )
    add_flag(
        parser,
        "scale",
        metavar="412px=30cm",
        help="a length in pixels and in real units (default: lengths stay in pixels)",
    )
    for name, kind, default, effect in (
        ("smooth", count, 1, "average each position with its neighbours, N in all; N is odd"),
        ("max_gap", natural, 0, "bridge up to N missed frames in a row by a straight line"),
        ("min_frames", count, 1, "leave out tracks that are found in fewer than N frames"),
    ):
        text = f"{effect} (default: {default})"
        add_flag(parser, name, type=kind, default=default, help=text)
    add_flag(
        parser,
        "fps",
        type=frame_rate,
        help="frames a second as recorded, in place of the table's times",
    )
    add_flag(
        parser,
        "stride",
        type=count,
        help="the --stride of track, for a table that is no longer in its folder",
    )
    add_flag(parser, "no_plots", action="store_true", help="write the tables alone")
    add_flag(
        parser,
        "out",
        type=Path,
        help="for the tables and plots (default: measures/ beside tracks.csv)",
    )


def run(args: Namespace) -> None:
    """Measures the tracks into a folder, and prints the totals."""
    from mmvis.measures import measure
    from mmvis.measures.summary import summary

    out = args.out or (args.tracks if args.tracks.is_dir() else args.tracks.parent) / "measures"
    names = "zones", "scale", "fps", "stride", "smooth", "max_gap", "min_frames"
    settings = {name: getattr(args, name) for name in names}
    print(summary(measure(args.tracks, **settings, out=out, plots=not args.no_plots)))
    print(f"See {out}")
