"""Applies a convolution's bias, residual and ReLU in one pass, forward and backward."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvis.ops.launch import PACK, aligned, blocks, cells_of, launch, typed

# The constants of csrc/activate.cu.
_COLUMNS, _ROWS = 8, 32
_BACKWARD_BLOCKS = 1024  # enough to fill a GPU; more would only lengthen the final sum


def activate(x: Tensor, bias: Tensor, residual: Tensor | None = None, relu: bool = False) -> Tensor:
    """Returns `x + bias + residual`, after a ReLU if asked. It may overwrite `x` [B, C, H, W].

    A residual of half the height and width is upsampled by repeating its cells.
    """
    if _suits_kernels(x):
        return _OnGpu.apply(x, bias, None if residual is None else residual.to(x.dtype), relu)
    x = x.add_(bias.view(-1, 1, 1))
    if residual is not None:
        x += residual if residual.shape == x.shape else F.interpolate(residual, scale_factor=2)
    return x.relu_() if relu else x


def _suits_kernels(x: Tensor) -> bool:
    fits = x.shape[1] % PACK == 0 and x.numel() < 2**34
    return x.is_cuda and fits and x.is_contiguous(memory_format=torch.channels_last)


def activate_backward(output: Tensor | None, *gradients: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the gradient before the ReLU, and rows [N, C] that add up to the bias's gradient.

    The ReLU's `output` may have two gradients, which are summed on the way. Without a ReLU there
    is neither an output nor a second gradient.
    """
    gradient, other = cells_of(gradients[0]), cells_of(gradients[1]) if gradients[1:] else None
    passed = gradient if output is None else torch.empty_like(gradient)
    cells, packs = gradient.shape[:3].numel(), gradient.shape[3] // PACK
    across = -(-packs // _COLUMNS)
    down = min(-(-cells // (4 * _ROWS)), max(_BACKWARD_BLOCKS // across, 1))
    wide = torch.promote_types(gradient.dtype, torch.float32)
    sums = gradient.new_empty(down, packs * PACK, dtype=wide)
    kernel, tensors = typed("activate_backward", gradient), (gradient, other, output, passed, sums)
    launch("activate", kernel, gradient.device, (down, across), *tensors, cells, packs)
    return passed.permute(0, 3, 1, 2), sums


def coarsen(gradient: Tensor, shape: torch.Size) -> Tensor:
    """Returns the gradient of a residual of that shape, summed over 2x2 cells if it is smaller."""
    if gradient.shape == shape:
        return gradient
    images, channels, height, width = shape
    coarse = gradient.new_empty(images, height, width, channels)
    kernel, grid = typed("activate_coarsen", coarse), (blocks(coarse.numel() // PACK), 1)
    sizes = (coarse.shape[:3].numel(), channels // PACK, width)
    launch("activate", kernel, coarse.device, grid, cells_of(gradient), coarse, *sizes)
    return coarse.permute(0, 3, 1, 2)


class _OnGpu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
        ctx.residual = x.shape if residual is None else residual.shape
        channels, coarse_width = x.shape[1], 0 if ctx.residual == x.shape else ctx.residual[3]
        sizes = (x.numel() // channels, channels // PACK, coarse_width, relu)
        added = (aligned(bias.to(x.dtype)), None if residual is None else cells_of(residual))
        grid = (blocks(x.numel() // PACK), 1)
        launch("activate", typed("activate_forward", x), x.device, grid, x, *added, *sizes)
        ctx.mark_dirty(x)
        ctx.save_for_backward(x if relu else None)
        return x

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        passed, sums = activate_backward(*ctx.saved_tensors, *gradients)
        for_residual = coarsen(passed, ctx.residual) if ctx.needs_input_grad[2] else None
        return passed, sums.sum(0), for_residual, None
