"""Reads tracks.csv, or the columns that it would hold, a video at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mmvis.base.errors import MmvisError, listing
from mmvis.base.paths import TABLE
from mmvis.base.prefetch import in_lists
from mmvis.base.tables import number, read_rows, unguarded
from mmvis.tracked.plain import Cells, NotPlain, read_plain

_KEYS = ("track", "frame", "time")
_WHOLE = _KEYS[:2]
_CHUNK = 2**12  # rows that are held as text
_LARGEST = 1e12


class Rows(NamedTuple):
    """Those of one video, by track and then by frame."""

    video: str
    classes: dict[int, str]  # by track, of its first row
    tracks: NDArray[np.int64]
    frames: NDArray[np.int64]
    times: NDArray[np.float64]  # seconds, or NaN throughout
    values: NDArray[np.floating]  # [rows, the columns that were asked for]; blanks are NaN

    @classmethod
    def none(cls, video: str, columns: int) -> "Rows":
        whole = np.zeros(0, np.int64)
        return cls(video, {}, whole, whole, np.zeros(0), np.zeros((0, columns)))


class _Chunk(NamedTuple):
    """Some rows of one video, by track: sorted while they are in the processor's cache."""

    video: str
    classes: dict[int, str]
    columns: list[NDArray[np.floating]]

    @classmethod
    def of(cls, title: str, label: Callable[[int], object], columns: list[Any]) -> "_Chunk":
        """`label` gives a row's class. The first column is the track."""
        order = columns[0].argsort(kind="stable")
        columns = [column.take(order) for column in columns]
        firsts = np.flatnonzero(np.diff(columns[0], prepend=-np.inf))
        classes = {int(columns[0][x]): unguarded(str(label(order[x]))) for x in firsts}
        return cls(unguarded(title), classes, columns)

    def with_values_as(self, dtype: DTypeLike) -> "_Chunk":
        keys, values = self.columns[: len(_KEYS)], self.columns[len(_KEYS) :]
        return self._replace(columns=[*keys, *(x.astype(dtype, copy=False) for x in values)])


def find_table(path: Path) -> Path:
    table = path / TABLE if path.is_dir() else path
    if not table.is_file():
        raise MmvisError(f"There is no {table}. Give a folder that mmvis track has written.")
    return table


def read_table(path: Path, columns: Sequence[str], dtype: DTypeLike = float) -> Iterator[Rows]:
    """`dtype` is that of the values."""
    return _by_video(_file_chunks(path, (*_KEYS, *columns)), path, dtype)


def table_from(table: Mapping[str, Iterable[Any]], columns: Sequence[str]) -> Iterator[Rows]:
    """Without a column `video`, it is of one video with an empty name."""
    names = *_KEYS, *columns
    if absent := [name for name in ("class", *names) if name not in table]:
        raise MmvisError(f"The table has no column {listing(absent)}. Make it with mmvis.columns.")
    cells = [list(table[name]) for name in ("class", *names)]
    videos = list(map(str, table["video"])) if "video" in table else [""] * len(cells[0])
    if len({len(videos), *map(len, cells)}) > 1:
        raise MmvisError("The table's columns differ in length. Make it with mmvis.columns.")
    return _by_video(_chunks(zip(videos, *cells, strict=True), names, "The table"), "The table")


def _file_chunks(path: Path, names: Sequence[str]) -> Iterator[_Chunk]:
    """From the first row that is not plain, the general reader takes over, and names any fault."""
    wanted, done = ("video", "class", *names), 0
    with suppress(NotPlain, OSError):
        for chunk in chain.from_iterable(read_plain(path, wanted, partial(_plain_chunks, names))):
            done += len(chunk.columns[0])
            yield chunk
        return
    yield from _chunks(islice(read_rows(path, wanted), done, None), names, path)


def _plain_chunks(names: Sequence[str], block: list[Cells]) -> list[_Chunk]:
    titles, labels, *cells = block
    columns = [column.numbers() for column in cells]
    if any(_wrong(*pair).any() for pair in zip(columns, names, strict=True)):
        raise NotPlain
    return [
        _Chunk.of(titles.name(rows.start), labels.part(rows).name, [x[rows] for x in columns])
        for rows in titles.runs()
    ]


def _chunks(rows: Iterable[Sequence[Any]], names: Sequence[str], where: object) -> Iterator[_Chunk]:
    for title, group in groupby(rows, itemgetter(0)):
        place = f"{where}, video {unguarded(title)!r}"
        for chunk in in_lists(group, _CHUNK):
            _, labels, *cells = zip(*chunk, strict=True)
            columns = [_numbers(*pair, place) for pair in zip(cells, names, strict=True)]
            yield _Chunk.of(title, labels.__getitem__, columns)


def _by_video(chunks: Iterable[_Chunk], where: object, dtype: DTypeLike = float) -> Iterator[Rows]:
    done = set[str]()
    for video, group in groupby(chunks, attrgetter("video")):
        if video in done:
            raise MmvisError(f"{where}: the rows of {video} lie apart. Sort the table by video.")
        done.add(video)
        found = _gathered(video, [chunk.with_values_as(dtype) for chunk in group], dtype)
        _require_order(found, f"{where}, video {video!r}")
        yield found


def _gathered(video: str, chunks: list[_Chunk], dtype: DTypeLike) -> Rows:
    classes = dict[int, str]()
    for chunk in chunks:
        classes |= {track: name for track, name in chunk.classes.items() if track not in classes}

    def next_column() -> list[NDArray[Any]]:
        return [chunk.columns.pop(0) for chunk in chunks]

    tracks, frames = (np.concatenate(next_column(), dtype=int, casting="unsafe") for _ in _WHOLE)
    order = np.lexsort((frames, tracks))
    times, values = np.empty(len(order)), np.empty((len(chunks[0].columns) - 1, len(order)), dtype)
    for column in (times, *values):
        np.concatenate(next_column()).take(order, out=column, mode="clip")  # Other modes copy.
    return Rows(video, classes, tracks[order], frames[order], times, values.T)


def _wrong(values: NDArray[np.float64], column: str) -> NDArray[np.bool_]:
    return (abs(values) > _LARGEST) | (column in _WHOLE and values != values.round())


def _numbers(cells: Sequence[Any], column: str, place: str) -> NDArray[Any]:
    def parse(text: object) -> float:
        try:
            return number(str(text))
        except ValueError:
            return np.inf

    try:
        values = np.array(cells, float)
    except (ValueError, TypeError):
        values = np.array(list(map(parse, cells)))
    if (wrong := _wrong(values, column)).any():
        raise MmvisError(
            f"{place}: {cells[int(wrong.argmax())]!r} in the column {column} is no "
            f"{'whole ' * (column in _WHOLE)}number of the usual size. Mend or remove that row."
        )
    return values


def _require_order(found: Rows, place: str) -> None:
    same, blank = np.diff(found.tracks) == 0, np.isnan(found.times)
    faults = {
        "has two rows in frame {}. Remove one": same & (np.diff(found.frames) == 0),
        "goes back in time after frame {}. Mend its times": same & (np.diff(found.times) < 0),
        "has no time in frame {}. Give all rows one, or none": blank & ~blank.all(),
    }
    for fault, rows in faults.items():
        if rows.any():
            track, frame = found.tracks[rows.argmax()], found.frames[rows.argmax()]
            raise MmvisError(f"{place}: track {track} {fault.format(frame)}.")
