"""Draws pairs: a key frame with its masks, and any other frame of its video with its boxes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.random import Generator

from mmvis.config.schema import DataConfig
from mmvis.data.augment import draw_crops, draw_views, jitter_boxes
from mmvis.data.batch import Batch, Pair, collate
from mmvis.data.contacts import Contacts
from mmvis.data.crowds import CROWD
from mmvis.data.motion import draw_motions
from mmvis.data.sampler import Draft, Sampler
from mmvis.data.samples import augmented
from mmvis.data.videos import TrainingVideo
from mmvis.labels.dataset import Dataset

_LEAST_SHOWN = 0.7  # of an object's box. A crop that shows less ignores the object.


class Pairs(Sampler[Pair]):
    """Samples pairs for the R-CNN. `inclusive` is the geometry's rule for scaling boxes."""

    unit = "pair"

    def __init__(
        self, datasets: Sequence[Dataset], config: DataConfig, seed: int, inclusive: bool
    ) -> None:
        super().__init__(datasets, config, seed)
        self.inclusive = inclusive
        self.copy = partial(Pairs, self.datasets, config, seed, inclusive)
        self.contacts = (
            Contacts(self.sources, self.split, self.read) if self.split.contacts else None
        )

    def draft(self, source: TrainingVideo, key: int, turned: bool, rng: Generator) -> Draft[Pair]:
        """Draws a reference frame for a key frame, with the views and labels of both."""
        video, frame_size = source.video, (source.video.width, source.video.height)
        if video.picture and not self.split.crop_side:  # Two crops differ enough.
            source = source.moved([None, *draw_motions(frame_size, self.split.pictures, 1, rng)])
        others = source.usable[source.usable != key]
        reference = int(rng.choice(others)) if len(others) else key
        if self.split.crop_side:
            centres = source.centres((key, reference), rng)
            view, reference_view, factor = draw_crops(frame_size, self.split, centres, turned, rng)
        else:
            view, reference_view, factor = draw_views(frame_size, self.split, turned, rng)

        objects, boxes = source.seen_in(key, view)
        references, reference_boxes = source.seen_in(reference, reference_view, crowds=False)
        labels = [source.labels[track] for track in objects]
        if self.split.crop_side:  # A dark corner of a frame looks just like a sliver of an animal.
            shares = boxes[:, 2:].prod(1) / source.boxes_of(objects, key)[:, 2:].prod(1)
            labels = np.where(shares < _LEAST_SHOWN, CROWD, labels).tolist()
        rule = factor if self.inclusive else None
        reference_boxes = reference_view.boxes(reference_boxes, rule)
        if jitter := self.split.aug_ref_bbox_param:
            reference_boxes = jitter_boxes(reference_boxes, *jitter, view.size, rng)
        finish = partial(
            Pair,
            frame_size=frame_size,
            view=view,
            video=source.number,
            boxes=view.boxes(boxes, rule),
            labels=labels,
            masks=[source.masks(key)[track] for track in objects],
            matches=[references.index(t) + 1 if t in references else 0 for t in objects],
            reference_boxes=reference_boxes,
            seed=int(rng.integers(2**29)),
        )
        return Draft([source.frame(key, view), source.frame(reference, reference_view)], finish)

    def augment(self, sample: Pair) -> Pair:
        """Passes a pair through the pasting of contacts, and the user's augmentations."""
        pasting = [partial(self.contacts, sample)] if self.contacts else []
        return augmented(sample, [*pasting, *self.augmentations])

    def collate(self, samples: Sequence[Pair], gpu: torch.device | None = None) -> Batch:
        """Packs pairs into a batch."""
        return collate(samples, self.split.size_divisor, gpu)
