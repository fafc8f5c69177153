"""Finds the footage that a command was given, and passes over mmvis's own outputs among it."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.groups import grouped
from mmvis.base.names import as_text
from mmvis.base.paths import DATABASE, LEARNT_LABELS
from mmvis.formats.tracks_folder import tracks_folder
from mmvis.pipelines.exports import FORMATS
from mmvis.video.fingerprints import fingerprint
from mmvis.video.footage import Footage, FrameFolder, find_footage
from mmvis.video.joined import join_by_folder

_IN_TRACKS = ("measures", "show", *(export.folder for export in FORMATS.values()))
_BESIDE_SOURCES = (".edits", ".show")


def find_sources(
    paths: Sequence[Path], rate: Fraction | None = None, join: bool = False
) -> dict[str, list[Footage]]:
    """Finds the footage under the paths, and groups it by its fingerprint, so that copies meet.

    With `join`, the video files of each folder are one recording.
    """
    is_tracks_folder = cache(lambda folder: tracks_folder(folder) == folder)

    def is_output(folder: Path) -> bool:
        is_export = folder.name in _IN_TRACKS or folder.name.startswith("previous_")
        if (folder / LEARNT_LABELS).is_dir() or (folder / DATABASE).is_file():
            return True
        return folder.suffix in _BESIDE_SOURCES or (is_export and is_tracks_folder(folder.parent))

    def lies_in_output(place: Path, root: Path) -> bool:
        return any(is_output(x) for x in (place, *place.parents) if root in x.parents)

    found: dict[Path, Footage] = {}
    for path in paths:
        inputs = [x for x in find_footage(path, rate) if not lies_in_output(x.path, path)]
        if not inputs:
            hint = f" To add to its tracks, repeat the command that made them, with --out {path}."
            raise MmvisError(
                f"{path} holds no video file and no frame, but for mmvis's outputs."
                + (hint if tracks_folder(path) else "")
            )
        found |= {location_of(footage): footage for footage in inputs}
    sources = join_by_folder(found.values()) if join else list(found.values())
    _require_a_readable_one(sources)
    return dict(grouped(sources, fingerprint))


def location_of(footage: Footage) -> Path:
    """Returns the real path under which the footage is found again."""
    is_still = isinstance(footage, FrameFolder) and footage.files[0].parent != footage.path
    return (footage.files[0] if is_still else footage.path).resolve()


def titles_for(new: Sequence[Footage], taken: set[str]) -> list[str]:
    """Titles each video by its name, or by its path if another has the same name."""
    uses, titles = Counter([*taken, *(as_text(footage.name) for footage in new)]), []
    for footage in new:
        paths = footage.path.as_posix(), location_of(footage).as_posix()
        choices = [as_text(x) for x in (footage.name, *paths)]
        choices = choices if uses[choices[0]] == 1 else choices[1:]
        while choices[-1] in taken:  # An earlier video lay there, and has since moved.
            choices.append(f"{choices[-1]} (new)")
        titles.append(next(title for title in choices if title not in taken))
        taken.add(titles[-1])
    return titles


def _require_a_readable_one(sources: Sequence[Footage]) -> None:
    """Refuses early, so that a wrong argument costs no download and leaves no folder."""
    faults = []
    for footage in sources:
        try:
            if footage.size:
                return
        except MmvisError as error:
            faults.append(error)
    others = f" Nor can any of the other {len(faults) - 1} be read." if faults[1:] else ""
    raise MmvisError(f"{faults[0]}{others}")
