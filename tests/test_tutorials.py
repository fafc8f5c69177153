"""The tutorials' commands, files and code are taken from their pages, and give their results.

Only training is shortened. Each test says how.
"""

import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest

from mmvis import load_tracks
from mmvis.cli import main
from mmvis.data.tanks import RATE, TANKS, paths_in
from mmvis.training import finetune_config
from mmvis.training.recipes import SMALL
from tests.releases import outcomes
from tests.support import ROOT, edit_json, metrics, read_json

PIXELS_A_CM = 10


@pytest.fixture
def follow(mmvis, tmp_path, monkeypatch):
    """Does what a page says, and returns the names that its Python code has defined.

    `more` is added to each command that has --steps. `after_generating` may cut the data down.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(page, more=(), after_generating=lambda: None):
        text, names = (ROOT / "docs/tutorials" / page).read_text("utf-8"), {}
        for file, language, block in re.findall(
            r"(?:as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", text, re.S
        ):
            if file:
                Path(file).write_text(block)
            elif language == "python":
                exec(block, names)
            for words in map(shlex.split, block.splitlines() if language == "sh" else []):
                if words[:2] == ["python", "-m"]:
                    monkeypatch.setattr(sys, "argv", words[2:])
                    monkeypatch.delitem(sys.modules, words[2], raising=False)
                    runpy.run_module(words[2], run_name="__main__")
                    after_generating()
                else:
                    status, _, log = mmvis(*words[1:], *(more if "--steps" in words else ()))
                    assert (words[0], status) == ("mmvis", 0), log
        return names

    return run


def test_the_papers_table(follow, monkeypatch):
    """Each run takes two steps from small trained weights, and is scored on three videos."""

    def keep_three(labels):
        labels["videos"] = labels["videos"][:3]
        labels["annotations"] = [x for x in labels["annotations"] if x["video_id"] <= 3]

    monkeypatch.setattr("mmvis.cli.sweep.spawn", lambda argv, *_: main(argv))  # saves the imports
    monkeypatch.setattr("mmvis.training.log.plot_curves", lambda *_: None)
    start = "--load-from", ROOT / "tests/releases/0.1.0/trained.safetensors"
    options = f"model={outcomes.SMALL['model']}", "lr_config.warmup_iters=0"
    follow(
        "paper.md",
        ["--steps", 2, *start, "--cfg-options", *options],
        lambda: edit_json(Path("data/shapes/valid.json"), keep_three),
    )

    table = pandas.read_csv("comparison/groups.csv")
    assert list(table["train_cfg.loss_weights.loss_dice"]) == [0, 1] and list(table["n"]) == [5, 5]
    for weight, row in table.iterrows():
        runs = sorted(Path("work_dirs/dice").glob(f"*loss_dice={weight}/seed=*"))
        assert [metrics(run)[-1]["loss_dice"] > 0 for run in runs] == [weight > 0] * 5
        scores = [100 * read_json(run / "final_scores.json")["summary"]["AP"] for run in runs]
        assert row["AP"] == pytest.approx(np.mean(scores)) and row["AP"] > 10
    assert Path("comparison/groups.tex").is_file() and Path("comparison/runs.png").is_file()


def test_the_experiment_and_the_program(follow, monkeypatch, capsys):
    """The experiment trains for one short epoch, and the program for one step from that model."""
    monkeypatch.setattr(finetune_config, "SMALL", SMALL._replace(least_steps=150))
    monkeypatch.setattr(finetune_config, "EPOCHS", 1)
    follow("experiment.md")

    for tank, video in load_tracks("tracks").items():
        assert set(video.table["class"]) == {"fish"} and video.table["track"].nunique() == 3
        truth = paths_in(tank)
        for _, rows in video.table.groupby("track"):
            errors = abs(truth[:, rows["frame"]] - (rows.centroid_x + 1j * rows.centroid_y).values)
            assert (errors < 5).sum(1).max() >= 0.9 * truth.shape[1]
    groups = pandas.read_csv("tracks/measures/per_group.csv").set_index(["treatment", "measure"])
    for treatment, tanks in ("control", TANKS[:2]), ("drug", TANKS[2:]):
        truth = np.concatenate([paths_in(tank) for tank in tanks])
        speed, share = (groups.loc[treatment].loc[x] for x in ("mean_speed", "share"))
        assert speed["n"] == 2 and speed["mean"] == pytest.approx(speeds(truth).mean(), rel=0.1)
        assert speed["unit"] == "cm/s" and pandas.isna(share["unit"])
        assert share["mean"] == pytest.approx(in_centre(truth).mean(), abs=0.03)
    assert "drug" in Path("tracks/measures/report.html").read_text("utf-8")

    start = "--load-from", "tracks/model/latest.pth"
    names = follow("program.md", ["--steps", 1, *start, "--cfg-options", "optimizer.lr=1e-6"])
    truth = paths_in("tank2")
    entries = (np.diff(in_centre(truth), prepend=False) & in_centre(truth)).sum()
    assert capsys.readouterr().out.count("entered the centre") == pytest.approx(entries, abs=2)
    found = names["measures"].tracks
    longest = np.argsort(found["frames_found"])[-3:]
    assert sorted(np.take(found["mean_speed"], longest)) == pytest.approx(
        sorted(speeds(truth)), 0.1
    )
    assert list(names["tracks"]) == [0, -1] and Path("last.png").is_file()


def speeds(paths):
    return abs(np.diff(paths)).mean(1) * RATE / PIXELS_A_CM


def in_centre(paths):
    return abs(paths - (160 + 120j)) < 60
