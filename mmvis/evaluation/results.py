"""Reads YouTube-VIS results files and checks them against the annotations."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.files import read_utf8
from mmvis.base.groups import Flags, grouped
from mmvis.formats.names import video_key
from mmvis.formats.results import Result, parse_results, write_results
from mmvis.formats.youtube_vis.records import VideoId
from mmvis.labels.annotations import Annotations, Video
from mmvis.masks.columns import Masks, with_nulls
from mmvis.masks.volumes import FaultyMask, Volume

log = logging.getLogger(__name__)

_CHECKED_AT_ONCE = 256  # masks
_IN_MEMORY = "The results"


@dataclass(frozen=True)
class Results:
    """Holds the records of a results file with their annotations. Masks are checked on use."""

    records: list[Result]
    annotations: Annotations
    origin: object = _IN_MEMORY
    # Results that were made from a folder of tracks also have these fields.
    boxes: bool = False  # The folder has no masks, so filled boxes stand in for them.
    ids: list[int] | None = None  # each record's track
    frames: Mapping[VideoId, list[int]] | None = None  # each labelled frame's number in the footage

    def track_ids(self) -> list[int]:
        """Returns each record's track, or 0 for a runner-up. Tracks count from 1 in each video."""
        counters = defaultdict[object, Iterator[int]](lambda: count(1))
        return self.ids or [
            0 if index in self._runners_up else next(counters[video_key(x.video_id)])
            for index, x in enumerate(self.records)
        ]

    def track_score(self, index: int) -> float:
        """Returns the score of a record's track, without any weighting for the sake of AP."""
        record = self.records[index]
        return record.score if record.track_score is None else record.track_score

    def tracks_from(self, min_score: float) -> Flags:
        """Marks one record for each track of at least this score, to draw or to count it."""
        chosen = np.array(
            [self.track_score(x) >= min_score for x in range(len(self.records))], bool
        )
        chosen[list(self._runners_up)] = False
        return chosen

    @cached_property
    def _runners_up(self) -> set[int]:
        """Finds the records that list a track again, under a less likely class, as AP rewards."""

        def track_of(index: int) -> object:
            masks = self.records[index].masks
            return tuple(masks), hash(b"".join(masks.values()))

        return {
            index
            for _, rows in ([] if self.ids else self.by_video())
            for best, *others in grouped(rows, track_of).values()
            for index in others
            if self.records[index].category_id != self.records[best].category_id
        }

    def frame_numbers(self, video: Video) -> Sequence[int]:
        """Returns the numbers by which a video's labelled frames are shown to the user."""
        return self.frames[video.id] if self.frames else video.frame_numbers()

    def by_video(self) -> list[tuple[Video, list[int]]]:
        """Lists the videos in order of their ids, each with its records' positions, best first."""
        videos = {video_key(video.id): (video, list[int]()) for video in self.annotations.videos}
        for index in sorted(range(len(self.records)), key=lambda i: -self.records[i].score):
            videos[video_key(self.records[index].video_id)][1].append(index)
        return [videos[key] for key in sorted(videos)]

    def volume(self, index: int, video: Video, frames: Sequence[int]) -> Volume:
        """Decodes a record's masks in these frames, and refuses a faulty one."""
        masks = with_nulls(self.records[index].masks, frames)
        try:
            return Volume.parse(masks, video.height, video.width)
        except FaultyMask as error:
            name = video.file_names[frames[error.frame]]
            raise self.fault(index, f"in {name}, {error}") from None

    def masks(self, index: int, video: Video) -> Masks:
        """Returns a record's masks, all checked, for work that takes them one by one."""
        frames = list(self.records[index].masks)
        for start in range(0, len(frames), _CHECKED_AT_ONCE):
            self.volume(index, video, frames[start : start + _CHECKED_AT_ONCE])
        return self.records[index].masks

    def write(self, file: BinaryIO) -> None:
        """Writes the records as a results file."""
        lengths = {video_key(video.id): len(video.file_names) for video in self.annotations.videos}
        write_results(file, ((x, lengths[video_key(x.video_id)]) for x in self.records))

    def fault(self, index: int, cause: str) -> MmvisError:
        """Returns the error to raise for a faulty record."""
        return MmvisError(
            f"{self.origin}, record {index} (from 0): {cause}. "
            f"Make the results for the videos and frame sizes of {self.annotations.path}."
        )


def read_results(path: Path, annotations: Annotations) -> Results:
    """Reads a results file, and checks that it is for the videos of these annotations."""
    content = read_utf8(path)
    if content[:1000].lstrip().startswith(b"{"):
        raise MmvisError(
            f"{path} is an object, and results are a list with one record a track (docs/data.md). "
            "Give the file that is submitted to YouTube-VIS; mmtracking writes it with "
            "--format-only."
        )
    return _checked(content, annotations, path)


def results_from(records: Iterable[Mapping[str, object]], annotations: Annotations) -> Results:
    """Takes results from a list of records, which may hold bytes and NumPy's numbers."""

    def plain(value: object) -> object:
        if isinstance(value, Mapping):
            return {key: plain(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [inner if inner is None else plain(inner) for inner in value]
        if isinstance(value, np.ndarray | np.generic):
            return plain(value.tolist())
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    encoded = []
    for index, record in enumerate(records):
        try:
            encoded.append(msgspec.json.encode(plain(record)))
        except TypeError as error:
            raise MmvisError(
                f"{_IN_MEMORY}, record {index} (from 0): {error}. Give numbers, text, lists and "
                "dicts, as a results file holds them (docs/data.md)."
            ) from None
    return _checked(b"[%b]" % b",".join(encoded), annotations, _IN_MEMORY)


def _checked(content: bytes, annotations: Annotations, origin: object) -> Results:
    records = parse_results(content, origin)
    results = Results([record for record, _ in records], annotations, origin)
    videos = {video_key(video.id): video for video in annotations.videos}
    for index, (record, length) in enumerate(records):
        video = videos.get(video_key(record.video_id))
        if video is None:
            raise results.fault(index, f"there is no video {record.video_id!r}")
        if not math.isfinite(record.score):
            raise results.fault(index, f"the score is {record.score}")
        if length != len(video.file_names):
            raise results.fault(
                index,
                f"it has {counted(length, 'segmentation')}, but video {video.id} has "
                f"{counted(len(video.file_names), 'frame')}",
            )
    if unknown := {record.category_id for record in results.records} - set(annotations.categories):
        ids = listing(sorted(unknown))
        log.warning("%s has no category %s: those results are not scored.", annotations.path, ids)
    return results
