"""Describes a run's final scores, and reads runs back with their settings, scores and curves."""

import os
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.base.files import read_json, read_json_lines, read_versioned
from mmvis.base.names import in_frame_order
from mmvis.config.check import check
from mmvis.config.schema import Config, SplitConfig
from mmvis.config.sections import leaves, plain
from mmvis.drawing.curves import Curves, run_curves
from mmvis.evaluation.scores import Scores
from mmvis.labels.annotations import Annotations
from mmvis.labels.fingerprints import video_fingerprints

LogRecord = dict[str, Any]

VERSION = 1
FINAL_SCORES = "final_scores.json"
FIGURES = ("AP", "AP50", "AP75", "AR1", "AR10", "HOTA")


class Run(NamedTuple):
    """Holds what `compare` shows of a training run."""

    path: Path
    settings: dict[str, object]  # by dotted key; `data.test` is the split that was scored
    held_out: tuple[str, ...]  # the fingerprints of the scored videos, if they are known
    row: dict[str, Any]  # its length, its scores after its last step, and its best ones
    curves: Curves


class _Final(msgspec.Struct):
    step: int = 0
    summary: dict[str, float] = {}
    identity: dict[str, int | float] = {}
    test_cfg: dict[str, Any] | None = None  # This and the rest are absent up to release 0.2.0.
    split: dict[str, Any] | None = None
    videos: tuple[str, ...] = ()


class _Description(msgspec.Struct):
    config: dict[str, Any]
    code: dict[str, dict[str, Any]] = {}
    data_checksums: list[int] = []
    step_pairs: int | None = None


def final_scores(
    step: int, scores: Scores, config: Config, split: SplitConfig, labels: Annotations
) -> dict[str, object]:
    """Returns the content of final_scores.json: the scores, and how and on what they were got."""
    if labels.pictures:  # These have no identities to keep.
        scores = Scores(scores.summary, scores.per_class)
    how = {"test_cfg": config.test_cfg, "split": split, "videos": video_fingerprints(labels)}
    return {"version": VERSION, "step": step} | msgspec.to_builtins(scores) | how


def read_records(path: Path) -> list[LogRecord]:
    """Reads the whole records of a metrics.jsonl."""
    return [x for x in read_json_lines(path, LogRecord) if {"mode", "step"} <= x.keys()]


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Reads the runs in these folders, at any depth, less those that were moved aside."""
    paths = []
    for folder in folders:
        found = [x.parent for x in folder.rglob("run.json")]
        kept = [x for x in found if not x.relative_to(folder).match("previous_[0-9]*")]
        if not kept:
            raise MmvisError(
                f"{folder} has no run.json. Give work directories of train or finetune, or a "
                "folder that holds some."
            )
        paths += in_frame_order(kept, _with_plain_numbers)
    once = {path.resolve(): Path(os.path.normpath(path.absolute())) for path in paths}
    if len({Path(path.anchor) for path in once.values()}) > 1:
        raise MmvisError("The runs lie on several drives. Copy them to one.")
    return list(map(_read_run, once.values()))


def _with_plain_numbers(path: Path) -> str:
    """Spells 1e-05 as 0.00001, so that a sweep's folders sort by their values."""
    return re.sub(r"(?<==)\d(\.\d+)?e-\d\d\b", lambda x: f"{Decimal(x[0]):f}", str(path))


def _read_run(folder: Path) -> Run:
    described = read_json(folder / "run.json", _Description)
    config = check(described.config, str(folder / "run.json"))
    records = read_records(folder / "metrics.jsonl")
    steps = max((record["step"] for record in records), default=0)
    validations = {record["step"]: record for record in records if record["mode"] == "val"}
    epochs = max((record.get("epoch", 0) for record in records), default=0)
    at_end = epochs >= config.total_epochs or steps >= (config.max_steps or steps + 1)
    path = folder / FINAL_SCORES
    final = read_versioned(path, _Final, VERSION) if path.is_file() else _Final()
    if final.step != steps or not at_end:  # The run has been lengthened since.
        final = _Final()
    scores = final.summary | final.identity
    if steps not in validations:
        records.append({"mode": "val", "step": steps} | scores)
    elif at_end and not scores:  # Release 0.1.0 wrote no final scores.
        scores = validations[steps]

    values = msgspec.to_builtins(config)
    data = values["data"]
    data["test"] = final.split or data["val" if validations else "test"]
    values["test_cfg"] = final.test_cfg or values["test_cfg"]
    values = plain(msgspec.to_builtins(check(plain(values), str(path))))  # in today's keys
    settings = {key: value for key, value in leaves(values) if not key.startswith("data.val.")}
    recorded = {f"code.{name}": x.get("sha256", "")[:8] for name, x in described.code.items()}
    recorded["training_labels"] = " ".join(f"{x:08x}" for x in described.data_checksums)
    recorded["step_pairs"] = described.step_pairs
    settings |= {key: value for key, value in recorded.items() if value}

    row = {"steps": steps, "minutes": sum(record.get("time", 0) for record in records) / 60}
    row |= {name: scores.get(name) for name in (*FIGURES, "IDF1", "switches")}
    for name in ("AP", "HOTA"):
        row[f"best_{name}"] = max((x[name] for x in records if name in x), default=None)
    return Run(folder, settings, final.videos, row, run_curves(records))
