"""Takes over the edits that release 0.2.0 stored, in version 1 of the editor's store.

That version knew a video by its title, and a tracked mask by its place in results.json.
"""

from collections.abc import Sequence

import numpy as np

from mmvis.editor.document import ROWS
from mmvis.editor.rows import ROW, by_tracking
from mmvis.editor.sources.base import Source, Video
from mmvis.editor.store import Store
from mmvis.formats.migrations import match_rows, old_fingerprint
from mmvis.structures.video_tracks import VideoTracks

Enrolled = dict[str, tuple[int, str]]  # each video's id and title, by its key

_OLD = "version 1: "  # begins the key of a video that has not been met again yet


def take_over_old_edits(store: Store, source: Source, enrolled: Enrolled) -> None:
    """Adds the videos of version 1 to `enrolled`, under their new keys if the source has them."""
    for title, (id_, stamp) in (store.note("videos") or {}).items():
        enrolled[f"{_OLD}{stamp} {title}"] = id_, title
        store.set_note(f"edited {id_}", bool(store.note("revision")))
    store.set_note("videos", None)
    for key, (id_, title) in [item for item in enrolled.items() if item[0].startswith(_OLD)]:
        fresh = [video for video in source.videos if video.key not in enrolled]
        if video := _find(store, source, fresh, key.removeprefix(_OLD), id_, title):
            enrolled[video.key] = enrolled.pop(key)


def _find(
    store: Store, source: Source, videos: Sequence[Video], key: str, id_: int, title: str
) -> Video | None:
    for video in videos:
        if source.kind == "footage":
            is_same = key == f"{old_fingerprint(video.footage)} {title}"
        elif video.tracks:
            is_same = video.title == title and _readdress(store, id_, video.tracks())
        else:
            is_same = key == video.key
        if is_same:
            return video
    return None


def _readdress(store: Store, id_: int, video: VideoTracks) -> bool:
    """Points each tracked row at its row in the tracks, unless any of them is not there."""
    stored = store.all_values(id_, ROWS)
    rows = np.frombuffer(bytearray(b"".join(stored.values())), ROW)
    tracked = np.flatnonzero(by_tracking(rows))
    numbers = rows["frame"][tracked].astype(np.int64)
    if video.frames is not None:
        numbers = video.frames[numbers.clip(max=len(video.frames) - 1)]
    if ((found := match_rows(video, numbers, rows["box"][tracked])) < 0).any():
        return False
    rows["shape"][tracked] = -(found + 1) if video.read_masks else 0
    content, start = rows.tobytes(), 0
    for place, value in stored.items():
        store.replace_value(place, content[start : (start := start + len(value))])
    return True
