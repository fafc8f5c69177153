"""Shares torch's CPU threads out among workers, which run a network on several frames at once.

Much of a frame's work is too small to be split, so cores gain more from a frame each.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier

import torch

_MOST_WORKERS = 4  # More would queue for the interpreter lock.
_MOST_PIXELS = 2_200_000  # in all of their frames, which bounds the memory


def workers_for(pixels: int) -> int:
    """Returns how many frames of so many pixels should run at once, with equal shares of cores."""
    threads, most = torch.get_num_threads(), min(_MOST_WORKERS, _MOST_PIXELS // pixels)
    return max((count for count in range(2, most + 1) if threads % count == 0), default=1)


@contextmanager
def cpu_workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """Yields so many workers, each of which uses its share of the caller's threads."""
    threads, all_started = torch.get_num_threads(), Barrier(count)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # A thread's first call takes over the process's number.
        torch.set_num_threads(threads // count)
        all_started.wait()

    pool = ThreadPoolExecutor(count, "mmvis-network")
    try:
        list(pool.map(take_share, range(count)))
        torch.set_num_threads(threads)  # That is the process's number again, for later threads.
        yield pool
    finally:
        all_started.abort()
        pool.shutdown(cancel_futures=True)
