"""Keeps an exponential moving average (EMA) of the weights, on the device."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

_WARM_UP = 10  # After n updates, the decay is at most (n + 1) / (n + this).


class WeightAverage:
    """Follows the flat `weights`. A low decay at first keeps the starting values from lingering."""

    def __init__(self, weights: Tensor, decay: float) -> None:
        self.weights, self.decay = weights, decay
        self.values, self.updates = weights.clone(), weights.new_zeros(())

    def update(self, skipped: Tensor) -> None:
        """Moves the average towards the weights, unless the step was `skipped`."""
        share = ((_WARM_UP - 1) / (self.updates + _WARM_UP)).clamp(min=1 - self.decay)
        self.values.lerp_(self.weights, share * ~skipped)
        self.updates.add_(~skipped)

    @contextmanager
    def in_place_of_weights(self) -> Iterator[None]:
        """Gives the network the averaged weights for the length of the block."""
        trained = self.weights.clone()
        self.weights.copy_(self.values)
        try:
            yield
        finally:
            self.weights.copy_(trained)
