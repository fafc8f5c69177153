import pytest

from mmvis import load_config
from mmvis.training.schedule import learning_rate
from tests.support import DEFAULT


@pytest.mark.parametrize(
    ("options", "epoch", "step", "factor"),
    [
        ({}, 0, 0, 1 / 3),
        ({}, 0, 250, 2 / 3),
        ({}, 0, 500, 1),
        ({}, 7, 9999, 1),
        ({}, 8, 9999, 0.1),
        ({}, 11, 9999, 0.01),
        ({}, 8, 250, 0.2 / 3),
        ({"lr_config.step": 3}, 7, 9999, 0.01),
        ({"lr_config.warmup": "constant"}, 0, 499, 1 / 3),
        ({"lr_config.warmup": "exp"}, 0, 250, 3**-0.5),
        ({"lr_config": {"policy": "cosine", "step": []}}, 8, 9999, 0.25),
        ({"lr_config.warmup": None}, 0, 0, 1),
    ],
)
def test_rates(options, epoch, step, factor):
    assert learning_rate(load_config(DEFAULT, options), epoch, step) == pytest.approx(
        0.005 * factor
    )
