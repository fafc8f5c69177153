"""Reads and writes id maps, whose values are object ids, as in DAVIS, YouTube-VOS and SAM 2."""

import io
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from PIL import Image

from mmvis.base.errors import MmvisError
from mmvis.base.files import read_json, write_bytes, write_json
from mmvis.base.logs import progress
from mmvis.base.names import as_text, in_frame_order
from mmvis.drawing.overlay import track_colour
from mmvis.formats.clips import UNSTATED, Clip, Options, Source, TrackMask
from mmvis.formats.id_maps import CROWD, Flattener
from mmvis.formats.names import pattern_of, video_name
from mmvis.masks import rle
from mmvis.video.frames import VOID, Size, open_image, require_plausible, require_size

log = logging.getLogger(__name__)

_MOST_GREYS = 100  # With white among them, more values than this are a soft edge, not objects.
_HIGHEST_COUNTED = 63
META = "meta.json"
PALETTE = [0, 0, 0, *(value for track in range(1, VOID) for value in track_colour(track)[::-1])]
_META_LEVELS = 4


class IdMap(NamedTuple):
    """Holds the mask of each value of one PNG or TIFF."""

    file: Path
    size: Size
    masks: dict[int, rle.Boundaries]
    mode: str  # Pillow's


class _Object(msgspec.Struct):
    category: str


class _Video(msgspec.Struct):
    objects: dict[int, _Object] = {}


class _Meta(msgspec.Struct):
    videos: dict[str, _Video] = {}


def read_id_maps(files: Sequence[Path], one_size: bool = True) -> Iterator[IdMap]:
    """Yields each file's id map, and refuses one that is a photograph or in colour."""
    size = None
    for file in progress(files, f"Reading {files[0].parent.name}", "mask"):
        yield (id_map := _read_id_map(file, size))
        size = id_map.size if one_size else None


def _read_id_map(file: Path, size: Size | None) -> IdMap:
    try:
        with open_image(file) as image:
            require_plausible(file, image.size)
            require_size(file, image.size, size or image.size)
            if getattr(image, "is_animated", False):
                raise MmvisError(f"{file} is a stack or an animation. Save each mask as a file.")
            ids, mode, size = np.asarray(image), image.mode, image.size
    except (OSError, ValueError, SyntaxError):
        raise MmvisError(f"Cannot decode {file}. Restore it, or remove it.") from None
    if ids.ndim == 3:
        if mode.startswith("RGB") and (ids[..., :3] != ids[..., :1]).any():
            raise MmvisError(
                f"{file} is in colour, which has lost its object ids. Give the palette or grey "
                "PNGs that your tool wrote. If it is a frame, name its folder with --frames."
            )
        ids = ids[..., 0] * (ids[..., -1] > 0)  # What is transparent is no object.
    high_depth = ids.itemsize > 1
    if high_depth and not ((ids >= 0) & (ids < 2**31) & (ids == np.floor(ids))).all():
        raise _soft(file)
    # In a photograph, most pixels differ from the next.
    doubtful = (ids[1:] != ids[:-1]).sum() > ids.size / 2 if high_depth else ids.max() == VOID
    if mode != "P" and doubtful and len(np.unique(ids)) > _MOST_GREYS:
        raise _soft(file)
    return IdMap(file, size, rle.from_ids(ids.astype(np.int32) if high_depth else ids), mode)


def read_mask_folder(source: Source, files: Sequence[Path], options: Options) -> Clip:
    """Reads a folder of id maps as a clip. A frame that has no file was not labelled."""
    folder = source.path
    names, whites = ClassNames(folder, options), dict[str, rle.Boundaries]()
    areas, palette = Counter[int](), False
    clip = Clip(video_name(folder), source, UNSTATED, stems(files), [*options.classes])
    clip.pictures = options.pictures or len({pattern_of(file.stem) for file in files}) > 1
    for file, size, masks, mode in read_id_maps(files, one_size=not clip.pictures):
        clip.size = clip.sizes[file.stem] = size
        palette |= mode == "P"
        areas.update({value: rle.area(mask) for value, mask in masks.items()})
        if VOID in masks and not mode.startswith(("I", "F")):
            whites[file.stem] = masks.pop(VOID)
        for value, mask in masks.items():
            clip.add(value, names.of(value), file.stem, mask, value)
    if whites and _white_is_an_object(folder, areas, palette):
        for frame, mask in whites.items():
            name = names.of(VOID if clip.instances.keys() - {VOID} else 1)
            clip.add(VOID, name, frame, mask, VOID)
    else:
        for frame, mask in whites.items():
            clip.ignore(frame, mask)
    return clip


def _white_is_an_object(folder: Path, areas: Counter[int], palette: bool) -> bool:
    """Tells whether 255 is an object. Beside ids from 1, and in a palette, it is void."""
    white = areas.pop(VOID)
    if palette and not areas:
        raise MmvisError(
            f"{folder} has only 255, which is void in palette files. Save them as grey."
        )
    if palette or (min(areas, default=VOID) == 1 and max(areas) <= _HIGHEST_COUNTED):
        if white > areas.total():
            log.warning("%s: 255 covers more than all objects, but is taken as void.", folder)
        return False
    if len(areas) > 1 and white > areas.total():
        raise _soft(folder)
    return True


def _soft(path: Path) -> MmvisError:
    return MmvisError(
        f"{path} has soft edges or is a photograph, so its values are no object ids. Give masks "
        "with one value an object. If it holds frames, name their folder with --frames."
    )


def read_object_folders(source: Source, objects: dict[Path, list[Path]], options: Options) -> Clip:
    """Reads a clip that has a folder for each object, from 000, as SAM 2 can write."""
    names, files = ClassNames(source.path, options), [*chain(*objects.values())]
    clip = Clip(video_name(source.path), source, UNSTATED, stems(files), [*options.classes])
    positions = {folder: position for position, folder in enumerate(objects, 1)}
    for file, size, masks, _ in read_id_maps(files):
        clip.size, number = size, int(file.parent.name)
        for mask in masks.values():
            name = names.of(number, positions[file.parent])
            clip.add(file.parent.name, name, file.stem, mask, number)
    return clip


class ClassNames:
    """Names the classes of a video's objects, from --classes or else the nearest meta.json."""

    def __init__(self, folder: Path, options: Options) -> None:
        self.folder, self.given, self.listed = folder, options.classes, dict[int, _Object]()
        above = [folder.absolute(), *folder.absolute().parents][:_META_LEVELS]
        file = next((place / META for place in above if (place / META).is_file()), None)
        if file and not self.given:
            self.listed = (
                _read_meta(file, file.stat().st_mtime_ns).get(video_name(folder), _Video()).objects
            )

    def of(self, id_: int, position: int | None = None) -> str:
        """Returns an object's class. In --classes, `position` counts in place of the id."""
        place = 1 if len(self.given) == 1 else position or id_
        if 1 <= place <= len(self.given):
            return self.given[place - 1]
        if id_ in self.listed:
            return self.listed[id_].category
        raise MmvisError(
            f"{self.folder}: object {id_} has no class, as these files hold none. Add --classes "
            "NAME for all objects, or one name for each of the ids 1, 2, …"
        )


@lru_cache(maxsize=1)
def _read_meta(file: Path, modified: int) -> dict[str, _Video]:
    """Reads a meta.json once, since it may serve thousands of videos."""
    return read_json(file, _Meta).videos


def stems(files: Sequence[Path]) -> list[str]:
    """Returns the files' names without their suffixes, in frame order."""
    return in_frame_order(dict.fromkeys(file.stem for file in files))


def write_pngs(
    folder: Path, frames: Iterable[tuple[str, Sequence[TrackMask]]], size: Size
) -> Flattener:
    """Writes a PNG of track ids for each frame of a video, holding one frame at a time.

    A frame gets a palette, with 255 for crowds. One with an id over 254 gets 16 bits and no crowds.

    Args:
        folder: where the files go.
        frames: each frame's name, without a suffix, and its objects.
        size: the frames' width and height.

    Returns:
        The counts of masks that lost pixels to others, and the tracks' classes for `write_meta`.
    """
    flattener = Flattener()
    for name, objects in frames:
        ids, lengths, _ = flattener.flatten(objects, size)
        if (highest := ids.max()) >= 2**16:
            raise MmvisError(f"{folder.name} has more tracks than a PNG has ids. Write it as coco.")
        if highest < VOID:
            values = np.where(ids == CROWD, VOID, ids).astype(np.uint8)
        else:
            values = ids.clip(0).astype(np.uint16)
        image = Image.fromarray(values.repeat(lengths).reshape(size).T)
        if highest < VOID:
            image.putpalette([*PALETTE, 255, 255, 255])
        image.save(content := io.BytesIO(), "png", compress_level=3)
        write_bytes(folder / f"{name}.png", content.getvalue())
    return flattener


def write_meta(folder: Path, videos: Mapping[str, Mapping[int, str]]) -> None:
    """Writes a meta.json into a folder, with the class of each video's tracks, as YouTube-VOS."""
    listed = {
        name: {"objects": {str(k): {"category": as_text(v)} for k, v in sorted(classes.items())}}
        for name, classes in videos.items()
    }
    write_json(folder / META, {"videos": listed})
