"""Reads and writes tracking.json, which marks a folder of tracks and holds its settings."""

import zlib
from pathlib import Path
from typing import Any

import msgspec

from mmvis import __version__
from mmvis.base.files import read_versioned, write_json
from mmvis.base.paths import RECORD

VERSION = 2


class Settings(msgspec.Struct):
    """Holds all that the tracks depend on, but for the footage and the device."""

    model: str  # as the user named it
    sha256: str  # of its weights
    classes: list[str]  # all of the model's
    flags: dict[str, str | None]
    config: dict[str, Any]
    linking: int = 1  # the generation of the default tracker


class Record(msgspec.Struct, kw_only=True):
    """Holds the content of tracking.json."""

    version: int = VERSION
    mmvis_version: str = __version__  # that began the folder
    tables: dict[str, int] = {}  # the CRC-32 of each table as it was exported, by its name
    settings: Settings | None = None  # None for tracks that the editor has saved
    excerpt: dict[str, str] = {}  # for such tracks, the --start and --end that they were made with

    def is_edited(self, table: Path) -> bool:
        """Tells whether a table in the folder is not the one that was exported under its name."""
        return table.exists() and not (
            table.is_file() and self.tables.get(table.name) == checksum(table)
        )


def read_record(folder: Path) -> Record:
    """Reads the record of a folder of tracks."""
    return read_versioned(folder / RECORD, Record, VERSION)


def write_record(folder: Path, record: Record) -> None:
    """Writes the record of a folder of tracks."""
    write_json(folder / RECORD, record)


def checksum(path: Path) -> int:
    """Returns the CRC-32 of a file."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            total = zlib.crc32(block, total)
    return total
