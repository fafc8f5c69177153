"""Arguments that several commands share."""

import io
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmvis.base import limits
from mmvis.base.errors import MmvisError, counted
from mmvis.base.paths import LABELS
from mmvis.config import DEFAULT_CONFIG, Config, load_config
from mmvis.config.loader import parse_option
from mmvis.distributed.ranks import find_placement
from mmvis.distributed.spawn import spawn
from mmvis.ops.driver import start_driver

if TYPE_CHECKING:
    from mmvis.drawing.overlay import Style

WEIGHTS = "a file, a name from mmvis models, a URL or hf://OWNER/REPOSITORY"


def add_flag(parser: ArgumentParser, name: str, **settings: Any) -> None:
    """A flag that may be spelt with `_`, as in the original, or with `-`, as the help has it."""
    spellings = dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"])
    action = parser.add_argument(*spellings, **settings)
    action.option_strings = action.option_strings[:1]


def labels_path(text: str) -> Path:
    """An annotation file, or a folder from `mmvis convert`."""
    return Path(text, LABELS) if Path(text).is_dir() else Path(text)


def natural(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text!r} is not between 0 and 1")
    return float(text)


def frame_rate(text: str) -> Fraction:
    if not 0.001 <= float(text) <= 10_000:
        raise ArgumentTypeError(f"{text!r} is not a number of frames a second")
    return Fraction(text)


def input_size(text: str) -> tuple[int, int]:
    from mmvis.labels.sizes import bounds_of

    try:
        return bounds_of(text)
    except MmvisError as error:
        raise ArgumentTypeError(error) from None


def add_size(parser: ArgumentParser, default: str) -> None:
    about = f"scale frames to this long side, or to fit WxH (default: {default})"
    add_flag(parser, "size", type=input_size, metavar="N", help=about)


def moment(text: str) -> object:
    from mmvis.video.excerpt import Moment

    try:
        return Moment.parse(text)
    except ValueError as error:
        raise ArgumentTypeError(error) from None


def add_style(parser: ArgumentParser) -> None:
    add_flag(parser, "outlines", action="store_true", help="draw outlines, and no tints or boxes")
    add_flag(parser, "ids", action="store_true", help="tag objects with their numbers alone")
    add_flag(
        parser,
        "trails",
        type=natural,
        default=0,
        metavar="N",
        help="draw each object's path over the last N frames",
    )


def read_style(args: Namespace) -> "Style":
    from mmvis.drawing.overlay import Style

    return Style(args.outlines, args.ids, min(args.trails, limits.FRAMES))


def add_config(parser: ArgumentParser, required: bool = True) -> None:
    about = f"a config file, or the name of a shipped one, such as {DEFAULT_CONFIG}"
    parser.add_argument("config", nargs=None if required else "?", help=about)
    add_options(parser)


def add_options(parser: ArgumentParser) -> None:
    add_flag(
        parser,
        "cfg_options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override the config's settings, as in optimizer.lr=0.01; put this last",
    )


def read_options(args: Namespace, *flags: str) -> dict[str, object]:
    """Those of --cfg-options, and of the named flags that were given."""
    options = dict(map(parse_option, args.cfg_options))
    for flag in flags:
        if (value := getattr(args, flag)) is not None:
            options[flag] = None if str(value).lower() == "none" else value
    return options


def read_config(args: Namespace, *flags: str) -> Config:
    return load_config(args.config, read_options(args, *flags))


def print_path(path: Path) -> None:
    """Prints a path so that a shell can hand it on, even if its bytes are not UTF-8."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=sys.getfilesystemencoding(), errors="surrogateescape")
    print(path)


def add_trust(parser: ArgumentParser) -> None:
    add_flag(
        parser,
        "trust_code",
        action="store_true",
        help="let a checkpoint run the Python classes that it names from outside mmvis",
    )


def add_tensorboard(parser: ArgumentParser) -> None:
    hooks = [{"type": "TextLoggerHook"}, {"type": "TensorboardLoggerHook"}]
    add_flag(
        parser,
        "tensorboard",
        action="append_const",
        dest="cfg_options",
        const=f"log_config.hooks={hooks}",
        help="log to TensorBoard too, in tf_logs/",
    )


def add_run(parser: ArgumentParser, needs_config: bool = True) -> None:
    """The arguments that define a training run."""
    add_config(parser, needs_config)
    add_flag(
        parser,
        "work_dir",
        metavar="DIR",
        help="for checkpoints and logs (default: the config's, else work_dirs/CONFIG)",
    )
    add_flag(
        parser,
        "load_from",
        metavar="WEIGHTS",
        help="start from these weights, or with none from a backbone alone (default: the config's)",
    )
    add_flag(
        parser, "resume_from", metavar="CHECKPOINT", help="continue a run of another work directory"
    )
    add_flag(
        parser, "seed", type=int, metavar="N", help="default: a random one, stored with the run"
    )
    add_flag(
        parser,
        "steps",
        type=count,
        dest="max_steps",
        metavar="N",
        help="end after N steps, with the schedule shortened to fit",
    )
    add_tensorboard(parser)
    add_flag(
        parser, "validate", action="store_true", help="score the validation videos after each epoch"
    )
    add_flag(
        parser, "restart", action="store_true", help="start anew, and move the earlier run aside"
    )


def read_run(args: Namespace) -> Config:
    return read_config(args, "work_dir", "load_from", "resume_from", "seed", "max_steps")


def add_ranks(parser: ArgumentParser) -> None:
    add_flag(
        parser,
        "gpus",
        type=int,
        default=1,
        metavar="N",
        help="use N GPUs of this machine (default: 1)",
    )
    add_flag(
        parser,
        "launcher",
        metavar="NAME",
        choices=["none", "pytorch", "mpi", "slurm"],
        default="none",
        help="not needed: torchrun, mpirun and srun are recognised",
    )
    add_flag(parser, "local_rank", type=int, help=SUPPRESS)  # torch.distributed.launch adds it


def start_gpu(device: str | None = None) -> None:
    """Call this before torch is imported."""
    place = find_placement()
    start_driver(device, place.local_rank if place else 0)


def start_ranks(args: Namespace) -> None:
    """Return in a process that should do the work. With --gpus N, run N such and exit."""
    place = find_placement()
    if args.gpus < 1:
        raise MmvisError("--gpus must be 1 or more.")
    if place and place.size > 1:
        if place.size % args.gpus:
            raise MmvisError(
                f"The launcher started {counted(place.size, 'rank')}. Leave --gpus out."
            )
    elif args.gpus > 1:
        raise SystemExit(spawn(args.argv, args.gpus))
    elif not place and args.launcher != "none":
        raise MmvisError(
            f"--launcher {args.launcher} was given, but no launcher started this process. "
            "Use --gpus N, or run the command under torchrun, mpirun or srun."
        )
