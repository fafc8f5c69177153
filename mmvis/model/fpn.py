"""Feature pyramid network (Lin et al., CVPR 2017)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvis.model.layers import initialise

STRIDES = (4, 8, 16, 32, 64)  # P2..P6; P6 is every other cell of P5, and serves only the RPN


class FPN(nn.Module):
    """From C2..C5 to P2..P5."""

    def __init__(self, inputs: Sequence[int], channels: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(count, channels, 1) for count in inputs)
        self.outputs = nn.ModuleList(nn.Conv2d(channels, channels, 3, padding=1) for _ in inputs)
        initialise(self, "xavier")

    def forward(self, stages: Sequence[Tensor]) -> list[Tensor]:
        sums = [lateral(stage) for lateral, stage in zip(self.laterals, stages, strict=True)]
        with torch.autocast(sums[0].device.type, enabled=False):  # It would upsample in fp32.
            for level in reversed(range(len(sums) - 1)):
                sums[level] = sums[level] + F.interpolate(sums[level + 1], scale_factor=2)
        return [output(x) for output, x in zip(self.outputs, sums, strict=True)]
