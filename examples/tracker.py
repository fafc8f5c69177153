"""Defines a tracker in which each detection continues the track with the nearest box centre.

test_cfg = dict(tracker=dict(_delete_=True, type="examples.tracker:NearestCentre", reach=40))
"""

import numpy as np

from mmvis import FrameDetections


class NearestCentre:
    """Links each detection to the nearest free track within `reach` pixels, or opens a new one."""

    def __init__(self, reach: float = 50) -> None:
        self.reach = reach
        self.centres: dict[int, np.ndarray] = {}  # by track, as last seen

    def update(self, detections: FrameDetections) -> list[int]:
        """Returns the track of each of a frame's detections."""
        centres = (detections.boxes[:, :2] + detections.boxes[:, 2:]) / 2
        tracks, free = [-1] * len(centres), dict(self.centres)
        for row in np.argsort(-detections.scores):
            distances = {track: np.hypot(*(centres[row] - last)) for track, last in free.items()}
            near = [track for track in free if distances[track] <= self.reach]
            tracks[row] = min(near, key=distances.__getitem__, default=len(self.centres))
            free.pop(tracks[row], None)
            self.centres[tracks[row]] = centres[row]
        return tracks
