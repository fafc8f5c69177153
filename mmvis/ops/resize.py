"""Resizes decoded frames on the GPU. On the CPU that is OpenCV's work."""

import ctypes
from collections.abc import Sequence

from torch import Tensor

from mmvis.ops.launch import blocks, launch

_JOBS = 16  # in one launch, as in csrc/resize.cu


class _Job(ctypes.Structure):
    _fields_ = (("frame", ctypes.c_void_p), ("numbers", ctypes.c_int * 5))


class _Jobs(ctypes.Structure):
    _fields_ = (("jobs", _Job * _JOBS),)


def resize_into(
    canvas: Tensor, frames: Sequence[Tensor], targets: Sequence[tuple[tuple[int, int], bool]]
) -> None:
    """Put RGB uint8 frames [3, H, W] at the top left of a BGR canvas [B, H, W, 3].

    Each frame has a target: its new (width, height), and whether it is mirrored.
    """
    frames = [frame.contiguous() for frame in frames]
    jobs = [
        _Job(frame.data_ptr(), (frame.shape[2], frame.shape[1], *size, mirrored))
        for frame, (size, mirrored) in zip(frames, targets, strict=True)
    ]
    _, height, width, _ = canvas.shape
    for first in range(0, len(jobs), _JOBS):
        some = tuple(jobs[first : first + _JOBS])
        grid = (blocks(height * width), len(some))
        launch("resize", "resize", canvas.device, grid, _Jobs(some), canvas[first], width, height)
