"""Writes an annotation file again with only some of its frames, and all else as it stands."""

from itertools import compress

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base.files import parse_json, read_utf8
from mmvis.base.logs import progress_bar
from mmvis.formats.coco.pictures import as_videos
from mmvis.formats.names import video_key
from mmvis.formats.youtube_vis.records import parse_videos
from mmvis.labels.annotations import Annotations, Selection, VideoId
from mmvis.masks import rle

_Record = dict[str, msgspec.Raw]


class _Track(msgspec.Struct):
    video_id: VideoId


class Excerpts:
    """Holds a file's records unparsed, from which it cuts excerpts."""

    def __init__(self, annotations: Annotations) -> None:
        self.path = path = annotations.path
        content = as_videos(read_utf8(path), path)
        self.file, self.records = parse_json(content, _Record, path), parse_videos(content, path)
        self.videos, self.tracks = (
            self._list(self.file["videos"]),
            self._list(self.file["annotations"]),
        )
        positions = {video_key(video.id): at for at, video in enumerate(annotations.videos)}
        ids = (parse_json(track, _Track, path).video_id for track in self.tracks)
        self.owners = [positions[video_key(id_)] for id_ in ids]

    def of(self, selection: Selection, **further: object) -> bytes:
        """Returns the file's content for a selection of its frames, with `further` fields.

        A video or a track keeps its id. Those with nothing in the selection are left out.
        """
        videos, tracks = map(self._video, self.videos, selection), []
        with progress_bar("Splitting", len(self.tracks), "track") as bar:
            for record, owner in zip(self.tracks, self.owners, strict=True):
                tracks.append(self._track(record, selection[owner]))
                bar.update()
        lists = {"videos": list(filter(None, videos)), "annotations": list(filter(None, tracks))}
        return msgspec.json.encode(self.file | lists | further)

    def _video(self, record: msgspec.Raw, kept: NDArray[np.bool_]) -> msgspec.Raw | None:
        if kept.all() or not kept.any():
            return record if kept.all() else None
        fields = parse_json(record, _Record, self.path)
        columns: dict[str, list[msgspec.Raw]] = {
            name: list(compress(self._list(fields[name]), kept.tolist()))
            for name in ("file_names", "splits")
            if name in fields
        }
        return _changed(fields, columns, int(kept.sum()))

    def _track(self, record: msgspec.Raw, kept: NDArray[np.bool_]) -> msgspec.Raw | None:
        if kept.all() or not kept.any():
            return record if kept.all() else None
        fields, flags = parse_json(record, _Record, self.path), kept.tolist()
        columns = {
            name: list(compress(column, flags))
            for name, value in fields.items()
            if memoryview(value)[:1] == b"[" and len(column := self._list(value)) == len(flags)
        }
        masks = columns["segmentations"]
        return (
            None if masks.count(rle.NULL) == len(masks) else _changed(fields, columns, len(masks))
        )

    def _list(self, value: msgspec.Raw) -> list[msgspec.Raw]:
        return parse_json(value, list[msgspec.Raw], self.path)


def _changed(fields: _Record, columns: dict[str, list[msgspec.Raw]], length: int) -> msgspec.Raw:
    stated = {"length": length} if "length" in fields else {}
    return msgspec.Raw(msgspec.json.encode(fields | columns | stated))
