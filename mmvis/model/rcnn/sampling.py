"""Assigns boxes to the ground truth and samples them for the losses, with fixed shapes.

Shapes: B images, N boxes, G ground-truth objects (a capacity).
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvis.config.rcnn import AssignerConfig, SamplerConfig
from mmvis.data.crowds import CELL
from mmvis.model.rcnn.boxes import area, iou
from mmvis.ops.sampling import KEYS, match_boxes, random_keys


class Assignment(NamedTuple):
    """Tells which boxes are positive or negative; others are ignored. Each field is [B, N]."""

    objects: Tensor  # the row of a positive box's ground truth
    positive: Tensor
    negative: Tensor

    @property
    def used(self) -> Tensor:
        """Tells which boxes count in the losses."""
        return self.positive | self.negative

    def weights(self, pos_weight: float) -> Tensor:
        """Returns each box's weight in a classification loss."""
        return self.positive * (pos_weight if pos_weight > 0 else 1.0) + self.negative


def assign(
    boxes: Tensor, eligible: Tensor, truths: Tensor, present: Tensor, config: AssignerConfig
) -> Assignment:
    """Matches the `eligible` of `boxes` [B or 1, N, 4] with the `present` of `truths` [B, G, 4].

    A box goes to the object that it overlaps most. Besides, each object claims its own best boxes,
    so that none is left without; a later object's claim wins.
    """
    if boxes.is_cuda:
        thresholds = (config.pos_iou_thr, config.neg_iou_thr, config.min_pos_iou)
        return Assignment(*match_boxes(boxes, eligible, truths, present, *thresholds))
    ious = iou(truths[:, :, None], boxes[:, None])  # [B, G, N]
    ious = ious.where(present[:, :, None] & eligible[:, None], -1)
    best, objects = ious.max(1)
    objects_best = ious.amax(2, keepdim=True)
    claims = (ious == objects_best) & (objects_best >= config.min_pos_iou)
    numbers = torch.arange(1, truths.shape[1] + 1, dtype=torch.int16, device=truths.device)
    claimant = (claims * numbers[:, None]).amax(1)  # from 1; 0 for none
    positive = (best >= config.pos_iou_thr) | (claimant > 0)
    negative = eligible & (best < config.neg_iou_thr) & ~positive
    return Assignment(objects.where(claimant == 0, claimant - 1), positive, negative)


def outside_crowds(assignment: Assignment, boxes: Tensor, ignored: Tensor) -> Assignment:
    """Returns the assignment less the negatives that lie half or more in a region to ignore.

    `boxes` are [B or 1, N, 4], and `ignored` is the batch's map of those regions.
    """
    if not ignored.numel():
        return assignment
    # A summed-area table, read bilinearly, gives the exact area above and left of any point.
    table = F.pad(ignored.cumsum(1).cumsum(2), (1, 0, 1, 0)).float()[:, None]
    height, width = (CELL * side for side in ignored.shape[1:])
    x, y = boxes[..., None, 0::2] / width, boxes[..., 1::2, None] / height
    corners = torch.stack(torch.broadcast_tensors(x, y), -1).flatten(2, 3)  # [B or 1, N, 4, 2]
    grid = (2 * corners - 1).expand(len(table), -1, -1, -1)
    sums = F.grid_sample(table, grid, padding_mode="border", align_corners=True)[:, 0]
    inside = (sums[..., 0] - sums[..., 1] - sums[..., 2] + sums[..., 3]) * CELL**2
    return assignment._replace(negative=assignment.negative & (2 * inside < area(boxes)))


def sample(
    assignment: Assignment, seeds: Tensor, config: SamplerConfig
) -> tuple[Tensor, Assignment]:
    """Draws up to `config.num` boxes an image, and returns their rows and their assignment.

    The positives come first, so they lie within the first `config.max_positives` columns.
    """
    count = assignment.positive.shape[1]
    keys = random_keys(seeds, count)
    drawn, rows = keys.where(assignment.positive, -1).topk(min(config.max_positives, count))
    ranks = keys.where(assignment.negative, -1)
    ranks.scatter_reduce_(1, rows, (drawn + KEYS).where(drawn >= 0, -1), "amax")
    ranks, rows = ranks.topk(min(config.num, count))

    positive = ranks >= KEYS
    negative = (ranks >= 0) & ~positive
    if config.neg_pos_ub >= 0:
        most = config.neg_pos_ub * positive.sum(1, keepdim=True).clamp(min=1)
        negative &= negative.cumsum(1) <= most
    return rows, Assignment(assignment.objects.gather(1, rows), positive, negative)
