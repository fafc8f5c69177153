"""Holds the settings of a measurement, and lays out its windows of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.groups import Floats, Ints
from mmvis.measures.timeline import Windows
from mmvis.measures.zones_file import Period, moment_of
from mmvis.video.excerpt import Moment

_MOST_BINS = 100_000


@dataclass
class Method:
    """Holds the settings, as `measure` describes them, and refuses values that make no sense."""

    smooth: int | None = None
    max_gap: int | None = None
    min_frames: int = 1
    fps: float | None = None
    stride: int | None = None
    start: Any = None  # These three become a Moment, or stay None.
    end: Any = None
    bin: Any = None
    immobile_speed: float = 0.1
    freezing_change: float | None = None
    min_bout: float = 1.0
    contact_gap: float = 0.05

    def __post_init__(self) -> None:
        for name, least in {"smooth": 1, "max_gap": 0, "min_frames": 1, "stride": 1}.items():
            if (value := getattr(self, name)) is None and name != "min_frames":
                continue
            if not isinstance(value, Integral) or not least <= int(value) < 2**31:
                raise MmvisError(f"{name} is {value!r}. Give a whole number from {least}.")
            setattr(self, name, int(value))  # It may be NumPy's, which JSON cannot hold.
        if self.smooth and self.smooth % 2 == 0:
            raise MmvisError(
                f"smooth is {self.smooth}. Give an odd number, so that a position has as many "
                "before it as after it."
            )
        if self.fps is not None and not (isinstance(self.fps, Real) and 0 < self.fps < 1e9):
            raise MmvisError(f"fps is {self.fps!r}. Give a number of frames a second.")
        self.fps = self.fps and float(self.fps)
        amounts = {"immobile_speed": 1000, "freezing_change": 1, "min_bout": 1e6, "contact_gap": 2}
        for name, most in amounts.items():
            if (value := getattr(self, name)) is None and name == "freezing_change":
                continue
            if not (isinstance(value, Real) and 0 <= float(value) <= most):
                raise MmvisError(f"{name} is {value!r}. Give a number from 0 to {most:g}.")
            setattr(self, name, float(value))
        for name in ("start", "end", "bin"):
            try:
                setattr(self, name, moment_of(getattr(self, name)))
            except ValueError as error:
                raise MmvisError(f"{name}: {error}.") from None
        if self.bin and not self.bin.value:
            raise MmvisError("bin is 0. Give a time such as 60 or 1:00, or frames such as 1500f.")

    def as_json(self) -> dict[str, Any]:
        """Returns the settings as method.json has them."""
        return {k: str(x) if isinstance(x, Moment) else x for k, x in vars(self).items()}


@dataclass(frozen=True)
class VideoClock:
    """Holds the numbers and the times of a video's frames, and turns moments into times."""

    title: str
    frames: Ints
    clock: Floats  # in seconds if `is_timed`, and else in frames
    is_timed: bool
    origin: float  # at which the video begins

    def windows(self, method: Method, periods: Sequence[Period]) -> list[Windows]:
        """Returns the whole that is measured, and then any bins and periods within it."""
        start = self._time(method.start, self.origin)
        end = self._time(method.end, np.inf)
        if method.start and start >= end:
            raise MmvisError(f"--end {method.end} is not after --start {method.start}.")
        series = [Windows("whole", np.array([start, max(start, end)]), {})]
        if method.bin:
            edges = self._bin_edges(method.bin, start, end)
            series.append(self._labelled("bins", edges, bin=np.arange(1, len(edges))))
        for period in periods:
            ends = self._time(moment_of(period.start), 0), self._time(moment_of(period.end), np.inf)
            edges = np.maximum.accumulate(np.clip(ends, *series[0].edges))
            if edges[0] < edges[1]:
                series.append(self._labelled("periods", edges, period=np.array([period.name], "O")))
        return series

    def _labelled(self, kind: str, edges: Floats, **names: Any) -> Windows:
        shown = np.minimum(edges, self.clock.max(initial=edges[0])) * (self.is_timed or np.nan)
        (name,) = names
        return Windows(kind, edges, names | {f"{name}_start": shown[:-1], f"{name}_end": shown[1:]})

    def _bin_edges(self, width: Moment, start: float, end: float) -> Floats:
        """Returns the edges of bins from `start`. The last bin holds the last frame too."""
        ends = np.array([start, max(start, min(end, self.clock.max(initial=start)))])
        if width.in_frames and self.is_timed and len(self.clock):
            ends = np.interp(ends, self.clock, self.frames)
        self._time(width, 0)  # This refuses seconds in a video without times.
        if (count := np.ceil((ends[1] - ends[0]) / width.value - 1e-9)) > _MOST_BINS:
            raise MmvisError(f"{self.title} would have {count:,.0f} bins. Give a longer --bin.")
        edges = (ends[0] + width.value * np.arange(1, count)).round(9)
        if width.in_frames and len(edges):
            edges = np.interp(edges, self.frames, self.clock)
        return np.r_[start, edges, max(start, end)]

    def _time(self, moment: Moment | None, default: float) -> float:
        if moment is None or not len(self.clock) or not (moment.value or self.is_timed):
            return default if moment is None or not len(self.clock) else 0
        if moment.in_frames:
            return float(np.interp(moment.value, self.frames, self.clock, right=1e18))
        if not self.is_timed:
            raise MmvisError(
                f"{self.title or 'The table'} has no times, so {moment} s means nothing. Add "
                "--fps, or give frames, as in 100f."
            )
        return moment.value
