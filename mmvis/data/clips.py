"""Draws clips: a few frames of a video in their order, each with its masks."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.random import Generator

from mmvis.config.schema import DataConfig
from mmvis.data.augment import draw_clip_views
from mmvis.data.batch import ClipBatch, TrainingClip, collate_clips
from mmvis.data.motion import draw_motions
from mmvis.data.sampler import Draft, Sampler
from mmvis.data.samples import augmented_clip
from mmvis.data.videos import TrainingVideo
from mmvis.labels.dataset import Dataset


class Clips(Sampler[TrainingClip]):
    """Samples clips. `antialias` is the geometry's rule for shrinking frames."""

    unit = "clip"

    def __init__(
        self, datasets: Sequence[Dataset], config: DataConfig, seed: int, antialias: bool
    ) -> None:
        super().__init__(datasets, config, seed)
        assert config.train.clips is not None
        self.settings, self.antialias = config.train.clips, antialias
        self.copy = partial(Clips, self.datasets, config, seed, antialias)

    def draft(
        self, source: TrainingVideo, key: int, turned: bool, rng: Generator
    ) -> Draft[TrainingClip]:
        """Draws the frames, views and labels of a clip around a key frame."""
        video, frame_size = source.video, (source.video.width, source.video.height)
        if video.picture:
            motions = draw_motions(frame_size, self.split.pictures, self.settings.frames, rng)
            source = source.moved([*motions])
        frames = self._frames_around(key, source, rng)
        views = draw_clip_views(frame_size, self.split, self.settings, turned, rng)
        views = [view._replace(antialias=self.antialias) for view in views]
        shown = list(zip(frames, views, strict=True))
        seen = [source.seen_in(frame, view)[0] for frame, view in shown]
        objects = sorted(set().union(*seen))
        labels = [source.labels[track] for track in objects]
        masks = [
            {objects.index(track): source.masks(frame)[track] for track in here}
            for frame, here in zip(frames, seen, strict=True)
        ]
        seed = int(rng.integers(2**29))
        return Draft(
            [source.frame(frame, view) for frame, view in shown],
            lambda *images: TrainingClip(images, frame_size, views, labels, masks, seed),
        )

    def augment(self, sample: TrainingClip) -> TrainingClip:
        """Passes a clip through the user's augmentations."""
        return augmented_clip(sample, self.augmentations)

    def collate(
        self, samples: Sequence[TrainingClip], gpu: torch.device | None = None
    ) -> ClipBatch:
        """Packs clips into a batch."""
        return collate_clips(samples, self.split.size_divisor, gpu)

    def _frames_around(self, key: int, source: TrainingVideo, rng: Generator) -> list[int]:
        """Draws evenly spaced labelled frames. A short video repeats some, in their order."""
        pool = np.union1d(source.usable, source.empty) if self.split.with_empty else source.usable
        count, most = self.settings.frames, self.settings.max_gap or int(source.video.picture)
        gap = most and int(rng.integers(most)) + 1
        span = min(gap * (count - 1), len(pool) - 1)
        offsets = np.linspace(0, span, count).round().astype(np.int64)
        first = np.clip(pool.searchsorted(key) - rng.choice(offsets), 0, len(pool) - 1 - span)
        return pool[first + offsets].tolist()
