"""Folds a batch norm with fixed statistics into the weights of its convolution."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from mmvis.ops.launch import cells_of, launch, typed, working_dtype


def fold_norm(
    weight: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    """Returns the weight and bias of one convolution that equals a convolution and its norm.

    Gradients reach the norm too.

    On a GPU, the weight comes in autocast's dtype if that is on.
    """
    if weight.is_cuda:
        return _OnGpu.apply(weight, scale, shift, mean, variance, eps)
    factor = scale * (variance + eps).rsqrt()
    return weight * factor.view(-1, 1, 1, 1), shift - mean * factor


class _Layer(ctypes.Structure):
    _fields_ = (("tensors", ctypes.c_void_p * 5), ("eps", ctypes.c_double), ("size", ctypes.c_int))


def _run(direction: str, layer: tuple[Tensor, ...], eps: float, *tensors: Tensor) -> None:
    weight = layer[0]
    described = _Layer(tuple(tensor.data_ptr() for tensor in layer), eps, weight[0].numel())
    kernel = typed(f"fold_{direction}", tensors[0])
    launch("fold", kernel, weight.device, (len(weight), 1), described, *tensors)


class _OnGpu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, *norm: Any) -> tuple[Tensor, Tensor]:
        *vectors, ctx.eps = norm
        layer = (cells_of(weight), *vectors)
        ctx.save_for_backward(*layer)
        dtype = working_dtype(weight)
        folded = torch.empty_like(weight, dtype=dtype, memory_format=torch.channels_last)
        bias = torch.empty_like(vectors[0])
        _run("forward", layer, ctx.eps, folded, bias)
        return folded, bias

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        layer = ctx.saved_tensors
        d_folded, d_bias = cells_of(gradients[0]), gradients[1].contiguous()
        d_weight, d_scale = torch.empty_like(layer[0]), torch.empty_like(d_bias)
        _run("backward", layer, ctx.eps, d_folded, d_bias, d_weight, d_scale)
        return d_weight.permute(0, 3, 1, 2), d_scale, d_bias, None, None, None
