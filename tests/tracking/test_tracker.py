import pickle
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from mmvis.base.processes import SideProcesses
from mmvis.config.tracker import TrackerConfig
from mmvis.labels.annotations import Video
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.linking import Linker, link_video, link_videos
from mmvis.tracking.online import DROPPED, OnlineTracker
from mmvis.tracking.results import LinkedVideo, to_results

HERE, THERE = (0, 0, 10, 10), (50, 50, 60, 60)
RED, BLUE, OTHER = (3, 0), (0, 3), (-3, -3)


def tracker(coefficients=(1, 2, 10), **settings):
    inner = OnlineTracker(TrackerConfig(coefficients, **settings))

    def update(*detections):
        columns = [np.array([found[i] for found in detections]) for i in range(4)]
        boxes, scores, labels, embeddings = columns
        boxes, embeddings = boxes.reshape(-1, 4), embeddings.reshape(-1, 2)
        return inner.update(FrameDetections(boxes, scores, labels, None, embeddings, [])).tolist()

    return update


def linked(label, score, class_scores, count=1):
    """A frame that has this many objects, of one track."""
    boxes, scores, labels, by_class = (
        np.array([x])[:count] for x in (HERE, score, label, class_scores)
    )
    masks = [{"counts": "x"}] * count
    return FrameDetections(boxes, scores, labels, by_class, boxes, masks, tracks=np.full(count, 4))


def test_appearance_carries_tracks_across_a_swap_and_a_gap():
    update = tracker()
    assert update() == []
    assert update((HERE, 0.9, 0, RED), (THERE, 0.9, 0, BLUE)) == [0, 1]
    assert update() == []
    assert update((HERE, 0.9, 0, BLUE), (HERE, 0.9, 0, OTHER), (THERE, 0.9, 0, RED)) == [1, 2, 0]


def test_the_loser_of_a_conflict_is_dropped():
    update = tracker()
    update((HERE, 0.9, 0, RED))
    assert update((HERE, 0.5, 0, RED), (HERE, 0.6, 0, RED), (HERE, 0.6, 0, RED)) == [
        DROPPED,
        0,
        DROPPED,
    ]
    assert update((THERE, 0.9, 0, OTHER)) == [1]


def test_a_track_keeps_its_first_label_and_its_latest_embedding():
    update = tracker()
    update((HERE, 0.9, 0, RED))
    assert update((HERE, 0.9, 1, (5, 1))) == [0]  # Appearance outweighs the other label,
    assert update((THERE, 0.9, 0, (-0.1, 1))) == [0]  # this resembles only the latest embedding,
    assert update((THERE, 0.9, 1, (0, 1))) == [1]  # and the track's label is still 0.


def test_reassigned_the_loser_takes_a_free_track_or_opens_one():
    update = tracker(conflicts="reassign")
    assert update() == []
    update((HERE, 0.9, 0, RED), (THERE, 0.9, 0, BLUE))
    assert update((HERE, 0.9, 0, (3, 2)), (HERE, 0.9, 0, RED)) == [1, 0]
    assert update((HERE, 0.2, 0, RED), (HERE, 0.9, 0, RED), (HERE, 0.9, 0, (3, 2))) == [2, 0, 1]


def test_a_known_number_of_objects_is_never_exceeded_and_never_expires():
    update = tracker(max_tracks=2, max_age=0)
    assert update((HERE, 0.2, 0, OTHER), (HERE, 0.9, 0, RED), (THERE, 0.8, 0, BLUE)) == [
        DROPPED,
        0,
        1,
    ]
    assert update() == update() == []
    assert update((HERE, 0.9, 0, BLUE), (THERE, 0.9, 0, OTHER)) == [1, 0]


def test_with_a_known_number_a_stray_detection_does_not_displace_a_match():
    update, red = tracker(max_tracks=2, open_thr=0.2), (HERE, 0.9, 0, RED)
    update(red, (THERE, 0.9, 0, BLUE))
    assert update(red, (HERE, 0.35, 0, OTHER), (THERE, 0.3, 0, BLUE)) == [0, DROPPED, 1]
    assert update(red, (HERE, 0.1, 0, OTHER)) == [0, DROPPED]


@pytest.mark.parametrize(("momentum", "track"), [(0, 1), (0.8, 0)])
def test_a_running_mean_outlasts_one_odd_embedding(momentum, track):
    update = tracker(None, momentum=momentum)
    update((HERE, 0.9, 0, RED))
    assert update((HERE, 0.9, 0, (0.1, 3))) == [0]
    assert update((HERE, 0.9, 0, (3, -1))) == [track]


@pytest.mark.parametrize(("similarity", "track"), [("product", 1), ("cosine", 0)])
def test_cosines_do_not_favour_the_longer_embedding(similarity, track):
    update = tracker(similarity=similarity)
    update((HERE, 0.9, 0, (1, 0)), (HERE, 0.9, 0, (5, 5)))
    assert update((HERE, 0.9, 0, RED)) == [track]


@pytest.mark.parametrize(("embedding", "track"), [((0.35, 1), 0), ((0.25, 1), 1), ((0, 0), 1)])
def test_a_low_cosine_opens_a_track(embedding, track):
    update = tracker(None, similarity="cosine")
    update((HERE, 0.9, 0, RED))
    assert update((HERE, 0.9, 0, embedding)) == [track]


def test_motion_carries_twins_through_a_crossing():
    update = tracker((1, 0, 2), conflicts="reassign", motion_weight=4)
    for x in range(-15, 22, 6):  # From -3 to 3, each lands on the other's last box.
        twins = [((side, 0, side + 10, 10), 0.9, 0, RED) for side in (x, -x)]
        assert update(*twins) == [0, 1]


@pytest.mark.parametrize("box", [(5, 5, 5, 5), (5, 5, 4.9, 6)])
def test_boxes_without_area_are_tracked_by_appearance(box):
    update = tracker(conflicts="reassign", motion_weight=4)
    update((box, 0.9, 0, RED))
    assert update((THERE, 0.9, 0, OTHER), (box, 0.9, 0, RED)) == [1, 0]


def test_a_faint_detection_continues_a_track_but_opens_none():
    update = tracker(open_thr=0.5)
    assert update((HERE, 0.9, 0, RED), (THERE, 0.4, 0, BLUE)) == [0, DROPPED]
    assert update((HERE, 0.1, 0, RED), (THERE, 0.5, 0, BLUE)) == [0, 1]


def test_mean_class_scores_give_several_records_weighted_by_length():
    seen = [np.array([0.5, 0.4, 0.0]), np.array([0.1, 0.8, 0.0])]
    frames = [linked(0, 0.5, scores) for scores in seen] + [linked(0, 0, seen[0], 0)] * 6
    annotations = SimpleNamespace(categories={1: "a", 2: "b", 3: "c"})
    config = TrackerConfig(classes_per_track=3, length_power=0.5)
    records = to_results([LinkedVideo(Video(1, 1, 1, []), frames)], annotations, config).records
    assert [(record.category_id, round(record.score, 6)) for record in records] == [
        (2, 0.3),
        (1, 0.15),
    ]


def test_a_track_expires_after_its_age_and_its_id_is_not_used_again():
    update, red, blue = tracker(max_age=2), (HERE, 0.9, 0, RED), (THERE, 0.9, 1, BLUE)
    frames = [[red, blue], [blue], [], [red], [blue], [blue], [blue], [red, blue]]
    assert [update(*frame) for frame in frames] == [[0, 1], [1], [], [0], [1], [1], [1], [2, 1]]


def test_appearance_alone_ignores_boxes_and_labels():
    update = tracker(None)
    update((HERE, 0.9, 0, RED))
    assert update((THERE, 0.9, 1, (0.1, 0)), (HERE, 0.9, 0, (-0.1, 0))) == [0, 1]


def test_a_track_has_its_mean_score_its_commonest_label_and_the_files_ids():
    seen = [(2, 0.2), (1, 0.4), (2, 0.6), (1, 0.8), (0, 0.5)]
    frames = [linked(label, score, []) for label, score in seen] + [linked(0, 0, [], 0)]
    annotations = SimpleNamespace(categories={30: "a", 20: "b", 10: "c"})
    (result,) = to_results(
        [LinkedVideo(Video("clip", 1, 1, []), frames)], annotations, TrackerConfig()
    ).records
    assert (result.video_id, result.category_id, result.score) == ("clip", 20, pytest.approx(0.5))
    assert {t: bytes(mask) for t, mask in result.masks.items()} == dict.fromkeys(
        range(5), b'{"counts":"x"}'
    )


def test_a_side_process_links_videos_in_groups_as_they_are_linked_here(monkeypatch):
    rng, config = np.random.default_rng(0), TrackerConfig((1, 2, 10), momentum=0.5, max_age=3)

    def frame(count):
        boxes = rng.random((count, 2, 2)).cumsum(1).reshape(-1, 4)
        scores, labels = rng.random(count), rng.integers(2, size=count)
        embeddings, rest = rng.normal(size=(count, 8)), [None] * count
        return FrameDetections(boxes, scores, labels, embeddings, embeddings, rest)

    videos = [[*map(frame, rng.integers(5, size=length))] for length in (11, 0, 4, 1, 8)]
    expected = [x.track_ids() for video in videos for x in link_video(config, video)]
    monkeypatch.delattr(OnlineTracker, "update")
    with closing(SideProcesses(1)) as processes:
        assert [x.track_ids() for x in link_videos(config, videos, processes, group=4)] == expected


def test_a_saved_state_runs_no_code(tmp_path):
    class Hostile:
        def __reduce__(self):
            return open, (str(tmp_path / "proof"), "w")

    linker = Linker(TrackerConfig())
    assert linker.restore(linker.save())
    assert not linker.restore(pickle.dumps((1, 1, Hostile()))) and not [*tmp_path.iterdir()]
