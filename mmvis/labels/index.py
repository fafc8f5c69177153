"""Caches what reading and checking a large annotation file found, so that neither is repeated.

An index holds all of the file but its masks, and for each of those its place in the file.
"""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from mmvis import __version__
from mmvis.base.errors import MmvisError
from mmvis.base.files import write_bytes
from mmvis.base.paths import cache_dir
from mmvis.labels.annotations import AnnotationFile, Annotations, Track, Video, VideoId
from mmvis.masks import rle

_VERSION = 4
_KEPT_SECONDS = 30 * 86_400  # after its last use, as its file may be gone
# Of one mask. The span is where its bytes start and end in the file, or (0, 0) for null.
_ROW = np.dtype([("frame", "<i8"), ("span", "<i8", 2), ("box", "<f8", 4), ("area", "<f8")])


class _Track(msgspec.Struct, array_like=True):
    id: int | str
    category_id: int
    crowd: bool
    source_id: int | str | None
    model_labelled: bool
    rows: bytes


class _Video(msgspec.Struct, array_like=True):
    id: VideoId
    width: int
    height: int
    file_names: list[str]
    picture: bool
    tracks: list[_Track]


class _Index(msgspec.Struct, array_like=True):
    videos: list[_Video]
    categories: dict[int, str]
    pictures: bool
    checksum: int  # of the bytes that the spans lie in


def save_index(annotations: Annotations, source: AnnotationFile) -> None:
    """Saves a checked file's index.

    Nothing is lost if this fails, as it does in a read-only cache.
    """
    origin = _address(source.as_videos)

    def stored(track: Track) -> _Track:
        rows, masks = np.zeros(len(track.masks), _ROW), track.masks.values()
        rows["frame"], rows["box"], rows["area"] = list(track.masks), track.boxes, track.areas
        spans = [(0, 0) if x == rle.NULL else (_address(x) - origin, len(x)) for x in masks]
        rows["span"] = np.reshape(spans, (-1, 2)).cumsum(1)
        names = track.id, track.category_id, track.crowd, track.source_id, track.model_labelled
        return _Track(*names, rows.tobytes())

    videos = [
        _Video(x.id, x.width, x.height, x.file_names, x.picture, list(map(stored, x.tracks)))
        for x in annotations.videos
    ]
    _, checksum = _spanned(source, annotations.pictures)
    index = _Index(videos, annotations.categories, annotations.pictures, checksum)
    with suppress(MmvisError, OverflowError):  # An id may be too long for MessagePack.
        body = msgspec.msgpack.encode(index)
        write_bytes(_path(source), _seal(body) + body)
    _keep(_path(source))


def load_index(source: AnnotationFile) -> Annotations | None:
    """Returns a file's annotations from its index, or None if it has no sound, current one."""
    try:
        stored = _path(source).read_bytes()
    except OSError:
        return None
    if not stored[4:] or stored[:4] != _seal(stored[4:]):
        return None
    index = msgspec.msgpack.decode(stored[4:], type=_Index)
    content, checksum = _spanned(source, index.pictures)
    if checksum != index.checksum:
        return None
    _keep(_path(source))

    def track(x: _Track) -> Track:
        rows = np.frombuffer(x.rows, _ROW)
        masks = {
            frame: msgspec.Raw(content[start:end]) if end else rle.NULL
            for frame, (start, end) in zip(
                rows["frame"].tolist(), rows["span"].tolist(), strict=True
            )
        }
        measures = rows["box"].copy(), rows["area"].copy()
        return Track(x.id, x.category_id, x.crowd, masks, *measures, x.source_id, x.model_labelled)

    videos = [
        Video(x.id, x.width, x.height, x.file_names, list(map(track, x.tracks)), x.picture)
        for x in index.videos
    ]
    return Annotations(source.path, videos, index.categories, source.checksum, source.size)


def _spanned(source: AnnotationFile, pictures: bool) -> tuple[memoryview, int]:
    """Returns the bytes that hold the masks, and their checksum.

    Pictures are written anew as videos, and so the same file need not always give the same bytes.
    """
    if pictures:
        return memoryview(source.as_videos), zlib.crc32(source.as_videos)
    return memoryview(source.content), source.checksum


def _path(source: AnnotationFile) -> Path:
    place = zlib.crc32(os.fsencode(source.path.resolve()))
    name = f"{place:08x}-{__version__}-{_VERSION}-{source.size}-{source.checksum:08x}.index"
    return cache_dir() / "annotations" / name


def _keep(index: Path) -> None:
    """Marks an index as used, and removes its file's earlier ones and any long unused."""
    place, oldest = index.name.partition("-")[0], time.time() - _KEPT_SECONDS
    with suppress(OSError):
        os.utime(index)
    for other in index.parent.glob("*.index"):
        with suppress(OSError):  # Another rank may be quicker.
            if other != index and (other.name.startswith(place) or other.stat().st_mtime < oldest):
                other.unlink()


def _seal(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)


def _address(buffer: bytes | msgspec.Raw) -> int:
    """Returns where bytes lie in memory.

    A parsed mask is a view of the file's bytes, so its address tells its place among them.
    """
    return np.frombuffer(buffer, np.uint8).ctypes.data
