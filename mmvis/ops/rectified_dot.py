"""Applies the mask head's last bias, ReLU and layer in one pass over its largest map."""

from typing import Any

import torch
from torch import Tensor

from mmvis.ops.launch import PACK, aligned, blocks, launch, typed

_WARP, _WARPS = 32, 16  # as in csrc/rectified_dot.cu


def rectified_dot(x: Tensor, bias: Tensor, weights: Tensor) -> Tensor:
    """Returns the dot products [N, cells] of `relu(x + bias)` [N, cells, C] and `weights` [N, C].

    The result is in fp32 or wider.
    """
    wide = torch.promote_types(x.dtype, torch.float32)
    if x.is_cuda and x.shape[2] % PACK == 0:
        return _OnGpu.apply(x, bias, weights, wide)
    return ((x + bias).relu_() * weights[:, None]).sum(2, dtype=wide)


def _run(direction: str, x: Tensor, *tensors: Tensor) -> None:
    kernel, grid = typed(f"rectified_dot_{direction}", x), (len(x), blocks(_WARP * _WARPS))
    launch("rectified_dot", kernel, x.device, grid, x, *tensors, x.shape[1], x.shape[2] // PACK)


class _OnGpu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor, weights: Tensor, wide: torch.dtype) -> Tensor:
        inputs = [aligned(tensor.to(x.dtype)) for tensor in (x, bias, weights)]
        ctx.save_for_backward(*inputs)
        dots = x.new_empty(x.shape[:2], dtype=wide)
        _run("forward", *inputs, dots)
        return dots

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, bias, weights), d_dots = ctx.saved_tensors, gradients[0].contiguous()
        d_x, sums = torch.empty_like(x), d_dots.new_empty(len(x), _WARPS, 2, len(bias))
        _run("backward", x, bias, weights, d_dots, d_x, sums)
        d_biases, d_weights = sums.sum(1).unbind(1)
        return d_x, d_biases.sum(0), d_weights, None
