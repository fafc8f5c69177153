"""Finds the folders of mask images under a folder, and reads each."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mmvis.base.logs import progress
from mmvis.formats import cells, mots, png
from mmvis.formats.clips import Clip, Options, Source
from mmvis.formats.names import FRAME_FOLDERS, LABEL_FOLDERS, distinct_names
from mmvis.formats.search import TIFF_SUFFIXES, Search
from mmvis.video.frames import has_high_bit_depth


def mask_folders(
    root: Path, folders: dict[Path, list[Path]], options: Options
) -> dict[Path, list[Path]]:
    """Returns the mask images of each folder under `root` that has any."""
    named = options.frames.resolve() if options.frames else None
    apart = named and not root.resolve().is_relative_to(named)

    def holds_frames(folder: Path) -> bool:
        if named and apart and folder.resolve().is_relative_to(named):
            return True
        return any(part.casefold() in FRAME_FOLDERS for part in folder.relative_to(root).parts)

    def where(is_a_mask: Callable[[Path], bool]) -> dict[Path, list[Path]]:
        found = ((folder, [*filter(is_a_mask, files)]) for folder, files in folders.items())
        return {folder: masks for folder, masks in found if masks and not holds_frames(folder)}

    def is_a_tiff_of_labels(file: Path) -> bool:
        """Tells a mask by its folders' names, since most TIFFs are frames."""
        names = {part.casefold() for part in file.absolute().parts[-3:-1]}
        return file.suffix.lower() in TIFF_SUFFIXES and not names.isdisjoint(LABEL_FOLDERS)

    # A PNG with a JSON file of its name is a frame, as labelling tools keep them.
    described = {f.with_suffix("") for fs in folders.values() for f in fs if f.suffix == ".json"}
    return (
        where(cells.is_a_mask)
        or where(
            lambda file: file.suffix.lower() == ".png" and file.with_suffix("") not in described
        )
        or where(is_a_tiff_of_labels)
    )


def read_masks(root: Source, masks: dict[Path, list[Path]], options: Options) -> list[Clip]:
    """Reads folders of mask images as a clip for each video."""
    # A folder named 001 is one object of SAM 2, unless it can be a video of that name.
    numbered = [
        folder
        for folder in masks
        if re.fullmatch(r"[0-9]{3}", folder.name)
        and masks[folder][0].suffix.lower() == ".png"
        and folder.resolve().parent.name.casefold() not in LABEL_FOLDERS
    ]
    search = Search(options.frames, masks)
    objects: dict[Path, dict[Path, list[Path]]] = defaultdict(dict)
    if not any(search.called(folder.name, replace(root, path=folder)) for folder in numbered):
        for folder in numbered:
            objects[folder.parent][folder] = masks.pop(folder)

    clips = []
    for folder, files in progress(masks.items(), "Reading masks", "video"):
        is_mots = mots.PNG_FOLDER in folder.absolute().parts[-2:] and has_high_bit_depth(files[0])
        read = mots.read_mots_pngs if is_mots else png.read_mask_folder
        read = cells.read_cells if cells.is_a_mask(files[0]) else read
        clips.append(read(replace(root, path=folder), files, options))
    for folder, parts in progress(objects.items(), "Reading masks", "video"):
        clips.append(png.read_object_folders(replace(root, path=folder), parts, options))
    unplaced = {clip.source.path.absolute(): clip for clip in clips if not clip.files}
    for path, name in distinct_names(unplaced).items():
        if "/" in name:
            unplaced[Path(path)].name = name
    return clips
