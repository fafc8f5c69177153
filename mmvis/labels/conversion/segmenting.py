"""Fits the clips' boxes and points to their frames, and has a model turn them into masks."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mmvis.base.errors import MmvisError, listing
from mmvis.formats.clips import Clip, FrameKey, LeftOut
from mmvis.formats.prompts import Prompt, PromptedFrame, Segmenter
from mmvis.masks import rle

log = logging.getLogger(__name__)

_FLOOR = 0.5  # A click's mask that covers more of the frame is the background.
_COORDINATES = "x and y must be pixels, counted from the top left corner."


def fit_prompts(clip: Clip) -> None:
    """Cuts a clip's prompts and regions to ignore to its frames."""
    labelled, missed = clip.frames_with_objects(), set[FrameKey]()
    for instance in clip.instances.values():
        for frame, prompt in [*instance.prompts.items()]:
            if inside := prompt.within(clip.size_of(frame)):
                instance.prompts[frame] = inside
            else:
                del instance.prompts[frame]
                clip.left_out[LeftOut.NO_PIXEL] += 1
                if not prompt.box:  # A box may leave the frame, but nobody clicks outside it.
                    missed.add(frame)
    for frame, box in clip.ignored_boxes:
        width, height = clip.size_of(frame)
        x1, y1, x2, y2 = np.clip(box, 0, (width, height) * 2).tolist()
        clip.ignore(frame, rle.from_polygons([[x1, y1, x2, y1, x2, y2, x1, y2]], height, width))
    clip.ignored_boxes = []
    if missed := missed | (labelled - clip.frames_with_objects()):
        log.warning(
            "%s: leaving out frames %s of %s, whose labels lie outside the frame. %s",
            clip.source,
            listing(frame for frame in clip.frames if frame in missed),
            clip.name,
            _COORDINATES,
        )
    clip.drop(missed, LeftOut.INCOMPLETE)


def segment(clips: list[Clip], segmenter: Segmenter) -> None:
    """Replaces the clips' prompts by masks.

    An object that gets none must not teach background, which `Clip.ignore_prompts` sees to.
    """
    asked = [(number, *one) for number, clip in enumerate(clips) for one in _prompted(clip)]
    if not asked:
        log.warning("The labels have no box or point, so there is nothing to segment.")
        return
    instances = [[*clip.instances.values()] for clip in clips]
    failed = defaultdict[int, set[FrameKey]](set)
    answers = segmenter([prompted for _, _, prompted in asked])
    for (number, frame, prompted), masks in zip(asked, answers, strict=True):
        for index, prompt in prompted.prompts.items():
            share = rle.area(masks.get(index, rle.EMPTY)) / math.prod(prompted.size)
            if 0 < share <= (1 if prompt.box else _FLOOR):
                clips[number].replace_prompt(instances[number][index], frame, masks[index])
            else:
                failed[number].add(frame)
    for number, frames in failed.items():
        clip = clips[number]
        log.warning(
            "In %s, a box or point gave no mask, or one of most of the frame. Such a box becomes a "
            "region to ignore, and such a point's frame is left out.",
            listing(clip.path_of(frame) for frame in clip.frames if frame in frames),
        )
        lost = clip.ignore_prompts(LeftOut.NOT_FOUND)
        fit_prompts(clip)
        for frame in lost:
            clip.files[frame].unlink()
    if not any(clip.instances for clip in clips):
        raise MmvisError(
            f"No frame is left, as the labels do not lie on objects. {_COORDINATES} An object that "
            "fills over half of the frame needs a box."
        )


def _prompted(clip: Clip) -> Iterator[tuple[FrameKey, PromptedFrame]]:
    prompts = defaultdict[FrameKey, dict[int, Prompt]](dict)
    drawn = defaultdict[FrameKey, dict[int, rle.Rle]](dict)
    for index, instance in enumerate(clip.instances.values()):
        for frame, prompt in instance.prompts.items():
            prompts[frame][index] = prompt
        for frame in instance.masks if not instance.crowd else ():
            drawn[frame][index] = clip.rle_of(instance, frame)
    for frame in filter(prompts.__contains__, clip.frames):
        name, file, size = clip.path_of(frame), clip.files[frame], clip.size_of(frame)
        yield frame, PromptedFrame(name, file, size, prompts[frame], drawn[frame])
