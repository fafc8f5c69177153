"""Reads tracks.csv while it is as `mmvis track` wrote it, without a Python object for each cell.

An hour of video has millions of rows. In a plain table no name holds a comma or a line break, and
the numbers of a column have equally many decimals. Anything else is left to the csv module.
"""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mmvis.base.prefetch import prefetch

T = TypeVar("T")

_THREADS = 2
_BLOCK = 2**21  # bytes, so that the work stays in the processor's cache
_WIDEST = 15  # characters of a number, so that a float holds its digits exactly
_HEADER = re.compile(rb"[a-z0-9_,]+\n")
_NAME = re.compile(r'"(?P<quoted>([^"]|"")*)"|[^"\s][^"]*')


class NotPlain(Exception):
    pass


class Cells(NamedTuple):
    """Those of one column, as places in the table's text."""

    text: NDArray[np.uint8]
    starts: NDArray[np.intp]
    ends: NDArray[np.intp]

    def part(self, rows: slice) -> "Cells":
        return Cells(self.text, self.starts[rows], self.ends[rows])

    def name(self, row: int) -> str:
        with suppress(UnicodeError):
            cell = self.text[self.starts[row] : self.ends[row]].tobytes().decode()
            if found := _NAME.fullmatch(cell):
                return cell if found["quoted"] is None else found["quoted"].replace('""', '"')
        raise NotPlain

    def runs(self) -> Iterator[slice]:
        """The stretches of rows whose cells are the same."""
        width = int((self.ends - self.starts).max()) + 1
        padded = np.pad(self.text, (0, width))
        names = sliding_window_view(padded, width)[self.starts]
        names[np.arange(width) > (self.ends - self.starts)[:, None]] = 0
        changes = np.unique(np.flatnonzero(names[1:] != names[:-1]) // width) + 1
        return (slice(*pair) for pair in pairwise([0, *changes.tolist(), len(names)]))

    def numbers(self) -> NDArray[np.float64]:
        """Blanks are NaN."""
        lengths = self.ends - self.starts
        blank, negative = lengths == 0, self.text[self.starts] == ord("-")
        if (width := max(lengths.max(), 1)) > _WIDEST:
            raise NotPlain
        places = np.arange(width)[:, None]  # from the right
        digits = self.text.take(self.ends - 1 - places, mode="clip") - np.uint8(ord("0"))
        digits *= places.astype(np.int8) < (lengths - negative).astype(np.int8)
        points = digits == np.uint8(ord(".") - ord("0") + 256)
        decimals = int(points.any(1).argmax())
        powers = 10.0 ** places[:, 0]
        if decimals:
            if (points[decimals] == blank).any():
                raise NotPlain
            digits[decimals] = 0
            powers[decimals:] /= 10
        if digits.max() > 9 or (negative & (lengths == 1)).any():
            raise NotPlain
        values = powers @ digits / 10**decimals
        values[negative] *= -1
        values[blank] = np.nan
        return values


def read_plain(path: Path, columns: Sequence[str], use: Callable[[list[Cells]], T]) -> Iterator[T]:
    """What `use` makes of these columns, a block of rows at a time, in threads.

    Raises NotPlain at the first block that is not.
    """
    with path.open("rb") as file:
        first = file.readline(_BLOCK).removeprefix(codecs.BOM_UTF8)
        header = first.decode().strip().split(",") if _HEADER.fullmatch(first) else []
        if not set(columns) <= set(header):
            raise NotPlain
        # Once glibc has seen so much freed, it keeps a block's memory for the next: see mallopt(3).
        np.empty(15 * _BLOCK, np.uint8)
        wanted = list(map(header.index, columns))
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        yield from prefetch(lambda block: use(_cells(block, len(header), wanted)), blocks, _THREADS)


def _cells(block: bytes, columns: int, wanted: list[int]) -> list[Cells]:
    text = np.frombuffer(block, np.uint8)
    if b"\r" in block or np.count_nonzero(text == ord('"')) % 2:
        raise NotPlain
    breaks = text == ord("\n")
    stops = np.flatnonzero(breaks | (text == ord(",")))
    rows, last = np.count_nonzero(breaks), stops[columns - 1 :: columns]
    if len(stops) != rows * columns or not (breaks[-1] and breaks[last].all()):
        raise NotPlain
    ends = stops.reshape(rows, -1).T.copy()
    starts = [np.append(0, ends[-1, :-1] + 1), *(ends[:-1] + 1)]
    return [Cells(text, starts[at], ends[at]) for at in wanted]
