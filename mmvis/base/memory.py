"""Has the C library reuse the memory of frames."""

import ctypes
import platform

# glibc's numbers for them
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """This holds for the whole process, so it is for commands alone.

    glibc hands a batch of freed frames back to the system, and the next batch then meets a page
    fault every 4 KB, which takes several times as long as converting its colours.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**25)  # the most that it allows, and more than a 4K frame
        mallopt(_TRIM_THRESHOLD, 2**30)
        mallopt(_ARENA_MAX, 1)  # Or each thread would keep the most that it ever had.
