"""Computes a 3x3 convolution with a quarter of the products, for inference on a CPU.

This is F(4x4, 3x3) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR
2016. A tile of 6x6 cells gives 4x4 outputs by 36 matrix products, where the plain way takes 144.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEAST_CHANNELS = 128  # With fewer, the transforms cost more than they save.
_OUT, _IN = 4, 6  # the sides of a tile
_POINTS = (0, 1, -1, 0.5, -2)  # with infinity. These lose fewer digits than 0, ±1 and ±2.
_TILES_AT_ONCE = 120  # which keeps the transformed tiles in the cache


def _powers(count: int) -> Tensor:
    """Returns the matrix [6, count] that evaluates a polynomial's coefficients at the points."""
    finite = torch.tensor(_POINTS, dtype=torch.float64)[:, None] ** torch.arange(count)
    return torch.cat([finite, torch.eye(count)[-1:]])


def _on_both_axes(matrix: Tensor) -> Tensor:
    return torch.kron(matrix.contiguous(), matrix.contiguous()).float()


_OF_KERNEL = _on_both_axes(_powers(3))  # [36, 9]
_OF_TILE = _on_both_axes(_powers(_IN).inverse().T)  # [36, 36]
_TO_OUTPUT = _on_both_axes(_powers(_OUT).T)  # [16, 36]


def suits_winograd(conv: nn.Conv2d) -> bool:
    """Returns whether `winograd` can run this layer, and would be faster."""
    plain = conv.kernel_size == (3, 3) and {*conv.stride, *conv.padding, *conv.dilation} == {1}
    return plain and conv.groups == 1 and min(conv.weight.shape[:2]) >= _LEAST_CHANNELS


def transform_kernels(weight: Tensor) -> Tensor:
    """Transforms weights [K, C, 3, 3] to the [36, C, K] that `winograd` takes."""
    return (_OF_KERNEL @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, *weight.shape[1::-1])


def winograd(x: Tensor, kernels: Tensor) -> Tensor:
    """Returns `conv2d(x, weight, padding=1)`, channels-last, given `transform_kernels(weight)`."""
    images, channels, height, width = x.shape
    rows, columns = -(-height // _OUT), -(-width // _OUT)
    result = x.new_empty(images, rows, _OUT, columns, _OUT, kernels.shape[2])
    step = max(_TILES_AT_ONCE // (images * columns), 1)
    for first in range(0, rows, step):
        top, bottom = _OUT * first - 1, _OUT * min(first + step, rows) + 1
        border = (0, 0, 1, 1 + -width % _OUT, max(-top, 0), max(bottom - height, 0))
        band = F.pad(x.permute(0, 2, 3, 1)[:, max(top, 0) : bottom], border)
        tiles = band.unfold(1, _IN, _OUT).unfold(2, _IN, _OUT).permute(4, 5, 0, 1, 2, 3)
        products = (_OF_TILE @ tiles.reshape(_IN**2, -1)).view(_IN**2, -1, channels) @ kernels
        outputs = result[:, first : first + step].permute(2, 4, 0, 1, 3, 5)
        outputs.copy_((_TO_OUTPUT @ products.flatten(1)).view(outputs.shape))
    cells = result.view(images, _OUT * rows, _OUT * columns, -1)[:, :height, :width]
    return cells.contiguous().permute(0, 3, 1, 2)
