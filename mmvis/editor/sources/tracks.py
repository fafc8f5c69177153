"""Opens a folder of tracks as a source. Its rows go into the editor's store, and its masks stay."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.prefetch import prefetch
from mmvis.editor.document import ALL, Document, Object
from mmvis.editor.rows import ROW, Origin, Rows
from mmvis.editor.sources.base import Source, Video
from mmvis.formats.tracks_folder import open_tracks
from mmvis.measures.zones_file import PLACES, read_zones
from mmvis.structures.video_tracks import BOX, CENTROID, VideoTracks


def tracks_source(path: Path, moved: Path | None) -> Source:
    """Opens a folder of tracks. `moved` is its footage, or a folder with it, if that moved."""
    folder = open_tracks(path, moved)
    if not folder:
        raise MmvisError(f"{path} does not list any tracked video. Run mmvis track again.")
    read, videos = lru_cache(maxsize=2)(folder.__getitem__), []
    for title, info in folder.infos.items():
        if title in folder:
            tracks = partial(read, title)
            info.size = info.size or folder.footage(title).size
            find, fill = partial(folder.footage, title), partial(_fill, tracks, path)
            videos.append(Video(title, _key(tracks()), find, fill, tracks, info))
    return Source("tracks", path, videos, moved, folder.warnings())


def _key(video: VideoTracks) -> str:
    """Hashes the rows, so that edits stay with these tracks under any name and in any folder."""
    digest = hashlib.sha1(repr(video.info.size).encode())
    for name in ("frame", "track", "area"):
        digest.update(np.ascontiguousarray(video.columns[name]).data)
    return digest.hexdigest() if len(video) else f"{video.info.title} without tracks"


def _fill(read: Callable[[], VideoTracks], folder: Path, document: Document) -> None:
    video, doubts = read(), defaultdict[int | None, list[int]](list)
    columns = video.columns
    places = read_zones(folder / PLACES if (folder / PLACES).is_file() else {})
    document.set_places(places.of(video.info.title))
    for join in video.info.joins:  # The track that it may have been swapped with is in doubt too.
        for track in (join.track, join.other_track):
            doubts[track].append(join.frame)

    def rows_of(track: int) -> Rows:
        own = video.rows_by_track[track]
        rows, numbers = np.zeros(len(own), ROW), columns["frame"][own]
        rows["frame"] = numbers if video.frames is None else video.frames.searchsorted(numbers)
        rows["origin"] = np.where(np.isin(numbers, doubts[track]), Origin.JOINED, Origin.TRACKED)
        rows["box"] = np.nan_to_num(np.column_stack([columns[name][own] for name in BOX]))
        rows["centre"] = np.column_stack([columns[name][own] for name in CENTROID])
        for name in ("score", "area", "orientation"):
            rows[name] = columns[name][own]
        rows["shape"] = -(own + 1) if video.read_masks else 0
        return rows

    tracks = list(video.rows_by_track)
    for track, rows in zip(tracks, prefetch(rows_of, tracks, threads=1), strict=True):
        document.set_object(track, Object(video.class_of(track)))
        document.set_rows(track, ALL, rows)
