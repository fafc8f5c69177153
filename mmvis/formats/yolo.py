"""Reads YOLO's text files, of which each image has one.

A line is a class, then fractions of the image's sides, and in Ultralytics' predictions perhaps a
score and a track id.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import yaml
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.files import read_text
from mmvis.base.logs import progress
from mmvis.base.names import entries
from mmvis.formats.clips import UNSTATED, Clip, Options, Source, blaming, whole_number
from mmvis.formats.image_annotations import ImageAnnotation, Labelled, clips_of, images_in
from mmvis.formats.names import by_video, typed_name, video_name
from mmvis.formats.prompts import Prompt, box_around
from mmvis.formats.search import Search
from mmvis.masks import rle
from mmvis.video.frames import Size, require_plausible, single_frame_size

log = logging.getLogger(__name__)

CLASS_LISTS = ("classes.txt", "obj.names")
SETTINGS = "data.yaml"
_LEVELS = 3  # of folders in which the classes are looked for
_EXACT = 0.05  # pixels. No hand draws a rectangle so well.
_POSE_REACH = 0.6  # of a box's side, from its centre
_MOST_OUTSIDE = 0.5  # of a side, since CVAT lets shapes stick out


class _Settings(msgspec.Struct):
    names: list[str | int] | dict[int, str | int]
    kpt_shape: tuple[int, int] | None = None  # how many points a pose has, and numbers a point


class _Legend(NamedTuple):
    names: dict[int, str]
    pose: tuple[int, int] | None = None


class _Line(NamedTuple):
    place: str  # its file and number, for messages
    label: str
    numbers: list[float]  # all after the class


def has_a_record(text: str) -> bool:
    """Tells whether text starts as YOLO's does. Six fields without a fraction are MOTS text."""
    fraction = r"\s+-?([01]|[01]?\.\d+|\d(\.\d+)?[eE]-\d+)"
    record = rf"\s*\d+(\.0)?({fraction}){{4}}(\s|$)"
    lines = (line for line in text.splitlines()[:9] if "." in line or len(line.split()) != 6)
    return any(re.match(record, line) for line in lines)


def read_yolo(source: Source, files: Sequence[Path], options: Options) -> list[Clip]:
    """Reads a folder's files as clips, with images of their names or else with video files.

    An empty file is an image without objects. An image without a file was not labelled.
    """
    legend, images = _legend(source, options), _images(source, files, options)
    lines = dict[Path, list[_Line]]()
    for file in progress(files, f"Reading {source.path.name}", "file"):
        lines[file] = [*_lines(file, source, legend, options)]
    every = [line for of_file in lines.values() for line in of_file]
    if not legend.pose and not options.format and any(_are_poses(every, n) for n in (2, 3)):
        raise MmvisError(
            f"{source}: the lines look like boxes with poses. Put a data.yaml with their `names` "
            "and `kpt_shape` beside them. If they are polygons, add --format yolo, or with scores "
            "--format yolo-scores."
        )
    scored = _has_scores(source, every, legend, options)
    if empty := [line.place for line in every if len(line.numbers) < 4]:
        log.warning("These lines have a class and no outline: %s.", listing(empty, 3))

    clips = []
    for video, sizes in _sizes(source, files, images, options).items():
        annotations = []
        for file, size in sizes.items():
            shapes = [_shape(line, size, legend, scored) for line in lines[file]]
            annotations.append(ImageAnnotation(file, images.get(file.stem), size, shapes))
        clips += clips_of(source, annotations, options, [*legend.names.values()], video)
    for instance in (instance for clip in clips for instance in clip.instances.values()):
        instance.model_labelled = scored
    return clips


def _sizes(
    source: Source, files: Sequence[Path], images: dict[str, Path], options: Options
) -> dict[str | None, dict[Path, Size]]:
    """Returns the size of each file's frame, by the name of its video file, or None for images."""
    if not images:
        search, found = Search(options.frames), dict[str | None, dict[Path, Size]]()
        videos = by_video([file.stem for file in files])
        for prefix, positions in videos.items():
            clip = Clip(prefix or video_name(source.path), source, UNSTATED, [])
            footage = search.find(clip, alone=len(videos) == 1)
            found[clip.name] = {files[at]: footage.size for at in positions}
        return found
    sizes = {}
    for file in files:
        if not (image := images.get(file.stem)):
            missing = f"{source.shown(file)} has no image of its name."
            if not options.skip_missing:
                raise MmvisError(f"{missing} If that is really gone, add --skip-missing.")
            log.warning("%s Leaving it out.", missing)
        elif size := single_frame_size(image):
            require_plausible(image, size)
            sizes[file] = size
        else:
            raise MmvisError(f"Cannot decode {source.shown(image)}. Restore it.")
    if bare := len(images) - len(sizes):
        log.warning(
            "%s: leaving out %s no file. If they show no object, give each an empty one.",
            source,
            counted(bare, "image that has", "images that have"),
        )
    return {None: sizes}


def _images(source: Source, files: Sequence[Path], options: Options) -> dict[str, Path]:
    """Returns the labels' images by name, or none if no file has one.

    They lie beside the labels, or where the path has `images` for the last `labels`.
    """
    parts = source.path.absolute().parts
    at = max((at for at, part in enumerate(parts) if part.casefold() == "labels"), default=-1)
    below = Path(*parts[at + 1 :]) if at >= 0 else Path()
    folders = [source.path, *([Path(*parts[:at], "images", below)] if at >= 0 else [])]
    for folder in [options.frames / below, options.frames] if options.frames else folders:
        if (images := images_in(folder)).keys() & {file.stem for file in files}:
            return images
    return {}


def _legend(source: Source, options: Options) -> _Legend:
    """Returns the classes that --classes or the nearest list gives. data.yaml goes first."""
    found = dict[Path, _Legend]()
    for folder in [source.path.absolute(), *source.path.absolute().parents][:_LEVELS]:
        for file in entries(folder):
            if file.suffix.lower() in (".yaml", ".yml") and (read := _read_settings(file, source)):
                found[file] = read
            elif file.name in CLASS_LISTS:
                names = map(typed_name, read_text(file).strip().splitlines())
                found[file] = _Legend(dict(enumerate(names)))
        if found:
            break
    legends = [found[folder / SETTINGS]] if folder / SETTINGS in found else [*found.values()]
    if options.classes:
        pose = next((legend.pose for legend in legends if legend.pose), None)
        return _Legend(dict(enumerate(options.classes)), pose)
    if legends and all(legend.names == legends[0].names for legend in legends):
        return max(legends, key=lambda legend: bool(legend.pose))
    cause = "no data.yaml or classes.txt that names its classes"
    if legends:
        cause = f"several lists of classes: {listing(map(source.shown, found))}"
    raise MmvisError(
        f"{source} has {cause}. Give --classes one name for all objects, or one for each of the "
        "classes 0, 1, …"
    )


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


def _lines(file: Path, source: Source, legend: _Legend, options: Options) -> Iterator[_Line]:
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if not (fields := line.split()) or fields[0].startswith("#"):
            continue
        with blaming(place := f"{source.shown(file)}, line {number}"):
            label = whole_number(fields[0], "the class")
            if not (name := legend.names.get(0 if len(options.classes) == 1 else label)):
                raise ValueError(f"class {label} has no name")
            yield _Line(place, name, [*map(float, fields[1:])])


def _are_poses(lines: list[_Line], each: int) -> bool:
    """Tells whether the lines are boxes around points of `each` numbers, and not polygons.

    In a polygon, the second pair would be a corner like the others, and so lie in that box too.
    """
    apart = False
    for numbers in (np.array(line.numbers) for line in lines if len(line.numbers) >= 6 + each):
        centre, sides, rest = numbers[:2], numbers[2:4], numbers[4:-2]  # less a score and an id
        points = rest[: len(rest) // each * each].reshape(-1, each)
        seen = points[points[:, 2] > 0.5 if each == 3 else points.any(1), :2]
        if (abs(seen - centre) > _POSE_REACH * sides).any():
            return False
        apart |= bool(len(seen) and (abs(sides - centre) > sides).any())
    return apart


def _has_scores(source: Source, lines: list[_Line], legend: _Legend, options: Options) -> bool:
    """Tells whether the lines end as Ultralytics' predictions may: in a score, and then an id.

    The two look like a polygon's last corner, so the whole folder decides.
    """
    if options.format in ("yolo", "yolo-scores"):
        return options.format == "yolo-scores"
    tails = [line.numbers[_pose_length(legend) or 4 :] for line in lines]
    if legend.pose:
        return any(len(tail) == 2 or (tail and not tail[0].is_integer()) for tail in tails)
    if any(len(tail) % 2 and not tail[-1].is_integer() for tail in tails):
        return True
    paired = [tail for tail in tails if tail and len(tail) % 2 == 0]
    if not paired or not all(x[-1].is_integer() and x[-1] >= 1 and 0 < x[-2] <= 1 for x in paired):
        return False
    # An id of 1 may be a corner on the lower edge, but no outline is a triangle.
    if any(tail[-1] > 1 for tail in paired) or all(len(x) == 2 and x[0] < 1 for x in paired):
        return True
    raise MmvisError(
        f"{source}: every outline ends in a fraction and 1. Add --format yolo-scores if those are "
        "a score and a track id, or --format yolo if they are a corner on the image's lower edge."
    )


def _pose_length(legend: _Legend) -> int:
    """Returns how many numbers a box with a pose has, or 0 if the lines have no poses."""
    return 4 + legend.pose[0] * legend.pose[1] if legend.pose else 0


def _shape(line: _Line, size: Size, legend: _Legend, scored: bool) -> Labelled:
    """Returns a line's shape, with the track id that may follow it and its score."""
    numbers = line.numbers
    extra = len(numbers) % 2 or 2 * scored
    if len(numbers) < 4 or (scored and not legend.pose and len(numbers) - extra < 4):
        return Labelled(line.label, 0, rle.EMPTY)
    end = _pose_length(legend) or len(numbers) - extra
    others = "Other lines end in a score, so all must. " if scored else ""
    with blaming(line.place, f"{others}Correct or remove it."):
        ids = numbers[end + scored :]
        if len(ids) > 1 or len(numbers) < end + scored:
            raise ValueError("it has too few or too many numbers")
        track = whole_number(str(ids[0]), "the track id at its end") if ids else None
        return Labelled(line.label, track, _outline(numbers[:end], size, legend))


def _outline(numbers: list[float], size: Size, legend: _Legend) -> rle.Boundaries | Prompt:
    """Returns the prompt of a box, with or without a pose, or else the mask of a polygon."""
    each = legend.pose[1] if legend.pose else 2
    pose = np.reshape(numbers[4:] if legend.pose else [], (-1, each))
    pairs = np.reshape(numbers[:4] if legend.pose else numbers, (-1, 2))
    if not (abs(pairs - 0.5) <= 0.5 + _MOST_OUTSIDE).all() or not np.isfinite(pose).all():
        raise ValueError("its coordinates are not fractions of the image's width and height")
    if _is_a_turned_box(pairs * size):
        return Prompt(box_around((pairs * size).tolist()))
    if len(pairs) > 2:
        return rle.from_polygons([(pairs * size).ravel().tolist()], *size[::-1])
    centre, sides = pairs * size
    x1, y1, x2, y2 = np.concatenate([centre - sides / 2, centre + sides / 2]).tolist()
    visible = pose[pose[:, 2] == 2] if each == 3 else pose[pose.any(1)]
    return Prompt((x1, y1, x2, y2), tuple(map(tuple, (visible[:, :2] * size).tolist())))


def _is_a_turned_box(corners: NDArray[np.float64]) -> bool:
    """Tells whether a polygon is a rectangle at an angle, as an oriented box is stored."""
    if len(corners) != 4:
        return False
    first, second, third, fourth = corners.view(np.complex128).ravel()
    side, diagonals = second - first, (third - first, fourth - second)
    errors = abs(first + third - second - fourth), abs(abs(diagonals[0]) - abs(diagonals[1]))
    return bool(max(errors) < _EXACT < min(abs(side.real), abs(side.imag)))
