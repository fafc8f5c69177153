"""What a short run does with its flags and its data."""

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mmvis as package
from tests.support import TINY, metrics, read_json

SCORING = "model.extra_heads.iou={'type': 'examples.mask_scoring:MaskIouHead', 'width': 8}"


@pytest.fixture
def train(mmvis, shapes, tmp_path):
    def run(*flags, options=(), name="run"):
        given = ["--work-dir", tmp_path / name, "--seed", 0, *flags]
        status, _, log = mmvis(
            "train", TINY, *given, "--cfg-options", f"data_root={shapes}", *options
        )
        assert status == 0, log
        return log

    return run


def test_steps_end_a_run_after_its_whole_schedule_and_can_be_raised(train, tmp_path):
    no_warm_up = ["lr_config.warmup=None"]  # The rate drops after two of three epochs.
    train("--steps", 3, "--validate", options=no_warm_up)
    run = tmp_path / "run"
    assert [record["lr"] for record in metrics(run)] == pytest.approx([1e-3, 1e-3, 1e-4])
    assert [record["step"] for record in metrics(run, "val")] == [3]
    assert (run / "latest.pth").samefile(run / "iter_1_3.pth")
    assert "Raise --steps" in train("--steps", 3, options=no_warm_up)
    train("--steps", 4, options=no_warm_up)
    assert [record["step"] for record in metrics(run)] == [1, 2, 3, 4]


def test_fine_tuning_takes_the_steps_asked_for_and_scores_once(mmvis, shapes, tmp_path):
    flags = ["--steps", 10, "--work-dir", tmp_path, "--cfg-options", "data.imgs_per_gpu=1"]
    status, out, log = mmvis("finetune", shapes, "--config", TINY, *flags)  # An epoch has 24.
    assert status == 0 and len(metrics(tmp_path)) == 10
    assert not metrics(tmp_path, "val") and log.count("Tracked 16 frames") == 1
    assert "AP per class" in out


def test_tensorboard_holds_a_plug_ins_loss(train, tmp_path):
    train("--steps", 2, "--tensorboard", options=[SCORING, "log_config.interval=1"])
    board = EventAccumulator(str(tmp_path / "run/tf_logs")).Reload()
    charted = {event.step: event.value for event in board.Scalars("train/loss_mask_iou")}
    logged = {record["step"]: record["loss_mask_iou"] for record in metrics(tmp_path / "run")}
    assert len(logged) == 2 and charted == pytest.approx(logged)


def test_scores_on_frames_that_any_earlier_run_trained_on_come_with_a_warning(
    train, mmvis, shapes, tmp_path
):
    def tested(name, split):
        data = [f"data.test.ann_file={shapes / split}", "data.test.img_prefix="]
        return mmvis("test", TINY, tmp_path / name / "latest.pth", "--cfg-options", *data)[2]

    assert "was trained on" not in train("--steps", 1, "--validate")
    assert "was trained on 24 frames" in tested("run", "train.json")

    swapped = [
        f"data.{split}={{'ann_file': '{shapes / file}', 'img_prefix': ''}}"
        for split, file in (("train", "valid.json"), ("val", "train.json"))
    ]
    flags = ["--steps", 1, "--validate", "--load-from", tmp_path / "run/latest.pth"]
    assert "was trained on 24 frames" in train(*flags, options=swapped, name="next")
    assert "was trained on 16 frames" in tested("next", "valid.json")


def test_train_takes_a_shipped_configs_name(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/shapes").symlink_to(shapes)
    checkpoint = package.train(TINY)
    assert checkpoint.resolve() == tmp_path / "work_dirs" / TINY / "epoch_3.pth"
    assert read_json(checkpoint.with_name("run.json"))["config"]["total_epochs"] == 3
