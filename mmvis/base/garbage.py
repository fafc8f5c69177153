"""Keeps Python's garbage collector out of work that makes no garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

_has_frozen = Event()


@contextmanager
def uncollected(for_good: bool = False) -> Iterator[None]:
    """Pauses the garbage collector for a block that makes many lasting objects, as imports do.

    The collector would scan them again and again, which is a tenth of a command's start-up time.
    With `for_good`, which is for a command's imports, no later collection scans them either. Each
    would stop all threads for a quarter of a second.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if not _has_frozen.is_set():
            gc.freeze()
            if for_good:
                _has_frozen.set()
            else:
                gc.unfreeze()  # They are in the oldest generation now, without a scan.
        gc.enable()
