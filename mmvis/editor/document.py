"""Reads and changes one video's objects, masks, checked frames and zones in the database.

Frames count from 0 here, whichever numbers they have in the footage. Rows are stored in chunks of
frames, so that a change to one frame costs the same in a video of any length.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base import limits
from mmvis.base.errors import MmvisError
from mmvis.editor.database import EditDatabase, ItemKey
from mmvis.editor.rows import NO_ROWS, ROW, MaskOrigin, Row, Rows, as_bytes, measured
from mmvis.formats.prompts import Box, Point
from mmvis.masks import rle
from mmvis.measures.zones_file import Layout
from mmvis.prompts.protocol import Bitmap
from mmvis.prompts.refining import covers
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.frames import Size

CHUNK = 128  # frames
ALL = range(limits.FRAMES)
ROWS, CHECKED, OBJECT, ARENA = "rows", "checked", "object", "places"  # as they are stored
SHAPE_GROUPS = ("zones", "lines", "arenas")  # the lists of a layout that can be drawn


class ObjectInfo(msgspec.Struct, omit_defaults=True):
    """Holds an object's class and name, and whether it is a crowd."""

    category: str
    name: str = ""  # If it is empty, the page shows the object's number.
    crowd: bool = False


class Clicks(msgspec.Struct, frozen=True):
    """Holds the box, and the points on and off the object, from which a mask was made."""

    box: Box | None = None
    on: tuple[Point, ...] = ()
    off: tuple[Point, ...] = ()
    parts: tuple[str, ...] = ()  # what the last so many points on it added, as run-length strings

    def parts_by_point(self) -> dict[Point, str]:
        """Returns what each point on the object added to the mask, as far as that is known."""
        return dict(zip(reversed(self.on), reversed(self.parts), strict=False))

    def with_part(self, point: Point, part: str) -> Self:
        """Returns these clicks and one more on the object, which has added that part."""
        if point in self.on:
            return self
        return msgspec.structs.replace(self, on=(*self.on, point), parts=(*self.parts, part))

    def without(self, *points: Point) -> Self:
        """Returns these clicks, less those at the points."""
        on, off = (tuple(x for x in some if x not in points) for some in (self.on, self.off))
        parts = self.parts_by_point()
        return type(self)(self.box, on, off, tuple(parts[x] for x in on if x in parts))

    def still_true_of(self, mask: Bitmap) -> Self:
        """Returns these clicks, less those that a changed mask contradicts."""
        wrong = [x for x in self.on if not covers(mask, x)]
        return self.without(*wrong, *(x for x in self.off if covers(mask, x)))


class Snapshot(NamedTuple):
    """Holds a copy of a document at one moment, for work that takes long."""

    objects: dict[int, ObjectInfo]
    tracks: dict[int, Rows]
    checked: NDArray[np.int32]
    arena: Layout


def chunks_of(frames: range) -> range:
    """Returns the numbers of the chunks that hold these frames."""
    return range(frames.start // CHUNK, -(-frames.stop // CHUNK))


def only(frame: int) -> range:
    """Returns the range of just this frame."""
    return range(frame, frame + 1)


class Document:
    """Reads and changes one video in the database. Tracked masks stay in `source_tracks`."""

    def __init__(
        self,
        db: EditDatabase,
        video: int,
        size: Callable[[], Size],
        source_tracks: Callable[[], VideoTracks] | None,
    ) -> None:
        self.db, self.video, self.size, self.source_tracks = (db, video, size, source_tracks)

    def snapshot(self) -> Snapshot:
        """Copies the whole document, while no other thread can change it."""
        with self.db.lock:
            return Snapshot(self.objects(), self.tracks(), self.checked(), self.arena())

    def objects(self) -> dict[int, ObjectInfo]:
        """Returns all objects by their numbers, which are those of their tracks."""
        found = self.db.find(self.video, OBJECT, range(1))
        return {number: msgspec.json.decode(value, type=ObjectInfo) for _, number, value in found}

    def object(self, number: int) -> ObjectInfo:
        """Returns the object of that number, and refuses if there is none."""
        if (value := self.db.get(ItemKey(self.video, OBJECT, 0, number))) is None:
            raise MmvisError(f"There is no object {number} any more. Select another.")
        return msgspec.json.decode(value, type=ObjectInfo)

    def called(self, number: int | None) -> str:
        """Names an object for a sentence."""
        name = number is not None and self.object(number).name
        return f"object “{name}”" if name else f"object {number}"

    def set_object(self, number: int, value: ObjectInfo | None) -> None:
        """Saves an object's description. None removes it."""
        if value is None:  # The history forgets it in time, and its number must stay taken.
            self.db.set_note(f"numbers {self.video}", self._highest_number())
        stored = msgspec.json.encode(value) if value else None
        self.db.put(ItemKey(self.video, OBJECT, 0, number), stored)

    def add_object(self, value: ObjectInfo) -> int:
        """Saves a new object, and returns its number, which no deleted object has had."""
        self.set_object(number := self._highest_number() + 1, value)
        return number

    def _highest_number(self) -> int:
        deleted = self.db.note(f"numbers {self.video}") or 0
        return max(deleted, self.db.highest_object(self.video, OBJECT))

    def rows(self, number: int, frames: range = ALL) -> Rows:
        """Returns an object's rows in these frames."""
        return self.tracks(frames, number).get(number, NO_ROWS)

    def row(self, number: int, frame: int) -> Row | None:
        """Returns an object's row in one frame, if it has one."""
        return next(iter(self.rows(number, only(frame))), None)

    def tracks(self, frames: range = ALL, number: int | None = None) -> dict[int, Rows]:
        """Returns the rows of each object that has any in these frames, or only of `number`."""
        stored = defaultdict(list)
        for _, object_, value in self.db.find(self.video, ROWS, chunks_of(frames), number):
            stored[object_].append(value)
        whole = {key: np.frombuffer(b"".join(stored[key]), ROW) for key in sorted(stored)}
        return {key: part for key, rows in whole.items() if len(part := _within(rows, frames))}

    def set_rows(self, number: int, frames: range, rows: Rows = NO_ROWS) -> None:
        """Replaces all that an object has in these frames with `rows`."""
        chunks = chunks_of(frames)
        earlier = self.rows(number, range(chunks.start * CHUNK, chunks.stop * CHUNK))
        before, after = np.searchsorted(earlier["frame"], (frames.start, frames.stop))
        parts = earlier[:before], rows, earlier[after:]
        values = _by_chunk(np.concatenate(list(map(as_bytes, parts))).view(ROW))
        for chunk in sorted({*_by_chunk(earlier), *values}):
            self.db.put(ItemKey(self.video, ROWS, chunk, number), values.get(chunk))

    def set_mask(
        self,
        number: int,
        frame: int,
        boundaries: rle.Boundaries,
        origin: MaskOrigin,
        clicks: Clicks | None = None,
        score: float = 1,
    ) -> None:
        """Saves an object's mask in one frame. An empty mask says that the object is absent."""
        width, height = size = self.size()
        rows = measured(frame, origin, boundaries, size, score)
        counts = rle.encode(boundaries, height, width)["counts"]
        asked = msgspec.json.encode(clicks) if clicks else None
        rows["shape"] = self.db.add_shape(counts, asked)
        self.set_rows(number, only(frame), rows)

    def counts(self, rows: Rows) -> list[str]:
        """Returns the run-length strings of these rows' masks, which they must all have."""
        shapes, texts = rows["shape"], np.empty(len(rows), object)
        texts[shapes > 0] = [self.db.shape(shape)[0] for shape in shapes[shapes > 0].tolist()]
        if (shapes < 0).any():
            assert self.source_tracks
            texts[shapes < 0] = self.source_tracks().mask_texts(-shapes[shapes < 0] - 1)
        return texts.tolist()

    def boundaries(self, row: Row | None) -> rle.Boundaries:
        """Returns the run boundaries of a row's mask, which are empty if it has no mask."""
        if row is None or not row["shape"]:
            return rle.EMPTY
        return rle.from_counts(self.counts(np.array([row]))[0], *self.size()[::-1])

    def bitmap(self, row: Row | None) -> Bitmap:
        """Returns a row's mask as [height, width] of booleans."""
        return np.ascontiguousarray(rle.to_bitmap(self.boundaries(row), *self.size()[::-1]))

    def text_of(self, mask: Bitmap) -> str:
        """Returns a mask's run-length string."""
        return rle.encode(rle.from_bitmap(mask), *mask.shape)["counts"]

    def bitmap_of(self, text: str) -> Bitmap:
        """Returns the mask of a run-length string."""
        shape = self.size()[::-1]
        return rle.to_bitmap(rle.from_counts(text, *shape), *shape)

    def clicks(self, row: Row | None) -> Clicks:
        """Returns the clicks from which a row's mask was made, if there were any."""
        if row is None or row["shape"] <= 0:
            return Clicks()
        return msgspec.json.decode(self.db.shape(int(row["shape"]))[1] or b"{}", type=Clicks)

    def checked(self, frames: range = ALL) -> NDArray[np.int32]:
        """Returns those of these frames that the user has marked as checked."""
        found = self.db.find(self.video, CHECKED, chunks_of(frames))
        stored = np.frombuffer(b"".join(value for _, _, value in found), "<i4")
        return stored[(stored >= frames.start) & (stored < frames.stop)]

    def set_checked(self, frames: range, checked: bool) -> None:
        """Marks these frames as checked, or takes the marks away."""
        for chunk in chunks_of(frames):
            whole = np.arange(chunk * CHUNK, (chunk + 1) * CHUNK, dtype="<i4")
            marks = np.isin(whole, self.checked(range(whole[0], whole[-1] + 1)))
            marks[(whole >= frames.start) & (whole < frames.stop)] = checked
            self.db.put(ItemKey(self.video, CHECKED, chunk), whole[marks].tobytes() or None)

    def arena(self) -> Layout:
        """Returns the video's zones, lines and calibration."""
        return msgspec.json.decode(self.db.get(ItemKey(self.video, ARENA)) or b"{}", type=Layout)

    def set_arena(self, arena: Layout) -> None:
        """Saves the video's zones, lines and calibration."""
        self.db.put(ItemKey(self.video, ARENA), msgspec.json.encode(arena))


def _by_chunk(rows: Rows) -> dict[int, bytes]:
    chunks, starts = np.unique(rows["frame"] // CHUNK, return_index=True)
    content, bounds = as_bytes(rows).tobytes(), (ROW.itemsize * starts).tolist()
    spans = pairwise([*bounds, len(content)])
    return {chunk: content[a:b] for chunk, (a, b) in zip(chunks.tolist(), spans, strict=True)}


def _within(rows: Rows, frames: range) -> Rows:
    return rows[slice(*np.searchsorted(rows["frame"], (frames.start, frames.stop)))]
