"""Caches what reading and checking a large annotation file found, so that neither is repeated.

An index holds all of the file but its masks, and for each of those its place in the file.
"""

import os
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mmvis import __version__
from mmvis.base.errors import MmvisError
from mmvis.base.files import write_bytes
from mmvis.base.paths import cache_dir
from mmvis.formats.youtube_vis.records import VideoRecord
from mmvis.labels.annotations import AnnotationFile, Annotations, Track, Video
from mmvis.masks import rle

_VERSION = 5
_KEPT_SECONDS = 30 * 86_400  # after its last use, as its file may be gone
# Of one mask. The span is where its bytes start and end in the file, or (0, 0) for null.
_ROW = np.dtype([("frame", "<i8"), ("span", "<i8", 2), ("box", "<f8", 4), ("area", "<f8")])
_COLUMNS = ("masks", "boxes", "areas")

_Track = tuple[dict[str, Any], bytes]  # its other fields, and a row for each mask


class _Index(msgspec.Struct, array_like=True):
    videos: Sequence[tuple[VideoRecord, list[_Track]]]
    categories: dict[int, str]
    pictures: bool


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
        others = {name: getattr(track, name) for name in Track.__slots__ if name not in _COLUMNS}
        return others, rows.tobytes()

    videos = [(replace(x, tracks=[]), [*map(stored, x.tracks)]) for x in annotations.videos]
    index = _Index(videos, annotations.categories, annotations.pictures)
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
    content = memoryview(source.as_videos if index.pictures else source.content)
    _keep(_path(source))

    def track(fields: dict[str, Any], packed: bytes) -> Track:
        rows = np.frombuffer(packed, _ROW)
        spans = zip(rows["frame"].tolist(), rows["span"].tolist(), strict=True)
        masks = {at: msgspec.Raw(content[a:z]) if z else rle.NULL for at, (a, z) in spans}
        return Track(masks=masks, boxes=rows["box"].copy(), areas=rows["area"].copy(), **fields)

    videos = [Video(**vars(x), tracks=[*starmap(track, tracks)]) for x, tracks in index.videos]
    return Annotations(source.path, videos, index.categories, source.checksum, source.size)


def _path(source: AnnotationFile) -> Path:
    place = zlib.crc32(os.fsencode(source.path.resolve()))
    # msgspec writes pictures anew as videos, and so decides where their masks lie.
    versions = f"{__version__}-{_VERSION}-{msgspec.__version__}"
    name = f"{place:08x}-{versions}-{source.size}-{source.checksum:08x}.index"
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
