"""Converts a track's masks between a list with null for each absence and a dict by frame.

Files hold the list. In a long video nearly all its entries are null, so mmvis keeps only the
others.
"""

from collections.abc import Iterable, Sequence

import msgspec

from mmvis.masks import rle

Masks = dict[int, msgspec.Raw]  # JSON masks by frame, in time order


def without_nulls(column: Sequence[msgspec.Raw]) -> Masks:
    """Returns the masks of a list by frame, without the frames where the track is absent."""
    return {frame: mask for frame, mask in enumerate(column) if mask != rle.NULL}


def with_nulls(masks: Masks, frames: Iterable[int]) -> list[msgspec.Raw]:
    """Returns a mask for each of the frames, with null where the track is absent."""
    return [masks.get(frame, rle.NULL) for frame in frames]
