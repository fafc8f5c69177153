"""One video's YouTube-VIS results. A record is a whole track, so the masks wait on the disk."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.base.files import atomic_write
from mmvis.base.locks import scratch_for
from mmvis.inference.outputs.base import Sink, one_by_one
from mmvis.inference.tracked import TrackedFrame
from mmvis.tracking.tracks import TrackSummary

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE masks (track, frame, mask);
    CREATE INDEX in_order ON masks (track, frame);
"""


class _Spool:
    def __init__(self, store: sqlite3.Connection, classes: Sequence[str]) -> None:
        self.store, self.classes, self.length = store, classes, 0
        self.summaries = defaultdict[int, TrackSummary](TrackSummary)
        store.executescript(_SCHEMA)

    def add(self, frame: TrackedFrame) -> None:
        self.length = frame.index + 1
        for found in frame.objects:
            row = found.track, frame.index, msgspec.json.encode(found.rle)
            self.store.execute("INSERT INTO masks VALUES (?, ?, ?)", row)
            self.summaries[found.track].add(self.classes.index(found.name), found.score)

    def write(self, file: BinaryIO, video: int) -> None:
        masks = "SELECT frame, mask FROM masks WHERE track = ? ORDER BY frame"
        file.write(b"[")
        for row, track in enumerate(sorted(self.summaries)):
            label, score = self.summaries[track].verdict()
            record = {"video_id": video, "category_id": label + 1, "score": score}
            file.write(b"," * bool(row) + msgspec.json.encode(record)[:-1] + b',"segmentations":[')
            written = 0
            for frame, mask in self.store.execute(masks, (track,)):
                file.write(b"," * bool(written) + b"null," * (frame - written) + mask)
                written = frame + 1
            file.write(b",null" * (self.length - written) + b"]}")
        file.write(b"]")


@contextmanager
def results(path: Path, video: int, classes: Sequence[str]) -> Iterator[Sink]:
    """`video` is its id."""
    try:
        with (
            scratch_for(path) as scratch,
            closing(sqlite3.connect(scratch / "masks.db", check_same_thread=False)) as store,
        ):
            spool = _Spool(store, classes)
            try:
                yield one_by_one(lambda frame: partial(spool.add, frame))
            finally:
                with atomic_write(path) as file:
                    spool.write(file, video)
    except sqlite3.Error as error:
        raise MmvisError(
            f"Cannot gather the masks in {path.parent}: {error}. Free some space and run the "
            "command again."
        ) from None
