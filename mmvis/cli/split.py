"""Hold videos or pictures out for scoring, or stretches of time where there are too few videos."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.cli.check import add_labels
from mmvis.cli.options import add_flag, fraction, natural


def configure(parser: ArgumentParser) -> None:
    """Adds the command's arguments."""
    add_labels(parser)
    add_flag(
        parser, "fraction", type=fraction, metavar="F", help="the share to hold out (default: 0.2)"
    )
    add_flag(
        parser,
        "seed",
        type=natural,
        help="another seed makes another choice (default: 0)",
    )
    add_flag(
        parser,
        "by",
        choices=("videos", "time"),
        help="hold out whole videos, or a stretch of each (default: time for one or two videos)",
    )
    add_flag(
        parser,
        "gap",
        type=natural,
        help="the number of labelled frames to leave out beside a held-out stretch (default: a "
        "twentieth of its video)",
    )
    add_flag(
        parser,
        "fresh",
        action="store_const",
        const=True,
        help="follow neither an earlier split nor the one that the labels' source brought",
    )
    add_flag(
        parser,
        "keep",
        type=Path,
        help="the folder of an earlier split to follow, so that no frame changes its split",
    )
    add_flag(
        parser,
        "out",
        type=Path,
        help="the folder for train.json and valid.json (default: beside the file). It notes where "
        "the frames are, so mmvis train can take --cfg-options data_root=DIR",
    )


def run(args: Namespace) -> None:
    """Splits the labels, and prints the counts of both files."""
    from mmvis.labels.checking import read_checked_annotations
    from mmvis.labels.holdout import hold_out
    from mmvis.labels.review import summarise

    annotations = read_checked_annotations(args.annotations)
    flags = ("fraction", "seed", "by", "gap", "fresh")
    asked = {name: value for name in flags if (value := getattr(args, name)) is not None}
    out = args.out or args.annotations.parent
    parts = hold_out(annotations, out, args.frames, args.keep, **asked)
    print("\n\n".join(summarise(annotations, path, kept) for path, kept in parts.items()))
