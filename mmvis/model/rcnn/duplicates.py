"""Finds detections that repeat better ones: a part of an object, or the same under another class.

NMS misses both, since it compares whole boxes within a class. D detections have masks of side M.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvis.model.rcnn.box_head import Objects
from mmvis.model.rcnn.boxes import iou, sides

# Below this IoU of their boxes, objects of two classes may be nested, like a head in a body.
_LEAST_IOU_ACROSS_CLASSES = 0.3
_AT_ONCE = 32  # detections, which keeps the memory linear in D


def covered_share(objects: Objects, masks: Tensor, boxes: Tensor) -> Tensor:
    """Returns [B, D]: the share of each mask [B, D, M, M] that better detections' masks cover.

    Each mask is stretched over its row of `boxes`.
    """
    ranks = objects.scores.argsort(dim=1, descending=True, stable=True).argsort(1)
    alike = objects.labels[:, :, None] == objects.labels[:, None]
    alike |= iou(objects.boxes[:, :, None], objects.boxes[:, None]) > _LEAST_IOU_ACROSS_CLASSES
    rivals = alike & (ranks[:, None] < ranks[:, :, None])
    covered = [
        (_seen_from(some, masks, boxes) & their_rivals[..., None, None]).any(2)
        for some, their_rivals in zip(
            boxes.split(_AT_ONCE, 1), rivals.split(_AT_ONCE, 1), strict=True
        )
    ]
    return (torch.cat(covered, 1) & masks).sum((2, 3)) / masks.sum((2, 3)).clamp(min=1)


def _seen_from(windows: Tensor, masks: Tensor, boxes: Tensor) -> Tensor:
    """Returns [B, N, D, M, M]: each mask's value at the cell centres of each window [B, N, 4]."""
    size = masks.shape[-1]
    centres = (torch.arange(size, device=masks.device) + 0.5) / size
    points = windows[..., :2, None] + centres * sides(windows)[..., None]  # [B, N, axis, M]
    shares = (points[:, :, None] - boxes[:, None, :, :2, None]) / sides(boxes)[:, None, ..., None]
    x, y = ((shares * size).floor().long().clamp(-1, size) + 1).unbind(3)  # [B, N, D, M]
    bordered = F.pad(masks, (1, 1, 1, 1))[:, None].expand(*x.shape[:3], -1, -1)
    rows = bordered.gather(3, y[..., None].expand(*y.shape, size + 2))
    return rows.gather(4, x[..., None, :].expand(*y.shape, size))
