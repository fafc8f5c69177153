from collections import defaultdict
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from pycocotools import mask as coco
from scipy.optimize import linear_sum_assignment
from scipy.stats import multivariate_t

from mmvis import FrameDetections, MmvisError, new_tracker
from mmvis.base.assignment import best_cells
from mmvis.base.processes import SideProcesses
from mmvis.config.tracker import QueryTrackerConfig, TrackerConfig
from mmvis.data import tanks
from mmvis.masks import rle
from mmvis.tracking.cues import Appearance, unit
from mmvis.tracking.footage import FootageTracker, _fits
from mmvis.tracking.linking import Linker, build_tracker
from mmvis.tracking.motion import Motion
from tests.support import REFERENCE, needs_reference

FOR_FOOTAGE = TrackerConfig(open_thr=0.3, max_age=150, for_footage=True)


def frame(*corners, sides=(20, 40), scores=None, time=None, **fields):
    corners = np.reshape(corners, (-1, 2))
    found = FrameDetections.from_boxes(np.hstack([corners, corners + sides]), scores, time=time)
    return found._replace(**{k: x if k == "masks" else np.array(x) for k, x in fields.items()})


def tracks_of(frames, tracker=None):
    tracker = tracker or new_tracker()
    return [tracker.update(found).tolist() for found in frames]


def walk(length, speed=3):
    return [frame((speed * n, 0)) for n in range(length)]


def mask_of(bitmap):
    return rle.encode(rle.from_bitmap(bitmap), *bitmap.shape)


def test_twins_keep_their_tracks_through_a_crossing():
    passing = [frame((8 * n, 0), (156 - 8 * n, 2)) for n in range(20)]
    assert tracks_of(passing) == [[0, 1]] * 20


@pytest.mark.parametrize("tank", tanks.TANKS)
def test_fish_that_have_long_swum_at_a_steady_pace_keep_their_tracks_as_they_cross(tank):
    paths = tanks.paths_in(tank).T
    headings = np.exp(1j * np.angle(np.gradient(paths, axis=0)))
    bodies = paths[..., None] + tanks._OUTLINE * headings[..., None]
    corners = np.stack([bodies.real, bodies.imag], -1)
    frames = [
        FrameDetections.from_boxes(boxes, [0.95] * 3, time=number / tanks.RATE)
        for number, boxes in enumerate(np.concatenate([corners.min(2), corners.max(2)], -1))
    ]
    assert tracks_of(frames) == [[0, 1, 2]] * len(frames)


@pytest.mark.parametrize(("x", "track"), [(150, 0), (0, 1), (400, 1)])
def test_a_hidden_object_is_taken_up_where_it_was_heading_and_a_newcomer_is_not(x, track):
    assert tracks_of([*walk(30), *[frame()] * 20, frame((x, 0))])[-1] == [track]


@pytest.mark.parametrize(("x", "track"), [(60, 0), (300, 1)])
def test_an_animal_at_rest_may_dart_but_not_leap_across_the_frame(x, track):
    resting = [frame((0, 0), sides=(40, 10))] * 100
    assert tracks_of([*resting, frame((x, 0), sides=(10, 40))])[-1] == [track]


def test_a_faint_detection_continues_a_track_but_opens_none():
    frames = [frame((0, 0), (200, 0), scores=x) for x in ([0.2, 0.2], [0.9, 0.2], [0.15, 0.2])]
    assert tracks_of(frames) == [[-1, -1], [0, -1], [0, -1]]
    assert tracks_of(frames, new_tracker(min_score=0.1)) == [[0, 1]] * 3


@pytest.mark.parametrize(("unseen", "track"), [(3, 0), (4, 1)])
def test_a_track_ends_after_its_age(unseen, track):
    frames = [*walk(9, 0), *[frame()] * unseen, frame((0, 0))]
    assert tracks_of(frames, new_tracker(max_age=3))[-1] == [track]


@pytest.mark.parametrize(("seen", "unseen", "track"), [(2, 8, 0), (2, 9, 1), (3, 9, 0)])
def test_a_track_that_was_only_glimpsed_ends_soon(seen, unseen, track):
    assert tracks_of([*walk(seen, 0), *[frame()] * unseen, frame((0, 0))])[-1] == [track]


def test_a_jolt_of_the_camera_swaps_nobody():
    row = np.array([(x, 0) for x in (0, 30, 70, 100, 150, 180)])
    frames = [frame(*np.add(row, (30 * (n >= 20), 0))) for n in range(25)]
    assert tracks_of(frames) == [[*range(6)]] * 25


@pytest.mark.parametrize("count", [2, 3, 8])
def test_a_school_that_sets_off_leaves_the_one_at_rest_its_track(count):
    school = np.array([(0, 45 * n) for n in range(count)])
    frames = [frame((-25, 0), *np.add(school, (25 * max(n - 20, 0), 0))) for n in range(30)]
    assert tracks_of(frames) == [[*range(count + 1)]] * 30


@pytest.mark.parametrize("interval", [1e-3, 0.04, 60])
def test_times_tell_how_far_objects_have_gone_over_dropped_frames(interval):
    def queue(n, time):  # Over the gap, each comes to where the next one was.
        return frame((5 * n, 0), (5 * n + 50, 0), time=time)

    numbers = [*range(20), 29]
    assert tracks_of(queue(n, n * interval) for n in numbers)[-1] == [0, 1]
    assert tracks_of(queue(n, None) for n in numbers)[-1] != [0, 1]


def test_times_that_make_no_sense_count_as_even():
    times = [0, 0, None, 5, 4, float("nan"), float("inf"), 1, 1.04, -1]
    assert tracks_of(frame((0, 0), time=time) for time in times) == [[0]] * 10


def test_a_long_pause_counts_like_the_frames_that_it_lacks():
    resting = [frame((0, 0), time=n / 25) for n in range(50)]
    assert [tracks_of([*resting, frame((60, 0), time=x)])[-1] for x in (2, 600)] == [[0], [1]]


def meeting(before, after):
    """Two objects stand side by side, and then one above the other, which motion cannot settle."""
    return [*[frame((8, 10), (12, 10), **before)] * 5, frame((10, 8), (10, 12), **after)]


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize("cue", ["embeddings", "slots", "masks"])
def test_each_cue_settles_what_motion_cannot(cue, order):
    def values(corners, order):
        if cue != "masks":
            return [np.eye(2, dtype="f4")[k] if cue == "embeddings" else k for k in order]
        canvases = np.zeros((2, 64, 64), bool)
        for canvas, (x, y), k in zip(canvases, corners, order, strict=True):
            canvas[y : y + 40, x : x + 20] = np.tri(40, 20, -10) == k
        return list(map(mask_of, canvases))

    before, after = values([(8, 10), (12, 10)], [0, 1]), values([(10, 8), (10, 12)], order)
    assert tracks_of(meeting({cue: before}, {cue: after}))[-1] == order


def test_the_slivers_of_a_hiding_object_do_not_spoil_its_appearance():
    looks, corners = np.eye(2), [(8, 10), (12, 10)]
    whole = [frame(*corners, sides=(30, 30), embeddings=looks)] * 10
    hiding = [frame(*corners, sides=(30, side), embeddings=looks) for side in (22, 15, 9)]
    slivers = [frame(*corners, sides=(30, 4), embeddings=looks)] * 3
    alike = [frame(*corners, sides=(30, 4), embeddings=[[1, 1], [1, 1]])] * 12
    tracker = new_tracker()
    tracks_of([*whole, *hiding, *slivers, *alike], tracker)
    assert np.diag(tracker.appearance.embeddings).min() > 0.95


def test_one_frame_of_broken_embeddings_does_no_lasting_harm():
    *before, last = meeting({"embeddings": np.eye(2)}, {"embeddings": np.eye(2)[::-1]})
    before[1] = before[1]._replace(embeddings=np.full((2, 2), np.nan))
    assert tracks_of([*before, last]) == [[0, 1]] * 5 + [[1, 0]]


def test_a_query_serves_one_object_after_another():
    def linked(config):
        away = frame((0, 0), sides=(0, 0), slots=[7])
        frames = [frame((0, 0), slots=[7]), away, frame((500, 0), (2, 0), slots=[7, 3])]
        return tracks_of(frames, build_tracker(config))

    assert linked(QueryTrackerConfig(whole_video=False)) == [[0], [-1], [1, 0]]
    assert linked(QueryTrackerConfig()) == [[7], [7], [7, 3]]


def test_a_known_number_of_objects_is_never_exceeded_and_never_expires():
    tracker = build_tracker(TrackerConfig(max_age=1, max_tracks=2, for_footage=True))
    later = frame((5000, 0), (900, 0), (0, 0), scores=[0.5, 0.9, 0.9])
    frames = [frame((0, 0), (100, 0)), *[frame()] * 3, later]
    assert tracks_of(frames, tracker)[-1] == [-1, 1, 0]


@pytest.mark.parametrize("side", [8, 300])
def test_the_best_cells_are_those_of_the_whole_table(side):
    rng = np.random.default_rng(0)
    table = np.where(rng.random((side, side)) < 4 / side, rng.normal(2, 3, (side, side)), 0)
    rows, columns = table.nonzero()
    chosen = best_cells(rows, columns, table[rows, columns])
    best = table.clip(0)[linear_sum_assignment(table.clip(0), maximize=True)].sum()
    assert len({*rows[chosen]}) == len({*columns[chosen]}) == len(chosen)
    assert table[rows, columns][chosen].sum() == pytest.approx(best, abs=0.01)


def test_the_prediction_is_that_of_a_kalman_filter():
    motion, step = Motion(), 0.1
    motion.state = np.random.default_rng(0).random((7, 4, 3))
    before = motion.state.copy()
    motion.predict(step)
    for axis, track in np.ndindex(4, 3):
        x, v, xx, xv, vv = before[:5, axis, track]
        speed = max(motion.speed[axis], motion.agility[axis] / 20)
        kept = np.exp(-step * (fading := motion.agility[axis] / (2 * speed)))
        move = np.array([[1, reach := (1 - kept) / fading], [0, kept]])
        drift = speed * (1 - kept**2) * np.array([[reach * step / 3, reach / 2], [reach / 2, 1]])
        covariance = move @ [[xx, xv], [xv, vv]] @ move.T + drift
        expected = [*move @ (x, v), *covariance[np.triu_indices(2)], *before[5:, axis, track]]
        assert motion.state[:, axis, track] == pytest.approx(expected)


def test_pairs_are_scored_by_the_densities_of_students_t():
    errors, variances = np.random.default_rng(0).uniform(0.01, 3, (2, 4, 5)).astype("f4")
    _, fits = _fits(errors, variances)
    for found, axes, tails, weight in zip(fits, ([0, 1], [2, 3]), (10, 3), (1, 0.7), strict=True):
        pairs = zip(errors[axes].T, variances[axes].T, strict=True)
        logs = [multivariate_t.logpdf(x, shape=np.diag(spread), df=tails) for x, spread in pairs]
        assert found == pytest.approx(weight * (np.array(logs) + np.log(2 * np.pi)), abs=1e-5)


def test_tracks_keep_their_appearance_while_others_come_and_go():
    rng, appearance, expected = np.random.default_rng(0), Appearance(), np.zeros((0, 4), "f4")
    appearance.embeddings = expected
    for count in rng.integers(1, 6, 40):
        new, kept = unit(rng.normal(size=(count, 4)).astype("f4")), rng.random(len(expected)) < 0.8
        appearance.keep(kept.nonzero()[0])
        appearance.add(new)
        expected = np.concatenate([expected[kept], new])
        assert np.array_equal(appearance.embeddings[appearance.rows], expected)
    assert len(appearance.embeddings) < 40


def test_a_saved_state_and_a_side_process_give_the_same_tracks(monkeypatch):
    rng = np.random.default_rng(0)

    def crowd(count):
        masks = [mask_of(x) for x in rng.random((count, 90, 90)) < 0.5]
        embeddings, scores = rng.normal(size=(count, 4)), rng.random(count)
        corners = rng.random((count, 2)) * 50
        return frame(*corners, scores=scores, embeddings=embeddings, masks=masks)

    frames, times = [*map(crowd, rng.integers(6, size=24))], rng.random(24).cumsum().tolist()
    expected, found = [x.track_ids() for x in Linker(FOR_FOOTAGE).link(frames, times)], []
    monkeypatch.delattr(FootageTracker, "update")
    with closing(SideProcesses(1)) as processes:
        state = Linker(FOR_FOOTAGE).save()
        for start in range(0, 24, 6):
            linker = Linker(FOR_FOOTAGE, processes)
            assert linker.restore(state)
            found += linker.link(frames[start : start + 6], times[start : start + 6])
            state = linker.save()
    assert [x.track_ids() for x in found] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0, 1, 1],), "rows of four"),
        (([[0, 0, np.nan, 1]],), "finite"),
        (([[50, 50, 10, 10]],), "not a width"),
        (([[0, 0, 1, 1]], [87]), "from 0 to 1"),
        (([[0, 0, 1, 1]], [1], [0, 1]), "one label"),
        (([[0, 0, 1, 1]], [1], ["dog"]), "as numbers"),
    ],
)
def test_odd_boxes_are_refused(arguments, message):
    with pytest.raises(MmvisError, match=message):
        FrameDetections.from_boxes(*arguments)


@needs_reference
def test_true_boxes_of_a_street_are_linked_by_motion():
    frames, tracks, tracker = defaultdict(dict), defaultdict(list), new_tracker()
    for line in (REFERENCE / "data/wild/kitti_mots_0017.txt").read_text().splitlines():
        number, identity, _, height, width, counts = line.split()
        if identity != "10000":  # a region to ignore
            x, y, w, h = coco.toBbox({"size": [int(height), int(width)], "counts": counts})
            frames[int(number)][identity] = x, y, x + w, y + h
    for boxes in frames.values():
        answer = tracker.update(FrameDetections.from_boxes([*boxes.values()]))
        for identity, track in zip(boxes, answer, strict=True):
            tracks[identity].append(track)
    assert sum(a != b for own in tracks.values() for a, b in pairwise(own)) <= 11
