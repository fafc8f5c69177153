"""Pairs and clips from pictures. Each object is painted into a colour channel of its own."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from mmvis import MmvisError, load_config
from mmvis.config.geometry import ORIGINAL
from mmvis.config.schema import PicturesConfig
from mmvis.data.motion import Motion, draw_motions
from mmvis.masks import rle
from mmvis.masks.volumes import Volume
from mmvis.training.setup import new_sampler, open_data
from tests.support import TINY, TINY_QUERIES, read_json, write_json

WIDTH, HEIGHT = 96, 64
OUTLINES = [[2, 3, 30, 8, 12, 40], [50, 30, 96, 30, 96, 64, 70, 50], [40, 5, 52, 5, 52, 15, 40, 15]]


def write_pictures(folder, names=("a", "b", "c"), count=4):
    masks = coco.decode(coco.frPyObjects(OUTLINES, HEIGHT, WIDTH))
    images, annotations = [], []
    for id_ in range(count):
        picture = Image.fromarray(masks[..., ::-1] * 255)
        picture.save(folder / f"{id_}.png", dpi=(72 + id_, 72))  # Equal files would be copies.
        images.append({"id": id_, "file_name": f"{id_}.png", "width": WIDTH, "height": HEIGHT})
        for n, outline in enumerate(OUTLINES[: 3 if id_ else 1]):
            record = {"id": len(annotations), "image_id": id_, "category_id": n}
            annotations.append(record | {"segmentation": [outline]})
    categories = [{"id": id_, "name": name} for id_, name in enumerate(names)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return str(write_json(folder / "coco.json", content))


def sampler_of(base, options, root="none"):
    options = {f"data.train.{key}": value for key, value in options.items()}
    config = load_config(base, {"data_root": root, **options})
    sampler = new_sampler(open_data(config, False)[0], config.data, 0, ORIGINAL)
    sampler.inclusive = False
    return sampler


def alone(tmp_path):
    motion = {"pictures.shift": 0.4, "pictures.zoom": 0.5, "pictures.degrees": 60}
    files = {"ann_file": write_pictures(tmp_path), "img_prefix": ""}
    return files | motion | {"img_scale": (WIDTH, HEIGHT), "flip_ratio": 0}


def painted(image, label):
    """Where the channel is surely the object's, and where it may be. The border is grey."""
    excess = image[..., label].astype(int) - image.min(2)
    return (excess > 135) & (image.min(2) == 0), image[..., label] > 120


def warped(motion, bitmaps):
    size = bitmaps.shape[1:]
    moved = motion.masks(Volume.join([*map(rle.from_bitmap, bitmaps)], *size))
    return [rle.to_bitmap(mask, *size) for mask in moved.split()]


@pytest.mark.parametrize("seed", range(5))
def test_masks_move_as_their_pixels_do(seed):
    rng = np.random.default_rng(seed)
    bitmaps = np.zeros((4, HEIGHT, WIDTH), bool)
    bitmaps[3] = True  # and the second stays empty
    for bitmap in bitmaps[::2]:
        (y, x), part = rng.integers(40, size=2), rng.random((6, 14)) < 0.6
        bitmap[y : y + 24, x : x + 56] = part.repeat(4, 0).repeat(4, 1)
    settings, pad = PicturesConfig(shift=0.5, zoom=1, degrees=180), np.zeros((HEIGHT, WIDTH, 3))
    for motion in draw_motions((WIDTH, HEIGHT), settings, 8, rng):
        for bitmap, moved in zip(bitmaps, warped(motion, bitmaps), strict=True):
            white, black = (
                motion.pixels(np.uint8(pad + x), (0, 0, WIDTH, HEIGHT))
                for x in (255 * bitmap[..., None], 0)
            )
            levels = white[..., 0].astype(int) - black[..., 0]
            assert (moved == (levels > 127))[abs(levels - 127.5) > 8].all()  # but for ties
        assert warped(motion, bitmaps[:0]) == []


def test_a_quarter_turn_is_exact():
    bitmap = np.random.default_rng(0).random((9, 9)) < 0.5
    motion = Motion(np.array([[0.0, 1, 0], [-1, 0, 8]]))
    assert (warped(motion, bitmap[None])[0] == np.rot90(bitmap)).all()
    window = motion.pixels(bitmap.astype(np.uint8), (2, 1, 4, 6))
    assert (window == np.rot90(bitmap)[1:7, 2:6]).all()


def test_clips_show_their_masks(tmp_path):
    sampler, absent = sampler_of(TINY_QUERIES, alone(tmp_path) | {"clips.frames": 4}), 0
    for clip in (clip for epoch in range(5) for clip in sampler.load(epoch, 0)):
        assert len({frame.tobytes() for frame in clip.frames}) == 4
        for image, masks in zip(clip.frames, clip.masks, strict=True):
            for row, label in enumerate(clip.labels):
                mask = rle.to_bitmap(masks.get(row, rle.EMPTY), HEIGHT, WIDTH)
                sure, possible = painted(image, label)
                assert (sure <= mask).all() and (mask <= possible).all()
                absent += row not in masks
    assert absent


def test_pairs_have_their_boxes(tmp_path):
    sampler, gone = sampler_of(TINY, alone(tmp_path) | {"aug_ref_bbox_param": None}), 0
    for pair in (pair for epoch in range(8) for pair in sampler.load(epoch, 0)):
        assert not np.array_equal(pair.key, pair.reference)
        for label, mask, match in zip(pair.labels, pair.masks, pair.matches, strict=True):
            assert (rle.to_bitmap(mask, HEIGHT, WIDTH) == (pair.key[..., label] == 255)).all()
            sure, _ = painted(pair.reference, label)
            x1, y1, x2, y2 = pair.reference_boxes[match - 1].astype(int) if match else (0, 0, 0, 0)
            assert sure[y1:y2, x1:x2].sum() == sure.sum()
            some = pair.reference[..., label] > pair.reference.min(2)
            if inside := some[y1:y2, x1:x2].size and some[y1:y2, x1:x2].tolist():
                assert all(map(np.any, (inside[0], inside[-1], *np.transpose(inside)[[0, -1]])))
            gone += not match
    assert gone


@pytest.mark.parametrize("base", [TINY, TINY_QUERIES])
def test_the_share_holds_and_epochs_draw_other_pictures(shapes, tmp_path, base):
    options = {"pictures.ann_file": write_pictures(tmp_path, count=60), "pictures.share": 0.2}
    mixed, plain = sampler_of(base, options, shapes), sampler_of(base, {}, shapes)
    first, second = ({*mixed.plan(epoch).ravel().tolist()} for epoch in (0, 1))
    frames = {*range(len(plain.keys))}
    assert frames < first != second > frames and len(mixed.plan(1)) == len(mixed)
    assert len(first - frames) / len(first) == 0.2


def test_classes_are_joined_by_name(shapes, tmp_path):
    theirs = sampler_of(TINY, {}, shapes).classes
    options = {"pictures.ann_file": write_pictures(tmp_path, ("new", theirs[-1].upper(), "other"))}
    assert sampler_of(TINY, options, shapes).classes == [*theirs, "new", "other"]
    sampler = sampler_of(TINY, options | {"pictures.add_classes": False}, shapes)
    labels = [source.labels for source, _ in sampler.keys if source.video.picture]
    assert sampler.classes == theirs and labels == [[len(theirs) - 1]] * 3
    write_pictures(tmp_path)
    with pytest.raises(MmvisError, match="none of the videos' classes"):
        sampler_of(TINY, options | {"pictures.add_classes": False}, shapes)


@pytest.mark.parametrize("base", [TINY, TINY_QUERIES])
def test_finetune_takes_pictures(mmvis, shapes, tmp_path, base):
    pictures, flags = write_pictures(tmp_path, count=5), ("--config", base, "--steps", 2)
    flags += ("--load_from", "none")
    assert mmvis("split", pictures, "--out", tmp_path / "split")[0] == 0
    status, out, log = mmvis("finetune", tmp_path / "split", *flags, "--work_dir", tmp_path / "a")
    assert status == 0 and "Average Precision" in out, log
    flags += ("--picture-share", 0.5, "--work_dir", tmp_path / "b", "--dry-run")
    assert "needs both videos and pictures" in mmvis("finetune", shapes, *flags)[2]
    assert mmvis("finetune", shapes, *flags, "--pictures", pictures)[0] == 0
    stored = json.dumps(read_json(tmp_path / "b/finetune.json")["data"]["train"]["pictures"])
    assert pictures in stored and '"share": 0.5' in stored
