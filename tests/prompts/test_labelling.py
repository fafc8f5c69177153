"""`convert --segment`, with the stand-in for a model."""

import os
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

from mmvis.masks import rle
from tests.prompts.stand_in import StandIn
from tests.support import ROOT, read_json

FRAMES = 5


def shapes_in(frame):
    """A square, and a cross, of which the stand-in is less certain."""
    square, cross = np.zeros((2, 60, 90), bool)
    square[5:20, 5 + frame : 20 + frame] = cross[40:44, 40:70] = cross[30:55, 50 + frame : 56] = (
        True
    )
    return square, cross


@pytest.fixture
def clicks(tmp_path):
    (folder := tmp_path / "source/frames/clicks").mkdir(parents=True)
    rows = ["frame,track,x,y"]
    for frame in range(FRAMES):
        cv2.imwrite(str(folder / f"{frame}.png"), 200 * sum(shapes_in(frame)).astype(np.uint8))
        rows += [f"{frame},a,15,10", f"{frame},b,45,42"]
    (file := tmp_path / "source/clicks.csv").write_text("\n".join(rows))
    return file


@pytest.fixture
def model(monkeypatch):
    model = StandIn()
    monkeypatch.setattr("mmvis.prompts.load_model", lambda source: model)
    return model


def assert_right(out):
    tracks = read_json(out / "labels.json")["annotations"]
    found = [[rle.to_bitmap(rle.decode(m), 60, 90) for m in x["segmentations"]] for x in tracks]
    assert np.array_equal(np.swapaxes(found, 0, 1), [*map(shapes_in, range(FRAMES))])
    assert all(track["model_labelled"] for track in tracks)


def test_clicks_become_masks_and_the_least_certain_are_drawn(mmvis, clicks, model, tmp_path):
    status, said, log = mmvis("convert", clicks, tmp_path / "out", "--segment", "--classes", "x")
    assert status == 0, log
    assert_right(tmp_path / "out")
    assert model.encoded == FRAMES and "1 of 5 frames, and under a minute to go" in log
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source"]
    picture = tmp_path / "out/least_certain.jpg"
    assert str(picture) in said
    cross, square = np.hsplit(cv2.imread(str(picture))[20:, :, 1] > 150, 2)  # one for each object
    assert 0 < cross.mean() < square.mean()
    assert mmvis("check", tmp_path / "out")[0] == 0


def test_a_killed_run_continues_and_asks_again_for_what_has_changed(mmvis, clicks, model, tmp_path):
    command = "convert", str(clicks), str(tmp_path / "out"), "--segment", "--classes", "x"
    script = f"""
import os, mmvis.cli, mmvis.prompts
from tests.prompts.stand_in import StandIn
class Killed(StandIn):
    def encode(self, frame):
        if self.encoded == 3:
            os.kill(os.getpid(), 9)
        return super().encode(frame)
mmvis.prompts.load_model = lambda source: Killed()
mmvis.cli.main({[*command]})
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    assert (
        subprocess.run([sys.executable, "-c", script], env=environment).returncode
        == -signal.SIGKILL
    )
    with (tmp_path / ".out.segmented").open("a") as journal:
        journal.write('{"question": "half a li')
    clicks.write_text(clicks.read_text().replace("0,a,15,10", "0,a,16,10"))
    status, _, log = mmvis(*command)
    assert (status, model.encoded) == (0, 3) and "those of 2 more are known" in log
    assert_right(tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "source"]


def test_without_the_extra_there_is_its_pip_line(mmvis, clicks, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    status, _, log = mmvis("convert", clicks, tmp_path / "out", "--segment")
    assert status == 1 and 'pip install "mmvis[label]"' in log and not (tmp_path / "out").exists()
