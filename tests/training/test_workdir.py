"""What is in a work directory is continued from, refused or moved aside, and never lost."""

import os
import shutil
import sys

import pytest
import torch

from tests.support import ROOT, metrics, not_on_windows, read_json, write_json

RELEASE = ROOT / "tests/releases/0.1.0"
CHECKPOINT = RELEASE / "run/epoch_1.pth"


@pytest.fixture
def work_dir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASE / "data", "data")
    write_json(tmp_path / "config.json", read_json(RELEASE / "run/run.json")["config"])
    (tmp_path / "w").mkdir()
    return tmp_path / "w"


@pytest.fixture
def train(mmvis, work_dir):
    def run(*flags, epochs=2):
        options = ("--cfg-options", f"total_epochs={epochs}")
        return mmvis("train", "config.json", "--work_dir", "w", *flags, *options)

    return run


def copy(work_dir, *names):
    for name in names:
        shutil.copyfile(CHECKPOINT, work_dir / name)


def test_copies_of_the_two_links_are_continued_from_and_kept(train, work_dir):
    copy(work_dir, "latest.pth", "best.pth")
    shutil.copy(RELEASE / "run/metrics.jsonl", work_dir)
    before = metrics(work_dir)
    status, _, log = train()
    assert status == 0 and f"Continuing from w{os.sep}latest.pth, after step 2" in log
    assert metrics(work_dir)[:2] == before and len(metrics(work_dir)) == 4
    assert (work_dir / "latest.pth").samefile(work_dir / "epoch_2.pth")
    for name in ("best.pth", "previous_1/latest.pth"):
        assert (work_dir / name).read_bytes() == CHECKPOINT.read_bytes()


@pytest.mark.parametrize(
    ("names", "flags", "message"),
    [
        ("best.pth", "", "Choose another --work_dir, with --load_from w/best.pth"),
        ("best.pth", "--load_from w/best.pth", "Choose another --work_dir"),
        ("best.pth", "--load_from w/best.pth --restart", "which the run starts from"),
        ("latest.pth best.pth", "--load_from w/best.pth", "which the run starts from"),
        ("latest.pth", "--seed 99", "The settings differ"),
    ],
)
def test_copies_that_cannot_be_continued_from_are_refused(train, work_dir, names, flags, message):
    copy(work_dir, *names.split())
    (work_dir / "metrics.jsonl").write_text("{}\n")
    status, _, log = train(*flags.split())
    assert status == 1 and message in log.replace(os.sep, "/")
    assert (work_dir / "metrics.jsonl").read_text() == "{}\n"
    assert all((work_dir / name).read_bytes() == CHECKPOINT.read_bytes() for name in names.split())


@not_on_windows
def test_the_symbolic_links_of_earlier_releases_are_followed(train, work_dir):
    copy(work_dir, "epoch_1.pth")
    for name in ("latest.pth", "best.pth"):
        (work_dir / name).symlink_to("epoch_1.pth")
    status, _, log = train("--cfg-options", "checkpoint_config.max_keep_ckpts=2", epochs=4)
    assert status == 0 and "Continuing from w/epoch_1.pth" in log
    assert (work_dir / "latest.pth").samefile(work_dir / "epoch_4.pth")
    assert (work_dir / "best.pth").read_bytes() == CHECKPOINT.read_bytes()
    kept = {path.name for path in work_dir.iterdir() if path.is_dir() or ".pth" in path.name}
    assert kept == {"latest.pth", "best.pth", "epoch_1.pth", "epoch_3.pth", "epoch_4.pth"}


def test_a_disk_without_any_links_gets_copies(train, work_dir, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    assert train(epochs=1)[0] == train(epochs=2)[0] == 0
    assert (work_dir / "latest.pth").read_bytes() == (work_dir / "epoch_2.pth").read_bytes()
    assert not (work_dir / "latest.pth").samefile(work_dir / "epoch_2.pth")
    assert not list(work_dir.glob("previous_*"))


def test_another_runs_latest_beside_the_checkpoints_is_refused(train, work_dir):
    copy(work_dir, "epoch_1.pth", "latest.pth")
    assert train(epochs=1)[0] == 0  # A copy of the whole directory is as good as the original.
    assert not list(work_dir.glob("previous_*"))
    content = torch.load(CHECKPOINT, weights_only=True)
    content["meta"]["config"]["seed"] += 1
    (work_dir / "latest.pth").unlink()
    torch.save(content, work_dir / "latest.pth")
    assert "neither a copy of epoch_1.pth nor a later step" in train()[2]


def test_the_records_of_a_run_without_checkpoints_are_kept(train, work_dir):
    for name in ("metrics.jsonl", "run.json"):
        shutil.copy(RELEASE / "run" / name, work_dir)
    assert train(epochs=1)[0] == 0
    for name in ("metrics.jsonl", "run.json"):
        kept = work_dir / "previous_1" / name
        assert kept.read_bytes() == (RELEASE / "run" / name).read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of any bytes")
def test_a_directory_named_in_latin_1(train, mmvis, tmp_path):
    assert train("--work_dir", "caf\udce9", epochs=1)[0] == 0
    assert read_json(tmp_path / "caf\udce9/run.json")["config"]["work_dir"] == r"caf\xe9"
    assert r"Finished: caf\xe9/epoch_1.pth" in next(tmp_path.glob("caf*/*.log")).read_text()
    assert mmvis("export", "caf\udce9/latest.pth", "a.safetensors")[0] == 0
