"""Generates the RPN's anchors.

Shapes: A anchors, over all levels.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmvis.config.geometry import Geometry
from mmvis.model.rcnn.necks import STRIDES


class Anchors(nn.Module):
    """Lays anchors over P2..P6, in the order level, row, column, ratio, scale."""

    shapes: Tensor  # [levels, anchors of a cell, 4]

    def __init__(
        self, scales: Sequence[float], ratios: Sequence[float], geometry: Geometry
    ) -> None:
        super().__init__()
        roots = [math.sqrt(ratio) for ratio in ratios]
        half = torch.tensor([(s / r, s * r) for r in roots for s in scales]) / 2
        in_strides = torch.cat([-half, half], 1) + geometry.anchor_offset
        shapes = in_strides * torch.tensor(STRIDES).view(-1, 1, 1)
        shapes = shapes.round() if geometry.round_anchors else shapes
        self.register_buffer("shapes", shapes, persistent=False)
        self.per_cell = len(half)
        self.fit_step = geometry.fit_anchor_step
        self.laid: dict[object, tuple[Tensor, Tensor]] = {}  # by canvas

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Returns the anchors [A, 4], and each one's cell [A, 3] as (column, row, level)."""
        if torch.compiler.is_exporting():  # The canvas is not known yet.
            return self._lay_all(maps)
        key = (maps[0].shape[2:], maps[0].device)
        if key not in self.laid:
            self.laid[key] = self._lay_all(maps)
        return self.laid[key]

    def _lay_all(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        levels = [self._lay(level, x, maps[0]) for level, x in enumerate(maps)]
        anchors, cells = (torch.cat(parts) for parts in zip(*levels, strict=True))
        return anchors, cells

    def _lay(self, level: int, features: Tensor, finest: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = (torch.arange(n, device=features.device) for n in features.shape[2:])
        x, y = torch.meshgrid(columns, rows, indexing="xy")
        down = across = STRIDES[level]
        if self.fit_step:
            down, across = (STRIDES[0] * finest.shape[i] // features.shape[i] for i in (2, 3))
        corners = torch.stack([x * across, y * down] * 2, -1).view(-1, 1, 4)
        cells = torch.stack([x, y, torch.full_like(x, level)], -1).view(-1, 3)
        anchors = (corners + self.shapes[level]).flatten(0, 1)
        return anchors, cells.repeat_interleave(self.per_cell, 0)
