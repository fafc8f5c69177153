"""Measures, converts, encodes and decodes boxes [..., 4]. Leading dimensions broadcast."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmvis.config.geometry import Geometry
from mmvis.ops.detect import Coder

MAX_LOG_GROWTH = math.log(1000 / 16)


def sides(boxes: Tensor) -> Tensor:
    """Returns each box's (width, height)."""
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: Tensor) -> Tensor:
    """Returns each box's area."""
    width, height = sides(boxes).unbind(-1)
    return width * height


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Returns the intersection over union of each box of `a` with its counterpart in `b`."""
    width = torch.minimum(a[..., 2], b[..., 2]) - torch.maximum(a[..., 0], b[..., 0])
    height = torch.minimum(a[..., 3], b[..., 3]) - torch.maximum(a[..., 1], b[..., 1])
    shared = width.clamp(min=0) * height.clamp(min=0)
    return shared / (area(a) + area(b) - shared).clamp(min=1e-12)


def to_frame(boxes: Tensor, scales: Tensor, geometry: Geometry) -> Tensor:
    """Returns the boxes as they lie in the frame before it was resized by `scales` [..., 2]."""
    last = int(geometry.inclusive)
    return torch.cat([boxes[..., :2] / scales, (boxes[..., 2:] - last) / scales + last], -1)


def snap_to_pixels(boxes: Tensor, geometry: Geometry) -> Tensor:
    """Widens each box to the whole pixels that hold its corners."""
    starts = boxes[..., :2].trunc()
    last = (boxes[..., 2:] - int(geometry.inclusive)).trunc()
    return torch.cat([starts, last.maximum(starts) + 1], -1)


class BoxCoder(nn.Module):
    """Converts between boxes and their normalised deltas against prior boxes."""

    means: Tensor
    stds: Tensor

    def __init__(self, means: Sequence[float], stds: Sequence[float], geometry: Geometry) -> None:
        super().__init__()
        self.register_buffer("means", torch.tensor(means), persistent=False)
        self.register_buffer("stds", torch.tensor(stds), persistent=False)
        self.least_growth = -MAX_LOG_GROWTH if geometry.limit_shrinking else None
        self.margin, self.numbers = int(geometry.inclusive), (tuple(means), tuple(stds))

    def encode(self, boxes: Tensor, priors: Tensor) -> Tensor:
        """Returns the deltas. They are finite even for empty boxes, so padding can be masked."""
        size, prior_size = sides(boxes).clamp(min=1e-6), sides(priors).clamp(min=1e-6)
        shift = (boxes[..., :2] + size / 2 - priors[..., :2] - prior_size / 2) / prior_size
        return (torch.cat([shift, (size / prior_size).log()], -1) - self.means) / self.stds

    def decode(self, deltas: Tensor, priors: Tensor, image_sizes: Tensor) -> Tensor:
        """Returns the boxes that the deltas stand for, clipped to their images."""
        shift, growth = (deltas.float() * self.stds + self.means).chunk(2, -1)
        prior_size = sides(priors)
        centre = priors[..., :2] + prior_size * (0.5 + shift)
        half = prior_size * growth.clamp(self.least_growth, MAX_LOG_GROWTH).exp() / 2
        starts = (centre - half).clamp(min=0).minimum(image_sizes - self.margin)
        ends = (centre + half).clamp(min=self.margin).minimum(image_sizes)
        return torch.cat([starts, ends], -1)

    def for_kernels(self) -> Coder:
        """Returns the coder's settings as the CUDA kernels take them."""
        growth = (self.least_growth or -math.inf, MAX_LOG_GROWTH)
        return Coder(*self.numbers, *growth, self.margin)
