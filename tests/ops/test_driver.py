import ctypes

import pytest

from mmvis.ops.driver import start_driver


class Driver:
    """It has `count` GPUs, and notes on which of them a context is made."""

    def __init__(self, count):
        self.count, self.contexts = count, []

    def cuInit(self, flags):
        return 0 if self.count else 100

    def cuDeviceGetCount(self, count):
        count._obj.value = self.count

    def cuDeviceGet(self, gpu, index):
        gpu._obj.value = index

    def cuDevicePrimaryCtxRetain(self, context, gpu):
        self.contexts.append(gpu.value)


@pytest.mark.parametrize(
    ("count", "device", "local_rank", "contexts"),
    [
        (4, None, 0, [0]),
        (4, "cuda", 6, [2]),
        (4, "cuda:3", 0, [3]),
        (4, "cuda:4", 0, []),
        (4, "cpu", 0, []),
        (0, None, 0, []),
    ],
)
def test_only_the_gpu_that_will_be_used_gets_a_context(
    monkeypatch, count, device, local_rank, contexts
):
    driver = Driver(count)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: driver)
    start_driver(device, local_rank).join()
    assert driver.contexts == contexts
