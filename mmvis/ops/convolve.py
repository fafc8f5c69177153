"""Runs a convolution with its bias, residual and ReLU, in as few passes as possible.

In half precision cuDNN does all of these in the convolution's kernel. In the backward pass, earlier
layers wait only for the input's gradient: the weights' gradients follow on another stream.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvis.ops.activate import activate, activate_backward, coarsen
from mmvis.ops.launch import PACK, working_dtype
from mmvis.ops.streams import on_weight_stream, side_streams


class _Layout(NamedTuple):
    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]
    groups: int


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None = None,
    relu: bool = False,
    stride: int = 1,
    groups: int = 1,
) -> Tensor:
    """Applies a convolution that keeps the map's size, up to its stride, and then `activate`.

    `weight` and `bias` are parameters, or results of `on_weight_stream`.
    Without a bias, there is no residual and no ReLU either.
    """
    layout = _Layout((stride, stride), (weight.shape[2] // 2, weight.shape[3] // 2), (1, 1), groups)
    if not _suits_kernels(x, weight):
        x = F.conv2d(x, weight, None, *layout)
        return x if bias is None else activate(x, bias, residual, relu)
    dtype = working_dtype(weight)

    def prepare() -> tuple[Tensor | None, ...]:
        # The views' backward is on the weights' stream, where their gradients will be made.
        biases = (None, None) if bias is None else (bias.view(-1), bias.detach().to(dtype))
        return weight.to(dtype).view(weight.shape), *biases

    added = None if residual is None else residual.to(dtype)
    output, again = _OnGpu.apply(x.to(dtype), *on_weight_stream(prepare), added, relu, layout)
    if relu:
        output.alias = again
    return output


def alias(x: Tensor) -> Tensor:
    """Returns the same map for a second reader, so that its ReLU's backward sums both gradients."""
    return getattr(x, "alias", x)


def _suits_kernels(x: Tensor, weight: Tensor) -> bool:
    return x.is_cuda and len(weight) % PACK == 0 and x[:, 0].numel() * len(weight) < 2**34


def _with_relu(
    x: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None, layout: _Layout
) -> Tensor:
    if residual is None:
        return torch.cudnn_convolution_relu(x, weight, bias, *layout)
    return torch.cudnn_convolution_add_relu(x, weight, residual, 1, bias, *layout)


def _suits_cudnn(x: Tensor, residual: Tensor | None, layout: _Layout) -> bool:
    """Returns whether cuDNN has a tensor-core kernel that fuses the bias, residual and ReLU."""
    upsampled = residual is not None and residual.shape[3] != -(-x.shape[3] // layout.stride[1])
    return x.dtype.itemsize == 2 and x.shape[1] % PACK == 0 and layout.groups == 1 and not upsampled


class _OnGpu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
        bias, rounded_bias, residual, relu, layout = rest
        if relu and _suits_cudnn(x, residual, layout):
            output = _with_relu(x, weight, rounded_bias, residual, layout)
            output = output.contiguous(memory_format=torch.channels_last)
        else:
            output = F.conv2d(x, weight, None, *layout)
            output = output.contiguous(memory_format=torch.channels_last)
            output = output if bias is None else activate(output, rounded_bias, residual, relu)
        ctx.save_for_backward(x, weight, output if relu else None)
        ctx.layout, ctx.streams = layout, side_streams()
        ctx.bias_dtype = None if bias is None else bias.dtype
        ctx.residual = None if residual is None else residual.shape
        ctx.set_materialize_grads(False)
        return output, output.detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        given = [gradient for gradient in gradients if gradient is not None]
        if not given:
            return (None,) * len(ctx.needs_input_grad)
        (x, weight, output), (*steps, groups) = ctx.saved_tensors, ctx.layout
        for_x, for_weight, for_bias, _, for_residual, *_ = ctx.needs_input_grad
        passed, sums = (given[0], None) if output is None else activate_backward(output, *given)

        def gradient_of(index: int) -> Tensor:
            wanted = [index == other for other in range(3)]
            problem = (passed, x, weight, None, *steps, False, (0, 0), groups, wanted)
            return torch.ops.aten.convolution_backward(*problem)[index]

        def of_weights() -> tuple[Tensor | None, Tensor | None]:
            d_bias = None
            if for_bias:
                rows = activate_backward(None, passed)[1] if sums is None else sums
                d_bias = rows.sum(0).to(ctx.bias_dtype)
            return gradient_of(1) if for_weight else None, d_bias

        d_weights = ctx.streams.defer(of_weights) if ctx.streams else of_weights()
        d_residual = coarsen(passed, ctx.residual) if for_residual else None
        return gradient_of(0) if for_x else None, *d_weights, None, d_residual, None, None
