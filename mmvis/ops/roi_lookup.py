"""Runs RoIAlign on a CPU, with each bin as a weighted sum of rows of a table.

torchvision's op copies a channels-last map, and then reads it a channel at a time on one core.
"""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from mmvis.base.groups import Ints, rows_by

Floats = NDArray[np.floating]


def pool_by_lookups(maps: Tensor, images: Tensor, boxes: Tensor, bins: int, samples: int) -> Tensor:
    """Pools N `boxes`, which lie in these `images`, from [B, C, H, W] to [N, bins, bins, C]."""
    _, channels, height, width = maps.shape
    table = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    # The sum of nothing gives a map without boxes its gradient of zero.
    pooled = table[:0].sum().repeat(len(boxes), bins, bins, channels)
    if not len(boxes):
        return pooled
    # The tables of cells and weights are small, and NumPy's calls cost less than torch's.
    corners = boxes.detach().numpy()
    starts, sides = corners[:, :2], corners[:, 2:] - corners[:, :2]
    counts = np.full_like(sides, samples) if samples else np.ceil(sides / bins)
    taps, weights = _taps(starts, sides, counts, bins, (width, height))
    taps[:, 1] = (taps[:, 1] + images.numpy()[:, None, None] * height) * width
    for chosen in rows_by(counts.astype(np.int64) @ (1, 2**32)).values():  # with equal counts
        across, down = (2 * int(count) for count in counts[chosen[0]])
        if across and down:
            x, y = np.s_[chosen, 0, None, :, None, :across], np.s_[chosen, 1, :, None, :down, None]
            cells, shares = (
                torch.from_numpy(each).reshape(-1, across * down)
                for each in (taps[y] + taps[x], weights[y] * weights[x])
            )
            sums = F.embedding_bag(cells, table, mode="sum", per_sample_weights=shares)
            pooled[chosen] = sums.view(-1, bins, bins, channels)
    return pooled


def _taps(
    starts: Floats, sides: Floats, counts: Floats, bins: int, size: tuple[int, int]
) -> tuple[Ints, Floats]:
    """Returns the cells [N, axis, bins, taps] on either side of each sample, and their weights.

    A bin has `counts` [N, axis] samples, and the taps beyond twice as many mean nothing.
    """
    starts, sides, counts = (x[..., None, None] for x in (starts, sides, np.maximum(counts, 1)))
    first, step = (np.arange(n, dtype=sides.dtype) for n in (bins, int(counts.max())))
    at = starts + (first[:, None] * counts + step + 0.5) / (bins * counts) * sides
    last = np.array(size, sides.dtype)[:, None, None] - 1
    inside, at = (at >= -1) & (at <= last + 1), at.clip(0, last)
    low = np.floor(at)
    weights = np.stack([low + 1 - at, at - low], 4) * (inside / counts)[..., None]
    cells = np.stack([low, np.minimum(low + 1, last)], 4).astype(np.int64)
    return cells.reshape(len(at), 2, bins, -1), weights.reshape(len(at), 2, bins, -1)
