"""Finds the tracks that a track may overlap, by a sweep over their boxes."""

from collections.abc import Sequence

import numpy as np

from mmvis.base.groups import ranges
from mmvis.masks.volumes import Volume


class Sweep:
    """Indexes the boxes of volumes over the same frames, sorted by frame and then by left side."""

    def __init__(self, volumes: Sequence[Volume]) -> None:
        areas = [volume.areas[volume.areas > 0] for volume in volumes]
        boxes = np.hstack([volume.boxes() for volume in volumes])
        order = np.argsort(boxes[0])
        self.boxes, self.areas = boxes.take(order, 1), np.concatenate(areas)[order]
        self.owners = np.repeat(np.arange(len(volumes)), [len(shown) for shown in areas])[order]
        self.reach = np.maximum.accumulate(self.boxes[2])  # No box up to here ends further right.

    def most_shared(self, volume: Volume) -> dict[int, float]:
        """Returns an upper bound on the pixels that a volume shares with each indexed one.

        The keys are positions among the indexed volumes. Those with a bound of 0 are left out.
        """
        boxes, areas = volume.boxes(), volume.areas[volume.areas > 0]
        first = self.reach.searchsorted(boxes[0], "right")
        counts = self.boxes[0].searchsorted(boxes[2]) - first
        asked, near = np.repeat(np.arange(len(counts)), counts), ranges(first, counts)

        a, b = boxes.take(asked, 1), self.boxes.take(near, 1)
        width, height = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0)
        most = np.minimum(width * height, np.minimum(areas[asked], self.areas[near]))
        sums = np.bincount(self.owners[near], most)
        return {owner: sums[owner] for owner in sums.nonzero()[0].tolist()}
