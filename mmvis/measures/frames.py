"""Makes and writes per_frame.csv, which has a row for each track and frame."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.csv

from mmvis.base.groups import Flags, Ints
from mmvis.base.prefetch import prefetch
from mmvis.base.tables import guarded, marked, to_csv
from mmvis.measures.behaviour import Behaviour
from mmvis.measures.timeline import Columns

COLUMNS = (
    "frame", "time", "bin", "period", "bridged", "x", "y", "nose_x", "nose_y", "tail_x", "tail_y",
    "speed", "heading", "zone", "immobile", "freezing", "contact", "nearest_track",
    "nearest_distance", "unit",
)  # fmt: skip

_ROWS_AT_ONCE, _THREADS = 2**16, 2


def frame_tables(
    behaviour: Behaviour, names: Columns, unit: str, with_periods: bool
) -> Iterator[pandas.DataFrame]:
    """Yields a video's rows by track and frame, some at a time. `names` are those of its tracks."""
    scene, paths, poses = behaviour.scene, behaviour.scene.paths, behaviour.poses
    (measured,), count = np.nonzero(scene.is_measured), len(paths.owners)
    speeds = paths.seconds(np.abs(paths.velocities())) * scene.pixel
    zones = _combined(((k, paths.rows_in(x.spans)) for k, x in behaviour.visits.items()), count)
    states = {kind: paths.rows_in(spans) for kind, spans in behaviour.bouts.items()}
    times = dict[str, pandas.Categorical | Ints]()
    if scene.method.bin:
        times["bin"] = scene.windows[1].edges.searchsorted(paths.clock, "right")
    if with_periods:
        periods = (x for x in scene.windows if x.kind == "periods")
        within = (
            (x.labels["period"][0], x.edges.searchsorted(paths.clock, "right") == 1)
            for x in periods
        )
        times["period"] = _combined(within, count)
    named = {k: pandas.Categorical(x) if x.dtype == object else x for k, x in names.items()}
    neighbours = pandas.array([*paths.ids.tolist(), None], "Int64")
    is_sized = ~np.isnan(paths.body_lengths)

    for first in range(0, max(len(measured), 1), _ROWS_AT_ONCE):
        rows = measured[first : first + _ROWS_AT_ONCE]
        owners, same = paths.owners[rows], np.zeros(len(rows), np.int8)
        table = {"video": pandas.Categorical.from_codes(same, [scene.title])}
        table |= {name: values[owners] for name, values in named.items()}
        table |= {"frame": paths.frames[rows], "time": paths.seconds(paths.clock[rows])}
        table |= {name: values[rows] for name, values in times.items()}
        table["bridged"] = (paths.sources[rows] < 0).astype(np.int8)
        for prefix, away in (("", 0), ("nose_", poses.noses[rows]), ("tail_", poses.tails[rows])):
            scaled = (paths.places[rows] + away) * scene.pixel
            table |= {f"{prefix}x": scaled.real, f"{prefix}y": scaled.imag}
        table |= {"speed": speeds[rows], "heading": 0 - np.angle(poses.headings[rows], deg=True)}
        table["zone"] = zones[rows]
        for kind in ("immobile", "freezing", "contact"):
            flags = states[kind][rows].astype(np.int8) if kind in states else same
            table[kind] = pandas.arrays.IntegerArray(flags, ~(is_sized[owners] & (kind in states)))
        table["nearest_track"] = neighbours[behaviour.nearest.owners[rows]]
        table["nearest_distance"] = behaviour.nearest.distances[rows] * scene.pixel
        table["unit"] = pandas.Categorical.from_codes(same, [unit])
        order = ["video", *names, *(name for name in COLUMNS if name in table)]
        yield pandas.DataFrame({name: table[name] for name in order}, copy=False)


def write_frames(
    file: BinaryIO, tables: Iterable[pandas.DataFrame], pixel: float, names: Iterable[str]
) -> None:
    """Adds rows to the file, with lengths to a thousandth of a pixel. `names` are their texts."""
    decimals = {"time": 6, "heading": 1}

    def as_csv(table: pandas.DataFrame) -> tuple[list[str], pa.Buffer]:
        columns = {}
        for name, values in table.items():
            if isinstance(values.dtype, pandas.CategoricalDtype):
                texts = pa.array([*map(guarded, values.cat.categories), ""], pa.string())
                columns[name] = texts.take(values.cat.codes.to_numpy(np.int64) % len(texts))
            elif values.dtype == np.float64:
                digits = decimals.get(name, 3 - int(np.floor(np.log10(pixel))))
                columns[name] = pa.array(values.to_numpy().round(digits) + 0.0, from_pandas=True)
            else:
                columns[name] = pa.array(values)
        text, options = pa.BufferOutputStream(), pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(pa.table(columns), text, options)
        return [*columns], text.getvalue()

    for header, text in prefetch(as_csv, tables, _THREADS):
        if not file.tell():
            start = to_csv({name: [] for name in header}).decode("utf-8-sig")
            file.write(marked(start, [start, *names]).encode())
        file.write(text)


def _combined(parts: Iterable[tuple[str, Flags]], count: int) -> pandas.Categorical:
    """Names for each row all the parts that hold it, as in "nest | left"."""
    codes, names = np.zeros(count, np.int32), [""]
    for name, holds in parts:
        before, codes[holds] = np.unique(codes[holds], return_inverse=True)
        codes[holds] += len(names)
        names += [f"{names[code]} | {name}" if code else name for code in before.tolist()]
    return pandas.Categorical(names)[codes]
