"""Writes bouts as the spreadsheet of events that BORIS imports into an observation."""

from pathlib import Path

import pandas
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from mmvis.base.errors import MmvisError
from mmvis.base.files import atomic_write

_TICK = 0.001  # seconds, to which BORIS keeps times


def write_boris(path: Path, bouts: pandas.DataFrame) -> None:
    """Writes one video's rows of bouts.csv. Each is a state event, with a start and a stop."""
    if bouts["start"].isna().any():
        raise MmvisError("BORIS needs times, and a video has none. Add --fps.")
    events = []
    for bout in bouts.to_dict("records"):
        start, stop = round(bout["start"], 3), round(bout["end"], 3)
        if stop - start >= _TICK / 2:
            subject, other = (_subject(bout, prefix) for prefix in ("", "other_"))
            names = subject, bout["behaviour"], bout["zone"] or other
            events += [(start, 1, *names), (stop, 0, *names)]
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["time", "subject", "code", "modifier", "comment"])
    for time, is_start, *texts in sorted(events):
        cells = [WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", x)) for x in texts]
        for cell in cells:
            cell.data_type = "s"  # A name that begins with = is no formula.
        sheet.append([time, *cells, "start" if is_start else "stop"])
    with atomic_write(path) as file:
        book.save(file)


def _subject(bout: dict, prefix: str) -> str:
    """Returns the sheet's name of a track or of its partner, or else a name by its number."""
    track = bout[f"{prefix}track"]
    return "" if pandas.isna(track) else bout.get(f"{prefix}name") or f"track {track:.0f}"
