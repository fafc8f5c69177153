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
        # On whole rows these steps are ten times as fast as on the three colours of each pixel.
        rows = torch.arange(height) < sizes[:, 1:]
        columns = (torch.arange(width) < sizes[:, :1])[:, None, :, None].repeat(1, 1, 1, 3)
        pixels = images.to(mean.dtype, copy=True)
        pixels = (torch.stack(pixels.unbind(3)[::-1], 3) if to_rgb else pixels).flatten(2)
        pixels.sub_(mean.repeat(width)).div_(std.repeat(width))
        pixels.mul_(rows[..., None].to(mean.dtype)).mul_(columns.flatten(2).to(mean.dtype))
        pixels = pixels.unflatten(2, (width, 3))
    return pixels.permute(0, 3, 1, 2)
