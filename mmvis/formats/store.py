"""Reads and writes the store, in which `mmvis track` keeps all that it has found in a video.

    video.json                   the format's version, and the VideoInfo
    detections/000000.parquet    a part: a row for each detection in a stretch of frames
    resume/000000.bin            what tracking needs to go on after that part
    identities.parquet           each detection's track, if --count has replaced the parts' own
    exemplars.npz                crops of those tracks, which formats/exemplars.py reads and writes

A part appears whole, by a rename, and never changes. So the store needs no lock, and a kill or a
full disk cannot damage it. A part's metadata lists its frames, those without objects too.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmvis.base.errors import MmvisError
from mmvis.base.files import atomic_write, link_or_copy, read_versioned, write_bytes, write_json
from mmvis.base.groups import Floats, Ints, rows_by
from mmvis.base.locks import remove
from mmvis.formats.arrays import join_tables, texts_to_arrow, to_arrow, to_numpy
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import DTYPES, VideoTracks

VERSION = 1
STORE = "store"  # the folder that holds a folder for each video

_INFO, _IDENTITIES, _FRAMES_KEY = "video.json", "identities.parquet", "mmvis.frames"
_PARTS = "detections"
_GROUP_ROWS = 2**14  # of a row group, whose masks are read together


class _InfoFile(msgspec.Struct):
    version: int
    video: VideoInfo


class _Frames(msgspec.Struct):
    numbers: list[int]
    times: list[float | None]


@dataclass
class VideoStore:
    """Reads and writes the folder of one video. Changes to `info` last once they are saved."""

    folder: Path
    info: VideoInfo
    _saved: object = None  # the info as it was last written, which spares syncing the same again
    _part_count: int = 0  # as last listed or appended

    @classmethod
    def open(cls, folder: Path) -> "VideoStore":
        """Reads the info that is saved in a video's folder."""
        return cls(folder, read_versioned(folder / _INFO, _InfoFile, VERSION).video)

    @property
    def name(self) -> str:
        """Returns the name of the video's folder, which its exports have too."""
        return self.folder.name

    def save_info(self) -> None:
        """Writes `info`, and so creates the folder."""
        if (current := msgspec.to_builtins(_InfoFile(VERSION, self.info))) != self._saved:
            write_json(self.folder / _INFO, current)
            self._saved = current

    def parts(self) -> list[Path]:
        """Lists the parts in the order of their frames."""
        found = {path.name for path in (self.folder / _PARTS).glob("[0-9]*.parquet")}
        parts = list(map(self._part, range(max(len(found), self.info.parts))))
        if missing := [path for path in parts if path.name not in found]:
            raise _damaged(missing[0], "it is missing")
        self._part_count = len(parts)
        return parts

    def append(self, tracks: VideoTracks, resume_point: bytes | None = None) -> None:
        """Adds a part with these frames, and keeps what is needed to go on after them."""
        number = self._part_count or len(self.parts())
        if resume_point:
            write_bytes(self._resume_file(number), resume_point)
        with atomic_write(self._part(number)) as file:
            _write_part(file, tracks)
        self._part_count = number + 1
        remove(self._resume_file(number - 1))

    def resume_point(self) -> bytes | None:
        """Returns what was kept with the last part, if it is still there."""
        path = self._resume_file(len(self.parts()) - 1)
        return path.read_bytes() if path.is_file() else None

    def finish_linking(self) -> None:
        """Notes that the last frame has been added."""
        self.info.is_linked, self.info.parts = True, len(self.parts())
        self.save_info()
        remove(self._resume_file(0).parent)

    def copy_parts(self, other: "VideoStore") -> None:
        """Takes over the detections of another store of the same video."""
        (self.folder / _PARTS).mkdir(exist_ok=True)
        for number, path in [*enumerate(other.parts())][len(self.parts()) :]:
            link_or_copy(path, self._part(number))
            self._part_count = number + 1

    def write_identities(self, tracks: Ints) -> None:
        """Gives every detection its final track, or 0 to leave it out of the tables."""
        with atomic_write(self.folder / _IDENTITIES) as file:
            pq.write_table(pa.table({"track": to_arrow(tracks)}), file)
        self.info.left_out = int((tracks == 0).sum())

    def read(self) -> VideoTracks:
        """Reads the tracks. The masks stay on the disk until they are asked for."""
        tracks = self.read_parts(self.parts())
        if not (path := self.folder / _IDENTITIES).is_file() and self.info.left_out is None:
            return tracks
        with _reading(path) as file:
            identities = to_numpy(file.read()["track"])
        if len(identities) != len(tracks):
            raise _damaged(path, "it does not have a row for each detection")
        order = np.lexsort((identities, tracks.columns["frame"]))
        renamed = replace(tracks, columns={**tracks.columns, "track": identities})
        return renamed.select(order[identities[order] > 0])

    def read_parts(self, parts: Sequence[Path]) -> VideoTracks:
        """Reads every detection in these parts, under the online tracker's tracks."""

        def tables() -> Iterator[pa.Table]:
            for path in parts:
                with _reading(path) as file:
                    for number in range(file.num_row_groups):
                        yield file.read_row_group(number, [*DTYPES], use_threads=False)

        if not parts:
            return VideoTracks.from_detections(self.info, [], [], [])
        numbers, times, groups, has_masks = list[int](), list[float | None](), [], True
        for path in parts:
            with _reading(path) as file:
                frames = msgspec.json.decode(
                    file.metadata.metadata[_FRAMES_KEY.encode()], type=_Frames
                )
                sizes = (file.metadata.row_group(x).num_rows for x in range(file.num_row_groups))
                groups += [(path, number, rows) for number, rows in enumerate(sizes)]
                has_masks &= "mask" in file.schema_arrow.names
            numbers += frames.numbers
            times += frames.times
        columns = join_tables(tables(), sum(rows for _, _, rows in groups))
        masks = _StoredMasks(groups) if has_masks else None
        seconds: Floats = np.array(times, np.float64)
        return VideoTracks(self.info, np.array(numbers, np.int64), seconds, columns, masks)

    def _part(self, number: int) -> Path:
        return self.folder / _PARTS / f"{number:06d}.parquet"

    def _resume_file(self, number: int) -> Path:
        return self.folder / "resume" / f"{number:06d}.bin"


def open_stores(folder: Path) -> list[VideoStore]:
    """Opens the store of every video in a folder of tracks, in the order of their ids."""
    stores = [VideoStore.open(path.parent) for path in folder.glob(f"{STORE}/*/{_INFO}")]
    return sorted(stores, key=lambda store: store.info.id)


def _write_part(file: Any, tracks: VideoTracks) -> None:
    assert tracks.frames is not None and tracks.times is not None

    def group(start: int) -> pa.Table:
        rows = np.arange(start, min(start + _GROUP_ROWS, len(tracks)))
        arrays = {name: to_arrow(column[rows]) for name, column in tracks.columns.items()}
        arrays["class"] = texts_to_arrow(tracks.info.classes).take(arrays["label"])
        if tracks.read_masks:
            arrays["mask"] = texts_to_arrow(tracks.read_masks(rows))
        return pa.table(arrays)

    frames = _Frames(tracks.frames.tolist(), tracks.times.tolist())  # JSON makes null of NaN.
    first = group(0)
    options = {"use_dictionary": ["class", "track", "label"], "write_statistics": ["frame"]}
    # Measured numbers hardly shrink, and would take three times as long to read.
    packed = dict.fromkeys(("frame", "time", "mask"), "snappy")
    with pq.ParquetWriter(
        file, first.schema, compression=packed, store_schema=False, **options
    ) as writer:
        writer.write_table(first)
        for start in range(_GROUP_ROWS, len(tracks), _GROUP_ROWS):
            writer.write_table(group(start))
        writer.add_key_value_metadata({_FRAMES_KEY: msgspec.json.encode(frames).decode()})


class _StoredMasks:
    """Reads masks by row number. It keeps the last few row groups, for rows that lie together."""

    def __init__(self, groups: Sequence[tuple[Path, int, int]]) -> None:
        self._groups = groups  # each row group's file, position and length
        self._starts = np.cumsum([0, *(length for _, _, length in groups)])
        self._read_group = lru_cache(maxsize=4)(self._read_group_from_disk)

    def __call__(self, rows: Ints) -> list[str]:
        texts, groups = np.empty(len(rows), object), self._starts.searchsorted(rows, "right") - 1
        for group, places in rows_by(groups).items():
            masks = self._read_group(group).take(to_arrow(rows[places] - self._starts[group]))
            texts[places] = masks.to_pylist()
        return texts.tolist()

    def _read_group_from_disk(self, group: int) -> pa.ChunkedArray:
        path, position, _ = self._groups[group]
        with _reading(path) as file:
            return file.read_row_group(position, ["mask"])["mask"]


@contextmanager
def _reading(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pa.OSFile(os.fsencode(path)) as source:  # The path need not be UTF-8.
            yield pq.ParquetFile(source)
    except (OSError, pa.ArrowInvalid, KeyError, msgspec.DecodeError) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, cause: object) -> MmvisError:
    return MmvisError(
        f"Cannot read {path}: {str(cause).rstrip('.')}. Restore it, or remove that video's folder "
        f"from {STORE}/ and track the video again."
    )
