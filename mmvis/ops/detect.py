"""Turns a head's scores and deltas into its best boxes on a GPU, in two launches.

`RPN.propose_plainly` and `BoxHead.detect_plainly` do the same in plain PyTorch.
"""

import ctypes
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from mmvis.config.rcnn import DetectionConfig, ProposalConfig
from mmvis.ops.launch import Argument, aligned, launch

MOST_BOXES = 1024  # in a level, a class or the result, as in csrc/greedy.cuh


class Coder(ctypes.Structure):
    """Tells the kernels how deltas become boxes. It mirrors the struct in csrc/detect.cu."""

    _fields_ = (
        *((name, ctypes.c_float * 4) for name in ("means", "stds")),
        *((name, ctypes.c_float) for name in ("least_growth", "most_growth", "margin")),
    )


class _Levels(ctypes.Structure):
    _fields_ = (("starts", ctypes.c_int * 8),)


def best_proposals(
    logits: Tensor,
    deltas: Tensor,
    anchors: Tensor,
    counts: Sequence[int],
    sizes: Tensor,
    coder: Coder,
    least_side: float,
    config: ProposalConfig,
) -> tuple[Tensor, Tensor]:
    """Returns proposals [B, R, 4] by falling score, and which are valid.

    `counts` has the number of anchors on each level.
    """
    logits, deltas, anchors = (aligned(x.float()) for x in (logits, deltas, anchors))
    images, places = len(logits), min(config.nms_pre, counts[0])
    levels, size = _Levels(tuple(accumulate(counts, initial=0))), len(counts) * places
    survivors = logits.new_empty(images, size), logits.new_empty(images, size, 4)
    given = (logits, deltas, anchors, levels, sizes.long().contiguous(), coder)
    rule = (float(least_side), float(config.nms_thr), min(config.nms_post, places), places)
    _launch("nms_levels", logits, len(counts), *given, *rule, *survivors)

    places = min(config.max_num, size)
    best = logits.new_empty(images, places, 4), logits.new_empty(images, places, dtype=torch.bool)
    _launch("best_proposals", logits, 1, *survivors, size, places, *best)
    return best


def best_objects(
    probs: Tensor,
    deltas: Tensor,
    proposals: Tensor,
    valid: Tensor,
    sizes: Tensor,
    scales: Tensor,
    coder: Coder,
    least_side: float,
    config: DetectionConfig,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns boxes, scores, labels and class scores [B, D, ...], from a softmax [B, R, K + 1]."""
    probs, deltas, proposals, scales = (
        aligned(x.float()) for x in (probs, deltas, proposals, scales)
    )
    (images, rois, classes, _), new = deltas.shape, probs.new_empty
    shape = (images, classes * rois)
    survivors = new(shape), new(shape), new(*shape, 4), new(shape, dtype=torch.int32)
    given = (probs, deltas, proposals, valid.contiguous(), sizes.long().contiguous(), scales)
    rule = (float(least_side), float(config.score_thr), float(config.nms.iou_thr), rois)
    _launch("nms_classes", probs, classes, *given, coder, *rule, *survivors)

    shape = (images, min(config.max_per_img, classes * rois))
    best = new(*shape, 4), new(shape), new(shape, dtype=torch.int64), new(*shape, classes)
    _launch("best_objects", probs, 1, *survivors, classes, rois, shape[1], *best)
    return best


def _launch(kernel: str, images: Tensor, groups: int, *arguments: Argument) -> None:
    grid = (groups, len(images))
    launch("detect", kernel, images.device, grid, *arguments, threads=MOST_BOXES)
