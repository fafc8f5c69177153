"""Gives each export a new folder, so that none changes under a run that reads it."""

import shlex
from itertools import count
from pathlib import Path
from typing import NamedTuple

from mmvis.base.names import as_text


class ExportReport(NamedTuple):
    """Holds what the page says of an export."""

    folder: str
    summary: str
    commands: list[tuple[str, str]]  # what each is for, and its line
    warnings: list[str]


def next_folder(out: Path, stem: str) -> Path:
    """Returns the first of STEM_1, STEM_2 and so on that does not exist in `out`."""
    return next(path for number in count(1) if not (path := out / f"{stem}_{number}").exists())


def command(*words: object) -> str:
    """Returns the mmvis command with these arguments, quoted for a shell."""
    return shlex.join(["mmvis", *map(as_text, words)])
