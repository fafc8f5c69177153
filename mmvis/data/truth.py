"""Draws the true masks of a batch of clips from their runs, on the device."""

import torch
from torch import Tensor

from mmvis.data.batch import ClipBatch

_STRIDE = 2


def draw_masks(batch: ClipBatch) -> Tensor:
    """Returns masks [B, T, G, H / 2, W / 2] of 0 and 1, sampled at each cell's centre."""
    height, width = batch.images.shape[2:4]
    centres = torch.arange(_STRIDE / 2, max(height, width), _STRIDE, device=batch.sizes.device)
    shares = centres / batch.sizes[..., None]  # [B, axis, cells], of the view
    inside, across = shares < 1, shares[:, 0]
    shares = torch.stack([across.where(~batch.mirrored[:, None], 1 - across), shares[:, 1]], 1)
    extents = batch.extents[..., None]
    offsets = (shares * extents).long().minimum(extents - 1) * batch.mask_steps[..., None]

    def by_cell(values: Tensor) -> tuple[Tensor, Tensor]:
        x, y = values[:, None, None].unbind(3)
        return x[..., None, : width // _STRIDE], y[..., : height // _STRIDE, None]

    places = batch.mask_starts[..., None, None] + torch.add(*by_cell(offsets))
    flips = torch.searchsorted(batch.mask_boundaries, places, right=True, out_int32=True)
    masks = (
        (flips & 1).bool() & torch.logical_and(*by_cell(inside)) & batch.visible[..., None, None]
    )
    return masks.float()
