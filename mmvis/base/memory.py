"""Makes the C library reuse the memory of freed frames."""

import ctypes
import platform

# The numbers of mallopt's parameters, from glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Makes glibc keep freed memory. It affects the whole process, so only commands call it.

    glibc hands a batch of freed frames back to the system, and the next batch then meets a page
    fault every 4 KB, which takes several times as long as converting its colours.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**25)  # the most that it allows, and more than a 4K frame
        mallopt(_TRIM_THRESHOLD, 2**30)
        mallopt(_ARENA_MAX, 1)  # Otherwise each thread would keep its peak.
