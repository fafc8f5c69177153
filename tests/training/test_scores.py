"""What a run keeps of its scores, and how runs are compared."""

import csv
import io
import sys

import cv2
import pytest

import mmvis as package
from mmvis.evaluation.scores import Scores
from tests.support import ROOT, TINY, metrics, read_json, tiny_config


@pytest.mark.parametrize(("figure", "epoch"), [("AP", 1), ("HOTA", 2)])
def test_best_follows_the_chosen_figure(shapes, tmp_path, monkeypatch, figure, epoch):
    figures = iter([(0.9, 0.1), (0.5, 0.6), (0.4, 0.5)])

    def score(results, identity, min_score):
        ap, hota = next(figures)
        return Scores({"AP": ap}, {}, {"HOTA": hota, "DetA": hota} if identity else {})

    monkeypatch.setattr("mmvis.training.validation.score", score)
    options = {"checkpoint_config.best": figure, "work_dir": str(tmp_path), "data.imgs_per_gpu": 12}
    package.train(tiny_config(shapes, options | {"data.train.img_scale": (64, 64)}), validate=True)
    assert (tmp_path / "best.pth").samefile(tmp_path / f"epoch_{epoch}.pth")
    assert [record["HOTA"] for record in metrics(tmp_path, "val")] == [0.1, 0.6, 0.5]
    final = read_json(tmp_path / "final_scores.json")
    assert (final["step"], final["identity"]["HOTA"]) == (len(metrics(tmp_path)), 0.5)


def test_fine_tuning_in_a_notebook_and_comparing(mmvis, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
        patch.setattr(sys, "stderr", cell)
        checkpoint, scores = package.finetune(shapes, config=TINY, steps=2, seed=1, work_dir="a")
    assert "Training:" in cell.getvalue() and checkpoint.is_file()
    assert read_json("a/final_scores.json")["identity"] == scores.identity != {}

    status, out, _ = mmvis("compare", "a", ROOT / "tests/releases/0.1.0/run")
    with (tmp_path / "comparison/runs.csv").open() as file:
        new, old = csv.DictReader(file)
    assert status == 0 and "data.train.ann_file" in out
    assert "optimizer.type" not in out and "workflow" not in out
    assert (new["steps"], new["seed"], new["max_steps"], old["HOTA"]) == ("2", "1", "2", "")
    assert float(new["HOTA"]) == pytest.approx(scores.identity["HOTA"])
    assert cv2.imread("comparison/runs.png").shape[1] == 3 * 450
    assert "has no run.json" in mmvis("compare", "a", "comparison")[2]
