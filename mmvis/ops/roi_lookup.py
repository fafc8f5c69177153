"""Runs RoIAlign for inference on a CPU, with each bin as a weighted sum of rows of a table.

torchvision's op copies a channels-last map, and then reads it a channel at a time on one core.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def pool_by_lookups(maps: Tensor, images: Tensor, boxes: Tensor, bins: int, samples: int) -> Tensor:
    """Pools N `boxes`, which lie in these `images`, from [B, C, H, W] to [N, bins, bins, C]."""
    _, channels, height, width = maps.shape
    table = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    pooled = table.new_zeros(len(boxes), bins, bins, channels)
    starts, sides = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    counts = torch.full_like(sides, samples) if samples else (sides / bins).ceil()
    for across, down in counts[(counts > 0).all(1)].long().unique(dim=0).tolist():
        chosen = (counts[:, 0] == across) & (counts[:, 1] == down)
        x, x_weights = _taps(starts[chosen, 0], sides[chosen, 0], bins, across, width)
        y, y_weights = _taps(starts[chosen, 1], sides[chosen, 1], bins, down, height)
        rows = (images[chosen, None, None] * height + y) * width
        cells = rows[:, :, None, :, None] + x[:, None, :, None, :]
        weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
        cells, weights = (each.view(-1, 4 * across * down) for each in (cells, weights))
        sums = F.embedding_bag(cells, table, mode="sum", per_sample_weights=weights)
        pooled[chosen] = sums.view(-1, bins, bins, channels)
    return pooled


def _taps(starts: Tensor, sides: Tensor, bins: int, count: int, size: int) -> tuple[Tensor, Tensor]:
    """Returns the cells [N, bins, 2 * count] around the samples on one axis, and their weights."""
    shares = (torch.arange(bins * count, dtype=sides.dtype) + 0.5).view(bins, count) / (
        bins * count
    )
    at = starts.view(-1, 1, 1) + shares * sides.view(-1, 1, 1)
    inside, at = (at >= -1) & (at <= size), at.clamp(0, size - 1)
    low = at.floor()
    weights = torch.cat([(low + 1 - at) * inside, (at - low) * inside], 2) / count
    return torch.cat([low, low + 1], 2).long().clamp(max=size - 1), weights
