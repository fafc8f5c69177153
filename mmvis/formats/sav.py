"""Reads SA-V's masklets: a JSON file for each video, with the masks of every fourth frame."""

import math

import msgspec

from mmvis.base import limits
from mmvis.base.errors import counted
from mmvis.base.files import parse_json, read_utf8
from mmvis.formats.clips import Clip, Options, Source, blaming
from mmvis.masks import rle

_STEP = 4  # The videos have 24 frames a second, and 6 of them are labelled.
_REMEDY = "Restore the file."


class _File(msgspec.Struct):
    video_id: str
    video_width: int
    video_height: int
    video_frame_count: int
    masklet: list[list[msgspec.Raw]]  # by frame, and then by object
    masklet_id: list[int]
    masklet_type: list[str] = []


def read_sav(source: Source, options: Options) -> list[Clip]:
    """Reads one video's file as a clip."""
    file = parse_json(read_utf8(source.path), _File, source)
    size, frames = (file.video_width, file.video_height), range(0, _STEP * len(file.masklet), _STEP)
    clip = Clip(file.video_id, source, size, frames, first_frame=0)
    with blaming(source, _REMEDY):
        limits.require_frame_size(*size)
        if abs(len(frames) - math.ceil(file.video_frame_count / _STEP)) > 1:
            raise ValueError(
                f"it has masks for {counted(len(frames), 'frame')}, which is not every fourth of "
                f"{file.video_frame_count}"
            )
    for frame, masks in zip(frames, file.masklet, strict=True):
        with blaming(f"{source}, frame {frame}", _REMEDY):
            if len(masks) != len({*file.masklet_id}) or len(masks) != len(file.masklet_id):
                raise ValueError("it does not have one mask for each masklet_id")
            for id_, mask in zip(file.masklet_id, masks, strict=True):
                if rle.area(boundaries := rle.parse(mask, *size[::-1])):
                    clip.add(id_, "", frame, boundaries, id_)
    for id_, kind in zip(file.masklet_id, file.masklet_type, strict=False):
        if id_ in clip.instances:
            clip.instances[id_].model_labelled = kind == "auto"
    return [clip]
