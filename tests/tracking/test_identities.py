"""The second pass, on painted animals whose identities are known."""

from collections import Counter

import cv2
import numpy as np
import pytest

from mmvis.masks import rle
from mmvis.structures.detections import FrameDetections
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks
from mmvis.tracking import appearance
from mmvis.tracking.crops import Cropper
from mmvis.tracking.second_pass import SecondPass
from mmvis.tracking.tracklets import cut
from mmvis.video.footage import LazyFrame

HEIGHT, WIDTH = 120, 200


def video_of(images, masks, tracks, times=None):
    """Returns the tracks of these frames, and the function that reads their pixels."""
    found = []
    for bitmaps, ids in zip(masks, tracks, strict=True):
        texts = [rle.encode(rle.from_bitmap(x), *x.shape) for x in bitmaps]
        boxes, scores = np.zeros((len(ids), 4)), np.full(len(ids), 0.9)
        rows = boxes, scores, np.zeros(len(ids), int), boxes, boxes, texts
        found.append(FrameDetections(*rows, tracks=np.array(ids, int)))
    info = VideoInfo("v", classes=["a"], size=images[0].shape[1::-1])
    video = VideoTracks.from_detections(
        info, range(len(found)), times or [None] * len(found), found
    )
    return video, lambda: (LazyFrame(t, None, x.copy) for t, x in enumerate(images))


def painted(frames, times=None, noise=0):
    """An animal is its online track, x, y, shade, perhaps its half length, and a spot's place."""
    images, masks, rng = [], [], np.random.default_rng(noise)
    for animals in frames:
        images.append(image := np.zeros((HEIGHT, WIDTH, 3), np.uint8))
        masks.append([])
        for _, x, y, shade, *more in animals:
            axes, blank = (more[0] if more else 7, 4), np.zeros((HEIGHT, WIDTH), np.uint8)
            masks[-1].append(body := cv2.ellipse(blank, (x, y), axes, 0, 0, 360, 1, -1) > 0)
            image[body] = shade + rng.normal(0, noise, (body.sum(), 1))
            for spot in more[1:]:
                image[y - 1 : y + 2, [x - spot, x + spot]] = 30
    return video_of(images, masks, [[x[0] for x in animals] for animals in frames], times)


def run(frames, count, noise=0, **settings):
    """Returns each frame's identities, and the whole result."""
    video, pixels = painted(frames, noise=noise)
    result = SecondPass({None: count}, **settings)(video, pixels, lambda: None)
    return [
        x.tolist() for x in np.split(result.tracks, np.cumsum([*map(len, frames)])[:-1])
    ], result


def firsts(frames, times=None):
    return cut(painted(frames, times)[0], lambda: None)[0].first_frames.tolist()


def shuffled(kinds, stretches, length=12, seed=0):
    """Animals go along four lanes, and change lanes at each cut. They are listed in one order."""
    rng, frames = np.random.default_rng(seed), []
    for stretch in range(stretches):
        lanes, start = rng.permutation(4).tolist(), 20 + 90 * (stretch % 2)
        for t in range(length):
            places = ((lane, start + 2 * t, 15 + 30 * lane) for lane in lanes)
            frames.append([(*place, *kind) for place, kind in zip(places, kinds, strict=False)])
    return frames


def test_a_crop_is_the_same_anywhere_any_way_round_and_on_any_ground():
    body = np.zeros((80, 80), np.uint8)
    cv2.fillPoly(body, [np.array([[10, 14], [10, 30], [60, 22]])], 1)
    image = np.repeat(np.arange(40, 200, 2, np.uint8)[None, :, None], 80, 0).repeat(3, 2)
    masks = [[np.rot90(body, turns) > 0] for turns in range(4)]
    images = [np.where(x[0][..., None], np.rot90(image, k), 60 * k) for k, x in enumerate(masks)]
    crops = Cropper(*video_of(images, masks, [[1]] * 4), lambda: None).all_crops(np.arange(4))
    assert np.ptp(crops, axis=0).max() <= 8
    widths = (crops[0, ..., 3] > 127).sum(0)
    assert widths[12] > 2 * widths[36] > 0 and not crops[:, 0].any()


def test_a_tracklet_ends_at_a_gap_a_jump_and_a_newcomer_nearby():
    frames = [[(1, 20 + t + 90 * (t >= 8), 20, 99)] for t in range(16)]
    frames[4] = []
    frames[12:] = [[(1, 110 + t, 20, 99), (2, 110 + t, 29, 99)] for t in range(12, 16)]
    assert firsts(frames) == [0, 5, 8, 9, 12, 12]  # The jump leaves a wrong speed for one frame.


def test_a_tracklet_ends_where_time_is_missing():
    frames = [[(1, 20, 20, 99)]] * 8
    assert firsts(frames, [t / 25 + (t >= 5) for t in range(8)]) == [0, 5]


def test_a_change_of_area_ends_a_tracklet_only_beside_a_track_that_ends():
    def beside(x):
        return firsts([[(1, 50, 30, 99), (2, x, 30, 99)]] * 4 + [[(1, 50, 30, 99, 13)]] * 4)

    assert beside(150) == [0, 0] and beside(70) == [0, 0, 4]


def test_a_perfect_link_is_cut_if_it_takes_the_place_that_another_track_was_heading_for():
    """One animal stops, the other turns off beside it, and the online tracker swaps them."""
    frames = [[(1, 20 + 9 * t, 60, 99), (2, 92, 49, 99)] for t in range(8)]
    frames += [[(1, 92, 60, 99), (2, 120, 20, 99)]] * 4
    tracklets = cut(painted(frames)[0], lambda: None)[0]
    assert 8 in tracklets.first_frames[tracklets.tracks == 1]


def test_motion_is_not_believed_where_the_footage_jumps():
    """After the cut, the light animal lies just where the dark one was heading."""
    before = [[(1, 20 + t, 15, 60), (2, 20 + t, 45, 140), (3, 20 + t, 75, 220)] for t in range(15)]
    after = [
        [(4, 150 + t, 105, 60), (5, 120 + t, 45, 140), (1, 35 + t, 15, 220)] for t in range(15)
    ]
    assert run(before + after, 3)[0] == [[1, 2, 3]] * 30


def test_twins_that_are_startled_together_are_still_followed_by_their_motion():
    """All dart by a body's size at once, and the online tracker loses them."""
    places = [(20, 15), (100, 15), (20, 95), (100, 95)]
    before = [[(k, x + t, y, 99) for k, (x, y) in enumerate(places)] for t in range(15)]
    after = [[(4 + k, x + 15, y + 11, 99) for k, x, y, _ in frame][::-1] for frame in before]
    rows, result = run(before + after, 4, with_appearance=False)
    assert rows == [[1, 2, 3, 4]] * 15 + [[4, 3, 2, 1]] * 15 and result.accuracy > 0.95


def test_motion_repairs_a_swap_of_twins_that_cross():
    frames = [
        [(1 + (t > 10), 20 + 8 * t, 26, 99), (2 - (t > 10), 184 - 8 * t, 35, 99)] for t in range(21)
    ]
    assert run(frames, 2)[0] == [[1, 2]] * 21


def test_appearance_knows_animals_that_change_places_unseen():
    before = [[(1, 20 + 2 * t, 15, 90), (2, 20 + 2 * t, 45, 140)] for t in range(15)]
    after = [[(2, 90 + 2 * t, 45, 90), (1, 90 + 2 * t, 15, 140)] for t in range(15)]
    rows, result = run(before + [[]] * 20 + after, 2)
    assert rows == [[1, 2]] * 15 + [[]] * 20 + [[1, 2]] * 15
    assert not result.joins and result.accuracy > 0.95


MARKED = [(150, 12, spot) for spot in (2, 4, 6, 8)]  # They differ only in where their spots lie.


@pytest.mark.parametrize("most_kept", [10**6, 150])
def test_the_embedding_learns_markings(most_kept, monkeypatch):
    monkeypatch.setattr(appearance, "_MOST_KEPT", most_kept)  # A long video is read twice.
    monkeypatch.setattr(appearance, "_STRETCH", 12)
    rows, result = run(shuffled(MARKED, 6), 4, noise=10)
    assert rows == [[1, 2, 3, 4]] * 72 and result.accuracy > 0.95


@pytest.mark.parametrize("with_appearance", [True, False])
def test_the_estimate_is_that_of_chance_for_identical_animals(with_appearance):
    """The oracle is the best agreement of twelve random orders of four with a fixed one."""
    from scipy.optimize import linear_sum_assignment

    rng, shares = np.random.default_rng(0), []
    for _ in range(200):
        together = sum(np.eye(4)[rng.permutation(4)] for _ in range(12))
        shares.append(together[linear_sum_assignment(-together)].sum() / 48)
    frames = shuffled([(150, 12)] * 4, 12, 8)
    result = run(frames, 4, noise=10, with_appearance=with_appearance)[1]
    assert result.accuracy == pytest.approx(np.mean(shares), abs=0.05)


def test_animals_get_the_numbers_of_an_earlier_recording_in_other_light(caplog):
    known = run(shuffled(MARKED, 3), 4, noise=10)[1].exemplars[0]
    darker = [(130, *MARKED[k][1:]) for k in (2, 0, 3, 1)]
    rows, result = run(shuffled(darker, 3, seed=1), 4, noise=10, known=known)
    assert rows == [[3, 1, 4, 2]] * 36 and set(result.exemplars[0].tracks) == {1, 2, 3, 4}
    assert not caplog.text


def test_one_animal_keeps_its_number_and_a_stranger_gets_a_new_one():
    known = run(shuffled([(60,), (140,), (220,)], 2), 3, noise=5)[1].exemplars[0]
    assert run(shuffled([(220,), (60,)], 2), 2, noise=5, known=known)[0][0] == [3, 1]
    four = [(220,), ((90, 90, 200),), (60,), (140,)]
    assert run(shuffled(four, 2), 4, noise=5, known=known)[0][0] == [3, 4, 1, 2]


def test_numbers_that_are_a_guess_are_warned_of(caplog):
    frames = shuffled([(150,)] * 4, 1)
    run(frames, 4, noise=10, known=run(frames, 4, noise=9)[1].exemplars[0])
    assert "not surely the animals that had their numbers" in caplog.text


def test_the_joins_that_put_most_frames_in_doubt_come_first():
    def twins(start, length):
        return [[(start, start + t, 24, 90), (start + 1, start + t, 36, 90)] for t in range(length)]

    frames = twins(20, 10) + [[]] * 20 + twins(60, 40) + [[]] * 20 + twins(130, 3)
    joins = run(frames, 2)[1].joins
    assert [(x.frame, x.previous_frame) for x in joins] == [(30, 9), (90, 69)]
    assert all({x.track, x.other_track} == {1, 2} for x in joins)


def test_a_false_detection_is_left_out_though_it_comes_first():
    frames = [[(1, 150, 40, 200)]] * 2 + [[(2, 20 + t, 20, 90)] for t in range(20)]
    frames[2] = [(1, 150, 40, 200), (2, 20, 20, 90)]
    assert run(frames, 1)[0] == [[0]] * 2 + [[0, 1]] + [[1]] * 19


def test_a_fitting_that_is_always_detected_takes_no_identity_from_surer_animals():
    walk = [[(1, 150, 40, 200), (2 + t // 20, 20 + t // 2, 20, 90)] for t in range(160)]
    video, pixels = painted([animals[: 1 + bool(t % 20)] for t, animals in enumerate(walk)])
    video.columns["score"][is_fitting := video.columns["track"] == 1] = 0.8
    tracks = SecondPass({None: 1}, with_appearance=False)(video, pixels, lambda: None).tracks
    assert tracks.tolist() == (~is_fitting).astype(int).tolist()


def test_a_double_that_takes_over_costs_only_the_frames_that_it_doubles():
    frames = [
        [(1, 20 + t, 20, 90)] * (t < 22) + [(2, 20 + t, 23, 90)] * (t >= 20) for t in range(40)
    ]
    assert all(row.count(1) == 1 for row in run(frames, 1)[0])


@pytest.mark.parametrize("overlap", [1, 4, 9])
def test_a_body_that_passes_under_a_bar_keeps_its_identity_in_every_frame(overlap):
    """Its front comes out as a new track, a body's length ahead, before its rear has gone under."""
    frames = [
        [(1, 20 + t, 20, 90)] * (t < 30 + overlap) + [(2, 36 + t, 20, 90)] * (t >= 30)
        for t in range(70)
    ]
    assert all(row.count(1) == 1 for row in run(frames, 1, with_appearance=False)[0])


def test_a_track_is_not_taken_for_a_fitting_beside_its_own_faint_duplicate():
    """The duplicate later takes the animal over, and so has the higher mean score."""
    frames = [
        [(1, 20 + t // 4, 20, 90)] * (t < 120) + [(2, 20 + t // 4, 23, 90)] * (t >= 40)
        for t in range(400)
    ]
    video, pixels = painted(frames)
    is_duplicate = video.columns["track"] == 2
    video.columns["score"][is_duplicate] = np.where(np.arange(40, 400) < 120, 0.7, 1)
    tracks = SecondPass({None: 1}, with_appearance=False)(video, pixels, lambda: None).tracks
    assert video.columns["frame"][tracks == 1].tolist() == [*range(400)]


def test_spare_identities_stay_unused():
    frames = [[(t // 10, 20 + t, 20, 90)] * (t % 10 < 8) for t in range(40)]
    assert {who for row in run(frames, 1000)[0] for who in row} == {1}


@pytest.mark.parametrize("count", [1, 3, 9])
def test_no_identity_is_twice_in_a_frame_and_every_join_is_one(count):
    rng = np.random.default_rng(count)
    frames = [
        [(k, *rng.integers(10, 50, 3).tolist()) for k in range(rng.integers(6))] for _ in range(30)
    ]
    rows, result = run(frames, count)
    assert all(n == 1 for row in rows for who, n in Counter(row).items() if who)
    assert {0} < {0, *result.tracks} <= set(range(count + 1)) and 0 < result.accuracy <= 1
    for join in result.joins:
        shown = [t for t, row in enumerate(rows) if join.track in row]
        assert shown[shown.index(join.frame) - 1] == join.previous_frame


def test_a_glimpse_of_a_half_hidden_animal_is_known_by_its_hue():
    red, blue = np.array([90, 90, 140]), np.array([140, 90, 90])
    before = [[(1, 20 + 2 * t, 24, red), (2, 20 + 2 * t, 36, blue)] for t in range(15)]
    assert run([*before, *[[]] * 5, [(3, 58, 28, blue, 2)]], 2)[0][-1] == [2]


def test_a_tracklet_ends_where_its_mask_slides_onto_another_colour():
    red, blue = np.array([90, 90, 140]), np.array([140, 90, 90])
    video, pixels = painted([[(1, 20 + t, 20, red if t < 5 else blue)] for t in range(9)])
    learnt = appearance.Learnt(video, pixels, 0, lambda: None)
    assert learnt.tracklets.first_frames.tolist() == [0, 5]


def test_a_frame_of_another_colour_stays_on_its_path():
    red, blue, green = np.array([[90, 90, 140], [140, 90, 90], [90, 140, 90]])
    frames = [[(1, 20 + t, 20, green if t == 8 else red), (2, 20 + t, 50, blue)] for t in range(15)]
    assert run(frames, 2)[0] == [[1, 2]] * 15


def test_the_online_tracker_settles_a_tie():
    before = [[(1, 20 + 2 * t, 24, 90), (2, 20 + 2 * t, 36, 90)] for t in range(15)]
    for track in (1, 2):
        assert run([*before, [], [(track, 52, 30, 90)]], 2)[0][-1] == [track]


def test_a_second_run_gives_the_same_result():
    video, pixels = painted(shuffled(MARKED, 3), noise=10)
    results = [SecondPass({None: 4})(video, pixels, int) for _ in range(2)]
    assert results[0].tracks.tolist() == results[1].tracks.tolist() == [1, 2, 3, 4] * 36
    assert results[0][1:3] == results[1][1:3]


def meeting(half_length):
    """Two animals cross at a shallow angle, and have one poor mask each for five frames.

    Those masks never cross, so the online tracks bounce off each other.
    """
    images, masks, tracks = [], [], []
    for t in range(-20, 21):
        images.append(np.zeros((HEIGHT, WIDTH, 3), np.uint8))
        masks.append([])
        for side in (1, -1):
            is_poor, slope = abs(t) < 3, side * np.sign(t) * 0.6
            centre = 100 + 2 * t, 60 + side * (1 if is_poor else round(1.2 * abs(t)))
            axes, degrees = (4, 4) if is_poor else (half_length, 4), np.degrees(np.arctan(slope))
            blank = np.zeros((HEIGHT, WIDTH), np.uint8)
            masks[-1].append(cv2.ellipse(blank, centre, axes, degrees, 0, 360, 1, -1) > 0)
        tracks.append([1, 2] if t < -2 else [3, 4] if t < 3 else [5, 6])
    video, pixels = video_of(images, masks, tracks)
    return SecondPass({None: 2}, with_appearance=False)(video, pixels, lambda: None).tracks


def test_long_animals_keep_their_headings_through_a_contact_and_round_ones_have_none():
    long, round_ = meeting(12), meeting(4)
    assert long[-2:].tolist() == long[1::-1].tolist()
    assert round_[-2:].tolist() == round_[:2].tolist()
