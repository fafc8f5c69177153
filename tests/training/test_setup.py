"""A run that goes on keeps its steps, however many GPUs it now has."""

import pytest

from mmvis import MmvisError
from mmvis.training.resume import Start
from mmvis.training.setup import open_data, set_up
from tests.checkpoint.test_restore import saved
from tests.support import tiny_config


def test_a_run_of_four_gpus_goes_on_with_two_but_not_with_three(shapes, tmp_path):
    config = tiny_config(shapes)
    data = open_data(config, validate=False)
    begun = set_up(Start(config, None, False, False), None, *data, ranks=4)
    weights = saved(tmp_path / "a.pth", config, begun.model.classes)
    checksums = [x.annotations.checksum for x in data[0]]
    weights.meta.step_pairs, weights.meta.data_checksums = 16, checksums

    same, other = (Start(config, weights.path, x, False) for x in (True, False))
    assert set_up(same, weights, *data, ranks=2).plan == begun.plan
    assert set_up(other, weights, *data, ranks=3).plan.step_batches == 3
    with pytest.raises(MmvisError, match="16 pairs, which 3 GPUs cannot share"):
        set_up(same, weights, *data, ranks=3)
