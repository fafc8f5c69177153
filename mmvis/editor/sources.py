"""Opens what `mmvis label` can edit: footage, a label file, or a folder of tracks."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.names import as_text
from mmvis.base.paths import LABELS
from mmvis.base.prefetch import prefetch
from mmvis.editor.document import ALL, Document, ObjectInfo
from mmvis.editor.rows import ROW, MaskOrigin, Rows
from mmvis.formats.tracks_folder import open_tracks, tracks_folder
from mmvis.labels.annotations import Video
from mmvis.labels.dataset import Dataset, open_dataset
from mmvis.pipelines.sources import find_sources
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import BOX, CENTROID, VideoTracks
from mmvis.video.footage import Footage
from mmvis.video.frames import Size

_OTHER_LABELS = (".xml", ".zip", ".txt", ".csv")


@dataclass
class ProjectVideo:
    """Describes one video of a source."""

    title: str
    key: str  # a hash of the content that its edits rest on. They are stored under it.
    find: Callable[[], Footage]  # raises if the footage has gone or changed
    fill: Callable[[Document], None] = lambda _: None  # copies its objects into a new document
    tracks: Callable[[], VideoTracks] | None = None  # if it was tracked
    info: VideoInfo | None = None  # of those tracks
    picture: bool = False
    given_objects: int = 0  # how many a label file has. They are numbered from 1.
    old_key: str | None = None  # under which release 0.2.0 knew a label file's video

    @cached_property
    def footage(self) -> Footage:
        """Returns the video's footage."""
        return self.find()

    def size(self) -> Size:
        """Returns the size of the frames, which tracks know without their footage."""
        return (self.info and self.info.size) or self.footage.size


class ProjectSource(NamedTuple):
    """Describes what the editor has opened."""

    kind: Literal["footage", "labels", "tracks"]
    path: Path
    videos: list[ProjectVideo]
    frames: Path | None = None  # where its footage is, unless tracks are left to find their own
    warnings: Sequence[str] = ()  # of the run that made the tracks


def source_path(path: Path) -> Path:
    """Returns the file or folder that stands for a source, whichever of its names was given."""
    if not path.exists():
        raise MmvisError(f"There is no file or folder {path}.")
    return tracks_folder(path) or (path.parent if path.name == LABELS else path)


def open_source(path: Path, frames: Path | None = None) -> ProjectSource:
    """Opens a source. `frames` is the image root of a label file, or the footage of tracks."""
    if folder := tracks_folder(source_path(path)):
        return _tracks_source(folder, frames)
    if (path / LABELS).is_file() or path.suffix.lower() == ".json":
        file = path / LABELS if path.is_dir() else path
        return _labels_source(open_dataset(str(file), str(frames or "")))
    if path.is_file() and path.suffix.lower() in _OTHER_LABELS:
        raise MmvisError(f"To open {path}, convert it first: mmvis convert {path} OUT")
    found = find_sources([path]).items()
    videos = [ProjectVideo(_title(x[0], path), key, _constant(x[0])) for key, x in found]
    return ProjectSource("footage", path, videos, path)


def _constant(footage: Footage) -> Callable[[], Footage]:
    return lambda: footage


def _title(footage: Footage, root: Path) -> str:
    inside = root.is_dir() and footage.path != root
    return as_text(footage.path.relative_to(root).as_posix() if inside else root.resolve().name)


def _labels_source(dataset: Dataset) -> ProjectSource:
    annotations = dataset.annotations
    names = Counter(video.name for video in annotations.videos)
    titled = {x.name if names[x.name] == 1 else f"{x.name} ({x.id})": x for x in annotations.videos}

    def fill(video: Video, document: Document) -> None:
        document.set_checked(range(len(video.file_names)), True)
        for key, track in enumerate(video.tracks, 1):
            name = "" if str(track.shown_id) == str(key) else str(track.shown_id)
            category = annotations.categories[track.category_id]
            document.set_object(key, ObjectInfo(category, name, track.crowd))
            origin = MaskOrigin.ADOPTED if track.model_labelled else MaskOrigin.DRAWN
            for frame, mask in track.masks.items():
                document.set_mask(key, frame, video.boundaries(mask), origin)

    stamp = f"{annotations.size} {annotations.checksum}"
    videos = [
        ProjectVideo(
            title,
            _labels_key(x, annotations.categories),
            _constant(dataset.footage(x)),
            partial(fill, x),
            picture=x.picture,
            given_objects=len(x.tracks),
            old_key=f"{stamp} {title}",
        )
        for title, x in titled.items()
    ]
    return ProjectSource("labels", annotations.path, videos, dataset.image_root)


def _labels_key(video: Video, categories: Mapping[int, str]) -> str:
    """Hashes one video's labels, so that its edits outlast any change to the file's other videos.

    Its folder's name counts only if it has no mask to be known by.
    """
    tracks = [(categories[x.category_id], x.crowd, x.masks) for x in video.tracks]
    names = video.file_names
    if any(track.masks for track in video.tracks):
        names = [PurePosixPath(name).name for name in names]
    return hashlib.sha1(msgspec.msgpack.encode((names, tracks))).hexdigest()


def _tracks_source(path: Path, moved: Path | None) -> ProjectSource:
    """Opens a folder of tracks. `moved` is its footage, or a folder with it, if that moved."""
    folder = open_tracks(path, moved)
    if not folder:
        raise MmvisError(f"{path} does not list any tracked video. Run mmvis track again.")
    read, videos, faults = lru_cache(maxsize=2)(folder.__getitem__), [], []
    for title, info in folder.infos.items():
        if title in folder:
            tracks, find = partial(read, title), partial(folder.footage, title)
            try:
                info.size = info.size or find().size
                key = _tracks_key(tracks())
            except MmvisError as error:
                faults.append(f"{title} is left out. {error}" if len(folder) > 1 else str(error))
            else:
                videos.append(
                    ProjectVideo(title, key, find, partial(_copy_tracks, tracks), tracks, info)
                )
    if not videos:
        raise MmvisError(faults[0])
    return ProjectSource("tracks", path, videos, moved, [*folder.warnings(), *faults])


def _tracks_key(video: VideoTracks) -> str:
    """Hashes the rows, so that edits stay with these tracks under any name and in any folder."""
    digest = hashlib.sha1(repr(video.info.size).encode())
    for name in ("frame", "track", "area"):
        digest.update(np.ascontiguousarray(video.columns[name]).data)
    return digest.hexdigest() if len(video) else f"{video.info.title} without tracks"


def _copy_tracks(read: Callable[[], VideoTracks], document: Document) -> None:
    """Copies a video's rows into a new document. The masks stay in the store."""
    video, doubtful_joins = read(), defaultdict[int | None, list[int]](list)
    columns = video.columns
    for join in video.info.joins:  # The track that it may have been swapped with is in doubt too.
        for track in (join.track, join.other_track):
            doubtful_joins[track].append(join.frame)

    def rows_of(track: int) -> Rows:
        index = video.rows_by_track[track]
        rows, numbers = np.zeros(len(index), ROW), columns["frame"][index]
        rows["frame"] = numbers if video.frames is None else video.frames.searchsorted(numbers)
        is_doubtful = np.isin(numbers, doubtful_joins[track])
        rows["origin"] = np.where(is_doubtful, MaskOrigin.JOINED, MaskOrigin.TRACKED)
        rows["box"] = np.nan_to_num(np.column_stack([columns[name][index] for name in BOX]))
        rows["centre"] = np.column_stack([columns[name][index] for name in CENTROID])
        for name in ("score", "area", "orientation"):
            rows[name] = columns[name][index]
        rows["shape"] = -(index + 1) if video.read_masks else 0
        return rows

    tracks = list(video.rows_by_track)
    for track, rows in zip(tracks, prefetch(rows_of, tracks, threads=1), strict=True):
        document.set_object(track, ObjectInfo(video.class_of(track)))
        document.set_rows(track, ALL, rows)
