"""Reads the user's own sheet, which gives videos, arenas and tracks a treatment or a name."""

import csv
import logging
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from mmvis.base.errors import MmvisError, listing, suggestion
from mmvis.base.files import read_errors
from mmvis.base.tables import NO_TABLE, name_in, read_dialect, unguarded
from mmvis.measures.timeline import Columns

log = logging.getLogger(__name__)

_KEYS = ("video", "arena", "track")
_SPELLINGS = {"well": "arena"}
_GROUPS = ("treatment", "group")  # columns that make the groups, if the user names none

Key = tuple[str | None, str | None, int | None]  # None stands for any


class Sheet:
    """Gives an animal the values of every row whose video, arena and track are its own or blank."""

    def __init__(self, given: Any, titles: Collection[str], arenas: Collection[str]) -> None:
        """Takes a CSV or Excel file, a table's columns, or None for a sheet that says nothing."""
        self.where = given if isinstance(given, str | PathLike) else "The sheet"
        self.columns, self._rows = list[str](), dict[Key, tuple[int, dict[str, str]]]()
        self._unused, self._undescribed = set[Key](), list[str]()
        if given is None:
            return
        header, *rows = _numbered_rows(given)
        names = [_SPELLINGS.get(x.lower(), x.lower()) for x in header[1]]
        names = [name if name in _KEYS else x for name, x in zip(names, header[1], strict=True)]
        self.columns = [name for name in names if name and name not in _KEYS]
        if len({*map(str.lower, filter(None, names))}) < sum(map(bool, names)):
            raise MmvisError(f"{self.where} has two columns of one name. Rename one.")
        if not self.columns:
            raise MmvisError(f"{self.where} has no column of your own. Add one, such as treatment.")
        for line, cells in rows:
            if any(cell for name, cell in zip([*names, ""], cells, strict=False) if not name):
                raise MmvisError(f"{self.where}, row {line}: a cell has no heading. Give it one.")
            values = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
            key = self._key(line, values, titles, arenas)
            first, earlier = self._rows.setdefault(key, (line, values))
            if earlier != values:
                raise MmvisError(
                    f"{self.where}: the rows {first} and {line} are about the same animals. Join "
                    "them, or tell them apart by video, arena or track."
                )
        self._unused = {*self._rows}

    def _key(
        self, line: int, values: dict[str, str], titles: Collection[str], arenas: Collection[str]
    ) -> Key:
        """Takes the video, the arena and the track out of a row's values."""
        video, arena, track = (values.pop(name, None) for name in _KEYS)
        place = f"{self.where}, row {line}"
        if not (video or arena or track):
            raise MmvisError(f"{place} names no video, arena or track. Name one, or remove it.")
        if video:  # A sheet may list more videos than are measured, and name their files.
            video = name_in(video, titles) or name_in(Path(video).stem, titles) or video
        if arena and not name_in(arena, arenas):
            remedy = suggestion(arena, arenas) if arenas else "Draw arenas in the file of zones."
            raise MmvisError(f"{place}: there is no arena {arena!r}. {remedy}")
        if track and not re.fullmatch(r"[0-9]{1,12}([.,]0+)?", track):
            raise MmvisError(
                f"{place}: {track!r} is no track's number. Give a name its own column."
            )
        number = int(re.split("[.,]", track)[0]) if track else None
        return video, arena and name_in(arena, arenas), number

    def describe(self, video: str, arenas: Sequence[str], tracks: Sequence[int | None]) -> Columns:
        """Returns the user's columns for some tracks, or with None for their arenas as wholes."""
        columns = {name: np.full(len(tracks), "", object) for name in self.columns}
        for row, (arena, track) in enumerate(zip(arenas, tracks, strict=True) if columns else ()):
            keys = [
                x
                for x in product((video, None), {arena or None, None}, {track, None})
                if x in self._rows
            ]
            self._unused.difference_update(keys)
            if not keys and track is not None:
                self._undescribed.append(f"{arena or f'track {track}'} in {video}")
            for line, values in map(self._rows.__getitem__, keys):
                for name, value in values.items():
                    if (other := columns[name][row]) and other != value:
                        raise MmvisError(
                            f"{self.where}, row {line}: the {name} is {value!r}, and another row "
                            f"gives the same animal {other!r}. Leave one of them blank."
                        )
                    columns[name][row] = value
        return columns

    def require_free(self, ours: Iterable[str]) -> None:
        """Refuses if a column of the user's has one of these names, which a table needs."""
        if taken := sorted({*ours} & {*self.columns}):
            raise MmvisError(
                f"{self.where} has a column {taken[0]}, and so have the tables. Rename it."
            )

    def texts(self) -> list[str]:
        """Lists all the values of the user's columns."""
        return [text for _, values in self._rows.values() for text in values.values()]

    def groups(self, asked: Sequence[str] | str | None) -> list[str]:
        """Returns the columns whose values make the groups."""
        if asked is None:
            named = [name for name in self.columns if name.lower() in _GROUPS]
            return named or [name for name in self.columns if name.lower() != "name"]
        asked = [asked] if isinstance(asked, str) else asked
        for name in asked:
            if not name_in(name, self.columns):
                remedy = suggestion(name, self.columns) if self.columns else "Add --sheet."
                raise MmvisError(f"No column of the sheet is named {name!r}. {remedy}")
        return [*dict.fromkeys(str(name_in(name, self.columns)) for name in asked)]

    def warn_of_the_unmatched(self) -> None:
        """Warns of rows that fitted nothing, and of animals that no row fitted."""
        if lines := sorted(self._rows[key][0] for key in self._unused):
            log.warning("%s: these rows fit no animal: %s", self.where, listing(lines))
        if self._undescribed:
            log.warning("%s has no row for %s.", self.where, listing(self._undescribed))


def _numbered_rows(given: Any) -> list[tuple[int, list[str]]]:
    """Returns the header and the rows that are not blank, as text and with their numbers."""
    keys = [*_KEYS, *_SPELLINGS]
    rows: Iterable[Sequence[Any]]
    if hasattr(given, "keys"):
        rows = [[*given.keys()], *zip(*(given[name] for name in given), strict=False)]
    elif not isinstance(given, str | PathLike):
        raise MmvisError(f"sheet is a {type(given).__name__}. Give a file's path, or a table.")
    elif (path := Path(given)).suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
        rows = _excel_rows(path)
    else:
        encoding, delimiter, *_ = read_dialect(path, keys, any_of=True)
        try:
            lines = path.read_text(encoding).removeprefix("\ufeff").splitlines(keepends=True)
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except (UnicodeError, csv.Error):
            raise MmvisError(NO_TABLE.format(path)) from None
    texts = [(n, [*map(_text, row)]) for n, row in enumerate(rows, 1)]
    for number, cells in texts:
        if any(cell.lower() in keys for cell in cells):
            return [row for row in texts[number - 1 :] if any(row[1])]
    raise MmvisError(f"The sheet has none of the columns {listing(keys)}. Name one so.")


def _excel_rows(path: Path) -> list[Sequence[Any]]:
    from openpyxl import load_workbook

    with read_errors(path), path.open("rb") as file:
        try:
            return list(load_workbook(file, read_only=True, data_only=True).worksheets[0].values)
        except (BadZipFile, KeyError, OSError, SyntaxError, ValueError):
            raise MmvisError(f"Cannot read {path}. Save it as .xlsx, or as CSV UTF-8.") from None


def _text(cell: Any) -> str:
    if cell is None or (isinstance(cell, float) and np.isnan(cell)):
        return ""
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")
    return unguarded(text.strip())
