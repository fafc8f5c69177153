from itertools import product

import cv2
import numpy as np
import pytest
import torch

from mmvis import MmvisError
from mmvis.base.prefetch import prefetch
from mmvis.checkpoint.start import start_model
from mmvis.data.batch import collate
from mmvis.data.views import View
from mmvis.masks import rle
from mmvis.model.rcnn.rois import Rois
from mmvis.model.rcnn.sampling import Assignment
from tests.support import edit_json, pairs_of, read_json, tiny_config, write_json


def test_an_epoch_has_every_frame_once_in_its_own_order(shapes):
    pairs = pairs_of(tiny_config(shapes))
    assert sorted(pairs.plan(0).flat) == sorted(pairs.plan(1).flat) == list(range(24))
    assert not np.array_equal(pairs.plan(0), pairs.plan(1))


def test_batches_do_not_mix_orientations_and_are_filled_by_repeats(own_shapes):
    pairs = pairs_of(tiny_config(own_shapes, {"data.imgs_per_gpu": 5}))
    parts = np.arange(21), np.arange(21, 24)
    pairs.groups = [pairs.groups[0]._replace(frames=frames) for frames in parts]
    plan = pairs.plan(3)
    assert plan.shape == (6, 5)
    assert set(plan.flat) == set(range(24))
    assert all((batch < 21).all() or (batch >= 21).all() for batch in plan)


def test_a_batch_depends_on_its_seed_and_place_alone(shapes):
    one, other = pairs_of(tiny_config(shapes)), pairs_of(tiny_config(shapes))
    other.load(0, 0)
    torch.testing.assert_close(collate(one.load(2, 3), 32), collate(other.load(2, 3), 32))
    reseeded = pairs_of(tiny_config(shapes, {"seed": 1}))
    assert not torch.equal(
        collate(one.load(2, 3), 32).boxes, collate(reseeded.load(2, 3), 32).boxes
    )


def test_frames_boxes_masks_and_matches_stay_aligned(own_shapes):
    def hide_and_crowd(data):
        data["annotations"][0]["iscrowd"] = 1
        for track in data["annotations"][1::2]:
            for name in ("segmentations", "bboxes", "areas"):
                track[name][1::2] = [None] * 4

    def colour(image, box):
        x, y = ((box[:2] + box[2:]) / 2).astype(int)
        return image[y, x].astype(int)

    edit_json(own_shapes / "train.json", hide_and_crowd)
    pairs = pairs_of(tiny_config(own_shapes))
    drawn = [pair for index in range(len(pairs)) for pair in pairs.load(0, index)]
    assert {pair.view.mirrored for pair in drawn} == {False, True}
    assert {0, 1, 2} <= {match for pair in drawn for match in pair.matches}
    for pair in drawn:
        assert not np.array_equal(pair.key, pair.reference)
        for box, mask, match in zip(pair.boxes, pair.masks, pair.matches, strict=True):
            bitmap = rle.to_bitmap(mask, 128, 128)[:, :: -1 if pair.view.mirrored else 1]
            rows, columns = bitmap.nonzero()
            assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            if match:  # Objects differ in colour.
                there = colour(pair.reference, pair.reference_boxes[match - 1])
                assert np.abs(np.median(pair.key[bitmap], 0) - there).max() < 50


def test_boxes_scale_as_the_geometry_says():
    box = np.array([[10.0, 20, 31, 41]])
    plain = View((0, 0, 200, 100), (100, 50))
    assert plain.boxes(box, 0.5).tolist() == [[5, 10, 21, 31]]
    assert plain._replace(mirrored=True).boxes(box, 0.5).tolist() == [[79, 10, 95, 31]]
    assert View((0, 0, 200, 50), (100, 25)).boxes(box, None).tolist() == [[5, 10, 20.5, 25]]


@pytest.mark.parametrize("seed", range(2))
def test_crops_and_turns_keep_pixels_boxes_masks_and_ids_together(own_shapes, seed):
    """Each frame is painted with its objects' numbers, so the pixels tell what the labels must."""
    data = read_json(own_shapes / "train.json")
    for video in data["videos"]:
        video["height"], video["file_names"] = 96, [n[:-3] + "png" for n in video["file_names"]]
        tracks = [track for track in data["annotations"] if track["video_id"] == video["id"]]
        for frame, name in enumerate(video["file_names"]):
            image = np.zeros((96, 128), np.uint8)
            for number, track in enumerate(tracks):
                mask = rle.to_bitmap(rle.decode(track["segmentations"][frame]), 128, 128)[16:-16]
                track["segmentations"][frame] = rle.encode(rle.from_bitmap(mask), 96, 128)
                track.update(category_id=number + 1, bboxes=None, areas=None)
                image[mask] = 80 * (number + 1)
            cv2.imwrite(str(own_shapes / "train/JPEGImages" / name), image)
    write_json(own_shapes / "train.json", data)
    changes = {"least_crop": 0.3, "overhead": True, "img_scale": (640, 640)}
    config = tiny_config(
        own_shapes, {"data.train": changes, "seed": seed, "model.geometry": "mmdetection"}
    )
    pairs, head = pairs_of(config, inclusive=False), start_model(config, "abc", None).mask_head
    drawn = [pair for index in range(len(pairs)) for pair in pairs.load(0, index)]
    assert len({pair.view[2:5] for pair in drawn}) >= 6
    assert any(0 in pair.matches for pair in drawn) and any(not pair.labels for pair in drawn)

    def painted(image, label):
        level = (image[..., 0] == 80 * (label + 1)).astype(np.uint8)
        return cv2.erode(level, np.ones((2, 2), np.uint8)) > 0  # less the edges' blends

    for pair in drawn:
        batch, slack = collate([pair], 32), 1.5 * 640 / max(pair.view.extent) + 2
        rows = torch.arange(batch.boxes.shape[1])[None]
        targets = head.targets(Rois(batch.boxes, Assignment(rows, rows, rows)), batch, 28)[0]
        for row, label in enumerate(pair.labels):
            mask, box, match = painted(pair.key, label), pair.boxes[row], pair.matches[row]
            x1, y1, x2, y2 = box.round().astype(int)
            if min(x2 - x1, y2 - y1) > 8 * slack:
                cut = cv2.resize(mask[y1:y2, x1:x2].astype(np.uint8), (28, 28))
                assert (cut == targets[row].numpy()).mean() > 0.85
                assert mask[y1:y2, x1:x2].sum() > 0.97 * mask.sum()
            there = painted(pair.reference, label)
            x1, y1, x2, y2 = pair.reference_boxes[match - 1].astype(int) if match else (0,) * 4
            there[y1 : y2 + 1, x1 : x2 + 1] = False
            assert there.sum() < 20 * slack**2


def test_colour_jitter_is_shared_by_a_pair(shapes):
    plain = pairs_of(tiny_config(shapes)).load(0, 0)
    tinted = pairs_of(tiny_config(shapes, {"data.train.colour_jitter": 0.4})).load(0, 0)
    for before, after in zip(plain, tinted, strict=True):
        assert np.array_equal(before.boxes, after.boxes) and not np.array_equal(
            before.key, after.key
        )
        assert np.array_equal(cv2.transform(before.reference, after.view.tint), after.reference)


def test_scale_ranges_and_reference_jitter(shapes):
    def boxes(options):
        return pairs_of(tiny_config(shapes, options)).load(0, 0)[0].reference_boxes

    plain, jittered = boxes({}), boxes({"data.train.aug_ref_bbox_param": (0.1, 0.1)})
    assert 0 < np.abs(plain - jittered).max() < 0.15 * 50
    pairs = pairs_of(tiny_config(shapes, {"data.train.img_scale": [(200, 100), (200, 150)]}))
    sizes = {len(pair.key) for index in range(6) for pair in pairs.load(0, index)}
    assert len(sizes) > 5 and min(sizes) >= 100 and max(sizes) <= 150


def test_a_video_with_one_labelled_frame_pairs_with_itself(own_shapes):
    def keep_first(data):
        for track in data["annotations"]:
            track["segmentations"][1:] = [None] * 7

    edit_json(own_shapes / "train.json", keep_first)
    for pair in pairs_of(tiny_config(own_shapes)).load(0, 0):
        assert np.array_equal(pair.key, pair.reference)
        assert pair.matches == list(range(1, len(pair.boxes) + 1))


def test_several_files_share_classes_by_name(own_shapes):
    data = read_json(own_shapes / "valid.json")
    data["categories"] = [
        {"id": 3, "name": "star"},
        {"id": 2, "name": "disc"},
        {"id": 1, "name": "square"},
    ]
    write_json(own_shapes / "valid.json", data)
    files = [str(own_shapes / name) for name in ("train.json", "valid.json")]
    roots = [str(own_shapes / name / "JPEGImages") for name in ("train", "valid")]
    pairs = pairs_of(tiny_config(options={"data.train": {"ann_file": files, "img_prefix": roots}}))
    assert pairs.classes == ["disc", "square", "triangle", "star"]
    clip = pairs.keys[-1][0]
    assert clip.labels == [{1: 1, 2: 0, 3: 3}[track.category_id] for track in clip.tracks]


def test_an_undecodable_frame_is_named_and_replaced(own_shapes, caplog):
    (own_shapes / "train/JPEGImages/0002/00003.jpg").write_bytes(b"junk")
    pairs = pairs_of(tiny_config(own_shapes))
    assert [len(pairs.load(0, index)) for index in range(6)] == [4] * 6
    assert caplog.text.count("0002/00003.jpg") == 1


def test_threads_draw_what_one_does_also_around_a_bad_frame(own_shapes):
    (own_shapes / "train/JPEGImages/0002/00003.jpg").write_bytes(b"junk")
    pairs = pairs_of(tiny_config(own_shapes, {"data.train.least_crop": 0.5}))
    places = list(product(range(4), range(len(pairs))))

    def load(place):
        return collate(pairs.load(*place), 32)

    torch.testing.assert_close(list(prefetch(load, places, 8)), list(map(load, places)))


def test_a_file_of_crowds_alone_is_explained(own_shapes):
    edit_json(
        own_shapes / "train.json",
        lambda data: [track.update(iscrowd=1) for track in data["annotations"]],
    )
    with pytest.raises(MmvisError, match="every object has iscrowd = 1"):
        pairs_of(tiny_config(own_shapes))
