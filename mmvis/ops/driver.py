"""Starts NVIDIA's driver while torch is being imported. This needs no torch."""

import ctypes
import os
import threading
from contextlib import suppress


def start_driver(device: str | None, local_rank: int) -> threading.Thread:
    """Starts a thread that makes torch's CUDA context, on the named GPU or else on the rank's.

    Whatever fails here fails again in torch, where it is reported.
    """

    def start() -> None:
        with suppress(OSError):
            cuda, count, gpu = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
            if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
                return
            gpus = {f"cuda:{index}": index for index in range(count.value)}
            index = local_rank % count.value if device in (None, "cuda") else gpus.get(str(device))
            if index is not None and not cuda.cuDeviceGet(ctypes.byref(gpu), index):
                cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), gpu)

    thread = threading.Thread(target=start if device != "cpu" else None, name="mmvis-driver")
    os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")  # as torch would, but too late
    thread.start()
    return thread
