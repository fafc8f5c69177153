"""The second pass, on painted animals whose identities are known."""

import cv2
import numpy as np
import pytest

from mmvis.masks import rle
from mmvis.tracking.association import NOBODY, identify
from mmvis.tracking.reid import APPEARANCE, CENTRE, LOG_AREA, describe
from mmvis.tracking.tracklets import FrameFeatures, cut

HEIGHT, WIDTH = 60, 200


def seen(*animals):
    """Each is its online track, x, y and shade."""
    image, masks = np.zeros((HEIGHT, WIDTH, 3), np.uint8), []
    for _, x, y, shade in animals:
        body = cv2.ellipse(np.zeros((HEIGHT, WIDTH), np.uint8), (x, y), (7, 4), 0, 0, 360, 1, -1)
        image[body > 0] = shade
        masks.append(rle.encode(rle.from_bitmap(body > 0), HEIGHT, WIDTH))
    count = len(animals)
    return FrameFeatures(
        [x[0] for x in animals], [0] * count, [0.9] * count, describe(image, masks)
    )


def identities(frames, count):
    """Those of each frame's objects, and the first frames of the doubtful joins."""
    tracklets, within, _ = cut(frames)
    found, joins = identify(tracklets, within, count)
    spans = zip(tracklets.tracks, tracklets.first, tracklets.last, found, strict=True)
    at = {(track, t): who for track, first, last, who in spans for t in range(first, last + 1)}
    rows = [[at[track, t] for track in frame.tracks] for t, frame in enumerate(frames)]
    return rows, [(tracklets.first[join.tracklet], join.rival) for join in joins]


def test_the_features_are_the_same_anywhere_and_any_way_round():
    body = np.zeros((80, 80), np.uint8)
    cv2.fillPoly(body, [np.array([[10, 14], [10, 30], [60, 22]])], 1)
    image = np.repeat(np.arange(40, 200, 2, np.uint8)[None, :, None], 80, 0).repeat(3, 2)
    features = []
    for turns in range(4):
        mask, picture = np.rot90(body, turns) > 0, np.rot90(image, turns).copy()
        picture[~mask] = 60 * turns
        masks = [
            rle.encode(boundaries, 80, 80) for boundaries in (rle.EMPTY, rle.from_bitmap(mask))
        ]
        empty, described = describe(picture, masks)
        assert np.isnan(empty).all() and described[LOG_AREA] == pytest.approx(np.log(mask.sum()))
        assert described[CENTRE] == pytest.approx(np.argwhere(mask).mean(0)[::-1], abs=0.3)
        features.append(described[APPEARANCE])
    assert np.ptp(features, axis=0).max() < 0.1


def test_a_tracklet_ends_at_a_gap_a_jump_and_a_newcomer_nearby():
    frames = [seen((1, 20 + t + 90 * (t >= 8), 20, 99)) for t in range(16)]
    frames[4] = seen()
    frames[12:] = [seen((1, 110 + t, 20, 99), (2, 110 + t, 30, 99)) for t in range(12, 16)]
    tracklets = cut(frames)[0]
    assert tracklets.first.tolist() == [0, 5, 8, 12, 12]
    assert tracklets.last.tolist() == [3, 7, 11, 15, 15]


def test_motion_repairs_a_swap_of_twins_that_cross():
    frames = [
        seen((1 + (t > 10), 20 + 8 * t, 26, 99), (2 - (t > 10), 184 - 8 * t, 35, 99))
        for t in range(21)
    ]
    assert identities(frames, 2)[0] == [[0, 1]] * 21


def test_appearance_knows_animals_that_change_places_unseen():
    before = [seen((1, 20 + 2 * t, 15, 90), (2, 20 + 2 * t, 45, 140)) for t in range(15)]
    after = [seen((2, 90 + 2 * t, 45, 90), (1, 90 + 2 * t, 15, 140)) for t in range(15)]
    rows, doubtful = identities(before + [seen()] * 20 + after, 2)
    assert rows == [[0, 1]] * 15 + [[]] * 20 + [[0, 1]] * 15 and not doubtful


def test_twins_that_hide_together_are_listed_as_doubtful():
    before = [seen((1, 20 + 2 * t, 24, 90), (2, 20 + 2 * t, 36, 90)) for t in range(15)]
    after = [seen((3, 90 + 2 * t, 24, 90), (4, 90 + 2 * t, 36, 90)) for t in range(15)]
    assert sorted(identities(before + [seen()] * 20 + after, 2)[1]) == [(35, 0), (35, 1)]


def test_a_false_detection_is_left_out_though_it_comes_first():
    frames = [seen((1, 150, 40, 200))] * 2 + [seen((2, 20 + t, 20, 90)) for t in range(20)]
    frames[2] = seen((1, 150, 40, 200), (2, 20, 20, 90))
    assert identities(frames, 1)[0] == [[NOBODY]] * 2 + [[NOBODY, 0]] + [[0]] * 19


def test_a_double_that_takes_over_costs_only_the_frames_that_it_doubles():
    frames = [
        seen(*[(1, 20 + t, 20, 90)] * (t < 22), *[(2, 20 + t, 23, 90)] * (t >= 20))
        for t in range(40)
    ]
    assert all(row.count(0) == 1 for row in identities(frames, 1)[0])


def test_spare_identities_stay_unused():
    frames = [seen(*[(t // 10, 20 + t, 20, 90)] * (t % 10 < 8)) for t in range(40)]
    assert {who for row in identities(frames, 10**9)[0] for who in row} == {0}


@pytest.mark.parametrize("count", [1, 3, 9])
def test_no_identity_is_twice_in_a_frame(count):
    rng = np.random.default_rng(count)
    frames = [
        seen(*((k, *rng.integers(10, 50, 3).tolist()) for k in range(rng.integers(6))))
        for _ in range(30)
    ]
    rows = [[who for who in row if who != NOBODY] for row in identities(frames, count)[0]]
    assert all(len(set(row)) == len(row) for row in rows)
    assert set() < {who for row in rows for who in row} <= set(range(count))


def test_a_change_of_area_ends_a_tracklet_only_beside_a_track_that_ends():
    def firsts(neighbour):
        frames = [seen((1, 50, 30, 99), *[(2, neighbour, 30, 99)] * (t < 4)) for t in range(8)]
        for frame in frames[4:]:
            frame.descriptors[0, LOG_AREA] += 0.6
        return cut(frames)[0].first.tolist()

    assert firsts(neighbour=150) == [0, 0]
    assert firsts(neighbour=70) == [0, 0, 4]


def test_a_tracklet_ends_where_its_mask_slides_onto_another_colour():
    frames = [seen((1, 20 + t, 20, (90, 90, 140) if t < 5 else (140, 90, 90))) for t in range(9)]
    assert cut(frames)[0].first.tolist() == [0, 5]


def test_a_glimpse_of_a_half_hidden_animal_is_known_by_its_hue():
    red, blue = (90, 90, 140), (140, 90, 90)
    before = [seen((1, 20 + 2 * t, 24, red), (2, 20 + 2 * t, 36, blue)) for t in range(15)]
    glimpse = seen((3, 58, 24, blue))
    glimpse.descriptors[0, LOG_AREA] -= 1.5
    assert identities([*before, *[seen()] * 5, glimpse], 2)[0][-1] == [1]


def test_the_online_tracker_settles_a_tie():
    before = [seen((1, 20 + 2 * t, 24, 90), (2, 20 + 2 * t, 36, 90)) for t in range(15)]
    for track in (1, 2):
        assert identities([*before, seen(), seen((track, 52, 30, 90))], 2)[0][-1] == [track - 1]
