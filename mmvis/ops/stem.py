"""Runs a ResNet's stem: a 7x7 convolution of stride 2, a ReLU, and a 3x3 max-pool of stride 2.

Three colours are too few channels for tensor cores. So a GPU takes each 4x4 tile of pixels as one
cell of 48 channels, and a 3x3 convolution over those gives the tile's 2x2 results at once. That
has three times the products, and takes a fifth of the time.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvis.ops.convolve import convolve
from mmvis.ops.launch import PACK, aligned, blocks, cells_of, launch, typed, working_dtype

_TILE = 4


def stem(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Maps [B, 3, H, W] to [B, C, H / 4, W / 4]. The weights are as for `convolve`."""
    if not _suits_kernels(images, weight, bias):
        x = convolve(images, weight, bias, relu=True, stride=2)
        return F.max_pool2d(x, 3, stride=2, padding=1)
    dtype = working_dtype(weight)
    tiles = cells_of(F.conv2d(_tiles(images.to(dtype)), _over_tiles(weight.to(dtype)), padding=1))
    count, rows, columns, _ = tiles.shape
    pooled = tiles.new_empty(count, rows, columns, len(weight))
    kernel, grid = typed("activate_pool", tiles), (blocks(pooled.numel() // PACK), 1)
    sizes = (count * rows * columns, len(weight) // PACK, rows, columns)
    launch("activate", kernel, tiles.device, grid, tiles, aligned(bias.to(dtype)), pooled, *sizes)
    return pooled.permute(0, 3, 1, 2)


def _suits_kernels(images: Tensor, weight: Tensor, bias: Tensor) -> bool:
    trains = images.requires_grad or weight.requires_grad or bias.requires_grad
    whole = images.is_cuda and images.shape[2] % _TILE == 0 and images.shape[3] % _TILE == 0
    return whole and not trains and len(weight) % PACK == 0


def _tiles(images: Tensor) -> Tensor:
    """Returns the images as channels-last [B, 48, H / 4, W / 4], with a cell for each tile."""
    count, colours, height, width = images.shape
    lines = cells_of(images).view(count, height // _TILE, _TILE, width // _TILE, _TILE * colours)
    tiles = lines.view(torch.int64).transpose(2, 3).contiguous()  # Wider items are copied faster.
    return tiles.view(images.dtype).flatten(3).permute(0, 3, 1, 2)


def _over_tiles(weight: Tensor) -> Tensor:
    """Returns [2 * 2 * C, 48, 3, 3]: the filters at each place in 12x12 pixels, last first."""
    places = F.pad(weight, (3, 4, 3, 4)).unfold(2, 3 * _TILE, 2).unfold(3, 3 * _TILE, 2)
    places = places.unflatten(5, (3, _TILE)).unflatten(4, (3, _TILE))
    return places.permute(2, 3, 0, 4, 6, 5, 7, 1).reshape(4 * len(weight), 3, 3, -1).movedim(3, 1)
