"""Takes over the edits that release 0.2.0 saved, in version 1 of the editor's database.

That version knew a video by its title, and a tracked mask by its position in results.json. Its
history held one value of each item, which undo and redo swapped with the present one.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mmvis.base.groups import grouped
from mmvis.editor.database import VERSION, EditDatabase, ItemKey
from mmvis.editor.document import ROWS
from mmvis.editor.rows import ROW, by_tracking
from mmvis.editor.sources import ProjectSource, ProjectVideo
from mmvis.formats.migrations import match_rows, old_fingerprint
from mmvis.structures.video_tracks import VideoTracks

KnownVideos = dict[str, tuple[int, str]]  # each video's id and title, by its key

_OLD = "version 1: "  # begins the key of a video that has not been met again yet


def take_over_old_edits(db: EditDatabase, source: ProjectSource, known: KnownVideos) -> None:
    """Adds the videos of version 1 to `known`, under their new keys if the source has them."""
    if not db.one("SELECT 1 FROM pragma_table_info('history') WHERE name = 'after'"):
        _complete_history(db)
    for title, (id_, stamp) in (db.note("videos") or {}).items():
        known[f"{_OLD}{stamp} {title}"] = id_, title
        db.set_note(f"edited {id_}", bool(db.note("revision")))
    db.set_note("videos", None)
    for key, (id_, title) in [item for item in known.items() if item[0].startswith(_OLD)]:
        fresh = [video for video in source.videos if video.key not in known]
        if video := _find(db, source, fresh, key.removeprefix(_OLD), id_, title):
            known[video.key] = known.pop(key)


def _complete_history(db: EditDatabase) -> None:
    """Gives each record of the history both its values: before the edit, and after it."""
    db.run("ALTER TABLE history ADD after BLOB")
    db.run("DROP INDEX by_edit")
    db.run("CREATE INDEX by_edit ON history (edit, video, kind, piece, object)")
    records = db.run(
        "SELECT history.rowid, undone, history.video, kind, piece, object "
        "FROM history JOIN edits ON edit = id ORDER BY edit"
    )
    for key, some in grouped(records, lambda record: ItemKey(*record[2:])).items():
        values = [db.one("SELECT value FROM history WHERE rowid = ?", row) for row, *_ in some]
        values.insert(sum(not undone for _, undone, *_ in some), db.get(key))
        for (row, *_), change in zip(some, pairwise(values), strict=True):
            db.run("UPDATE history SET value = ?, after = ? WHERE rowid = ?", *change, row)
    db.run(f"PRAGMA user_version = {VERSION}")


def _find(
    db: EditDatabase,
    source: ProjectSource,
    videos: Sequence[ProjectVideo],
    key: str,
    id_: int,
    title: str,
) -> ProjectVideo | None:
    """Finds the video to which some edits of version 1 belong."""
    for video in videos:
        if source.kind == "footage":
            is_same = key == f"{old_fingerprint(video.footage)} {title}"
        elif video.tracks:
            is_same = video.title == title and _readdress(db, id_, video.tracks())
        else:
            is_same = key == video.old_key
        if is_same:
            return video
    return None


def _readdress(db: EditDatabase, id_: int, video: VideoTracks) -> bool:
    """Points each tracked row at its row in the tracks, unless any of them is not there."""
    query = "SELECT rowid, {1} FROM {0} WHERE video = ? AND kind = ? AND {1} NOT NULL"
    stored = {
        (place, row): value
        for place in (("items", "value"), ("history", "value"), ("history", "after"))
        for row, value in db.run(query.format(*place), id_, ROWS)
    }
    rows = np.frombuffer(bytearray(b"".join(stored.values())), ROW)
    tracked = np.flatnonzero(by_tracking(rows))
    numbers = rows["frame"][tracked].astype(np.int64)
    if video.frames is not None:
        numbers = video.frames[numbers.clip(max=len(video.frames) - 1)]
    if ((found := match_rows(video, numbers, rows["box"][tracked])) < 0).any():
        return False
    rows["shape"][tracked] = -(found + 1) if video.read_masks else 0
    content, start = rows.tobytes(), 0
    for (place, row), value in stored.items():
        value = content[start : (start := start + len(value))]
        db.run("UPDATE {} SET {} = ? WHERE rowid = ?".format(*place), value, row)
    return True
