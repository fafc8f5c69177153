"""Turn labels from CVAT, labelme, YOLO, COCO and other tools into a data set, or back."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from mmvis.base.errors import MmvisError
from mmvis.cli.options import add_flag, natural

if TYPE_CHECKING:
    from mmvis.prompts.labelling import Labeller

_POSES, _SEGMENT = ("deeplabcut", "sleap"), {"segment", "segment_model"}


def configure(parser: ArgumentParser) -> None:
    """Adds the command's arguments."""
    parser.add_argument(
        "sources",
        nargs="+",
        type=Path,
        help="label files, zips, their folders, or a folder of tracks",
    )
    parser.add_argument("out", type=Path, help="a new or empty folder, for labels.json and frames/")
    add_flag(
        parser,
        "to",
        choices=("coco", "cvat", "mots", "png", *_POSES),
        help="write this format in place of a data set; the last two take a folder of tracks",
    )
    add_flag(
        parser,
        "format",
        choices=("mot", "mot-cvat", "mot-anylabeling", "yolo", "yolo-scores"),
        help="which kind of MOT or YOLO text the sources are, if their content cannot tell",
    )
    add_flag(
        parser,
        "frames",
        type=Path,
        metavar="PATH",
        help="the videos or frames, if they are not beside the labels",
    )
    add_flag(
        parser,
        "classes",
        nargs="+",
        default=[],
        metavar="NAME",
        help="one name for all objects, or one for each id or class number, in order",
    )
    add_flag(
        parser,
        "identity",
        metavar="RULE",
        help="what links shapes into one object: track, group, label, or an attribute's name. If "
        "each animal has a label of its own, give --identity label --classes NAME",
    )
    add_flag(
        parser,
        "first_frame",
        type=natural,
        help="the number that the labels give to a video's first frame",
    )
    add_flag(
        parser,
        "same_numbers",
        action="store_true",
        help="give each label to the frame that has the same number in its file's name",
    )
    add_flag(
        parser,
        "skip_empty",
        action="store_true",
        help="take frames without an object as not labelled",
    )
    add_flag(
        parser,
        "skip_missing",
        action="store_true",
        help="leave out the labels of frames that the video lacks",
    )
    add_flag(
        parser,
        "no_crowds",
        action="store_true",
        help="take regions marked as crowds as ordinary objects",
    )
    add_flag(
        parser,
        "pictures",
        action="store_true",
        help="take frames as separate pictures, with no tracks between them",
    )
    add_flag(
        parser,
        "segment",
        action="store_true",
        help="have SAM 2.1 make masks from boxes and points. If it is stopped, it keeps the masks "
        "that it has made",
    )
    add_flag(
        parser,
        "segment_model",
        metavar="SAM",
        help="another SAM 2.1 for --segment: a folder, or hf://OWNER/REPOSITORY",
    )


def run(args: Namespace) -> None:
    """Converts the labels, and prints what became of them."""
    if args.to in _POSES:
        return _export_poses(args)
    from mmvis.formats.clips import Options
    from mmvis.labels.annotations import read_annotations
    from mmvis.labels.checking import warn_of_short_tracks
    from mmvis.labels.conversion import convert
    from mmvis.labels.review import summarise

    flags = {field.name for field in fields(Options)} & vars(args).keys()
    labeller = _labeller(args) if args.segment or args.segment_model else None
    options = Options(**{name: getattr(args, name) for name in flags}, segmenter=labeller)
    counts = convert(args.sources, args.out, options)
    picture = labeller and labeller.finish()
    if not args.to:
        annotations = read_annotations(counts.labels)
        warn_of_short_tracks(annotations)
        print(summarise(annotations))
    print(counts)
    if picture:
        print(f"A model made masks. Look at those that it is least certain of: {picture}")


def _export_poses(args: Namespace) -> None:
    from mmvis.formats.clips import Options
    from mmvis.pipelines.poses import export_poses

    for name in sorted({x.name for x in fields(Options)} & vars(args).keys() - {"to"} | _SEGMENT):
        if getattr(args, name) != args.parser.get_default(name):
            raise MmvisError(
                f"--{name.replace('_', '-')} has no effect with --to {args.to}. Leave it out."
            )
    print(export_poses(args.sources, args.out, args.to))


def _labeller(args: Namespace) -> "Labeller":
    from mmvis.prompts import DEFAULT_MODEL, load_model
    from mmvis.prompts.labelling import Labeller

    source = args.segment_model or DEFAULT_MODEL
    return Labeller(load_model(source), source, args.out)
