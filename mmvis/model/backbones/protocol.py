"""Declares what a backbone must offer."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor


class Backbone(Protocol):
    """Turns images into feature maps, each with its entry in `channels` and in `strides`.

    H and W are multiples of 32. A backbone that needs its own normalisation, rather than the
    config's, also has `mean` and `std`, for RGB values from 0 to 255.
    """

    channels: Sequence[int]
    strides: Sequence[int]

    def forward(self, images: Tensor) -> Sequence[Tensor]:
        """Computes the feature maps.

        Args:
            images: [B, 3, H, W], normalised.

        Returns:
            The maps, finest first. Map i is [B, channels[i], H / strides[i], W / strides[i]].
        """
