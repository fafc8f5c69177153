import platform
import subprocess
import sys

import pytest

PROGRAM = """
import resource
from mmvis.base.memory import keep_freed_memory

keep_freed_memory()
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    frames = [bytearray(3 * 1280 * 720) for _ in range(16)]
    del frames
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_batch_of_frames_takes_the_pages_of_the_one_before():
    assert int(subprocess.check_output([sys.executable, "-c", PROGRAM])) < 100  # of 10,800 pages
