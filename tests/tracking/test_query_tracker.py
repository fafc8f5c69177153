import numpy as np
import pytest

from mmvis.config.tracker import QueryTrackerConfig
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.query import QueryTracker

AWAY = None


def tracks_of(*frames, **settings):
    """Each frame is {query id: x of a box 10 wide, or (x, label, score), or AWAY}."""
    tracker, linked = QueryTracker(QueryTrackerConfig(**{"whole_video": False, **settings})), []
    for frame in frames:
        rows = [x if isinstance(x, tuple) else (x, 0, 0.9) for x in frame.values()]
        boxes = np.array([[0] * 4 if x is AWAY else [x, 0, x + 10, 10] for x, _, _ in rows], float)
        labels, scores = (np.array([row[column] for row in rows]) for column in (1, 2))
        slots = np.array(list(frame), int)
        found = FrameDetections(boxes.reshape(-1, 4), scores, labels, None, None, [], slots=slots)
        linked.append(tracker.update(found).tolist())
    return linked


def test_objects_that_cross_stay_with_their_slots():
    assert tracks_of({7: 0, 2: 12}, {2: 1, 7: 11}, {7: 20, 2: -9}) == [[0, 1], [1, 0], [0, 1]]


def test_a_slot_that_jumps_to_another_object_opens_a_track():
    assert tracks_of({7: 0}, {7: 100}, {7: 101, 3: 1}) == [[0], [1], [1, 0]]


def test_another_class_ends_the_track_unless_the_box_stays():
    assert tracks_of({7: 0}, {7: (1, 1, 0.9)}, {7: (12, 2, 0.9)}) == [[0], [0], [1]]


def test_an_object_may_change_its_slot():
    assert tracks_of({7: 0}, {7: AWAY, 3: 2}, {7: 14, 3: 3}) == [[0], [-1, 0], [1, 0]]


@pytest.mark.parametrize(("unseen", "track"), [(3, 0), (4, 1)])
def test_a_slot_that_stays_empty_ends_its_track(unseen, track):
    assert tracks_of({7: 0}, *[{7: AWAY}] * (unseen - 1), {}, {7: 25}, max_age=3)[-1] == [track]


def test_a_faint_detection_continues_a_track_but_opens_none():
    assert tracks_of({7: (0, 0, 0.4)}, {7: 0}, {7: (0, 0, 0.4)}) == [[-1], [0], [0]]


def test_for_a_benchmark_a_slot_is_a_track():
    assert tracks_of({7: 0}, {7: AWAY, 1: 0}, {7: 100}, whole_video=True) == [[7], [7, 1], [7]]
