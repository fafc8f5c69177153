"""Spreads work that holds the interpreter lock over this process's cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from mmvis.base.errors import MmvisError
from mmvis.distributed.ranks import usable_cores

Job = TypeVar("Job")
Result = TypeVar("Result")

_CHUNKS = 8  # a process
_inherited: list[Any] = []  # in a child: the work and the jobs


def forked_map(work: Callable[[Job], Result], jobs: Sequence[Job], most: int) -> list[Result]:
    """Returns `map(work, jobs)`, computed on up to `most` forks, which inherit what the work reads.

    Where a fork is not safe, this process does it all.
    """
    count = min(most, len(jobs), len(usable_cores()))
    alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    if count < 2 or not alone or sys.platform != "linux":
        return list(map(work, jobs))
    with ProcessPoolExecutor(
        count, multiprocessing.get_context("fork"), _inherit, (work, jobs)
    ) as pool:
        chunk = len(jobs) // (count * _CHUNKS) + 1
        try:
            return list(pool.map(_do, range(len(jobs)), chunksize=chunk))
        except BrokenProcessPool:
            raise MmvisError(
                "A worker process was killed, most likely for want of memory. Use smaller inputs, "
                "or more memory."
            ) from None


def _inherit(work: object, jobs: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _inherited[:] = work, jobs


def _end_with_parent() -> None:
    """Ends this worker when its parent dies, as it would otherwise wait for work forever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(index: int) -> Any:
    work, jobs = _inherited
    return work(jobs[index])
