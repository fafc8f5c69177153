"""Holds the objects of one frame."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmvis.base.errors import MmvisError
from mmvis.masks import rle

ARRAYS = ("boxes", "scores", "labels", "class_scores", "embeddings", "slots", "tracks")


class FrameDetections(NamedTuple):
    """Holds the N objects of one frame, on the host and in the frame's own pixels.

    A tracker takes it, and its answer fills `tracks`.

    Attributes:
        boxes: [N, 4] as (x1, y1, x2, y2).
        scores: [N], from 0 to 1.
        labels: [N], as positions among the model's classes.
        class_scores: [N, classes].
        embeddings: [N, width]. The width is 0 once the frame is linked.
        masks: the masks in COCO's run-length form. The list is empty if they are not known.
        full: whether the limit of objects was reached, duplicates included.
        slots: [N] query ids, from a network that has queries.
        tracks: [N] track ids from 1, once the frame is linked.
        time: the frame's time in seconds, for a tracker. It is None if the frame was pushed without
            one. Footage without times counts as 25 frames a second.
        image: [height, width, 3] uint8 BGR, for a tracker that `wants_images`.
    """

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    labels: NDArray[np.int64]
    class_scores: NDArray[np.float32]
    embeddings: NDArray[np.float32]
    masks: list[rle.Rle]
    full: bool = False
    slots: NDArray[np.int64] | None = None
    tracks: NDArray[np.int64] | None = None
    time: float | None = None
    image: NDArray[np.uint8] | None = None

    @classmethod
    def from_boxes(
        cls,
        boxes: ArrayLike,
        scores: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        *,
        time: float | None = None,
    ) -> "FrameDetections":
        """Builds a frame from any detector's output, with no masks and empty embeddings.

        Args:
            boxes: [N, 4] as (x1, y1, x2, y2). A frame without objects has an empty list.
            scores: [N], from 0 to 1. By default, all are 1.
            labels: [N] whole numbers that stand for classes. By default, all are 0.
            time: the frame's time in seconds.

        Returns:
            The `FrameDetections`, which a tracker's `update` takes.
        """
        try:
            corners = np.asarray(boxes, np.float32)
            count = len(corners)
            sure = np.asarray(np.ones(count) if scores is None else scores, np.float32)
            classes = np.asarray(np.zeros(count) if labels is None else labels, np.int64)
        except (TypeError, ValueError) as error:
            raise MmvisError(f"Give boxes, scores and labels as numbers ({error}).") from None
        if count and not (corners.shape == (count, 4) and np.isfinite(corners).all()):
            raise MmvisError("Give the boxes as rows of four finite numbers: x1, y1, x2, y2.")
        corners = corners.reshape(count, 4)
        if (corners[:, 2:] < corners[:, :2]).any():
            raise MmvisError("A box ends before it begins. Give x1, y1, x2, y2, and not a width.")
        if not sure.shape == classes.shape == (count,) or not ((sure >= 0) & (sure <= 1)).all():
            raise MmvisError("Give each box one score from 0 to 1, and one label.")
        return cls(corners, sure, classes, corners[:, :0], corners[:, :0], [], time=time)

    def select(self, keep: NDArray[np.bool_]) -> "FrameDetections":
        """Returns the objects for which `keep` [N] is true."""
        if len(rows := keep.nonzero()[0]) == len(keep):
            return self
        masks = [self.masks[row] for row in rows.tolist()] if self.masks else []
        arrays = {name: x.take(rows, 0) for name, x in self.arrays().items()}
        return self._replace(masks=masks, **arrays)

    def arrays(self) -> dict[str, Any]:
        """Returns the fields that are arrays, by name."""
        return {name: x for name in ARRAYS if (x := getattr(self, name)) is not None}

    def track_ids(self) -> list[int]:
        """Returns each object's track, for a frame that has been linked."""
        assert self.tracks is not None
        return self.tracks.tolist()
