"""Turns pooled features from channels-last to the order in which linear layers read them."""

from typing import Any

import torch
from torch import Tensor

from mmvis.ops.launch import PACK, aligned, cells_of, launch, typed

_MOST_CELLS, _PACKS = 64, 8  # as in csrc/planes.cu


def as_planes(maps: Tensor) -> Tensor:
    """Returns `maps.contiguous()` for many small maps [N, C, H, W], faster than torch does."""
    if maps.is_cuda and maps.shape[1] % PACK == 0 and maps.shape[2:].numel() <= _MOST_CELLS:
        return _OnGpu.apply(maps)
    return maps.contiguous()


def _turn(by_cell: Tensor, by_channel: Tensor, back: bool) -> None:
    count, packs = len(by_channel), by_channel.shape[1] // PACK
    arguments = (by_cell, by_channel, by_channel.shape[2:].numel(), packs, back)
    grid = (count, -(-packs // _PACKS))
    launch("planes", typed("planes", by_cell), by_cell.device, grid, *arguments)


class _OnGpu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor) -> Tensor:
        planes = maps.new_empty(maps.shape)
        _turn(cells_of(maps), planes, back=False)
        return planes

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        cells = torch.empty_like(gradients[0], memory_format=torch.channels_last)
        _turn(cells, aligned(gradients[0]), back=True)
        return cells
