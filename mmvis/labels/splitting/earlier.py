"""Reads an earlier split of the same frames, which a model may have been trained on.

Frames are known by name, since `mmvis convert` keeps names but numbers videos anew.
"""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from mmvis.base.files import read_json
from mmvis.formats.youtube_vis.records import SPLIT_FILES, read_splits
from mmvis.labels.annotations import Annotations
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
    splits = [as_splits(placed.get(key(name)) for name in names) for names in now]
    left = {key(name).rpartition("/")[0] for names in now for name in names if key(name) in placed}
    trained = (name.rpartition("/")[0] for name, split in placed.items() if split == "train")
    path = folder / FILES[Split.VALID]
    settings = read_json(path, _Record).mmvis_split
    return Earlier(folder, settings, splits, sorted({*trained} - left))


def as_splits(names: Iterable[str | None]) -> Splits:
    """Returns the splits that files call "train" and "valid". Any other name is neither."""
    return np.array([_NAMED.get(name or "", Split.NEITHER) for name in names], np.int8)


def _key_for(*files: Collection[str]) -> Callable[[str], str]:
    """Returns what a frame is known by: its folder and name, or its path if those recur."""

    def tail(name: str) -> str:
        return "/".join(name.rsplit("/", 2)[-2:])

    return tail if all(len(set(map(tail, names))) == len(names) for names in files) else str
