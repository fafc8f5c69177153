"""Track video files and folders of frames, into a table and overlays.

After an interruption, the same command goes on from the last saved frame. The overlay is a copy of
the video with the tracks drawn in.
"""

import os
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from mmvis.base import limits
from mmvis.base.errors import MmvisError, suggestion
from mmvis.base.garbage import uncollected
from mmvis.base.memory import keep_freed_memory
from mmvis.base.paths import is_onnx
from mmvis.checkpoint.published import DEFAULT_MODEL
from mmvis.cli.argument_checks import is_model
from mmvis.cli.options import (
    WEIGHTS,
    add_excerpt,
    add_flag,
    add_model_flags,
    add_ranks,
    add_style,
    add_time_limit,
    class_count,
    count,
    frame_rate,
    read_deadline,
    read_model_options,
    read_style,
    require_one_rank,
    start_gpu,
    start_ranks,
)

if TYPE_CHECKING:
    from mmvis.pipelines.track.job import TrackJob

_STREAM = re.compile(
    r"(?i)(rtsps?|rtmps?|rtp|udp|tcp|srt)://|.+://.+\.(mp4|mov|avi|mkv|webm|m3u8|mjpe?g)$"
)


class _Formats:
    """Lists the formats of `--save` once the help is shown, as they are slow to import."""

    def __str__(self) -> str:
        from mmvis.pipelines.exports import FORMATS

        return ", ".join(["results (YouTube-VIS)", *(x for x in FORMATS if x != "overlay")])


def configure(parser: ArgumentParser) -> None:
    """Adds the arguments of `mmvis track`."""
    parser.usage = "%(prog)s [MODEL] SOURCE... [flags]"
    parser.set_defaults(arrange=_arrange)
    parser.add_argument(
        "checkpoint", metavar="MODEL", help="the trained model, as for --model. It may be left out"
    )
    parser.add_argument(
        "sources",
        nargs="+",
        default=[],
        metavar="SOURCE",
        help="video files, folders of frames, or folders of either",
    ).required = False  # With nargs="*", no flag could stand between the model and the sources.
    add_flag(parser, "model", help=f"{WEIGHTS} (default: {DEFAULT_MODEL})")
    add_flag(
        parser,
        "count",
        action="append",
        default=[],
        type=class_count,
        metavar="[CLASS=]N",
        help="say that a video has at most N objects (up to 1,000), so that a second pass can "
        "keep their identities. Repeat CLASS=N for each class",
    )
    add_flag(
        parser,
        "learn",
        action="store_true",
        help="with --count and a fixed camera: first train a model on the footage, with no "
        "labels. --restart trains again only if the labels from the background come out "
        "differently",
    )
    add_flag(
        parser,
        "arenas",
        type=Path,
        metavar="FILE",
        help="with --count: count in each arena of this file of zones, such as a plate's wells",
    )
    add_flag(
        parser,
        "identities",
        type=Path,
        help="with --count: give the animals the numbers that they have in an earlier run's --out",
    )
    add_flag(
        parser,
        "no_appearance",
        action="store_true",
        help="with --count: go by motion alone, as for objects that are all the same",
    )
    add_flag(
        parser,
        "detections",
        type=Path,
        help="with --count: skip the first pass, and take the detections from an earlier run's "
        "--out",
    )
    add_flag(
        parser,
        "out",
        type=Path,
        help="where the files go (default: SOURCE_tracks, or tracks for several sources)",
    )
    add_flag(
        parser,
        "save",
        nargs="+",
        default=[],
        metavar="FORMAT",
        help="also export the tracks, now or later, as: %(formats)s",
    ).formats = _Formats()  # type: ignore[attr-defined]
    add_flag(parser, "no_overlay", action="store_true", help="write no overlay, which saves time")
    add_style(parser)
    add_flag(
        parser,
        "restart",
        action="store_true",
        help="move the earlier files in --out into previous_N/, and start anew",
    )
    add_excerpt(parser)
    add_flag(parser, "stride", type=count, default=1, help="track every Nth frame")
    add_time_limit(parser)
    add_flag(
        parser,
        "fps",
        type=frame_rate,
        help="the frames a second of the recording, which replaces a file's own times. Folders of "
        "frames and raw .mjpeg files have no times without it",
    )
    add_flag(
        parser,
        "join",
        action="store_true",
        help="take each folder's video files as one recording, in the order of their names. Frame "
        "numbers, times and tracks run on from file to file",
    )
    add_flag(parser, "device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")
    add_model_flags(parser)
    add_ranks(parser)


def _arrange(args: Namespace) -> None:
    """Tells the model from the sources, checks flags that depend on each other, and names --out."""
    first = args.checkpoint
    has_model = not _STREAM.match(first) and is_model(first)
    if args.learn and (has_model or args.model or args.config or args.classes or args.detections):
        raise MmvisError(
            "--learn makes a model of its own, so it takes no other, and no --config, --classes or "
            "--detections. Leave out either those or --learn."
        )
    if not has_model:
        args.checkpoint, args.sources = args.model or DEFAULT_MODEL, [first, *args.sources]
    elif args.model:
        raise MmvisError(f"{first} is a model, and so is --model {args.model}. Give only one.")
    elif not args.sources:
        raise MmvisError(f"There is nothing to track. The form is: mmvis track {first} SOURCE...")
    if address := next((word for word in args.sources if "://" in word), None):
        raise MmvisError(
            f"{address} is an address, and mmvis track reads files. Download or record it first, "
            "or push its frames from Python (docs/tutorials/program.md)."
        )
    args.sources = list(map(Path, args.sources))
    if args.count[1:] and not all(name for name, _ in args.count):
        raise MmvisError("Give --count N once, or --count CLASS=N for each class.")
    if (total := sum(number for _, number in args.count)) > limits.OBJECTS:
        raise MmvisError(
            f"--count asks for {total} objects in one video, and the limit is {limits.OBJECTS}. "
            "Give the number of objects, or leave --count out."
        )
    for name in ("arenas", "identities", "no_appearance", "detections"):
        if getattr(args, name) and not args.count:
            raise MmvisError(f"--{name.replace('_', '-')} serves the second pass. Add --count N.")
    if args.learn and not args.count:
        raise MmvisError("--learn needs the number of animals in a video. Add --count N.")
    if args.identities and args.arenas:
        raise MmvisError("--arenas numbers the animals by their arenas. Leave out --identities.")
    if args.identities and args.no_appearance:
        raise MmvisError(
            "--identities knows animals by their appearance. Leave out --no-appearance."
        )
    if args.out is None:
        source = Path(os.path.normpath(args.sources[0].absolute()))
        name = source.name if source.is_dir() else source.stem
        args.out = Path("tracks" if args.sources[1:] else f"{name}_tracks")


def run(args: Namespace) -> None:
    """Starts the ranks and the GPU, and tracks the videos."""
    deadline = read_deadline(args)
    if args.learn:
        require_one_rank(args, "--learn")
    if args.learn and args.device == "cpu":  # The trainer takes any GPU that it sees.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    start_ranks(args)
    start_gpu("cpu" if is_onnx(Path(args.checkpoint)) else args.device)
    keep_freed_memory()
    with uncollected(for_good=True):
        from mmvis.pipelines.track.job import run_tracking

    job = read_job(args)
    if args.learn:
        from mmvis.pipelines.track.learning import with_learnt_model

        job = with_learnt_model(job, deadline)
    run_tracking(job, deadline)


def read_job(args: Namespace) -> "TrackJob":
    """Gathers the parsed arguments into a job."""
    from mmvis.inference.loading import ModelChoice
    from mmvis.pipelines.exports import FORMATS, Exports
    from mmvis.pipelines.track.arenas import ArenaFile
    from mmvis.pipelines.track.job import TrackJob
    from mmvis.video.excerpt import Excerpt

    kinds = {*args.save} if args.no_overlay else {*args.save, "overlay"}
    if unknown := sorted(kinds - {*FORMATS, "results"}):
        hint = suggestion(unknown[0], [*FORMATS, "results"])
        raise MmvisError(f"--save {unknown[0]} is not a format that track exports. {hint}")
    settings = args.classes, args.config, read_model_options(args), args.trust_code
    return TrackJob(
        model=ModelChoice(args.checkpoint, *settings),
        sources=args.sources,
        out=args.out,
        exports=Exports([kind for kind in FORMATS if kind in kinds], read_style(args)),
        with_results="results" in kinds,
        excerpt=Excerpt(args.start, args.end, args.stride),
        rate=args.fps,
        join=args.join,
        counts=args.count,
        arenas=args.arenas and ArenaFile(args.arenas),
        with_appearance=not args.no_appearance,
        identities=args.identities,
        detections=args.detections,
        device=args.device,
        restart=args.restart,
    )
