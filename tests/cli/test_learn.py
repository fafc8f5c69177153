"""`track --learn` and `finetune --count` go from raw footage to tracks.

tests/test_tutorials.py checks that the tracks are right.
"""

import json
from pathlib import Path

import pytest
import torch

from mmvis import load_tracks
from mmvis.config import PLUS_CONFIG
from mmvis.training import finetune_config
from mmvis.training.recipes import SMALL
from tests.support import read_json
from tests.tanks import tank


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def steps(monkeypatch):
    """Shortens the training of `--learn`."""

    def shorten(count):
        monkeypatch.setattr(finetune_config, "SMALL", SMALL._replace(least_steps=count))
        monkeypatch.setattr(finetune_config, "EPOCHS", 1)

    return shorten


def test_learn_keeps_its_model_for_more_videos(mmvis, steps):
    steps(2)
    Path("footage").mkdir()
    tank("footage/monday.mp4", frames=20)
    command = "track", "footage", "--count", 3, "--learn", "--out", "footage/tracks"
    flags = "--no-overlay", "--no-appearance", "--max-objects", 3
    assert mmvis(*command, *flags)[0] == 0

    tank("footage/tuesday.mp4", frames=4, colours=[70])
    status, _, log = mmvis(*command, *flags)
    assert status == 0 and "Training on" not in log and "1 of the 2 videos" in log
    assert sorted(load_tracks("footage/tracks")) == ["monday", "tuesday"]


def test_a_restart_trains_again_only_if_the_labels_change(mmvis, steps):
    steps(2)
    tank("tank.mp4", frames=20)
    command = "track", "tank.mp4", "--count", 3, "--learn", "--no-overlay", "--no-appearance"
    for flags, trains in [([], True), (["--restart"], False), (["--restart", "--end=16f"], True)]:
        status, _, log = mmvis(*command, *flags, "--max-objects", 3)
        assert status == 0 and ("Training on" in log) == trains


def test_finetune_makes_an_ordinary_data_set_and_a_model_of_it(mmvis):
    tank("tank.mp4")
    assert mmvis("finetune", "tank.mp4", "--count", 3, "--steps", 2)[0] == 0
    labels = "work_dirs/tank/background_labels/labels.json"
    assert all(track["model_labelled"] for track in read_json(labels)["annotations"])
    assert mmvis("check", labels)[0] == 0
    Path(labels).with_name("notes.txt").touch()
    train = read_json("work_dirs/tank/finetune.json")["data"]["train"]
    assert train["crop_side"] and train["contacts"] and train["overhead"]
    status, _, log = mmvis("finetune", "tank.mp4", "--count", 3, "--steps", 2)
    assert status == 0 and "Training on" not in log and not [*Path().rglob("previous_*")]


@pytest.mark.parametrize("has_gpu", [False, True])
def test_finetune_picks_the_small_model_only_where_it_will_have_no_gpu(
    mmvis, monkeypatch, shapes, has_gpu
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    config = finetune_config.fit_config(shapes, None, {}, None)
    assert (config.data.train.crop_side is None) == has_gpu
    assert mmvis("finetune", shapes, "--dry-run", "--work-dir", "job")[0] == 0
    assert read_json("job/finetune.json")["data"]["train"]["crop_side"] is None


@pytest.mark.parametrize("animals", [1, 3])
def test_contacts_are_pasted_where_objects_of_a_class_can_meet(mmvis, animals):
    tank("tank.mp4", sizes=[1] * animals)
    flags = "--count", animals, "--config", PLUS_CONFIG, "--dry-run"
    assert mmvis("finetune", "tank.mp4", *flags)[0] == 0
    contacts = read_json("work_dirs/tank/finetune.json")["data"]["train"]["contacts"]
    assert (contacts > 0) == (animals > 1)


@pytest.mark.parametrize(
    ("settings", "count", "cause"),
    [({"pan": 2}, 3, "the camera"), ({"pace": 0}, 3, "nothing moves"), ({}, 5, "Check --count")],
)
def test_unsuitable_footage_is_refused_before_training(mmvis, settings, count, cause):
    tank("tank.mp4", frames=30, **settings)
    status, _, log = mmvis("track", "tank.mp4", "--count", count, "--learn")
    assert status == 1 and cause in log and "mmvis label tank.mp4" in log
    assert not [path for path in Path().rglob("*") if path.is_file() and path.name != "tank.mp4"]


def test_faulty_arenas_are_refused_before_training(mmvis):
    tank("tank.mp4", frames=2)
    arenas = [{"name": name, "centre": [50, 50], "radius": 30} for name in "ab"]
    Path("zones.json").write_text(json.dumps({"version": 1, "arenas": arenas}))
    status, _, log = mmvis("track", "tank.mp4", "--count", 1, "--learn", "--arenas", "zones.json")
    assert status == 1 and "overlap" in log and not Path("tank_tracks/model").exists()


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("track tank.mp4 --learn", "Add --count N"),
        ("track tank.mp4 --learn --count 3 --model coco", "a model of its own"),
        ("track tank.mp4 --learn --count 3 --classes dog", "a model of its own"),
        ("track tank.mp4 --learn --count 3 --gpus 2", "in one process"),
        ("track tank.mp4 --learn --count 3 --save nonsense", "not a format"),
        ("track tank.mp4 --learn --count 3 --cfg-options nonsense=1", "nonsense"),
        ("track tank.mp4 --learn --count fish=2 --count crab=1", "Give --count once"),
        ("finetune tank.mp4", "add --count N"),
        ("finetune tank.mp4 --count 3 --seeds 0 1", "--dry-run"),
        ("finetune missing.mp4 --count 3", "no file or folder"),
    ],
)
def test_flags_that_do_not_go_together_are_refused_at_once(mmvis, command, remedy):
    tank("tank.mp4", frames=2)
    status, _, log = mmvis(*command.split())
    assert status and remedy in log
