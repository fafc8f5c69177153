"""RoIAlign over a feature pyramid."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
import torchvision
from torch import Tensor

from mmvis.ops.launch import PACK, aligned, blocks, cells_of, launch, typed

# The constants of csrc/roi_align.cu.
LEVELS = 4
_WARP = 32


def roi_align(
    maps: Sequence[Tensor], boxes: Tensor, levels: Tensor, bins: int, samples: int
) -> Tensor:
    """Pool each box from its own level. Gradients flow to the maps alone.

    Args:
        maps: four of [B, C, H, W], with C a multiple of 8. Channels-last ones are not copied.
        boxes: [B, R, 4], in cells of the box's level; cell i has its value at coordinate i.
        levels: [B, R], integer. A negative level marks padding, which pools zeros.
        bins: the side of the output, at most 32.
        samples: bilinear samples per bin and axis, or 0 for one per cell.

    Returns:
        [B * R, C, bins, bins], channels-last, of the maps' dtype.
    """
    if len(maps) != LEVELS or maps[0].shape[1] % PACK or bins > _WARP:
        raise ValueError("roi_align takes 4 maps with a multiple of 8 channels, and up to 32 bins")
    if not boxes.is_cuda:
        return _on_cpu(maps, boxes, levels, bins, samples)
    cells = map(cells_of, maps)
    pooled = _OnGpu.apply(aligned(boxes.float()), aligned(levels.int()), bins, samples, *cells)
    return pooled.permute(0, 3, 1, 2)


def _on_cpu(
    maps: Sequence[Tensor], boxes: Tensor, levels: Tensor, bins: int, samples: int
) -> Tensor:
    dtype = torch.promote_types(maps[0].dtype, torch.float32)
    images = torch.arange(len(boxes)).repeat_interleave(boxes.shape[1])
    corners = boxes.flatten(0, 1).to(dtype) + 0.5  # torchvision's cells have their values at i + .5
    starts, ends = corners[:, :2], corners[:, 2:]
    rois = torch.cat([images[:, None], starts, ends.maximum(starts)], dim=1)
    levels = levels.flatten().where(rois.isfinite().all(1), -1)
    pooled = torch.zeros(len(rois), maps[0].shape[1], bins, bins, dtype=dtype)
    with torch.autocast("cpu", enabled=False):
        for level, features in enumerate(maps):
            own = levels == level
            pooled[own] = torchvision.ops.roi_align(
                features.to(dtype), rois[own], bins, sampling_ratio=samples, aligned=True
            )
    return pooled.to(maps[0].dtype, memory_format=torch.channels_last)


class _Level(ctypes.Structure):
    _fields_ = (("map", ctypes.c_void_p), ("height", ctypes.c_int), ("width", ctypes.c_int))


class _Problem(ctypes.Structure):
    _fields_ = (
        ("levels", _Level * LEVELS),
        ("boxes", ctypes.c_void_p),
        ("box_levels", ctypes.c_void_p),
        *((name, ctypes.c_int) for name in ("images", "rois", "packs", "bins", "samples")),
    )


def _run(
    direction: str,
    grid: tuple[int, int],
    maps: Sequence[Tensor],
    boxes: Tensor,
    levels: Tensor,
    pooled: Tensor,
    samples: int,
) -> None:
    _, bins, _, channels = pooled.shape
    pyramid = tuple(_Level(level.data_ptr(), *level.shape[1:3]) for level in maps)
    sizes = (*levels.shape, channels // PACK, bins, samples)
    problem = _Problem(pyramid, boxes.data_ptr(), levels.data_ptr(), *sizes)
    launch(
        "roi_align", typed(f"roi_align_{direction}", pooled), pooled.device, grid, problem, pooled
    )


class _OnGpu(torch.autograd.Function):
    """Maps and pooled features have their channels in the last dimension here."""

    @staticmethod
    def forward(
        ctx: Any, boxes: Tensor, levels: Tensor, bins: int, samples: int, *maps: Tensor
    ) -> Tensor:
        ctx.save_for_backward(boxes, levels)
        ctx.samples, ctx.shapes = samples, [level.shape for level in maps]
        pooled = maps[0].new_empty(levels.numel(), bins, bins, maps[0].shape[3])
        _run("forward", (blocks(pooled.numel() // PACK), 1), maps, boxes, levels, pooled, samples)
        return pooled

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        boxes, levels = ctx.saved_tensors
        pooled = aligned(gradients[0])
        maps = [pooled.new_empty(shape) for shape in ctx.shapes]
        cells = sum(height * width for _, height, width, _ in ctx.shapes)
        grid = (blocks(cells * _WARP), len(boxes))
        _run("backward", grid, maps, boxes, levels, pooled, ctx.samples)
        return None, None, None, None, *maps
