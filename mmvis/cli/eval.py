"""Score results or tracks against labels, by average precision, identities and mistakes."""

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.files import write_json
from mmvis.base.outputs import claim
from mmvis.base.paths import TABLE
from mmvis.cli.options import add_flag, fraction, labels_path, natural


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis eval`."""
    parser.add_argument(
        "annotations",
        type=labels_path,
        help="a YouTube-VIS annotation file, or a folder from convert",
    )
    parser.add_argument(
        "results",
        type=Path,
        help="a YouTube-VIS results file, or a folder from track, which implies --mistakes",
    )
    add_flag(
        parser,
        "identity",
        action="store_true",
        help="add HOTA with its parts DetA and AssA, IDF1 and identity switches: overall, by "
        "class, and for the worst videos",
    )
    add_flag(
        parser,
        "mistakes",
        action="store_true",
        help="do as --identity does, and list misses, false tracks, confused classes and switches",
    )
    add_flag(
        parser,
        "min_score",
        type=fraction,
        help="leave tracks whose mean score is lower out of identities and mistakes (default: 0.3, "
        "or 0 in a folder of tracks)",
    )
    add_flag(
        parser,
        "worst",
        type=natural,
        help="list the N worst videos and mistakes (default: 5)",
    )
    add_flag(
        parser,
        "json",
        type=Path,
        metavar="FILE",
        help="write every figure to this file too, under the keys summary, per_class, identity, "
        "identity_per_class, identity_per_video, mistakes and boxes",
    )


def run(args: Namespace) -> None:
    """Scores the results, prints the report, and writes it as JSON if that is asked for."""
    from mmvis.evaluation import evaluate
    from mmvis.formats.tracks_folder import tracks_folder

    mistakes = args.mistakes or bool(tracks_folder(args.results))
    identity = mistakes or args.identity or args.min_score is not None or args.worst is not None
    path, inputs = args.json, [args.annotations, args.results, args.results / TABLE]
    if path and path.is_dir():
        raise MmvisError(f"{path} is a folder. Give --json a file's name.")
    with claim(path.parent, [path.name], "--json", inputs) if path else nullcontext() as outputs:
        scores = evaluate(
            args.annotations,
            args.results,
            identity=identity,
            mistakes=mistakes,
            min_score=args.min_score,
        )
        if outputs:
            with outputs.writing(path.name) as draft:
                write_json(draft, scores)
    print(scores if args.worst is None else scores.report(args.worst))
