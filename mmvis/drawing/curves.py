"""Plots the records of metrics.jsonl."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mmvis.base.files import atomic_write
from mmvis.drawing.fonts import make_legible

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Records = Sequence[Mapping[str, Any]]
Curves = dict[str, NDArray[np.float64]]

_POINTS = 200  # Longer curves are averaged down to this.
_DEPTH = 300  # The axis of the losses reaches this far below their median, as a factor.
_NOT_TERMS = {"mode", "epoch", "iter", "step", "lr", "time", "data_time", "grad_norm", "skipped"}


def plot_curves(records: Records, path: Path) -> None:
    """Writes a run's curves as a PNG file, unless it has logged no training step yet."""
    if any(record["mode"] == "train" for record in records):
        with atomic_write(path) as file:
            curves_figure(records).savefig(file, format="png")


def curves_figure(records: Records) -> "Figure":
    """Plots one run: its losses, its other terms, its learning rate and its validation scores."""
    train = [record for record in records if record["mode"] == "train"]
    scored = [record for record in records if record["mode"] == "val"]
    terms = [k for k in dict.fromkeys(k for record in train for k in record) if k not in _NOT_TERMS]
    panels = {
        "Losses": _curves(train, [name for name in terms if name.startswith("loss")]),
        "Other terms": _curves(train, [name for name in terms if not name.startswith("loss")]),
        "Learning rate": _curves(train, ["lr"]),
        "Validation": _curves(scored, ["AP", "AP50", "AP75", "HOTA"]),
    }
    return _figure(panels)


def run_curves(records: Records) -> Curves:
    """Returns the curves of a run that `groups_figure` plots: its loss, AP and HOTA."""
    return _curves(records, ["loss", "AP", "HOTA"])


def groups_figure(groups: Mapping[str, Sequence[Curves]]) -> "Figure":
    """Plots each group of runs in one colour throughout, as its mean within a band of its range."""
    panels: dict[str, Curves] = {}
    for title, term in (("Losses", "loss"), ("AP", "AP"), ("HOTA", "HOTA")):
        for name, runs in groups.items():
            if curves := [run[term] for run in runs if term in run]:
                band = _band(curves, 1 if term == "loss" else 100)
                panels.setdefault(title, {})[name] = band
    return _figure(panels, list(groups))


def _band(curves: Sequence[NDArray[np.float64]], scale: float) -> NDArray[np.float64]:
    """Returns [points, 4]: steps, and the mean, least and most of the curves that reach each."""
    steps = np.unique(np.concatenate([points[:, 0] for points in curves]))
    values = scale * np.array([np.interp(steps, x[:, 0], x[:, 1], np.nan, np.nan) for x in curves])
    return np.stack([steps, np.nanmean(values, 0), np.nanmin(values, 0), np.nanmax(values, 0)], 1)


def _figure(panels: Mapping[str, Curves], order: Sequence[str] = ()) -> "Figure":
    """Plots each set of curves in a panel. A curve's position in `order` gives it its colour."""
    from matplotlib.figure import Figure

    panels = {title: curves for title, curves in panels.items() if curves}
    figure = Figure(figsize=(4.5 * max(len(panels), 1), 4), layout="constrained")
    for place, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), place)
        for name, points in curves.items():
            label = name.replace("$", r"\$")  # or it would be read as a formula
            colour = f"C{order.index(name)}" if order else None
            steps, values, *band = points.T
            marker = "." if len(steps) < 40 else ""
            axes.plot(steps, values, color=colour, label=label, marker=marker)
            if band and len(steps) > 1:
                axes.fill_between(steps, band[0], band[1], color=colour, alpha=0.2, linewidth=0)
            elif band:
                axes.vlines(steps, band[0], band[1], color=colour, alpha=0.2, linewidth=8)
        if title == "Losses":
            _scale_losses(axes, np.concatenate([x[:, 1:].ravel() for x in curves.values()]))
        axes.set(title=title, xlabel="step")
        axes.grid(alpha=0.3)
        labels = [textwrap.fill(str(line.get_label()), 55) for line in axes.lines]
        axes.legend(axes.lines, labels, fontsize="small").set_in_layout(False)
    make_legible(figure)
    return figure


def _curves(records: Records, names: list[str]) -> Curves:
    """Returns each term's steps and values [points, 2], from the records where it is a number."""
    curves = {}
    for name in names:
        rows = [(r["step"], r[name]) for r in records if isinstance(r.get(name), int | float)]
        table = np.array(rows, float).reshape(-1, 2)
        if len(table := table[np.isfinite(table[:, 1])]):
            parts = np.array_split(table, min(_POINTS, len(table)))
            curves[name] = np.array([part.mean(0) for part in parts])
    return curves


def _scale_losses(axes: "Axes", values: NDArray[np.float64]) -> None:
    """Makes the axis logarithmic, and cuts off vanishing losses, which would flatten the others."""
    if values.min() >= 0 and len(positive := values[values > 0]):
        shown = positive[positive >= np.median(positive) / _DEPTH]
        axes.set(yscale="log", ylim=(shown.min() / 1.5, shown.max() * 1.5))
