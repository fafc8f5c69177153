"""From the mask head's small soft masks to run-length masks of whole frames."""

import numpy as np
import torch
from torch import Tensor

from mmvis import rle
from mmvis.ops.launch import aligned, blocks, launch


def paste_masks(
    masks: Tensor, boxes: Tensor, height: int, width: int, threshold: float
) -> list[rle.Rle]:
    """Stretch each mask bilinearly over its box, and keep what lies above the threshold.

    Args:
        masks: [N, M, M], probabilities.
        boxes: [N, 4], in the frame's pixels. A pixel belongs to a box if its centre does.

    Returns:
        The masks as results hold them. This waits for the device.
    """
    masks, boxes = aligned(masks.float()), aligned(boxes.float())
    if not masks.is_cuda or not len(masks):
        edges = (_on_cpu(m, b, height, width, threshold) for m, b in zip(masks, boxes, strict=True))
        return [rle.encode(mask, height, width) for mask in edges]

    grid = (len(masks), blocks(width + 1))
    problem = (masks, boxes, masks.shape[1], float(threshold), height, width)
    counts = torch.empty(len(masks), width + 1, dtype=torch.int64, device=masks.device)
    launch("paste", "paste", masks.device, grid, *problem, counts, None)
    places = counts.flatten().cumsum(0)
    runs = int(places[-1])
    ends, words = counts.new_empty(runs, dtype=torch.int32), counts.new_empty(runs)
    launch("paste", "paste", masks.device, grid, *problem, places, ends)
    launch("paste", "spell", masks.device, (blocks(runs), 1), ends, runs, height * width, words)
    letters = words.view(torch.uint8)
    text = letters[letters != 0].cpu().numpy().tobytes().decode()
    return [{"size": (height, width), "counts": part} for part in text.split(" ")[:-1]]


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
