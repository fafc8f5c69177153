"""Crops and pasted contacts keep pixels, masks, boxes and matches in agreement."""

import os
import shutil
from itertools import product

import cv2
import numpy as np
import pytest
import torch

from mmvis import load_config
from mmvis.config import SMALL_CONFIG
from mmvis.data.samples import _draw, _to_sample
from mmvis.data.side_loading import processes_for, side_loading
from mmvis.data.views import View
from mmvis.masks import rle
from tests.support import pairs_of, write_json

SIZE, AREA = (400, 300), np.pi * 20 * 8


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    """Four frames, each with two black ellipses that lie far apart on white."""
    root, masks = tmp_path_factory.mktemp("apart"), np.zeros((2, 4, *SIZE[::-1]), np.uint8)
    (root / "frames/tank").mkdir(parents=True)
    for animal, time in np.ndindex(2, 4):
        body = (80 + 240 * animal, 70 + 50 * time), (40, 16), 40 * time + 70 * animal
        cv2.ellipse(masks[animal, time], body, 1, cv2.FILLED)
    for time in range(4):
        cv2.imwrite(str(root / f"frames/tank/{time}.png"), 255 - 255 * masks[:, time].max(0))
    names = [f"tank/{time}.png" for time in range(4)]
    outlines = [[rle.encode(rle.from_bitmap(x > 0), *x.shape) for x in one] for one in masks]
    content = {
        "videos": [{"id": 1, "width": SIZE[0], "height": SIZE[1], "file_names": names}],
        "annotations": [
            {"id": id_, "video_id": 1, "category_id": 1, "segmentations": each}
            for id_, each in enumerate(outlines, 1)
        ],
        "categories": [{"id": 1, "name": "fish"}],
    }
    return write_json(root / "labels.json", content)


def sampler(labels, batch=8, **settings):
    plain = {"ann_file": str(labels), "img_prefix": "", "img_scale": SIZE, "colour_jitter": 0}
    options = {"data.train": plain | settings, "data.imgs_per_gpu": batch}
    return pairs_of(load_config(SMALL_CONFIG, options), inclusive=False)


def drawn(labels, **settings):
    pairs = sampler(labels, **settings)
    for pair in (pair for epoch in range(12) for pair in pairs.load(epoch, 0)):
        yield pair, _to_sample(pair).masks


@pytest.mark.parametrize("size", [(17, 11), (23, 19), (50, 37)])
def test_masks_are_drawn_as_opencv_resizes_them(size):
    bitmaps = np.random.default_rng(0).random((4, 30, 40)) < 0.5
    bitmaps[1, :, :12] = bitmaps[1, :, 20:] = bitmaps[2, :, 3:] = bitmaps[3] = False
    for turns in product([False, True], repeat=3):
        view, found = View((5, 7, 23, 19), size, *turns), np.zeros((4, *size[::-1]), bool)
        _draw(found, enumerate(map(rle.from_bitmap, bitmaps)), (40, 30), view)
        unscaled = view._replace(size=view.extent, mirrored=False)
        for mask, bitmap in zip(found, bitmaps.view(np.uint8), strict=True):
            resized = cv2.resize(unscaled.pixels(bitmap), size, interpolation=cv2.INTER_NEAREST)
            assert np.array_equal(mask, resized[:, ::-1] if view.mirrored else resized)


def test_most_crops_show_the_same_object_in_both_frames_and_some_the_background(labels):
    pairs = [pair for pair, _ in drawn(labels, contacts=0, overhead=True)]
    assert all(x.key.shape == x.reference.shape for x in pairs)
    shapes = np.array([x.key.shape for x in pairs])
    assert shapes.max(0).tolist() == [128, 128, 3] and (shapes >= (96, 96, 3)).all()
    assert 0.7 < np.mean([x.matches == [1] for x in pairs]) < 0.95
    assert any(not x.labels for x in pairs)


def test_some_crops_leave_padding_to_their_right_and_below_as_whole_frames_do(labels):
    pairs = sampler(labels)
    batches = [pairs.collate(pairs.load(epoch, 0)) for epoch in range(12)]
    assert {batch.images.shape[-3:] for batch in batches} == {(128, 128, 3)}
    padding = 128 - torch.cat([batch.sizes for batch in batches]).numpy()
    assert 0.15 < (padding > 0).all(1).mean() < 0.45
    assert (padding.min(0) == 0).all() and (padding.max(0) >= 28).all()


@pytest.mark.parametrize("crop_side", [None, 128])
@pytest.mark.parametrize("overhead", [False, True])
def test_the_labels_are_those_of_the_pixels(labels, crop_side, overhead):
    for pair, masks in drawn(labels, crop_side=crop_side, overhead=overhead):
        is_dark = pair.key[..., 0] < 128
        assert (is_dark ^ masks.any(0)).sum() <= 0.1 * AREA * len(masks)
        for mask, box in zip(masks, pair.boxes, strict=True):
            rows, columns = mask.nonzero()
            true = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            np.testing.assert_allclose(box, true, atol=1)
        unboxed = pair.reference[..., 0] < 100
        for x1, y1, x2, y2 in pair.reference_boxes.round().astype(int):
            assert pair.reference[y1:y2, x1:x2].min() < 200
            unboxed[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = False
        assert not unboxed.any()
        matches = [row for row in pair.matches if row]
        assert len({*matches}) == len(matches) and max([0, *matches]) <= len(pair.reference_boxes)


@pytest.mark.parametrize("overhead", [False, True])
def test_copies_touch_and_hidden_parts_stay_only_when_seen_from_above(labels, overhead):
    touching, overlaps = [], []
    for _, masks in drawn(labels, crop_side=None, overhead=overhead):
        parts = cv2.connectedComponents(masks.any(0).astype(np.uint8))[0] - 1
        touching.append(parts < len(masks))
        overlaps.append((masks.sum(0) > 1).sum() / AREA)
    assert 0.6 < np.mean(touching) < 0.9
    assert max(overlaps) > 0.3 if overhead else max(overlaps) == 0


def assert_same_batch(*batches):
    """The canvas's padding holds anything, as the network never reads it."""
    for batch in batches:
        for image, (width, height) in zip(batch.images, batch.sizes.repeat(2, 1), strict=True):
            image[height:] = image[:, width:] = 0
    torch.testing.assert_close(*batches, rtol=0, atol=0)


def test_a_batch_does_not_depend_on_those_before_it(labels):
    one, other = sampler(labels, overhead=True), sampler(labels, overhead=True)
    other.load(0, 0)
    assert_same_batch(one.collate(one.load(3, 0)), other.collate(other.load(3, 0)))


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs Linux")
def test_a_side_process_loads_the_same_batches_and_leaves_bad_frames_to_its_parent(
    labels, tmp_path, monkeypatch
):
    root = shutil.copytree(labels.parent, tmp_path / "copy")
    (root / "frames/tank/3.png").write_bytes(b"no picture")
    one, other = (sampler(root / labels.name, batch=1, overhead=True) for _ in range(2))
    here, load_here = [], other.load
    monkeypatch.setattr(other, "load", lambda *job: here.append(job) or load_here(*job))
    with side_loading(other, 1, None) as load:
        for job in product(range(3), range(len(one)), [False]):
            assert_same_batch(load(*job), one.collate(one.load(*job)))
    assert 1 < len(here) < 3 * len(one) and other.bad_frames.paths == one.bad_frames.paths


def test_only_slow_loading_gets_processes(labels):
    assert [processes_for(sampler(labels), cores) for cores in (1, 3, 16)] == [0, 2, 12]
    (large := sampler(labels)).kept_bytes = 2**29
    assert processes_for(large, 16) == 4
    assert processes_for(sampler(labels, contacts=0), 16) == 0
