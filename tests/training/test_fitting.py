"""`finetune` fits its input size and its limits to the objects."""

import logging
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmvis import MmvisError, finetune, load_config
from mmvis.base.paths import RECORD
from mmvis.config import PLUS_CONFIG
from mmvis.config.geometry import ORIGINAL
from mmvis.labels.dataset import open_dataset
from mmvis.masks import rle
from mmvis.training.finetune_config import fit_config
from mmvis.training.recipes import RECIPES
from mmvis.training.setup import new_sampler
from tests.support import TINY, edit_json, metrics, read_json, write_json

FEW_LABELS = "videomt_small_few_labels"
each_family = pytest.mark.parametrize("base", [FEW_LABELS, PLUS_CONFIG])


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def squares(size, side, count=2, gap=1, pace=0, folder="ants"):
    """A data set of three frames, `gap` apart, between which each square moves by `pace`."""
    (frames := Path(folder, "frames/nest")).mkdir(parents=True)
    names = [f"nest/{gap * at:05d}.png" for at in range(3)]
    images, tracks = np.zeros((3, *size[::-1]), np.uint8), []
    for number in range(count):
        masks = []
        for at, image in enumerate(images):
            x, y = number % 6 * (side + 2) + pace * at, number // 6 * (side + 2)
            image[y : y + side, x : x + side] = 255
            corners = [x, y, x + side, y, x + side, y + side, x, y + side]
            masks.append(rle.encode(rle.from_polygons([corners], *image.shape), *image.shape))
        tracks.append({"id": number + 1, "video_id": 1, "category_id": 1, "segmentations": masks})
    for name, image in zip(names, images, strict=True):
        cv2.imwrite(str(frames.parent / name), image)
    video = {"id": 1, "width": size[0], "height": size[1], "file_names": names}
    content = {"videos": [video], "annotations": tracks, "categories": [{"id": 1, "name": "ant"}]}
    return write_json(Path(folder, "labels.json"), content).parent


@each_family
@pytest.mark.parametrize(
    ("size", "side", "bounds", "batch"),
    [
        ((1280, 720), 100, (640, 360), 8),  # large enough
        ((1280, 720), 48, (853, 480), 8),  # to a side of 32
        ((720, 1280), 32, (1280, 720), 4),
        ((480, 270), 6, (960, 540), 4),  # to twice the frame
        ((2560, 1440), 12, (1920, 1080), 1),  # to the most pixels
    ],
)
def test_the_input_size_follows_the_objects(base, size, side, bounds, batch):
    data = fit_config(squares(size, side), base, {}, None).data
    assert data.train.scales[1] == bounds
    assert data.test.scales == data.val.scales == [max(bounds, *load_config(base).data.test.scales)]
    assert data.train.scales[0] == pytest.approx(np.multiply(bounds, 0.7), abs=1)
    assert data.imgs_per_gpu == batch


def test_the_users_choices_come_first(mmvis):
    def sizes(*flags):
        status, out, log = mmvis("finetune", "ants", "--dry-run", *flags)
        assert status == 0, log
        data = load_config(out.strip()).data
        return data.train.scales[-1], *data.test.scales

    squares((1280, 720), 32)
    assert sizes("--size", "800") == ((800, 800),) * 2
    assert sizes("--size", "360X500", "--config", TINY) == ((500, 360),) * 2
    assert sizes("--config", TINY)[1] == load_config(TINY).data.test.scales[0]
    own = "--config", PLUS_CONFIG, "--cfg-options", "data.train.img_scale=(320,180)"
    assert sizes(*own) == ((320, 180), (640, 360))


@pytest.mark.parametrize("size", ["big", "0", "640x", "-640", "1x2x3", "99999", 640.5, (640, None)])
def test_a_bad_size_is_refused(size):
    with pytest.raises(MmvisError, match="Give a long side, as 1280"):
        finetune("ants", size=size)


@each_family
def test_there_is_room_for_every_object_and_the_log_says_so(base, caplog):
    with caplog.at_level(logging.INFO, "mmvis"):
        config = fit_config(squares((640, 360), 8, count=30), base, {}, None)
    assert config.test_cfg.detection.max_per_img == 60
    assert "input size is 1280x720" in caplog.text and "cover 16x16 pixels" in caplog.text
    assert "up to 60 objects in a frame. The fullest labelled one has 30" in caplog.text
    if base == PLUS_CONFIG:
        assert config.test_cfg.rpn.max_num == config.train_cfg.rpn_proposal.nms_post == 600
        assert config.test_cfg.rpn.nms_pre == config.train_cfg.rpn_proposal.nms_pre == 2000
        assert config.train_cfg.rpn.assigner.min_pos_iou < 16**2 / 32**2  # the smallest anchor's
    else:
        assert config.model.queries > 30


@pytest.mark.parametrize(("gap", "pace", "alone"), [(1, 60, False), (50, 5, False), (50, 60, True)])
def test_frames_that_lie_far_apart_do_not_share_a_clip(gap, pace, alone):
    config = fit_config(squares((320, 180), 40, gap=gap, pace=pace), FEW_LABELS, {}, None)
    clips = new_sampler([open_dataset(*config.data.train.sources[0])], config.data, 0, ORIGINAL)
    rng = np.random.default_rng(0)
    for source, key in clips.keys[:3]:
        files = {frame.path for frame in clips.draft(source, key, False, rng).frames}
        own = source.image_root / source.video.file_names[key]
        assert files == {own} if alone else len(files) == 2


@each_family
@pytest.mark.parametrize(
    ("frames", "shapes", "turned"),
    [
        (3, [(8, 24), (8, 20)], True),  # Six may stand by chance.
        (10, [(8, 24), (8, 20)], False),
        (10, [(24, 8), (20, 8)], False),
        (10, [(8, 24), (20, 8), (24, 8), (22, 8), (9, 9)], True),
        (101, [(8, 24), (24, 8)], False),
    ],
)
def test_few_frames_are_turned_unless_objects_keep_one_way(base, frames, shapes, turned):
    def change(content):
        content["videos"][0]["file_names"][:] = [f"nest/{at:05d}.png" for at in range(frames)]
        for track, (x, y) in zip(content["annotations"], shapes, strict=True):
            track["segmentations"] = [[[0, 0, x, 0, x, y, 0, y]]] * frames

    edit_json(squares((64, 48), 8, len(shapes)) / "labels.json", change)
    for at in range(3, frames):
        Path(f"ants/frames/nest/{at:05d}.png").hardlink_to("ants/frames/nest/00000.png")
    assert fit_config(Path("ants"), base, {}, None).data.train.overhead == turned
    chosen = {"data.train.overhead": not turned}
    assert fit_config(Path("ants"), base, chosen, None).data.train.overhead != turned


@pytest.mark.parametrize(("side", "warned"), [(3, True), (5, False)])
def test_check_warns_of_objects_that_are_too_small_even_when_enlarged(mmvis, side, warned):
    status, _, log = mmvis("check", squares((640, 360), side))
    assert status == 0
    assert ("2 of 2 objects are too small to be seen: 1 of nest, 2 of nest" in log) == warned
    assert ("too small" in mmvis("finetune", "ants", "--dry-run")[2]) == warned


def test_a_run_goes_on_as_it_began_and_a_second_round_is_fitted(mmvis, monkeypatch):
    def run(start, *flags):
        return mmvis("finetune", "ants", "--load-from", start, "--steps", 3, *flags)

    squares((96, 96), 10, count=7)
    small = "--cfg-options", "data.imgs_per_gpu=1", "data.workers_per_gpu=0"
    assert (
        mmvis("finetune", "ants", "--config", TINY, "--steps", 1, "--work-dir", "a", *small)[0] == 0
    )
    with monkeypatch.context() as patch:  # as release 0.1.0 did
        patch.setattr("mmvis.training.finetune_config.size_settings", lambda *_: {})
        patch.setitem(RECIPES, "MaskRCNN", RECIPES["MaskRCNN"]._replace(make_room=lambda *_: {}))
        assert run("a/latest.pth", "--steps", 1)[0] == 0
    assert run("a/latest.pth", "--steps", 2)[0] == 0 and len(metrics("work_dirs/ants")) == 2
    old = load_config("work_dirs/ants/finetune.json").data.test.img_scale
    assert old == (128, 128)

    edit_json(Path("ants/labels.json"), lambda content: content["annotations"].pop())
    assert "For a second round" in run("a/latest.pth", "--steps", 2)[2]
    monkeypatch.setattr("mmvis.training.log._STEPS_TIMED", 1)
    status, _, log = run("work_dirs/ants/latest.pth")
    assert status == 0 and "The other 1 step will take under a minute on this machine" in log
    assert len(metrics("work_dirs/ants_round2")) == 3
    again = run("work_dirs/ants_round2/latest.pth", "--dry-run")[1].strip()
    assert again == "work_dirs/ants_round3/finetune.json"

    for flags, size in ((), [192, 192]), (("--size", 96), [96, 96]):
        track = "track", "work_dirs/ants_round2/latest.pth", "ants/frames/nest", "--no-overlay"
        assert mmvis(*track, "--restart", *flags)[0] == 0
        used = read_json(Path("nest_tracks", RECORD))["settings"]["config"]
        assert used["data"]["test"]["img_scale"] == size
        assert used["test_cfg"]["rcnn"]["max_per_img"] == 12
