"""Reads the JSON files of labelme and X-AnyLabeling, of which each image has one."""

import base64
import io
import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from mmvis.base import limits
from mmvis.base.files import parse_json, read_utf8
from mmvis.base.logs import progress
from mmvis.formats.clips import Clip, Options, Shape, Source, blaming
from mmvis.formats.image_annotations import ImageAnnotation, Labelled, clips_of, images_in
from mmvis.formats.names import typed_name
from mmvis.formats.outlines import ellipse, placed
from mmvis.formats.prompts import Point, Prompt, box_around
from mmvis.masks import rle
from mmvis.video.frames import Size, peek_size

_BOXES = ("rectangle", "rotation", "oriented_rectangle")
_LINES = ("line", "linestrip", "cuboid")
_IGNORE, _BACKGROUND = "__ignore__", "_background_"


class _Shape(msgspec.Struct):
    label: str | int
    points: list[Point]
    shape_type: str | None = None  # Early versions had only polygons.
    group_id: int | str | None = None
    mask: str | None = None  # a PNG of what lies between its two points, in Base64


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str
    image_width: int | None = None
    image_height: int | None = None


def read_labelme(source: Source, files: Sequence[Path], options: Options) -> list[Clip]:
    """Reads a folder's files as clips. An image that has no file was not labelled."""
    annotations = []
    for file in progress(files, f"Reading {source.path.name}", "file"):
        annotations.append(_annotation(file, source.shown(file), options))
    return clips_of(source, annotations, options)


def _annotation(file: Path, shown: str, options: Options) -> ImageAnnotation:
    content = parse_json(read_utf8(file), _File, shown)
    image = _image(file, content.image_path, options.frames)
    size = content.image_width or 0, content.image_height or 0
    if image and min(size) <= 0:
        size = peek_size(image) or size
    # The points of a pose are labelled by body part, and share a group with their object.
    owners = {s.group_id: s.label for s in content.shapes if s.shape_type != "point"}
    with blaming(shown):
        limits.require_frame_size(*size)
    shapes = []
    for number, shape in enumerate(content.shapes, 1):
        with blaming(f"{shown}, shape {number}"):
            label, group = shape.label, shape.group_id
            if shape.shape_type == "point" and group is not None:
                label = owners.get(group) or next(iter(options.classes), label)
            if not (name := typed_name(label)):
                raise ValueError("it has no label")
            id_ = None if group in (None, "") else str(group).removesuffix(".0")
            outline = None if name == _BACKGROUND else _outline(shape, size)
            shapes.append(Labelled(None if name == _IGNORE else name, id_, outline))
    return ImageAnnotation(file, image, size, shapes)


def _image(file: Path, stated: str, chosen: Path | None) -> Path | None:
    """Returns the image of the file's own name, as labelme pairs them, or else the stated one.

    The stated path no longer holds in a file that was copied, moved or renamed.
    """
    path = Path(stated.replace("\\", "/").replace("\0", ""))
    folders = [chosen] if chosen else [file.parent, file.parent / path.parent]
    if not chosen and path.stem == file.stem and (file.parent / path).is_file():
        return file.parent / path
    found = (images_in(folder).get(stem) for stem in (file.stem, path.stem) for folder in folders)
    return next(filter(None, found), None)


def _outline(shape: _Shape, size: Size) -> Shape:
    kind, points = shape.shape_type or "polygon", shape.points
    if not np.isfinite(points).all():
        raise ValueError("a coordinate is not a finite number")
    if kind in ("polygon", "quadrilateral"):
        return rle.from_polygons([[x for point in points for x in point]], *size[::-1])
    if kind in (*_BOXES, "circle", "mask") and len(points) < 2:
        raise ValueError(f"a {kind} needs two points")
    if kind in _BOXES:
        return Prompt(box_around(points))
    if kind == "circle":
        radius = math.dist(*points[:2])
        return ellipse(points[0], (radius, radius), 0, size)
    if kind == "mask":
        return placed(_bitmap(shape.mask or ""), round(points[0][0]), round(points[0][1]), size)
    if kind not in ("point", *_LINES):
        raise ValueError(f"its shape_type {kind!r} is not known")
    return Prompt(points=tuple(points)) if kind == "point" and points else None


def _bitmap(text: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            limits.require_frame_size(*image.size)
            return np.asarray(image.convert("L")) > 0
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("its mask is not a PNG in Base64") from None
