"""RoIAlign on a GPU.

A pooling's gradient is as large as the pyramid, and nearly all zero. So a pooling's backward only
requests what it was given, and one pass later makes the pyramid's gradient from all the requests.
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
class _Request:
    boxes: Tensor
    levels: Tensor
    bins: int
    samples: int
    gradient: Tensor | None = None

    def pooling(self, pooled: Tensor) -> _Pooling:
        addresses = tuple(tensor.data_ptr() for tensor in (self.boxes, self.levels, pooled))
        return _Pooling(addresses, (self.levels.shape[1], self.bins, self.samples))


class _Part(tuple[Tensor, ...]):
    """Some images' maps."""

    link: Tensor  # stands for the whole pyramid in autograd's graph
    requests: list[_Request]


def split_pyramid(maps: Sequence[Tensor], count: int) -> list[Sequence[Tensor]]:
    """The maps of so many equal runs of images. All their poolings share one gradient."""
    parts = [_Part(part) for part in zip(*(level.chunk(count) for level in maps), strict=True)]
    if maps[0].is_cuda:
        requests: list[list[_Request]] = [[] for _ in parts]
        link = _Gather.apply(requests, *maps)
        for part, its_requests in zip(parts, requests, strict=True):
            part.link, part.requests = link, its_requests
    return list(parts)


def pool_on_gpu(
    maps: Sequence[Tensor], boxes: Tensor, levels: Tensor, bins: int, samples: int
) -> Tensor:
    request = _Request(aligned(boxes.float()), aligned(levels.int()), bins, samples)
    has_room = isinstance(maps, _Part) and len(maps.requests) < _POOLINGS
    part: Any = maps if has_room else split_pyramid(maps, 1)[0]
    part.requests.append(request)
    return _Pool.apply(part.link, part, request).permute(0, 3, 1, 2)


def _pyramid(cells: Sequence[Tensor]) -> _Pyramid:
    levels = tuple(_Level(level.data_ptr(), *level.shape[1:3]) for level in cells)
    return _Pyramid(levels, len(cells[0]), cells[0].shape[3] // PACK)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, link: Tensor, maps: _Part, request: _Request) -> Tensor:
        ctx.request, cells = request, [cells_of(level) for level in maps]
        pooled = link.new_empty(
            request.levels.numel(), request.bins, request.bins, maps[0].shape[1]
        )
        kernel, grid = typed("roi_align_forward", pooled), (blocks(pooled.numel() // PACK), 1)
        launch("roi_align", kernel, pooled.device, grid, _pyramid(cells), request.pooling(pooled))
        return pooled

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        ctx.request.gradient = aligned(gradients[0])
        return gradients[0].new_zeros(()), None, None


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, requests: list[list[_Request]], *maps: Tensor) -> Tensor:
        ctx.requests, ctx.shapes = requests, [level.permute(0, 2, 3, 1).shape for level in maps]
        return maps[0].new_empty(())

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (link,) = gradients
        whole = [link.new_empty(shape) for shape in ctx.shapes]
        places = sum(shape[1] * shape[2] for shape in ctx.shapes)
        for requests, *cells in zip(
            ctx.requests, *(x.chunk(len(ctx.requests)) for x in whole), strict=True
        ):
            given = [request for request in requests if request.gradient is not None]
            poolings = _Poolings(tuple(request.pooling(request.gradient) for request in given))
            kernel, grid = typed("roi_align_backward", link), len(cells[0]) * blocks(WARP * places)
            launch("roi_align", kernel, link.device, (grid, 1), _pyramid(cells), poolings)
            for request in given:
                for tensor in (
                    request.boxes,
                    request.levels,
                    request.gradient,
                ):  # They may be from `fork`.
                    tensor.record_stream(torch.cuda.current_stream(link.device))
                request.gradient = None
        return None, *(level.permute(0, 3, 1, 2) for level in whole)
