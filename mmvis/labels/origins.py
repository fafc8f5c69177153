"""Reads what `convert` and `split` note in a YouTube-VIS file beside its labels."""

from pathlib import Path

import msgspec

from mmvis.base.files import parse_json, read_utf8

SPLIT_FILES = {"train": "train.json", "valid": "valid.json"}


class VideoOrigin(msgspec.Struct):
    """Where a video comes from."""

    id: int | str
    file_names: list[str]
    part_of: int | str | None = None  # the first part's id, if a long video was cut
    splits: list[str | None] = []  # of each frame, if the source brought any


class _File(msgspec.Struct):
    videos: list[VideoOrigin]


def parse_origins(content: bytes, path: Path) -> list[VideoOrigin]:
    """Returns the origin of each video of a file."""
    return parse_json(content, _File, path).videos


def read_splits(folder: Path) -> dict[str, str]:
    """Returns the split of each frame that a folder's train.json and valid.json list, by name."""
    paths = {split: folder / name for split, name in reversed(SPLIT_FILES.items())}
    return {
        name.replace("\\", "/"): split  # Training comes last, and so goes for a frame in both.
        for split, path in paths.items()
        for video in parse_origins(read_utf8(path), path)
        for name in video.file_names
    }


def is_split(folder: Path) -> bool:
    """Tells whether a folder has both files of a split."""
    return all((folder / name).is_file() for name in SPLIT_FILES.values())
