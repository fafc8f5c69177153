"""Lets one process at a time write an output, and removes its scratch however it ends."""

import logging
import os
import shutil
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mmvis.base.errors import MmvisError
from mmvis.base.files import partial_of, partial_path, require_writable, write_error

log = logging.getLogger(__name__)


@contextmanager
def locked(output: Path, flag: str, lock: Path | None = None) -> Iterator[None]:
    """Keeps other processes from writing `output`, or refuses if one is doing so.

    `flag` is how the user names another output. The lock file lies beside `output`, unless `lock`
    names it. It goes when the block ends, as do the folders made for it if they are still empty.
    """
    lock = lock or output.with_name(f".{output.name}.lock")
    with _unwinding_on_signals(), ExitStack() as cleanup:
        for folder in reversed(lock.parents):
            if not os.path.lexists(folder):
                cleanup.callback(_remove_if_empty, folder)
        require_writable(lock.parent)
        # A soft lock would outlive a killed job, and refuse the job that follows on another node.
        guard = FileLock(
            lock,
            blocking=False,
            thread_local=False,
            fallback_to_soft=False,
            on_acquired=_write_holder,
        )
        try:
            cleanup.enter_context(guard)
        except Timeout:
            raise MmvisError(
                f"Another run ({_read_holder(lock)}) is writing to {output}. Wait for it to end, "
                f"or choose another {flag}."
            ) from None
        except OSError as error:
            if error.filename:  # Opening failed, and not locking.
                raise write_error(lock, error) from None
            log.warning("%s cannot be locked: do not start two runs that write it.", output)
        # Before the release, while no other run can hold the file. On Windows, filelock does it.
        cleanup.callback(remove, lock)
        yield


@contextmanager
def scratch_for(output: Path) -> Iterator[Path]:
    """Yields an empty hidden folder beside a locked output, and removes those of killed runs."""
    for path in output.parent.iterdir():
        if partial_of(path) == output.name:
            remove(path)
    scratch = partial_path(output)
    try:
        require_writable(scratch)
        yield scratch
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    """Deletes a file or folder of scratch, as far as that is possible."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _write_holder(descriptor: int) -> None:
    with suppress(OSError):  # The disk may be full.
        os.ftruncate(descriptor, 0)
        os.write(descriptor, f" process {os.getpid()} on {socket.gethostname()}".encode())


def _read_holder(lock: Path) -> str:
    with suppress(OSError), lock.open("rb") as file:  # The holder may have ended meanwhile.
        file.seek(1)  # On Windows, the first byte is locked against reading.
        return file.read().decode(errors="replace") or "just starting"
    return "just ending"


def signals_named(*names: str) -> list[signal.Signals]:
    """Returns those of the named signals that this system has."""
    return [number for number in signal.Signals if number.name in names]


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Lets the block clean up before SIGTERM, SIGHUP or Windows' Ctrl-Break ends the process."""
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    signals = signals_named("SIGTERM", "SIGHUP", "SIGBREAK") if on_main_thread else []
    fatal = [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
