"""The masks in results.json. They are found without being parsed, and each is read when needed."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base.files import parse_json, read_utf8
from mmvis.base.prefetch import prefetch

_MASK = re.compile(rb"\{[^}]*\}")


class _Record(msgspec.Struct):
    video_id: int
    segmentations: msgspec.Raw


class SavedMasks:
    """A mask's address counts the bytes before it in the tracks' lists, laid end to end."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path, records = path, parse_json(content or read_utf8(path), list[_Record], path)
        self._lists = [memoryview(record.segmentations) for record in records]
        self._starts = [0, *accumulate(map(len, self._lists))]
        self._records = defaultdict[object, list[int]](list)
        for number, record in enumerate(records):
            self._records[record.video_id].append(number)

    def tracks(self, video_id: object) -> list["TrackMasks"]:
        return list(prefetch(self._track, self._records[video_id], threads=2))

    def at(self, address: int) -> msgspec.Raw:
        record = bisect_right(self._starts, address) - 1
        found = _MASK.match(self._lists[record], address - self._starts[record])
        return msgspec.Raw(bytes(found[0]) if found else b"")

    def _track(self, record: int) -> "TrackMasks":
        """COCO's strings have no character after "o". So each "{" starts a mask, and each frame
        has one "u", which is that of null or of "counts"."""
        text = np.frombuffer(self._lists[record], np.uint8)
        marks = np.flatnonzero((text == ord("{")) | (text == ord("u")))
        masks = np.flatnonzero(text[marks] == ord("{"))
        return TrackMasks(self, masks - np.arange(len(masks)), marks[masks] + self._starts[record])


class TrackMasks(Mapping[int, msgspec.Raw]):
    """One track's, as JSON, by frame."""

    def __init__(
        self, saved: SavedMasks, frames: NDArray[np.intp], addresses: NDArray[np.intp]
    ) -> None:
        self.saved, self.frames, self.addresses = saved, frames, addresses

    def __getitem__(self, frame: int) -> msgspec.Raw:
        if (row := self.frames.searchsorted(frame)) == len(self) or self.frames[row] != frame:
            raise KeyError(frame)
        return self.saved.at(int(self.addresses[row]))

    def __iter__(self) -> Iterator[int]:
        return iter(self.frames.tolist())

    def __len__(self) -> int:
        return len(self.frames)
