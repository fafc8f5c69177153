"""A config for short sweeps, and the table that they should give."""

import numpy as np

from tests.releases.outcomes import SMALL
from tests.support import ROOT, TINY, read_json, write_json

FIGURES = ("AP", "AP50", "AP75", "AR1", "AR10", "HOTA")


def trained_config(folder, data_root):
    """Writes a config of two steps from trained weights, whose scores vary with the seed."""
    start = str(ROOT / "tests/releases/0.1.0/trained.safetensors")
    stated = {"_base_": TINY, "data_root": str(data_root), "load_from": start, "max_steps": 2}
    stated["lr_config"] = {"warmup_iters": 0}
    return str(write_json(folder / "short.json", SMALL | stated))


def latex_rows(table):
    body = table.partition("\\midrule\n")[2].partition("\\bottomrule")[0]
    return [[cell.strip() for cell in row.split("&")] for row in body.split("\\\\\n")[:-1]]


def rows_of_runs(folder, rates, seeds):
    """Works the table's rows out from the runs' own scores."""
    rows = []
    for rate in rates:
        runs = [folder / f"optimizer.lr={rate}/seed={seed}" for seed in seeds]
        configs = [read_json(run / "run.json")["config"] for run in runs]
        assert [(x["optimizer"]["lr"], x["seed"]) for x in configs] == [(rate, x) for x in seeds]
        scores = [read_json(run / "final_scores.json") for run in runs]
        values = 100 * np.array(
            [[(x["summary"] | x["identity"])[k] for k in FIGURES] for x in scores]
        )
        means, deviations = values.mean(0), values.std(0, ddof=1)
        assert deviations.max() > 0.1  # Else a table of one run's scores would pass.
        cells = [rf"{m:.1f} $\pm$ {d:.1f}" for m, d in zip(means, deviations, strict=True)]
        rows.append([str(rate), str(len(seeds)), *cells])
    return rows
