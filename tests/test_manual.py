"""The manual's examples run as they stand, and its links lead somewhere."""

import csv
import json
import os
import re
import runpy
import shlex
import subprocess
import sys

import pytest

from mmvis import evaluate
from mmvis.cli import COMMANDS
from mmvis.measures.zones_file import read_zones
from mmvis.video.footage import VideoFile
from tests.support import ROOT, metrics


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def test_the_walk_through(mmvis, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    for line in "".join(examples("own-videos.md", "sh")).splitlines():
        program, *arguments = shlex.split(line)
        if program == "python":
            subprocess.run([sys.executable, *arguments], check=True)
        else:
            status, _, log = mmvis(*arguments)
            assert (program, status) == ("mmvis", 0), log

    with (tmp_path / "tracks/tracks.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert ",".join(rows[0]) in (ROOT / "docs/tracking.md").read_text()
    assert 1.8 * 144 < len(rows) < 2.5 * 144  # two objects in each frame
    assert len(list(VideoFile(tmp_path / "tracks/overlays/footage.mp4").frames())) == 144

    measured = {}
    for name, column in (("track", "distance"), ("zone", "entries"), ("line", "crossings")):
        with (tmp_path / f"tracks/measures/per_{name}.csv").open() as file:
            measured[column] = sum(float(row[column]) for row in csv.DictReader(file))
    assert measured == pytest.approx({"distance": 252, "entries": 12, "crossings": 12}, rel=0.2)
    assert (tmp_path / "tracks/measures/plots/footage.png").is_file()
    assert evaluate("data/mine/valid.json", "work_dirs/mine/results.json").summary["AP50"] > 0.5


def test_the_files_of_zones():
    zones, plate = (read_zones(json.loads(x)) for x in examples("measuring.md", "json"))
    assert zones.of("day2").zones and len(plate.arenas[0].names()) == 96


def test_the_examples_of_extending(mmvis, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "data").mkdir()
    (tmp_path / "data/shapes").symlink_to(shapes)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for block in examples("extending.md", "python"):
        with (tmp_path / re.match(r"# (\w+\.py)\n", block)[1]).open("a") as file:
            file.write(block)
    for line in "".join(examples("extending.md", "sh")).splitlines():
        program, *arguments = shlex.split(line)
        if program == "python":
            runpy.run_path(*arguments)
        else:
            status, _, log = mmvis(*arguments)
            assert (program, status) == ("mmvis", 0), log
    for run, term in {"scored": "loss_mask_iou", "plain": "loss"}.items():
        assert metrics(tmp_path / "work_dirs" / run)[-1][term] > 0
    assert [x["lr"] for x in metrics(tmp_path / "work_dirs/cycled")] == pytest.approx([1e-3, 5e-4])


def test_every_command_is_shown():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert not [name for name in COMMANDS if f"mmvis {name}" not in manual]
