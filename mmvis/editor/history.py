"""Records the edits, and lets each tab of the browser undo and redo its own.

An edit's records hold each item that it changed, as it was before and after. Undo takes back that
difference alone, so whatever another tab or a propagation has done since then stays.
"""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mmvis.base.errors import MmvisError
from mmvis.editor.database import IS_KEY, EditDatabase, ItemKey
from mmvis.editor.document import ALL, OBJECT, ROWS, chunks_of
from mmvis.editor.merging import Conflict, merged

_MOST_EDITS = 1000  # that can be undone


class HistoryEntry(NamedTuple):
    """Describes an edit as the history lists it."""

    id: int
    title: str
    video: int
    frame: int


class History:
    """Keeps the history of a database. The edits of earlier runs belong to every tab."""

    def __init__(self, db: EditDatabase, videos: Container[int]) -> None:
        self.db, self.videos = db, videos  # Edits of other videos wait for those to return.
        self._tabs = dict[int, int]()  # by edit
        self._recording: int | None = None
        self._edited = set[int]()  # the videos that the recording has changed
        db.watchers.append(self._record)

    def begin(self, title: str, video: int, frame: int, tab: int) -> int:
        """Adds an edit without changes and returns its id. The tab has nothing to redo then."""
        self._forget(entry.id for entry in self._entries(tab, undone=True))
        adding = "INSERT INTO edits VALUES (NULL, ?, ?, ?, 0) RETURNING id"
        self._tabs[edit := self.db.one(adding, title, video, frame)] = tab
        oldest = self.db.run(f"SELECT id FROM edits ORDER BY id DESC LIMIT {_MOST_EDITS}, -1")
        self._forget(id_ for (id_,) in oldest)
        return edit

    @contextmanager
    def recording(self, edit: int) -> Iterator[None]:
        """Runs the block as a transaction, whose changes become part of that edit."""
        with self.db.transaction():
            self._recording, self._edited = edit, set()
            try:
                yield
                for video in self._edited:
                    if not self.db.note(name := f"edited {video}"):
                        self.db.set_note(name, True)
            finally:
                self._recording = None

    def next_step(self, tab: int, redo: bool) -> HistoryEntry | None:
        """Returns the edit that `step` would undo or redo, if there is one."""
        return next(iter(self._entries(tab, undone=redo)), None)

    def step(self, entry: HistoryEntry, tab: int, redo: bool) -> None:
        """Undoes or redoes an edit. If a later change stands in its way, it leaves the history."""
        listing = "SELECT video, kind, piece, object, value, after FROM history WHERE edit = ?"
        try:
            with self.db.transaction():
                records = self.db.run(f"{listing} ORDER BY rowid", entry.id)
                for *parts, before, after in records if redo else reversed(records):
                    key, change = ItemKey(*parts), (before, after) if redo else (after, before)
                    self.db.put(key, merged(key.kind, *change, self.db.get(key)))
                self._require_objects({(x[0], x[3]) for x in records if x[1] in (ROWS, OBJECT)})
                self.db.run("UPDATE edits SET undone = ? WHERE id = ?", not redo, entry.id)
        except Conflict:
            with self.db.transaction():
                self._forget([entry.id])
            raise MmvisError(
                f"The {entry.title} cannot be {'redone' if redo else 'undone'}: another tab or a "
                "propagation has changed the same thing since. The history now passes over it."
            ) from None
        self._tabs[entry.id] = tab

    def _require_objects(self, objects: Iterable[tuple[int, int]]) -> None:
        """Refuses a state in which one of these objects has masks, and does not exist."""
        for video, number in objects:
            exists = self.db.get(ItemKey(video, OBJECT, 0, number))
            if not exists and self.db.find(video, ROWS, chunks_of(ALL), number):
                raise Conflict

    def _entries(self, tab: int, undone: bool) -> Iterator[HistoryEntry]:
        """Yields a tab's undone or done edits, in the order in which it would step through them."""
        order = "undone ORDER BY id" if undone else "NOT undone ORDER BY id DESC"
        for row in self.db.run(f"SELECT id, title, video, frame FROM edits WHERE {order}"):
            if self._tabs.get(row[0], tab) == tab and row[2] in self.videos:
                yield HistoryEntry(*row)

    def _record(self, key: ItemKey, before: bytes | None, after: bytes | None) -> None:
        """Extends the edit's last record of the item, unless something else has come between."""
        if (edit := self._recording) is None:
            return
        last = f"SELECT max(rowid) FROM history WHERE edit = ? AND {IS_KEY}"
        extending = f"UPDATE history SET after = ? WHERE rowid = ({last}) AND after IS ?"
        if not self.db.one(f"{extending} RETURNING 1", after, edit, *key, before):
            adding = "INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?)"
            self.db.run(adding, edit, *key, before, after)
            self._edited.add(key.video)

    def _forget(self, edits: Iterable[int]) -> None:
        for edit in edits:
            self.db.run("DELETE FROM history WHERE edit = ?", edit)
            self.db.run("DELETE FROM edits WHERE id = ?", edit)
