"""check, split, finetune and show."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from mmvis import load_config
from mmvis.config import PLUS_CONFIG
from mmvis.labels.dataset import open_dataset
from mmvis.training.finetune_config import fit_config
from mmvis.training.plan import Plan
from mmvis.video.footage import VideoFile
from tests.support import (
    DEFAULT,
    TINY,
    edit_json,
    metrics,
    not_on_windows,
    pairs_of,
    read_json,
    write_json,
)


def test_check_counts_and_draws(mmvis, own_shapes):
    status, out, _ = mmvis("check", own_shapes / "train.json")
    tracks = read_json(own_shapes / "train.json")["annotations"]
    rows = {line.split()[0]: line.split()[1:] for line in out.splitlines()[2:5]}
    for id_, name in enumerate(("disc", "square", "triangle"), 1):
        shown = [track for track in tracks if track["category_id"] == id_]
        masks = sum(mask is not None for track in shown for mask in track["segmentations"])
        assert rows[name] == [
            str(n) for n in (len({t["video_id"] for t in shown}), len(shown), masks, 0)
        ]
    assert status == 0 and out.endswith("No faults.\n")
    assert cv2.imread(str(own_shapes / "train.preview.jpg")).shape[0] > 3 * 192


def test_check_lists_every_fault(mmvis, own_shapes):
    def damage(content):
        first, second, third, *_ = content["annotations"]
        first["segmentations"][1]["counts"] = first["segmentations"][4]["counts"] = "1"
        second["segmentations"].pop()
        third["category_id"] = 9

    edit_json(own_shapes / "train.json", damage)
    (own_shapes / "train/JPEGImages/0002/00003.jpg").unlink()
    (own_shapes / "train/JPEGImages/0003/00007.jpg").write_bytes(b"junk")
    status, out, log = mmvis("check", own_shapes / "train.json")
    assert status == 1 and ": 6, as listed above" in log
    for fault in (
        "track 1: in 0001/00001.jpg, the mask's runs",
        "track 1: in 0001/00004.jpg, the mask's runs",
        "track 2: segmentations has 7 entries",
        "track 3: category_id 9",
        "Video 0002: Cannot read",
        "Video 0003: Cannot decode",
    ):
        assert fault in out
    assert (own_shapes / "train.preview.jpg").exists()


def test_split_keeps_every_record_and_makes_a_data_root(mmvis, own_shapes, tmp_path):
    source, out = own_shapes / "train.json", tmp_path / "held"
    assert "would be lost" in mmvis("split", source)[2]
    assert mmvis("split", source, "--out", out)[0] == mmvis("split", source, "--out", out)[0] == 0
    whole, train, valid = map(read_json, (source, out / "train.json", out / "valid.json"))
    for key in ("videos", "annotations"):
        assert sorted(train[key] + valid[key], key=lambda record: record["id"]) == whole[key]
    assert {track["video_id"] for track in valid["annotations"]} == {valid["videos"][0]["id"]}
    options = {"data_root": str(out)}
    assert len(pairs_of(fit_config(out, TINY, {}, 1)).keys) == 16
    assert len(pairs_of(load_config(TINY, options)).keys) == 16
    assert {path.name for path in out.iterdir()} == {"train.json", "valid.json", "frames.link"}


def test_a_split_finds_its_frames_after_both_have_moved(mmvis, own_shapes, tmp_path):
    (home := tmp_path / "here").mkdir()
    data = own_shapes.rename(home / "d\u00e9j\u00e0 100%41")
    assert mmvis("split", data / "train.json", "--out", home / "held")[0] == 0
    home = home.rename(tmp_path / "there")
    for prefix in ("", str(home / "held/frames")):
        dataset = open_dataset(str(home / "held/train.json"), prefix)
        assert dataset.image_root.samefile(home / data.name / "train/JPEGImages")
    other = mmvis("split", home / data.name / "valid.json", "--out", home / "held")
    assert other[0] == 1 and "has other frames" in other[2]


@not_on_windows
def test_a_split_of_an_earlier_release_keeps_its_symbolic_link(mmvis, own_shapes, tmp_path):
    (out := tmp_path / "held").mkdir()
    (out / "frames").symlink_to("../data/train/JPEGImages")
    assert mmvis("split", own_shapes / "train.json", "--out", out)[0] == 0
    assert {path.name for path in out.iterdir()} == {"train.json", "valid.json", "frames"}
    assert open_dataset(str(out / "train.json"), "").image_root == out / "frames"


@pytest.mark.parametrize(
    ("steps", "epochs", "repeat", "drops", "warm_up"),
    [(None, 12, 21, (8, 11), 50), (18, 3, 1, (2, 3), 3), (7200, 12, 100, (8, 11), 50)],
)
def test_the_schedule_fits_the_data(shapes, steps, epochs, repeat, drops, warm_up):
    config = fit_config(shapes, TINY, {}, steps)  # The data makes 6 steps.
    schedule = config.lr_config
    assert (config.total_epochs, config.data.train.repeat) == (epochs, repeat)
    assert (schedule.step, schedule.warmup_iters) == (drops, warm_up)
    assert fit_config(shapes, TINY, {"total_epochs": 24}, steps).lr_config.step == (16, 22)


@pytest.mark.parametrize("steps", [1, 10, 61, 100, 250])
@pytest.mark.parametrize("batch", [4, 5, 32])
def test_fine_tuning_takes_the_steps_that_were_asked_for(shapes, steps, batch):
    config = fit_config(shapes, TINY, {"data.imgs_per_gpu": batch}, steps)
    plan = Plan(config.total_epochs, len(pairs_of(config)), 1, config.max_steps)
    assert plan.total_steps == steps


@pytest.mark.parametrize(("steps", "warm_up"), [(None, 300), (7200, 500)])
def test_the_warm_up_is_the_configs_or_a_fifth_of_the_run(shapes, steps, warm_up):
    assert fit_config(shapes, DEFAULT, {}, steps).lr_config.warmup_iters == warm_up


def test_fine_tuning_follows_the_plus_recipe_but_lists_each_track_once(shapes):
    config, plus = (
        fit_config(shapes, None, {"load_from": None}, None, is_for_gpu=True),
        load_config(PLUS_CONFIG),
    )
    assert (config.optimizer, config.lr_config) == (plus.optimizer, plus.lr_config)
    assert config.model.geometry is None
    tracker = config.test_cfg.tracker
    assert (tracker.similarity, tracker.classes_per_track, tracker.length_power) == (
        "cosine",
        None,
        0,
    )


def test_awkward_labels_train(mmvis, own_shapes, tmp_path):
    """One class, a mask one pixel wide, a video with one labelled frame, and one with no object."""

    def change(content):
        line = {"size": [128, 128], "counts": [128 * 60 + 20, 70, 128 * 68 - 90]}
        first = content["annotations"][0] | {"category_id": 0, "bboxes": None, "areas": None}
        thin = first | {"id": 99, "video_id": 2, "segmentations": [line] * 8}
        content["annotations"] = [first | {"segmentations": first["segmentations"][:1]}, thin]
        content["videos"][0]["file_names"][1:] = []
        content["categories"] = [{"id": 0, "name": "disc"}]

    edit_json(own_shapes / "train.json", change)
    run, nothing = tmp_path / "run", "test_cfg.rcnn.score_thr=1"
    flags = ("--steps", 9, "--work-dir", run, "--cfg-options", nothing)
    status, out, log = mmvis("finetune", own_shapes, "--config", TINY, *flags)
    assert status == 0 and len(metrics(run)) == 9
    assert "Tracked" not in log and (run / "results.json").is_file()  # from the last validation
    assert [record["iter"] for record in metrics(run)][4:6] == [5, 1]  # 17 frames, empty ones too
    assert all(np.isfinite(record["loss"]) and not record["skipped"] for record in metrics(run))
    assert [record["AP"] for record in metrics(run, "val")] == [0, 0] and "= 0.000" in out
    assert (
        mmvis("test", run / "finetune.json", run / "latest.pth")[1] == out.split("\n Identity")[0]
    )

    edit_json(own_shapes / "train.json", lambda content: content.update(info="another split"))
    assert "annotations have changed" in mmvis("finetune", own_shapes, "--config", TINY, *flags)[2]

    again = ("--load-from", run / "latest.pth", "--work-dir", tmp_path / "next", "--dry-run")
    stored = read_json(mmvis("finetune", own_shapes, *again)[1].strip())
    assert stored["model"]["backbone"]["depth"] == 18


def test_a_file_of_crowds_names_a_way_out_that_works(mmvis, own_shapes, tmp_path):
    path = own_shapes / "train.json"
    edit_json(path, lambda content: [track.update(iscrowd=1) for track in content["annotations"]])
    for command in (("finetune", own_shapes), ("eval", path, write_json(tmp_path / "r.json", []))):
        assert f"mmvis convert {path} OUT --no-crowds" in mmvis(*command)[2]
    assert mmvis("convert", path, tmp_path / "new", "--no-crowds")[0] == 0
    assert len(pairs_of(fit_config(tmp_path / "new", TINY, {}, 1)).keys) == 24


def test_show_draws_labels_and_results(mmvis, own_shapes, tmp_path):
    truth = own_shapes / "valid.json"
    tracks = [track | {"score": 0.9} for track in read_json(truth)["annotations"]]
    results = write_json(tmp_path / "r.json", tracks)

    def change(*arguments):
        assert mmvis("show", *arguments, "--out", tmp_path / "show", "--videos", "0002")[0] == 0
        lazy_frames = list(VideoFile(tmp_path / "show/0002.mp4").frames())
        frame = cv2.imread(str(own_shapes / "valid/JPEGImages/0002/00000.jpg"))
        assert len(lazy_frames) == 8 and lazy_frames[3].time == 0.5
        return (np.abs(lazy_frames[0].load().astype(int) - frame).max(2) > 60).mean()

    assert "Add --annotations" in mmvis("show", results)[2]
    assert change(truth) > 0.05 and change(results, "--annotations", truth) > 0.05
    assert change(results, "--annotations", truth, "--min-score", 0.95) < 0.02
    (tmp_path / "show/0001.mp4").write_text("the user's own")
    assert "Moved the earlier 0001.mp4" in mmvis("show", truth, "--out", tmp_path / "show")[2]
    assert max(tmp_path.glob("show/previous_*/0001.mp4")).read_text() == "the user's own"


def test_these_commands_do_not_import_torch(own_shapes, tmp_path):
    labels = tmp_path / "new/labels.json"
    script = f"""
import sys
sys.modules["torch"] = None
from mmvis.cli import main
assert main(["convert", "{own_shapes}/train.json", "{labels.parent}"]) == 0
assert [main([command, "{labels}"]) for command in ("check", "split", "show")] == [0, 0, 0]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_fine_tuning_checks_the_config_and_the_frames_with_all_its_settings(own_shapes, tmp_path):
    config = tmp_path / "mine.py"
    config.write_text(f"_base_ = {TINY!r}\ndata = dict(imgs_per_gpu=None)")
    frames = (own_shapes / "train/JPEGImages").rename(tmp_path / "elsewhere")
    options = {"data.imgs_per_gpu": 2, "data.train.img_prefix": str(frames)}
    assert fit_config(own_shapes, str(config), options, 4).data.train.img_prefix == str(frames)
