"""A convolution's bias, residual and ReLU as one pass over the map, forward and backward."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvis.ops.launch import PACK, blocks, cells_of, launch, typed

# The constants of csrc/activate.cu.
_COLUMNS, _ROWS = 8, 32
_BACKWARD_BLOCKS = 1024  # enough to fill a GPU; more would only lengthen the final sum


def activate(x: Tensor, bias: Tensor, residual: Tensor | None = None, relu: bool = False) -> Tensor:
    """`x + bias + residual`, then perhaps a ReLU. This may overwrite `x` [B, C, H, W].

    A residual of half the height and width is upsampled by repeating its cells.
    """
    if _suits_kernels(x):
        return _OnGpu.apply(x, bias, None if residual is None else residual.to(x.dtype), relu)
    x = x.add_(bias.view(-1, 1, 1))
    if residual is not None:
        x += residual if residual.shape == x.shape else F.interpolate(residual, scale_factor=2)
    return x.relu_() if relu else x


def activate_and_pool(x: Tensor, bias: Tensor) -> Tensor:
    """A ResNet stem's bias, ReLU and max-pool, as one pass where the stem is not trained."""
    if x.requires_grad or bias.requires_grad or not _suits_kernels(x):
        return F.max_pool2d(activate(x, bias, relu=True), 3, stride=2, padding=1)
    images, channels, height, width = x.shape
    pooled = x.new_empty(images, (height + 1) // 2, (width + 1) // 2, channels)
    sizes = (pooled.shape[:3].numel(), channels // PACK, height, width)
    grid = (blocks(pooled.numel() // PACK), 1)
    launch("activate", typed("activate_pool", x), x.device, grid, x, bias, pooled, *sizes)
    return pooled.permute(0, 3, 1, 2)


def _suits_kernels(x: Tensor) -> bool:
    fits = x.shape[1] % PACK == 0 and x.numel() < 2**34
    return x.is_cuda and fits and x.is_contiguous(memory_format=torch.channels_last)


class _OnGpu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
        ctx.coarse_width = 0 if residual is None or residual.shape == x.shape else residual.shape[3]
        channels = x.shape[1]
        sizes = (x.numel() // channels, channels // PACK, ctx.coarse_width, relu)
        added = None if residual is None else cells_of(residual)
        grid = (blocks(x.numel() // PACK), 1)
        launch("activate", typed("activate_forward", x), x.device, grid, x, bias, added, *sizes)
        ctx.mark_dirty(x)
        ctx.save_for_backward(x if relu else None)
        return x

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (output,), gradient = ctx.saved_tensors, cells_of(gradients[0])
        passed = gradient if output is None else torch.empty_like(gradient)
        cells, packs = gradient.shape[:3].numel(), gradient.shape[3] // PACK
        across = -(-packs // _COLUMNS)
        down = min(-(-cells // (4 * _ROWS)), max(_BACKWARD_BLOCKS // across, 1))
        wide = torch.promote_types(gradient.dtype, torch.float32)
        sums = gradient.new_empty(down, packs * PACK, dtype=wide)
        kernel, tensors = typed("activate_backward", gradient), (gradient, output, passed, sums)
        launch("activate", kernel, gradient.device, (down, across), *tensors, cells, packs)

        for_residual = None
        if ctx.needs_input_grad[2]:
            for_residual = (_coarsen(passed) if ctx.coarse_width else passed).permute(0, 3, 1, 2)
        return passed.permute(0, 3, 1, 2), sums.sum(0), for_residual, None


def _coarsen(fine: Tensor) -> Tensor:
    images, height, width, channels = fine.shape
    coarse = fine.new_empty(images, height // 2, width // 2, channels)
    grid = (blocks(coarse.numel() // PACK), 1)
    sizes = (coarse.shape[:3].numel(), channels // PACK, width // 2)
    launch("activate", typed("activate_coarsen", fine), fine.device, grid, fine, coarse, *sizes)
    return coarse
