"""Gives each pixel of a frame to one object, for the formats that cannot hold overlapping masks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mmvis.formats.clips import TrackMask
from mmvis.masks import rle
from mmvis.video.frames import Size

CROWD = -1  # the id of every crowd's pixels


@dataclass
class Flattener:
    """Makes id maps of a video's frames, and counts the masks that lose pixels to others.

    Where masks overlap, the higher score keeps the pixel. At equal scores, or without any, the
    smaller mask does, since it is more often the one in front. A crowd loses to every object.
    """

    classes: dict[int, str] = field(default_factory=dict)  # of each track so far
    cut: int = 0  # masks that lost some pixels
    hidden: int = 0  # masks that lost all

    def flatten(
        self, objects: Sequence[TrackMask], size: Size
    ) -> tuple[NDArray[np.int32], dict[int, rle.Boundaries]]:
        """Returns a frame's id map [height, width], and the mask that each id has in it."""
        ids = np.zeros(size[::-1], np.int32, order="F")
        layers = [(one, rle.decode(one.mask)) for one in objects]
        layers.sort(key=lambda x: (not x[0].crowd, x[0].score or 0, -rle.area(x[1])))
        for one, mask in layers:
            ids[rle.to_bitmap(mask, *ids.shape)] = CROWD if one.crowd else one.track
        masks = rle.from_ids(ids)
        for one, mask in (layer for layer in layers if not layer[0].crowd):
            left = rle.area(masks.get(one.track, rle.EMPTY))
            self.classes[one.track] = one.category
            self.hidden += left == 0 < rle.area(mask)
            self.cut += 0 < left < rle.area(mask)
        return ids, masks
