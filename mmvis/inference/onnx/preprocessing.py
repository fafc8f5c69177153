"""Resizes and pads a frame inside an ONNX file, to give what `Network.detect` takes.

It stands in for OpenCV and Pillow, which a file cannot call, and gives the very pixels that they
do: a detector's choice among near ties turns on single grey levels.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvis.config.geometry import Geometry
from mmvis.config.schema import SplitConfig
from mmvis.ops.onnx import operator

_ONE = 2048  # in OpenCV's fixed point


class Preprocessing(nn.Module):
    """Does the work of `Predictor.prepare` for one frame, in operators that ONNX has."""

    def __init__(self, split: SplitConfig, geometry: Geometry) -> None:
        super().__init__()
        self.bounds, self.divisor, self.geometry = split.scales[0], split.size_divisor, geometry

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Turns a frame [H, W, 3] into a batch of one: its canvas, (width, height) and scale."""
        before = operator("Shape", [frame], (3,), torch.int64)[:2].flip(0).double()
        factor = (torch.tensor(self.bounds) / torch.stack([before.max(), before.min()])).min()
        size = (before * factor + 0.5).long().clamp(min=1)
        scale = factor.expand(2) if self.geometry.inclusive else size / before

        image = _as_opencv(frame, before, size)
        if self.geometry.antialias:
            image = torch.where(before[0] > size[0], _as_pillow(frame, size, image.shape), image)
        right, below = (-size % self.divisor).tolist()
        canvas = F.pad(image, (0, 0, 0, right, 0, below))
        return canvas[None], size[None], scale.float()[None]


def _as_opencv(frame: Tensor, before: Tensor, size: Tensor) -> Tensor:
    """Resizes bilinearly, in fixed-point numbers that are truncated as OpenCV's are."""
    columns, across = _taps(before[0], size[0], snap=True)
    rows, down = _taps(before[1], size[1], snap=False)
    total = torch.tensor(2, dtype=torch.int32)  # which rounds
    for lines, share in zip((frame.index_select(0, x) for x in rows), down, strict=True):
        left, right = (lines.index_select(1, x).flatten(1).int() for x in columns)
        blend = left * across[0].repeat_interleave(3) + right * across[1].repeat_interleave(3)
        total = total + _shifted(_shifted(blend, 4) * share[:, None], 16)
    return _shifted(total, 2).to(torch.uint8).view(rows.shape[1], columns.shape[1], 3)


def _shifted(x: Tensor, bits: int) -> Tensor:
    return operator("Div", [x, torch.tensor(2**bits, dtype=x.dtype)], x.shape, x.dtype)


def _taps(before: Tensor, after: Tensor, snap: bool) -> tuple[Tensor, Tensor]:
    """Returns the two source pixels [2, after] of each pixel along one axis, and their weights."""
    count = after.item()
    torch._check(count >= 1)
    at = ((torch.arange(count).double() + 0.5) * (after / before).reciprocal() - 0.5).float()
    first = at.floor()
    share = at - first
    if snap:  # to the border
        share = share.where((first >= 0) & (first < before - 1), 0)
    sources = torch.stack([first, first + 1]).clamp(min=0).minimum(before - 1)
    return sources.long(), (torch.stack([1 - share, share]) * _ONE).round().int()


def _as_pillow(frame: Tensor, size: Tensor, shape: torch.Size) -> Tensor:
    """Resizes bilinearly with antialiasing, as Pillow does."""
    planes = operator(
        "Resize",
        [frame.permute(2, 0, 1)[None], None, None, torch.cat([torch.tensor([1, 3]), size.flip(0)])],
        (1, 3, *shape[:2]),
        torch.uint8,
        mode="linear",
        antialias=1,
        exclude_outside=1,
    )
    return planes[0].permute(1, 2, 0)
