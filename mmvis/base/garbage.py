"""Keeps Python's garbage collector out of work that makes no garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Pauses the garbage collector for a block that makes many lasting objects, as imports do.

    The collector would scan them again and again, which is a tenth of a command's start-up time.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Together, these two move them to the oldest generation without a scan.
        gc.unfreeze()
        gc.enable()
