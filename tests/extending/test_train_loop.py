"""The plain training loop of examples/ learns, and agrees with the trainer."""

import runpy
import sys

import pytest
import torch

import mmvis as package
from examples import train_loop
from tests.support import TINY, TINY_QUERIES, metrics, on_each_device, tiny_config

SMALL = {"data.train.img_scale": (64, 64), "lr_config.warmup_iters": 3, "precision": "fp32"}


@on_each_device
def test_the_loss_falls_as_the_trainers_does(shapes, tmp_path, monkeypatch, device):
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    config = tiny_config(shapes, SMALL | {"work_dir": str(tmp_path / "run")})
    losses = train_loop.train(config, tmp_path / "plain.pth")
    assert len(losses) == 18 and sum(losses[-6:]) < 0.8 * sum(losses[:6])

    package.train(config)
    expected = [record["loss"] for record in metrics(tmp_path / "run")]
    # Rounding soon makes the two runs sample other proposals.
    assert losses[:3] == pytest.approx(expected[:3], rel=1e-3)
    with pytest.raises(FileExistsError):
        train_loop.train(config, tmp_path / "plain.pth")


@pytest.mark.parametrize("name", [TINY, TINY_QUERIES])
def test_the_script_saves_a_checkpoint_that_mmvis_loads(shapes, tmp_path, monkeypatch, name):
    out = tmp_path / "plain.pth"
    monkeypatch.setattr(sys, "argv", ["", name, str(out), f"data_root={shapes}", "max_steps=1"])
    runpy.run_path(train_loop.__file__, run_name="__main__")
    assert list(package.load_model(out).classes) == ["disc", "square", "triangle"]
