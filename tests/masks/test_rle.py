import json

import numpy as np
import pytest
from pycocotools import mask as coco

from mmvis.masks import rle


def bitmaps():
    rng = np.random.default_rng(0)
    yield from (np.zeros((3, 4), bool), np.ones((3, 4), bool), np.ones((1, 1), bool))
    for _ in range(60):
        block = rng.choice([1, 3, 90])
        coarse = rng.random(rng.integers(1, 12, 2)) < rng.random()
        yield coarse.repeat(block, 0).repeat(block, 1)


def parse(mask, height=2, width=3):
    return rle.parse(json.dumps(mask).encode(), height, width)


def test_against_pycocotools():
    for bitmap in bitmaps():
        theirs = coco.encode(np.asfortranarray(bitmap, np.uint8))
        boundaries = rle.from_bitmap(bitmap)
        encoded = rle.encode(boundaries, *bitmap.shape)
        assert encoded["counts"] == theirs["counts"].decode()
        assert np.array_equal(rle.to_bitmap(rle.decode(encoded), *bitmap.shape), bitmap)
        assert rle.area(boundaries) == bitmap.sum()
        assert list(rle.bounding_box(boundaries, len(bitmap))) == coco.toBbox(theirs).tolist()


def test_the_masks_of_an_id_map():
    rng = np.random.default_rng(1)
    for bitmap in bitmaps():
        y, x = rng.integers(bitmap.shape)
        h, w = rng.integers(1, np.subtract(bitmap.shape, (y, x)), endpoint=True)
        ids = bitmap.astype(int)
        ids[y : y + h, x : x + w] *= 2
        masks = {n: boundaries.tolist() for n, boundaries in rle.from_ids(ids).items()}
        assert masks == {n: rle.from_bitmap(ids == n).tolist() for n in (1, 2) if n in ids}


@pytest.mark.parametrize("counts", [[2, 3, 1], "231", [2, 1, 0, 2, 1], [2.0, "3", 1]])
def test_the_forms_of_one_mask(counts):
    boundaries = parse({"size": [2, 3], "counts": counts})
    assert rle.to_bitmap(boundaries, 2, 3).tolist() == [[0, 1, 1], [0, 1, 0]]


def test_polygons_are_united_and_parts_without_area_dropped():
    boundaries = parse([[0, 0, 4, 0, 4, 4, 0, 4], [1, 1, 9, 9], [2, 2, 6, 2, 6, 6, 2, 6]], 10, 10)
    assert rle.area(boundaries) == 16 + 16 - 4


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        ({"size": [3, 2], "counts": [6]}, "the mask is 2x3, but the video is 3x2"),
        ({"size": [2, 3], "counts": [2, 3]}, "do not add up"),
        ({"size": [2, 3], "counts": []}, "do not add up"),
        ({"size": [2, 3], "counts": "7O"}, "do not add up"),
        ({"size": [2, 3], "counts": [7, -1]}, "neither RLE"),
        ({"size": [2, 3], "counts": "2 é"}, "not a COCO"),
        ({"size": [2, 3], "counts": "o" * 20 + "0"}, "longer than any frame"),
        ([[0, 0, 1e9, 0, 1, 1]], "near the frame"),
        ([[0, 0, 1, 0, 1, 1, 2]], "x, y pairs"),
        ("mask", "neither RLE"),
    ],
)
def test_malformed_masks(mask, cause):
    for read in (rle.parse, rle.is_empty):
        with pytest.raises(ValueError, match=cause):
            read(json.dumps(mask).encode(), 2, 3)
