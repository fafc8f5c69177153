"""Sums the measures up in a few lines for a terminal."""

import numpy as np

from mmvis.base.errors import counted
from mmvis.base.groups import grouped
from mmvis.measures.measurer import Measures, Table


def summary(measures: Measures) -> str:
    """Returns the totals of distance, gaps, bouts, zones and lines as text."""
    tracks = measures.tracks
    if not (count := sum(map(bool, tracks["frames_found"]))):
        return "There are no tracks to measure."
    total = {name: np.nansum(tracks[name]) for name in tracks if name.endswith(("time", "gaps"))}
    videos = len(set(tracks["video"]))
    during = f" in {_amount(total['measured_time'])} s" if total["measured_time"] else ""
    lines = [
        f"{counted(count, 'track')} in {counted(videos, 'video')} went "
        f"{_amount(np.nansum(tracks['distance']))} {tracks['unit'][0]}{during}."
    ]
    for kind, time, fate in (
        ("gaps", "gap_time", "left out, as neither movement nor rest. See --max-gap"),
        ("bridged_gaps", "bridged_time", "bridged by straight lines"),
    ):
        if total[kind]:
            length = f", of {_amount(total[time])} s in all," if total[time] else ""
            verb = "is" if total[kind] == 1 else "are"
            lines.append(f"{counted(total[kind], 'gap')}{length} {verb} {fate}.")
    # Both tracks of a contact have it, so contacts are counted by pair.
    for kind, table in (("immobile", tracks), ("freezing", tracks), ("contact", measures.pairs)):
        if seconds := np.nansum(table.get(f"{kind}_time", [])):
            bouts = counted(round(np.nansum(table[f"{kind}_bouts"])), "bout")
            lines.append(f"{kind.capitalize()}: {_amount(seconds)} s, {bouts}")
    for (zone,), (seconds, seen, unseen) in _sums(
        measures.zones, ["zone"], ["time", "entries", "entries_in_gaps"]
    ):
        stay = "" if np.isnan(seconds) else f"{_amount(seconds)} s, "
        lines.append(f"Zone {zone}: {stay}{_count(seen, unseen, 'entry', 'entries')}")
    for (line, direction), (seen, unseen) in _sums(
        measures.lines, ["line", "direction"], ["crossings", "crossings_in_gaps"]
    ):
        lines.append(f"Line {line}, {direction}: {_count(seen, unseen, 'crossing')}")
    return "\n".join(lines)


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _count(seen: float, unseen: float, *words: str) -> str:
    return counted(round(seen), *words) + (f", and {unseen:.0f} more in gaps" if unseen else "")


def _sums(
    table: Table, keys: list[str], amounts: list[str]
) -> list[tuple[tuple[str, ...], list[float]]]:
    """Groups a table's rows by the columns `keys`, and sums each group's `amounts`."""
    rows = zip(*(table.get(name, []) for name in keys + amounts), strict=True)
    groups = grouped(rows, lambda row: row[: len(keys)]).items()
    return [(key, np.sum([x[len(keys) :] for x in some], 0).tolist()) for key, some in groups]
