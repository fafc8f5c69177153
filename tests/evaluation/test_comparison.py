"""The tables and the plot of `mmvis compare`, from work directories that are written by hand."""

import csv
import io
import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest

from mmvis.base.tables import to_csv, to_latex, to_markdown
from mmvis.drawing.curves import groups_figure, run_curves
from tests.support import edit_json, read_json, tiny_config, write_json
from tests.sweeps import FIGURES, latex_rows, trained_config


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def compare(mmvis, monkeypatch):
    """Returns the groups as rows of their CSV, and the log. It draws nothing, to save time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)

    def run(*folders):
        status, out, log = mmvis("compare", *folders, "--format", "csv")
        assert status == 0, log
        return list(csv.DictReader(io.StringIO(out))), log

    return run


def write_run(name, ap, options=(), steps=2, videos=("a", "b"), **described):
    """A run of two steps whose figures are AP, and AP plus 0.01, 0.02 and so on."""

    options = {"max_steps": 2, "seed": int(name[-1]), "work_dir": name, **dict(options)}
    config = msgspec.to_builtins(tiny_config("data", options))
    write_json(Path(name, "run.json"), {"config": config, "data_checksums": [1]} | described)
    figures = {key: ap + place / 100 for place, key in enumerate(FIGURES)}
    records = [{"mode": "train", "epoch": 1, "step": x + 1, "loss": 1} for x in range(steps)]
    records.append({"mode": "val", "epoch": 1, "step": steps} | figures)
    Path(name, "metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in records))
    if steps == 2:
        final = {"version": 1, "step": 2, "summary": figures, "videos": videos}
        write_json(Path(name, "final_scores.json"), final)


def test_rows_are_in_the_order_of_their_values(compare):
    rates = [5e-06, 1e-05, 2.5e-05, 0.0001, 0.002, 0.01, 1.0]
    for rate in rates:
        write_run(f"w/optimizer.lr={rate}/seed=0", 0.5, {"optimizer.lr": rate})
    assert [float(row["optimizer.lr"]) for row in compare("w")[0]] == rates


def test_means_leave_out_unfinished_runs_and_those_moved_aside(mmvis):
    for name, ap in {"w/a/0": 0.1, "w/a/1": 0.2, "w/a/2": 0.6, "w/a/2/previous_1": 0.9}.items():
        write_run(name, ap, {"log_config.interval": len(name), "data_root": name})
    write_run("w/a/3", 0.9, steps=1)
    write_run("w/b/0", 0.5, {"lr_config.step": [1, 2]})
    write_run("w/c/0", 0.5, {"lr_config.step": [3]}, steps=1)
    status, table, log = mmvis("compare", "w", "w/a/1", "--format", "latex")
    assert status == 0 and "The means leave out a/3, c/0," in log
    assert latex_rows(table) == [
        ["{[}2{]}", "3", *(rf"{mean}.0 $\pm$ 26.5" for mean in range(30, 36))],
        ["{[}1, 2{]}", "1", *(f"{mean}.0" for mean in range(50, 56))],
        ["{[}3{]}", "0", *"------"],
    ]
    assert Path("comparison/groups.tex").read_text() == table
    assert "| 30.0 ± 26.5 |" in Path("comparison/groups.md").read_text()
    with Path("comparison/groups.csv").open() as file:
        first = next(csv.DictReader(file))
    assert (first["group"], float(first["HOTA_std"])) == ("a", pytest.approx(700**0.5))


@pytest.mark.parametrize(
    ("change", "column", "warning"),
    [
        ({"videos": ("b", "c", "d")}, "held_out", "and 1 on 3, and they have 1 in common"),
        ({"videos": ()}, "held_out", "An earlier release scored 1,"),
        ({"data_checksums": [2]}, "training_labels", ""),
        ({"step_pairs": 8}, "step_pairs", ""),
        ({"code": {"mine": {"sha256": "b"}}}, "code.mine", ""),
    ],
)
def test_what_the_config_does_not_show_sets_groups_apart(compare, change, column, warning):
    same = {"step_pairs": 4, "code": {"mine": {"sha256": "a"}}}
    write_run("0", 0.1, **same)
    write_run("1", 0.2, **same | change)
    write_run("2", 0.3, **same)
    write_run("3", 0.9, steps=1, **same)
    rows, log = compare(".")
    assert [(row["n"], row["AP"]) for row in rows] == [("2", "20"), ("1", "20")]
    assert list(rows[0])[14:] == [column] and warning in log


def test_a_repeated_seed_is_told(compare):
    write_run("a1", 0.1)
    write_run("b1", 0.1)
    assert "a1, b1 have the same settings and seed" in compare("a1", "b1")[1]


def test_only_a_test_of_the_last_step_gives_a_run_its_scores(mmvis, compare, own_shapes):
    config = trained_config(Path(), own_shapes)
    assert mmvis("train", config, "--work-dir", "a", "--steps", 1)[0] == 0
    assert mmvis("train", config, "--work-dir", "a")[0] == 0
    assert mmvis("test", config, "a/iter_1_1.pth")[0] == 0
    assert mmvis("test", config, "a/latest.pth", "--out", "a/trial.json")[0] == 0
    assert compare("a")[0][0]["n"] == "0"

    assert "HOTA" not in mmvis("test", config, "a/latest.pth")[1]
    flags = ("--min-score", 0.3, "--json", "expected.json")
    assert mmvis("eval", own_shapes / "valid.json", "a/results.json", *flags)[0] == 0
    expected, ([row], _) = read_json("expected.json"), compare("a")
    for name in FIGURES:
        value = (expected["summary"] | expected["identity"])[name]
        assert float(row[name]) == pytest.approx(100 * value)
    assert float(row["AP"]) > 0

    shutil.copytree("a", "b", symlinks=True)
    edit_json(own_shapes / "valid.json", lambda content: content["annotations"].pop())
    options = ("--cfg-options", "test_cfg.rcnn.score_thr=0.6")
    assert mmvis("test", config, "b/latest.pth", *options)[0] == 0
    rows, log = compare("a", "b")
    assert rows[1]["test_cfg.rcnn.score_thr"] == "0.6" and "have 1 in common" in log


def test_users_text_stays_text():
    labels = {'k,"y_': ["=a|b*_\n\\input{x} & 5% <i>$#~^"]}
    assert to_latex(labels, {}).splitlines()[4] == (
        r"=a\textbar{}b{*}\_\textbackslash{}n\textbackslash{}\textbackslash{}input\{x\} \& 5\% "
        r"\textless{}i\textgreater{}\$\#\textasciitilde{}\textasciicircum{} \\"
    )
    markdown = r"| =a\|b\*\_\\n\\\\input{x} \& 5% \<i\>\$#\~^ |"
    assert to_markdown(labels, {}).splitlines()[2:] == [markdown]
    [(key, [value])] = labels.items()
    assert list(csv.reader(io.StringIO(to_csv(labels).decode()))) == [[key], ["'" + value]]


def test_a_band_spans_the_runs_that_reach_each_step():
    runs = [[0.1, 0.2, 0.3], [0.2, 0.7], [0.6, 0.3, 0.5]]
    curves = [run_curves([{"step": x, "AP": ap} for x, ap in enumerate(run)]) for run in runs]
    [axes] = groups_figure({"group": curves}).axes
    np.testing.assert_allclose(axes.lines[0].get_ydata(), [30, 40, 40])
    corners = {tuple(point) for point in axes.collections[0].get_paths()[0].vertices.round(6)}
    assert corners == {(0, 10), (0, 60), (1, 20), (1, 70), (2, 30), (2, 50)}
