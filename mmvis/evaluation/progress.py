"""Shows a progress bar that forked processes advance together."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from mmvis.base.logs import progress_bar


@contextmanager
def shared_progress(title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Yields the function that adds to the count. Whichever process calls it draws the bar."""
    done = memoryview(mmap.mmap(-1, 8)).cast("q")
    # tqdm would start a thread to watch the bar, and a process with threads does not fork.
    interval, tqdm.monitor_interval = tqdm.monitor_interval, 0
    bar = progress_bar(title, total, unit)
    tqdm.monitor_interval = interval

    def advance(count: int) -> None:
        done[0] += count
        bar.update(done[0] - bar.n)

    with bar:
        yield advance
