"""Writes a command's outputs under a lock, each whole or not at all, and overwrites nothing.

A command enters `claim` (for files in a folder) or `new_folder` before its long work:

    with claim(out, ["train.json", "valid.json"], inputs=[labels]) as outputs:
        training, validation = ...
        outputs.write("train.json", training)
        with outputs.writing("valid.json") as path:
            save(path, validation)

Both refuse at once if the place is unwritable or in use by another run. Whatever has an output's
name and other content is moved to the subfolder previous_N, which a run makes when needed.
"""

import filecmp
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import move, write_bytes, write_error, write_errors
from mmvis.base.locks import locked, remove, scratch_for

log = logging.getLogger(__name__)

_MOVED = "Moved the earlier %s to %s"


class Claim:
    """Writes each output of a run once to `folder`. `scratch` is an empty folder for other use."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self.scratch = folder, scratch
        self.moved: list[str] = []  # the names that were in the way
        self.previous: Path | None = None  # the folder that they were moved to

    def write(self, name: str, content: bytes) -> None:
        """Writes one output file."""
        with self.writing(name) as path:
            write_bytes(path, content)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yields a path in the scratch, and moves any file or folder made there into place."""
        draft, path = self.scratch / name, self.folder / name
        with _reported_as(draft, path):
            yield draft
            if not draft.exists():
                return
            if not _same_content(draft, path):
                self.discard(name)
            if path.is_dir():  # It equals the draft, and a folder cannot be replaced in one step.
                remove(draft)
            else:
                move(draft, path)

    def discard(self, name: str) -> None:
        """Frees a name, by moving whatever has it to previous_N."""
        path = self.folder / name
        if not os.path.lexists(path):
            return
        with write_errors(path):
            self.previous = self.previous or _new_previous(self.folder)
            move(path, self.previous / name)
        self.moved.append(name)


@contextmanager
def claim(
    folder: Path, names: Sequence[str], flag: str = "--out", inputs: Iterable[Path] = ()
) -> Iterator[Claim]:
    """Locks `names` in `folder`, which is created, and yields the means to write them.

    Args:
        names: all that the command may write. The first holds the lock, so keep it the same.
        flag: how the user names another place, as in "Choose another --out".
        inputs: the files and folders that the command reads, which must stay where they are.
    """
    paths = [folder / name for name in names]
    protect_inputs(paths, inputs, flag)
    for path in paths:  # /dev/stdout is one, and a relative link would break if it moved.
        if _file_id(path) and (path.is_symlink() or not (path.is_file() or path.is_dir())):
            raise MmvisError(f"{path} is a link or a device. Choose another {flag}.")
    with locked(paths[0], flag), scratch_for(paths[0]) as scratch:
        for path in filter(Path.exists, paths) if sys.platform == "win32" else ():
            with write_errors(path):  # A table that is open in Excel would fail after the others.
                move(path, path)
        outputs = Claim(folder, scratch)
        try:
            yield outputs
        finally:
            if outputs.moved:
                log.info(_MOVED, listing(outputs.moved), outputs.previous)


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path], flag: str = "--out") -> None:
    """Refuses if an output is one of the inputs under any name, or a folder that holds one."""
    existing = {id_: path for path in outputs if (id_ := _file_id(path))}
    if not existing:
        return
    files = {name for path in inputs for name in (path.absolute(), Path(os.path.realpath(path)))}
    for path in files.union(*(file.parents for file in files)):
        if (id_ := _file_id(path)) in existing:
            raise MmvisError(f"{existing[id_]} is an input of this command. Choose another {flag}.")


@contextmanager
def new_folder(out: Path) -> Iterator[tuple[Path, Path]]:
    """Yields two empty folders: a draft, which becomes `out` if the block succeeds, and scratch.

    `out` must be absent or empty, and appears whole or not at all.
    """
    target = out.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise MmvisError(f"{out} exists, and would be lost. Name a new or empty folder.")
    with locked(target, "output folder"), scratch_for(target) as parent:
        draft, scratch = parent / "draft", parent / "scratch"
        with _reported_as(draft, out):
            draft.mkdir()
            scratch.mkdir()
            yield draft, scratch
            with suppress(FileNotFoundError):  # Windows cannot replace even an empty folder.
                target.rmdir()
            move(draft, target)


def move_aside(folder: Path, paths: Iterable[Path]) -> Path | None:
    """Moves any paths within `folder` to a new subfolder previous_N, says so, and returns that."""
    if not (names := [path.relative_to(folder) for path in paths]):
        return None
    place = _new_previous(folder)
    for name in names:
        with write_errors(folder / name):
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            move(folder / name, place / name)
    log.info(_MOVED, listing(names), place)
    return place


def _new_previous(folder: Path) -> Path:
    for number in count(1):
        with suppress(FileExistsError):
            (place := folder / f"previous_{number}").mkdir()
            break
    return place


def _file_id(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _same_content(new: Path, old: Path) -> bool:
    if new.is_dir() and old.is_dir():
        names = {path.name for folder in (new, old) for path in folder.iterdir()}
        return all(_same_content(new / name, old / name) for name in names)
    filecmp.clear_cache()  # It knows files by size and time, which two drafts may share.
    return new.is_file() and os.access(old, os.R_OK) and filecmp.cmp(new, old, shallow=False)


@contextmanager
def _reported_as(draft: Path, path: Path) -> Iterator[None]:
    """Makes errors of writing name the output that the user asked for, and not its draft."""
    try:
        yield
    except MmvisError as error:
        error.args = (str(error).replace(str(draft), str(path)),)
        raise
    except OSError as error:
        files = [Path(str(name)) for name in (error.filename, error.filename2) if name]
        if files and not any(file.is_relative_to(draft.parent) for file in files):
            raise  # It is about an input.
        raise write_error(path, error) from None
