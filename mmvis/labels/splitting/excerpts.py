"""Writes an annotation file again with only some of its frames, and all else as it stands."""

from collections.abc import Sequence
from itertools import compress, repeat

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base.files import parse_json, read_utf8
from mmvis.base.logs import progress
from mmvis.formats.coco.pictures import as_videos
from mmvis.formats.names import video_key
from mmvis.formats.youtube_vis.records import VideoId
from mmvis.labels.annotations import Annotations, Selection

_Record = dict[str, msgspec.Raw]


class _Track(msgspec.Struct):
    video_id: VideoId


class Excerpts:
    """Holds a file's records unparsed, from which it cuts excerpts."""

    def __init__(self, annotations: Annotations) -> None:
        self.path = path = annotations.path
        self.file = parse_json(as_videos(read_utf8(path), path), _Record, path)
        self.videos, self.tracks = (self._list(self.file[key]) for key in ("videos", "annotations"))
        positions = {video_key(video.id): at for at, video in enumerate(annotations.videos)}
        ids = (parse_json(track, _Track, path).video_id for track in self.tracks)
        self.owners = [positions[video_key(id_)] for id_ in ids]
        in_order = [iter(video.tracks) for video in annotations.videos]
        self.frames = [[*next(in_order[at]).masks] for at in self.owners]  # that show each track

    def of(self, selection: Selection, **further: object) -> bytes:
        """Returns the file's content for a selection of its frames, with `further` fields.

        A video or a track keeps its id. Those with nothing in the selection are left out.
        """
        videos = map(self._cut, self.videos, selection, repeat(("file_names", "splits")))
        tracks = []
        for at, record in enumerate(progress(self.tracks, "Splitting", "track")):
            kept = selection[self.owners[at]]
            if kept.all() or kept[self.frames[at]].any():
                tracks.append(self._cut(record, kept))
        lists = {"videos": list(filter(None, videos)), "annotations": tracks}
        return msgspec.json.encode(self.file | lists | further)

    def _cut(
        self, record: msgspec.Raw, kept: NDArray[np.bool_], names: Sequence[str] = ()
    ) -> msgspec.Raw | None:
        """Cuts a record's lists with an entry for each frame: those of these `names`, or all."""
        if kept.all() or not kept.any():
            return record if kept.all() else None
        fields, flags = parse_json(record, _Record, self.path), kept.tolist()
        columns = {
            name: list(compress(column, flags))
            for name, value in fields.items()
            if (name in names or not names) and memoryview(value)[:1] == b"["
            if len(column := self._list(value)) == len(flags)
        }
        length = {"length": sum(flags)} if "length" in fields else {}
        return msgspec.Raw(msgspec.json.encode(fields | columns | length))

    def _list(self, value: msgspec.Raw) -> list[msgspec.Raw]:
        return parse_json(value, list[msgspec.Raw], self.path)
