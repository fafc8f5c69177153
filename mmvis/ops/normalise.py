"""Turns a canvas of frames into the network's input."""

import torch
from torch import Tensor

from mmvis.ops.launch import blocks, launch, typed, working_dtype


def normalise(images: Tensor, sizes: Tensor, mean: Tensor, std: Tensor, to_rgb: bool) -> Tensor:
    """Normalises BGR uint8 [B, H, W, 3] to channels-last [B, 3, H, W], zero outside `sizes`.

    On a GPU, the result comes in autocast's dtype if that is on.
    """
    count, height, width, _ = images.shape
    if images.is_cuda:
        pixels = torch.empty(images.shape, dtype=working_dtype(mean), device=images.device)
        tensors = (images.contiguous(), sizes.long().contiguous(), mean, std, pixels)
        kernel, grid = typed("normalise", pixels), (blocks(height * width), count)
        launch("normalise", kernel, images.device, grid, *tensors, height, width, to_rgb)
    else:
        rows, columns = torch.arange(height) < sizes[:, 1:], torch.arange(width) < sizes[:, :1]
        pixels = ((images.flip(3) if to_rgb else images) - mean) / std
        pixels = pixels.where(rows[:, :, None, None] & columns[:, None, :, None], 0)
    return pixels.permute(0, 3, 1, 2)
