"""Computes the learning rate of each step."""

import math
from collections.abc import Callable
from functools import lru_cache

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.config import Config
from mmvis.config.plugins import build_plugin
from mmvis.config.schema import SchedulePlugin


def learning_rate(config: Config, epochs: float, step: int, backbone: bool = False) -> float:
    """Returns the rate after `epochs` epochs, which may be a fraction, and `step` steps.

    The `backbone` may have a warm-up of its own, before which it does not learn.
    """
    schedule = config.lr_config
    if isinstance(schedule, SchedulePlugin):
        share = float(_built(msgspec.json.encode(schedule))(step, epochs / config.total_epochs))
        if not 0 <= share < math.inf:
            raise MmvisError(
                f"lr_config: {schedule.type} gave {share} after {step} steps. It must give a "
                "finite factor of 0 or more."
            )
    elif schedule.policy == "cosine":
        share = (1 + math.cos(math.pi * epochs / config.total_epochs)) / 2
    elif schedule.policy == "poly":
        share = (1 - epochs / config.total_epochs) ** schedule.power
    elif isinstance(schedule.step, int):
        share = schedule.gamma ** (epochs // schedule.step)
    else:
        share = schedule.gamma ** sum(epochs >= milestone for milestone in schedule.step or ())
    rate = config.optimizer.lr * share
    if backbone and schedule.backbone_warmup_iters:
        return rate * min(max(step - schedule.warmup_iters, 0) / schedule.backbone_warmup_iters, 1)
    if schedule.warmup is None or step >= schedule.warmup_iters:
        return rate
    ratio, left = schedule.warmup_ratio, 1 - step / schedule.warmup_iters
    factors = {"constant": ratio, "linear": 1 - left * (1 - ratio), "exp": ratio**left}
    return rate * factors[schedule.warmup]


@lru_cache(maxsize=1)
def _built(settings: bytes) -> Callable[[int, float], float]:
    """Builds a user's schedule once, from its settings as JSON, which unlike them has a hash."""
    part = msgspec.json.decode(settings, type=SchedulePlugin)
    return build_plugin(part, "lr_config", ("__call__",))
