"""Runs all of the model's work in one thread."""

import logging
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from queue import PriorityQueue
from typing import TypeVar

from mmvis.base.errors import MmvisError

log = logging.getLogger(__name__)

T = TypeVar("T")

_CLOSE, _TASK, _JOB, _IDLE = range(4)  # priorities, the highest first


@dataclass
class Job:
    """Holds long work, as a generator that yields after each step, and how that work stands."""

    steps: Generator[None, None, None]
    stopped: bool = False  # Setting this ends the job before its next step.
    ended: bool = False
    error: str | None = None


class ModelThread:
    """Runs work in one thread by priority: quick tasks, then a job's next step, then idle work."""

    def __init__(self) -> None:
        self._queue = PriorityQueue[tuple[int, int, Callable[[], object] | None]]()
        self._arrivals = count()  # keeps work of one priority in its order
        self._idle_task: Callable[[], object] | None = None
        self._thread = threading.Thread(target=self._work, name="model", daemon=True)
        self._thread.start()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        """Queues a quick task, and returns the future of its result or its error."""
        future = Future[T]()

        def run() -> None:
            try:
                future.set_result(task())
            except Exception as error:
                future.set_exception(error)

        self._queue.put((_TASK, next(self._arrivals), run))
        return future

    def start(self, job: Job) -> None:
        """Queues a job, which begins once the earlier jobs have ended."""
        self._queue_step(job, next(self._arrivals))

    def when_idle(self, task: Callable[[], object]) -> None:
        """Queues a task for when nothing else waits, in place of any earlier such task."""
        self._idle_task = task
        self._queue.put((_IDLE, next(self._arrivals), lambda: self._idle_task is task and task()))

    def close(self) -> None:
        """Waits for the work in hand, and ends the thread."""
        self._queue.put((_CLOSE, next(self._arrivals), None))
        self._thread.join()

    def _work(self) -> None:
        while task := self._queue.get()[2]:
            with suppress(Exception):  # Whoever needs that work next meets its error again.
                task()

    def _queue_step(self, job: Job, arrival: int) -> None:
        self._queue.put((_JOB, arrival, partial(self._step, job, arrival)))

    def _step(self, job: Job, arrival: int) -> None:
        try:
            if not job.stopped:
                next(job.steps)
                return self._queue_step(job, arrival)
            job.steps.close()
        except StopIteration:
            pass
        except Exception as error:
            job.error = error_message(error)
        job.ended = True


def error_message(error: BaseException) -> str:
    """Returns an error's text for the page. An unforeseen error is also logged in full."""
    if isinstance(error, MmvisError):
        return str(error)
    log.error("The editor met an error.", exc_info=error)
    return f"{type(error).__name__}: {str(error)[:300]}. The terminal has the details."
