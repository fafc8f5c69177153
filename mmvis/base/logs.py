"""Sends log lines and progress bars to the terminal, a notebook or a file."""

import io
import logging
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from mmvis.base.files import write_errors
from mmvis.base.names import as_text
from mmvis.base.watching import is_watched, watch

T = TypeVar("T")

_logger = logging.getLogger("mmvis")
_changing = threading.Lock()  # guards the logger's handlers and level
_levels: dict[logging.Handler | None, int | str] = {}  # of each open block; None: before any
_keepers = ContextVar[tuple[logging.Handler, ...]]("keepers", default=())


class _Format(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return as_text(super().format(record))


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # A terminal that has gone must not keep a run from saving.
            tqdm.write(self.format(record), file=sys.stderr)  # above any progress bar


class _Kept(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if self in _keepers.get():
            self.messages.append(record.getMessage())


class _Nowhere(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


class _File(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Ignores the error. The next checkpoint reports a full disk, once and clearly."""


@contextmanager
def _attached(handler: logging.Handler, level: str) -> Iterator[None]:
    """Attaches a handler for the block. The latest block that is still open sets the level.

    Blocks in different threads may end in any order.
    """
    handler.setFormatter(_Format("%(asctime)s - %(levelname)s - %(message)s"))
    with _changing:
        if len(_levels) <= 1:
            _levels[None] = _logger.level
        _levels[handler] = level
        _apply_latest_level()
        # A new list, as another thread may be going through the old one.
        _logger.handlers = [*_logger.handlers, handler]
    try:
        yield
    finally:
        with _changing:
            _logger.handlers = [other for other in _logger.handlers if other is not handler]
            del _levels[handler]
            _apply_latest_level()
        with suppress(OSError):
            handler.close()


def _apply_latest_level() -> None:
    level = next(reversed(_levels.values()))
    if level not in (_logger.level, logging.getLevelName(_logger.level)):
        _logger.setLevel(level)  # It visits every logger, of which torch has hundreds.


@contextmanager
def log_to_console() -> Iterator[None]:
    """Prints the log on stderr during the block."""
    with _attached(_Console(), "INFO"):
        yield


def log_to_notebook() -> AbstractContextManager[None]:
    """Shows the log under a notebook's cell during the block, unless logging is set up."""
    return log_to_console() if _in_notebook() and not _logger.hasHandlers() else nullcontext()


def _in_notebook() -> bool:
    """Returns whether stderr is ipykernel's, which Jupyter, Colab and VS Code all run."""
    return type(sys.stderr).__module__.startswith("ipykernel.")


@contextmanager
def log_to_file(path: Path, level: str) -> Iterator[None]:
    """Appends the log to a file during the block."""
    with write_errors(path):
        handler = _File(path, encoding="utf-8")
    with _attached(handler, level):
        yield


@contextmanager
def quiet() -> Iterator[None]:
    """Hides progress bars and all log lines but errors during the block."""
    with _attached(logging.NullHandler(), "ERROR"):
        yield


@contextmanager
def kept_warnings() -> Iterator[list[str]]:
    """Yields a list that collects the warnings of the block and of its loader threads.

    They are logged as well, even within `quiet`.
    """
    level = logging.getLevelName(min(_logger.getEffectiveLevel(), logging.WARNING))
    with _attached(handler := _Kept(), level):
        before = _keepers.set((*_keepers.get(), handler))
        try:
            yield handler.messages
        finally:
            _keepers.reset(before)


def progress_bar(title: str, total: int | None, unit: str, done: int = 0) -> tqdm:
    """Returns a progress bar, which shows on a terminal or in a notebook but not in a job's log."""
    unless_terminal = False if _in_notebook() or is_watched.is_set() else None
    scaled = unit == "B"
    bar = tqdm(
        file=_Nowhere() if is_watched.is_set() else None,
        desc=as_text(title),
        total=total,
        initial=done,
        unit=unit,
        unit_scale=scaled,
        disable=unless_terminal if _logger.isEnabledFor(logging.INFO) else True,
        leave=False,
        dynamic_ncols=True,
        smoothing=0.02,
    )
    if is_watched.is_set():
        watch(bar)
    return bar


def progress(items: Collection[T], title: str, unit: str) -> Iterator[T]:
    """Yields the items under a progress bar."""
    with progress_bar(title, len(items), unit) as bar:
        for item in items:
            yield item
            bar.update()


def rough_time(seconds: float) -> str:
    """Returns a duration in words, as in "about 12 minutes"."""
    if seconds < 90:
        return "about a minute" if seconds >= 45 else "under a minute"
    minutes = round(seconds / 60)
    return f"about {minutes} minutes" if minutes < 120 else f"about {round(minutes / 60)} hours"
