"""Writes the configs, weights and footage on which speeds are measured."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks import timing, tracking, workload
from benchmarks.school import School
from mmvis import load_config, train
from mmvis.config import DEFAULT_CONFIG, PLUS_CONFIG, Config
from mmvis.data.pairs import Pairs
from mmvis.labels.checking import read_checked_annotations
from mmvis.labels.dataset import Dataset, open_dataset
from mmvis.ops import compiler
from mmvis.ops.device import Compute

TRAINING_VIDEOS = 140  # which make an epoch of 560 steps
FEW, CROWD, LEAST_SCORE = 3, 50, 0.05  # objects in a frame, which the seeded weights find
SMALL_SCHOOL = 20  # objects in a frame, for training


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
class Inputs:
    """Holds the workload, whose parts are written under `root` when a row first needs them."""

    video: Path
    root: Path
    scale: Scale
    options: Mapping[str, object]
    checkpoint: str | None  # to track with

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
        return workload.write_checkpoint(timing.new_model(config), config, self.root / "seeded.pth")

    @cached_property
    def seeded_queries(self) -> str:
        """A checkpoint of the default model's size, with fresh weights."""
        config = load_config("videomt_small_youtubevis2019", {"model.pretrained": None})
        torch.manual_seed(0)
        model = timing.new_model(config)
        workload.smooth_masks(model)
        return workload.write_checkpoint(model, config, self.root / "queries.pth")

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
        return str(checkpoint), self._looped(school.video, school.folder / "footage")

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
        return self._looped(self.video, self.root / "footage")

    @cached_property
    def hevc_footage(self) -> Path:
        frames = self.scale.tracked_frames
        clip = tracking.recoded(self.video, frames, self.root / "hevc.mp4", "hevc", (1920, 1080))
        return self._looped(clip, self.root / "hevc")

    def _looped(self, video: Path, folder: Path) -> Path:
        """Repeats a video to the tracked length, as the one file of a folder, and returns that."""
        folder.mkdir(exist_ok=True)
        return tracking.repeat(video, self.scale.tracked_frames, folder / "0.mp4").parent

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
