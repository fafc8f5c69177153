"""Holds the objects of one frame."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmvis.masks import rle

ARRAYS = ("boxes", "scores", "labels", "class_scores", "embeddings", "slots", "tracks")


class FrameDetections(NamedTuple):
    """Holds the N objects of one frame, on the host and in the frame's own pixels.

    A tracker takes it, and its answer fills `tracks`.
    """

    boxes: NDArray[np.float32]  # [N, 4] as (x1, y1, x2, y2)
    scores: NDArray[np.float32]  # [N]
    labels: NDArray[np.int64]  # [N], as positions among the model's classes
    class_scores: NDArray[np.float32]  # [N, classes]
    embeddings: NDArray[np.float32]  # [N, width]; the width is 0 once the frame is linked
    masks: list[rle.Rle]  # in COCO's form; empty if the masks are not known
    full: bool = False  # whether the limit of objects was reached, duplicates included
    slots: NDArray[np.int64] | None = None  # [N] query ids, from a network that has queries
    tracks: NDArray[np.int64] | None = None  # [N] track ids from 1, once the frame is linked

    def select(self, keep: NDArray[np.bool_]) -> "FrameDetections":
        """Returns the objects for which `keep` [N] is true."""
        if len(rows := keep.nonzero()[0]) == len(keep):
            return self
        masks = [self.masks[row] for row in rows.tolist()] if self.masks else []
        arrays = {name: x.take(rows, 0) for name, x in self.arrays().items()}
        return FrameDetections(masks=masks, full=self.full, **arrays)

    def arrays(self) -> dict[str, Any]:
        """Returns the fields that are arrays, by name."""
        return {name: x for name in ARRAYS if (x := getattr(self, name)) is not None}

    def track_ids(self) -> list[int]:
        """Returns each object's track, for a frame that has been linked."""
        assert self.tracks is not None
        return self.tracks.tolist()
