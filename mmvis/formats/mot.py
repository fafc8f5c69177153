"""Reads MOTChallenge's text of boxes. CVAT and X-AnyLabeling write it with other numberings."""

import re
from typing import NamedTuple

from mmvis.base import limits
from mmvis.base.errors import MmvisError
from mmvis.base.files import read_text
from mmvis.base.tables import delimiter_of
from mmvis.formats.clips import UNSTATED, Clip, Options, Source, blaming, whole_number
from mmvis.formats.mots import CLASS_LIST, SEQUENCE_INFO, is_challenge_truth, name_classes
from mmvis.formats.names import video_name
from mmvis.formats.prompts import Prompt

_CLASSES = (
    "pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non-motorized vehicle",
    "static person", "distractor", "occluder", "occluder on the ground", "occluder full",
    "reflection", "crowd",
)  # fmt: skip
_NUMBER = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NONE = -1  # as an id or a class


class _Dialect(NamedTuple):
    first: int  # the number of the first frame, and of the first class
    origin: int  # the number of the first pixel
    hidden: bool  # A visible share of 0 means out of sight, and not just partly covered.


_DIALECTS = {
    "mot": _Dialect(1, 1, True),
    "mot-cvat": _Dialect(1, 0, False),
    "mot-anylabeling": _Dialect(0, 0, False),
}


def has_a_track(text: str) -> bool:
    """Tells whether text starts as MOT's tracks do.

    Detections, as in det.txt, have the same columns and the id -1.
    """
    return any(
        (7 if "\t" in line else 6) <= len(fields) <= 10  # Six, with tabs, are MOTS text.
        and all(map(_NUMBER.fullmatch, fields))
        and float(fields[1]) >= 0
        for line in text.splitlines()[:20]
        for fields in [_fields(line)]
    )


def _fields(line: str) -> list[str]:
    """Returns a line's fields. Between semicolons or tabs, a comma is a decimal one."""
    delimiter = delimiter_of(line)
    cells = line.strip().rstrip(delimiter).split(delimiter)
    return [cell.strip().strip('"').replace(",", ".") for cell in cells]


def read_mot(source: Source, options: Options) -> list[Clip]:
    """Reads one video's boxes, for SAM to make masks from. Only a frame with a box is labelled."""
    name = source.path.stem
    if name == "gt":
        name = video_name(source.path.absolute().parent)
    clip, frames, columns = Clip(name, source, UNSTATED, []), set[int](), 0
    for number, line in enumerate(read_text(source.path).splitlines(), 1):
        fields = _fields(line)
        is_title = not frames and not _NUMBER.fullmatch(fields[0])
        if fields == [""] or is_title or fields[0].startswith("#"):
            continue
        if not columns:
            columns, dialect = len(fields), _dialect(source, len(fields), options)
        with blaming(f"{source}, line {number}"):
            if len(fields) != columns or not 6 <= columns <= 10:
                raise ValueError("it is not `frame,id,left,top,width,height,…` like the others")
            frames.add(_add(clip, fields, dialect))
    clip.frames, clip.first_frame = sorted(frames), dialect.first
    clip.same_numbers = not dialect.first  # X-AnyLabeling takes the number from a file's name.
    if all(instance.category for instance in clip.instances.values()):
        name_classes(clip, source.path.parent, options, dialect.first, _CLASSES)
    return [clip]


def _dialect(source: Source, columns: int, options: Options) -> _Dialect:
    """Returns how a file counts. All three write nine columns, so then only its place can tell."""
    if options.format in _DIALECTS:
        return _DIALECTS[options.format]
    folder = source.path.absolute().parent
    listed, described = (folder / CLASS_LIST).is_file(), (folder.parent / SEQUENCE_INFO).is_file()
    if columns != 9 or (is_challenge_truth(source) and described and not listed):
        return _DIALECTS["mot"]
    if is_challenge_truth(source) and listed and not described:
        return _DIALECTS["mot-cvat"]
    raise MmvisError(
        f"{source} does not say whether its frames, classes and pixels count from 0 or from 1. Add "
        "--format mot for MOTChallenge's rules, --format mot-cvat for CVAT's export, or --format "
        "mot-anylabeling for X-AnyLabeling's."
    )


def _add(clip: Clip, fields: list[str], dialect: _Dialect) -> int:
    """Adds a line's box to the clip, and returns its frame.

    Nine columns end in a flag, the class and the visible share; ten, in a place in the world.
    """
    frame, id_ = whole_number(fields[0], "the frame"), whole_number(fields[1], "the id")
    if not 0 <= frame < limits.FRAMES:
        raise ValueError(f"the frame is {frame}")
    left, top, width, height, *rest = map(float, fields[2:])
    if not (width >= 0 and height >= 0):
        raise ValueError("the box's width or height is not a positive number")
    left, top = left - dialect.origin, top - dialect.origin
    box = Prompt((left, top, left + width, top + height))
    label = whole_number(fields[7], "the class") if len(fields) in (8, 9) else _NONE
    name = "" if label == _NONE else str(label)
    if rest[:1] == [0] or (dialect.hidden and len(fields) == 9 and rest[2] == 0):
        clip.ignore(frame, box)
    elif id_ == _NONE:
        clip.add(len(clip.instances), name, frame, box, None)
    else:
        clip.add((label, id_), name, frame, box, id_)
    return frame
