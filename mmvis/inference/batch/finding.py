"""Finds the footage of a batch, and knows it again in a later run."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.inference.batch.record import PLACES, RECORD
from mmvis.video.footage import Footage, FrameFolder, find_footage

_SAMPLE_BYTES = 2**16


def find_sources(paths: Sequence[Path], out: Path, rate: Fraction | None) -> dict[Path, Footage]:
    """By its real path, the footage under each path, less whatever mmvis has written there."""

    @cache
    def products(folder: Path) -> list[Path]:
        written = [folder / name for name, _ in [*PLACES.values(), ("show", ""), ("plots", "")]]
        return [*written, *folder.glob("previous_*")] if (folder / RECORD).exists() else []

    def is_product(place: Path, root: Path) -> bool:
        folders = [folder for folder in place.parents if folder.is_relative_to(root)]
        return any(place.is_relative_to(path) for x in folders for path in products(x)) or any(
            map(place.resolve().is_relative_to, products(out.resolve()))
        )

    found: dict[Path, Footage] = {}
    for path in paths:
        inputs = [each for each in find_footage(path, rate) if not is_product(each.path, path)]
        if not inputs:
            raise MmvisError(f"{path} holds no video file and no frame, but for mmvis's outputs.")
        found |= {_location(footage).resolve(): footage for footage in inputs}
    _require_a_readable_one(list(found.values()))
    return found


def _location(footage: Footage) -> Path:
    is_still = isinstance(footage, FrameFolder) and footage.files[0].parent != footage.path
    return _files(footage)[0] if is_still else footage.path


def _files(footage: Footage) -> Sequence[Path]:
    return footage.files if isinstance(footage, FrameFolder) else [footage.path]


def _require_a_readable_one(sources: Sequence[Footage]) -> None:
    """So that a wrong argument costs no download, and leaves no folder."""
    faults = []
    for footage in sources:
        try:
            if footage.size:
                return
        except MmvisError as error:
            faults.append(error)
    others = f" Nor can any of the other {len(faults) - 1} be read." if faults[1:] else ""
    raise MmvisError(f"{faults[0]}{others}")


def fingerprint(footage: Footage) -> str:
    """Of the files' sizes, and the footage's first and last bytes. A copy has the same."""
    digest, files = hashlib.sha256(), _files(footage)
    for file in files:
        with suppress(OSError):  # Tracking it will tell.
            digest.update(b"%d " % file.stat().st_size)
    with suppress(OSError), files[0].open("rb") as first, files[-1].open("rb") as last:
        last.seek(max(os.fstat(last.fileno()).st_size - _SAMPLE_BYTES, 0))
        digest.update(first.read(_SAMPLE_BYTES) + last.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
