"""Hands a training pair or clip to a user's augmentations as plain arrays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError
from mmvis.data.batch import Pair, TrainingClip
from mmvis.data.views import View, whole
from mmvis.masks import rle
from mmvis.video.frames import Frame, Size


class Sample(NamedTuple):
    """Holds a key frame with N objects and another frame of its video with R, both resized.

    An augmentation for MaskTrack R-CNN takes one and returns one.

    Attributes:
        image: [H, W, 3] uint8 BGR, the key frame.
        boxes: [N, 4] as (x1, y1, x2, y2).
        labels: [N], from 0, or -1 for a region to ignore.
        masks: [N, H, W].
        matches: [N], each object's row in `reference_boxes`, or -1.
        reference_image: [H, W, 3], the other frame.
        reference_boxes: [R, 4], the objects in that frame.
    """

    image: Frame
    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    masks: NDArray[np.bool_]
    matches: NDArray[np.int64]
    reference_image: Frame
    reference_boxes: NDArray[np.float64]


class ClipSample(NamedTuple):
    """Holds T resized frames of a video, and the N objects that show in any.

    An augmentation for VidEoMT takes one and returns one.

    Attributes:
        images: [T, H, W, 3] uint8 BGR.
        labels: [N], from 0, or -1 for a region to ignore.
        masks: [T, N, H, W].
    """

    images: Frame
    labels: NDArray[np.int64]
    masks: NDArray[np.bool_]


S = TypeVar("S", Sample, ClipSample)


class Augmentation(Protocol[S]):
    """Changes a training sample at random. `data.train.augmentations` names such classes."""

    def __call__(self, sample: S, rng: Generator) -> S:
        """Augments one sample. Several threads call this at once.

        Args:
            sample: a Sample or, for VidEoMT, a ClipSample.
            rng: the only source of randomness that lets a run be repeated and continued.

        Returns:
            A sample of the same type.
        """


def augmented(pair: Pair, augmentations: Sequence[Augmentation[Sample]]) -> Pair:
    """Returns the pair after the augmentations, whose results are checked."""
    sample = _apply(augmentations, _to_sample(pair), pair.seed, _fault)
    size = sample.image.shape[1], sample.image.shape[0]
    return replace(
        pair,
        key=sample.image,
        reference=sample.reference_image,
        frame_size=size,
        view=whole(size, size),
        boxes=sample.boxes,
        labels=list(sample.labels),
        masks=[rle.from_bitmap(np.asarray(mask, bool)) for mask in sample.masks],
        matches=[row + 1 for row in sample.matches],
        reference_boxes=sample.reference_boxes,
    )


def augmented_clip(
    clip: TrainingClip, augmentations: Sequence[Augmentation[ClipSample]]
) -> TrainingClip:
    """Returns the clip after the augmentations, whose results are checked."""
    images = np.array(clip.frames)
    masks = np.zeros((len(images), len(clip.labels), *images.shape[1:3]), bool)
    for time, view in enumerate(clip.views):
        _draw(masks[time], clip.masks[time].items(), clip.frame_size, view)
    given = ClipSample(images, np.array(clip.labels, np.int64), masks)
    fault = partial(_clip_fault, len(images))
    images, labels, masks = _apply(augmentations, given, clip.seed, fault)
    size, masks = (images.shape[2], images.shape[1]), np.asarray(masks, bool)
    shown = masks.any((0, 2, 3))
    runs = [
        {row: rle.from_bitmap(mask) for row, mask in enumerate(frame[shown]) if mask.any()}
        for frame in masks
    ]
    views = [whole(size, size)] * len(images)
    return TrainingClip(
        list(images), size, views, np.array(labels)[shown].tolist(), runs, clip.seed
    )


def _apply(
    augmentations: Sequence[Augmentation[S]],
    sample: S,
    seed: int,
    fault_of: Callable[[Any], str | None],
) -> S:
    kind, rng = type(sample), default_rng(seed)
    for augmentation in augmentations:
        sample = augmentation(sample, rng)
        other = f"but returned {type(sample).__name__}"
        if fault := fault_of(sample) if isinstance(sample, kind) else other:
            name = type(augmentation).__name__
            raise MmvisError(f"{name} must return a {kind.__name__} {fault}.")
    return sample


def _draw(
    bitmaps: NDArray[np.bool_],
    masks: Iterable[tuple[int, rle.Boundaries]],
    frame_size: Size,
    view: View,
) -> None:
    """Draws the view of each mask into its row of blank `bitmaps`, by the nearest pixels."""
    across, down = (
        np.minimum((np.arange(side) * (1 / (side / extent))).astype(int), extent - 1)
        for side, extent in zip(view.size, view.extent, strict=True)
    )
    across = across[::-1] if view.mirrored else across
    down = view.extent[1] - 1 - down if view.flipped else down
    xs, ys = (down, across) if view.transposed else (across, down)
    xs, ys, height = xs + view.window[0], ys + view.window[1], frame_size[1]
    for row, boundaries in masks:
        if len(boundaries):  # For speed, only the columns that the object spans are drawn.
            left, right = int(boundaries[0]) // height, -(-int(boundaries[-1]) // height)
            columns = rle.to_bitmap(boundaries - left * height, height, right - left).T
            if len(spanned := ((xs >= left) & (xs < right)).nonzero()[0]):
                span = slice(spanned[0], spanned[-1] + 1)
                target = bitmaps[row] if view.transposed else bitmaps[row].T
                target[span] = columns.take(xs[span] - left, 0).take(ys, 1)


def _to_sample(pair: Pair) -> Sample:
    assert isinstance(pair.key, np.ndarray) and isinstance(pair.reference, np.ndarray)
    masks = np.zeros((len(pair.masks), *pair.view.size[::-1]), bool)
    _draw(masks, enumerate(pair.masks), pair.frame_size, pair.view)
    labels, matches = np.array(pair.labels, np.int64), np.array(pair.matches, np.int64) - 1
    return Sample(
        pair.key, pair.boxes, labels, masks, matches, pair.reference, pair.reference_boxes
    )


def _clip_fault(frames: int, sample: ClipSample) -> str | None:
    images = np.asarray(sample.images)
    if images.shape[::3] != (frames, 3) or images.ndim != 4 or images.dtype != np.uint8:
        return f"whose images are [{frames}, H, W, 3] uint8"
    if np.shape(sample.masks) != (frames, len(sample.labels), *images.shape[1:3]):
        return "with a mask of the images' size for each frame and label"
    return None


def _fault(sample: Sample) -> str | None:
    image, other, count = sample.image, sample.reference_image, len(sample.boxes)
    if image.shape[2:] != (3,) or other.shape != image.shape:
        return "whose two images are both [H, W, 3]"
    if image.dtype != np.uint8 or other.dtype != np.uint8:
        return "whose images are uint8"
    if np.shape(sample.masks) != (count, *image.shape[:2]):
        return "with a mask of the image's size for each box"
    if len(sample.labels) != count or len(sample.matches) != count:
        return "with a label and a match for each box"
    if not all(-1 <= row < len(sample.reference_boxes) for row in sample.matches):
        return "whose matches are rows of reference_boxes, or -1"
    return None
