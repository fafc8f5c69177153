"""Pools regions from a feature pyramid by RoIAlign."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmvis.ops.launch import PACK, aligned, blocks, launch
from mmvis.ops.roi_kernels import LEVELS, WARP, pool_on_gpu
from mmvis.ops.roi_lookup import pool_by_lookups


def locate(
    boxes: Tensor, valid: Tensor, stride: int, finest_scale: float, offset: float, min_size: float
) -> tuple[Tensor, Tensor]:
    """Turns boxes in pixels [B, R, 4] into the boxes and levels that `roi_align` takes.

    A box's level is floor(log2(side / finest_scale)), and the finest level has that `stride`.
    `offset`, the coordinate of the first cell's value, and `min_size` are in cells.
    """
    if boxes.is_cuda:
        boxes, numbers = aligned(boxes.float()), map(float, (finest_scale, offset, min_size))
        cells, levels = torch.empty_like(boxes), boxes.new_empty(valid.shape, dtype=torch.int32)
        tensors, count = (boxes, valid.contiguous(), cells, levels), valid.numel()
        grid = (blocks(count), 1)
        launch(
            "roi_align", "roi_align_locate", boxes.device, grid, *tensors, count, stride, *numbers
        )
        return cells, levels
    scale = (boxes[..., 2:] - boxes[..., :2]).prod(-1).sqrt() / finest_scale
    levels = (scale + 1e-6).log2().floor().int().clamp(0, LEVELS - 1)
    starts, ends = (boxes / (stride << levels[..., None]) - offset).chunk(2, -1)
    return torch.cat([starts, ends.maximum(starts + min_size)], -1), levels.where(valid, -1)


def roi_align(
    maps: Sequence[Tensor], boxes: Tensor, levels: Tensor, bins: int, samples: int
) -> Tensor:
    """Pools each box from the map of its level. Gradients flow to the maps alone.

    Args:
        maps: four of [B, C, H, W], with C a multiple of 8. Channels-last ones are not copied.
        boxes: [B, R, 4], in cells of the box's level; cell i has its value at coordinate i.
        levels: [B, R], integer. A negative level marks padding, which pools zeros.
        bins: the side of the output, at most 32.
        samples: bilinear samples per bin and axis, or 0 for one per cell.

    Returns:
        [B * R, C, bins, bins], channels-last, of the maps' dtype.
    """
    if len(maps) != LEVELS or maps[0].shape[1] % PACK or bins > WARP:
        raise ValueError("roi_align takes 4 maps with a multiple of 8 channels, and up to 32 bins")
    if not boxes.is_cuda:
        return _on_cpu(maps, boxes, levels, bins, samples)
    return pool_on_gpu(maps, boxes, levels, bins, samples)


def _on_cpu(
    maps: Sequence[Tensor], boxes: Tensor, levels: Tensor, bins: int, samples: int
) -> Tensor:
    dtype = torch.promote_types(maps[0].dtype, torch.float32)
    images = torch.arange(len(boxes)).repeat_interleave(boxes.shape[1])
    starts, ends = boxes.flatten(0, 1).to(dtype).chunk(2, 1)
    boxes = torch.cat([starts, ends.maximum(starts)], 1)
    levels = levels.flatten().where(boxes.isfinite().all(1), -1)
    pool = _by_torchvision if torch.compiler.is_exporting() else pool_by_lookups
    pooled = torch.zeros(len(boxes), bins, bins, maps[0].shape[1], dtype=dtype)
    with torch.autocast("cpu", enabled=False):
        for level, features in enumerate(maps):
            chosen = (levels == level).nonzero()[:, 0]
            pooled[chosen] = pool(features.to(dtype), images[chosen], boxes[chosen], bins, samples)
    return pooled.permute(0, 3, 1, 2).to(maps[0].dtype)


def _by_torchvision(maps: Tensor, images: Tensor, boxes: Tensor, bins: int, samples: int) -> Tensor:
    """Pools by the operator that ONNX files have."""
    import torchvision  # This takes seconds.

    rois = torch.cat([images[:, None], boxes + 0.5], 1)  # Its cells have their values at i + 0.5.
    return torchvision.ops.roi_align(maps, rois, bins, 1, samples, True).permute(0, 2, 3, 1)
