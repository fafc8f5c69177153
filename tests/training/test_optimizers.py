"""An optimizer has its class's defaults for all that a config leaves out."""

import pytest
import torch

from mmvis.checkpoint.building import uninitialised_model
from mmvis.training.optimizers import new_optimizer
from tests.support import tiny_config


class Heavy(torch.optim.SGD):
    def __init__(self, params, lr, momentum=0.9, weight_decay=0.1, nesterov=True):
        super().__init__(params, lr, momentum, weight_decay=weight_decay, nesterov=nesterov)


@pytest.mark.parametrize(
    ("kind", "stated"),
    [
        *((kind, {}) for kind in (torch.optim.SGD, torch.optim.AdamW, torch.optim.RMSprop, Heavy)),
        (torch.optim.AdamW, {"weight_decay": 0}),
        (Heavy, {"momentum": 0, "nesterov": False}),
    ],
)
def test_the_settings_are_those_of_the_same_call_in_torch(kind, stated):
    name = f"{__name__}:Heavy" if kind is Heavy else kind.__name__
    config = tiny_config(options={"optimizer": dict(stated, _delete_=True, type=name, lr=0.1)})
    model = uninitialised_model(config, "a", None)
    ours = new_optimizer(model, config.optimizer).inner.defaults
    theirs = kind(model.parameters(), lr=0.1, **stated).defaults
    for key in ("weight_decay", "momentum", "nesterov"):
        assert ours.get(key) == theirs.get(key)
