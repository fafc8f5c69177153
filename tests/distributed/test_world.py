import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import Mock

import pytest
import torch
import torch.distributed as dist

from mmvis.base.errors import MmvisError, Unfinished
from mmvis.distributed.ranks import LAUNCH_ID
from mmvis.distributed.world import World, _require_gpus, join
from tests.support import ROOT


@pytest.mark.parametrize("error", [None, MmvisError("bad input"), Unfinished("stopped")])
def test_ranks_that_end_at_one_barrier_leave_no_process_group(error, tmp_path, monkeypatch):
    place = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}
    for name, value in (place | {LAUNCH_ID: "one"}).items():
        monkeypatch.setenv(name, value)
    with suppress(MmvisError), join("gloo", tmp_path) as world, world.barrier():
        assert dist.is_initialized()
        if error:
            raise error
    assert not dist.is_initialized()


def test_each_rank_needs_a_gpu_if_any_has_one_and_under_nccl_its_own():
    for gpus, backend in [([None, None], "nccl"), (["a", "b"], "nccl"), (["a", "a"], "gloo")]:
        _require_gpus(gpus, backend)
    with pytest.raises(MmvisError, match="Rank 1 has no GPU"):
        _require_gpus(["a", None], "gloo")
    with pytest.raises(MmvisError, match="3 ranks have only 2 GPUs"):
        _require_gpus(["a", "b", "a"], "nccl")


NCCL = (
    "NCCL error in: /pytorch/torch/csrc/distributed/c10d/NCCLUtils.cpp:93, unhandled system error "
    "(run with NCCL_DEBUG=INFO for details), NCCL version 2.28.9\nncclSystemError: System call "
    "(e.g. socket, malloc) or external library call failed or device error. \nLast error:\n"
    "Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)\n"
    "Exception raised from create at NCCLUtils.cpp:93 (most recent call first):\nframe #0: c10"
)


@pytest.mark.parametrize(
    ("error", "kept", "lost"),
    [
        (NCCL, "shared memory segment /dev/shm/nccl-a .*backend=gloo", False),
        ("CUDA out of memory. Tried to allocate 2 GiB.", "Tried to allocate 2 GiB", False),
        ("[enforce fail at gloo/device.cc:84] Unable to find address for: ib0", "ib0", False),
        ("[/gloo/tcp/pair.cc:547] Connection closed by peer [10.0.0.2]:1", "10.0.0.2", True),
    ],
)
def test_a_failed_collective_keeps_its_cause_and_blames_only_a_lost_rank(
    monkeypatch, error, kept, lost
):
    monkeypatch.setattr(dist, "all_reduce", Mock(side_effect=dist.DistBackendError(error)))
    with pytest.raises(MmvisError, match=kept) as raised:
        World(1, 2, tensor_group=object()).sum(torch.ones(1))
    assert ("lost another rank" in str(raised.value)) == lost
    assert "frame #0" not in str(raised.value) and ".c" not in str(raised.value)


ON_ONE_GPU = """
import os, sys, torch, torch.distributed as dist
from mmvis.base.errors import MmvisError
from mmvis.distributed.world import World
rank = int(sys.argv[1])
dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
world = World(rank, 2, tensor_group=dist.new_group(backend="nccl"))
try:
    world.sum(torch.ones(1, device="cuda:0"))
except MmvisError as error:
    print(error, flush=True)
dist.barrier()
os._exit(0)
"""


@pytest.mark.gpu
def test_nccls_own_refusal_of_two_ranks_on_one_gpu_is_passed_on(tmp_path):
    def run(rank):
        command = [sys.executable, "-c", ON_ONE_GPU, str(rank), tmp_path / "store"]
        return subprocess.check_output(command, cwd=ROOT, text=True, timeout=120)

    with ThreadPoolExecutor(2) as threads:
        for output in threads.map(run, range(2)):
            assert re.search("cannot communicate.*(Duplicate|same) GPU.*backend=gloo", output)


def test_the_group_is_freed_so_that_no_thread_of_it_can_abort_the_exit(tmp_path):
    script = """
import pathlib, weakref, torch
from mmvis.distributed.world import join
with join("gloo", pathlib.Path()):
    group = weakref.ref(torch.distributed.group.WORLD)
    import torch.distributed.nn  # as torch's optimizers do
assert group() is None
"""
    (tmp_path / "rank.py").write_text(script)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*launcher, "rank.py"], cwd=tmp_path, check=True)
