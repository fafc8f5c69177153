"""Runs RoIAlign on a GPU.

A pooling's gradient is as large as the pyramid, and nearly all zero. So each pooling's backward
only stores what it was given, and one later pass makes the pyramid's gradient from all of those.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mmvis.ops.launch import PACK, aligned, blocks, cells_of, launch, typed

# The constants of csrc/roi_align.cu.
LEVELS, _POOLINGS, WARP = 4, 3, 32


class _Level(ctypes.Structure):
    _fields_ = (("map", ctypes.c_void_p), ("height", ctypes.c_int), ("width", ctypes.c_int))


class _Pyramid(ctypes.Structure):
    _fields_ = (("levels", _Level * LEVELS), ("images", ctypes.c_int), ("packs", ctypes.c_int))


class _Pooling(ctypes.Structure):
    _fields_ = (("tensors", ctypes.c_void_p * 3), ("sizes", ctypes.c_int * 3))


class _Poolings(ctypes.Structure):
    _fields_ = (("each", _Pooling * _POOLINGS),)


@dataclass
class _Call:
    """Holds the arguments of one pooling and, during the backward pass, its output's gradient."""

    boxes: Tensor
    levels: Tensor
    bins: int
    samples: int
    gradient: Tensor | None = None

    def pooling(self, pooled: Tensor) -> _Pooling:
        addresses = tuple(tensor.data_ptr() for tensor in (self.boxes, self.levels, pooled))
        return _Pooling(addresses, (self.levels.shape[1], self.bins, self.samples))


class _Part(tuple[Tensor, ...]):
    """Holds the maps of some of a batch's images."""

    link: Tensor  # stands for the whole pyramid in autograd's graph
    calls: list[_Call]


def split_pyramid(maps: Sequence[Tensor], count: int) -> list[Sequence[Tensor]]:
    """Splits the maps into `count` equal runs of images, whose poolings share one gradient."""
    parts = [_Part(part) for part in zip(*(level.chunk(count) for level in maps), strict=True)]
    if maps[0].is_cuda:
        calls: list[list[_Call]] = [[] for _ in parts]
        link = _Gather.apply(calls, *maps)
        for part, its_calls in zip(parts, calls, strict=True):
            part.link, part.calls = link, its_calls
    return list(parts)


def pool_on_gpu(
    maps: Sequence[Tensor], boxes: Tensor, levels: Tensor, bins: int, samples: int
) -> Tensor:
    """Does the work of `roi_align` for tensors on a GPU."""
    call = _Call(aligned(boxes.float()), aligned(levels.int()), bins, samples)
    has_room = isinstance(maps, _Part) and len(maps.calls) < _POOLINGS
    part: Any = maps if has_room else split_pyramid(maps, 1)[0]
    part.calls.append(call)
    return _Pool.apply(part.link, part, call).permute(0, 3, 1, 2)


def _pyramid(cells: Sequence[Tensor]) -> _Pyramid:
    levels = tuple(_Level(level.data_ptr(), *level.shape[1:3]) for level in cells)
    return _Pyramid(levels, len(cells[0]), cells[0].shape[3] // PACK)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, link: Tensor, maps: _Part, call: _Call) -> Tensor:
        ctx.call, cells = call, [cells_of(level) for level in maps]
        pooled = link.new_empty(call.levels.numel(), call.bins, call.bins, maps[0].shape[1])
        kernel, grid = typed("roi_align_forward", pooled), (blocks(pooled.numel() // PACK), 1)
        launch("roi_align", kernel, pooled.device, grid, _pyramid(cells), call.pooling(pooled))
        return pooled

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        ctx.call.gradient = aligned(gradients[0])
        return gradients[0].new_zeros(()), None, None


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, calls: list[list[_Call]], *maps: Tensor) -> Tensor:
        ctx.calls, ctx.shapes = calls, [level.permute(0, 2, 3, 1).shape for level in maps]
        return maps[0].new_empty(())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (link,) = gradients
        whole = [link.new_empty(shape) for shape in ctx.shapes]
        places = sum(shape[1] * shape[2] for shape in ctx.shapes)
        for calls, *cells in zip(ctx.calls, *(x.chunk(len(ctx.calls)) for x in whole), strict=True):
            given = [call for call in calls if call.gradient is not None]
            poolings = _Poolings(tuple(call.pooling(call.gradient) for call in given))
            kernel, grid = typed("roi_align_backward", link), len(cells[0]) * blocks(WARP * places)
            launch("roi_align", kernel, link.device, (grid, 1), _pyramid(cells), poolings)
            for call in given:
                for tensor in (call.boxes, call.levels, call.gradient):  # They may be from `fork`.
                    tensor.record_stream(torch.cuda.current_stream(link.device))
                call.gradient = None
        return None, *(level.permute(0, 3, 1, 2) for level in whole)
