"""Measure tracks: distances, zones, bouts, contacts and groups, with a report."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path

from mmvis.cli.options import add_excerpt, add_flag, count, frame_rate, moment, natural


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis measure`."""
    parser.add_argument("tracks", type=Path, help="a folder from mmvis track, or its tracks.csv")
    add_flag(
        parser,
        "zones",
        type=Path,
        metavar="FILE",
        help="a file of arenas, zones, lines, periods and scale (default: zones.json beside "
        "tracks.csv)",
    )
    add_flag(
        parser,
        "scale",
        metavar="412px=30cm",
        help="one length in pixels and in any real unit. It replaces the scale of --zones. "
        "Without either, lengths stay in pixels",
    )
    add_excerpt(parser)
    add_flag(
        parser, "bin", type=moment, help="also give the tables for each time bin of this length"
    )
    add_flag(
        parser,
        "sheet",
        type=Path,
        metavar="FILE",
        help="a CSV or Excel file that gives videos, arenas or tracks columns of your own",
    )
    add_flag(
        parser,
        "group_by",
        nargs="+",
        metavar="COLUMN",
        help="the sheet's columns that make the groups (default: treatment and group, or else all "
        "but name)",
    )
    for name, kind, effect in (
        (
            "smooth",
            count,
            "average an odd number N of positions. --smooth 1 --max-gap 0 gives the raw path "
            "(default: estimate each track's noise, and remove it)",
        ),
        (
            "max_gap",
            natural,
            "bridge up to N missed frames in a row by a straight line (default: the frames of "
            "half a second, and at least 3)",
        ),
        (
            "min_frames",
            count,
            "leave out tracks that are found in fewer than N frames (default: 1)",
        ),
    ):
        add_flag(parser, name, type=kind, help=effect)
    for name, placeholder, effect in (
        (
            "immobile_speed",
            "V",
            "the speed under which an animal is immobile, in body lengths a second (default: 0.1)",
        ),
        (
            "freezing_change",
            "S",
            "the share of a freezing animal's mask that may change in 0.2 s (default: 0.02, plus "
            "as many pixels as the body is long)",
        ),
        ("min_bout", "T", "the seconds that immobility and freezing must last (default: 1)"),
        (
            "contact_gap",
            "D",
            "the widest gap between two masks that counts as contact, in body lengths (default: "
            "0.05)",
        ),
    ):
        add_flag(parser, name, type=float, metavar=placeholder, help=effect)
    add_flag(
        parser,
        "fps",
        type=frame_rate,
        help="the frames a second of the recording, for footage that states no rate or is in slow "
        "motion or time-lapse. It replaces the tracks' times",
    )
    add_flag(
        parser,
        "stride",
        type=count,
        help="the --stride of track, for a table that is no longer in its folder",
    )
    add_flag(parser, "no_plots", action="store_true", help="write no plots and no report")
    add_flag(parser, "plots", choices=("pdf", "svg"), help="write the plots in this format too")
    add_flag(parser, "boris", action="store_true", help="also write the bouts for BORIS")
    add_flag(
        parser,
        "out",
        type=Path,
        help="the folder for the tables and plots (default: measures/ beside tracks.csv)",
    )


def run(args: Namespace) -> None:
    """Measures the tracks into a folder, and prints the totals."""
    from mmvis.measures.job import REPORT, Job
    from mmvis.measures.method import Method
    from mmvis.measures.summary import summary

    out = args.out or (args.tracks if args.tracks.is_dir() else args.tracks.parent) / "measures"
    given = {field.name: getattr(args, field.name) for field in fields(Method)}
    method = Method(**{name: value for name, value in given.items() if value is not None})
    plots = not args.no_plots and (args.plots or True)
    inputs = args.tracks, args.zones, args.scale, args.sheet, args.group_by
    print(summary(Job(*inputs, method, out, plots, args.boris).run(keep_frames=False)))
    print(f"See {out / REPORT if plots else out}")
