"""Prints the speeds of training, inference and tracking, beside their peers and floors.

The peer is torchvision's Mask R-CNN, and for `track` Ultralytics, if that is installed. A step's
floor is its matrix kernels, that of `track` is the network alone or, with the overlay, decoding and
encoding alone, and a start's is importing torch to run one kernel.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import msgspec
import torch

from benchmarks import cpu, kernels, table, timing, tracking, workload
from benchmarks.commands import python
from benchmarks.peer import Peer
from benchmarks.school import School
from benchmarks.starting import time_bare_start, time_start
from benchmarks.table import Figures, Row
from mmvis import load_config, load_model, train
from mmvis.checkpoint import native
from mmvis.checkpoint.containers import write_container
from mmvis.cli.options import count
from mmvis.config import DEFAULT_CONFIG, PLUS_CONFIG, SMALL_CONFIG, Config
from mmvis.config.loader import parse_option
from mmvis.data.batch import collate
from mmvis.data.pairs import Pairs
from mmvis.distributed.world import World
from mmvis.labels.checking import read_checked_annotations
from mmvis.labels.dataset import Dataset, open_dataset
from mmvis.model.network import Network
from mmvis.ops import compiler
from mmvis.ops.device import Compute
from mmvis.training.step import StepSettings, TrainStep

ROWS = (
    "step", "pictures", "clips", "query-pictures", "query-clips", "test", "frame", "track",
    "queries", "crowd", "school", "hevc", "overlay", "start", "memory",
)  # fmt: skip
FURTHER_ROWS = ("fp16", "step5", "plus", "plus-test", "cpu")
FEW_LABELS = "videomt_small_few_labels"
SMALL_SCHOOL = 20  # objects in a frame, for training
REPEATS = 20  # of a validation, and of loading a model
TRAINING_VIDEOS = 140  # which make an epoch of 560 steps
CORES = 5  # as few as a cluster may give with one GPU
FEW, CROWD, LEAST_SCORE = 3, 50, 0.05  # objects in a frame, which the seeded weights find


class Scale(NamedTuple):
    """How much work a run is."""

    steps: tuple[int, int]  # to warm up, in which each canvas is met and recorded, and to time
    peer_steps: tuple[int, int]
    video_length: int
    test_videos: int
    peer_videos: int
    tracked_frames: int
    cpu_frames: int
    labelled_videos: int  # in the annotations that a start reads
    depth: int  # of the ResNet
    options: Mapping[str, object]


FULL = Scale((60, 150), (10, 30), 32, 150, 4, 10_000, 5, workload.YOUTUBE_VIS[0], 50, {})
_SMALL = {
    "data.imgs_per_gpu": 1,
    "data.train.img_scale": (64, 36),
    "data.test.img_scale": (64, 36),
    "train_cfg.rcnn.sampler.num": 4,
    "train_cfg.rpn.sampler.num": 4,
    "test_cfg.rpn.max_num": 4,
    "test_cfg.rcnn.max_per_img": 2,
}
TOY = Scale((1, 1), (1, 1), 2, 2, 1, 4, 1, 2, 18, _SMALL)


@dataclass(eq=False)
class Bench:
    """The workload, whose parts are written under `root` when a row first needs them."""

    video: Path
    root: Path
    scale: Scale
    options: Mapping[str, object]
    checkpoint: str | None  # to track with
    peer_cpu_rates: list[float] = field(default_factory=list)

    def rows(self) -> dict[str, Row]:
        fp16, pinned = {"precision": "fp16"}, timing.held_to
        step, test = partial(self.step, {}), partial(self.test, DEFAULT_CONFIG)
        tracked = f"track, {self.scale.tracked_frames:,} frames of H.264 to a table"
        return {
            "step": Row(
                "Training step, loading included (ms)",
                step,
                self.peer_step,
                partial(self.step_floor, {}),
                profiles=True,
            ),
            "pictures": self.crowded_row("The small R-CNN", SMALL_CONFIG, as_pictures=True),
            "clips": self.crowded_row("The small R-CNN", SMALL_CONFIG, as_pictures=False),
            "query-pictures": self.crowded_row("VidEoMT", FEW_LABELS, as_pictures=True),
            "query-clips": self.crowded_row("VidEoMT", FEW_LABELS, as_pictures=False),
            "fp16": Row(
                "The default step in fp16 (ms)",
                partial(self.step, fp16),
                floor=partial(self.step_floor, fp16),
                profiles=True,
            ),
            "test": Row(
                f"JPEG files to results.json, on {CORES} cores (frames/s)",
                pinned(CORES)(test),
                pinned(CORES)(self.peer_test),
            ),
            "frame": Row("One frame, from an array to tracked masks (ms)", self.frame),
            "track": Row(
                f"{tracked}, on {CORES} cores (frames/s)",
                pinned(CORES)(lambda: self.track(self.footage)),
                pinned(CORES)(self.peer_track) if find_spec("ultralytics") else None,
                self.network_alone,
            ),
            "queries": Row(
                "The same with VidEoMT (frames/s)",
                pinned(CORES)(lambda: self.track(self.footage, model=self.seeded_queries)),
                floor=lambda: self.network_alone(model=self.seeded_queries),
            ),
            "crowd": Row(
                f"The same with {CROWD} random detections a frame (frames/s)",
                pinned(CORES)(lambda: self.track(self.footage, objects=CROWD)),
                floor=partial(self.network_alone, CROWD),
            ),
            "school": Row(
                f"The same with {CROWD} painted objects that it has learnt (frames/s)",
                self.school,
            ),
            "hevc": Row(
                "The same from 1080p HEVC (frames/s)",
                pinned(CORES)(lambda: self.track(self.hevc_footage)),
            ),
            "overlay": Row(
                "track with the overlay, on all cores (frames/s)",
                lambda: self.track(self.footage, overlay=True),
                floor=lambda: {"frames/s": tracking.floor(self.footage, with_overlay=True)},
            ),
            "start": Row(
                "Command to first step, warm (s)",
                self.start,
                floor=partial(time_bare_start, self.compute.device.type),
            ),
            "memory": Row(f"GPU memory gained over {REPEATS} validations (MiB)", self.memory),
            "cpu": Row(
                "Tracking on two CPU cores (frames/s)", pinned(2)(self.on_cpu), self.peer_on_cpu
            ),
            "step5": Row(f"Training step on {CORES} cores (ms)", pinned(CORES)(step)),
            "plus": Row("The plus recipe's step (ms)", self.plus_step),
            "plus-test": Row(
                "The plus recipe, JPEG files to results.json (frames/s)",
                partial(self.test, PLUS_CONFIG),
            ),
        }

    def step(self, changes: Mapping[str, object]) -> Figures:
        return _with_memory(partial(timing.time_training, self.config(changes), *self.scale.steps))

    def crowded_row(self, model: str, name: str, as_pictures: bool) -> Row:
        """Times a step on many objects that are turned and moved. Its floor has nothing to load."""
        kind, (warm_up, timed) = "pictures" if as_pictures else "clips", self.scale.steps

        @cache
        def config() -> Config:
            data = self.small_school.split(as_pictures) | {"overhead": True, "repeat": timed}
            fresh = {"model.pretrained": None, "work_dir": self.root / "run", "seed": 0}
            return load_config(name, {"data.train": data, **fresh, **self.options})

        return Row(
            f"{model} on {kind} with {SMALL_SCHOOL} objects, a step (ms)",
            lambda: timing.time_training(config(), 2 * warm_up, timed),
            floor=lambda: {"ms": timing.time_loaded_step(config(), self.compute)},
        )

    def memory(self) -> Figures:
        few = workload.write_annotations([self.frames["wide"]], 1, self.root / "few.json", 8)
        options = {"data.train": few, "data.val": few, "total_epochs": REPEATS}
        config = self.config(options | {"evaluation.interval": 1})

        def validate(note: Callable[[], None]) -> None:
            train(
                config,
                validate=True,
                restart=True,
                callback=lambda x: note() if "AP" in x else None,
            )

        def load(note: Callable[[], None]) -> None:
            for _ in range(REPEATS):
                list(load_model(self.seeded).track(self.frames["wide"][0].parent))
                note()

        return {
            "MiB": timing.memory_gained(validate),
            f"MiB over {REPEATS} models that are loaded and used": timing.memory_gained(load),
        }

    def plus_step(self) -> Figures:
        """Its rarer canvases take longer to meet."""
        config, (warm_up, timed) = self.config({}, PLUS_CONFIG), self.scale.steps
        return _with_memory(partial(timing.time_training, config, 10 * warm_up, 3 * timed))

    def peer_step(self) -> Figures:
        with self.compute.backends():
            return _with_memory(
                lambda: self.peer().time_training(self.pairs, *self.scale.peer_steps)
            )

    def step_floor(self, changes: Mapping[str, object]) -> Figures:
        config = self.config(changes)
        compute = Compute.choose(config.precision, config.cudnn_benchmark)
        model, settings = timing.new_model(config), StepSettings.of(config)
        # A graph's kernels overlap, and each then seems to take longer.
        step = TrainStep(model, settings, compute, World(), graphs=False)
        batch = collate(self.pairs.load(0, 0), 32, compute.gpu)
        times = kernels.breakdown(lambda: step([batch], 1e-5))
        return {"ms": times.pop(kernels.MATRIX)} | {f"ms: {kind}": x for kind, x in times.items()}

    def test(self, name: str) -> Figures:
        config = self.config({}, name)
        return _with_memory(partial(timing.time_inference, config, self.test_set, self.compute))

    def peer_test(self) -> Figures:
        videos = self.scale.peer_videos
        with self.compute.backends():
            return _with_memory(lambda: self.peer().time_inference(self.test_set, videos))

    def frame(self) -> Figures:
        return {"ms": timing.time_one_frame(self.config({}), self.test_set, self.compute)}

    def track(
        self, footage: Path, objects: int = FEW, overlay: bool = False, model: str | None = None
    ) -> Figures:
        flags = [] if overlay else ["--no-overlay"]
        if model or not self.checkpoint:  # Seeded weights are sure of nothing.
            flags += ["--min-score", str(LEAST_SCORE), "--max-objects", str(objects)]
        return _tracked(model or self.checkpoint or self.seeded, footage, flags)

    def school(self) -> Figures:
        checkpoint, footage = self.learnt_school
        with timing.held_to(CORES):
            return _tracked(checkpoint, footage, ["--no-overlay"])

    def peer_track(self) -> Figures:
        """The table has the fastest of its ways that tracks."""
        arguments = self.footage / "0.mp4", self.scale.tracked_frames // 60 + 1
        rates = json.loads(python("-m", "benchmarks.yolo", *arguments).output.splitlines()[-1])
        return {"frames/s": max(x for way, x in rates.items() if way.endswith("track"))} | rates

    def network_alone(self, objects: int = FEW, model: str | None = None) -> Figures:
        is_seeded = model or not self.checkpoint
        limits: Any = {"min_score": LEAST_SCORE, "max_objects": objects} if is_seeded else {}
        predictor = load_model(model or self.checkpoint or self.seeded, **limits).predictor
        return {
            "frames/s": tracking.network_alone(
                predictor, self.video, self.scale.tracked_frames // 5
            )
        }

    def start(self) -> Figures:
        config, cold = self.cached_start
        size = Path(config.data.train.sources[0][0]).stat().st_size / 1e6
        notes = {"s more the first time, to check the annotations": cold, "MB of annotations": size}
        return time_start(config) | notes

    def on_cpu(self) -> Figures:
        """The peer takes its turn in each run, since the CPU's speed comes and goes."""
        rates = cpu.measure(self.video, self.scale.cpu_frames, runs=1, full=False)
        ours, theirs = rates["MaskTrack R-CNN"], rates["torchvision"]
        self.peer_cpu_rates.append(theirs)
        return {"frames/s": ours, "times the peer in that run": ours / theirs}

    def peer_on_cpu(self) -> Figures:
        return {"frames/s": median(self.peer_cpu_rates)}

    def config(self, changes: Mapping[str, object], name: str = DEFAULT_CONFIG) -> Config:
        common = {
            **self.splits,
            "model.backbone.depth": self.scale.depth,
            "load_from": self.weights,
            "checkpoint_classes": "ytvis2019",
            "work_dir": self.root / "run",
            "seed": 0,
        }
        return load_config(name, {**common, **self.scale.options, **self.options, **changes})

    def peer(self) -> Peer:
        return Peer(self.detector(), self.config({}), self.compute)

    def detector(self) -> torch.nn.Module:
        return workload.seeded_mask_rcnn(backbone=f"resnet{self.scale.depth}")

    @cached_property
    def compute(self) -> Compute:
        config = load_config(DEFAULT_CONFIG, self.options)
        return Compute.choose(config.precision, config.cudnn_benchmark)

    @cached_property
    def weights(self) -> Path:
        torch.save(self.detector().state_dict(), self.root / "weights.pth")
        return self.root / "weights.pth"

    @cached_property
    def seeded(self) -> str:
        """A checkpoint with those weights and a fresh match head."""
        config = self.config({})
        return _saved(timing.new_model(config), config, self.root / "seeded.pth")

    @cached_property
    def seeded_queries(self) -> str:
        """A checkpoint of the default model's size, with fresh weights."""
        config = load_config("videomt_small_youtubevis2019", {"model.pretrained": None})
        torch.manual_seed(0)
        model = timing.new_model(config)
        workload.smooth_masks(model)
        return _saved(model, config, self.root / "queries.pth")

    @cached_property
    def frames(self) -> dict[str, list[Path]]:
        return workload.write_frames(self.video, self.root)

    @cached_property
    def small_school(self) -> School:
        frames = self.frames["wide"][: 2 * self.scale.video_length]
        return School(frames, SMALL_SCHOOL, self.root / "small_school")

    @cached_property
    def learnt_school(self) -> tuple[str, Path]:
        """Trains the seeded weights on a school, and returns them with its video's folder."""
        frames = self.frames["wide"][: 5 * self.scale.video_length]
        school, steps = School(frames, CROWD, self.root / "school"), 4 * self.scale.steps[1]
        fixed = {"img_scale": (640, 360), "least_crop": 1, "repeat": steps}
        changes = {
            "data.train": school.split(as_pictures=False) | fixed,
            **{f"model.{head}.num_classes": None for head in ("bbox_head", "mask_head")},
            "lr_config.warmup_iters": steps // 6,
            "max_steps": steps,
            "work_dir": school.folder / "run",
        }
        checkpoint = train(self.config(changes, PLUS_CONFIG))
        (folder := school.folder / "footage").mkdir()
        tracking.repeat(school.video, self.scale.tracked_frames, folder / "0.mp4")
        return str(checkpoint), folder

    @cached_property
    def splits(self) -> dict[str, dict[str, Path]]:
        wide, upright, cut = self.frames.values()
        write, scale = workload.write_annotations, self.scale
        mixed = [wide] * 8 + [upright, cut]
        return {
            "data.train": write(
                mixed, TRAINING_VIDEOS, self.root / "train.json", scale.video_length
            ),
            "data.test": write(
                [wide], scale.test_videos, self.root / "test.json", scale.video_length
            ),
        }

    @cached_property
    def pairs(self) -> Pairs:
        data = self.config({}).data
        return Pairs([open_dataset(*data.train.sources[0])], data, 0, inclusive=False)

    @cached_property
    def test_set(self) -> Dataset:
        return open_dataset(*self.config({}).data.test.sources[0])

    @cached_property
    def footage(self) -> Path:
        (folder := self.root / "footage").mkdir(exist_ok=True)
        tracking.repeat(self.video, self.scale.tracked_frames, folder / "0.mp4")
        return folder

    @cached_property
    def hevc_footage(self) -> Path:
        (folder := self.root / "hevc").mkdir(exist_ok=True)
        frames = self.scale.tracked_frames
        clip = tracking.recoded(self.video, frames, self.root / "hevc.mp4", "hevc", (1920, 1080))
        return tracking.repeat(clip, frames, folder / "0.mp4").parent

    @cached_property
    def cached_start(self) -> tuple[Config, float]:
        """A config with large annotations, and the seconds that it takes to index them."""
        sizes = self.scale.labelled_videos, self.root / "large.json", workload.YOUTUBE_VIS[1]
        config = self.config(
            {"data.train": workload.write_annotations([self.frames["wide"]], *sizes)}
        )
        if self.compute.on_gpu:
            target = "sm_{}{}".format(*torch.cuda.get_device_capability())
            with ThreadPoolExecutor() as pool:
                list(pool.map(partial(compiler.binary, target=target), compiler.sources()))
        start = time.perf_counter()
        read_checked_annotations(Path(config.data.train.sources[0][0]))
        return config, time.perf_counter() - start


def _tracked(checkpoint: str, footage: Path, flags: list[str]) -> Figures:
    run = tracking.measure(checkpoint, footage, flags)
    if not run.objects:
        raise SystemExit("Nothing was tracked, which is less work. Give another --checkpoint.")
    return {
        "frames/s": run.speed,
        "s from the command to the first tracked frame": run.wait,
        "objects a frame": run.objects,
    }


def _saved(model: Network, config: Config, path: Path) -> str:
    settings = msgspec.to_builtins(config)
    meta = native.Meta(list(model.classes), model.geometry, settings, native.Progress(), [], 0)
    write_container(path, native.pack(meta, model.state_dict()))
    return str(path)


def _with_memory(measure: table.Measure) -> Figures:
    figures, memory = timing.with_memory(measure)
    return {**figures, "GiB of GPU memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a 720p H.264 file")
    parser.add_argument(
        "--rows",
        nargs="+",
        choices=ROWS + FURTHER_ROWS,
        default=ROWS,
        metavar="ROW",
        help=f"by default {' '.join(ROWS)}; there are also {' '.join(FURTHER_ROWS)}",
    )
    parser.add_argument("--runs", type=int, choices=(1, 3, 5), default=3, help="default: 3")
    parser.add_argument("--without-peer", action="store_true", help="leave out the peer's column")
    parser.add_argument("--checkpoint", help="for track, in place of the seeded weights")
    parser.add_argument(
        "--frames", type=count, metavar="N", help=f"for track (default: {FULL.tracked_frames})"
    )
    parser.add_argument(
        "--toy", action="store_true", help="try the rows out, with or without a GPU"
    )
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    if not args.video.is_file():
        raise SystemExit(f"There is no file {args.video}. Give a 720p H.264 file.")
    if not args.toy and not torch.cuda.is_available():
        raise SystemExit("These benchmarks need a GPU. To try them out without one, add --toy.")
    scale = TOY if args.toy else FULL
    scale = scale._replace(tracked_frames=args.frames or scale.tracked_frames)
    options = dict(map(parse_option, args.cfg_options))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MMVIS_CACHE"] = scratch
        bench = Bench(args.video, Path(scratch), scale, options, args.checkpoint)
        runs = "one run" if args.runs == 1 else f"the median of {args.runs} runs"
        head = f"{bench.compute}, torch {torch.__version__}, {World().cores} cores; {runs}"
        rows = [row for name, row in bench.rows().items() if name in args.rows]
        rows = [row._replace(peer=None) if args.without_peer else row for row in rows]
        cells = table.fill(rows, args.runs)
    print(head + " of toys, which measure nothing" * args.toy, table.render(rows, cells), sep="\n")
    raise SystemExit(int(None in cells.values()))


if __name__ == "__main__":
    main()
