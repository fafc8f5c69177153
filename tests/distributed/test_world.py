from contextlib import suppress

import pytest
import torch.distributed as dist

from mmvis.base.errors import MmvisError, Unfinished
from mmvis.distributed.ranks import LAUNCH_ID
from mmvis.distributed.world import _require_gpus, join


@pytest.mark.parametrize("error", [None, MmvisError("bad input"), Unfinished("stopped")])
def test_ranks_that_end_together_leave_no_process_group(error, tmp_path, monkeypatch):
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
