"""Draw labels, results or a folder of tracks, as videos and an overview.

It needs no model. Each frame shows its number and its time.
"""

from argparse import ArgumentParser, Namespace
from fractions import Fraction
from pathlib import Path

from mmvis.cli.options import (
    add_excerpt,
    add_flag,
    add_style,
    fraction,
    frame_rate,
    labels_path,
    read_style,
)


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis show`."""
    parser.add_argument(
        "file",
        type=Path,
        help="YouTube-VIS annotations or results, or a folder from track or convert",
    )
    add_flag(
        parser,
        "out",
        type=Path,
        help="the folder for the videos (default: NAME.show beside the file, or show/ in a folder "
        "of tracks)",
    )
    add_flag(
        parser,
        "truth",
        type=labels_path,
        help="draw these labels beside the tracks, to compare",
    )
    add_flag(
        parser,
        "annotations",
        type=Path,
        metavar="FILE",
        help="the annotation file whose videos the results are for. It is needed for results "
        "outside a work directory or a folder of tracks",
    )
    add_flag(
        parser,
        "frames",
        type=Path,
        help="where the frames or the footage are now, if they have moved",
    )
    add_flag(
        parser,
        "videos",
        nargs="+",
        default=[],
        metavar="NAME",
        help="draw only these videos (default: all)",
    )
    add_flag(
        parser,
        "min_score",
        type=fraction,
        help="hide tracks whose mean score is lower (default: 0.3, or 0 in a folder of tracks)",
    )
    add_flag(
        parser,
        "fps",
        type=frame_rate,
        help="the frames a second at which to play footage that states no rate (default: 6 for "
        "labelled frames)",
    )
    add_excerpt(parser)
    add_style(parser)


def run(args: Namespace) -> None:
    """Draws the videos, and prints where they are."""
    from mmvis.evaluation import SURE_SCORE
    from mmvis.formats.tracks_folder import tracks_folder
    from mmvis.pipelines.show import from_file, from_tracks, from_tracks_and_truth, show
    from mmvis.video.excerpt import Excerpt

    part = Excerpt(args.start, args.end)
    folder = None if args.annotations else tracks_folder(args.file)
    file = args.file if folder else labels_path(args.file)
    out = folder / "show" if folder and file.suffix != ".json" else file.with_suffix(".show")
    least = (0 if folder else SURE_SCORE) if args.min_score is None else args.min_score
    settings = args.frames, least, args.fps or Fraction(6)
    if folder and args.truth:
        videos = from_tracks_and_truth(folder, args.truth, *settings)
    elif folder:
        videos = from_tracks(folder, args.frames, least, args.fps)
    else:
        videos = from_file(file, args.truth or args.annotations, *settings, bool(args.truth))
    print(show(videos, args.videos, args.out or out, read_style(args), part))
