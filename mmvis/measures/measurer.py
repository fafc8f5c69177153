"""Gathers the rows of one video after another into tables, with the names of whom they are of."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.measures.behaviour import Behaviour, Rows, path_rows
from mmvis.measures.method import Method
from mmvis.measures.scene import WARNINGS, Scene, prepare, require_fit, unit_of
from mmvis.measures.sheet import Sheet
from mmvis.measures.timeline import Columns
from mmvis.measures.zones_file import Layout, ZonesFile
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)

Table = dict[str, list[Any]]

FILES = {
    "tracks": "per_track.csv", "zones": "per_zone.csv", "lines": "per_line.csv",
    "pairs": "per_pair.csv", "arenas": "per_arena.csv", "bouts": "bouts.csv",
    "groups": "per_group.csv",
}  # fmt: skip

_WITH_LENGTHS = ("tracks", "zones", "pairs", "arenas")
_WHOLE_NUMBERS = ("_frame", "_bouts", "approaches", "approached_by", "track")  # that may be blank


@dataclass(frozen=True)
class Measures:
    """Holds the tables that `mmvis.measure` returns, which docs/measuring.md describes.

    Each but `frames` is a dict of columns, as `pandas.DataFrame` takes it. Blanks are NaN.

    Attributes:
        tracks: a row for each track.
        zones: a row for each track and zone.
        lines: a row for each track, line and direction.
        pairs: a row for each two tracks that share an arena.
        arenas: a row for the animals of each arena or video together.
        bouts: a row for each bout of immobility or freezing, each visit and each contact.
        groups: a row for each of the sheet's groups and each measure.
        frames: a DataFrame with a row for each track and frame.
        bins: the same tables but `frames`, by bin, if there are bins.
        periods: the same by period.
    """

    tracks: Table = field(default_factory=dict)
    zones: Table = field(default_factory=dict)
    lines: Table = field(default_factory=dict)
    pairs: Table = field(default_factory=dict)
    arenas: Table = field(default_factory=dict)
    bouts: Table = field(default_factory=dict)
    groups: Table = field(default_factory=dict)
    frames: "pandas.DataFrame | None" = None
    bins: "Measures | None" = None
    periods: "Measures | None" = None


class Measurer:
    """Gathers the measures of videos, and the warnings about them."""

    def __init__(
        self, zones: ZonesFile, method: Method, infos: Mapping[str, VideoInfo], sheet: Any = None
    ) -> None:
        """Refuses zones or a sheet that do not fit these videos, before any is measured."""
        self.zones, self.method = zones, method
        layouts = {title: zones.of(title) for title in infos} or {"": zones.of("")}
        self.unit = unit_of(next(iter(layouts.values())))
        for title, layout in layouts.items():
            require_fit(layout, infos.get(title, VideoInfo("")))
            if unit_of(layout) != self.unit:
                raise MmvisError(
                    f"{title} would be measured in {unit_of(layout)}, and the videos before it in "
                    f"{self.unit}. Give each a scale, in the same unit."
                )
        arenas = {name for x in layouts.values() for y in x.arenas or [] for name in y.names()}
        self.has_arenas, self.has_periods = bool(arenas), any(x.periods for x in layouts.values())
        self.sheet = Sheet(sheet, infos, arenas)
        self._parts = defaultdict[tuple[str, str], list[Columns]](list)  # by kind and table
        self._warnings, self._too_short = defaultdict[str, list[str]](list), 0

    def add(self, video: VideoTracks) -> tuple[Behaviour, Columns]:
        """Measures one video, and returns its behaviour and the columns that name its tracks."""
        scene = prepare(video, self.zones.of(video.info.title), self.method)
        behaviour = Behaviour(scene)
        return behaviour, self._add_rows(scene, behaviour.rows)

    def add_paths(self, video: VideoTracks) -> None:
        """Measures only what needs no masks and no zones, for the per_track.csv of `track`."""
        scene = prepare(video, Layout(), self.method)
        self._add_rows(scene, [path_rows(scene)])

    def _add_rows(self, scene: Scene, all_rows: Iterable[Rows]) -> Columns:
        """Adds rows to the tables, each after the columns that say whom and when it is about."""
        ids = scene.paths.ids.tolist()
        arena_names = np.array(scene.arenas.names or [""], object)
        of_arenas, of_tracks = {"arena": arena_names}, {"arena": arena_names[scene.homes]}
        if not self.has_arenas:
            of_arenas, of_tracks = {}, {}
        of_tracks["track"] = scene.paths.ids
        of_tracks["class"] = np.array([*map(scene.video.class_of, ids)], object)
        users = self.sheet.describe(scene.title, [*arena_names[scene.homes]], ids)
        of_arenas |= self.sheet.describe(scene.title, [*arena_names], [None] * len(arena_names))
        # The other track of a pair has its own names, and -1 picks the blank at their end.
        of_others = {"track": np.r_[ids, np.nan]} | {k: np.r_[x, [""]] for k, x in users.items()}
        self.sheet.require_free([*of_tracks, "video", "unit"])
        of_tracks |= users

        for rows in all_rows:
            whom, owners = (
                (of_tracks, rows.tracks) if rows.arenas is None else (of_arenas, rows.arenas)
            )
            named = {"video": np.full(len(rows.series), scene.title, object)}
            named |= {name: values[owners] for name, values in whom.items()}
            if rows.others is not None:
                named |= {f"other_{name}": x[rows.others] for name, x in of_others.items()}
            columns = dict(rows.columns)
            if rows.table in _WITH_LENGTHS:
                columns["unit"] = np.full(len(rows.series), self.unit, object)
            for number, (kind, _, labels) in enumerate(scene.windows):
                self.sheet.require_free([*labels, *columns])
                (own,) = np.nonzero(rows.series == number)
                part = {name: values[own] for name, values in named.items()}
                part |= {name: values[rows.windows[own]] for name, values in labels.items()}
                self._parts[kind, rows.table].append(part | {k: x[own] for k, x in columns.items()})
        if len(empty := np.setdiff1d(np.arange(len(scene.arenas)), scene.homes)):
            blank = {"video": scene.title, "frames_found": 0, "unit": self.unit}
            part = {name: np.full(len(empty), value, object) for name, value in blank.items()}
            self._parts["whole", "tracks"].append(
                part | {k: x[empty] for k, x in of_arenas.items()}
            )
        for kind, what in scene.warnings:
            self._warnings[kind].append(what)
        self._too_short += scene.too_short
        return of_tracks

    def texts(self) -> list[str]:
        """Lists the user's names that may stand in a table, so that its encoding can be marked."""
        return [msgspec.json.encode(self.zones).decode(), *self.sheet.texts()]

    def finish(self) -> dict[str, dict[str, Any]]:
        """Logs each kind of warning once, and returns the tables by their kind of window."""
        for kind, subjects in self._warnings.items():
            log.warning(WARNINGS[kind], listing(subjects))
        self.sheet.warn_of_the_unmatched()
        if self._too_short:
            log.info(
                "%s left out, as found in under %s.",
                counted(self._too_short, "track is", "tracks are"),
                counted(self.method.min_frames, "frame"),
            )
        if not self._parts:  # An empty table still has its columns.
            self.add(VideoTracks.from_detections(VideoInfo(""), [], [], []))
        tables = defaultdict[str, dict[str, Table]](dict)
        for (kind, name), parts in self._parts.items():
            tables[kind][name] = _joined(parts, by_start=name == "bouts")
        return tables


def _joined(parts: list[Columns], by_start: bool) -> Table:
    """Joins rows into a table of plain lists. A column that a part lacks is blank there."""
    table, sizes = {}, [len(part["video"]) for part in parts]
    for name in dict.fromkeys(name for part in parts for name in part):
        pieces = (x.get(name, np.full(n, np.nan)) for x, n in zip(parts, sizes, strict=True))
        table[name] = np.concatenate([*pieces])
    order: Any = slice(None)
    if by_start and len(titles := table["video"]):
        videos = np.cumsum(np.r_[False, titles[1:] != titles[:-1]])
        order = np.lexsort((table["start"], table["start_frame"], videos))
    lists = {name: values[order].tolist() for name, values in table.items()}
    for name, values in table.items():
        if name.endswith(_WHOLE_NUMBERS) and values.dtype.kind == "f":
            lists[name] = [x if x != x else int(x) for x in lists[name]]
    return lists
