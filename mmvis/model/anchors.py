"""The RPN's prior boxes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmvis.config.geometry import Geometry
from mmvis.config.schema import RpnHeadConfig
from mmvis.model.fpn import STRIDES


class Anchors(nn.Module):
    """Lays anchors over P2..P6, in the order level, row, column, ratio, scale."""

    shapes: Tensor  # [levels, anchors of a cell, 4]

    def __init__(self, config: RpnHeadConfig, geometry: Geometry) -> None:
        super().__init__()
        roots = [math.sqrt(ratio) for ratio in config.anchor_ratios]
        half = torch.tensor([(s / r, s * r) for r in roots for s in config.anchor_scales]) / 2
        in_strides = torch.cat([-half, half], 1) + geometry.anchor_offset
        shapes = in_strides * torch.tensor(STRIDES).view(-1, 1, 1)
        shapes = shapes.round() if geometry.round_anchors else shapes
        self.register_buffer("shapes", shapes, persistent=False)
        self.per_cell = len(half)
        self.fit_step = geometry.fit_anchor_step

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The anchors [A, 4], and the corner of the cell [A, 2] that each belongs to."""
        canvas = [side * STRIDES[0] for side in maps[0].shape[2:]]
        anchors, cells = [], []
        for level, shapes, stride in zip(maps, self.shapes, STRIDES, strict=True):
            rows, columns = (
                torch.arange(count, device=level.device)
                * (side // count if self.fit_step else stride)
                for count, side in zip(level.shape[2:], canvas, strict=True)
            )
            x, y = torch.meshgrid(columns, rows, indexing="xy")
            corners = torch.stack([x, y, x, y], -1).view(-1, 1, 4).expand(-1, self.per_cell, 4)
            anchors.append((corners + shapes).flatten(0, 1))
            cells.append(corners[..., :2].flatten(0, 1))
        return torch.cat(anchors), torch.cat(cells)
