"""Defines the necks, which turn a backbone's maps into P2..P5, all of one width.

Shapes: B images, H and W an image's height and width.
"""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor, nn

from mmvis.model.layers import Conv, initialise

STRIDES = (4, 8, 16, 32, 64)  # P2..P6; P6 is every other cell of P5, and serves only the RPN


class Neck(Protocol):
    """Turns a backbone's maps into four of `channels` each, which is a multiple of 8."""

    channels: int

    def forward(self, maps: Sequence[Tensor]) -> Sequence[Tensor]:
        """Computes the feature pyramid.

        Args:
            maps: the backbone's output, finest first.

        Returns:
            Four maps [B, channels, H / stride, W / stride], at strides 4, 8, 16 and 32.
        """


class FPN(nn.Module):
    """Adds each map to the upsampled sum of the coarser ones (Lin et al., CVPR 2017)."""

    def __init__(self, inputs: Sequence[int], channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.laterals = nn.ModuleList(Conv(count, channels, 1) for count in inputs)
        self.outputs = nn.ModuleList(Conv(channels, channels, 3) for _ in inputs)
        initialise(self, "xavier")

    def forward(self, stages: Sequence[Tensor]) -> list[Tensor]:
        """Returns P2..P5 from the backbone's four maps."""
        pyramid, merged = [], None
        for level in reversed(range(len(stages))):
            merged = self.laterals[level](stages[level], residual=merged)  # which is upsampled
            pyramid.append(self.outputs[level](merged))
        return pyramid[::-1]


class SimplePyramid(nn.Module):
    """Resamples a plain ViT's one map to each stride (Li et al., "ViTDet", ECCV 2022)."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.norm = _ChannelNorm(inputs)
        half, quarter = inputs // 2, inputs // 4
        resamplers: list[tuple[int, list[nn.Module]]] = [
            (quarter, [_doubling(inputs, half), nn.GELU(), _doubling(half, quarter)]),
            (half, [_doubling(inputs, half)]),
            (inputs, []),
            (inputs, [nn.MaxPool2d(2)]),
        ]
        self.levels = nn.ModuleList(
            nn.Sequential(
                *layers,
                Conv(width, channels, 1),
                _ChannelNorm(channels),
                Conv(channels, channels, 3),
            )
            for width, layers in resamplers
        )

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Returns P2..P5 from the backbone's one map, which has stride 16."""
        x = self.norm(maps[0])
        return [level(x) for level in self.levels]


class _ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _doubling(inputs: int, outputs: int) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, 2, stride=2)
