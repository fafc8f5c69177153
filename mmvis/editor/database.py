"""Keeps the edits in one SQLite file, as items of bytes, with the tables of history.py."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mmvis.base.errors import MmvisError, require_version

VERSION = 2  # migrations.py takes over what version 1 holds.

_SCHEMA = f"""
    CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB);
    CREATE TABLE shapes (id INTEGER PRIMARY KEY, counts TEXT, clicks BLOB);
    CREATE TABLE items (video, kind, piece, object, value BLOB);
    CREATE UNIQUE INDEX by_key ON items (video, kind, piece, object);
    CREATE TABLE edits (id INTEGER PRIMARY KEY AUTOINCREMENT, title, video, frame, undone);
    CREATE TABLE history (edit, video, kind, piece, object, value BLOB, after BLOB);
    CREATE INDEX by_edit ON history (edit, video, kind, piece, object);
    PRAGMA user_version = {VERSION};
"""
_SETTINGS = (
    "page_size = 32768",  # Long tracks are read in with fewer writes.
    "synchronous = FULL",
    "journal_mode = TRUNCATE",  # A write-ahead log would keep saved edits outside the file.
)
_LOCK_ERRORS = ("SQLITE_BUSY", "SQLITE_IOERR_LOCK", "SQLITE_IOERR_RDLOCK")
IS_KEY = "video = ? AND kind = ? AND piece = ? AND object = ?"


class ItemKey(NamedTuple):
    """Identifies an item: one kind of data, of a video, a chunk of frames and an object."""

    video: int
    kind: str
    chunk: int = 0  # The tables call it "piece".
    object: int = 0


class EditDatabase:
    """Reads and writes edits.db from any thread. One that holds `lock` sees no other's changes."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, threading.RLock()
        # Each is called for an item that changes, with its value before and after.
        self.watchers = list[Callable[[ItemKey, bytes | None, bytes | None], None]]()
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise self._fault(error) from None
        # If this precedes the first read, an old log needs no shared memory, which NFS lacks.
        self.run("PRAGMA locking_mode = EXCLUSIVE")
        if version := self.one("PRAGMA user_version"):
            require_version(path, VERSION if version == 1 else version, VERSION)
        if not version and self.one("SELECT count(*) FROM sqlite_master"):
            raise MmvisError(f"{path} is not from mmvis label. Choose another --out.")
        for setting in _SETTINGS:
            self.run(f"PRAGMA {setting}")
        if not version:
            with self.transaction():
                for statement in _SCHEMA.split(";"):
                    self.run(statement)

    def close(self) -> None:
        """Closes the file."""
        with self.lock:
            self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Saves all of the block's changes or none."""
        with self.lock:
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN")
            try:
                yield
                self.run("COMMIT")
            finally:
                self._connection.rollback()

    def get(self, key: ItemKey) -> bytes | None:
        """Returns an item's value, if it has one."""
        return self.one(f"SELECT value FROM items WHERE {IS_KEY}", *key)

    def put(self, key: ItemKey, value: bytes | None) -> None:
        """Sets an item's value. None removes the item."""
        if (earlier := self.get(key)) == value:
            return
        if value is None:
            self.run(f"DELETE FROM items WHERE {IS_KEY}", *key)
        else:
            self.run("REPLACE INTO items VALUES (?, ?, ?, ?, ?)", *key, value)
        for watcher in self.watchers:
            watcher(key, earlier, value)

    def find(
        self, video: int, kind: str, chunks: range, object_: int | None = None
    ) -> list[tuple[int, int, bytes]]:
        """Returns the chunk, object and value of each such item, sorted by chunk and object."""
        return self.run(
            "SELECT piece, object, value FROM items WHERE video = ?1 AND kind = ?2 AND piece >= ?3 "
            "AND piece < ?4 AND object = coalesce(?5, object) ORDER BY piece, object",
            *(video, kind, chunks.start, chunks.stop, object_),
        )

    def highest_object(self, video: int, kind: str) -> int:
        """Returns the highest object that such an item has, or would have after an undo or redo."""
        query = "SELECT max(object) FROM {} WHERE video = ? AND kind = ?"
        return max(self.one(query.format(x), video, kind) or 0 for x in ("items", "history"))

    def add_shape(self, counts: str, clicks: bytes | None) -> int:
        """Saves a mask and returns its id. A mask never changes, so the history omits it."""
        return self.one("INSERT INTO shapes VALUES (NULL, ?, ?) RETURNING id", counts, clicks)

    def shape(self, id_: int) -> tuple[str, bytes | None]:
        """Returns a mask's run-length string, and the clicks that made it."""
        return self.run("SELECT counts, clicks FROM shapes WHERE id = ?", id_)[0]

    def note(self, name: str) -> Any:
        """Returns the value of a note, or None. Notes are outside the history."""
        value = self.one("SELECT value FROM notes WHERE name = ?", name)
        return value and msgspec.msgpack.decode(value)

    def set_note(self, name: str, value: object) -> None:
        """Sets the value of a note. None removes the note."""
        if value is None:
            self.run("DELETE FROM notes WHERE name = ?", name)
        else:
            self.run("REPLACE INTO notes VALUES (?, ?)", name, msgspec.msgpack.encode(value))

    def empty(self) -> None:
        """Deletes all that the database holds."""
        for table in ("notes", "shapes", "items", "edits", "history"):
            self.run(f"DELETE FROM {table}")

    def one(self, statement: str, *values: object) -> Any:
        """Runs a statement, and returns the first value of its first row, or None."""
        return next(iter(self.run(statement, *values)), [None])[0]

    def run(self, statement: str, *values: object) -> list[Any]:
        """Runs a statement, and returns its rows."""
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
