"""Reads what the names of labelled files say: frame numbers, videos and splits."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

import msgspec

from mmvis.base.groups import grouped

FRAME_FOLDERS = ("jpegimages", "jpegimages_24fps", "images", "frames", "videos", "image_02", "img1")
LABEL_FOLDERS = ("annotations", "gt", "instances", "labels", "mask", "masks")
TRAIN, VALID, TEST = "train", "valid", "test"

_NUMBER = re.compile(r"([0-9]{1,18})")
_SPLIT = re.compile(r"(?:instances_|annotations_)?(train|val|test)(?:id|idation|ing)?_?[0-9]*")


class Origin(msgspec.Struct):
    """Says which footage `convert` took a video's frames from."""

    name: str  # of the video file, less its suffix, or of the folder
    numbered: bool  # The frames are named by their numbers in a video file, from 0.
    fingerprint: str | None = None  # of a video file, by which it is known under any name


def numbers_in(names: Sequence[str]) -> list[int] | None:
    """Returns each name's frame number, or None unless the names differ in just one number."""
    if len({pattern_of(name) for name in names}) != 1:
        return None
    columns = [[*map(int, column)] for column in zip(*map(_NUMBER.findall, names), strict=True)]
    varying = [column for column in columns if len(set(column)) > 1] or columns
    return varying[0] if len(varying) == 1 and len(set(varying[0])) == len(names) else None


def pattern_of(name: str) -> str:
    """Returns a name with 0 for each of its numbers, which is the same for a video's frames."""
    return _NUMBER.sub("0", name)


def by_video(names: Sequence[str]) -> dict[str, list[int]]:
    """Groups frames' names by video, as a_001 and b_001 into a and b.

    Returns:
        For what stands before the frame number, the positions of its frames among `names`.
    """
    prefixes = [re.sub(r"[\W_]*\d+\D*$", "", name) for name in names]
    # Names such as f03_cam2, or with a time beside the number, have no prefix in common.
    if len({*map(pattern_of, names)}) == 1 and len({*prefixes}) == len(names) > 1:
        return {"": [*range(len(names))]}
    return grouped(range(len(names)), prefixes.__getitem__)


def without_upload_prefix(name: str) -> str:
    """Returns the name that a file had before Label Studio put eight hex digits in front of it."""
    return re.sub(r"^(?!20[0-9]{6})[0-9a-f]{8}-", "", name)  # Those may be a date.


def original_name(name: str) -> str:
    """Returns the name of the picture that Roboflow or Label Studio made this one from."""
    return without_upload_prefix(re.sub(r"\.rf\.[0-9A-Za-z]+$", "", name))


def split_named(name: str) -> str | None:
    """Returns the split that a folder or file is named after, as TRAIN for instances_train2017."""
    found = _SPLIT.fullmatch(name.casefold())
    return found[1].replace("val", VALID) if found else None


def video_name(folder: Path) -> str:
    """Returns the name of a folder of labels, or its parent's if it is one such as `masks`."""
    folder = folder.resolve()
    named = folder.parent if folder.name.casefold() in LABEL_FOLDERS else folder
    return named.name.removesuffix(".zip")


def naming_parts(path: PurePath) -> tuple[str, ...]:
    """Returns the parts of a path that can name a video, which `masks` or `images` cannot."""
    parts = (part for part in path.parts if part.casefold() not in FRAME_FOLDERS + LABEL_FOLDERS)
    return tuple(composed(part).removesuffix(".zip") for part in parts) or path.parts[-1:]


def distinct_names(paths: Iterable[PurePath]) -> dict[PurePath, str]:
    """Names each video by as much of its path's end as tells it from the others, as day1/cam."""
    naming, names = {path: naming_parts(path) for path in paths}, dict[PurePath, str]()
    for group in map(dict, grouped(naming.items(), lambda item: item[1][-1:]).values()):
        length = 1
        while len({parts[-length:] for parts in group.values()}) < len({*group.values()}):
            length += 1
        names |= {path: "/".join(parts[-length:]) for path, parts in group.items()}
    return names


def composed(name: str) -> str:
    """Returns a name with each accent joined to its letter. macOS stores the two apart."""
    return unicodedata.normalize("NFC", name)


def typed_name(text: object) -> str:
    """Returns a name that people type again and again, with its accents and spaces in one form."""
    return " ".join(composed(str(text)).split())


def video_key(video_id: int | str) -> tuple[bool, int | str]:
    """Returns a key that is equal for 7, "7" and "7.0", and sorts numbers before names."""
    digits = str(video_id).removesuffix(".0")
    if isinstance(video_id, str) and not (digits.isdecimal() and len(digits) < 100):
        return True, video_id
    return False, int(digits)
