"""Keeps the edits in an SQLite file, as items of bytes with the history that undoes changes.

An edit is one transaction. Its history holds the other value of each item that it changed: the
earlier one while it is done, and the later one while it is undone. Undo and redo swap the two.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mmvis.base.errors import MmvisError, require_version

VERSION = 2  # Version 1 has the same tables, and migrations.py takes over what they hold.
_MOST_EDITS = 1000  # that can be undone

_SCHEMA = f"""
    CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB);
    CREATE TABLE shapes (id INTEGER PRIMARY KEY, counts TEXT, clicks BLOB);
    CREATE TABLE items (video, kind, piece, object, value BLOB);
    CREATE UNIQUE INDEX by_key ON items (video, kind, piece, object);
    CREATE TABLE edits (id INTEGER PRIMARY KEY AUTOINCREMENT, title, video, frame, undone);
    CREATE TABLE history (edit, video, kind, piece, object, value BLOB);
    CREATE UNIQUE INDEX by_edit ON history (edit, video, kind, piece, object);
    PRAGMA user_version = {VERSION};
"""
_SETTINGS = (
    "page_size = 32768",  # Long tracks are read in with fewer writes.
    "synchronous = FULL",
)
_LOCK_ERRORS = ("SQLITE_BUSY", "SQLITE_IOERR_LOCK", "SQLITE_IOERR_RDLOCK")
_IS_KEY = "video = ? AND kind = ? AND piece = ? AND object = ?"


class ItemKey(NamedTuple):
    """Identifies an item: one kind of data, of a video, a chunk of frames and an object."""

    video: int
    kind: str
    chunk: int = 0  # The tables call it "piece".
    object: int = 0


class HistoryEntry(NamedTuple):
    """Describes an edit as the history lists it."""

    id: int
    title: str
    video: int
    frame: int


class EditDatabase:
    """Reads and writes edits.db from any thread. One that holds `lock` sees no other's changes."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, threading.RLock()
        self.watchers = list[Callable[[ItemKey], None]]()  # called for each item that changes
        self._edit: int | None = None
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise self._fault(error) from None
        # If this precedes the first read, the log needs no shared memory, which NFS lacks.
        self._run("PRAGMA locking_mode = EXCLUSIVE")
        if version := self._one("PRAGMA user_version"):
            require_version(path, VERSION if version == 1 else version, VERSION)
        if not version and self._one("SELECT count(*) FROM sqlite_master"):
            raise MmvisError(f"{path} is not from mmvis label. Choose another --out.")
        for setting in _SETTINGS:
            self._run(f"PRAGMA {setting}")
        if not version:
            with self.transaction():
                for statement in _SCHEMA.split(";"):
                    self._run(statement)

    def start_log(self) -> None:
        """Turns on the write-ahead log, which makes small edits quick.

        Call this after the source has been copied in, since the log would write all that twice.
        """
        self._run(f"PRAGMA user_version = {VERSION}")
        self._run("PRAGMA journal_mode = WAL")

    def close(self) -> None:
        """Closes the file."""
        with self.lock:
            self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Saves all of the block's changes or none. Only those within `edit` can be undone."""
        with self.lock:
            if self._connection.in_transaction:
                yield
                return
            self._run("BEGIN")
            try:
                yield
                self._run("COMMIT")
            finally:
                self._connection.rollback()

    @contextmanager
    def edit(self, title: str, video: int, frame: int, joining: int | None = None) -> Iterator[int]:
        """Records the block's changes as one step of the history, and yields that edit's id.

        They become part of the edit `joining` instead, if that is the last one.
        """
        with self.transaction():
            self._forget("undone")
            self.set_note(f"edited {video}", True)
            if joining is None or joining != self._one("SELECT max(id) FROM edits"):
                adding = "INSERT INTO edits VALUES (NULL, ?, ?, ?, 0) RETURNING id"
                joining = int(self._one(adding, title, video, frame))
                self._forget(
                    f"id IN (SELECT id FROM edits ORDER BY id DESC LIMIT {_MOST_EDITS}, -1)"
                )
            self._edit = joining
            try:
                yield joining
            finally:
                self._edit = None

    def next_step(self, redo: bool) -> HistoryEntry | None:
        """Returns the edit that `step` would undo or redo, if there is one."""
        order = "undone ORDER BY id" if redo else "NOT undone ORDER BY id DESC"
        found = self._run(f"SELECT id, title, video, frame FROM edits WHERE {order} LIMIT 1")
        return HistoryEntry(*found[0]) if found else None

    def step(self, redo: bool) -> HistoryEntry | None:
        """Undoes or redoes one edit, and returns it, if there is one."""
        with self.transaction():
            if entry := self.next_step(redo):
                changed = "SELECT rowid, video, kind, piece, object, value FROM history"
                for row, *parts, other in self._run(f"{changed} WHERE edit = ?", entry.id):
                    key = ItemKey(*parts)
                    self._run("UPDATE history SET value = ? WHERE rowid = ?", self.get(key), row)
                    self.put(key, other)
                self._run("UPDATE edits SET undone = ? WHERE id = ?", not redo, entry.id)
            return entry

    def get(self, key: ItemKey) -> bytes | None:
        """Returns an item's value, if it has one."""
        return self._one(f"SELECT value FROM items WHERE {_IS_KEY}", *key)

    def put(self, key: ItemKey, value: bytes | None) -> None:
        """Sets an item's value. None removes the item."""
        if (earlier := self.get(key)) == value:
            return
        if self._edit is not None:
            noting = "INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?, ?)"
            self._run(noting, self._edit, *key, earlier)
        if value is None:
            self._run(f"DELETE FROM items WHERE {_IS_KEY}", *key)
        else:
            self._run("REPLACE INTO items VALUES (?, ?, ?, ?, ?)", *key, value)
        for watcher in self.watchers:
            watcher(key)

    def find(
        self, video: int, kind: str, chunks: range, object_: int | None = None
    ) -> list[tuple[int, int, bytes]]:
        """Returns the chunk, object and value of each such item, sorted by chunk and object."""
        return self._run(
            "SELECT piece, object, value FROM items WHERE video = ?1 AND kind = ?2 AND piece >= ?3 "
            "AND piece < ?4 AND object = coalesce(?5, object) ORDER BY piece, object",
            *(video, kind, chunks.start, chunks.stop, object_),
        )

    def all_values(self, video: int, kind: str) -> dict[tuple[str, int], bytes]:
        """Returns every value of such items, those in the history too, by table and row."""
        query = "SELECT rowid, value FROM {} WHERE video = ? AND kind = ? AND value NOT NULL"
        return {
            (table, row): value
            for table in ("items", "history")
            for row, value in self._run(query.format(table), video, kind)
        }

    def replace_value(self, place: tuple[str, int], value: bytes) -> None:
        """Rewrites one of `all_values`, without a step in the history."""
        self._run(f"UPDATE {place[0]} SET value = ? WHERE rowid = ?", value, place[1])

    def add_shape(self, counts: str, clicks: bytes | None) -> int:
        """Saves a mask and returns its id. A mask never changes, so the history omits it."""
        return self._one("INSERT INTO shapes VALUES (NULL, ?, ?) RETURNING id", counts, clicks)

    def shape(self, id_: int) -> tuple[str, bytes | None]:
        """Returns a mask's run-length string, and the clicks that made it."""
        return self._run("SELECT counts, clicks FROM shapes WHERE id = ?", id_)[0]

    def note(self, name: str) -> Any:
        """Returns the value of a note, or None. Notes are outside the history."""
        value = self._one("SELECT value FROM notes WHERE name = ?", name)
        return value and msgspec.msgpack.decode(value)

    def set_note(self, name: str, value: object) -> None:
        """Sets the value of a note. None removes the note."""
        if value is None:
            self._run("DELETE FROM notes WHERE name = ?", name)
        else:
            self._run("REPLACE INTO notes VALUES (?, ?)", name, msgspec.msgpack.encode(value))

    def empty(self) -> None:
        """Deletes all that the database holds."""
        for table in ("notes", "shapes", "items", "edits", "history"):
            self._run(f"DELETE FROM {table}")

    def _forget(self, condition: str) -> None:
        self._run(f"DELETE FROM history WHERE edit IN (SELECT id FROM edits WHERE {condition})")
        self._run(f"DELETE FROM edits WHERE {condition}")

    def _one(self, statement: str, *values: object) -> Any:
        return next(iter(self._run(statement, *values)), [None])[0]

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self.lock:
                return self._connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._fault(error) from None

    def _fault(self, error: sqlite3.Error) -> MmvisError:
        if getattr(error, "sqlite_errorname", "") in _LOCK_ERRORS:
            return MmvisError(
                f"Cannot lock {self.path}: another program has it open, or its file system has no "
                "locks, as Lustre has none without its flock option. Close that program, or "
                "choose an --out on another disk."
            )
        return MmvisError(
            f"Cannot use {self.path}: {error}. Free some space if the disk is full, and else "
            "restore the file or choose another --out."
        )
