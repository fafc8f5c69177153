import numpy as np
import pytest
import torch

from mmvis import MmvisError, rle
from mmvis.data.batch import collate
from mmvis.data.pairs import place_boxes
from tests.support import pairs_of, read_json, tiny_config, write_json


def edit(root, change):
    data = read_json(root / "train.json")
    change(data)
    write_json(root / "train.json", data)


def test_an_epoch_has_every_frame_once_in_its_own_order(shapes):
    pairs = pairs_of(tiny_config(shapes))
    assert sorted(pairs.plan(0).flat) == sorted(pairs.plan(1).flat) == list(range(24))
    assert not np.array_equal(pairs.plan(0), pairs.plan(1))


def test_batches_do_not_mix_orientations_and_are_filled_by_repeats(own_shapes):
    pairs = pairs_of(tiny_config(own_shapes, {"data.imgs_per_gpu": 5}))
    pairs.groups = [np.arange(21), np.arange(21, 24)]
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

    edit(own_shapes, hide_and_crowd)
    pairs = pairs_of(tiny_config(own_shapes))
    drawn = [pair for index in range(len(pairs)) for pair in pairs.load(0, index)]
    assert {pair.mirrored for pair in drawn} == {False, True}
    assert {0, 1, 2} <= {match for pair in drawn for match in pair.matches}
    for pair in drawn:
        assert not np.array_equal(pair.key, pair.reference)
        for box, mask, match in zip(pair.boxes, pair.masks, pair.matches, strict=True):
            bitmap = rle.to_bitmap(mask, 128, 128)[:, :: -1 if pair.mirrored else 1]
            rows, columns = bitmap.nonzero()
            assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            if match:  # Objects differ in colour.
                there = colour(pair.reference, pair.reference_boxes[match - 1])
                assert np.abs(np.median(pair.key[bitmap], 0) - there).max() < 50


def test_boxes_scale_as_the_geometry_says():
    box = np.array([[10.0, 20, 31, 41]])
    assert place_boxes(box, 0.5, (100, 50), False, True).tolist() == [[5, 10, 21, 31]]
    assert place_boxes(box, 0.5, (100, 50), True, True).tolist() == [[79, 10, 95, 31]]
    assert place_boxes(box, 0.5, (100, 25), False, False).tolist() == [[5, 10, 20.5, 25]]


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

    edit(own_shapes, keep_first)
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


def test_a_file_of_crowds_alone_is_explained(own_shapes):
    edit(own_shapes, lambda data: [track.update(iscrowd=1) for track in data["annotations"]])
    with pytest.raises(MmvisError, match="every object has iscrowd = 1"):
        pairs_of(tiny_config(own_shapes))
