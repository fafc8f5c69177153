"""Count an annotation file's objects, list every fault in it and its frames, and draw a preview."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvis.cli.options import add_flag, labels_path


def add_labels(parser: ArgumentParser) -> None:
    """Adds the arguments for an annotation file and its frames."""
    parser.add_argument(
        "annotations", type=labels_path, help="a YouTube-VIS or COCO file, or a folder from convert"
    )
    add_flag(
        parser,
        "frames",
        type=Path,
        help="the folder of the frames, if it is not beside the file",
    )


def configure(parser: ArgumentParser) -> None:
    """Adds the command's arguments."""
    add_labels(parser)
    add_flag(
        parser,
        "preview",
        type=Path,
        metavar="FILE",
        help="the picture to draw (default: NAME.preview.jpg beside the file)",
    )


def run(args: Namespace) -> None:
    """Checks the annotation file and its frames."""
    from mmvis.labels.review import review

    review(args.annotations, args.frames, args.preview, print)
