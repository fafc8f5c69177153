"""Pastes a network's small soft masks into whole frames, as run-length masks."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmvis.masks import rle
from mmvis.ops.graphs import NOT_RECORDING
from mmvis.ops.launch import aligned, blocks, launch
from mmvis.ops.transfer import HostCopy

Floats = NDArray[np.float32]

_LETTERS = 2  # characters that the output buffer allows for each run
_BUSY, _MOST_PARTS = 2**18, 16  # Columns are cut into parts, to make about that many threads.


class Paster:
    """Stretches each mask bilinearly over its box, and keeps what lies above the threshold."""

    def __init__(self, threshold: float) -> None:
        self.threshold = float(threshold)
        self.runs_a_column = 2  # The GPU's buffers have this room, which grows as masks need it.

    def start(
        self, masks: Tensor, boxes: Tensor, height: int, width: int, windows: Tensor | None = None
    ) -> Callable[[], list[rle.Rle]]:
        """Queues the work, and returns a function that waits for the masks in COCO's RLE.

        Args:
            masks: [N, rows, columns].
            boxes: [N, 4], in the frame's pixels. A pixel belongs to a box if its centre does.
            windows: [N, 4], the part of each box that is worth looking at, if that is not all.
        """
        # Copies, since the caller's may be overwritten before a second try with more room.
        masks = aligned(masks.to(torch.float32, copy=True))
        boxes, windows = torch.stack([boxes, boxes if windows is None else windows]).float()
        if masks.is_cuda and len(masks):
            return self._on_gpu(masks, boxes, windows, height, width)
        arrays = [x.detach().cpu().numpy() for x in (masks, boxes, windows)]
        return lambda: [
            rle.encode(_on_cpu(mask, box, window, height, width, self.threshold), height, width)
            for mask, box, window in zip(*arrays, strict=True)
        ]

    def _on_gpu(
        self, masks: Tensor, boxes: Tensor, windows: Tensor, height: int, width: int
    ) -> Callable[[], list[rle.Rle]]:
        device, columns = masks.device, len(masks) * (width + 1)
        room, parts = columns * self.runs_a_column, min(-(-_BUSY // columns), _MOST_PARTS)
        counts, lengths = (masks.new_empty(n, dtype=torch.int64) for n in (columns * parts, room))
        ends = masks.new_empty(room, dtype=torch.int32)
        text = masks.new_empty(_LETTERS * room, dtype=torch.uint8)

        problem = (masks, boxes, windows, *masks.shape[1:], self.threshold, height, width, parts)
        grid = (len(masks), blocks((width + 1) * parts))
        launch("paste", "paste", device, grid, *problem, counts, None, room)
        launch("paste", "paste", device, grid, *problem, counts.cumsum_(0), ends, room)
        runs = (ends, counts, len(masks), (width + 1) * parts, room, height * width)
        grid, totals = (blocks(room), 1), counts.new_empty(1 + len(masks))
        launch("paste", "spell", device, grid, *runs, lengths, None, None, 0)
        launch("paste", "spell", device, grid, *runs, lengths.cumsum_(0), totals, text, len(text))
        coming = HostCopy(totals, text)

        def finish() -> list[rle.Rle]:
            totals, spelt = coming.wait()
            run_count, *stops = totals.tolist()
            if (needed := max(run_count, stops[-1] / _LETTERS)) > room:
                self.runs_a_column = max(self.runs_a_column, int(1.5 * needed / columns) + 1)
                with NOT_RECORDING:  # Another video's thread may be recording a graph.
                    again = self._on_gpu(masks, boxes, windows, height, width)
                return again()
            size, letters = (height, width), spelt.numpy().data
            spans = pairwise([0, *stops])
            return [{"size": size, "counts": str(letters[a:z], "ascii")} for a, z in spans]

        return finish


def _on_cpu(
    mask: Floats, box: Floats, window: Floats, height: int, width: int, threshold: float
) -> rle.Boundaries:
    top, down = _stretch(box[1::2], window[1::2], height, mask.shape[0])
    left, across = _stretch(box[0::2], window[0::2], width, mask.shape[1])
    strip = np.zeros((len(across), height), np.bool_)
    soft = torch.from_numpy(down) @ torch.from_numpy(mask) @ torch.from_numpy(across).T
    strip[:, top : top + len(down)] = (soft.numpy() > threshold).T
    return rle.from_bitmap(strip.T) + left * height


def _stretch(span: Floats, window: Floats, pixels: int, size: int) -> tuple[int, Floats]:
    """Returns a window's first pixel on one axis, and the weights [pixels, size] of all in it."""
    (start, end), centres = span.tolist(), np.arange(0.5, pixels, dtype=np.float32)
    inside = ((centres >= window[0]) & (centres < window[1])).nonzero()[0]
    if not len(inside):
        return 0, np.empty((0, size), np.float32)
    source = ((centres[inside] - start) * size / (end - start) - 0.5).clip(0, size - 1)
    distances = abs(source[:, None] - np.arange(size, dtype=np.float32))
    return int(inside[0]), np.maximum(1 - distances, 0)
