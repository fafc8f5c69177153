"""What each release offered is still there, and what was stored with it still opens."""

import shutil
from pathlib import Path

import pytest
import torch

from mmvis import load_model
from tests.releases.record import interface
from tests.support import metrics, read_json, write_json

RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def test_no_name_flag_or_key_has_gone(release):
    assert not set((release / "interface.txt").read_text().splitlines()) - set(interface())


def test_its_run_continues_on_its_data_and_tracks(release, mmvis, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "copy", symlinks=True))
    config = write_json(Path("config.json"), read_json("run/run.json")["config"])
    assert len(list(load_model("run/latest.pth").track("data/frames/clip00"))) == 8
    assert mmvis("test", config, "run/latest.pth")[0] == 0

    before = metrics("run")
    assert mmvis("train", config, "--cfg-options", "total_epochs=2")[0] == 0
    assert metrics("run")[:2] == before and len(metrics("run")) == 4
    assert torch.load("run/latest.pth", weights_only=True)["optimizer"]["step"] == 4
