"""Writes tables in which users' text stays text, and reads CSV however a spreadsheet saves it."""

import csv
import json
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import read_start
from mmvis.base.names import as_text

NO_TABLE = "{} is not a table in UTF-8. Save it as CSV UTF-8."
_FORMULA = ("=", "+", "-", "@")
_MOST_ABOVE = 20  # lines above a header
_WIDEST = 60  # letters of a cell on the terminal
# A row that began with [ or * would be read as an argument of the command before it.
_LATEX = {letter: "\\" + letter for letter in "#$%&_{}"} | {x: f"{{{x}}}" for x in "[]*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}

Columns = Mapping[str, Sequence[object]]


def guarded(name: str) -> str:
    """Puts an apostrophe before a name that a spreadsheet would run as a formula."""
    return "'" + as_text(name) if name.lstrip().startswith(_FORMULA) else as_text(name)


def unguarded(text: str) -> str:
    """Removes the apostrophe that `guarded` has put before a name."""
    return text[1:] if text[:1] == "'" and text[1:].lstrip().startswith(_FORMULA) else text


def marked(start: str, names: Iterable[str]) -> str:
    """Returns a table's start, with the byte-order mark that Excel needs for non-ASCII names."""
    return start if as_text("".join(names)).isascii() else "\ufeff" + start


def to_csv(columns: Columns) -> bytes:
    """Returns these columns as the content of a CSV file. None and NaN are left blank."""

    def written(value: object) -> str:
        if isinstance(value, str):
            return '"' + guarded(value).replace('"', '""') + '"'
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.9g}"
        return "" if value is None else str(value)

    rows = (map(written, row) for row in zip(*columns.values(), strict=True))
    header = (written(name) if set(name) & set(',"\r\n') else name for name in columns)
    text = "".join(",".join(row) + "\n" for row in chain([header], rows))
    return marked(text, [text]).encode()


def to_text(labels: Columns, figures: Columns) -> str:
    """Returns a table for the terminal, with `labels` flush left and `figures` flush right."""

    def cut(text: str) -> str:
        return text if len(text) <= _WIDEST else "..." + text[3 - _WIDEST :]

    return "".join("  ".join(row).rstrip() + "\n" for row in _aligned(labels, figures, cut))


def to_markdown(labels: Columns, figures: Columns) -> str:
    """Returns such a table in GitHub's Markdown."""
    head, *rows = _aligned(labels, figures, lambda x: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", x))
    dashes = ["-" * max(len(name) - 1, 2) for name in head]
    rule = [f":{x}" if at < len(labels) else f"{x}:" for at, x in enumerate(dashes)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *rows))


def to_latex(labels: Columns, figures: Columns) -> str:
    """Returns such a table as a LaTeX tabular, with the rules of the booktabs package."""
    cells = _aligned(labels, figures, lambda text: "".join(_LATEX.get(x, x) for x in text))
    head, *rows = (" & ".join(row) + r" \\" for row in cells)
    begin = rf"\begin{{tabular}}{{{'l' * len(labels)}{'r' * len(figures)}}}"
    lines = [begin, r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _aligned(labels: Columns, figures: Columns, escape: Callable[[str], str]) -> list[list[str]]:
    """Returns the header and the rows as padded text, with line breaks and the like spelt out."""
    columns = []
    for part, pad in ((labels, str.ljust), (figures, str.rjust)):
        for name, values in part.items():
            texts = map(as_text, (name, *values))
            cells = [escape(text if text.isprintable() else repr(text)[1:-1]) for text in texts]
            width = max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
    return list(map(list, zip(*columns, strict=True)))


def delimiter_of(line: str) -> str:
    """Returns the delimiter that a table's line has most of. At a tie, commas are decimal ones."""
    return max(";\t,", key=line.count)


class Dialect(NamedTuple):
    """Says how a table was saved."""

    encoding: str
    delimiter: str
    header: list[str]  # in lower case
    skipped: int  # lines above the header, such as a title or Excel's "sep=;"


def read_dialect(path: Path, needed: Sequence[str], any_of: bool = False) -> Dialect:
    """Finds a table's header, which is the first line that has these columns, or any of them."""
    encoding, misses = json.detect_encoding(read_start(path, 4)), [list(needed)]
    try:
        with path.open(encoding=encoding, newline="") as file:
            for skipped in range(_MOST_ABOVE):
                delimiter = delimiter_of(line := file.readline(2**16))
                names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                header = [name.strip().lower() for name in names]
                misses.append([name for name in needed if name not in header])
                if len(misses[-1]) < (len(needed) if any_of else 1):
                    return Dialect(encoding.removesuffix("-sig"), delimiter, header, skipped)
    except (UnicodeError, csv.Error):
        raise MmvisError(NO_TABLE.format(path)) from None
    if any_of:
        raise MmvisError(f"{path} has none of the columns {listing(needed)}. Name one so.")
    absent = min(misses, key=len)
    raise MmvisError(f"{path} has no column {listing(absent)}. Give the table as mmvis wrote it.")


def name_in(cell: str, names: Collection[str]) -> str | None:
    """Finds the one name that a cell stands for. A spreadsheet may have saved 007 as 7."""

    def plain(text: str) -> str:
        text = unicodedata.normalize("NFC", text).strip().casefold()
        return re.sub(r"(?<![0-9.])0+(?=[0-9])", "", text)

    if cell in names:
        return cell
    alike = [name for name in names if plain(name) == plain(cell)]
    return alike[0] if len(alike) == 1 else None


def number(text: str) -> float:
    """Reads a cell's number, which may have a decimal comma. A blank is NaN, as is R's NA."""
    return math.nan if text.strip() in ("", "NA") else float(text.replace(",", "."))
