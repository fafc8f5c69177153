"""Defines the layers and losses that several parts share.

Shapes: B images, C channels, H and W a map's height and width, N and M any counts.
"""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvis.config.schema import ImageNormConfig
from mmvis.model.network import Network, prefix_of
from mmvis.ops.activate import activate
from mmvis.ops.convolve import convolve
from mmvis.ops.device import Compute
from mmvis.ops.fold import fold_norm
from mmvis.ops.layer_norm import add_and_norm
from mmvis.ops.normalise import normalise
from mmvis.ops.streams import on_weight_stream
from mmvis.ops.winograd import suits_winograd, transform_kernels, winograd


class Normaliser(nn.Module):
    """Normalises frames for a backbone.

    A backbone's own mean and std win over the config's, and are then saved with the weights.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, config: ImageNormConfig, backbone: nn.Module) -> None:
        super().__init__()
        from_backbone = hasattr(backbone, "mean") and hasattr(backbone, "std")
        self.to_rgb = from_backbone or config.to_rgb
        for name in ("mean", "std"):
            values = torch.as_tensor(getattr(backbone if from_backbone else config, name))
            self.register_buffer(name, values.float().flatten().clone(), persistent=from_backbone)

    def forward(self, images: Tensor, sizes: Tensor) -> Tensor:
        """Maps BGR uint8 [B, H, W, 3] to the input [B, 3, H, W], zero outside `sizes` [B, 2]."""
        return normalise(images, sizes, self.mean, self.std, self.to_rgb)


class FixedNorm(nn.Module):
    """Holds a batch norm whose statistics are frozen. Its scale and shift can still train."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int, eps: float) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))


class Conv(nn.Conv2d):
    """Convolves with "same" padding, and can add a residual and apply a ReLU in the same pass."""

    tiled: Tensor | None = None  # the weights for `winograd`, which `fused` sets on a CPU

    def __init__(
        self, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
    ) -> None:
        super().__init__(inputs, outputs, size, stride, size // 2, groups=groups)

    def affine(self) -> tuple[Tensor, Tensor]:
        """Returns the weight and the bias that the layer applies."""
        assert self.bias is not None
        return self.weight, self.bias

    def unbiased(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the result without its bias, and the bias, which another layer adds for free."""
        weight, bias = on_weight_stream(self.affine)
        return convolve(x, weight, None, stride=self.stride[0], groups=self.groups), bias

    def forward(
        self,
        x: Tensor,
        residual: Tensor | None = None,
        residual_bias: Tensor | None = None,
        relu: bool = False,
    ) -> Tensor:
        """Convolves `x` [B, C, H, W]. `residual_bias` is the one that `unbiased` returned."""
        weight, conv_bias = on_weight_stream(self.affine)
        bias = (
            conv_bias
            if residual_bias is None
            else on_weight_stream(lambda: conv_bias + residual_bias)
        )
        if self.tiled is not None and not torch.compiler.is_exporting():
            return activate(winograd(x, self.tiled), bias, residual, relu)
        return convolve(x, weight, bias, residual, relu, self.stride[0], self.groups)


class ConvNorm(Conv):
    """Convolves and normalises. The norm is folded into the weights, so it costs no extra pass."""

    def __init__(
        self, inputs: int, outputs: int, size: int, eps: float, stride: int = 1, groups: int = 1
    ) -> None:
        super().__init__(inputs, outputs, size, stride, groups)
        self.bias = None
        self.norm = FixedNorm(outputs, eps)
        nn.init.kaiming_normal_(self.weight, mode="fan_out", nonlinearity="relu")

    def affine(self) -> tuple[Tensor, Tensor]:
        """Returns the weight and the bias with the norm folded in."""
        if self.bias is not None:  # `fused` has folded the norm already.
            return self.weight, self.bias
        norm = self.norm
        statistics = (norm.running_mean, norm.running_var, norm.eps)
        return fold_norm(self.weight, norm.weight, norm.bias, *statistics)


class LayerNorm(nn.LayerNorm):
    """Normalises the last dimension, and can add a residual branch in the same pass."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        """Returns the norm of `x`."""
        return self.after_adding(x, None)[1]

    def after_adding(self, x: Tensor, branch: Tensor | None) -> tuple[Tensor, Tensor]:
        """Returns `x + branch`, and its norm."""
        return add_and_norm(x, branch, self.weight, self.bias, self.eps)


class Linear(nn.Linear):
    """Applies a linear layer. With `scaled`, each output has a learned gain (LayerScale)."""

    def __init__(self, inputs: int, outputs: int, scaled: bool = False) -> None:
        super().__init__(inputs, outputs)
        self.gain = nn.Parameter(torch.ones(outputs)) if scaled else None

    def affine(self) -> tuple[Tensor, Tensor]:
        """Returns the weight and the bias with any gain folded in."""
        if self.gain is None:
            return self.weight, self.bias
        return self.weight * self.gain[:, None], self.bias * self.gain

    def forward(self, x: Tensor) -> Tensor:
        """Applies the layer to the last dimension of `x`."""
        return F.linear(x, *self.affine())


@torch.no_grad()
def fused(model: Network, compute: Compute) -> Network:
    """Returns a copy for inference, with the norms folded in and the weights cast to the dtype."""
    model, dtype = copy.deepcopy(model), compute.dtype
    for conv in [module for module in model.modules() if isinstance(module, ConvNorm)]:
        conv.weight, conv.bias = map(nn.Parameter, conv.affine())
        del conv.norm
    for linear in [module for module in model.modules() if isinstance(module, Linear)]:
        linear.weight, linear.bias = (nn.Parameter(x.to(dtype)) for x in linear.affine())
        linear.gain = None
    foreign = tuple(map(prefix_of, model.foreign_parts))  # They may need full precision.
    for name, parameter in model.named_parameters():
        layer = model.get_submodule(name.rpartition(".")[0])
        rounded = isinstance(layer, Conv | nn.ConvTranspose2d) or type(layer) is nn.Linear
        if (parameter.ndim > 1 or rounded) and not name.startswith(foreign):
            parameter.data = parameter.data.to(dtype)
    model = model.requires_grad_(False).eval().to(compute.device)
    if compute.exact and not compute.on_gpu:
        for layer in model.modules():
            if isinstance(layer, Conv) and suits_winograd(layer):
                layer.tiled = transform_kernels(layer.affine()[0])
    return model


def initialise(layer: nn.Module, weights: float | str) -> None:
    """Zeroes the biases in `layer`. Weights are "xavier", "kaiming", or normal with that std."""
    for name, parameter in layer.named_parameters():
        if name.endswith("bias"):
            nn.init.zeros_(parameter)
        elif weights == "xavier":
            nn.init.xavier_uniform_(parameter)
        elif weights == "kaiming":
            nn.init.kaiming_normal_(parameter, mode="fan_out", nonlinearity="relu")
        else:
            nn.init.normal_(parameter, std=float(weights))


def linear_stack(inputs: int, width: int, count: int) -> nn.ModuleList:
    """Returns `count` linear layers, each with `width` outputs."""
    return nn.ModuleList(nn.Linear(width if index else inputs, width) for index in range(count))


def take(values: Tensor, rows: Tensor) -> Tensor:
    """Returns `values[b, rows[b]]` for each image b: [B, M, ...] from [B, N, ...] and [B, M]."""
    trailing = values.shape[2:]
    index = rows.view(*rows.shape, *(1 for _ in trailing)).expand(*rows.shape, *trailing)
    return values.gather(1, index)


def masked_sum(values: Tensor, mask: Tensor) -> Tensor:
    """Returns the sum of the values where the mask is true."""
    return values.where(mask, 0).sum()


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Returns the mean where the mask is true. For an empty mask it is a differentiable zero."""
    return masked_sum(values, mask) / mask.sum().clamp(min=1)
