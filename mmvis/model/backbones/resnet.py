"""Implements ResNet (He et al., CVPR 2016) and ResNeXt (Xie et al., CVPR 2017).

Shapes: B images, C channels, H and W a map's height and width.
"""

from torch import Tensor, nn

from mmvis.config.rcnn import ResNetConfig
from mmvis.model.layers import ConvNorm, FixedNorm
from mmvis.ops.convolve import alias
from mmvis.ops.stem import stem
from mmvis.ops.streams import on_weight_stream

BLOCKS = {
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class ResidualBlock(nn.Module):
    """Adds a stack of convolutions to a shortcut, which is the identity or a 1x1 convolution."""

    def __init__(self, convs: list[ConvNorm], shortcut: ConvNorm | None) -> None:
        super().__init__()
        self.convs = nn.ModuleList(convs)
        self.shortcut = shortcut
        nn.init.zeros_(convs[-1].norm.weight)  # A fresh block starts as its shortcut.

    def forward(self, x: Tensor) -> Tensor:
        """Applies the block to a map [B, C, H, W]."""
        *inner, last = self.convs
        branch = x
        for conv in inner:
            branch = conv(branch, relu=True)
        if self.shortcut is None:
            return last(branch, alias(x), relu=True)
        return last(branch, *self.shortcut.unbiased(alias(x)), relu=True)


class ResNet(nn.Module):
    """Turns images into the maps C2..C5, at strides 4, 8, 16 and 32."""

    def __init__(self, config: ResNetConfig, eps: float) -> None:
        super().__init__()
        self.channels, self.strides = config.out_channels, (4, 8, 16, 32)
        self.stem = ConvNorm(3, config.base_channels, 7, eps, stride=2)
        self.stages = nn.ModuleList()
        inputs = config.base_channels
        for stage, outputs in enumerate(config.out_channels):
            first = _block(config, inputs, outputs, 2 if stage else 1, eps)
            rest = range(BLOCKS[config.depth][stage] - 1)
            self.stages.append(
                nn.Sequential(first, *(_block(config, outputs, outputs, 1, eps) for _ in rest))
            )
            inputs = outputs

        frozen = [self.stem, *self.stages][: config.frozen_stages + 1]
        if config.normalize.frozen:
            frozen += [module for module in self.modules() if isinstance(module, FixedNorm)]
        for module in frozen:
            module.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Returns the four maps of normalised images [B, 3, H, W]."""
        x = stem(images, *on_weight_stream(self.stem.affine))
        return [x := stage(x) for stage in self.stages]


def _block(
    config: ResNetConfig, inputs: int, outputs: int, stride: int, eps: float
) -> ResidualBlock:
    if config.depth < 50:
        convs = [ConvNorm(inputs, outputs, 3, eps, stride), ConvNorm(outputs, outputs, 3, eps)]
    else:
        width = outputs // 4
        if config.groups > 1:
            width = width * config.base_width // config.base_channels * config.groups
        first, second = (stride, 1) if config.style == "caffe" else (1, stride)
        convs = [
            ConvNorm(inputs, width, 1, eps, first),
            ConvNorm(width, width, 3, eps, second, config.groups),
            ConvNorm(width, outputs, 1, eps),
        ]
    same = inputs == outputs and stride == 1
    return ResidualBlock(convs, None if same else ConvNorm(inputs, outputs, 1, eps, stride))
