"""Plots a video's paths and occupancy, over its first frame and on axes in its pixels."""

from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError
from mmvis.base.files import atomic_write
from mmvis.base.groups import Floats
from mmvis.base.logs import quiet
from mmvis.drawing.fonts import make_legible
from mmvis.drawing.overlay import track_colour
from mmvis.measures.measurer import MeasuredVideo
from mmvis.measures.paths import Paths
from mmvis.measures.zones import shape_of
from mmvis.video.footage import Footage

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CANVAS = 1100  # pixels of its longer side; OpenCV draws millions of steps where matplotlib cannot
_CELLS = 40  # along the longer side
_MOST_IN_LEGEND = 20
_SHIFT = 4  # bits of a coordinate that are a fraction


def plot_video(measured: MeasuredVideo, footage: Footage | None, path: Path) -> None:
    """Plots a video's paths and occupancy into a PNG file."""
    from matplotlib.colors import PowerNorm
    from matplotlib.figure import Figure

    info, paths, _, aspect = measured
    stretch, picture = np.array([aspect, 1]), _first_frame(footage)
    size = info.size or (None if picture is None else picture.shape[1::-1])
    span = stretch * size if size else paths.points.max(0, initial=1) * 1.05
    backdrop = _backdrop(picture, span)
    extent = 0, span[0] / aspect, span[1], 0

    height = float(np.clip(5.1 * span[1] / span[0], 2, 8))
    figure = Figure(figsize=(13, height + 1.1), layout="constrained")
    figure.suptitle(info.title, parse_math=False)
    left, right = figure.subplots(1, 2)
    left.imshow(_with_paths(backdrop, paths, span), extent=extent)
    _add_legend(left, paths)
    right.imshow(backdrop, extent=extent)
    cells = np.ma.masked_equal(occupancy(paths, span), 0)
    norm = PowerNorm(0.5, 0, cells.max() or 1)
    shown = right.imshow(cells, "YlOrRd", norm, extent=extent, alpha=0.8, interpolation="nearest")
    label = f"{'seconds' if paths.is_timed else 'frames'}, of all tracks"
    figure.colorbar(shown, right.inset_axes((1.02, 0, 0.03, 1)), label=label)
    for axes, name in ((left, "Paths"), (right, "Occupancy")):
        _add_zones(axes, measured)
        axes.set(title=name, xlabel="x (pixels)", ylabel="y (pixels)", aspect=1 / aspect)
        axes.set(xlim=extent[:2], ylim=extent[2:])
    make_legible(figure)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=110)


def occupancy(paths: Paths, span: Floats) -> Floats:
    """Returns the time spent in each cell of a grid. Half of a step is spent at either end."""
    halves = paths.durations * paths.counted / 2
    weights = (np.r_[halves, 0] + np.r_[0, halves])[: len(paths.points)]
    bins = np.ceil(span / span.max() * _CELLS).astype(int)
    x, y = paths.points.T
    return np.histogram2d(y, x, bins[::-1], [(0, span[1]), (0, span[0])], weights=weights)[0]


def _first_frame(footage: Footage | None) -> NDArray[np.uint8] | None:
    if footage:
        with suppress(MmvisError), quiet(), closing(footage.frames()) as frames:
            return next(frames).load()
    return None


def _backdrop(picture: NDArray[np.uint8] | None, span: Floats) -> NDArray[np.uint8]:
    """Returns the picture in pale grey, so that colours stand out on it."""
    width, height = np.ceil(span / span.max() * _CANVAS).astype(int).tolist()
    if picture is None:
        return np.full((height, width, 3), 255, np.uint8)
    grey = cv2.resize(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), (width, height))
    return np.dstack([grey // 2 + 128] * 3).astype(np.uint8)


def _with_paths(backdrop: NDArray[np.uint8], paths: Paths, span: Floats) -> NDArray[np.uint8]:
    """Draws the paths as lines that break at gaps, with a dot at each track's start."""
    canvas = backdrop.copy()
    points = (paths.points * (_CANVAS / span.max()) - 0.5).clip(-_CANVAS, 2 * _CANVAS)
    points = (points * 2**_SHIFT).round().astype(np.int32)
    bounds = paths.owners.searchsorted(np.arange(len(paths.ids) + 1))
    width = 2 if len(points) < 20_000 else 1
    for track, start, end in zip(paths.ids.tolist(), bounds, bounds[1:], strict=False):
        stretches = np.split(points[start:end], np.flatnonzero(paths.gaps[start : end - 1]) + 1)
        cv2.polylines(canvas, stretches, False, _colour(track), width, cv2.LINE_AA, _SHIFT)
        cv2.circle(canvas, points[start].tolist(), 6 << _SHIFT, _colour(track), -1, shift=_SHIFT)
    return canvas


def _colour(track: int) -> list[float]:
    """Returns a track's colour in the overlays, as RGB and dark enough for paper."""
    return [0.8 * value for value in track_colour(track)[::-1]]


def _add_legend(axes: "Axes", paths: Paths) -> None:
    if 0 < len(paths.ids) <= _MOST_IN_LEGEND:
        for track in paths.ids.tolist():
            axes.plot([], [], color=np.divide(_colour(track), 255), label=str(track))
        columns = 1 + (len(paths.ids) > 8)
        style = {"title": "track", "fontsize": "small", "handlelength": 1, "frameon": False}
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, **style)


def _add_zones(axes: "Axes", measured: MeasuredVideo) -> None:
    *_, arena, aspect = measured
    outlines = [(x.name, shape_of(x, aspect).outline / (aspect, 1)) for x in arena.zones or []]
    lines = [(line.name, np.array(line.points)) for line in arena.lines or []]
    paper = {"facecolor": "white", "alpha": 0.8, "edgecolor": "none", "pad": 1.5}
    for style, parts in (("-", outlines), ("--", lines)):
        for name, points in parts:
            axes.plot(*points.T, "k", linestyle=style, linewidth=1.2)
            top = points[points[:, 1] == points[:, 1].min()].mean(0)
            text = axes.annotate(name, top, (0, -4), textcoords="offset points", parse_math=False)
            text.set(bbox=paper, ha="center", va="top")
