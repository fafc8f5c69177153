"""Compares several training runs in one table and one plot, for `mmvis compare`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmvis.base.files import atomic_write
from mmvis.base.outputs import claim
from mmvis.base.tables import to_csv
from mmvis.drawing.curves import runs_figure
from mmvis.evaluation.runs import differing_settings, read_runs

log = logging.getLogger(__name__)

TABLE, PLOT = "runs.csv", "runs.png"
_WIDEST = 40  # letters of a cell on the terminal


def compare(folders: Sequence[Path], out: Path) -> str:
    """Writes the table and the plot, and returns the table as text."""
    runs = read_runs(folders)
    rows, settings = [run.row() for run in runs], differing_settings(runs)
    if "data.val.ann_file" in settings:
        log.warning("These runs name different files of held-out videos. Are those the same?")
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    cells = {key: [x if x is None else str(x) for x in values] for key, values in settings.items()}
    numeric = {k: xs for k, xs in settings.items() if all(type(x) in (int, float) for x in xs)}
    with claim(out, [TABLE, PLOT]) as outputs:
        outputs.write(TABLE, to_csv(columns | cells | numeric))
        with outputs.writing(PLOT) as draft, atomic_write(draft) as file:
            runs_figure({run.name: run.records for run in runs}).savefig(file, format="png")
    figures = {k: [f"{x:.3f}" if type(x) is float else x for x in xs] for k, xs in columns.items()}
    return _as_text(figures | cells)


def _as_text(columns: Mapping[str, Sequence[object]]) -> str:
    """Lays the table out with a column for each run, as settings are many and their names long."""

    def shown(value: object) -> str:
        text = "-" if value is None else str(value)
        return text if len(text) <= _WIDEST else "..." + text[3 - _WIDEST :]

    rows = [[name, *map(shown, values)] for name, values in columns.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
