"""Samples regions of interest (RoIs) for training, and pools their features.

Shapes: B images, R RoIs, C channels, G ground-truth objects (a capacity).
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mmvis.config.geometry import Geometry
from mmvis.config.rcnn import RoiExtractorConfig, RoiTrainConfig
from mmvis.data.batch import Batch
from mmvis.model.layers import take
from mmvis.model.rcnn.necks import STRIDES
from mmvis.model.rcnn.rpn import Proposals
from mmvis.model.rcnn.sampling import Assignment, assign, outside_crowds, sample
from mmvis.ops.planes import as_planes
from mmvis.ops.roi_align import locate, roi_align

_SEED_OFFSET = 2**28  # keeps the RoIs' random keys apart from the anchors'


class Rois(NamedTuple):
    """Holds the RoIs of a training step, positives first."""

    boxes: Tensor  # [B, R, 4]
    assignment: Assignment

    def first(self, count: int) -> "Rois":
        """Returns the first `count` RoIs of each image."""
        return Rois(self.boxes[:, :count], Assignment(*(x[:, :count] for x in self.assignment)))

    def lookup(self, values: Tensor) -> Tensor:
        """Returns, for each positive RoI, its object's entry of `values` [B, G, ...]."""
        return take(values, self.assignment.objects)


def sample_rois(proposals: Proposals, batch: Batch, config: RoiTrainConfig) -> Rois:
    """Matches the proposals with the true objects, and draws those that the heads train on."""
    boxes, present = proposals.boxes, batch.labels >= 0
    assignment = assign(boxes, proposals.valid, batch.boxes, present, config.assigner)
    assignment = outside_crowds(assignment, boxes, batch.ignored)
    if config.sampler.add_gt_as_proposals:
        objects = torch.arange(present.shape[1], device=present.device).expand_as(present)
        truths = Assignment(objects, present, torch.zeros_like(present))
        boxes = torch.cat([boxes, batch.boxes], 1)
        assignment = Assignment(*(torch.cat(x, 1) for x in zip(assignment, truths, strict=True)))
    rows, drawn = sample(assignment, batch.seeds + _SEED_OFFSET, config.sampler)
    return Rois(take(boxes, rows), drawn)


class RoiPooler(nn.Module):
    """Pools each box by RoIAlign, from the level of P2..P5 that suits its size.

    The result is channels-last, as convolutions want it, unless it is `for_linear` layers.
    """

    def __init__(
        self, config: RoiExtractorConfig, geometry: Geometry, for_linear: bool = False
    ) -> None:
        super().__init__()
        self.for_linear = for_linear
        self.bins = config.roi_layer.out_size
        self.samples = 0 if geometry.roi_adaptive else config.roi_layer.sample_num
        self.finest_scale = config.finest_scale
        self.offset, self.min_size = geometry.roi_offset, geometry.roi_min_size

    def forward(self, pyramid: Sequence[Tensor], boxes: Tensor, valid: Tensor) -> Tensor:
        """Returns [B, R, C, bins, bins] for `boxes` [B, R, 4], with zeros where not `valid`."""
        rule = (STRIDES[0], self.finest_scale, self.offset, self.min_size)
        pooled = roi_align(pyramid, *locate(boxes, valid, *rule), self.bins, self.samples)
        return (as_planes(pooled) if self.for_linear else pooled).unflatten(0, boxes.shape[:2])
