"""YOLO: a text file for each image. A line is a class and then fractions of the image's sides."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import yaml

from mmvis.base.errors import MmvisError, counted
from mmvis.base.files import read_text
from mmvis.base.logs import progress_bar
from mmvis.base.names import entries
from mmvis.labels.converters.clips import Clip, Options, Source, typed_name, whole_number
from mmvis.labels.converters.sheets import Shape, Sheet, clips_of, images_in
from mmvis.labels.prompts import Prompt
from mmvis.masks import rle
from mmvis.video.frames import Size, require_plausible, single_frame_size

log = logging.getLogger(__name__)

CLASS_LISTS = ("classes.txt", "obj.names")
_LEVELS = 3  # of folders in which the classes are looked for
_MOST_OUTSIDE = 0.5  # of a side, since CVAT lets shapes stick out


class _Settings(msgspec.Struct):
    names: list[str | int] | dict[int, str | int]
    kpt_shape: tuple[int, int] | None = None  # how many points a pose has, and numbers a point


class _Legend(NamedTuple):
    names: dict[int, str]
    pose: tuple[int, int] | None = None


def has_a_record(text: str) -> bool:
    """Six fields without a fraction are MOTS text."""
    fraction = r"\s+-?([01]|[01]?\.\d+|\d(\.\d+)?[eE]-\d+)"
    record = rf"\s*\d+(\.0)?({fraction}){{4}}(\s|$)"
    lines = (line for line in text.splitlines()[:9] if "." in line or len(line.split()) != 6)
    return any(re.match(record, line) for line in lines)


def read_yolo(source: Source, files: Sequence[Path], options: Options) -> list[Clip]:
    """An empty file is an image without objects. An image without a file was not labelled."""
    legend, images, sheets = _legend(source, options), _images(source, files, options), []
    with progress_bar(f"Reading {source.path.name}", len(files), "file") as bar:
        for file in files:
            bar.update()
            if not (image := images.get(file.stem)):
                missing = f"{source.shown(file)} has no image of its name."
                if not options.skip_missing:
                    raise MmvisError(f"{missing} If that is really gone, add --skip-missing.")
                log.warning("%s Leaving it out.", missing)
            elif size := single_frame_size(image):
                require_plausible(image, size)
                shapes = _shapes(file, source, size, legend, options)
                sheets.append(Sheet(file, image, size, shapes))
            else:
                raise MmvisError(f"Cannot decode {source.shown(image)}. Restore it.")
    if bare := len(images) - len(sheets):
        log.warning(
            "%s: leaving out %s no file. If they show no object, give each an empty one.",
            source,
            counted(bare, "image that has", "images that have"),
        )
    return clips_of(source, sheets, options, [*legend.names.values()])


def _images(source: Source, files: Sequence[Path], options: Options) -> dict[str, Path]:
    """They lie beside the labels, or where the path has `images` for the last `labels`."""
    parts = source.path.absolute().parts
    at = max((at for at, part in enumerate(parts) if part.casefold() == "labels"), default=-1)
    below = Path(*parts[at + 1 :]) if at >= 0 else Path()
    folders = [source.path, *([Path(*parts[:at], "images", below)] if at >= 0 else [])]
    for folder in [options.frames / below, options.frames] if options.frames else folders:
        if (images := images_in(folder)).keys() & {file.stem for file in files}:
            return images
    raise MmvisError(
        f"{source}: found no image named as one of its files. Name their folder with --frames."
    )


def _legend(source: Source, options: Options) -> _Legend:
    found = None
    for folder in [source.path.absolute(), *source.path.absolute().parents][:_LEVELS]:
        for file in entries(folder):
            if file.suffix.lower() in (".yaml", ".yml"):
                found = found or _read_settings(file, source)
            elif file.name in CLASS_LISTS and not found:
                names = map(typed_name, read_text(file).strip().splitlines())
                found = _Legend(dict(enumerate(names)))
    if options.classes:
        return _Legend(dict(enumerate(options.classes)), found.pose if found else None)
    if not found:
        raise MmvisError(
            f"{source} has no data.yaml or classes.txt that names its classes. Give --classes one "
            "name for all objects, or one for each of the classes 0, 1, …"
        )
    return found


def _read_settings(file: Path, source: Source) -> _Legend | None:
    if not re.search(r"(^|\r)names\s*:", text := read_text(file), re.M):
        return None
    try:  # This loader leaves a class named "no" a word.
        settings = msgspec.convert(yaml.load(text, yaml.BaseLoader), _Settings, strict=False)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        cause = re.sub(r'\s*in "<unicode string>"(.*):\n.*\n.*|\n', r"\1 ", str(error)).strip()
        raise MmvisError(f"{source.shown(file)}: {cause}. Correct it.") from None
    names = settings.names if isinstance(settings.names, dict) else dict(enumerate(settings.names))
    return _Legend({number: typed_name(name) for number, name in names.items()}, settings.kpt_shape)


def _shapes(
    file: Path, source: Source, size: Size, legend: _Legend, options: Options
) -> list[Shape]:
    shapes = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if not (fields := line.split()) or fields[0].startswith("#"):
            continue
        try:
            label = whole_number(fields[0], "the class")
            if not (name := legend.names.get(0 if len(options.classes) == 1 else label)):
                raise ValueError(f"class {label} has no name")
            extra = len(fields) % 2 == 0
            if legend.pose:
                extra = len(fields) == 6 + legend.pose[0] * legend.pose[1]
            track = whole_number(fields.pop(), "the track id at its end") if extra else None
            shapes.append(Shape(name, track, _outline([*map(float, fields[1:])], size, legend)))
        except ValueError as error:
            raise MmvisError(
                f"{source.shown(file)}, line {number}: {error}. Correct or remove it."
            ) from None
    return shapes


def _outline(numbers: list[float], size: Size, legend: _Legend) -> rle.Boundaries | Prompt:
    """A box by its centre and its sides, with or without a pose; or else a polygon."""
    count, each = legend.pose or (0, 2)
    if len(numbers) < 4 or (legend.pose and len(numbers) != 4 + count * each):
        raise ValueError("it has too few or too many numbers")
    pose = np.reshape(numbers[4:] if legend.pose else [], (-1, each))
    pairs = np.reshape(numbers[:4] if legend.pose else numbers, (-1, 2))
    if not (abs(pairs - 0.5) <= 0.5 + _MOST_OUTSIDE).all() or not np.isfinite(pose).all():
        raise ValueError("its coordinates are not fractions of the image's width and height")
    if len(pairs) > 2:
        return rle.from_polygons([(pairs * size).ravel().tolist()], *size[::-1])
    centre, sides = pairs * size
    x1, y1, x2, y2 = np.concatenate([centre - sides / 2, centre + sides / 2]).tolist()
    visible = pose[pose[:, 2] == 2] if each == 3 else pose[pose.any(1)]
    return Prompt((x1, y1, x2, y2), tuple(map(tuple, (visible[:, :2] * size).tolist())))
