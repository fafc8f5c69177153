import subprocess
import sys

import pytest

from mmvis.distributed.ranks import usable_cores

SCRIPT = """
import os, threading
from mmvis import MmvisError
from mmvis.distributed.forks import forked_map

def work(job):
    if job == 99:
        raise MmvisError("a fault")
    return job, os.getpid()

jobs, workers = zip(*forked_map(work, range(50), most=2))
assert jobs == tuple(range(50)) and os.getpid() not in workers
try:
    forked_map(work, range(100), most=2)
except MmvisError as error:
    print(error)
threading.Thread(target=threading.Event().wait, daemon=True).start()
assert forked_map(work, range(2), most=2) == [(0, os.getpid()), (1, os.getpid())]
"""


@pytest.mark.skipif(
    sys.platform != "linux" or len(usable_cores()) < 2, reason="needs two Linux cores"
)
def test_order_faults_and_no_fork_beside_threads():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "a fault\n"
