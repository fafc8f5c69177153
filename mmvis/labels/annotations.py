"""Loads a data set's annotation file, which is YouTube-VIS's or COCO's of pictures.

Masks stay as slices of the file's own bytes and are parsed on use, so a file takes little more
memory than its size. Reading checks all but the masks; checking.py checks those.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError
from mmvis.base.files import read_utf8
from mmvis.base.names import frame_numbers
from mmvis.formats.coco.pictures import as_videos
from mmvis.formats.youtube_vis.records import (
    Report,
    TrackRecord,
    VideoRecord,
    parse_records,
    refuse,
    track_fault,
)
from mmvis.masks import rle
from mmvis.masks.columns import Masks

Selection = list[NDArray[np.bool_]]  # of each video's frames


@dataclass(frozen=True, slots=True)
class Track:
    """Holds one object of a video, in the M frames where the file gives it a mask or an area.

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
    part_of: int | str | None = None  # the id of its first part, if its video was cut

    @property
    def shown_id(self) -> int | str:
        """Returns the id that users know: that of the labelling tool, if there is one."""
        return self.id if self.source_id is None else self.source_id

    @property
    def visible_frames(self) -> NDArray[np.int64]:
        """Returns the positions of the frames in which the mask is not empty."""
        return np.fromiter(self.masks, np.int64)[self._visible]

    @property
    def visible_boxes(self) -> NDArray[np.float64]:
        """Returns the box in each of the `visible_frames`."""
        return self.boxes[self._visible]

    @property
    def _visible(self) -> NDArray[np.bool_]:
        return (self.areas > 0) & (self.boxes[:, 2:] >= 1).all(1)


@dataclass(frozen=True)
class Video(VideoRecord):
    """Holds a labelled video, or a picture, with its tracks."""

    tracks: list[Track] = field(default_factory=list)

    def frame_numbers(self) -> Sequence[int]:
        """Returns the numbers that the frames' names give, or else their positions."""
        numbers = frame_numbers([PurePosixPath(name).stem for name in self.file_names])
        return numbers if numbers and numbers == sorted(numbers) else range(len(self.file_names))

    def shows(self, tracks: Iterable[Track]) -> NDArray[np.bool_]:
        """Returns for each frame whether any of these tracks is visible in it."""
        shown = np.zeros(len(self.file_names), bool)
        for track in tracks:
            shown[track.visible_frames] = True
        return shown

    def boundaries(self, mask: msgspec.Raw) -> rle.Boundaries:
        """Parses one of the video's masks into its run boundaries."""
        return rle.parse(mask, self.height, self.width)


@dataclass(frozen=True)
class Annotations:
    """Holds the videos and classes of an annotation file."""

    path: Path
    videos: list[Video]
    categories: dict[int, str]  # id to name, in the file's order
    checksum: int
    size: int  # bytes

    @property
    def tracks(self) -> list[Track]:
        """Returns the tracks of all videos."""
        return [track for video in self.videos for track in video.tracks]

    @property
    def labelled(self) -> bool:
        """Tells whether the file has any track."""
        return any(video.tracks for video in self.videos)

    def most_objects(self) -> int:
        """Returns the most objects that any one frame has, not counting crowds."""
        counts = Counter(
            (number, frame)
            for number, video in enumerate(self.videos)
            for track in video.tracks
            if not track.crowd
            for frame in track.visible_frames.tolist()
        )
        return max(counts.values(), default=0)

    def most_alike(self) -> list[int]:
        """Returns, for each frame that has objects, the most that are of one class."""
        classes = defaultdict[tuple[int, int], Counter[int]](Counter)
        for number, video in enumerate(self.videos):
            for track in (track for track in video.tracks if not track.crowd):
                for frame in track.visible_frames.tolist():
                    classes[number, frame][track.category_id] += 1
        return [max(counts.values()) for counts in classes.values()]

    @property
    def pictures(self) -> bool:
        """Tells whether the file has only pictures."""
        return bool(self.videos) and all(video.picture for video in self.videos)

    def require_objects(self) -> None:
        """Refuses a file whose tracks are all crowds."""
        if self.labelled and all(track.crowd for track in self.tracks):
            raise MmvisError(
                f"{self.path}: every object has iscrowd = 1, and crowds are neither trained on nor "
                "scored. Some labelling tools mark all RLE masks so. To take them as objects, run: "
                f"mmvis convert {self.path} OUT --no-crowds"
            )

    def mask_fault(self, video: Video, track: Track, frame: int, cause: ValueError) -> str:
        """Returns the message for a faulty mask."""
        return track_fault(self.path, track.id, f"in {video.file_names[frame]}, {cause}")


class AnnotationFile:
    """Reads an annotation file's bytes, in UTF-8, unless its `content` is given."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path, self.content = path, content or read_utf8(path)
        self.checksum, self.size = zlib.crc32(self.content), len(self.content)

    @cached_property
    def as_videos(self) -> bytes:
        """Returns the content in YouTube-VIS's layout."""
        return as_videos(self.content, self.path)


def read_annotations(path: Path, report: Report = refuse) -> Annotations:
    """Reads an annotation file without checking its masks. `report` is told of faults."""
    return parse_annotations(AnnotationFile(path), report)


def parse_annotations(file: AnnotationFile, report: Report) -> Annotations:
    """Parses a file that has been read. `report` is told of each faulty video or track."""
    records, categories = parse_records(file.as_videos, file.path, report)
    videos = []
    for record, tracks in records:
        video = Video(**vars(record))
        for track in tracks:
            try:
                video.tracks.append(_track(track))
            except ValueError as error:
                report(track_fault(file.path, track.id, str(error)))
        videos.append(video)
    return Annotations(file.path, videos, categories, file.checksum, file.size)


def _track(record: TrackRecord) -> Track:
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
        record.source_id,
        record.model_labelled is True,
        record.part_of,
    )
