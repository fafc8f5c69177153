"""Track a config's test videos, write the results, and score them if there are labels.

Beside the results F.json it writes F.zip, which is what a benchmark's scoring server takes. If you
test a finished run's last checkpoint without --out, it also writes the run's final_scores.json for
mmvis compare. The log warns if the model was trained on some of the test frames.
tools/test_video.py is this same command.

--out F.pkl writes the per-frame pickle of the original code, with F.pkl.json and F.pkl.zip. The
pickle is a list with a pair for each frame: ({track: {"bbox": [x1, y1, x2, y2, score], "label":
from 0}}, {track: RLE}). Its boxes end at their last pixel. It holds no class scores, so
--load-result gives each of its tracks one class.

The drawings are DIR/VIDEO/FRAME.png, where VIDEO and FRAME are positions in the annotation file.
There is one for each frame with a detection that scores above 0.1, and DIR/tracks.jpg is an
overview.
"""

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
        help="the results, as a .json or .pkl file (default: results.json in the checkpoint's "
        "work directory, else in the config's)",
    )
    add_flag(
        parser,
        "eval",
        nargs="+",
        choices=["segm"],
        help="this flag is not needed, since results are scored wherever there are labels",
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
        help="keep the detections in FILE. If it exists, run only the tracker",
    )
    add_flag(parser, "show", action="store_true", help="draw the tracks into show/ beside --out")
    add_flag(parser, "save_path", type=Path, help="draw the tracks into DIR")
    add_ranks(parser)
    add_flag(parser, "proc_per_gpu", type=int, choices=[1], help=SUPPRESS)


def run(args: Namespace) -> None:
    """Tracks the test videos on every rank, and prints the scores if there are any."""
    config = read_config(args)
    start_ranks(args)
    with uncollected(for_good=True):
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
