"""Manages the files of a run, and the lock that keeps a second run out."""

import filecmp
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmvis.base.files import link_or_copy, move, partial_of, partial_path, write_errors
from mmvis.base.locks import locked, remove
from mmvis.base.logs import log_to_file
from mmvis.base.outputs import move_aside
from mmvis.checkpoint.native import Progress

_CHECKPOINT = re.compile(r"epoch_(\d+)\.pth|iter_(\d+)_(\d+)\.pth")
_RUN_FILES = re.compile(
    r"(epoch_\d+|iter_\d+_\d+)\.pth(\.damaged)?|(latest|best)\.pth|\d{8}_\d{6}\.log"
    r"|metrics\.jsonl|curves\.png|(run|finetune|final_scores)\.json|tf_logs|job"
)
_RUN_AND_TEST_FILES = re.compile(rf"{_RUN_FILES.pattern}|results\.(json|zip)|show")


class WorkDir:
    """Names and manages the files in a run's work directory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.latest, self.best = path / "latest.pth", path / "best.pth"
        self.metrics, self.curves = path / "metrics.jsonl", path / "curves.png"
        self.description = path / "run.json"
        self.log = path / time.strftime("%Y%m%d_%H%M%S.log")

    @contextmanager
    def open(self, log_level: str) -> Iterator[None]:
        """Holds the lock, clears what a killed run left half written, and writes the log."""
        with locked(self.path, "--work_dir", self.path / ".lock"):
            for path in self.path.iterdir():
                if _RUN_FILES.fullmatch(partial_of(path) or ""):
                    remove(path)
            with log_to_file(self.log, log_level):
                if not self.checkpoints() and not self.lone_copies():
                    self._keep_records()
                yield

    def checkpoint(self, progress: Progress) -> Path:
        """Returns the path of the checkpoint at that progress.

        It is epoch_3.pth after three epochs, and iter_4_250.pth after 250 batches of the fourth.
        """
        if progress.batch:
            return self.path / f"iter_{progress.epoch + 1}_{progress.batch}.pth"
        return self.path / f"epoch_{progress.epoch}.pth"

    def checkpoints(self) -> list[Path]:
        """Returns the checkpoints, newest first by their names, as a copy loses the times."""
        places = {}
        for path in self.path.glob("*.pth"):
            if found := _CHECKPOINT.fullmatch(path.name):
                epochs, epoch, batch = found.groups()
                places[path] = (int(epochs), 0) if epochs else (int(epoch) - 1, int(batch))
        return sorted(places, key=places.__getitem__, reverse=True)

    def lone_copies(self) -> list[Path]:
        """Returns those of latest.pth and best.pth that equal no numbered checkpoint here."""
        return [x for x in (self.latest, self.best) if x.exists() and not self._original(x)]

    def link(self, link: Path, target: Path) -> None:
        """Makes `link` a second name of a checkpoint, or a copy on a disk without hard links."""
        with write_errors(link):
            if (original := self._original(link)) == target:
                return
            if link.exists() and not original:
                move_aside(self.path, [link])
            link_or_copy(target, partial := partial_path(link))
            move(partial, link)

    def set_aside_damaged(self, checkpoint: Path) -> None:
        """Renames a damaged checkpoint, and removes its other names."""
        for link in (self.latest, self.best):
            if self._original(link) == checkpoint:
                link.unlink()
        move(checkpoint, checkpoint.with_name(f"{checkpoint.name}.damaged"))

    def prune(self, keep: int | None) -> None:
        """Deletes all checkpoints but the newest few, the best, and the last `keep` whole epochs.

        If `keep` is None, all whole epochs stay.
        """
        paths = self.checkpoints()
        epochs = [path for path in paths if path.name.startswith("epoch")]
        for path in set(paths) - {*paths[: keep or 2], *epochs[:keep], self._original(self.best)}:
            with suppress(PermissionError):  # On Windows, one that is open goes the next time.
                path.unlink()

    def move_run_aside(self) -> None:
        """Moves an earlier run's files, and no others, to previous_N."""
        old = (x for x in self.path.iterdir() if x != self.log)
        move_aside(self.path, (x for x in old if _RUN_AND_TEST_FILES.fullmatch(x.name)))

    def _original(self, link: Path) -> Path | None:
        """Returns the checkpoint that `link` is a hard or symbolic link to, or a copy of."""
        paths = [path for path in self.checkpoints() if path.is_file() and link.is_file()]
        linked = (path for path in paths if path.samefile(link))
        copied = (path for path in paths if filecmp.cmp(path, link, shallow=False))
        return next(linked, None) or next(copied, None)

    def _keep_records(self) -> None:
        """Moves aside the records of a run without checkpoints, which step 0 would overwrite."""
        found = [p for p in (self.metrics, self.curves) if p.is_file() and p.stat().st_size]
        described = self.description.is_file()
        if described and b'"mmvis": ' not in self.description.read_bytes():
            found, described = [*found, self.description], False
        if (place := move_aside(self.path, found)) and described:  # It stays too, for its seed.
            shutil.copy(self.description, place)
