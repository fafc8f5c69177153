"""Matches boxes and draws random keys for sampling, in place of dozens of small GPU kernels."""

import ctypes

import torch
from torch import Tensor

from mmvis.ops.launch import aligned, blocks, launch

KEYS = 2**29  # Random keys lie below this, so that a rank above them still fits in an int32.


class _Problem(ctypes.Structure):
    _fields_ = (("tensors", ctypes.c_void_p * 5), ("sizes", ctypes.c_int * 3))


def match_boxes(
    boxes: Tensor, eligible: Tensor, truths: Tensor, present: Tensor, *thresholds: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Does the work of the R-CNN's `assign` on a GPU.

    The `thresholds` are the assigner's pos_iou_thr, neg_iou_thr and min_pos_iou.
    """
    (images, count), objects, device = eligible.shape, present.shape[1], boxes.device
    highest = torch.empty(present.shape, device=device)
    inputs = [*map(aligned, (boxes.float(), eligible, truths.float(), present)), highest]
    sizes = (count, objects, count * (len(boxes) > 1))
    problem = _Problem(tuple(tensor.data_ptr() for tensor in inputs), sizes)
    matched = torch.empty(eligible.shape, dtype=torch.int64, device=device)
    positive, negative = eligible.new_empty(2, images, count)
    launch("sampling", "highest_ious", device, (objects, images), problem)
    grid, results = (blocks(count), images), (matched, positive, negative)
    launch("sampling", "match_boxes", device, grid, problem, *map(float, thresholds), *results)
    return matched, positive, negative


def random_keys(seeds: Tensor, count: int) -> Tensor:
    """Returns [B, count] distinct pseudo-random int32 keys, the same on every device.

    Each step is a bijection of 29-bit integers. There is no generator state to save or to capture.
    """
    if seeds.is_cuda:
        keys, grid = seeds.new_empty(len(seeds), count, dtype=torch.int32), blocks(count)
        arguments = (seeds.long().contiguous(), keys, count)
        launch("sampling", "random_keys", seeds.device, (grid, len(seeds)), *arguments)
        return keys
    x = (seeds[:, None] + torch.arange(count)) % KEYS
    for _ in range(3):
        x = (x ^ (x >> 15)) * 0x2C1B3C6D & (KEYS - 1)
    return x.int()
