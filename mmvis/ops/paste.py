"""From the mask head's small soft masks to run-length masks of whole frames."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from mmvis import rle
from mmvis.ops.launch import aligned, blocks, launch


def paste_masks(
    masks: Tensor, boxes: Tensor, height: int, width: int, threshold: float
) -> list[rle.Edges]:
    """Stretch each mask bilinearly over its box, and keep what lies above the threshold.

    Args:
        masks: [N, M, M], probabilities.
        boxes: [N, 4], in the frame's pixels. A pixel belongs to a box if its centre does.

    Returns:
        Each mask's edges, on the host. This waits for the device.
    """
    masks, boxes = aligned(masks.float()), aligned(boxes.float())
    if not masks.is_cuda or not len(masks):
        return [_on_cpu(m, b, height, width, threshold) for m, b in zip(masks, boxes, strict=True)]

    grid = (len(masks), blocks(width + 1))
    problem = (masks, boxes, masks.shape[1], float(threshold), height, width)
    counts = torch.empty(len(masks), width + 1, dtype=torch.int64, device=masks.device)
    launch("paste", "paste", masks.device, grid, *problem, counts, None)
    ends = counts.flatten().cumsum(0).view_as(counts)
    bounds = [0, *ends[:, -1].tolist()]
    edges = counts.new_empty(bounds[-1])
    if len(edges):
        launch("paste", "paste", masks.device, grid, *problem, ends, edges)
    on_host = edges.cpu().numpy()
    return [on_host[start:end] for start, end in pairwise(bounds)]


def _on_cpu(mask: Tensor, box: Tensor, height: int, width: int, threshold: float) -> rle.Edges:
    x1, y1, x2, y2 = box.tolist()
    rows, down = _stretch(y1, y2, height, len(mask))
    columns, across = _stretch(x1, x2, width, len(mask))
    if not len(rows) or not len(columns):
        return np.empty(0, np.int64)
    strip = torch.zeros(height, len(columns), dtype=torch.bool)
    strip[rows] = down @ mask @ across.T > threshold
    return rle.from_bitmap(strip.numpy()) + int(columns[0]) * height


def _stretch(start: float, end: float, pixels: int, size: int) -> tuple[Tensor, Tensor]:
    """The pixels between start and end, and their weights [pixels, size] on the mask's cells."""
    centres = torch.arange(pixels) + 0.5
    inside = ((centres >= start) & (centres < end)).nonzero()[:, 0]
    source = ((centres[inside] - start) * size / (end - start) - 0.5).clamp(0, size - 1)
    return inside, (1 - (source[:, None] - torch.arange(size)).abs()).clamp(min=0)
