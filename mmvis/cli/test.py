"""Track a config's test videos, write the results, and score them if there are labels."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from mmvis.base.garbage import uncollected
from mmvis.base.outputs import protect_inputs
from mmvis.cli.options import WEIGHTS, add_config, add_flag, add_ranks, read_config, start_ranks


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis test`."""
    add_config(parser)
    parser.add_argument("checkpoint", help=WEIGHTS)
    add_flag(
        parser,
        "out",
        type=Path,
        metavar="FILE",
        help="a .json file, or a .pkl that gets a .json too (default: results.json in the work "
        "directory)",
    )
    add_flag(
        parser,
        "eval",
        nargs="+",
        choices=["segm"],
        help="not needed: results are scored wherever there are labels",
    )
    add_flag(
        parser,
        "load_result",
        action="store_true",
        help="take the results that --out already holds, and skip the network",
    )
    add_flag(
        parser,
        "detections",
        type=Path,
        metavar="FILE",
        help="keep the detections in FILE; if it exists, rerun only the tracker",
    )
    add_flag(parser, "show", action="store_true", help="draw the tracks, in show/ beside --out")
    add_flag(parser, "save_path", type=Path, help="draw the tracks, in DIR")
    add_ranks(parser)
    add_flag(parser, "proc_per_gpu", type=int, choices=[1], help=SUPPRESS)


def run(args: Namespace) -> None:
    """Tracks the test videos on every rank, and prints the scores if there are any."""
    config = read_config(args)
    start_ranks(args)
    with uncollected():
        from mmvis.pipelines.test import run_test
        from mmvis.training.workdir import WorkDir

    folder = Path(args.checkpoint).expanduser().parent
    if not WorkDir(folder).description.exists():
        folder = Path(config.work_dir).expanduser()
    out = args.out or folder / "results.json"
    protect_inputs([out], [Path(args.config)])
    pictures = args.save_path or (out.parent / "show" if args.show else None)
    if scores := run_test(
        config, args.checkpoint, out, pictures, args.load_result, args.detections
    ):
        print(scores)
