"""No way of ending a run may lose it, or change its result."""

import random
import shutil
import signal
import sys
import time

import pytest
import torch

from mmvis import MmvisError, train
from mmvis.base.errors import Unfinished
from mmvis.checkpoint.dialects import to_original
from mmvis.model.rcnn.masktrack import MaskTrackRCNN
from mmvis.training.step import TrainStep
from mmvis.training.workdir import WorkDir
from tests.support import TINY, fork_mmvis, metrics, read_json, tiny_config, write_json


@pytest.fixture
def run(shapes, tmp_path):
    def run(options=None, name="run", data=shapes, **flags):
        options = {
            "work_dir": tmp_path / name,
            "total_epochs": 2,
            "precision": "fp32",
            **(options or {}),
        }
        return train(tiny_config(data, options), **flags)

    return run


@pytest.fixture
def before_step(monkeypatch):
    """Calls `action(step)` before the given calls of any training step, counted from 1."""

    def install(numbers, action):
        real, calls = TrainStep.__call__, iter(range(1, 10**6))

        def hooked(self, *arguments):
            if next(calls) in numbers:
                action(self)
            return real(self, *arguments)

        monkeypatch.setattr(TrainStep, "__call__", hooked)

    return install


def load(path):
    return torch.load(path, weights_only=True)


def assert_same_run(a, b):
    """Bit for bit on a CPU. On a GPU, sums in another order may round differently."""
    steps = [metrics(path.parent) for path in (a, b)]
    assert (
        [r["step"] for r in steps[0]]
        == [r["step"] for r in steps[1]]
        == [*range(1, len(steps[0]) + 1)]
    )
    for name in ("lr", "loss_rpn_reg", "loss_mask", "loss"):
        ours, theirs = ([record[name] for record in records] for records in steps)
        assert ours == (pytest.approx(theirs, rel=1e-3) if torch.cuda.is_available() else theirs)
    if not torch.cuda.is_available():
        for part in ("state_dict", "optimizer"):
            torch.testing.assert_close(load(a)[part], load(b)[part], atol=0, rtol=0)


def test_ten_kills_change_nothing(shapes, tmp_path):
    def start(name):
        options = [f"data_root={shapes}", "total_epochs=7", "checkpoint_config.minutes=0.002"]
        return fork_mmvis(
            "train", TINY, "--seed", 1, "--work_dir", tmp_path / name, "--cfg-options", *options
        )

    def lines():
        return log.read_bytes().count(b"\n") if log.exists() else 0

    reference, rng = start("whole"), random.Random(0)
    log, cut_saves = tmp_path / "killed/metrics.jsonl", 0
    for kill in range(10):
        process, target = start("killed"), lines() + rng.randint(1, 2)
        while lines() < target or (kill % 2 and not list(log.parent.glob(".*_*.pth.*.partial"))):
            assert process.is_alive()
            time.sleep(0.001)
        time.sleep(0 if kill % 2 else rng.uniform(0, 0.15))
        process.kill()
        process.join()
        cut_saves += bool(list(log.parent.glob(".*_*.pth.*.partial")))
    assert cut_saves >= 2
    for process in (reference, start("killed")):
        process.join()
        assert process.exitcode == 0
    assert "Continuing from" in max(log.parent.glob("*.log")).read_text()
    assert not list(log.parent.glob(".*.partial"))
    whole, killed = (tmp_path / name / "latest.pth" for name in ("whole", "killed"))
    torch.testing.assert_close(
        load(whole)["state_dict"], load(killed)["state_dict"], atol=0, rtol=0
    )
    assert [record["step"] for record in metrics(log.parent)] == list(range(1, 43))


@pytest.mark.parametrize("gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_each_signal_saves_and_the_run_goes_on_mid_epoch(run, before_step, monkeypatch, gpu):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    whole = run(name="whole")
    names = {2: "SIGINT", 6: "SIGTERM", 7: "SIGUSR1", 9: "SIGUSR2", 10: "SIGHUP"}
    signals = iter(names.values())
    before_step(names, lambda _: signal.raise_signal(signal.Signals[next(signals)]))
    for step, name in names.items():
        with pytest.raises(Unfinished, match=f"{name} after step {step},"):
            run({"seed": 0 if step == 2 else None})  # An unseeded rerun takes the stored seed.
    assert_same_run(whole, run())
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL


def test_a_run_with_every_extra_setting_goes_on_exactly(run, before_step):
    options = {
        "data.train": {"least_crop": 0.5, "colour_jitter": 0.3, "overhead": True},
        "lr_config": {"policy": "cosine", "step": None},
        "optimizer.backbone_lr_mult": 0.5,
        "train_cfg.rcnn.match_negatives": "batch",
        "total_epochs": 1,
    }
    whole = run(options, name="whole")
    before_step({3}, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Unfinished):
        run(options)
    assert_same_run(whole, run(options))


def test_the_command_says_unfinished_by_its_status(mmvis, shapes, tmp_path, before_step):
    before_step([1], lambda _: signal.raise_signal(signal.SIGUSR1))
    status, _, log = mmvis(
        "train", TINY, "--work-dir", tmp_path, "--cfg-options", f"data_root={shapes}"
    )
    assert status == 75
    assert "Run the same command" in log
    assert (tmp_path / "latest.pth").samefile(tmp_path / "iter_1_1.pth")


def test_finished_longer_changed_and_restarted(run, caplog):
    first = run({"total_epochs": 1})
    assert run({"total_epochs": 1, "log_config.interval": 2}) == first
    assert "This run is finished" in caplog.text
    with pytest.raises(MmvisError, match="optimizer.lr: was 0.001, is now 0.5\n.*--restart"):
        run({"optimizer.lr": 0.5})
    assert_same_run(run(), run(name="whole"))
    assert "total_epochs: was 1, is now 2" in caplog.text

    (first.parent / "notes.txt").touch()
    with pytest.raises(MmvisError, match="no annotation file"):
        run(data="absent", restart=True)
    assert first.exists()  # A restart that cannot start moves nothing.
    with pytest.raises(MmvisError, match="which the run starts from"):
        run({"load_from": first.parent / "latest.pth"}, restart=True)
    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(MmvisError, match="pip install tensorboard"),
    ):
        patch.setitem(sys.modules, "tensorboard", None)
        run({"log_config.hooks": [{"type": "TensorboardLoggerHook"}]}, restart=True)
    run({"total_epochs": 1}, restart=True)
    assert len(metrics(first.parent)) == 6
    assert len(metrics(first.parent / "previous_1")) == 12
    assert load(first.parent / "previous_1/latest.pth")["meta"]["progress"]["iter"] == 12
    assert (first.parent / "notes.txt").exists()


def test_the_data_may_move_but_not_change(run, own_shapes):
    run({"total_epochs": 1})
    run(data=own_shapes)
    data = read_json(own_shapes / "train.json")
    write_json(own_shapes / "train.json", data | {"annotations": data["annotations"][1:]})
    with pytest.raises(MmvisError, match="annotations have changed"):
        run({"total_epochs": 3}, data=own_shapes)


def test_a_damaged_newest_file_is_named_and_passed_over(run, caplog):
    last = run()
    whole = shutil.copytree(last.parent, last.parent.with_name("whole")) / last.name
    last.write_bytes(last.read_bytes()[:-999])
    assert_same_run(run(), whole)
    assert "epoch_2.pth is cut off or damaged. Going back to epoch_1.pth" in caplog.text
    for path in last.parent.glob("epoch_?.pth"):
        path.write_bytes(b"")
    with pytest.raises(MmvisError, match="Every checkpoint"):
        run()


def test_a_full_disk_stops_the_run_and_spares_earlier_files(run, tmp_path, full_disk, monkeypatch):
    full_disk("epoch_2")
    with pytest.raises(MmvisError, match="epoch_2.pth: No space left"):
        run()
    assert load(tmp_path / "run/latest.pth")["meta"]["progress"]["epoch"] == 1
    monkeypatch.undo()
    assert_same_run(run(), run(name="whole"))


def test_a_second_run_is_kept_out(run, tmp_path):
    with (
        WorkDir(tmp_path / "run").open("INFO"),
        pytest.raises(MmvisError, match=r"Another run \(process"),
    ):
        run()


def test_a_nan_batch_is_skipped_and_many_end_the_run(run, tmp_path, monkeypatch, caplog):
    real = MaskTrackRCNN.losses

    def poisoned(model, batch):  # It goes by the batch, so that it also works in a graph.
        terms = real(model, batch)
        bad = batch.seeds[0] % rarity == 0
        return terms | {"loss_mask": terms["loss_mask"] * torch.where(bad, torch.nan, 1)}

    monkeypatch.setattr(MaskTrackRCNN, "losses", poisoned)
    rarity = 4
    last = run()
    assert 0 < sum(record["skipped"] for record in metrics(last.parent)) < 12
    assert "is not finite, and was not applied" in caplog.text
    assert all(tensor.isfinite().all() for tensor in load(last)["state_dict"].values())

    rarity = 1
    with pytest.raises(
        MmvisError, match=r"step 20 \(loss_rpn_cls: .*loss_mask: nan.*videos: 000\d"
    ):
        run({"total_epochs": 5}, name="diverged")


def test_the_last_few_and_the_best_are_kept(tmp_path):
    work_dir = WorkDir(tmp_path)
    for name in [
        "epoch_1",
        "epoch_2",
        "epoch_8",
        "epoch_9",
        "iter_10_5",
        "epoch_10",
        "iter_11_9",
        "iter_11_10",
        "own",
    ]:
        (tmp_path / f"{name}.pth").touch()
    work_dir.link(work_dir.best, tmp_path / "epoch_2.pth")
    work_dir.prune(2)
    kept = "best epoch_10 epoch_2 epoch_9 iter_11_10 iter_11_9 own"
    assert sorted(path.stem for path in tmp_path.iterdir()) == kept.split()


def test_resume_from_our_file_and_from_the_originals(run, tmp_path):
    sgd = {"optimizer": {"_delete_": True, "type": "SGD", "lr": 0.01, "momentum": 0.9}}
    whole = run(sgd, name="whole")
    middle = load(whole.with_name("epoch_1.pth"))
    state, momenta = (
        to_original(middle["state_dict"]),
        to_original(middle["optimizer"]["momentum_buffer"]),
    )
    names = [name for name in state if "running" not in name]
    optimizer = {
        "state": {1000 + i: {"momentum_buffer": momenta[name]} for i, name in enumerate(names)},
        "param_groups": [{"params": [1000 + i for i in range(len(names))]}],
    }
    theirs = tmp_path / "theirs.pth"
    torch.save(
        {"meta": {"epoch": 1, "iter": 6}, "state_dict": state, "optimizer": optimizer}, theirs
    )

    for source in (whole.with_name("epoch_1.pth"), theirs):
        options = sgd | {"resume_from": source}
        last = run(options, name=source.stem)
        torch.testing.assert_close(load(last)["state_dict"], load(whole)["state_dict"])
        assert run(options, name=source.stem) == last  # The same command finds its run finished.
    with pytest.raises(MmvisError, match="has a run of its own"):
        run(sgd | {"resume_from": theirs}, name="whole")
