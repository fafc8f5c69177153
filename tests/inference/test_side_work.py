import os
from contextlib import closing

import pytest
import torch

from mmvis.inference.side_work import side_processes

GPU = torch.device("cuda")

pytestmark = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs Linux")


@pytest.mark.parametrize(
    ("device", "cores", "writers", "count"),
    [(torch.device("cpu"), 16, 2, 0), (GPU, 1, 0, 0), (GPU, 5, 5, 2), (GPU, 16, 2, 3)],
)
def test_only_a_gpu_with_cores_to_spare_gets_processes(device, cores, writers, count):
    with closing(side_processes(device, cores, writers)) as processes:
        assert len(processes) == count


def test_a_process_has_the_tracker_ready_and_needs_no_torch():
    with closing(side_processes(GPU, 2)) as processes:
        imported = processes.call(eval, "[*__import__('sys').modules]")
    assert "mmvis.tracking.online" in imported and "torch" not in imported
