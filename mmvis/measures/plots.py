"""Plots time courses and groups, and saves all the plots of a measurement."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas

from mmvis.base.files import atomic_write
from mmvis.drawing.fonts import make_legible
from mmvis.measures.behaviour import Behaviour
from mmvis.measures.groups import replicates
from mmvis.measures.maps import Tiles, colour_of, overview
from mmvis.measures.measurer import Measures
from mmvis.measures.timeline import Cells, Columns, Windows, ratio
from mmvis.video.footage import Footage

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINTS = 120  # of a time course, unless there are bins
_MOST_LINES, _MOST_GROUPS, _MOST_ZONES = 12, 24, 6
_STYLE: Any = {
    "text.parse_math": False,  # Users' names stay text.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Text can be edited in a drawing program.
    "svg.fonttype": "none",
    "svg.hashsalt": "mmvis",  # With no date either, the same plot gives the same file.
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Plots:
    """Saves plots into a folder in some formats, and lists their PNG files for the report."""

    def __init__(self, folder: Path, formats: Sequence[str], unit: str) -> None:
        self.folder, self.formats, self.unit = folder, formats, unit
        self.of_videos, self.of_groups = dict[str, dict[str, Path]](), list[Path]()

    def add_video(
        self, behaviour: Behaviour, tracks: Columns, footage: Footage | None, name: str
    ) -> None:
        """Plots one video, whose tracks have these names, into files of this name."""
        scene = behaviour.scene
        drawn: dict[str, Callable[[Figure], None]] = {}
        if scene.is_measured.any():
            tiles = Tiles(scene, labels := _labels(tracks), self.unit)
            drawn = {"paths": tiles.paths, "occupancy": tiles.occupancy}
            if scene.paths.is_timed:
                drawn["time"] = lambda figure: _time_courses(figure, behaviour, labels, self.unit)
        drawn[""] = lambda figure: overview(figure, scene, footage)
        self.of_videos[scene.title] = {
            kind: self._save(draw, scene.title, Path(kind, name)) for kind, draw in drawn.items()
        }

    def add_groups(self, measures: Measures, by: list[str]) -> None:
        """Plots each replicate's measures by group, and the groups' speeds by bin or period."""
        if not measures.groups:
            return
        draw = partial(_groups, measures=measures, by=by, unit=self.unit)
        self.of_groups.append(self._save(draw, "", Path("groups", "totals")))
        for window, part in (("bin", measures.bins), ("period", measures.periods)):
            if part and part.groups:
                draw = partial(_group_courses, part=part, by=by, window=window, unit=self.unit)
                self.of_groups.append(self._save(draw, "", Path("groups", f"by_{window}")))

    def _save(self, draw: Callable[["Figure"], None], title: str, name: Path) -> Path:
        from matplotlib import rc_context
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        with rc_context(_STYLE):
            draw(figure := Figure(dpi=110, layout="constrained"))
            if title:
                figure.suptitle(title)
            make_legible(figure)
            for kind in self.formats:
                with atomic_write(self.folder / f"{name}.{kind}") as file:
                    if kind == "png":  # savefig would draw it twice, the first time for the layout.
                        FigureCanvasAgg(figure).print_png(file)
                    else:
                        figure.savefig(file, format=kind, dpi=200, metadata=_UNDATED[kind])
        return self.folder / f"{name}.png"


def _labels(tracks: Columns) -> list[str]:
    """Names each track by the sheet, or else by its arena and number."""
    blank = [""] * len(tracks["track"])
    names = next((values for key, values in tracks.items() if key.lower() == "name"), blank)
    arenas = [*tracks.get("arena", blank)]
    is_alone = all(arenas) and len({*arenas}) == len(arenas)
    return [
        (name or (arena if is_alone else f"{arena or ''} track {track}".strip()))[:30]
        for name, arena, track in zip(names, arenas, tracks["track"], strict=True)
    ]


def _time_courses(figure: "Figure", behaviour: Behaviour, labels: list[str], unit: str) -> None:
    """Plots the speed, and the shares of the animals in each kind of bout and in each zone."""
    scene, paths = behaviour.scene, behaviour.scene.paths
    clock = paths.clock[scene.is_measured]
    edges = np.linspace(clock.min(), clock.max(), min(_POINTS, len(clock)) + 1)
    if scene.method.bin and len(scene.windows[1].edges) > 2:
        edges = np.minimum(scene.windows[1].edges, clock.max())
    cells = Cells(paths, [Windows("bins", edges, {})])
    times, distances = cells.time(), cells.total(paths.lengths) * scene.pixel
    per, word = (60, "min") if edges[-1] > 600 else (1, "s")
    middles = (edges[1:] + edges[:-1]) / (2 * per)

    def of_all(amounts: Any) -> Any:
        return ratio(*(np.bincount(cells.windows, x, len(middles)) for x in (amounts, times)))

    visits = {name: x.spans for name, x in [*behaviour.visits.items()][:_MOST_LINES]}
    bouts = {k: x for k, x in behaviour.bouts.items() if k != "contact" or len(x.starts)}
    panels = {"In bouts": bouts} | ({"In zones": visits} if visits else {})
    figure.set_size_inches(13, 3.2 + 1.7 * len(panels))
    heights = [1.8] + [1] * len(panels)
    speed, *others = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    names = []
    for owner, track in enumerate(paths.ids.tolist() if len(paths.ids) <= _MOST_LINES else []):
        own = cells.owners == owner
        speeds = ratio(distances[own], times[own])
        speed.plot(middles[cells.windows[own]], speeds, color=colour_of(track), linewidth=0.8)
        names.append(labels[owner])
    speed.plot(middles, of_all(distances), "k", linewidth=2)
    speed.set_ylabel(f"Speed ({unit}/s)")
    _start_at_zero(speed)
    speed.legend(speed.lines, [*names, "all"], loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    for axes, (title, kinds) in zip(others, panels.items(), strict=True):
        for spans in kinds.values():
            axes.plot(middles, 100 * of_all(cells.time(spans)))
        axes.set(ylabel=f"{title} (%)", ylim=(-3, 103))
        axes.legend(axes.lines, [*kinds], loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    others[-1].set_xlabel(f"Time ({word})")
    for number, windows in enumerate(x for x in scene.windows if x.kind == "periods"):
        start, end = windows.edges.clip(edges[0], edges[-1]) / per
        for axes in (speed, *others):
            axes.axvspan(start, end, color="0.9" if number % 2 else "0.96", linewidth=0, zorder=0)
        place = speed.get_xaxis_transform()
        name = windows.labels["period"][0]
        speed.text((start + end) / 2, 1.01, name, transform=place, ha="center", va="bottom")


def _start_at_zero(axes: "Axes") -> None:
    """Lets the y axis reach from 0 to the highest value, with room for the marks at both."""
    top = axes.dataLim.y1 if axes.dataLim.y1 > 0 else 1
    axes.set_ylim(-0.03 * top, 1.06 * top)


def _by_group(table: Any, by: list[str]) -> pandas.DataFrame:
    """Indexes a table by the names of its groups, and drops the rows that have none."""
    rows = pandas.DataFrame(table)
    rows.index = [", ".join(filter(None, x)) for x in zip(*(table[k] for k in by), strict=True)]
    return rows[rows.index != ""]


def _groups(figure: "Figure", measures: Measures, by: list[str], unit: str) -> None:
    """Plots a dot for each replicate, with its group's mean and standard deviation."""
    titles = {"distance": f"Distance ({unit})", "mean_speed": f"Mean speed ({unit}/s)"}
    titles |= {f"{x}_time": f"{x.capitalize()} (s)" for x in ("immobile", "freezing", "contact")}
    tracks = _by_group(replicates(pandas.DataFrame(measures.tracks), by, [*titles]), by)
    panels = {title: tracks[name] for name, title in titles.items()}
    if measures.zones:
        zones = replicates(pandas.DataFrame(measures.zones), [*by, "zone"], ["share"])
        for zone, rows in [*_by_group(zones, by).groupby("zone", sort=False)][:_MOST_ZONES]:
            panels[f"In {zone} (% of the time)"] = 100 * rows["share"]
    panels = {k: x.dropna() for k, x in panels.items() if k == titles["distance"] or x.any()}
    groups, columns = [*dict.fromkeys(tracks.index)][:_MOST_GROUPS], min(len(panels), 3)
    figure.set_size_inches(13 * columns / 3, 3.3 * (rows := -(-len(panels) // columns)))
    for number, (title, values) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        for x, group in enumerate(groups):
            own = values[values.index == group]
            beside = 0.4 * (np.arange(len(own)) * 0.618 + 0.5) % 0.4 - 0.2
            axes.scatter(x + beside, own, 20, f"C{x % 10}", alpha=0.6, linewidths=0)
            axes.errorbar(x + 0.3, own.mean(), own.std(), fmt="_k", markersize=10, capsize=3)
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"}
        is_long = len(groups) * max(map(len, groups)) > 45
        axes.set_xticks(range(len(groups)), [x[:30] for x in groups], **(slant if is_long else {}))
        axes.set(ylabel=title, xlim=(-0.6, len(groups) - 0.4))
        _start_at_zero(axes)


def _group_courses(figure: "Figure", part: Measures, by: list[str], window: str, unit: str) -> None:
    """Plots each group's mean speed in each bin or period, with its standard error."""
    table = _by_group(part.groups, by)
    table = table[table["measure"] == "mean_speed"]
    places = dict(zip(part.tracks[window], part.tracks[f"{window}_start"], strict=True))
    figure.set_size_inches(13, 4)
    axes, lines = figure.subplots(), {}
    if window == "period":
        places = {
            name: number for number, name in enumerate(sorted(places, key=places.__getitem__))
        }
        axes.set_xticks([*places.values()], [*places])
    for group, rows in [*table.groupby(level=0, sort=False)][:_MOST_GROUPS]:
        rows = rows.assign(x=rows[window].map(places)).sort_values("x")
        lines[group] = axes.errorbar(rows["x"], rows["mean"], rows["sem"], marker="o", ms=3)
    axes.set_ylabel(f"Mean speed ({unit}/s), ± SEM")
    _start_at_zero(axes)
    axes.set_xlabel("Start of the bin (s)" if window == "bin" else "Period")
    axes.legend([*lines.values()], [*lines], loc="upper left", bbox_to_anchor=(1, 1))
