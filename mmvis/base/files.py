"""Reads files as people save them, and writes files whole or not at all."""

import errno
import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from mmvis.base import limits
from mmvis.base.errors import MmvisError, require_version
from mmvis.base.names import as_text

T = TypeVar("T")

_PARTIAL = re.compile(r"\.(.+)\.[0-9a-f]{8}\.partial")
_IN_USE = (5, 32, 33)  # Windows' errors for a file, or a folder with a file, that is open
_PATIENCE = 5  # seconds to wait for it to be closed


def require_bounded(path: Path, size: int) -> None:
    """Refuses a file whose `size` in bytes is above the limit."""
    if size > limits.FILE_BYTES:
        raise MmvisError(
            f"{path} has {size >> 30} GiB, and the limit is {limits.FILE_BYTES >> 30}. Split it."
        )


@contextmanager
def read_errors(path: Path) -> Iterator[None]:
    """Reports the system's errors in the block as a failure to read `path`."""
    try:
        yield
    except MemoryError:
        raise _too_large(path) from None
    except OSError as error:
        raise MmvisError(f"Cannot read {path}: {error.strerror}.") from None


def read_start(path: Path, length: int) -> bytes:
    """Returns a file's first bytes."""
    with read_errors(path), path.open("rb") as file:
        return file.read(length)


def read_utf8(path: Path) -> bytes:
    """Returns a text file's content in UTF-8, whichever Unicode encoding it was saved in."""
    with read_errors(path):
        require_bounded(path, path.stat().st_size)
        content = path.read_bytes()
    encoding = json.detect_encoding(content)
    try:
        return content if encoding == "utf-8" else content.decode(encoding).encode()
    except UnicodeError:
        raise MmvisError(f"{path} is not a text file. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    """Returns a text file's content as a string."""
    try:
        return read_utf8(path).decode()
    except UnicodeError:
        raise _not_utf8(path) from None


def _too_large(where: object) -> MmvisError:
    return MmvisError(f"{where} does not fit in the memory at hand. Split it, or use more memory.")


def _not_utf8(where: object) -> MmvisError:
    return MmvisError(f"{where}: the text is not UTF-8. Save the file as UTF-8.")


def read_head(path: Path) -> str:
    """Returns the start of a text file, from its first visible character."""
    start = read_start(path, 4096)
    return start.decode(json.detect_encoding(start), errors="ignore").lstrip()


def parse_json(content: bytes | msgspec.Raw, kind: type[T], where: object) -> T:
    """Parses JSON into `kind`. Numbers may be written as strings, and integers as floats."""
    try:
        return msgspec.json.decode(content, type=kind, strict=False)
    except msgspec.ValidationError as error:
        raise MmvisError(f"{where}: {error}. docs/data.md describes the format.") from None
    except MemoryError:
        raise _too_large(where) from None
    except RecursionError:
        raise MmvisError(f"{where}: the JSON is nested too deeply. Remove that part.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        if "utf-8" in str(error).lower():
            raise _not_utf8(where) from None
        raise MmvisError(
            f"{where}: not valid JSON, or cut off ({error}). Give a whole .json file, unzipped "
            "and without NaN."
        ) from None


def read_json(path: Path, kind: type[T]) -> T:
    """Reads a JSON file as `kind`, in the way of `parse_json`."""
    return parse_json(read_utf8(path), kind, path)


def sha256_of(path: Path) -> str:
    """Returns the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json_lines(path: Path, kind: type[T]) -> Iterator[T]:
    """Yields the whole records of any such file. A killed run may have left half a line."""
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError, msgspec.DecodeError):
            yield msgspec.json.decode(line, type=kind)


class Versioned(msgspec.Struct):
    """Holds the one field that all of mmvis's JSON files have."""

    version: int


def read_version(path: Path) -> int:
    """Reads the format's version from one of mmvis's JSON files."""
    return _decode_own(read_utf8(path), Versioned, path).version


def read_versioned(path: Path, kind: type[T], version: int) -> T:
    """Reads one of mmvis's JSON files as `kind`, and refuses any other version of its format."""
    content = read_utf8(path)
    require_version(path, _decode_own(content, Versioned, path).version, version)
    return _decode_own(content, kind, path)


def _decode_own(content: bytes, kind: type[T], path: Path) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise MmvisError(f"{path} is damaged ({error}). Restore it, or remove it.") from None


def write_error(path: Path, error: OSError) -> MmvisError:
    """Returns the error to show when `path` could not be written."""
    remedy = "Choose another place"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = "Free some space and run the command again"
    elif _is_in_use(error):
        remedy = "Close any program that has it open and try again, or choose another place"
    return MmvisError(f"Cannot write {path}: {error.strerror}. {remedy}.")


def _is_in_use(error: OSError) -> bool:
    return getattr(error, "winerror", None) in _IN_USE


def move(source: Path, target: Path) -> Path:
    """Renames a file or folder, in place of any file at `target`, and returns `target`.

    Windows refuses while either is open, as in a virus scanner, so this tries for a while.
    """
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return source.replace(target)
        except OSError as error:
            if not _is_in_use(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Reports the system's errors in the block as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise write_error(path, error) from None


def require_writable(folder: Path) -> None:
    """Creates the folder and checks that it takes files, before any long work depends on it."""
    with write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        # On Windows, tempfile would go on trying other names in a folder that forbids writing.
        (probe := partial_path(folder / "probe")).touch()
        probe.unlink()


def partial_path(path: Path) -> Path:
    """Returns a new hidden name beside `path`, for a file or folder that is not yet complete."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")


def partial_of(path: Path) -> str | None:
    """Returns the name that a `partial_path` was made for, or None for any other path."""
    found = _PARTIAL.fullmatch(path.name)
    return found[1] if found else None


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yields an open file that appears at `path` only once it is complete and on the disk."""
    partial = partial_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        move(partial, path)
    except OSError as error:
        raise write_error(path, error) from None
    finally:
        with suppress(OSError):
            partial.unlink()
    with suppress(OSError):  # Windows and some file systems cannot sync a folder.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_bytes(path: Path, content: bytes) -> None:
    """Writes a file atomically, in place of any that is there."""
    with atomic_write(path) as file:
        file.write(content)


def link_or_copy(source: Path, target: Path) -> None:
    """Makes `target` a hard link to `source`, or a copy where links are not possible."""
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copyfile(source, target)


def write_json(path: Path, value: object) -> None:
    """Writes a value atomically as JSON, indented for people to read."""
    try:
        content = msgspec.json.encode(value)
    except UnicodeError:
        content = msgspec.json.encode(spelt_out(value))
    write_bytes(path, msgspec.json.format(content))


def spelt_out(value: object) -> object:
    """Returns the value as plain data, with bytes that are not UTF-8 escaped in its strings."""
    plain = msgspec.to_builtins(value)
    if isinstance(plain, dict):
        return {as_text(key): spelt_out(item) for key, item in plain.items()}
    if isinstance(plain, list | tuple):
        return list(map(spelt_out, plain))
    return as_text(plain) if isinstance(plain, str) else plain


class Lines:
    """Appends text to a file without a buffer, so that a killed process loses none of it."""

    def __init__(self, path: Path, append: bool = False) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.file = path, path.open("ab" if append else "wb", buffering=0)

    def add(self, text: str) -> None:
        """Appends all of the text or, if writing fails, none of it."""
        rest = encoded = as_text(text).encode()
        try:
            while rest:
                rest = rest[self.file.write(rest) :]
        except OSError as error:
            if written := len(encoded) - len(rest):
                self.file.truncate(self.file.tell() - written)
            raise write_error(self.path, error) from None

    def sync(self) -> None:
        """Flushes the file to the disk, so that it survives a power cut too."""
        with write_errors(self.path):
            os.fsync(self.file.fileno())

    def close(self) -> None:
        """Closes the file."""
        self.file.close()
