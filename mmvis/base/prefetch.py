"""Loads data in background threads, so that the network need not wait for it.

The loaders are threads. OpenCV releases the interpreter lock while it decodes, and threads share
one copy of the annotations, start at once and need no shared memory.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from itertools import islice, repeat
from typing import TypeVar

from mmvis.base.errors import MmvisError

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_THREADS = 16  # More would only queue for the interpreter lock.


def loader_threads(minimum: int, cores: int, on_gpu: bool) -> int:
    """Returns how many threads should load data.

    A GPU needs all its rank's cores to feed it. On a CPU, the network needs them.
    """
    return max(minimum, min(cores - 1, _MOST_THREADS) if on_gpu else 0, 1)


def prefetch(
    load: Callable[[Job], Result], jobs: Iterable[Job], threads: int, room: int | None = None
) -> Generator[Result, None, None]:
    """Yields `map(load, jobs)` in order, while threads compute the next results, up to `room`.

    An error, of `load` or of `jobs`, is raised in its turn, after the results before it.
    """
    most_pending = threads + 1 if room is None else min(threads + 1, room)
    pool = ThreadPoolExecutor(threads, "mmvis-loader")
    pending: deque[Future[Result]] = deque()
    try:
        for future in _submitted(pool, load, jobs):
            pending.append(future)
            if len(pending) > most_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def in_lists(items: Iterable[Job], size: int) -> Iterator[list[Job]]:
    """Yields the items in lists of that size. The last list may be shorter."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def read_ahead(items: Iterator[Job], size: int, room: int) -> Generator[list[Job], None, None]:
    """Yields the items in lists of that size, while a thread prepares the next `room` lists."""
    with closing(prefetch(lambda _: list(islice(items, size)), repeat(None), 1, room)) as lists:
        yield from iter(lists.__next__, [])


def started_beside(items: Iterator[Job], work: Callable[[], object]) -> Iterator[Job]:
    """Yields the items. A thread makes the first, which may be slow, while this one does `work`."""
    first = list[Job]()
    with ThreadPoolExecutor(1, "mmvis-loader") as pool:
        made = submit(pool, first.extend, islice(items, 1))
        work()
    made.result()
    while first:
        yield first.pop()
    yield from items


def submit(pool: ThreadPoolExecutor, work: Callable[[Job], Result], job: Job) -> Future[Result]:
    """Submits a job to run in the caller's context, so that `kept_warnings` sees its warnings."""
    try:
        return pool.submit(copy_context().run, work, job)
    except RuntimeError as error:
        raise MmvisError(f"Cannot load ahead: {error}. Give the command more memory.") from None


def _submitted(
    pool: ThreadPoolExecutor, load: Callable[[Job], Result], jobs: Iterable[Job]
) -> Iterator[Future[Result]]:
    try:
        for job in jobs:
            yield submit(pool, load, job)
    except Exception as error:
        failed = Future[Result]()
        failed.set_exception(error)
        yield failed
