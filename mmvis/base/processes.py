"""Calls functions in other processes, which have interpreter locks of their own.

A process gets its arguments through shared memory, and is woken through a socket. It keeps nothing,
and ends when the socket does. So it cannot outlive the command, and if it fails, the call is made
here instead. Unlike those of `multiprocessing`, it never imports the caller's script.
The pipes of `concurrent.futures` would make the overlay three times as slow.
"""

import logging
import mmap
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import accumulate
from queue import LifoQueue
from typing import Any, ParamSpec, TypeVar

import numpy as np

from mmvis.base.memory import keep_freed_memory

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_LARGE = 2**17  # bytes of an array that is copied as it is, without the lock
_ALIGNMENT = 64
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}


class SideProcesses:
    """Runs calls from any thread in a few processes. If it has none, the caller does the work."""

    def __init__(self, count: int, modules: Sequence[str] = ()) -> None:
        """Starts the processes. Each imports the `modules` now, so that its first call is quick."""
        self._all, self._idle = list[_Process](), LifoQueue[_Process]()
        with suppress(OSError):
            while hasattr(os, "memfd_create") and len(self._all) < count:  # only on Linux
                files = [os.memfd_create(f"mmvis-{name}") for name in ("calls", "results")]
                self._all.append(_Process(files, modules))
                self._idle.put(self._all[-1])

    def __len__(self) -> int:
        return len(self._all)

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Calls a function and returns its result. Changes to its arguments may not come back."""
        if self._all:
            process = self._idle.get()
            try:
                return process.call((function, args, kwargs))
            except (OSError, EOFError) as error:
                log.debug("A side process has failed: %r", error)
            finally:
                self._idle.put(process)
        return function(*args, **kwargs)

    def close(self) -> None:
        """Ends all of the processes."""
        for process in self._all:
            process.close()


class _Process:
    def __init__(self, files: Sequence[int], modules: Sequence[str]) -> None:
        self.calls, self.results = map(_Mailbox, files)
        self.line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, files), *modules],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=files,
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )

    def call(self, call: object) -> Any:
        try:
            self.calls.send(call, self.line)
            return self.results.receive(self.line, copy=True)
        except BaseException:
            self.line.close()  # Or the next caller might get this one's result.
            raise

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.line.close()
        os.close(self.calls.file)
        os.close(self.results.file)


class _Mailbox:
    """Passes one value at a time between two processes, in shared memory that grows as needed."""

    def __init__(self, file: int) -> None:
        self.file, self.content = file, np.empty(0, np.uint8)

    def send(self, value: object, line: socket.socket) -> None:
        large = list[memoryview]()

        def stays_in(buffer: pickle.PickleBuffer) -> bool:
            if is_large := buffer.raw().nbytes >= _LARGE:
                large.append(buffer.raw())
            return not is_large

        rest = pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_in)
        parts = [np.frombuffer(part, np.uint8) for part in (memoryview(rest), *large)]
        sizes = [len(part) for part in parts]
        for place, part in zip(self._places(sizes), parts, strict=True):
            place[:] = part
        line.send(np.array(sizes, np.int64).data)

    def receive(self, line: socket.socket, copy: bool) -> Any:
        """Waits for a value. Without a `copy`, its large arrays last only until the next one."""
        if not (sizes := np.frombuffer(line.recv(2**18), np.int64).tolist()):
            raise EOFError
        rest, *large = self._places(sizes)
        return pickle.loads(rest.data, buffers=[part.copy() if copy else part for part in large])

    def _places(self, sizes: Sequence[int]) -> list[np.ndarray]:
        starts = [0, *accumulate(size + -size % _ALIGNMENT for size in sizes)]
        if sys.platform == "linux" and starts[-1] > len(self.content):
            os.posix_fallocate(self.file, 0, starts[-1])  # A lack of memory is then an error.
            self.content = np.frombuffer(mmap.mmap(self.file, starts[-1]), np.uint8)
        return [self.content[start:][:size] for start, size in zip(starts, sizes, strict=False)]


def _serve(calls_file: str, results_file: str, *modules: str) -> None:
    calls, results = _Mailbox(int(calls_file)), _Mailbox(int(results_file))
    line = socket.socket(fileno=sys.stdin.fileno())
    keep_freed_memory()
    for module in modules:
        import_module(module)
    while True:  # until an EOFError
        function, args, kwargs = calls.receive(line, copy=False)
        results.send(function(*args, **kwargs), line)


NO_PROCESSES = SideProcesses(0)

if __name__ == "__main__":
    _serve(*sys.argv[1:])
