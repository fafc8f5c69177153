import subprocess
import sys

import pytest
import torch

from mmvis import load_config
from mmvis.checkpoint.building import fresh_model, uninitialised_model
from tests.support import ROOT, TINY, TINY_QUERIES


@pytest.mark.parametrize("name", [TINY, TINY_QUERIES])
def test_a_blank_model_lacks_only_what_a_checkpoint_holds(name):
    config = load_config(name)
    fresh, blank = (build(config, "abc", None) for build in (fresh_model, uninitialised_model))
    blank.load_state_dict(fresh.state_dict())
    for ours, theirs in zip(
        *([*model.parameters(), *model.buffers()] for model in (blank, fresh)), strict=True
    ):
        assert torch.equal(ours, theirs) and ours.stride() == theirs.stride()


def test_a_users_part_draws_its_values_as_it_did_in_training():
    neck = {"_delete_": True, "type": "tests.extending.parts:PlainNeck", "out_channels": 32}
    config = load_config(TINY, {"model.neck": neck})
    fresh, blank = (build(config, "abc", None).fpn for build in (fresh_model, uninitialised_model))
    assert torch.equal(blank.convs[0].weight, fresh.convs[0].weight)


def test_making_a_model_imports_neither_torchvision_nor_the_compiler():
    script = f"""
import sys
import mmvis.pipelines.track.job
from mmvis.checkpoint.building import uninitialised_model
uninitialised_model(mmvis.load_config({TINY!r}), "abc", None)
assert not sys.modules.keys() & {{"torchvision", "torch._dynamo", "scipy", "matplotlib"}}
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
