import shutil
import sqlite3
from contextlib import closing
from unittest.mock import Mock

import pytest

from mmvis.base.errors import MmvisError
from mmvis.editor.database import EditDatabase


def test_a_reopened_database_needs_no_shared_memory(tmp_path):
    for number in range(2):
        with closing(EditDatabase(tmp_path / "a.db")) as database:
            database.set_note("number", number)
            assert {path.name for path in tmp_path.iterdir()} == {"a.db", "a.db-journal"}


def test_a_file_system_without_locks_is_not_called_full(tmp_path, monkeypatch):
    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorname = "SQLITE_IOERR_LOCK"  # as when fcntl answers ENOSYS
    monkeypatch.setattr(sqlite3, "connect", lambda *_, **__: Mock(execute=Mock(side_effect=error)))
    with pytest.raises(MmvisError, match="no locks.*another disk") as raised:
        EditDatabase(tmp_path / "a.db")
    assert "space" not in str(raised.value)


def test_the_log_of_a_killed_release_0_2_0_is_taken_into_the_file(tmp_path):
    with closing(EditDatabase(tmp_path / "live.db")) as database:
        database.run("PRAGMA journal_mode = WAL")
        database.set_note("number", 7)
        for ending in ("db", "db-wal"):
            shutil.copy(tmp_path / f"live.{ending}", tmp_path / f"killed.{ending}")
    with closing(EditDatabase(tmp_path / "killed.db")):
        shutil.copy(tmp_path / "killed.db", tmp_path / "copy.db")
    with closing(EditDatabase(tmp_path / "copy.db")) as database:
        assert database.note("number") == 7
