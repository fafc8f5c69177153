"""The learning rate."""

from mmvis.config import Config


def learning_rate(config: Config, epoch: int, step: int) -> float:
    """The rate once `epoch` epochs and `step` steps are finished."""
    schedule = config.lr_config
    if isinstance(schedule.step, int):
        drops = epoch // schedule.step
    else:
        drops = sum(epoch >= milestone for milestone in schedule.step)
    rate = config.optimizer.lr * schedule.gamma**drops
    if schedule.warmup is None or step >= schedule.warmup_iters:
        return rate
    ratio, left = schedule.warmup_ratio, 1 - step / schedule.warmup_iters
    factors = {"constant": ratio, "linear": 1 - left * (1 - ratio), "exp": ratio**left}
    return rate * factors[schedule.warmup]
