"""Layers and losses that several parts share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class FixedNorm(nn.Module):
    """A batch norm that always uses its stored statistics. Its scale and shift can still train."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int, eps: float) -> None:
        super().__init__()
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))


class ConvNorm(nn.Module):
    """A convolution and its norm, which is folded into the weights and so costs no extra pass."""

    def __init__(
        self, inputs: int, outputs: int, size: int, eps: float, stride: int = 1, groups: int = 1
    ) -> None:
        super().__init__()
        self.stride, self.padding, self.groups = stride, size // 2, groups
        self.weight = nn.Parameter(torch.empty(outputs, inputs // groups, size, size))
        self.norm = FixedNorm(outputs, eps)
        nn.init.kaiming_normal_(self.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        norm = self.norm
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight, bias = self.weight * scale.view(-1, 1, 1, 1), norm.bias - norm.running_mean * scale
        return F.conv2d(x, weight, bias, self.stride, self.padding, groups=self.groups)


def initialise(layer: nn.Module, weights: float | str) -> None:
    """Zero the biases below `layer`. Weights are "xavier", "kaiming", or normal with that std."""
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
    return nn.ModuleList(nn.Linear(width if index else inputs, width) for index in range(count))


def take(values: Tensor, rows: Tensor) -> Tensor:
    """`values[b, rows[b]]` for each image b: from [B, N, ...] and [B, M] to [B, M, ...]."""
    trailing = values.shape[2:]
    index = rows.view(*rows.shape, *(1 for _ in trailing)).expand(*rows.shape, *trailing)
    return values.gather(1, index)


def masked_sum(values: Tensor, mask: Tensor) -> Tensor:
    return values.where(mask, 0).sum()


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Zero for an empty mask, and still connected to `values`."""
    return masked_sum(values, mask) / mask.sum().clamp(min=1)
