"""Reads training runs' scores, and finds the settings in which the runs differ."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.base.files import (
    read_json,
    read_json_lines,
    read_versioned,
    write_json,
)
from mmvis.config.check import check
from mmvis.config.sections import leaves
from mmvis.evaluation.scores import Scores

LogRecord = dict[str, Any]

VERSION = 1
FINAL_SCORES = "final_scores.json"
FIGURES = ("AP", "AP50", "HOTA", "IDF1", "switches")
_OF_A_FAMILY = ("model.", "train_cfg.", "test_cfg.")


class Run(NamedTuple):
    """Holds a training run's settings and the records of its log."""

    name: str
    settings: dict[str, object]  # by dotted key
    records: list[LogRecord]  # of metrics.jsonl, with the final scores as those of a validation

    def row(self) -> dict[str, object]:
        """Returns the run's row of the table: its length, its last scores and its best ones."""
        trained = [record for record in self.records if record["mode"] == "train"]
        scored = [record for record in self.records if record["mode"] == "val"]
        steps = max((record["step"] for record in self.records), default=0)
        last = scored[-1] if scored and scored[-1]["step"] == steps else {}
        best = {
            f"best_{name}": max((x[name] for x in scored if name in x), default=None)
            for name in ("AP", "HOTA")
        }
        minutes = sum(record.get("time", 0) for record in trained) / 60
        figures = {name: last.get(name) for name in FIGURES}
        return {"run": self.name, "steps": steps, "minutes": minutes, **figures, **best}


class _Final(msgspec.Struct):
    step: int = 0
    summary: dict[str, float] = {}
    identity: dict[str, int | float] = {}


class _Description(msgspec.Struct):
    config: dict[str, Any]


def save_final_scores(work_dir: Path, step: int, scores: Scores) -> None:
    """Writes the scores after a run's last step into its work directory."""
    content = {"version": VERSION, "step": step} | msgspec.to_builtins(scores)
    write_json(work_dir / FINAL_SCORES, content)


def read_records(path: Path) -> list[LogRecord]:
    """Reads the whole records of a metrics.jsonl."""
    return [x for x in read_json_lines(path, LogRecord) if {"mode", "step"} <= x.keys()]


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Reads work directories, and names each run by as much of its path as tells them apart."""
    paths = list(dict.fromkeys(Path(os.path.normpath(folder.absolute())) for folder in folders))
    root = os.path.commonpath([path.parent for path in paths])
    return [_read_run(path, str(path.relative_to(root))) for path in paths]


def _read_run(folder: Path, name: str) -> Run:
    if not (described := folder / "run.json").is_file():
        raise MmvisError(f"{folder} has no run.json. Give work directories of train or finetune.")
    stored = read_json(described, _Description).config
    settings = dict(leaves(msgspec.to_builtins(check(stored, str(described)))))  # in today's keys
    records = read_records(folder / "metrics.jsonl")
    if (path := folder / FINAL_SCORES).is_file():
        final = read_versioned(path, _Final, VERSION)
        records = [x for x in records if (x["mode"], x["step"]) != ("val", final.step)]
        records.append({"mode": "val", "step": final.step} | final.summary | final.identity)
    return Run(name, settings, sorted(records, key=lambda record: record["step"]))


def differing_settings(runs: Sequence[Run]) -> dict[str, list[object]]:
    """Returns each setting that differs, with each run's value of it or None.

    A key that only some of the model families have does not differ for that reason alone.
    """
    families = {str(run.settings.get("model.type")) for run in runs}
    differing = {}
    for key in dict.fromkeys(key for run in runs for key in run.settings if key != "work_dir"):
        values = compared = [run.settings.get(key) for run in runs]
        if len(families) > 1 and key.startswith(_OF_A_FAMILY):
            compared = [run.settings[key] for run in runs if key in run.settings]
        if any(value != compared[0] for value in compared):
            differing[key] = values
    return differing
