"""Defines the arguments that several commands share, and reads their values."""

import io
import sys
from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmvis.base import limits
from mmvis.base.errors import MmvisError, counted
from mmvis.base.paths import LABELS
from mmvis.config import DEFAULT_CONFIG, Config, load_config
from mmvis.config.loader import parse_option
from mmvis.distributed.deadline import deadline_for, parse_duration
from mmvis.distributed.ranks import find_placement
from mmvis.distributed.spawn import spawn
from mmvis.ops.driver import start_driver

if TYPE_CHECKING:
    from mmvis.drawing.overlay import Style

WEIGHTS = "a file, a name from mmvis models, a URL or hf://OWNER/REPOSITORY"


def add_flag(parser: ArgumentParser, name: str, **settings: Any) -> Action:
    """Adds a flag that may be spelt with `_`, as in the original, or with `-`, as in the help.

    The type of its value gives it its placeholder in the help, unless `metavar` does.
    """
    if settings.get("type") in _PLACEHOLDERS:
        settings.setdefault("metavar", _PLACEHOLDERS[settings["type"]])
    spellings = dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"])
    action = parser.add_argument(*spellings, **settings)
    action.option_strings = action.option_strings[:1]
    return action


def labels_path(text: str) -> Path:
    """Returns the annotation file that an argument names, itself or by its folder."""
    return Path(text, LABELS) if Path(text).is_dir() else Path(text)


def natural(text: str) -> int:
    """Reads an argument that is a whole number from 0."""
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def count(text: str) -> int:
    """Reads an argument that is a whole number from 1."""
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def fraction(text: str) -> float:
    """Reads an argument that is a number from 0 to 1."""
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text!r} is not between 0 and 1")
    return float(text)


def frame_rate(text: str) -> Fraction:
    """Reads an argument that is a number of frames a second."""
    if not 0.001 <= float(text) <= 10_000:
        raise ArgumentTypeError(f"{text!r} is not a number of frames a second")
    return Fraction(text)


def input_size(text: str) -> tuple[int, int]:
    """Reads an argument that is the long side of the network's input, or WxH."""
    from mmvis.labels.sizes import bounds_of

    try:
        return bounds_of(text)
    except MmvisError as error:
        raise ArgumentTypeError(error) from None


def add_size(parser: ArgumentParser, default: str) -> None:
    """Adds --size. `default` is what the help says of its default."""
    about = f"scale frames to this long side, or to fit WxH (default: {default})"
    add_flag(parser, "size", type=input_size, help=about)


def moment(text: str) -> object:
    """Reads an argument that is a time or a frame's number, as a `Moment`."""
    from mmvis.video.excerpt import Moment

    try:
        return Moment.parse(text)
    except ValueError as error:
        raise ArgumentTypeError(error) from None


_PLACEHOLDERS: dict[object, str] = {Path: "DIR", labels_path: "FILE", fraction: "S", moment: "T"}
_PLACEHOLDERS |= dict.fromkeys((int, natural, count, input_size), "N")


def add_excerpt(parser: ArgumentParser) -> None:
    """Adds --start and --end, which select a part of each video."""
    add_flag(
        parser,
        "start",
        type=moment,
        help="begin at this time, as in 90 or 1:30, or at this frame, as in 2250f",
    )
    add_flag(parser, "end", type=moment, help="stop before this time or frame")


def add_style(parser: ArgumentParser) -> None:
    """Adds the flags that choose how tracks are drawn."""
    add_flag(parser, "outlines", action="store_true", help="draw outlines, and no tints or boxes")
    add_flag(parser, "ids", action="store_true", help="tag objects with their numbers alone")
    add_flag(
        parser,
        "trails",
        type=natural,
        default=0,
        help="draw each object's path over the last N tracked frames",
    )


def read_style(args: Namespace) -> "Style":
    """Returns the style that the flags of `add_style` choose."""
    from mmvis.drawing.overlay import Style

    return Style(args.outlines, args.ids, min(args.trails, limits.FRAMES))


def add_config(parser: ArgumentParser, required: bool = True) -> None:
    """Adds the argument that names a config, and --cfg-options."""
    about = f"a config file, or the name of a shipped one, such as {DEFAULT_CONFIG}"
    parser.add_argument("config", nargs=None if required else "?", help=about)
    add_options(parser)


def add_options(parser: ArgumentParser) -> None:
    """Adds --cfg-options."""
    add_flag(
        parser,
        "cfg_options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override the config's settings, as in optimizer.lr=0.01. A value is a Python "
        "literal, true, false or none, and anything else is text. Put this flag last",
    )


def read_options(args: Namespace, *flags: str) -> dict[str, object]:
    """Returns the config values of --cfg-options, and of those named `flags` that were given."""
    options = dict(map(parse_option, args.cfg_options))
    for flag in flags:
        if (value := getattr(args, flag)) is not None:
            options[flag] = None if str(value).lower() == "none" else value
    return options


def read_config(args: Namespace, *flags: str) -> Config:
    """Loads the config, with the values of `read_options` in place of its own."""
    return load_config(args.config, read_options(args, *flags))


def class_count(text: str) -> tuple[str | None, int]:
    """Parses a value of --count, which is N or CLASS=N."""
    name, _, number = text.rpartition("=")
    return name or None, count(number)


def print_path(path: Path) -> None:
    """Prints a path so that a shell can hand it on, even if its bytes are not UTF-8."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=sys.getfilesystemencoding(), errors="surrogateescape")
    print(path)


def add_trust(parser: ArgumentParser) -> None:
    """Adds --trust-code."""
    add_flag(
        parser,
        "trust_code",
        action="store_true",
        help="let a checkpoint run the Python classes that it names from outside mmvis",
    )


def add_tensorboard(parser: ArgumentParser) -> None:
    """Adds --tensorboard, which stands for a value of --cfg-options."""
    hooks = [{"type": "TextLoggerHook"}, {"type": "TensorboardLoggerHook"}]
    add_flag(
        parser,
        "tensorboard",
        action="append_const",
        dest="cfg_options",
        const=f"log_config.hooks={hooks}",
        help="log to TensorBoard too, in tf_logs/ (needs: pip install tensorboard)",
    )


def add_seed_and_restart(parser: ArgumentParser) -> None:
    """Adds a training run's --seed and --restart, and the flags that make a sweep of it."""
    add_flag(
        parser,
        "seed",
        type=int,
        help="the run's random seed (default: a random one, which is stored with the run)",
    )
    add_flag(
        parser,
        "seeds",
        type=natural,
        nargs="+",
        action="extend",
        help="make a run with each of these seeds, in a subfolder of the work directory",
    )
    add_flag(
        parser,
        "sweep",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=A,B",
        help="make a run with each value of a setting. For several settings, make a run with each "
        "combination of their values",
    )
    add_flag(parser, "one_run", action="store_true", help=SUPPRESS)  # A sweep adds it for its runs.
    add_flag(
        parser,
        "restart",
        action="store_true",
        help="move the earlier run into previous_N/, and start anew",
    )


def is_sweep(args: Namespace) -> bool:
    """Tells whether the arguments ask for a sweep, and not for one run."""
    return bool(args.seeds or args.sweep) and not args.one_run


def add_time_limit(parser: ArgumentParser) -> None:
    """Adds --time-limit."""
    add_flag(
        parser,
        "time_limit",
        metavar="H:MM:SS",
        help="save and stop shortly before this much time has passed",
    )


def read_deadline(args: Namespace) -> float | None:
    """Returns the time at which --time-limit has the work stop, if it was given."""
    return deadline_for(parse_duration(args.time_limit)) if args.time_limit else None


def add_run(parser: ArgumentParser, needs_config: bool = True) -> None:
    """Adds the arguments that define a training run."""
    add_config(parser, needs_config)
    add_flag(
        parser,
        "work_dir",
        metavar="DIR",
        help="the folder for checkpoints and logs (default: the config's, else work_dirs/CONFIG)",
    )
    add_flag(
        parser,
        "load_from",
        metavar="WEIGHTS",
        help="start from these weights. With the word none, only the backbone is pretrained "
        "(default: the config's)",
    )
    add_flag(
        parser,
        "resume_from",
        metavar="CHECKPOINT",
        help="continue the run of a checkpoint from another work directory, or from the original "
        "code",
    )
    add_flag(
        parser,
        "steps",
        type=count,
        dest="max_steps",
        help="end after N steps, if that is before total_epochs. The learning rate's decay is "
        "shortened to fit, but its warm-up is not",
    )
    add_tensorboard(parser)
    add_flag(
        parser,
        "validate",
        action="store_true",
        help="score the validation videos after each epoch, and keep the best checkpoint as "
        "best.pth",
    )
    add_seed_and_restart(parser)


def read_run(args: Namespace) -> Config:
    """Loads the config of the run that the arguments of `add_run` define."""
    return read_config(args, "work_dir", "load_from", "resume_from", "seed", "max_steps")


def add_ranks(parser: ArgumentParser) -> None:
    """Adds --gpus, and the flags that launchers of several processes pass."""
    add_flag(
        parser,
        "gpus",
        type=int,
        default=1,
        help="use N GPUs of this machine (default: 1)",
    )
    add_flag(
        parser,
        "launcher",
        metavar="NAME",
        choices=["none", "pytorch", "mpi", "slurm"],
        default="none",
        help="this flag is not needed, since torchrun, mpirun and srun are recognised without it",
    )
    add_flag(parser, "local_rank", type=int, help=SUPPRESS)  # torch.distributed.launch adds it


def start_gpu(device: str | None = None) -> None:
    """Starts the driver of this rank's GPU early. Call it before torch is imported."""
    place = find_placement()
    start_driver(device, place.local_rank if place else 0)


def require_one_rank(args: Namespace, flag: str) -> None:
    """Refuses several ranks for a command that learns from raw footage."""
    if args.gpus > 1 or ((place := find_placement()) and place.size > 1):
        raise MmvisError(
            f"{flag} trains a small model, in one process. Run mmvis finetune VIDEO --count N "
            "without --gpus or a launcher, and then track with its model."
        )


def start_ranks(args: Namespace) -> None:
    """Returns in a process that should do the work. With --gpus N, it runs N such and exits."""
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


def add_model_flags(parser: ArgumentParser) -> None:
    """Adds the flags that set a model up for footage, which `track` and `export` share."""
    add_flag(
        parser,
        "classes",
        nargs="+",
        metavar="NAME",
        help="find only these classes. Case and spaces do not matter, and car also finds sedan",
    )
    add_flag(
        parser,
        "min_score",
        type=fraction,
        help="the least score of a detection, from 0 to 1 (default: a track opens at 0.3, or at "
        "0.5 with VidEoMT, and goes on down to 0.1)",
    )
    add_flag(
        parser,
        "max_objects",
        type=count,
        help="the most objects in a frame (default: the limit doubles whenever a frame reaches "
        "it, up to 1,000 or VidEoMT's number of queries; an ONNX file keeps the limit that "
        "it was exported with)",
    )
    add_flag(
        parser,
        "max_age",
        type=natural,
        help="the number of tracked frames for which a track may go unseen (default: 150)",
    )
    add_size(parser, "the model's own")
    add_flag(
        parser,
        "config",
        help="a config to use in place of the model's own, as for another project's weights that "
        "do not fit the default config",
    )
    add_options(parser)
    add_trust(parser)


def read_model_options(args: Namespace) -> dict[str, object]:
    """Returns the config values that the flags of `add_model_flags` set."""
    from mmvis.config.footage import footage_keys

    flags = args.size, args.min_score, args.max_objects, args.max_age
    return read_options(args) | footage_keys(*flags)
