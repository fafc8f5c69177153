"""One video's objects, masks, checked frames and zones, as the store holds them.

Frames count from 0 here, whichever numbers they have in the footage. Rows are stored in pieces,
so that a change to one frame costs the same in a video of any length.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base import limits
from mmvis.base.errors import MmvisError
from mmvis.editor.rows import NO_ROWS, ROW, Origin, Row, Rows, as_bytes, measured
from mmvis.editor.store import Key, Store
from mmvis.formats.prompts import Box, Point
from mmvis.masks import rle
from mmvis.measures.zones_file import Places
from mmvis.prompts.protocol import Bitmap
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.frames import Size

PIECE = 128  # frames
ALL = range(limits.FRAMES)
ROWS, CHECKED, _OBJECT, _PLACES = "rows", "checked", "object", "places"


class Object(msgspec.Struct, omit_defaults=True):
    category: str
    name: str = ""  # The page shows its number instead.
    crowd: bool = False


class Clicks(msgspec.Struct, frozen=True):
    box: Box | None = None
    on: tuple[Point, ...] = ()
    off: tuple[Point, ...] = ()


class Snapshot(NamedTuple):
    """A document at one moment, for work that takes long."""

    objects: dict[int, Object]
    tracks: dict[int, Rows]
    checked: NDArray[np.int32]
    places: Places


def pieces_of(frames: range) -> range:
    return range(frames.start // PIECE, -(-frames.stop // PIECE))


def only(frame: int) -> range:
    return range(frame, frame + 1)


class Document:
    """Reads and changes one video in the store. Tracked masks stay in `source_tracks`."""

    def __init__(
        self,
        store: Store,
        video: int,
        size: Callable[[], Size],
        source_tracks: Callable[[], VideoTracks] | None,
    ) -> None:
        self.store, self.video, self.size, self.source_tracks = store, video, size, source_tracks

    def snapshot(self) -> Snapshot:
        with self.store.lock:
            return Snapshot(self.objects(), self.tracks(), self.checked(), self.places())

    def objects(self) -> dict[int, Object]:
        """By number, which is that of the track."""
        found = self.store.find(self.video, _OBJECT, range(1))
        return {number: msgspec.json.decode(value, type=Object) for _, number, value in found}

    def object(self, number: int) -> Object:
        if (value := self.store.get(Key(self.video, _OBJECT, 0, number))) is None:
            raise MmvisError(f"There is no object {number} any more. Select another.")
        return msgspec.json.decode(value, type=Object)

    def set_object(self, number: int, value: Object | None) -> None:
        stored = msgspec.json.encode(value) if value else None
        self.store.put(Key(self.video, _OBJECT, 0, number), stored)

    def add_object(self, value: Object) -> int:
        number = max(self.objects(), default=0) + 1
        self.set_object(number, value)
        return number

    def rows(self, number: int, frames: range = ALL) -> Rows:
        return self.tracks(frames, number).get(number, NO_ROWS)

    def row(self, number: int, frame: int) -> Row | None:
        return next(iter(self.rows(number, only(frame))), None)

    def tracks(self, frames: range = ALL, number: int | None = None) -> dict[int, Rows]:
        """The rows of each object that has any in these frames."""
        stored = defaultdict(list)
        for _, object_, value in self.store.find(self.video, ROWS, pieces_of(frames), number):
            stored[object_].append(value)
        whole = {key: np.frombuffer(b"".join(stored[key]), ROW) for key in sorted(stored)}
        return {key: part for key, rows in whole.items() if len(part := _within(rows, frames))}

    def set_rows(self, number: int, frames: range, rows: Rows = NO_ROWS) -> None:
        """They replace all that the object has in these frames."""
        pieces = pieces_of(frames)
        earlier = self.rows(number, range(pieces.start * PIECE, pieces.stop * PIECE))
        before, after = np.searchsorted(earlier["frame"], (frames.start, frames.stop))
        parts = earlier[:before], rows, earlier[after:]
        values = _by_piece(np.concatenate(list(map(as_bytes, parts))).view(ROW))
        for piece in sorted({*_by_piece(earlier), *values}):
            self.store.put(Key(self.video, ROWS, piece, number), values.get(piece))

    def set_mask(
        self,
        number: int,
        frame: int,
        edges: rle.Boundaries,
        origin: Origin,
        clicks: Clicks | None = None,
        score: float = 1,
    ) -> None:
        """An empty mask says that the object is absent."""
        width, height = size = self.size()
        rows = measured(frame, origin, edges, size, score)
        counts = rle.encode(edges, height, width)["counts"]
        asked = msgspec.json.encode(clicks) if clicks else None
        rows["shape"] = self.store.add_shape(counts, asked)
        self.set_rows(number, only(frame), rows)

    def counts(self, rows: Rows) -> list[str]:
        """Returns the run-length strings of these rows' masks, which they must all have."""
        shapes, texts = rows["shape"], np.empty(len(rows), object)
        texts[shapes > 0] = [self.store.shape(shape)[0] for shape in shapes[shapes > 0].tolist()]
        if (shapes < 0).any():
            assert self.source_tracks
            texts[shapes < 0] = self.source_tracks().mask_texts(-shapes[shapes < 0] - 1)
        return texts.tolist()

    def edges(self, row: Row | None) -> rle.Boundaries:
        """Returns a row's mask, which is empty if it has none."""
        if row is None or not row["shape"]:
            return rle.EMPTY
        return rle.from_counts(self.counts(np.array([row]))[0], *self.size()[::-1])

    def bitmap(self, row: Row | None) -> Bitmap:
        return np.ascontiguousarray(rle.to_bitmap(self.edges(row), *self.size()[::-1]))

    def clicks(self, row: Row | None) -> Clicks:
        if row is None or row["origin"] != Origin.CLICKED:
            return Clicks()
        return msgspec.json.decode(self.store.shape(int(row["shape"]))[1] or b"{}", type=Clicks)

    def checked(self, frames: range = ALL) -> NDArray[np.int32]:
        found = self.store.find(self.video, CHECKED, pieces_of(frames))
        stored = np.frombuffer(b"".join(value for _, _, value in found), "<i4")
        return stored[(stored >= frames.start) & (stored < frames.stop)]

    def set_checked(self, frames: range, checked: bool) -> None:
        for piece in pieces_of(frames):
            whole = np.arange(piece * PIECE, (piece + 1) * PIECE, dtype="<i4")
            marks = np.isin(whole, self.checked(range(whole[0], whole[-1] + 1)))
            marks[(whole >= frames.start) & (whole < frames.stop)] = checked
            self.store.put(Key(self.video, CHECKED, piece), whole[marks].tobytes() or None)

    def places(self) -> Places:
        return msgspec.json.decode(self.store.get(Key(self.video, _PLACES)) or b"{}", type=Places)

    def set_places(self, places: Places) -> None:
        self.store.put(Key(self.video, _PLACES), msgspec.json.encode(places))


def _by_piece(rows: Rows) -> dict[int, bytes]:
    pieces, starts = np.unique(rows["frame"] // PIECE, return_index=True)
    content, bounds = as_bytes(rows).tobytes(), (ROW.itemsize * starts).tolist()
    spans = pairwise([*bounds, len(content)])
    return {piece: content[a:b] for piece, (a, b) in zip(pieces.tolist(), spans, strict=True)}


def _within(rows: Rows, frames: range) -> Rows:
    return rows[slice(*np.searchsorted(rows["frame"], (frames.start, frames.stop)))]
