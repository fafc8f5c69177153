"""Gives each export a new folder, so that none changes under a run that reads it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mmvis.editor.project import Project


class ExportReport(NamedTuple):
    """Holds what the page says of an export."""

    folder: str
    summary: str
    commands: list[tuple[str, str]]  # what each is for, and its line
    warnings: list[str]
    reports: dict[str, Path]  # of the measures, by their units


@contextmanager
def next_folder(project: Project, stem: str) -> Iterator[Path]:
    """Yields the path STEM_N for the block to write. N is above that of every earlier export.

    That holds for deleted ones too, whose models and tracks may live on under their names.
    """
    names = (re.fullmatch(rf"{re.escape(stem)}_([0-9]+)", x.name) for x in project.out.iterdir())
    number = max([project.db.note(f"last {stem}") or 0, *(int(x[1]) for x in names if x)]) + 1
    yield project.out / f"{stem}_{number}"
    project.db.set_note(f"last {stem}", number)
