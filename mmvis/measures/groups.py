"""Sums the measures up for each group of the sheet, as a mean, a spread and a number.

Animals that share an arena, or a video without arenas, are not independent. They are averaged
first, and so count as one replicate.
"""

from collections.abc import Mapping, Sequence

import pandas

from mmvis.measures.measurer import Table

# Each table's measures with their units, in which {} stands for the unit of length.
_BOUTS = {
    f"{state}_{name}": unit
    for state in ("immobile", "freezing", "contact")
    for name, unit in (("time", "s"), ("bouts", ""), ("latency", "s"))
}
_MOVEMENT = {"measured_time": "s", "distance": "{}", "mean_speed": "{}/s", "top_speed": "{}/s"}
_MEASURES = {
    "tracks": _MOVEMENT | _BOUTS | {"nearest_distance": "{}"},
    "zones": {"time": "s", "share": "", "distance": "{}", "entries": "", "latency": "s"},
    "lines": {"crossings": ""},
    "arenas": {"spread": "{}", "alignment": ""},
}
COLUMNS = ("measure", "place", "mean", "sd", "sem", "n", "unit")
_WINDOWS = ("bin", "period")


def replicates(
    table: pandas.DataFrame, keys: Sequence[str], measures: Sequence[str]
) -> pandas.DataFrame:
    """Averages the measures over the rows that have the same video, arena and `keys`."""
    enclosure = [name for name in ("video", "arena") if name in table]
    return table.groupby([*enclosure, *keys], sort=False, as_index=False)[[*measures]].mean()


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
        means = replicates(table, [*keys, "place"], [*measures])
        groups = means.groupby([*keys, "place"], sort=False)
        for measure, form in measures.items():
            summary = groups[measure].agg(mean="mean", sd="std", sem="sem", n="count")
            # Equal values differ by their rounding errors, which are no spread.
            summary.loc[summary["sd"] < 1e-9 * summary["mean"], ["sd", "sem"]] = 0
            summary = summary[summary["n"] > 0].reset_index()
            parts.append(summary.assign(measure=measure, unit=form.format(unit)))
    if not (parts := [part for part in parts if len(part)]):
        return {}
    return pandas.concat(parts)[[*keys, *COLUMNS]].to_dict("list")
