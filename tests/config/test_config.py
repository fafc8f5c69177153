import gc
import re
from pathlib import Path

import msgspec
import pytest

from benchmarks.recipes import options_of
from mmvis import MmvisError, load_config
from mmvis.base.paths import CONFIGS
from mmvis.config import PLUS_CONFIG, with_options
from mmvis.config.compare import differences
from mmvis.config.loader import parse_option
from tests.support import DEFAULT


def write(path, text, encoding="utf-8"):
    path.write_text(text, encoding)
    return path


def test_shipped_configs_load_by_name_and_have_their_own_work_dir():
    work_dirs = {path.stem: load_config(path.stem).work_dir for path in CONFIGS.glob("*.py")}
    assert work_dirs and work_dirs == {name: f"work_dirs/{name}" for name in work_dirs}
    gc.collect()  # Some unions of constrained types crash msgspec's collector hook.


@pytest.mark.parametrize("name", [DEFAULT, PLUS_CONFIG])
def test_a_config_encodes_alike_whether_its_defaults_are_stated_or_not(name, tmp_path):
    stated = msgspec.json.encode(load_config(name))  # Kept detections are known by such text.
    assert msgspec.json.encode(load_config(write(tmp_path / "a.json", stated.decode()))) == stated


def test_the_ablations_groups_add_up_to_the_plus_recipe():
    assert load_config(DEFAULT, options_of("plus") | {"work_dir": "w"}) == load_config(
        PLUS_CONFIG, {"work_dir": "w"}
    )


def test_a_file_of_the_original_means_what_the_default_config_means(tmp_path):
    text = Path(__file__).with_name("original_style.txt").read_text()
    theirs, ours = load_config(write(tmp_path / "theirs.py", text)), load_config(DEFAULT)
    changed = differences(msgspec.to_builtins(ours), theirs)
    stated = {key for key, line in changed.items() if "None" not in line}  # not merely left out
    assert stated == {"work_dir", "load_from"}
    assert theirs.test_cfg.rpn == ours.train_cfg.rpn_proposal


def test_bases_merge_and_delete(tmp_path):
    write(tmp_path / "a.py", f"_base_ = '{DEFAULT}'\noptimizer = dict(lr=0.1)\nwork_dir = 'a'")
    child = "_base_ = ['a.py']\nlr_config = dict(_delete_=True, step=3)"
    config = load_config(write(tmp_path / "b.py", child))
    assert (config.optimizer.lr, config.optimizer.momentum) == (0.1, 0.9)
    assert (config.lr_config.step, config.lr_config.warmup) == (3, None)
    assert config.work_dir == "work_dirs/b"


def test_shared_names_reach_the_splits():
    options = {
        "data.test.ann_file": "own.json",
        "data_root": "/sets/a b",
        "img_norm_cfg.to_rgb": False,
    }
    data = load_config(DEFAULT, options).data
    assert data.train.img_prefix == "/sets/a b/train/JPEGImages"
    assert data.val.ann_file == "/sets/a b/annotations/instances_val_sub.json"
    assert data.test.ann_file == "own.json"
    assert not data.train.img_norm_cfg.to_rgb


def test_a_shared_name_is_never_ignored_in_a_stored_config():
    stored = msgspec.to_builtins(load_config(DEFAULT))
    config = with_options(stored, {"img_norm_cfg.to_rgb": False}, "stored")
    assert not config.data.train.img_norm_cfg.to_rgb
    with pytest.raises(MmvisError, match="data_root=other would change nothing"):
        with_options(stored, {"data_root": "other"}, "stored")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    text = f"_base_ = '{DEFAULT}'\r\nwork_dir = 'café'\r\n"
    assert load_config(write(tmp_path / "a.py", text, encoding)).work_dir == "café"


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("[24,28]", [24, 28]), ("(3,4)", (3, 4)), ("None", None), ("false", False),
     ("r50.pth", "r50.pth"), ("hf://a/b", "hf://a/b"), ("a b=c", "a b=c"), ("'12'", "12"),
     ("", "")],
)  # fmt: skip
def test_option_values(text, value):
    assert parse_option(f"a.b={text}") == ("a.b", value)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("total_epoch", 3, "unknown key total_epoch. Did you mean total_epochs?"),
        ("model.backbone.dept", 3, "unknown key model.backbone.dept. Did you mean depth?"),
        ("optimizer_config.grad_clip.maxnorm", 3, "Did you mean max_norm?"),
        ("log_config.hooks", [{"type": "TextLogger"}], "Did you mean TextLoggerHook?"),
        ("optimizer.lr", "fast", "optimizer.lr = 'fast' is not valid. Expected float, got str"),
        ("optimizer.lr", -1, "Expected float > 0"),
        ("model.backbone.base_channels", 7, "Expected int >= 8"),
        ("optimizer.type", "AdamW", "momentum does not apply"),
        ("model.backbone.depth", 20, "depth = 20 is not supported"),
        ("model.backbone.with_cp", True, "with_cp = True is not supported. Set it to False"),
        ("model.neck.in_channels", [1, 2], "Set it to [256, 512, 1024, 2048]"),
        ("test_cfg.rcnn.nms.type", "soft_nms", "'soft_nms' is not supported"),
        ("data.test.flip_ratio", 0.5, "flip_ratio = 0.5 is not supported"),
        ("data.test.img_scale", [(640, 360), (320, 180)], "takes one ann_file and one img_scale"),
        ("data.train.img_scale", [640], "must be (long side, short side)"),
        ("data.train.img_prefix", ["a", "b"], "one each for 1 file"),
        ("data.train.extra_aug", {"expand": {}}, "extra_aug"),
        ("lr_config", {"_delete_": True}, "lr_config.step is missing"),
        ("workflow", [("train", 1), ("val", 1)], "workflow"),
        ("data.test.img_norm_cfg.mean", [1, 2, 3], "does not fit data.train.img_norm_cfg"),
        ("data.train.type", "CocoDataset", "'CocoDataset' is not supported"),
        ("dataset_type", "nosuchmodule:MyData", "dataset_type = 'nosuchmodule:MyData' is not"),
        ("model.bbox_head.loss_cls.type", "FocalLoss", "'FocalLoss' is not supported"),
        ("model.bbox_head.loss_cls.gamma", 2, "Only its loss_weight can vary"),
        ("model.backbone.type", "Resnet", "Did you mean ResNet?"),
        ("model.backbone.type", "Mine", "package.module:Class"),
        ("model.extra_heads.mine", {"width": 3}, "model.extra_heads.mine.type is missing"),
        ("model.neck", 3, "model.neck = 3 is not valid"),
        ("optimizer.betas", object(), "Give numbers, text, lists and dicts"),
    ],
)
def test_refusals(key, value, message):
    with pytest.raises(MmvisError, match=re.escape(message)):
        load_config(DEFAULT, {key: value})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nmodel = dict(", "a.py, line 2"),
        ("\n\nx = y", "a.py, line 3: NameError"),
        ("model = dict(roi_head=dict())", "is a config of mmdetection 2 or 3"),
        ("_base_ = 'a.py'", "inherits from itself"),
        (
            "_base_ = 'masktrack_r50_fpn_1x_youtube'",
            "Did you mean masktrack_r50_fpn_1x_youtubevos?",
        ),
        (f"_base_ = '{DEFAULT}'\nloadfrom = None", "Did you mean load_from?"),
    ],
)
def test_faulty_files(tmp_path, text, message):
    with pytest.raises(MmvisError, match=re.escape(message)):
        load_config(write(tmp_path / "a.py", text))


def test_all_faults_come_in_one_message():
    options = {"totl_epochs": 1, "model.neck.chanels": 8, "data.val.imgscale": 1, "optimizer.lr": 0}
    with pytest.raises(MmvisError) as error:
        load_config(DEFAULT, options | {"model.backbone.with_cp": True})
    assert all(key in str(error.value) for key in [*options, "with_cp"])


def test_a_suffix_may_be_in_capitals(tmp_path):
    assert load_config(write(tmp_path / "CFG.PY", f"_base_ = '{DEFAULT}'")).total_epochs == 12


def test_the_losses_of_mmdetection_1_become_weights():
    entropy = {"type": "CrossEntropyLoss", "loss_weight": 1.0}
    options = {
        "model.rpn_head.loss_cls": entropy | {"use_sigmoid": True},
        "model.rpn_head.loss_bbox": {"type": "SmoothL1Loss", "beta": 0.25, "loss_weight": 3},
        "model.mask_head.loss_mask": entropy | {"use_mask": True, "loss_weight": 2.0},
        "data.train.type": "OVISDataset",
    }
    train = load_config(DEFAULT, options).train_cfg
    assert train.loss_weights == {"loss_rpn_reg": 3, "loss_mask": 2}
    assert train.rpn.smoothl1_beta == 0.25


def test_test_splits_stand_in_for_each_other_and_never_take_the_training_videos():
    data = load_config(DEFAULT, {"data.val": None, "data.test.ann_file": "a.json"}).data
    assert data.val == data.test
    data = load_config(PLUS_CONFIG, {"data.val": None, "data.test": None}).data
    assert data.test.scales == [(640, 360)]
    with pytest.raises(MmvisError, match="data.val to validate"):
        _ = data.val.sources


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"model.track_head.match_coeff": [3, 2, 1]}, (3, 2, 1)),
        ({"model.track_head.match_coeff": None}, None),
        (
            {"model.track_head.match_coeff": None, "test_cfg.tracker.match_coeff": [3, 2, 1]},
            (3, 2, 1),
        ),
        ({"test_cfg.tracker.match_coeff": [3, 2, 1], "model.track_head.match_coeff": None}, None),
        ({"test_cfg.tracker": {"_delete_": True}}, (1, 2, 10)),
        ({"model.track_head": {"_delete_": True, "type": "mine:Head"}}, (1, 2, 10)),
    ],
)
def test_the_trackers_weights_have_two_spellings_of_which_the_later_wins(options, expected):
    stored = msgspec.to_builtins(load_config(DEFAULT))
    for config in (load_config(DEFAULT, options), with_options(stored, options, "stored")):
        assert config.test_cfg.tracker.match_coeff == expected
