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

    A frame's doubt is the number of objects that it should have, less the sum of their scores. It
    should have each track that runs through it, and the usual number if earlier and later frames
    have that. No two of the frames are close in time, since they would teach the same.
    """
    expected, scores = np.zeros(length), np.zeros(length)
    for rows in document.tracks().values():
        if len(tracked := rows[by_tracking(rows)]):
            expected[tracked["frame"][0] : tracked["frame"][-1] + 1] += 1
            scores[tracked["frame"]] += tracked["score"]
    before, after = np.maximum.accumulate(expected), np.maximum.accumulate(expected[::-1])[::-1]
    usual = np.minimum(before, after).clip(max=np.median(expected))
    doubts = np.maximum(expected, usual) - scores
    doubts[document.checked()] = -1
    chosen, reach = list[int](), length // _CANDIDATES
    while len(chosen) < _CHOSEN and doubts.max(initial=-1) >= 0:
        chosen.append(frame := int(doubts.argmax()))
        doubts[max(frame - reach, 0) : frame + reach + 1] = -1
    return sorted(chosen)
