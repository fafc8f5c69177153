"""Chooses a few frames that differ from each other, for those who must click on every one."""

import cv2
import numpy as np

from mmvis.editor.project import FrameReader
from mmvis.video.depth import spread

_CANDIDATES, _CHOSEN = 32, 8
_SIDE = 48  # pixels, at which frames are compared


def varied_frames(frames: FrameReader) -> list[int]:
    """Returns a few frames' positions, each of the one least like those chosen before it."""
    candidates = spread(len(frames), _CANDIDATES)
    small = [
        cv2.resize(frames[x], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for x in candidates
    ]
    vectors = np.array(small, np.float32).reshape(len(small), -1)
    chosen, distances = [0], np.full(len(vectors), np.inf)
    while len(chosen) < min(_CHOSEN, len(vectors)):
        distances = np.minimum(distances, np.linalg.norm(vectors - vectors[chosen[-1]], axis=1))
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    return sorted(candidates[index] for index in chosen)
