"""Draws the true masks of a batch of clips from their runs, on the device."""

import torch
from torch import Tensor

from mmvis.data.batch import ClipBatch


def draw_masks(batch: ClipBatch, stride: int = 2) -> Tensor:
    """Draws the true masks of a batch of clips, sampled at each cell's centre.

    Args:
        batch: B clips of T frames, with room for G objects each.
        stride: the side of a cell in the canvas's pixels, which must divide 64.

    Returns:
        Masks [B, T, G, H / stride, W / stride] of 0 and 1. An object has one row in all frames.
    """
    height, width = batch.images.shape[2:4]
    centres = torch.arange(stride / 2, max(height, width), stride, device=batch.sizes.device)
    shares = centres / batch.sizes[..., None]  # [B, axis, cells], of the view
    inside, across = shares < 1, shares[:, 0]
    shares = torch.stack([across.where(~batch.mirrored[:, None], 1 - across), shares[:, 1]], 1)
    extents = batch.extents[..., None]
    offsets = (shares * extents).long().minimum(extents - 1) * batch.mask_steps[..., None]

    def by_cell(values: Tensor) -> tuple[Tensor, Tensor]:
        x, y = values[:, None, None].unbind(3)
        return x[..., None, : width // stride], y[..., : height // stride, None]

    places = batch.mask_starts[..., None, None] + torch.add(*by_cell(offsets))
    flips = torch.searchsorted(batch.mask_boundaries, places, right=True, out_int32=True)
    masks = (
        (flips & 1).bool() & torch.logical_and(*by_cell(inside)) & batch.visible[..., None, None]
    )
    return masks.float()
