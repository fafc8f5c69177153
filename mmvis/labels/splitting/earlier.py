"""Reads an earlier split of the same frames, which a model may have been trained on.

Frames are known by name, since `mmvis convert` keeps names but numbers videos anew. A trained
video that has been renamed is known by its labels.
"""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from mmvis.base.files import read_json
from mmvis.base.logs import quiet
from mmvis.formats.youtube_vis.records import SPLIT_FILES, read_splits
from mmvis.labels.annotations import Annotations
from mmvis.labels.checking import read_checked_annotations
from mmvis.labels.fingerprints import frame_fingerprints
from mmvis.labels.splitting.settings import Split, Splits, SplitSettings

_NAMED = {"train": Split.TRAIN, "valid": Split.VALID}
FILES = {split: SPLIT_FILES[name] for name, split in _NAMED.items()}


class _Record(msgspec.Struct):
    mmvis_split: SplitSettings | None = None


class Earlier(NamedTuple):
    """Holds an earlier split, as it applies to today's labels."""

    folder: Path
    settings: SplitSettings | None  # Release 0.1.0 recorded none.
    splits: list[Splits]  # that it gave to the frames of each of today's videos
    gone: list[str]  # the folders of its trained frames of which none is left

    @property
    def shares_frames(self) -> bool:
        """Tells whether it has any of today's frames."""
        return any(splits.any() for splits in self.splits)


def read_earlier(folder: Path, annotations: Annotations) -> Earlier:
    """Reads the split in a folder."""
    then, now = read_splits(folder), [video.file_names for video in annotations.videos]
    key = _key_for(then, {name for names in now for name in names})
    placed = {key(name): split for name, split in then.items()}
    trained = {_folder(name) for name, split in placed.items() if split == "train"}
    keys = [list(map(key, names)) for names in now]

    def gone() -> set[str]:
        return trained - {_folder(name) for names in keys for name in names if name in placed}

    if lost := gone():
        former = _folders_by_frame(folder / FILES[Split.TRAIN], lost, key)
        for video, names in zip(annotations.videos, keys, strict=True):
            found = next(filter(None, map(former.get, frame_fingerprints(video))), None)
            if found and placed.keys().isdisjoint(names):
                names[:] = (f"{found}/{name.rpartition('/')[2]}" for name in names)
    splits = [as_splits(map(placed.get, names)) for names in keys]
    settings = read_json(folder / FILES[Split.VALID], _Record).mmvis_split
    return Earlier(folder, settings, splits, sorted(gone()))


def _folders_by_frame(path: Path, wanted: set[str], key: Callable[[str], str]) -> dict[bytes, str]:
    """Maps the fingerprint of each frame that a label file has in the `wanted` folders to that."""
    with quiet():
        videos = read_checked_annotations(path).videos
    return {
        fingerprint: folder
        for video in videos
        if (folder := _folder(key(video.file_names[0]))) in wanted
        for fingerprint in frame_fingerprints(video)
    }


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def as_splits(names: Iterable[str | None]) -> Splits:
    """Returns the splits that files call "train" and "valid". Any other name is neither."""
    return np.array([_NAMED.get(name or "", Split.NEITHER) for name in names], np.int8)


def _key_for(*files: Collection[str]) -> Callable[[str], str]:
    """Returns what a frame is known by: its folder and name, or its path if those recur."""

    def tail(name: str) -> str:
        return "/".join(name.rsplit("/", 2)[-2:])

    return tail if all(len(set(map(tail, names))) == len(names) for names in files) else str
