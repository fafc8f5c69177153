"""Reads and writes YouTube-VIS results: a JSON list with a record for each track."""

from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from mmvis.base.files import parse_json
from mmvis.masks.columns import Masks, without_nulls
from mmvis.masks.rle import NULL
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks

_MASKS_AT_ONCE = 2**19  # Each pass over a store reads that many, for whole tracks.


class Result(NamedTuple):
    """Holds one predicted track. Its masks stay JSON, like those of the annotations."""

    video_id: int | str
    category_id: int
    score: float
    masks: Masks
    track_score: float | None = None  # its detections' mean score, if `score` is another


class ListedVideo(msgspec.Struct, omit_defaults=True):
    """Describes a video in videos.json, which stands in for the annotations of tracked footage."""

    id: int | str
    width: int
    height: int
    file_names: list[str]
    source: str = ""
    uri: str | None = None  # where `source` only spells the path out


class VideoList(msgspec.Struct):
    """Holds the content of videos.json."""

    videos: list[ListedVideo]
    categories: list[dict[str, int | str]] = []


class _Record(msgspec.Struct, dict=True):
    video_id: int | str
    category_id: int
    score: float
    segmentations: list[msgspec.Raw]
    track_score: float | None = None

    def __post_init__(self) -> None:
        """Drops the frames without the object now, before the next record adds its own."""
        self.length, self.masks = len(self.segmentations), without_nulls(self.segmentations)
        self.segmentations = []


def parse_results(content: bytes, origin: object) -> list[tuple[Result, int]]:
    """Parses a results file into its tracks, each with the number of frames that it lists."""
    records = parse_json(content, list[_Record], origin)
    return [
        (Result(x.video_id, x.category_id, x.score, x.masks, x.track_score), x.length)
        for x in records
    ]


def write_results(file: BinaryIO, results: Iterable[tuple[Result, int]]) -> None:
    """Writes tracks, each with its video's number of frames. It holds one at a time."""
    file.write(b"[")
    for index, (result, length) in enumerate(results):
        column = [NULL] * length
        for frame, mask in result.masks.items():
            column[frame] = mask
        if index:
            file.write(b",")
        values = *result[:3], column, result.track_score
        fields = zip(_Record.__struct_fields__, values, strict=True)
        file.write(msgspec.json.encode({name: x for name, x in fields if x is not None}))
    file.write(b"]")


def results_of(video: VideoTracks, classes: Sequence[str]) -> Iterator[tuple[Result, int]]:
    """Yields a video's tracks for `write_results`. Categories count from 1 down `classes`."""
    tracks, length = video.rows_by_track, _length(video)
    ends = np.cumsum([len(rows) for rows in tracks.values()], dtype=np.int64)
    for bundle in np.split([*tracks], np.flatnonzero(np.diff(ends // _MASKS_AT_ONCE)) + 1):
        if not len(bundle):
            continue
        masks = iter(video.rles(np.concatenate([tracks[track] for track in bundle])))
        for track in bundle.tolist():
            frames = video.columns["frame"][tracks[track]].tolist()
            column = {frame: msgspec.Raw(msgspec.json.encode(next(masks))) for frame in frames}
            category, score = (
                classes.index(video.class_of(track)),
                video.labels_and_scores[track][1],
            )
            yield Result(video.info.id, category + 1, score, column), length


def listed_video(video: VideoTracks, name: str) -> ListedVideo:
    """Describes a tracked video for videos.json. `name` is that of its files."""
    info: VideoInfo = video.info
    file_names = [f"{name}/{frame:06d}.jpg" for frame in range(_length(video))]
    return ListedVideo(info.id, *(info.size or (0, 0)), file_names, info.source, info.uri)


def _length(video: VideoTracks) -> int:
    return (
        int((video.columns["frame"] if video.frames is None else video.frames).max(initial=-1)) + 1
    )
