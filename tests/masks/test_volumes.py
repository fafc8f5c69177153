import json

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco

from mmvis.base import limits
from mmvis.masks import rle
from mmvis.masks.sweep import Sweep
from mmvis.masks.volumes import FaultyMask, Volume
from mmvis.structures import video_tracks


def random_track(rng, frames, height, width):
    """Bitmaps that are empty, full or noisy, and their masks as pycocotools writes them."""
    bitmaps = rng.random((frames, height, width)) < rng.choice([0, 0.01, 0.5, 1], (frames, 1, 1))
    texts = (coco.encode(np.asfortranarray(x, np.uint8))["counts"].decode() for x in bitmaps)
    masks = [{"size": [height, width], "counts": text} for text in texts]
    return bitmaps, [
        m if x.any() or rng.random() < 0.5 else None for m, x in zip(masks, bitmaps, strict=True)
    ]


def parse(masks, height, width):
    return Volume.parse([json.dumps(mask).encode() for mask in masks], height, width)


@pytest.mark.parametrize("as_lists", [False, True])
def test_areas_and_overlaps_against_bitmaps(as_lists):
    rng = np.random.default_rng(0)
    for _ in range(150):
        frames, *size = rng.integers(1, rng.choice([4, 40]), 3).tolist()
        (a, ours), (b, theirs) = (random_track(rng, frames, *size) for _ in range(2))
        if as_lists:
            runs = rle.to_counts(rle.from_bitmap(a[0]), *size).tolist()
            ours[0] = {"size": size, "counts": [runs[0], 0, 0, *runs[1:]]}
        first, second = parse(ours, *size), parse(theirs, *size)
        assert first.areas.tolist() == a.sum((1, 2)).tolist()
        assert first.shared(second).tolist() == (a & b).sum((1, 2)).tolist()
        assert (
            (a & b).sum() <= Sweep([first]).most_shared(second).get(0, 0) <= min(a.sum(), b.sum())
        )


def test_a_patch_is_the_bitmap_around_its_mask():
    rng = np.random.default_rng(0)
    for _ in range(100):
        bitmaps = np.zeros((rng.integers(1, 5), 7, 9), bool)
        for bitmap in bitmaps:
            rows, columns = (slice(*np.sort(rng.choice(side + 1, 2))) for side in (7, 9))
            bitmap[rows, columns] = rng.random((7, 9))[rows, columns] < 0.8
        masks = [rle.encode(rle.from_bitmap(bitmap), 7, 9) for bitmap in bitmaps]
        for bitmap, patch in zip(bitmaps, parse(masks, 7, 9).patches(), strict=True):
            x, y, width, height = cv2.boundingRect(bitmap.view(np.uint8))
            assert (patch and patch[:4]) == ((x, y, width, height) if width else None)
            assert not patch or (bitmap[y : y + height, x : x + width] == patch.columns().T).all()


@pytest.mark.parametrize("at", [0, 7, 10, 63])
def test_a_run_of_no_pixels_adds_nothing_to_a_patch(at):
    boundaries = np.array([at, at, *np.sort([at, at, 22, 25]) + 63])
    nothing, patch = Volume(boundaries, np.array([0, 2, 6]), 7, 9).patches()
    assert nothing is None
    assert (np.argwhere(patch.columns()) + patch[:2]).tolist() == [[3, 1], [3, 2], [3, 3]]


def test_the_sweep_finds_the_tracks_whose_boxes_meet():
    rng = np.random.default_rng(3)
    bitmaps = np.zeros((30, 4, 20, 25), bool)
    for bitmap in bitmaps.reshape(-1, 20, 25):
        x, y, width, height = rng.integers(0, (25, 20, 9, 9))
        bitmap[y : y + height, x : x + width] = True
    masks = [[rle.encode(rle.from_bitmap(x), 20, 25) for x in track] for track in bitmaps]
    volumes = [parse(track, 20, 25) for track in masks]
    sweep = Sweep(volumes)
    for volume, track in zip(volumes, bitmaps, strict=True):
        shared = (bitmaps & track).sum((1, 2, 3))  # For rectangles, the bound is exact.
        assert sweep.most_shared(volume) == {at: shared[at] for at in np.flatnonzero(shared)}


def test_a_damaged_string_is_refused_by_frame_or_read_as_on_its_own():
    rng, refused = np.random.default_rng(1), 0
    for _ in range(400):
        _, masks = random_track(rng, 3, 9, 70)
        frame = int(rng.integers(3))
        letters = list((masks[frame] or {"counts": "0"})["counts"])
        at = rng.integers(len(letters))
        letters[at : at + rng.integers(2)] = rng.choice([*"01OPo\\ é", "", "oooooooo"])
        masks[frame] = {"size": [9, 70], "counts": "".join(letters)}
        try:
            alone = rle.decode(masks[frame])
        except ValueError:
            with pytest.raises(FaultyMask) as caught:
                parse(masks, 9, 70)
            assert caught.value.frame == frame
            refused += 1
        else:
            assert parse(masks, 9, 70).areas[frame] == rle.area(alone) == coco.area(masks[frame])
    assert 100 < refused < 400


def test_centroids_and_orientations_against_opencv():
    rng = np.random.default_rng(2)
    for _ in range(60):
        bitmaps, masks = random_track(rng, 4, *(size := rng.integers(2, 30, 2).tolist()))
        for bitmap, row in zip(
            bitmaps, parse(masks, *size).centroids_and_orientations(), strict=True
        ):
            if (m := cv2.moments(bitmap.astype(np.uint8)))["m00"]:
                assert row[:2] == pytest.approx(np.array([m["m10"], m["m01"]]) / m["m00"] + 0.5)
                spread = complex(m["mu20"] - m["mu02"], -2 * m["mu11"])
                assert abs(spread) * np.exp(2j * np.radians(row[2])) == pytest.approx(
                    spread, abs=0.01
                )
    rising = rle.encode(rle.from_bitmap(np.eye(5, dtype=bool)[::-1]), 5, 5)
    assert parse([rising], 5, 5).centroids_and_orientations().tolist() == [[2.5, 2.5, 45]]


def test_a_malformed_mask_never_reaches_native_code(monkeypatch):
    monkeypatch.setattr(coco, "frPyObjects", None)
    monkeypatch.setattr(coco, "_mask", None)
    for mask in ({"size": [2, 3], "counts": "7"}, {"size": [2, 3], "counts": [9]}, [[0, 1e9] * 3]):
        with pytest.raises(FaultyMask):
            parse([mask], 2, 3)


@pytest.mark.parametrize("height", [1, 49, 1080, limits.SIDE - 1])
def test_boxes_are_exact_in_the_last_frame_of_the_longest_video(height):
    width, last = limits.SIDE, limits.FRAMES - 1
    bounds = np.append(np.zeros(limits.FRAMES, np.int64), 2 * width)
    columns = last * width + np.arange(width)
    for row in (0, height - 1):
        starts = columns * height + row
        volume = Volume(np.column_stack([starts, starts + 1]).ravel(), bounds, height, width)
        assert volume.boxes().T.tolist() == [[columns[0], row, columns[-1] + 1, row + 1]]


def test_single_masks_and_their_boxes_in_a_window_against_opencv():
    rng = np.random.default_rng(4)
    for _ in range(40):
        bitmaps, masks = random_track(rng, 5, *(size := rng.integers(2, 30, 2).tolist()))
        volume, (y, x) = parse(masks, *size), rng.integers(size)
        height, width = rng.integers(1, np.subtract(size, (y, x)), endpoint=True)
        window = np.zeros(size, np.uint8)
        window[y : y + height, x : x + width] = 1
        boxes = [list(cv2.boundingRect(window * bitmap)) for bitmap in bitmaps]
        assert volume.boxes_within(x, y, width, height).tolist() == boxes
        assert np.array_equal([rle.to_bitmap(x, *size) for x in volume.split()], bitmaps)


def test_masks_measure_the_same_in_parts_as_one_by_one(monkeypatch):
    monkeypatch.setattr(video_tracks, "_LETTERS_AT_ONCE", 100)
    bitmaps, _ = random_track(np.random.default_rng(3), 30, 20, 24)
    texts = [rle.encode(rle.from_bitmap(x), 20, 24)["counts"] for x in bitmaps]
    singly = [video_tracks.measure_masks([text], (20, 24))[0] for text in texts]
    np.testing.assert_array_equal(video_tracks.measure_masks(texts, (20, 24)), singly)
