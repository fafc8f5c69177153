"""Chooses the few frames that would teach a model most, once they are labelled."""

import cv2
import numpy as np

from mmvis.editor.document import Document
from mmvis.editor.project import FrameReader
from mmvis.editor.rows import by_tracking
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


def doubtful_frames(document: Document, length: int) -> list[int]:
    """Returns the positions of a few unchecked frames in which the model was least sure.

    Each track adds one less its score, and so a whole one where it is missing between its ends.
    No two are close in time, since they would teach the same.
    """
    doubts = np.zeros(length)
    for rows in document.tracks().values():
        if len(tracked := rows[by_tracking(rows)]):
            doubts[tracked["frame"][0] : tracked["frame"][-1] + 1] += 1
            doubts[tracked["frame"]] -= tracked["score"]
    doubts[document.checked()] = -1
    chosen, reach = list[int](), length // _CANDIDATES
    while len(chosen) < _CHOSEN and doubts.max(initial=-1) >= 0:
        chosen.append(frame := int(doubts.argmax()))
        doubts[max(frame - reach, 0) : frame + reach + 1] = -1
    return sorted(chosen)
