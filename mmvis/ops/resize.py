"""Converts and resizes decoded frames on the GPU. On the CPU, the image libraries do that."""

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from mmvis.ops.launch import blocks, launch

# As in csrc/resize.cu.
_JOB, _JOBS = struct.Struct("P7i2h12f"), 16
_UNTINTED = (1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0)


class Target(NamedTuple):
    """Describes which window of a frame `resize_into` reads, and what it makes of it."""

    # The place of the window's first red byte, and the steps across, down and to the next colour.
    walk: tuple[int, int, int, int]
    extent: tuple[int, int]  # the window's (width, height)
    size: tuple[int, int]
    mirrored: bool
    antialias: bool
    tint: Sequence[float] | None  # the rows of a 3x4 matrix that is applied to (B, G, R, 1)


class _Jobs(ctypes.Structure):
    _fields_ = (("packed", ctypes.c_uint64 * (_JOBS * _JOB.size // 8)),)


def to_bgr(planes: Tensor, size: tuple[int, int], colours: Sequence[float]) -> Tensor:
    """Converts frames of this (width, height), as `video.planes.pack` has them, to [B, H, W, 3]."""
    width, height = size
    rows = len(planes) * 2 // (3 * width)
    bgr, grid = planes.new_empty(rows // height, height, width, 3), (blocks(len(planes) // 6), 1)
    launch("resize", "to_bgr", planes.device, grid, planes, bgr, width, rows, *colours)
    return bgr


def resize_into(canvas: Tensor, frames: Sequence[Tensor], targets: Sequence[Target]) -> None:
    """Puts resized windows of uint8 frames at the top left of a BGR canvas [B, H, W, 3]."""
    frames, (_, height, width, _) = [frame.contiguous() for frame in frames], canvas.shape
    for first in range(0, len(frames), _JOBS):
        jobs, some = _Jobs(), range(first, min(first + _JOBS, len(frames)))
        for index in some:
            frame, ((start, *steps), extent, size, *flags, tint) = frames[index], targets[index]
            numbers = (*steps, *extent, *size, *flags, *(tint or _UNTINTED))
            _JOB.pack_into(jobs, (index - first) * _JOB.size, frame.data_ptr() + start, *numbers)
        grid = (blocks(height * width), len(some))
        launch("resize", "resize", canvas.device, grid, jobs, canvas[first], width, height)
