"""Defines the splits that a frame can be in, and the settings that decide between them."""

from enum import IntEnum
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

VERSION = 1

Splits = NDArray[np.int8]  # the Split of each of some frames


class Split(IntEnum):
    """Names the split that a frame is in."""

    NEITHER = 0  # not yet placed, or in a gap
    VALID = 1
    TRAIN = 2  # It is the highest, since a frame is trained on if any copy of it is.


class SplitSettings(msgspec.Struct, frozen=True):
    """Holds the flags of `mmvis split`, as valid.json records them. None leaves it the choice."""

    fraction: float = 0.2
    seed: int = 0
    by: Literal["videos", "time"] | None = None
    gap: int | None = None  # labelled frames
    fresh: bool = False  # The split that the labels' source brought does not count.
    version: int = VERSION


def held_share(splits: Splits) -> float:
    """Returns the held-out share of the frames that are in a split, or NaN if none is."""
    placed = splits[splits != Split.NEITHER]
    return float((placed == Split.VALID).mean()) if len(placed) else np.nan
