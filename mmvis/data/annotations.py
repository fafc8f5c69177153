"""YouTube-VIS annotation files.

Masks stay as slices of the file's own bytes and are parsed on use, so a file takes little more
memory than its size. Every mask is checked on loading. For a large file, the boxes and areas that
come of this are cached, and stand for the check from then on.
"""

import zlib
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis import __version__, rle
from mmvis.errors import MmvisError, listing
from mmvis.files import atomic_write, parse_json, read_utf8
from mmvis.paths import cache_dir

VideoId = int | str

LARGE_FILE_BYTES = 2**24


@dataclass(frozen=True, slots=True)
class Track:
    """One object in one video. Each sequence has an entry for each of the video's T frames."""

    id: int | str
    category_id: int
    crowd: bool
    masks: list[msgspec.Raw]
    boxes: NDArray[np.float64]  # [T, 4] as (x, y, w, h), zero where the mask is empty
    areas: NDArray[np.float64]  # [T]

    @property
    def visible(self) -> NDArray[np.bool_]:
        return (self.areas > 0) & (self.boxes[:, 2:] >= 1).all(1)


@dataclass(frozen=True, slots=True)
class Video:
    id: VideoId
    width: int
    height: int
    file_names: list[str]
    tracks: list[Track] = field(default_factory=list)

    @property
    def name(self) -> str:
        return PurePosixPath(self.file_names[0]).parent.name or str(self.id)

    def edges(self, mask: msgspec.Raw) -> rle.Edges:
        return rle.parse(mask, self.height, self.width)


@dataclass(frozen=True)
class Annotations:
    path: Path
    videos: list[Video]
    categories: dict[int, str]  # id to name, in the file's order
    checksum: int

    @property
    def labelled(self) -> bool:
        return any(video.tracks for video in self.videos)


class _VideoRecord(msgspec.Struct):
    id: VideoId
    width: int
    height: int
    file_names: list[str]


class _CategoryRecord(msgspec.Struct):
    id: int
    name: str


class _TrackRecord(msgspec.Struct):
    id: int | str
    video_id: VideoId
    category_id: int
    segmentations: list[msgspec.Raw]
    bboxes: list[tuple[float, float, float, float] | None] | None = None
    areas: list[float | None] | None = None
    iscrowd: bool | float | None = False


class _Outline(msgspec.Struct):
    images: msgspec.Raw = msgspec.Raw()


class _File(msgspec.Struct):
    videos: list[_VideoRecord]
    categories: list[_CategoryRecord]
    annotations: list[_TrackRecord] | None = None


def load_annotations(path: Path) -> Annotations:
    content = read_utf8(path)
    try:
        file = parse_json(content, _File, path)
    except MmvisError:
        if content.lstrip().startswith(b"["):
            raise MmvisError(
                f"{path} is a list, as results are. Give an annotation file."
            ) from None
        if parse_json(content, _Outline, path).images:
            raise MmvisError(
                f"{path} has one record per image, as COCO and mmtracking write them. "
                "Give the YouTube-VIS file, with one record per track (docs/data.md)."
            ) from None
        raise
    if not file.videos or not file.categories:
        raise MmvisError(f"{path} lists no {'categories' if file.videos else 'videos'}.")
    _require_unique(path, "video id", (video_key(video.id) for video in file.videos))
    _require_unique(path, "category id", (category.id for category in file.categories))
    _require_unique(path, "category name", (category.name for category in file.categories))

    categories = {category.id: category.name for category in file.categories}
    videos = {video_key(record.id): _video(record, path) for record in file.videos}
    checksum, records = zlib.crc32(content), file.annotations or []
    cached = cache_dir() / "annotations" / f"{__version__}-{len(content)}-{checksum:08x}.npy"
    known = _read_measures(cached, records)
    measures = []
    for index, record in enumerate(records):
        try:
            video = videos.get(video_key(record.video_id))
            if video is None:
                raise ValueError(f"video_id {record.video_id!r} is not among the videos")
            if record.category_id not in categories:
                raise ValueError(f"category_id {record.category_id} is not among the categories")
            measures.append(known[index] if known else _measure(record, video))
        except ValueError as error:
            raise MmvisError(
                f"{path}, track {record.id}: {error}. Correct or remove this track."
            ) from None
        masks, boxes, areas = record.segmentations, measures[-1][:, :4], measures[-1][:, 4]
        crowd = bool(record.iscrowd)
        video.tracks.append(Track(record.id, record.category_id, crowd, masks, boxes, areas))
    if measures and not known and len(content) >= LARGE_FILE_BYTES:
        with suppress(MmvisError), atomic_write(cached) as out:  # The cache may be read-only.
            np.save(out, np.concatenate(measures))
    return Annotations(path, list(videos.values()), categories, checksum)


def video_key(video_id: VideoId) -> tuple[bool, VideoId]:
    """Equal for 7 and "7", and sorts numbers by value and before names."""
    if isinstance(video_id, str) and not video_id.isdecimal():
        return True, video_id
    return False, int(video_id)


def _require_unique(path: Path, what: str, values: Iterable[object]) -> None:
    twice = [value for value, count in Counter(values).items() if count > 1]
    if twice:
        names = listing(value[1] if isinstance(value, tuple) else value for value in twice)
        raise MmvisError(f"{path}: the {what} {names} occurs twice. Make each one unique.")


def _video(record: _VideoRecord, path: Path) -> Video:
    if min(record.width, record.height) < 1 or not record.file_names:
        raise MmvisError(f"{path}, video {record.id}: give it a width, a height and file_names.")
    names = [name.replace("\\", "/") for name in record.file_names]
    return Video(record.id, record.width, record.height, names)


def _read_measures(path: Path, records: list[_TrackRecord]) -> list[NDArray[np.float64]]:
    ends = np.cumsum([0, *(len(record.segmentations) for record in records)])
    with suppress(OSError, ValueError, EOFError):
        if (measures := np.load(path)).shape == (ends[-1], 5):
            return np.split(measures, ends[1:-1])
    return []


def _measure(record: _TrackRecord, video: Video) -> NDArray[np.float64]:
    """Check a track, and return its box and area in each frame, [T, 5]."""
    length = len(video.file_names)
    for name in ("segmentations", "bboxes", "areas"):
        entries = getattr(record, name)
        if entries is not None and len(entries) != length:
            raise ValueError(
                f"{name} has {len(entries)} entries, but video {video.name} has {length} frames"
            )
    boxes, areas = np.zeros((length, 4)), np.zeros(length)
    for frame, mask in enumerate(record.segmentations):
        try:
            if record.areas and record.bboxes:
                area, box = record.areas[frame], record.bboxes[frame]
                empty = rle.is_empty(mask, video.height, video.width)
            else:
                edges = video.edges(mask)
                area = record.areas[frame] if record.areas else rle.area(edges)
                box = (
                    record.bboxes[frame] if record.bboxes else rle.bounding_box(edges, video.height)
                )
                empty = not rle.area(edges)
        except ValueError as error:
            raise ValueError(f"in {video.file_names[frame]}, {error}") from None
        areas[frame], boxes[frame] = area or 0, 0 if empty else box or 0
    if not (np.isfinite(boxes).all() and np.isfinite(areas).all()):
        raise ValueError("a box or an area is not a finite number")
    return np.column_stack([boxes, areas])
