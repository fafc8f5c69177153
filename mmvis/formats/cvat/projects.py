"""Warns of exports in which CVAT may have joined the videos of a project."""

import logging
import math
from collections.abc import Container, Iterator
from itertools import pairwise

from mmvis.formats.clips import Clip, FrameKey, Mask

log = logging.getLogger(__name__)

EXPORT_WITH_TASKS = 'Export the project as "CVAT for video 1.1", or each task on its own.'


def warn_of_joined_tasks(clip: Clip, interpolated: Container[FrameKey] = ()) -> None:
    """Warns that a clip may be several videos, and names its tracks' longest jump.

    Of a project, CVAT's COCO and MOTS exports do not record where one task ends.

    Frames count on through the tasks, and tracks count from 0 in each. A task starts with key
    frames, so none starts at an `interpolated` frame that directly follows a track's last mask.
    """
    positions = {frame: position for position, frame in enumerate(clip.frames)}

    def jumps() -> Iterator[tuple[float, int]]:
        for instance in clip.instances.values():
            masks = sorted((positions[frame], mask) for frame, mask in instance.masks.items())
            for (before, first), (after, second) in pairwise(masks):
                if after > before + 1 or clip.frames[after] not in interpolated:
                    yield math.dist(_centre(first), _centre(second)), after

    if longest := max(jumps(), default=None):
        log.warning(
            "%s: taking all frames of %s as one video. That is wrong if CVAT exported a project: "
            "this format joins its videos, and with them their tracks. A track's longest jump is "
            "at %s. If another video starts there or anywhere else, do not use this output. %s",
            clip.source,
            clip.name,
            clip.frames[longest[1]],
            EXPORT_WITH_TASKS,
        )


def _centre(mask: Mask) -> tuple[float, float]:
    x, y, width, height = mask.box
    return x + width / 2, y + height / 2
