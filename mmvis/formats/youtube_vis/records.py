"""Parses the records of a YouTube-VIS annotation file, and checks all but their masks."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

import msgspec

from mmvis.base import limits
from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.files import parse_json, read_json
from mmvis.formats.coco.records import Category
from mmvis.formats.names import TRAIN, VALID, Origin, video_key
from mmvis.masks import rle
from mmvis.masks.columns import without_nulls

SPLIT_FILES = {TRAIN: "train.json", VALID: "valid.json"}

VideoId = int | str
Report = Callable[[str], None]  # takes a fault's message; if it returns, the record is left out


@dataclass(frozen=True)
class VideoRecord:
    """Holds a video, or a picture, as the file lists it."""

    id: VideoId
    width: int
    height: int
    file_names: list[str]
    picture: bool = False  # It is one still picture, from which training makes its own clips.
    part_of: VideoId | None = None  # the id of its first part, if a long video was cut
    splits: list[str | None] = field(default_factory=list)  # of each frame, if its source said
    mmvis_footage: Origin | None = None

    def __post_init__(self) -> None:
        self.file_names[:] = [name.replace("\\", "/") for name in self.file_names]

    @property
    def name(self) -> str:
        """Returns a picture's file name, or the name of a video's folder, or else its id."""
        path = PurePosixPath(self.file_names[0])
        return path.stem if self.picture else path.parent.name or str(self.id)


class TrackRecord(msgspec.Struct, dict=True):
    """Holds a track as the file lists it, with `masks` for the frames that show it."""

    id: int | str
    video_id: VideoId
    category_id: int
    segmentations: list[msgspec.Raw]
    bboxes: list[tuple[float, float, float, float] | None] | None = None
    areas: list[float | None] | None = None
    iscrowd: bool | float | None = False
    source_id: Any = None
    model_labelled: object = False
    part_of: int | str | None = None  # the id of its first part, if its video was cut

    def __post_init__(self) -> None:
        """Drops the frames without the object, before the next record is parsed."""
        columns = {"segmentations": self.segmentations, "bboxes": self.bboxes, "areas": self.areas}
        self.lengths = {name: len(column) for name, column in columns.items() if column is not None}
        self.masks = without_nulls(self.segmentations)
        self.segmentations = []
        if not isinstance(self.source_id, int | str):
            self.source_id = None
        if len(set(self.lengths.values())) > 1:
            return
        # The official evaluator sizes a track by all its stated areas, with a mask or without.
        if lone := {frame for frame, area in enumerate(self.areas or []) if area} - set(self.masks):
            self.masks = dict(sorted((self.masks | dict.fromkeys(lone, rle.NULL)).items()))
        self.bboxes = self.bboxes and [self.bboxes[frame] for frame in self.masks]
        self.areas = self.areas and [self.areas[frame] for frame in self.masks]


class _Videos(msgspec.Struct):
    videos: list[VideoRecord]


class _File(_Videos):
    categories: list[Category] | None = None
    annotations: list[TrackRecord] | None = None


def refuse(message: str) -> NoReturn:
    """Raises a fault's message as an MmvisError. This is the usual `Report`."""
    raise MmvisError(message)


def parse_records(
    content: bytes, path: Path, report: Report = refuse
) -> tuple[list[tuple[VideoRecord, list[TrackRecord]]], dict[int, str]]:
    """Returns a file's sound videos, each with its sound tracks, and its class names by id."""
    if content[:1000].lstrip().startswith(b"["):
        refuse(f"{path} is a list, as results are. Give an annotation file.")
    file = parse_json(content, _File, path)
    if not file.videos:
        refuse(f"{path} lists no videos.")
    if not file.categories:
        refuse(f'{path} lists no categories. Add "categories": [{{"id": 1, "name": …}}].')
    _require_unique(path, "video id", (video_key(video.id)[1] for video in file.videos))
    _require_unique(path, "category id", (category.id for category in file.categories))
    _require_unique(path, "category name", (category.name for category in file.categories))

    categories = {category.id: category.name for category in file.categories}
    videos, faulty = dict[object, tuple[VideoRecord, list[TrackRecord]]](), set()
    for video in file.videos:
        try:
            _check_video(video)
            videos[video_key(video.id)] = video, []
        except ValueError as error:
            report(f"{path}, video {video.id}: {error}. Correct or remove this video.")
            faulty.add(video_key(video.id))
    for track in file.annotations or []:
        try:
            if listed := videos.get(video_key(track.video_id)):
                _check_track(track, listed[0], categories)
                listed[1].append(track)
            elif video_key(track.video_id) not in faulty:
                raise ValueError(f"video_id {track.video_id!r} is not among the videos")
        except ValueError as error:
            report(track_fault(path, track.id, str(error)))
    return [*videos.values()], categories


def read_splits(folder: Path) -> dict[str, str]:
    """Returns the split of each frame that a folder's train.json and valid.json list, by name."""
    paths = {split: folder / name for split, name in reversed(SPLIT_FILES.items())}
    return {
        name: split  # Training comes last, and so goes for a frame in both.
        for split, path in paths.items()
        for video in read_json(path, _Videos).videos
        for name in video.file_names
    }


def is_split(folder: Path) -> bool:
    """Tells whether a folder has both files of a split."""
    return all((folder / name).is_file() for name in SPLIT_FILES.values())


def track_fault(path: Path, track_id: object, cause: str) -> str:
    """Returns the message for a faulty track."""
    return f"{path}, track {track_id}: {cause}. Correct or remove this track."


def _require_unique(path: Path, what: str, values: Iterable[object]) -> None:
    if twice := [value for value, uses in Counter(values).items() if uses > 1]:
        refuse(f"{path}: the {what} {listing(twice)} occurs twice. Make each one unique.")


def _check_video(video: VideoRecord) -> None:
    limits.require_frame_size(video.width, video.height)
    if not 1 <= len(video.file_names) <= limits.FRAMES:
        raise ValueError(f"it must have 1 to {limits.FRAMES} file_names")
    if video.picture and len(video.file_names) > 1:
        raise ValueError("it is marked as a picture, and has several file_names")
    if any("\0" in name for name in video.file_names):
        raise ValueError("a file name holds a null character")


def _check_track(track: TrackRecord, video: VideoRecord, categories: dict[int, str]) -> None:
    if track.category_id not in categories:
        raise ValueError(f"category_id {track.category_id} is not among the categories")
    for column, entries in track.lengths.items():
        if entries != len(video.file_names):
            raise ValueError(
                f"{column} has {counted(entries, 'entry', 'entries')}, but video "
                f"{video.name} has {counted(len(video.file_names), 'frame')}"
            )
