"""Reads 3x3 neighbourhoods out of a feature pyramid."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmvis.ops.roi_align import roi_align


def gather_patches(
    maps: Sequence[Tensor], centres: Tensor, levels: Tensor, steps: Tensor
) -> Tensor:
    """Returns what a padded 3x3 convolution sees at each centre, as [B, N, 3, 3, C].

    Args:
        maps: four of [B, C, H, W], each half the size of the one before.
        centres: [B, N, 2], as (column, row).
        levels: [B, N, 1], the map of each centre.
        steps: [B, N, 1], the distance between a patch's cells.
    """
    height, width = maps[0].shape[2:]
    around = torch.arange(-1, 2, device=steps.device)
    x, y = (centres[..., None] + steps[..., None] * around).unbind(2)
    across, down = (x >= 0) & (x << levels < width), (y >= 0) & (y << levels < height)
    inside = down[..., None] & across[..., None, :]
    if centres.is_cuda:  # RoIAlign with one sample in each of 3x3 bins reads just those cells.
        boxes = torch.cat([centres - 1.5 * steps, centres + 1.5 * steps], -1)
        patches = roi_align(maps, boxes, levels[..., 0], bins=3, samples=1).permute(0, 2, 3, 1)
    else:
        cells = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1)
        starts = torch.tensor([0, *(level[0, 0].numel() for level in maps)]).cumsum(0)
        first = torch.arange(len(cells)).view(-1, 1, 1) * cells.shape[1] + starts[levels]
        rows = (first + y * (width >> levels))[..., None] + x[..., None, :]
        patches = cells.flatten(0, 1).index_select(0, (rows * inside).flatten())
    return patches.view(*inside.shape, -1) * inside[..., None]
