"""Defines a tracker that makes short, sure tracklets, and joins them once the video has ended.

test_cfg = dict(tracker=dict(_delete_=True, type="examples.offline_tracker:Stitcher"))
"""

from dataclasses import dataclass

import numpy as np

from mmvis import FrameDetections


@dataclass
class Tracklet:
    """Sums an object's embeddings over the frames from `first` to `last`."""

    first: int
    last: int
    total: np.ndarray


class Stitcher:
    """Links by the embeddings' cosine: frame to frame above `sure`, at the end above `likely`."""

    def __init__(self, sure: float = 0.9, likely: float = 0.6, least_frames: int = 2) -> None:
        self.sure, self.likely, self.least_frames = sure, likely, least_frames
        self.tracklets: list[Tracklet] = []
        self.previous: dict[int, np.ndarray] = {}  # the last frame's embeddings, by tracklet
        self.frame = 0

    def update(self, detections: FrameDetections) -> list[int]:
        """Gives each detection a tracklet of the frame before, or a new one."""
        free, self.previous = self.previous, {}
        for embedding in detections.embeddings:
            track = _most_alike(embedding, free, self.sure)
            if track is None:
                track = len(self.tracklets)
                self.tracklets.append(Tracklet(self.frame, self.frame, 0 * embedding))
            free.pop(track, None)
            self.tracklets[track].last = self.frame
            self.tracklets[track].total += embedding
            self.previous[track] = embedding
        self.frame += 1
        return list(self.previous)

    def finish(self) -> dict[int, int]:
        """Joins each tracklet to the most alike track that has ended, and drops short tracks."""
        tracks, joins = dict[int, Tracklet](), dict[int, int]()
        for number, tracklet in enumerate(self.tracklets):
            ended = {k: track.total for k, track in tracks.items() if track.last < tracklet.first}
            found = _most_alike(tracklet.total, ended, self.likely)
            joins[number] = number if found is None else found
            track = tracks.setdefault(joins[number], Tracklet(tracklet.first, 0, np.zeros(1)))
            track.last, track.total = tracklet.last, track.total + tracklet.total
        short = {k for k, x in tracks.items() if x.last - x.first + 1 < self.least_frames}
        return {number: -1 if track in short else track for number, track in joins.items()}


def _most_alike(embedding: np.ndarray, others: dict[int, np.ndarray], least: float) -> int | None:
    norm = np.linalg.norm
    cosines = {k: x @ embedding / (norm(x) * norm(embedding) + 1e-9) for k, x in others.items()}
    return max((k for k in cosines if cosines[k] > least), key=cosines.__getitem__, default=None)
