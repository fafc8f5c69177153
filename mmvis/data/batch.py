"""Packs training pairs and clips into batches of fixed shapes.

B samples, T frames a clip, G objects a sample (a capacity), E run boundaries (a capacity).
Sizes are (width, height). Boxes are continuous (x1, y1, x2, y2) in the pixels of the frame's view.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmvis.data.canvas import stack_frames
from mmvis.data.crowds import CROWD, FrameCrowds, ignored_cells
from mmvis.data.loading import Jpeg
from mmvis.data.views import View
from mmvis.masks import rle
from mmvis.video.frames import Frame, Size

# Every new shape costs a graph capture, so shapes move in coarse steps.
CANVAS_STEP = 64
LEAST_OBJECTS = 8
LEAST_BOUNDARIES = 2**17


@dataclass(frozen=True)
class Pair:
    """Holds a key frame with its objects, and a reference frame of its video with its boxes."""

    key: Frame | Jpeg
    reference: Frame | Jpeg
    frame_size: Size  # as stored
    view: View  # of the key frame
    video: int
    boxes: NDArray[np.float64]
    labels: list[int]  # CROWD for a region to ignore
    masks: list[rle.Boundaries]  # of the whole frame as stored
    matches: list[int]
    reference_boxes: NDArray[np.float64]
    seed: int

    @property
    def frames(self) -> Sequence[Frame | Jpeg]:
        """Returns both frames, as a clip has its own."""
        return self.key, self.reference


class Batch(NamedTuple):
    """Holds B training pairs as padded tensors, which the R-CNN's `losses` takes.

    Each pair has room for G objects, and the canvas is H by W. Sizes are (width, height), and boxes
    are (x1, y1, x2, y2).

    Attributes:
        images: [2B, H, W, 3] uint8 BGR: the key frames, then the reference frames.
        sizes: [B, 2], the part of the canvas that a pair fills. The rest is undefined.
        extents: [B, 2], the same before resizing.
        mirrored: [B], whether a pair is mirrored.
        videos: [B], equal for pairs of one video.
        seeds: [B], all the randomness of a step.
        boxes: [B, G, 4], the key frames' objects.
        labels: [B, G], from 0. Padding and crowds have -1.
        matches: [B, G], 1 + the object's row in `reference_boxes`, or 0 if it is not there.
        mask_boundaries: [E], the run boundaries of all masks, as if their frames were laid end to
            end.
        mask_starts: [B, G], where each object's window starts in that line.
        mask_steps: [B, 2], the steps to a window's next column and row in that line.
        reference_boxes: [B, G, 4], the reference frames' objects.
        has_reference: [B, G], false for padding among those.
        ignored: [B, H / 4, W / 4], the key frames' crowds. It is [B, 0, 0] if they have none.
    """

    images: Tensor
    sizes: Tensor
    extents: Tensor
    mirrored: Tensor
    videos: Tensor
    seeds: Tensor
    boxes: Tensor
    labels: Tensor
    matches: Tensor
    mask_boundaries: Tensor
    mask_starts: Tensor
    mask_steps: Tensor
    reference_boxes: Tensor
    has_reference: Tensor
    ignored: Tensor


@dataclass(frozen=True)
class TrainingClip:
    """Holds frames of one video in their order, and the objects that show in any."""

    frames: Sequence[Frame | Jpeg]
    frame_size: Size  # as stored
    views: list[View]  # alike but for where their windows lie
    labels: list[int]  # CROWD for a region to ignore
    masks: list[dict[int, rle.Boundaries]]  # of each whole frame as stored, by the object's row
    seed: int


class ClipBatch(NamedTuple):
    """Holds B training clips of T frames as padded tensors, with room for G objects each.

    An object keeps its row in all frames of its clip, so the row is its identity. `draw_masks`
    gives the masks. Fields that `Batch` also has mean the same here.

    Attributes:
        images: [B, T, H, W, 3] uint8 BGR.
        labels: [B, G], from 0. Padding has -1.
        visible: [B, T, G], whether an object shows in a frame.
        mask_starts: [B, T, G].
        ignored: [B, T, H / 4, W / 4].
    """

    images: Tensor
    sizes: Tensor
    extents: Tensor
    mirrored: Tensor
    seeds: Tensor
    labels: Tensor
    visible: Tensor
    mask_boundaries: Tensor
    mask_starts: Tensor
    mask_steps: Tensor
    ignored: Tensor


AnyBatch = Batch | ClipBatch


def collate(pairs: Sequence[Pair], size_divisor: int, gpu: torch.device | None = None) -> Batch:
    """Packs pairs into a batch. For a `gpu`, each tensor is pinned or already there."""
    tensor = partial(to_tensor, pin=gpu is not None)
    sizes = np.array([pair.key.shape[1::-1] for pair in pairs])
    frames = [pair.key for pair in pairs] + [pair.reference for pair in pairs]

    most = max(max(len(pair.boxes), len(pair.reference_boxes)) for pair in pairs)
    shape = (len(pairs), _capacity(most, LEAST_OBJECTS, 2))
    boxes, reference_boxes = np.zeros((2, *shape, 4), np.float32)
    labels = np.full(shape, -1)
    matches, starts = np.zeros((2, *shape), np.int64)
    has_reference = np.zeros(shape, bool)
    walks = np.array([pair.view.walk(pair.frame_size[1], 1) for pair in pairs])
    line, crowds, canvas = _MaskLine(), [], _canvas(sizes, size_divisor)
    for row, pair in enumerate(pairs):
        objects, references = len(pair.boxes), len(pair.reference_boxes)
        boxes[row, :objects], labels[row, :objects] = pair.boxes, pair.labels
        matches[row, :objects] = pair.matches
        reference_boxes[row, :references] = pair.reference_boxes
        has_reference[row, :references] = True
        crowds.append(FrameCrowds([], pair.frame_size, pair.view))
        for column, mask in enumerate(pair.masks):
            if pair.labels[column] == CROWD:
                crowds[-1].masks.append(mask)
            else:
                starts[row, column] = line.add(mask, pair.frame_size) + walks[row, 0]

    return Batch(
        images=stack_frames(frames, len(frames), canvas, gpu),
        sizes=tensor(sizes),
        extents=tensor([pair.view.extent for pair in pairs]),
        mirrored=tensor([pair.view.mirrored for pair in pairs]),
        videos=tensor([pair.video for pair in pairs]),
        seeds=tensor([pair.seed for pair in pairs]),
        boxes=tensor(boxes),
        labels=tensor(labels),
        matches=tensor(matches),
        mask_boundaries=line.boundaries(pin=gpu is not None),
        mask_starts=tensor(starts),
        mask_steps=tensor(walks[:, 1:]),
        reference_boxes=tensor(reference_boxes),
        has_reference=tensor(has_reference),
        ignored=tensor(ignored_cells(crowds, canvas)),
    )


def collate_clips(
    clips: Sequence[TrainingClip], size_divisor: int, gpu: torch.device | None
) -> ClipBatch:
    """Packs clips into a batch. For a `gpu`, each tensor is pinned or already there."""
    tensor = partial(to_tensor, pin=gpu is not None)
    views = [clip.views[0] for clip in clips]
    sizes = np.array([view.size for view in views])
    frames = [frame for clip in clips for frame in clip.frames]

    capacity = _capacity(max(len(clip.labels) for clip in clips), LEAST_OBJECTS, 2)
    labels = np.full((len(clips), capacity), -1)
    starts = np.zeros((len(clips), len(clips[0].frames), capacity), np.int64)
    visible = np.zeros(starts.shape, bool)
    walks = np.array([[view.walk(clip.frame_size[1], 1) for view in clip.views] for clip in clips])
    line, crowds, canvas = _MaskLine(), [], _canvas(sizes, size_divisor)
    for row, clip in enumerate(clips):
        labels[row, : len(clip.labels)] = clip.labels
        for time, masks in enumerate(clip.masks):
            crowds.append(FrameCrowds([], clip.frame_size, clip.views[time]))
            for column, mask in masks.items():
                if clip.labels[column] == CROWD:
                    crowds[-1].masks.append(mask)
                    continue
                starts[row, time, column] = line.add(mask, clip.frame_size) + walks[row, time, 0]
                visible[row, time, column] = True

    images = stack_frames(frames, len(frames), canvas, gpu)
    return ClipBatch(
        images=images.unflatten(0, (len(clips), -1)),
        sizes=tensor(sizes),
        extents=tensor([view.extent for view in views]),
        mirrored=tensor([view.mirrored for view in views]),
        seeds=tensor([clip.seed for clip in clips]),
        labels=tensor(labels),
        visible=tensor(visible),
        mask_boundaries=line.boundaries(pin=gpu is not None),
        mask_starts=tensor(starts),
        mask_steps=tensor(walks[:, 0, 1:]),
        ignored=tensor(ignored_cells(crowds, canvas)).unflatten(0, starts.shape[:2]),
    )


class _MaskLine:
    """Joins masks into one list of run boundaries, as if their frames were laid end to end."""

    def __init__(self) -> None:
        self.parts: list[rle.Boundaries] = []
        self.length = 0  # in pixels

    def add(self, mask: rle.Boundaries, frame_size: Size) -> int:
        """Appends a mask, and returns where its frame starts."""
        start, self.length = self.length, self.length + frame_size[0] * frame_size[1]
        self.parts.append(mask + start)
        return start

    def boundaries(self, pin: bool) -> Tensor:
        used = sum(map(len, self.parts))
        boundaries = torch.empty(
            _capacity(used, LEAST_BOUNDARIES, 4), dtype=torch.int64, pin_memory=pin
        )
        padding = np.broadcast_to(self.length, len(boundaries) - used)
        np.concatenate([*self.parts, padding], out=boundaries.numpy())
        return boundaries


def to_tensor(values: object, pin: bool) -> Tensor:
    """Copies values into a new tensor, which may be pinned."""
    array = np.asarray(values)
    result = torch.empty(array.shape, dtype=torch.from_numpy(array).dtype, pin_memory=pin)
    result.numpy()[...] = array  # torch's own copy would start a thread pool in each loader
    return result


def _canvas(sizes: NDArray[np.int64], size_divisor: int) -> Size:
    return round_up(round_up(sizes.max(0), size_divisor), CANVAS_STEP)


def round_up(size: Sequence[int] | NDArray[np.int64], step: int) -> Size:
    """Rounds both sides of a size up to multiples of `step`."""
    return -(-int(size[0]) // step) * step, -(-int(size[1]) // step) * step


def _capacity(needed: int, least: int, growth: int) -> int:
    return least if needed <= least else _capacity(needed, least * growth, growth)
