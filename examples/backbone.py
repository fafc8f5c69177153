"""Defines a backbone: a plain stack of convolutions, with batch norm and dropout.

model = dict(
    backbone=dict(_delete_=True, type="examples.backbone:PlainNet", width=16), pretrained=None
)
load_from = None
"""

from itertools import pairwise

from torch import Tensor, nn


class PlainNet(nn.Module):
    """Halves the map and doubles its channels at each of four stages."""

    strides = (4, 8, 16, 32)

    def __init__(self, width: int = 32, dropout: float = 0.1) -> None:
        super().__init__()
        self.channels = [width * 2**stage for stage in range(4)]
        self.stem = _halving(3, width)
        self.stages = nn.ModuleList(
            nn.Sequential(_halving(inputs, outputs), nn.Dropout2d(dropout))
            for inputs, outputs in pairwise([width, *self.channels])
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        """Returns the four maps of normalised images [B, 3, H, W]."""
        x = self.stem(images)
        return [x := stage(x) for stage in self.stages]


def _halving(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())
