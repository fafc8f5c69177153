"""YouTube-VIS annotation files, and COCO's of pictures.

Masks stay as slices of the file's own bytes and are parsed on use, so a file takes little more
memory than its size. Reading checks all but the masks; checking.py checks those.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NoReturn

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base import limits
from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.files import parse_json, read_utf8
from mmvis.base.names import frame_numbers
from mmvis.labels.coco import Category
from mmvis.labels.pictures import as_videos
from mmvis.masks import rle
from mmvis.masks.columns import Masks, without_nulls

VideoId = int | str
Selection = list[NDArray[np.bool_]]  # of each video's frames
Report = Callable[[str], None]  # takes a fault's message; if it returns, the record is left out


@dataclass(frozen=True, slots=True)
class Track:
    """One object in one video, in the M frames where the file gives it a mask or an area.

    Boxes and areas that the file does not give are NaN until they are measured.
    """

    id: int | str
    category_id: int
    crowd: bool
    masks: Masks
    boxes: NDArray[np.float64]  # [M, 4] as (x, y, w, h), zero where the mask is empty
    areas: NDArray[np.float64]  # [M]
    source_id: int | str | None = None  # in the labels that the file was converted from
    model_labelled: bool = False

    @property
    def shown_id(self) -> int | str:
        return self.id if self.source_id is None else self.source_id

    @property
    def visible_frames(self) -> NDArray[np.int64]:
        return np.fromiter(self.masks, np.int64)[self._visible]

    @property
    def visible_boxes(self) -> NDArray[np.float64]:
        return self.boxes[self._visible]

    @property
    def _visible(self) -> NDArray[np.bool_]:
        return (self.areas > 0) & (self.boxes[:, 2:] >= 1).all(1)


@dataclass(frozen=True, slots=True)
class Video:
    id: VideoId
    width: int
    height: int
    file_names: list[str]
    tracks: list[Track] = field(default_factory=list)
    picture: bool = False  # It is one still picture, from which training makes its own clips.

    @property
    def name(self) -> str:
        first = PurePosixPath(self.file_names[0])
        return first.stem if self.picture else first.parent.name or str(self.id)

    def frame_numbers(self) -> Sequence[int]:
        """Those that the frames' names give, or else their positions."""
        numbers = frame_numbers([PurePosixPath(name).stem for name in self.file_names])
        return numbers if numbers and numbers == sorted(numbers) else range(len(self.file_names))

    def shows(self, tracks: Iterable[Track]) -> NDArray[np.bool_]:
        """For each frame, whether any of these is visible."""
        shown = np.zeros(len(self.file_names), bool)
        for track in tracks:
            shown[track.visible_frames] = True
        return shown

    def edges(self, mask: msgspec.Raw) -> rle.Boundaries:
        return rle.parse(mask, self.height, self.width)


@dataclass(frozen=True)
class Annotations:
    path: Path
    videos: list[Video]
    categories: dict[int, str]  # id to name, in the file's order
    checksum: int
    size: int  # bytes

    @property
    def tracks(self) -> list[Track]:
        return [track for video in self.videos for track in video.tracks]

    @property
    def labelled(self) -> bool:
        return any(video.tracks for video in self.videos)

    def most_objects(self) -> int:
        """In any one frame, crowds aside."""
        sightings = Counter(
            (number, frame)
            for number, video in enumerate(self.videos)
            for track in video.tracks
            if not track.crowd
            for frame in track.visible_frames.tolist()
        )
        return max(sightings.values(), default=0)

    @property
    def pictures(self) -> bool:
        return bool(self.videos) and all(video.picture for video in self.videos)

    def require_objects(self) -> None:
        if self.labelled and all(track.crowd for track in self.tracks):
            raise MmvisError(
                f"{self.path}: every object has iscrowd = 1, and crowds are neither trained on nor "
                "scored. Some labelling tools mark all RLE masks so. To take them as objects, run: "
                f"mmvis convert {self.path} OUT --no-crowds"
            )

    def mask_fault(self, video: Video, track: Track, frame: int, cause: ValueError) -> str:
        return _track_fault(self.path, track.id, f"in {video.file_names[frame]}, {cause}")


class Source:
    """An annotation file's bytes, in UTF-8."""

    def __init__(self, path: Path) -> None:
        self.path, self.content = path, read_utf8(path)
        self.checksum, self.size = zlib.crc32(self.content), len(self.content)

    @cached_property
    def as_videos(self) -> bytes:
        return as_videos(self.content, self.path)


class _VideoRecord(msgspec.Struct):
    id: VideoId
    width: int
    height: int
    file_names: list[str]
    picture: bool = False


class _TrackRecord(msgspec.Struct, dict=True):
    id: int | str
    video_id: VideoId
    category_id: int
    segmentations: list[msgspec.Raw]
    bboxes: list[tuple[float, float, float, float] | None] | None = None
    areas: list[float | None] | None = None
    iscrowd: bool | float | None = False
    source_id: object = None
    model_labelled: object = False

    def __post_init__(self) -> None:
        """Drop the frames without the object now, before the next record adds its own."""
        columns = {"segmentations": self.segmentations, "bboxes": self.bboxes, "areas": self.areas}
        self.lengths = {name: len(column) for name, column in columns.items() if column is not None}
        self.masks = without_nulls(self.segmentations)
        self.segmentations = []
        if len(set(self.lengths.values())) > 1:
            return
        # The official evaluator sizes a track by all its stated areas, with a mask or without.
        if lone := {frame for frame, area in enumerate(self.areas or []) if area} - set(self.masks):
            self.masks = dict(sorted((self.masks | dict.fromkeys(lone, rle.NULL)).items()))
        self.bboxes = self.bboxes and [self.bboxes[frame] for frame in self.masks]
        self.areas = self.areas and [self.areas[frame] for frame in self.masks]


class _File(msgspec.Struct):
    videos: list[_VideoRecord]
    categories: list[Category] | None = None
    annotations: list[_TrackRecord] | None = None


def refuse(message: str) -> NoReturn:
    raise MmvisError(message)


def read_annotations(path: Path, report: Report = refuse) -> Annotations:
    return parse_annotations(Source(path), report)


def parse_annotations(source: Source, report: Report) -> Annotations:
    path = source.path
    file = _parse(source.as_videos, path)
    if not file.videos:
        raise MmvisError(f"{path} lists no videos.")
    if not file.categories:
        raise MmvisError(f'{path} lists no categories. Add "categories": [{{"id": 1, "name": …}}].')
    _require_unique(path, "video id", (video_key(video.id)[1] for video in file.videos))
    _require_unique(path, "category id", (category.id for category in file.categories))
    _require_unique(path, "category name", (category.name for category in file.categories))

    categories = {category.id: category.name for category in file.categories}
    videos, faulty = {}, set()
    for listed in file.videos:
        try:
            videos[video_key(listed.id)] = _video(listed)
        except ValueError as error:
            report(f"{path}, video {listed.id}: {error}. Correct or remove this video.")
            faulty.add(video_key(listed.id))
    for record in file.annotations or []:
        try:
            if video := videos.get(video_key(record.video_id)):
                video.tracks.append(_track(record, video, categories))
            elif video_key(record.video_id) not in faulty:
                raise ValueError(f"video_id {record.video_id!r} is not among the videos")
        except ValueError as error:
            report(_track_fault(path, record.id, str(error)))
    return Annotations(path, list(videos.values()), categories, source.checksum, source.size)


def video_key(video_id: VideoId) -> tuple[bool, VideoId]:
    """Equal for 7, "7" and "7.0", and sorts numbers by value and before names."""
    digits = str(video_id).removesuffix(".0")
    if isinstance(video_id, str) and not (digits.isdecimal() and len(digits) < 100):
        return True, video_id
    return False, int(digits)


def mask_columns(texts: Iterable[str | None], height: int, width: int) -> dict[str, object]:
    """What a track's record says of each frame, given COCO's string wherever it is visible."""
    masks, boxes, areas = list[object](), list[object](), list[object]()
    for text in texts:
        edges = rle.from_counts(text, height, width) if text else None
        masks.append(text and {"size": (height, width), "counts": text})
        boxes.append(None if edges is None else rle.bounding_box(edges, height))
        areas.append(None if edges is None else rle.area(edges))
    return {"segmentations": masks, "bboxes": boxes, "areas": areas}


def _parse(content: bytes, path: Path) -> _File:
    try:
        return parse_json(content, _File, path)
    except MmvisError:
        if content[:1000].lstrip().startswith(b"["):
            refuse(f"{path} is a list, as results are. Give an annotation file.")
        raise


def _track_fault(path: Path, track_id: object, cause: str) -> str:
    return f"{path}, track {track_id}: {cause}. Correct or remove this track."


def _require_unique(path: Path, what: str, values: Iterable[object]) -> None:
    if twice := [value for value, uses in Counter(values).items() if uses > 1]:
        refuse(f"{path}: the {what} {listing(twice)} occurs twice. Make each one unique.")


def _video(record: _VideoRecord) -> Video:
    limits.require_frame_size(record.width, record.height)
    if not 1 <= len(record.file_names) <= limits.FRAMES:
        raise ValueError(f"it must have 1 to {limits.FRAMES} file_names")
    if record.picture and len(record.file_names) > 1:
        raise ValueError("it is marked as a picture, and has several file_names")
    if any("\0" in name for name in record.file_names):
        raise ValueError("a file name holds a null character")
    names = [name.replace("\\", "/") for name in record.file_names]
    return Video(record.id, record.width, record.height, names, picture=record.picture)


def _track(record: _TrackRecord, video: Video, categories: dict[int, str]) -> Track:
    if record.category_id not in categories:
        raise ValueError(f"category_id {record.category_id} is not among the categories")
    length = len(video.file_names)
    for name, entries in record.lengths.items():
        if entries != length:
            raise ValueError(
                f"{name} has {counted(entries, 'entry', 'entries')}, but video {video.name} "
                f"has {counted(length, 'frame')}"
            )
    boxes = np.array([box or (0, 0, 0, 0) for box in record.bboxes or []], np.float64)
    areas = np.array([area or 0 for area in record.areas or []], np.float64)
    if not (np.isfinite(boxes).all() and np.isfinite(areas).all()):
        raise ValueError("a box or an area is not a finite number")
    return Track(
        record.id,
        record.category_id,
        bool(record.iscrowd),
        record.masks,
        boxes if record.bboxes else np.full((len(record.masks), 4), np.nan),
        areas if record.areas else np.full(len(record.masks), np.nan),
        record.source_id if isinstance(record.source_id, int | str) else None,
        record.model_labelled is True,
    )
