"""Plots where the animals went and stayed: all over the first frame, and each in a tile."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError
from mmvis.base.groups import Floats, Ints
from mmvis.base.logs import quiet
from mmvis.drawing.overlay import track_colour
from mmvis.measures.scene import Scene
from mmvis.video.footage import Footage

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_TILES = 96

_CANVAS = 1100  # pixels of its longer side; OpenCV draws millions of steps where matplotlib cannot
_MOST_CORNERS = 100_000  # that are drawn as vectors
_CELLS = 40  # along the longer side of an occupancy map
_MOST_IN_LEGEND = 20
_SHIFT = 4  # bits of a coordinate that are a fraction


def colour_of(track: int) -> NDArray[np.float64]:
    """Returns a track's colour in the overlays, as RGB from 0 to 1, and dark enough for paper."""
    return np.array(track_colour(track)[::-1]) * (0.8 / 255)


def overview(figure: "Figure", scene: Scene, footage: Footage | None) -> None:
    """Plots all paths and their occupancy over the first frame, on axes in its pixels."""
    paths, aspect, picture = scene.paths, scene.aspect, _first_frame(footage)
    span = _span(scene, picture)
    extent = 0, span[0] / aspect, span[1], 0
    figure.set_size_inches(13, float(np.clip(5.1 * span[1] / span[0], 2, 8)) + 1.1)
    left, right = figure.subplots(1, 2)
    for axes in (left, right) if picture is not None else ():
        grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        axes.imshow(grey, "gray", vmin=-255, vmax=255, extent=extent)
    stretches = [(owner, x / (aspect, 1)) for owner, x in _stretches(scene)]
    _draw_paths(left, paths.ids, stretches, span / (aspect, 1), _CANVAS)
    if 0 < len(paths.ids) <= _MOST_IN_LEGEND:
        for track in paths.ids.tolist():
            left.plot([], [], color=colour_of(track), label=str(track))
        columns = 1 + (len(paths.ids) > 8)
        style = {"title": "track", "fontsize": "small", "handlelength": 1, "frameon": False}
        left.legend(loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, **style)
    cells = occupancy(scene, paths.points, span, np.ceil(span / span.max() * _CELLS))
    _draw_occupancy(right, scene, cells, extent, "of all tracks")
    paper = {"facecolor": "white", "alpha": 0.8, "edgecolor": "none", "pad": 1.5}
    for axes, name in ((left, "Paths"), (right, "Occupancy")):
        _draw_outlines(axes, [x / (aspect, 1) for x in _outlines(scene, None)])
        labels = [(part.name, x) for part, x in scene.outlines() if not part.in_each_arena]
        corners = {0, len(scene.arenas) - 1} if len(scene.arenas) > 24 else range(len(scene.arenas))
        labels += [(scene.arenas.names[x], scene.arenas.shapes[x].outline) for x in corners]
        for text, points in labels:
            top = points[points[:, 1] == points[:, 1].min()].mean(0) / (aspect, 1)
            label = axes.annotate(text, top, (0, -4), textcoords="offset points")
            label.set(bbox=paper, ha="center", va="top", fontsize="small", in_layout=False)
        axes.set(title=name, xlabel="x (pixels)", ylabel="y (pixels)", aspect=1 / aspect)
        axes.set(xlim=extent[:2], ylim=extent[2:])


class Tiles:
    """Lays the longest tracks out side by side, each in its arena or the frame, in real units."""

    def __init__(self, scene: Scene, labels: list[str], unit: str) -> None:
        self.scene, self.labels, self.unit, paths = scene, labels, unit, scene.paths
        rows = np.bincount(paths.owners, scene.is_measured, len(paths.ids))
        shown = np.sort((-rows).argsort(kind="stable")[: min(MOST_TILES, np.count_nonzero(rows))])
        self.owners = shown[scene.homes[shown].argsort(kind="stable")]
        boxes = scene.arenas.bounds if scene.arenas else np.array([[(0, 0), _span(scene, None)]])
        size, count = np.diff(boxes, axis=1)[:, 0].max(0), len(shown)
        self.pitch = size + size.max() * np.array([0.08, 0.16 if count <= 24 else 0.3])
        self.columns = min(max(count, 1), 4 if count <= 12 else 6 if count <= 48 else 12)
        self.grid = np.array([self.columns, -(-max(count, 1) // self.columns)])
        self.origins = np.column_stack(np.divmod(np.arange(count), self.columns)[::-1]) * self.pitch
        margin = (self.pitch - size) * (0.5, 0.85)
        self.shifts = np.full((len(paths.ids), 2), np.nan)  # from the frame to each track's tile
        self.shifts[self.owners] = self.origins + margin - boxes[scene.homes[self.owners], 0]
        self.frame = np.array([(0, 0), (size[0], 0), size, (0, size[1]), (0, 0)])

    def paths(self, figure: "Figure") -> None:
        """Plots each animal's path."""
        axes, shifts = self._axes(figure), self.shifts
        stretches = [
            (k, x + shifts[k]) for k, x in _stretches(self.scene) if shifts[k, 0] == shifts[k, 0]
        ]
        _draw_paths(axes, self.scene.paths.ids, stretches, self.grid * self.pitch, 2 * _CANVAS)

    def occupancy(self, figure: "Figure") -> None:
        """Plots the time that each animal spent in each place."""
        axes, paths, span = self._axes(figure), self.scene.paths, self.grid * self.pitch
        points = np.nan_to_num(paths.points + self.shifts[paths.owners], nan=-1)
        bins = np.ceil(self.pitch / self.pitch.max() * (_CELLS if self.columns < 12 else 20))
        cells = occupancy(self.scene, points, span, bins * self.grid)
        _draw_occupancy(axes, self.scene, cells, (0, span[0], span[1], 0), "in each cell")

    def _axes(self, figure: "Figure") -> "Axes":
        """Adds axes with each tile's outlines and name, and a bar for the scale."""
        scene, (width, height) = self.scene, self.grid * self.pitch
        inches = min(13, 4.5 * self.columns)
        figure.set_size_inches(inches, min(inches * height / width, 20) + 0.7)
        axes = figure.subplots()
        axes.set(xlim=(0, width), ylim=(height, 0), aspect=1)
        axes.set_axis_off()
        outlines = []
        for owner, origin in zip(self.owners.tolist(), self.origins, strict=True):
            own = _outlines(scene, scene.homes[owner]) + ([] if scene.arenas else [self.frame])
            outlines += [points + self.shifts[owner] for points in own]
            x, y = origin + (self.pitch - (0, self.frame[2, 1])) * (0.5, 0.7)
            size = 7 if self.columns > 6 else 10
            axes.text(x, y, self.labels[owner], ha="center", fontsize=size, in_layout=False)
        _draw_outlines(axes, outlines)
        most = self.frame[2, 0] * scene.pixel / 2
        bar = max(x for step in (1, 2, 5) if (x := step * 10 ** np.floor(np.log10(most))) <= most)
        ends = self.pitch[0] * 0.04 + np.array([0, bar / scene.pixel])
        axes.plot(ends, [height] * 2, "k", linewidth=3, clip_on=False, solid_capstyle="butt")
        axes.annotate(
            f"{bar:g} {self.unit}",
            (ends.mean(), height),
            (0, -5),
            textcoords="offset points",
            ha="center",
            va="top",
            annotation_clip=False,
        )
        return axes


def occupancy(scene: Scene, points: Floats, span: Floats, bins: Floats) -> Floats:
    """Returns the time spent in each cell of a grid. Half of a step is spent at either end."""
    halves = scene.paths.durations * (scene.paths.counted & scene.is_measured) / 2
    (width, height), (x, y) = bins.astype(int), np.floor(points * (bins / span)).T
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    cells, weights = (y * width + x)[is_inside].astype(np.int64), halves + np.roll(halves, 1)
    return np.bincount(cells, weights[is_inside], width * height).reshape(height, width)  # type: ignore[return-value]


def _draw_occupancy(axes: "Axes", scene: Scene, cells: Floats, extent: Any, whose: str) -> None:
    from matplotlib.colors import PowerNorm

    # One long rest would make all else pale.
    most = np.quantile(cells[cells > 0], 0.99, method="higher") if cells.any() else 1
    style: dict[str, Any] = {"extent": extent, "alpha": 0.85, "interpolation": "none"}
    shown = axes.imshow(np.ma.masked_equal(cells, 0), "YlOrRd", PowerNorm(0.5, 0, most), **style)
    label = f"{'seconds' if scene.paths.is_timed else 'frames'}, {whose}"
    place, extend = axes.inset_axes((1.02, 0, 0.02, 1)), "max" if cells.max() > most else "neither"
    axes.figure.colorbar(shown, place, label=label, extend=extend)


def _span(scene: Scene, picture: NDArray[np.uint8] | None) -> Floats:
    """Returns the frame's size in heights of a pixel, or else one that holds all paths."""
    size = scene.video.info.size or scene.layout.size
    if size := size or (None if picture is None else picture.shape[1::-1]):
        return np.multiply(size, (scene.aspect, 1))
    return np.vstack([scene.paths.points, *_outlines(scene, None)]).max(0, initial=1) * 1.05


def _first_frame(footage: Footage | None) -> Any:
    if footage:
        with suppress(MmvisError), quiet(), closing(footage.frames()) as frames:
            return next(frames).load()
    return None


def _stretches(scene: Scene) -> Iterator[tuple[int, Floats]]:
    """Yields the track and the corners of each measured piece of path that has no gap."""
    paths = scene.paths
    goes_on = paths.counted & scene.is_measured & np.roll(scene.is_measured, -1)
    is_straight = goes_on & np.roll(goes_on, 1)
    moves = np.diff(paths.places, append=0)
    turns = moves * np.roll(moves, 1).conj()
    is_straight &= (abs(turns.imag) <= 1e-6 * turns.real) & (turns.real > 0) | (moves == 0)
    (rows,) = np.nonzero(scene.is_measured & ~is_straight)
    for some in np.split(rows, np.flatnonzero(~goes_on[rows])[:-1] + 1) if len(rows) else ():
        yield int(paths.owners[some[0]]), paths.points[some]


def _draw_paths(
    axes: "Axes", ids: Ints, stretches: list[tuple[int, Floats]], span: Floats, pixels: int
) -> None:
    """Draws paths as lines that break at gaps, with a dot at each track's start."""
    from matplotlib.collections import LineCollection

    colours = [*map(colour_of, ids.tolist())]
    if (corners := sum(len(points) for _, points in stretches)) <= _MOST_CORNERS:
        lines, own = [points for _, points in stretches], [colours[k] for k, _ in stretches]
        axes.add_collection(LineCollection(lines, colors=own, lw=1 if corners < 10_000 else 0.5))
    else:
        zoom = pixels / span.max()
        canvas = np.zeros((*np.ceil(span[::-1] * zoom).astype(int), 4), np.uint8)
        for owner, points in stretches:
            fixed = ((points * zoom - 0.5).clip(-pixels, 2 * pixels) * 2**_SHIFT).astype(np.int32)
            cv2.polylines(canvas, [fixed], False, [*255 * colours[owner], 255], shift=_SHIFT)
        axes.imshow(canvas, extent=(0, span[0], span[1], 0))
    if starts := {owner: points[0] for owner, points in reversed(stretches)}:
        x, y = np.transpose([*starts.values()])
        axes.scatter(x, y, 18, [colours[owner] for owner in starts], edgecolors="white", zorder=3)


def _outlines(scene: Scene, arena: int | None) -> list[Floats]:
    """Returns the outlines of the zones and lines, and of one arena or of all."""
    arenas, outlines = scene.arenas, []
    chosen = [*range(len(arenas))] if arena is None or not arenas else [arena]
    for part, points in scene.outlines():
        if part.in_each_arena:
            outlines += [points + shift for shift in arenas.shifts[chosen]]
        elif arena is None or not arenas or _lies_in(points, arenas.bounds[arena]):
            outlines.append(points)
    return outlines + [arenas.shapes[number].outline for number in chosen]


def _lies_in(points: Floats, box: Floats) -> bool:
    margin = 0.05 * (box[1] - box[0])
    return bool(((points >= box[0] - margin) & (points <= box[1] + margin)).all())


def _draw_outlines(axes: "Axes", outlines: list[Floats]) -> None:
    from matplotlib.collections import LineCollection

    axes.add_collection(LineCollection(outlines, colors="0.25", lw=0.8, zorder=2.5))
