"""Sums the measures up for each group of the sheet, as a mean, a spread and a number."""

from collections.abc import Mapping

import pandas

from mmvis.measures.measurer import Table

_BOUTS = [
    f"{x}_{y}" for x in ("immobile", "freezing", "contact") for y in ("time", "bouts", "latency")
]
_MEASURES = {
    "tracks": ["measured_time", "distance", "mean_speed", "top_speed", *_BOUTS, "nearest_distance"],
    "zones": ["time", "share", "distance", "entries", "latency"],
    "lines": ["crossings"],
    "arenas": ["spread", "alignment"],
}
COLUMNS = ("measure", "place", "mean", "sd", "sem", "n", "unit")
_WINDOWS = ("bin", "period")


def group_table(tables: Mapping[str, Table], by: list[str], unit: str) -> Table:
    """Returns per_group.csv, with the groups in the order in which they first appear."""
    parts, keys = [], [*by, *(name for name in _WINDOWS if name in tables["tracks"])]
    for name, measures in _MEASURES.items():
        if not by or name not in tables:
            continue
        table = pandas.DataFrame(tables[name])
        table = table[(table[by] != "").any(axis=1)]
        place = table["line"] + ", " + table["direction"] if name == "lines" and len(table) else ""
        table = table.assign(place=table["zone"] if name == "zones" else place)
        groups = table.groupby([*keys, "place"], sort=False)
        for measure in measures:
            summary = groups[measure].agg(mean="mean", sd="std", sem="sem", n="count")
            # Equal values differ by their rounding errors, which are no spread.
            summary.loc[summary["sd"] < 1e-9 * summary["mean"], ["sd", "sem"]] = 0
            parts.append(summary[summary["n"] > 0].reset_index().assign(measure=measure))
    if not (parts := [part for part in parts if len(part)]):
        return {}
    table = pandas.concat(parts).assign(unit=unit)
    return table[[*keys, *COLUMNS]].to_dict("list")
