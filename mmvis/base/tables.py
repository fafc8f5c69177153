"""Writes CSV tables that a spreadsheet opens safely, and reads them back however it saves them."""

import csv
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import read_start
from mmvis.base.names import as_text

NO_TABLE = "{} is not a table in UTF-8. Save it as CSV UTF-8."
_FORMULA = ("=", "+", "-", "@")


def guarded(name: str) -> str:
    """Puts an apostrophe before a name that a spreadsheet would run as a formula."""
    return "'" + as_text(name) if name.lstrip().startswith(_FORMULA) else as_text(name)


def unguarded(text: str) -> str:
    """Removes the apostrophe that `guarded` has put before a name."""
    return text[1:] if text[:1] == "'" and text[1:].lstrip().startswith(_FORMULA) else text


def marked(start: str, names: Iterable[str]) -> str:
    """Returns a table's start, with the byte-order mark that Excel needs for non-ASCII names."""
    return start if as_text("".join(names)).isascii() else "\ufeff" + start


def to_csv(columns: Mapping[str, Sequence[object]]) -> bytes:
    """Returns these columns as the content of a CSV file. None and NaN are left blank."""

    def written(value: object) -> str:
        if isinstance(value, str):
            return '"' + guarded(value).replace('"', '""') + '"'
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.9g}"
        return "" if value is None else str(value)

    rows = (map(written, row) for row in zip(*columns.values(), strict=True))
    text = "".join(",".join(row) + "\n" for row in chain([iter(columns)], rows))
    return marked(text, [text]).encode()


def delimiter_of(line: str) -> str:
    """Returns the delimiter that a table's line has most of. At a tie, commas are decimal ones."""
    return max(";\t,", key=line.count)


def read_dialect(path: Path, needed: Sequence[str]) -> tuple[str, str, list[str]]:
    """Returns a table's encoding, its delimiter and its header, which must have these columns."""
    encoding = json.detect_encoding(read_start(path, 4))
    try:
        with path.open(encoding=encoding, newline="") as file:
            first = file.readline(2**16)
        delimiter = delimiter_of(first)
        names = next(csv.reader([first], delimiter=delimiter, skipinitialspace=True), [])
    except (UnicodeError, csv.Error):
        raise MmvisError(NO_TABLE.format(path)) from None
    header = [name.strip().lower() for name in names]
    if absent := [name for name in needed if name not in header]:
        raise MmvisError(
            f"{path} has no column {listing(absent)}. Give the table as mmvis wrote it."
        )
    return encoding.removesuffix("-sig"), delimiter, header


def number(text: str) -> float:
    """Reads a cell's number, which may have a decimal comma. A blank is NaN, as is R's NA."""
    return math.nan if text.strip() in ("", "NA") else float(text.replace(",", "."))
