"""Finds all that the animals of one video do, and lists it in the tables' columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmvis.base.groups import Floats, Ints
from mmvis.measures import social
from mmvis.measures.bodies import has_masks
from mmvis.measures.geometry import shape_of
from mmvis.measures.heading import Poses, find_poses
from mmvis.measures.lines import line_columns
from mmvis.measures.scene import Scene
from mmvis.measures.stillness import freezing_bouts, freezing_limits, immobile_bouts
from mmvis.measures.timeline import Cells, Columns, Spans, Timeline
from mmvis.measures.tracks import track_columns
from mmvis.measures.zones import Visits, find_visits, zone_columns


class Rows(NamedTuple):
    """Holds rows of a table, each with the window that it is of, and whom it is about."""

    table: str  # a field of `Measures`
    series: Ints  # positions in the scene's windows
    windows: Ints
    columns: Columns
    tracks: Ints | None = None  # as owners in the paths
    others: Ints | None = None  # the other track of a pair, or -1
    arenas: Ints | None = None  # for rows without a track


def path_rows(scene: Scene) -> Rows:
    """Returns the rows of per_track.csv with the columns that need no masks."""
    cells, paths, tracked = scene.cells, scene.paths, scene.clock.clock
    counts = tracked.searchsorted(cells.closes) - tracked.searchsorted(cells.opens)
    columns = track_columns(paths, cells, scene.pixel, counts * (scene.video.frames is not None))
    sizes = {"body_length": paths.body_lengths, "noise": paths.noise}
    columns |= {name: values[cells.owners] * scene.pixel for name, values in sizes.items()}
    return Rows("tracks", cells.series, cells.windows, columns, cells.owners)


@dataclass
class Behaviour:
    """Holds the poses, bouts and neighbours of a video's animals, and the rows of its tables."""

    scene: Scene

    def __post_init__(self) -> None:
        scene, paths, video = self.scene, self.scene.paths, self.scene.video
        self.with_masks = has_masks(video) or not len(paths.ids)
        if not self.with_masks:
            scene.warn("no masks")
        if np.isnan(paths.body_lengths).any():
            scene.warn("no size")
        self.poses: Poses = find_poses(video, paths, scene.aspect)
        self.bouts = dict[str, Spans]()  # of the kinds that can be told in this video
        if paths.is_timed:
            self.bouts["immobile"] = immobile = immobile_bouts(paths, scene.method)
            if self.with_masks:
                limits = self.freezing_limits
                self.bouts["freezing"] = freezing_bouts(
                    video, paths, immobile, limits, scene.method
                )
        self.visits = dict(self._visits())
        count = len(paths.owners)
        self.nearest = social.Nearest(np.full(count, -1, np.int32), np.full(count, np.inf))
        self.rows = [*self._social_rows(), *self._track_rows()]

    @cached_property
    def freezing_limits(self) -> Floats:
        """Returns for each track the share of its mask that may change while it freezes."""
        return freezing_limits(self.scene.video, self.scene.paths, self.scene.method)

    def _visits(self) -> Iterator[tuple[str, Visits]]:
        scene, zones = self.scene, {zone.name: zone for zone in self.scene.layout.zones or []}
        for name, zone in zones.items():
            drawn = (zones[other] for other in zone.outside or [name])
            places = [(scene.points_for(x), shape_of(x, scene.aspect)) for x in drawn]
            yield name, find_visits(scene.paths, places, is_remainder=bool(zone.outside))

    def _track_rows(self) -> Iterator[Rows]:
        scene, paths, cells = self.scene, self.scene.paths, self.scene.cells
        rows, none = path_rows(scene), Spans(np.zeros(0), np.zeros(0))
        for kind in ("immobile", "freezing", "contact"):
            is_known = ~np.isnan(paths.body_lengths[cells.owners]) & (kind in self.bouts)
            for name, values in cells.bout_columns(kind, self.bouts.get(kind, none)).items():
                rows.columns[name] = np.where(is_known, values, np.nan)
        rows.columns["nearest_distance"] = cells.mean(self.nearest.distances) * scene.pixel
        yield rows

        for name, visits in self.visits.items():
            columns = zone_columns(paths, cells, visits, scene.pixel)
            yield rows._replace(table="zones", columns=_named(cells, zone=name) | columns)
        for line in scene.layout.lines or []:
            ends = np.multiply(line.points, (scene.aspect, 1))
            for way, columns in line_columns(paths, scene.points_for(line), cells, ends).items():
                names = _named(cells, line=line.name, direction=way)
                yield rows._replace(table="lines", columns=names | columns)
        bouts = [(kind, "", self.bouts.get(kind, none)) for kind in ("immobile", "freezing")]
        for kind, zone, spans in bouts + [("visit", k, x.spans) for k, x in self.visits.items()]:
            found = _bout_rows(paths, cells, spans, kind, zone)
            yield found._replace(others=np.full(len(found.series), -1))

    def _social_rows(self) -> Iterator[Rows]:
        scene, paths, pixel = self.scene, self.scene.paths, self.scene.pixel
        crowds = social.Crowds.of(paths, scene.homes)
        if (most := crowds.counts.max(initial=0)) > social.MOST_TOGETHER:
            scene.warn("crowded")
        else:
            contacts = np.zeros((2, 0), np.int64)
            if self.with_masks and most > 1:
                gap = scene.method.contact_gap
                contacts = social.find_contacts(scene.video, paths, scene.homes, gap, scene.aspect)
            edges = np.zeros(len(paths.owners), np.int16)
            for pairs in social.find_pairs(paths, scene.homes, contacts):
                self.nearest.update(paths, pairs)
                for positions, change in zip(pairs.contacts, (1, -1), strict=True):
                    np.add.at(edges, pairs.rows[:, positions.astype(np.int64)].ravel(), change)
                yield from self._pair_rows(pairs)
            if self.with_masks:
                self.bouts["contact"] = paths.spans(edges.cumsum() > 0)
        self.nearest.distances[self.nearest.owners < 0] = np.nan
        if most > 1:
            cells = Cells(crowds, scene.windows)
            columns = crowds.columns(
                paths, cells, self.poses.headings, self.nearest.distances, pixel
            )
            yield Rows(
                "arenas", cells.series, cells.windows, columns, arenas=crowds.arenas[cells.owners]
            )

    def _pair_rows(self, pairs: social.Pairs) -> Iterator[Rows]:
        paths, cells = self.scene.paths, Cells(pairs, self.scene.windows)
        sides = social.approachers(paths, pairs)
        columns = social.pair_columns(
            pairs, cells, sides if self.with_masks else None, self.scene.pixel
        )
        yield Rows("pairs", cells.series, cells.windows, columns, *pairs.tracks[cells.owners].T)

        rows = _bout_rows(pairs, cells, pairs.contacts, "contact", "")
        tracks = pairs.tracks[rows.tracks]
        side = sides[pairs.contacts.starts.searchsorted(cells.cut(pairs.contacts)[1], "right") - 1]
        ids = paths.ids[np.take_along_axis(tracks, side[:, None], 1)[:, 0]]
        rows.columns["approached_by"] = np.where(side >= 0, ids, np.nan)
        yield rows._replace(tracks=tracks[:, 0], others=tracks[:, 1])


def _named(cells: Cells, **names: str) -> Columns:
    return {column: np.full(len(cells.owners), name, object) for column, name in names.items()}


def _bout_rows(line: Timeline, cells: Cells, spans: Spans, kind: str, zone: str) -> Rows:
    """Lists bouts, cut at the edges of the windows."""
    pieces, starts, ends = cells.cut(spans)
    start, end = (line.seconds(line.time_at(x)) for x in (starts, ends))
    columns = {
        "behaviour": np.full(len(pieces), kind, object),
        "zone": np.full(len(pieces), zone, object),
        "start": start,
        "end": end,
        "duration": end - start,
        "start_frame": line.frames[np.ceil(starts).astype(np.int64)],
        "end_frame": line.frames[np.ceil(ends).astype(np.int64)],
        "approached_by": np.full(len(pieces), np.nan),
    }
    return Rows("bouts", cells.series[pieces], cells.windows[pieces], columns, cells.owners[pieces])
