"""Gives each pixel of a frame to one object, for the formats that cannot hold overlapping masks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mmvis.base.groups import Ints
from mmvis.formats.clips import TrackMask
from mmvis.masks import rle
from mmvis.masks.volumes import Volume
from mmvis.video.frames import Size

CROWD = -1  # the id of every crowd's pixels


class FlatFrame(NamedTuple):
    """Holds a frame's id map as runs down its columns, and the mask that each id has in it."""

    ids: Ints  # of each run
    lengths: Ints
    masks: dict[int, rle.Boundaries]


@dataclass
class Flattener:
    """Makes id maps of a video's frames, and counts the masks that lose pixels to others.

    Where masks overlap, the higher score keeps the pixel. At equal scores, or without any, the
    smaller mask does, since it is more often the one in front. A crowd loses to every object.
    """

    classes: dict[int, str] = field(default_factory=dict)  # of each track so far
    cut: int = 0  # masks that lost some pixels
    hidden: int = 0  # masks that lost all

    def flatten(self, objects: Sequence[TrackMask], size: Size) -> FlatFrame:
        """Returns a frame's id map. The cost follows the masks' runs, and not the frame's area."""
        (width, height), texts = size, [one.mask["counts"] for one in objects]
        volume = Volume.decode(texts, height, width) if texts else Volume.join([], height, width)
        masks, areas = volume.split(), volume.areas.tolist()
        layers = sorted(
            zip(objects, masks, areas, strict=True),
            key=lambda x: (not x[0].crowd, x[0].score or 0, -x[2]),
        )
        boundaries = np.unique(np.concatenate([(0, width * height), *masks]))
        lengths = np.diff(boundaries)  # of runs that each lie wholly inside or outside every mask
        ids = np.zeros_like(lengths)
        for one, mask, _ in layers:
            covered = rle.to_bitmap(boundaries.searchsorted(mask), len(ids), 1)[:, 0]
            ids[covered] = CROWD if one.crowd else one.track
        for one, _, area in (layer for layer in layers if not layer[0].crowd):
            left = int(lengths @ (ids == one.track))
            self.classes[one.track] = one.category
            self.hidden += left == 0 < area
            self.cut += 0 < left < area
        flat = {id_: boundaries[runs] for id_, runs in rle.from_ids(ids).items()}
        return FlatFrame(ids, lengths, flat)
