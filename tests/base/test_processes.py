import operator
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mmvis.base.processes import SideProcesses

pytestmark = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs Linux")


@pytest.fixture
def processes():
    yield (made := SideProcesses(1))
    made.close()


def test_arrays_of_any_size_and_layout_go_there_and_back_and_stay_the_callers(processes):
    rng = np.random.default_rng(0)
    small, large = rng.random((3, 5)), rng.integers(256, size=(301, 501, 3), dtype=np.uint8)
    sent = [[small], [large, large.T, small, large[::2], rng.random(2**15 + 1)], [], [large[::-1]]]
    returned = [processes.call(list, arrays) for arrays in sent]
    assert processes.call(os.getpid) != os.getpid()
    for arrays, copies in zip(sent, returned, strict=True):
        for array, copy in zip(arrays, copies, strict=True):
            assert copy.dtype == array.dtype and np.array_equal(copy, array) and copy is not array


def test_threads_each_get_their_own_result(processes):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: processes.call(np.full, 20_000 + n, n), range(40))
        assert [(len(x), *set(x.tolist())) for x in results] == [(20_000 + n, n) for n in range(40)]


def test_the_work_of_a_process_that_was_killed_is_done_here(processes):
    os.kill(processes.call(os.getpid), 9)
    assert [processes.call(os.getpid) for _ in range(2)] == [os.getpid()] * 2


def test_an_error_is_raised_as_if_there_were_no_process(processes):
    with pytest.raises(ZeroDivisionError):
        processes.call(operator.truediv, 1, 0)


def test_an_interrupted_call_leaves_no_result_for_the_next(processes, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(socket.socket, "recv", interrupt)
        processes.call(str, 1)
    assert processes.call(str, 2) == "2"


def test_a_process_ends_once_its_command_is_gone(processes):
    (process,) = processes._all
    process.line.close()
    assert process.process.wait() is not None
