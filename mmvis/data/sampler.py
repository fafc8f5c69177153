"""Draws training batches. A batch is a function of (seed, epoch, index) and of nothing else."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, lru_cache, partial
from itertools import count
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError
from mmvis.config.plugins import build_plugin
from mmvis.config.schema import DataConfig, TrainSplitConfig
from mmvis.data.batch import AnyBatch
from mmvis.data.loading import Jpeg, load_frame
from mmvis.data.samples import Augmentation
from mmvis.data.videos import FrameToLoad, TrainingVideo, class_names, training_videos
from mmvis.labels.dataset import Dataset
from mmvis.video.frames import BadFrames, DepthScales, Frame, read_frame

S = TypeVar("S")

_DRAWS = 1000  # attempts to replace an unreadable sample
_KEPT_BYTES = 2**29  # of decoded frames


class Draft(NamedTuple, Generic[S]):
    """Holds a sample whose pixels are still to be loaded."""

    frames: list[FrameToLoad]
    finish: Callable[..., S]  # makes the sample from the frames' pixels


class _Group(NamedTuple):
    """Holds the key frames that may share a batch."""

    frames: NDArray[np.int64]
    pictures: NDArray[np.int64]
    drawn: int  # how many of the pictures an epoch uses

    def epoch(self, rng: Generator) -> NDArray[np.int64]:
        if not self.drawn:
            return rng.permutation(self.frames)
        pictures = np.resize(rng.permutation(self.pictures), self.drawn)
        return rng.permutation(np.concatenate([self.frames, pictures]))


def _pictures_drawn(still: NDArray[np.bool_], group: NDArray[np.bool_], share: float | None) -> int:
    if share is None or still.all() or not still.any():
        return int((still & group).sum())
    return math.ceil((~still).sum() * share / (1 - share) * group[still].mean() - 1e-9)


def build_augmentations(split: TrainSplitConfig) -> list[Augmentation]:
    """Builds the user's own augmentations."""
    return [
        build_plugin(part, f"data.train.augmentations[{index}]", ("__call__",))
        for index, part in enumerate(split.augmentations)
    ]


class Sampler(ABC, Generic[S]):
    """Draws the batches of each epoch, in which every frame with an object is a key frame once.

    So is every picture, unless pictures have a share: then each epoch draws as many as make it up.
    Several data sets share classes by name.
    """

    unit: str  # what the log calls its samples
    copy: Callable[[], "Sampler[S]"]  # builds the same sampler anew, and can be pickled

    def __init__(self, datasets: Sequence[Dataset], config: DataConfig, seed: int) -> None:
        self.split, self.batch_size, self.seed = config.train, config.imgs_per_gpu, seed
        self.bad_frames, self.scales = BadFrames(config.max_bad_frames), DepthScales()
        self.augmentations = build_augmentations(self.split)
        self.classes, numbers, crowds = class_names(datasets), count(), self.split.ignore_crowds
        self.sources = sources = [
            x for each in datasets for x in training_videos(each, self.classes, numbers, crowds)
        ]
        self.datasets = [Dataset(x.annotations, x.image_root) for x in datasets]  # without locks
        self.keys = [(source, int(frame)) for source in sources for frame in source.usable]
        if self.split.with_empty:
            self.keys += [(source, int(frame)) for source in sources for frame in source.empty]
        self.keys *= self.split.repeat
        # Upright frames go in batches of their own, which saves padding.
        wide = np.array([source.video.width > source.video.height for source, _ in self.keys])
        still = np.array([source.video.picture for source, _ in self.keys])
        self.groups = [
            _Group(np.flatnonzero(shape & ~still), np.flatnonzero(shape & still), drawn)
            for shape in (wide, ~wide)
            for drawn in [_pictures_drawn(still, shape, self.split.pictures.share)]
        ]
        self.pictures = sum(group.drawn for group in self.groups)  # in an epoch
        self.samples = int((~still).sum()) + self.pictures
        self.plan = lru_cache(maxsize=2)(self._plan)
        self.drafting = threading.Lock()
        # Crops and pasted objects take small parts of few frames, again and again.
        self.keeps_frames = bool(self.split.crop_side or self.split.contacts)
        largest = max(3 * x.video.width * x.video.height for x in sources)
        room = min(_KEPT_BYTES // largest, sum(len(x.video.file_names) for x in sources))
        self.kept_bytes = room * largest if self.keeps_frames else 0  # at most
        self.read = lru_cache(room)(partial(read_frame, scales=self.scales))

    def __len__(self) -> int:
        """Returns the number of batches in an epoch."""
        return len(self.plan(0))

    def load(self, epoch: int, index: int, defer: bool = False) -> list[S]:
        """Loads the samples of one batch. It is thread-safe. `defer` is as for `load_frame`."""
        # Drafting is a thousand small NumPy calls. Threads that did it side by side would pass the
        # interpreter lock around at each one, and keep it from the thread that feeds the GPU.
        with self.drafting:
            keys, shared = self.plan(epoch)[index], default_rng([self.seed, epoch, index + 1])
        # Moving a picture's masks is mostly work for OpenCV, which lets go of that lock.
        moving = any(self.keys[key][0].video.picture for key in keys)
        with nullcontext() if moving else self.drafting:
            # All samples or none are turned, which saves padding.
            turned = self.split.overhead and bool(shared.random() < 0.5)
            draws = zip((self.keys[key] for key in keys), shared.spawn(len(keys)), strict=True)
            drafts = [self.draft(source, frame, turned, rng) for (source, frame), rng in draws]
        augments = self.augmentations or self.split.contacts
        defer = defer and not (augments or moving)  # They need the pixels.
        samples = [self._read(x, defer) or self._replacement(turned, shared, defer) for x in drafts]
        return list(map(self.augment, samples)) if augments else samples

    def videos(self, epoch: int, index: int) -> list[str]:
        """Returns the name of each sample's video in one batch."""
        return [self.keys[key][0].video.name for key in self.plan(epoch)[index]]

    @abstractmethod
    def draft(self, source: TrainingVideo, key: int, turned: bool, rng: Generator) -> Draft[S]:
        """Draws a sample for a key frame, without its pixels. `turned` transposes the frames."""

    @abstractmethod
    def augment(self, sample: S) -> S:
        """Passes a sample through the user's augmentations."""

    @abstractmethod
    def collate(self, samples: Sequence[S], gpu: torch.device | None = None) -> AnyBatch:
        """Packs samples into a batch. For a `gpu`, each tensor is pinned or already there."""

    def _plan(self, epoch: int) -> NDArray[np.int64]:
        """Returns an epoch's key frames [batches, batch size]. Repeats fill any short batch."""
        rng = default_rng([self.seed, epoch, 0])
        batches = [
            np.resize(keys, (-(-len(keys) // self.batch_size), self.batch_size))
            for keys in (group.epoch(rng) for group in self.groups)
        ]
        return rng.permutation(np.concatenate(batches))

    def _read(self, draft: Draft[S], defer: bool) -> S | None:
        """Loads a draft's pixels and returns the sample, or None if a frame is unreadable."""
        images, moving = list[Frame | Jpeg](), any(frame.motion for frame in draft.frames)
        picture = cache(partial(read_frame, scales=self.scales)) if moving else None
        picture = self.read if self.keeps_frames else picture
        for path, frame_size, view, motion in draft.frames:
            with self.bad_frames.skipping(path):
                if picture:
                    pixels = picture(path, frame_size)
                    if motion:
                        pixels, view = motion.pixels(pixels, view.window), view.of_window()
                    # An augmentation may write into its image, which must not be the kept one.
                    images.append(view.pixels(pixels).copy())
                else:
                    images.append(load_frame(path, frame_size, view, defer, self.scales))
        return draft.finish(*images) if len(images) == len(draft.frames) else None

    def _replacement(self, turned: bool, rng: Generator, defer: bool) -> S:
        for _ in range(_DRAWS):
            draft = self.draft(*self.keys[int(rng.integers(len(self.keys)))], turned, rng)
            if sample := self._read(draft, defer):
                return sample
        raise MmvisError(f"No {self.unit} of training frames can be decoded. Replace the frames.")
