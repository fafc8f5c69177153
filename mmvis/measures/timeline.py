"""Sums what happens along tracks within windows of time, such as bins, so that the parts add up.

A *timeline* has the rows of several owners (tracks, pairs or arenas) end to end. Step n leads from
row n to the next, at an even pace. A *position* is a row's number plus a share of its step, so one
number names both an owner and a moment.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError
from mmvis.base.groups import Flags, Floats, Ints, ranges

Columns = dict[str, NDArray[Any]]

_ROUNDING = 1e-7  # of a step
_MOST_CELLS = 5_000_000


class Spans(NamedTuple):
    """Holds the positions at which some bouts start and end. They are in order, and apart."""

    starts: Floats
    ends: Floats


@dataclass(frozen=True)
class Timeline:
    """Holds when each row is, and which steps are measured."""

    owners: Ints  # [N], ascending from 0
    frames: Ints  # [N]
    clock: Floats  # [N], in seconds if `is_timed`, and else in frames
    counted: Flags  # [N]; an owner's last step is not, and neither is a gap
    is_timed: bool

    @cached_property
    def bounds(self) -> Ints:
        """Returns each owner's first row, and then the number of rows."""
        return self.owners.searchsorted(np.arange(self.owners.max(initial=-1) + 2))

    @cached_property
    def durations(self) -> Floats:
        """Returns how long each step takes, in the unit of `clock`. An owner's last takes none."""
        durations = np.diff(self.clock, append=self.clock[-1:])
        durations[self.bounds[1:] - 1] = 0
        return durations

    @cached_property
    def stretches(self) -> Ints:
        """Returns the first row of each stretch, which is a run of counted steps."""
        return np.flatnonzero(~np.roll(self.counted, 1))

    def seconds(self, amounts: Floats) -> Floats:
        """Returns amounts of `clock` as seconds, which are NaN if the video has no times."""
        return amounts * (1.0 if self.is_timed else np.nan)

    def time_at(self, positions: Floats) -> Floats:
        """Returns the `clock` at these positions, of which any may be NaN."""
        rows = np.nan_to_num(positions).astype(np.int64)
        return self.clock[rows] + (positions - rows) * self.durations[rows]

    def spans(self, steps: Flags, least: float = 0) -> Spans:
        """Returns the runs of these counted steps that last for `least` or more."""
        edges = np.flatnonzero(np.diff(steps & self.counted, prepend=False))
        starts, ends = edges[0::2], edges[1::2]
        is_kept = self.clock[ends] - self.clock[starts] >= least - 1e-9
        return Spans(starts[is_kept].astype(float), ends[is_kept].astype(float))

    def rows_in(self, spans: Spans) -> Flags:
        """Tells which rows lie in the spans. A row at a span's end does if a gap begins there."""
        ends = np.ceil(spans.ends).astype(np.int64)
        ends += (ends == spans.ends) & ~self.counted[ends]
        rises, falls = (
            np.bincount(x, minlength=len(self.clock) + 1)
            for x in (np.ceil(spans.starts).astype(np.int64), ends)
        )
        return (rises - falls).cumsum()[:-1] > 0


class Windows(NamedTuple):
    """Holds windows of time that follow each other: the whole, the bins, or one period."""

    kind: str  # "whole", "bins" or "periods"
    edges: Floats  # on the timeline's clock; the last one may be infinite
    labels: Columns  # what the tables say of each window


class Cells:
    """Holds a cell for each owner and window that overlap, and sums amounts in each."""

    def __init__(self, timeline: Timeline, series: list[Windows]) -> None:
        self.timeline, bounds, clock = timeline, timeline.bounds, timeline.clock
        parts = []
        for number, (_, edges, _) in enumerate(series):
            first = np.maximum(edges.searchsorted(clock[bounds[:-1]], "right") - 1, 0)
            after = np.minimum(edges.searchsorted(clock[bounds[1:] - 1], "right"), len(edges) - 1)
            if (counts := np.maximum(after - first, 0)).sum() > _MOST_CELLS:
                raise MmvisError(f"A table would have {counts.sum():,} rows. Give a longer --bin.")
            owners, windows = np.arange(len(counts)).repeat(counts), ranges(first, counts)
            parts.append((0 * owners + number, owners, windows, edges[windows], edges[windows + 1]))
        self.series, self.owners, self.windows, self.opens, self.closes = map(
            np.concatenate, zip(*parts, strict=True)
        )
        moments = np.empty(len(clock), complex)  # These are in order, by owner and then by time.
        moments.real, moments.imag = timeline.owners, clock
        self.starts, self.ends = (self._locate(moments, x) for x in (self.opens, self.closes))

    def _locate(self, moments: NDArray[np.complex128], times: Floats) -> Floats:
        """Returns each cell's position at a time. After an owner's end, it is half a step later."""
        line, times = self.timeline, times.clip(-1e300, 1e300)
        first, last = line.bounds[self.owners], line.bounds[self.owners + 1] - 1
        rows = (moments.searchsorted(self.owners + 1j * times) - 1).clip(first, last)
        since, durations = times - line.clock[rows], line.durations[rows]
        shares = np.where(durations > 0, since.clip(0, durations) / (durations + 1e-300), 0)
        shares = np.where(abs(shares - shares.round()) < _ROUNDING, shares.round(), shares)
        return rows + np.where((rows == last) & (since > 0), 0.5, shares)

    def total(self, amounts: Floats, spans: Spans | None = None) -> Floats:
        """Sums an amount of each step, of which a share counts for a share of the step."""
        before = np.r_[0, np.cumsum(amounts)]

        def up_to(positions: Floats) -> Floats:
            rows = positions.astype(np.int64)
            return before[rows] + (positions - rows) * amounts[rows]

        def within_spans(positions: Floats) -> Floats:
            assert spans
            ended = np.r_[0, np.cumsum(up_to(spans.ends) - up_to(spans.starts))]
            count = spans.ends.searchsorted(positions, "right")
            begun = np.minimum(np.r_[spans.starts, np.inf][count], positions)
            return ended[count] + (up_to(positions) - up_to(begun))

        running = up_to if spans is None else within_spans
        return running(self.ends) - running(self.starts)

    def time(self, spans: Spans | None = None) -> Floats:
        """Returns the measured time, or the part of it within spans, in the unit of the clock."""
        return self.total(self.timeline.durations * self.timeline.counted, spans)

    def mean(self, values: Floats) -> Floats:
        """Averages a value of each row over the measured time in which it is known."""
        middles = (values + np.roll(values, -1)) / 2
        weights = self.timeline.durations * (self.timeline.counted & ~np.isnan(middles))
        return ratio(self.total(weights * np.nan_to_num(middles)), self.total(weights))

    def count(self, positions: Floats | Ints) -> Ints:
        """Counts the events at these positions, which ascend."""
        return positions.searchsorted(self.ends) - positions.searchsorted(self.starts)

    def extreme(self, function: np.ufunc, values: Floats, of_steps: bool = False) -> Floats:
        """Applies `np.fmax` or `np.fmin` to the values of the rows, or of the steps, in each."""
        firsts = (np.floor if of_steps else np.ceil)(self.starts).astype(np.int64)
        afters = np.ceil(self.ends).astype(np.int64)
        found = function.reduceat(np.r_[values, np.nan], np.column_stack([firsts, afters]).ravel())
        return np.where(firsts < afters, found[::2], np.nan)

    def first(self, spans: Spans) -> Floats:
        """Returns the first time within the spans, on the clock, or NaN if there is none."""
        cells, starts, _ = self.cut(spans)
        times = np.full(len(self.owners), np.nan)
        np.fmin.at(times, cells, self.timeline.time_at(starts))
        return times

    def cut(self, spans: Spans) -> tuple[Ints, Floats, Floats]:
        """Cuts spans at the cells' edges, and returns the cell, start and end of each piece."""
        firsts = np.minimum(
            spans.ends.searchsorted(self.starts, "right"), spans.starts.searchsorted(self.starts)
        )
        counts = spans.starts.searchsorted(self.ends) - firsts
        cells, pieces = np.arange(len(counts)).repeat(counts), ranges(firsts, counts)
        starts, ends = (x[pieces].clip(self.starts[cells], self.ends[cells]) for x in spans)
        return cells, starts, ends

    def bout_columns(self, name: str, spans: Spans) -> Columns:
        """Returns the time in some bouts, how many of them begin, and the time until the first."""
        seconds = self.timeline.seconds
        return {
            f"{name}_time": seconds(self.time(spans)),
            f"{name}_bouts": self.count(spans.starts),
            f"{name}_latency": seconds(self.latency(spans)),
        }

    def latency(self, spans: Spans) -> Floats:
        """Returns the time from each window's start until the spans are first reached."""
        return np.maximum(self.first(spans) - self.opens, 0)


def ratio(amounts: Floats | Ints, wholes: Floats | Ints) -> Floats:
    """Divides, with NaN where there is nothing to divide by."""
    return amounts / np.where(wholes > 0, wholes, np.nan)
