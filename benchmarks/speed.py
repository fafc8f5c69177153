"""Prints the speeds of training, inference and tracking, beside their peers and floors.

The peer is torchvision's Mask R-CNN, and for `track` Ultralytics, if that is installed. A step's
floor is its matrix kernels, that of `track` is the network alone or, with the overlay, decoding and
encoding alone, and a start's is importing torch to run one kernel.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks import cpu, kernels, table, timing, tracking, workload
from benchmarks.commands import python
from benchmarks.inputs import CROWD, FEW, FULL, LEAST_SCORE, SMALL_SCHOOL, TOY, Inputs
from benchmarks.peer import Peer
from benchmarks.starting import time_bare_start, time_start
from benchmarks.table import Figures, Row
from mmvis import load_config, load_model, train
from mmvis.cli.options import count
from mmvis.config import DEFAULT_CONFIG, PLUS_CONFIG, SMALL_CONFIG, Config
from mmvis.config.loader import parse_option
from mmvis.data.batch import collate
from mmvis.distributed.world import World
from mmvis.ops.device import Compute
from mmvis.training.step import StepSettings, TrainStep

ROWS = (
    "step", "pictures", "clips", "query-pictures", "query-clips", "test", "frame", "track",
    "queries", "crowd", "school", "hevc", "overlay", "start", "memory",
)  # fmt: skip
FURTHER_ROWS = ("fp16", "step5", "plus", "plus-test", "cpu")
FEW_LABELS = "videomt_small_few_labels"
REPEATS = 20  # of a validation, and of loading a model
CORES = 5  # as few as a cluster may give with one GPU


@dataclass(eq=False)
class Bench(Inputs):
    """Measures the table's rows."""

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

    def peer(self) -> Peer:
        return Peer(self.detector(), self.config({}), self.compute)


def _tracked(checkpoint: str, footage: Path, flags: list[str]) -> Figures:
    run = tracking.measure(checkpoint, footage, flags)
    if not run.objects:
        raise SystemExit("Nothing was tracked, which is less work. Give another --checkpoint.")
    return {
        "frames/s": run.speed,
        "s from the command to the first tracked frame": run.wait,
        "objects a frame": run.objects,
    }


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
