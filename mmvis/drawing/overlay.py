"""Draws tracked objects over frames. Images are BGR uint8."""

import colorsys
import operator
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvis.base.files import write_bytes
from mmvis.drawing.tags import Box, TagPlacer
from mmvis.masks import rle
from mmvis.masks.volumes import Patch, Volume
from mmvis.structures.detections import FrameDetections
from mmvis.structures.video_tracks import measure_masks

Image = NDArray[np.uint8]

LUMA = (0.114, 0.587, 0.299)  # of B, G and R
SHEET_HEIGHT = 192  # of a row's frames
_TITLE_HEIGHT = 18
_GOLDEN_RATIO = 0.618034  # Stepping the hue by this keeps any few tracks far apart.
_LEAST_TEXT = 0.4
_OPACITY = 0.5
_SHIFT = 4  # bits of a coordinate that are a fraction
_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


class Mark(NamedTuple):
    """Describes how one tracked object is drawn in one frame."""

    track: int
    text: str
    box: Sequence[float]
    mask: rle.Boundaries | rle.Rle | None
    brief: str | None = None  # where the text finds no room; by default the track's number
    centre: Sequence[float] | None = None  # for its trail; by default that of the box
    trail: Sequence[NDArray[np.float64]] = ()  # lines of points


class Style(NamedTuple):
    """Chooses what is drawn of each object."""

    outlines: bool = False  # of the masks, in place of tints and boxes
    ids: bool = False  # Tags have the numbers alone.
    trails: int = 0  # frames


PLAIN = Style()


@lru_cache(maxsize=1024)
def track_colour(track: int) -> tuple[int, ...]:
    """Returns a track's colour, which is the same in every frame, video and plot."""
    return tuple(int(255 * x) for x in colorsys.hsv_to_rgb(track * _GOLDEN_RATIO % 1, 0.85, 1))


def caption_of(frame: int, time: float | None) -> str:
    """Returns the text that names a frame by its number and, if known, its time."""
    if time is None:
        return f"frame {frame}"
    minutes, hundredths = divmod(round(time * 100), 6000)
    clock = f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else str(minutes)
    return f"frame {frame}  {clock}:{hundredths / 100:05.2f}"


def marks_of(
    found: FrameDetections, names: Sequence[str], with_centres: bool = False
) -> list[Mark]:
    """Describes a linked frame's objects for `draw`. `names` are those of their classes.

    They are ordered by track, so that their tags keep their places from frame to frame.
    """
    boxes = found.boxes.tolist()
    masks: Sequence[rle.Rle | None] = [*found.masks] or [None] * len(names)
    marks = [
        Mark(track, f"{name} {track}", box, mask)
        for track, name, box, mask in zip(found.track_ids(), names, boxes, masks, strict=True)
    ]
    if with_centres and found.masks:
        shapes = measure_masks([mask["counts"] for mask in found.masks], found.masks[0]["size"])
        for row, (x, y, area, _) in enumerate(shapes.tolist()):
            marks[row] = marks[row]._replace(centre=(x, y) if area else None)
    return sorted(marks, key=lambda mark: mark.track)


def draw(
    frame: Image,
    marks: Sequence[Mark],
    shown_height: int | None = None,
    style: Style = PLAIN,
    caption: str = "",
) -> Image:
    """Returns a copy of the frame with the marks and the caption drawn on it.

    The text is legible at the frame's size, or once that is scaled to `shown_height`.
    """
    image = frame.copy()
    size = max(_LEAST_TEXT * len(image) / (shown_height or len(image)), min(image.shape[:2]) / 900)
    line = max(1, round(2 * size))
    taken = [_caption(image, caption, size)] if caption else []
    for mark in (mark for mark in marks if mark.trail):
        points = [((x - 0.5) * 2**_SHIFT).round().astype(np.int32) for x in mark.trail]
        cv2.polylines(image, points, False, track_colour(mark.track), line, cv2.LINE_AA, _SHIFT)
    boxes = [_around(mark.box, line) for mark in marks]
    patches = _patches([mark.mask for mark in marks], *image.shape[:2])
    for mark, patch, (x1, y1, x2, y2) in zip(marks, patches, boxes, strict=True):
        colour, inset = track_colour(mark.track), line // 2
        if mark.mask is not None and style.outlines:
            _outline(image, patch, colour, line)
            continue
        _tint(image, patch, colour)
        corners = (x1 + inset, y1 + inset), (x2 - 1 - inset, y2 - 1 - inset)
        cv2.rectangle(image, *corners, colour, line)
    placer = TagPlacer([*boxes, *taken], (image.shape[1], image.shape[0]))
    for mark, box in zip(marks, boxes, strict=True):
        brief = mark.brief or str(mark.track)
        texts = [brief] if style.ids else [mark.text, brief]
        tags = [_tag(text, track_colour(mark.track), size, line) for text in texts]
        choice, (x1, y1, x2, y2) = placer.place(box, [tag.shape[1::-1] for tag in tags])
        image[y1:y2, x1:x2] = tags[choice][: len(image) - y1, : image.shape[1] - x1]
    return image


def _caption(image: Image, text: str, size: float) -> Box:
    """Draws text in the top left corner, on a translucent shade, and returns its box."""
    size, line, width, height, below = _fit_caption(text.translate(_AS_ZEROS), size, image.shape[1])
    shade = image[: height + below + line, : width + 4 * line]
    shade >>= 1
    cv2.putText(image, text, (2 * line, height + line), _FONT, size, (255,) * 3, line, cv2.LINE_AA)
    return 0, 0, width + 4 * line, height + below + line


@lru_cache(maxsize=64)
def _fit_caption(text: str, size: float, room: int) -> tuple[float, int, int, int, int]:
    """Returns a caption's font size, line width, width, height and depth below the baseline."""
    size *= min(1, 0.9 * room / cv2.getTextSize(text, _FONT, size, 1)[0][0])
    line = max(1, round(1.5 * size))
    (width, height), below = cv2.getTextSize(text, _FONT, size, line)
    return size, line, width, height, below


def _around(box: Sequence[float], margin: int) -> Box:
    """Widens a box, since a line drawn on a small object's own box would hide the object."""
    x1, y1, x2, y2 = (round(value) for value in box)
    return x1 - margin, y1 - margin, x2 + margin, y2 + margin


@lru_cache(maxsize=256)
def _tag(text: str, colour: tuple[int, ...], size: float, line: int) -> Image:
    (width, height), below = cv2.getTextSize(printed := _printable(text), _FONT, size, line)
    tag = np.full((height + below, width, 3), colour, np.uint8)
    ink = (0 if sum(map(operator.mul, colour, LUMA)) > 120 else 255,) * 3
    if tag.size:
        cv2.putText(tag, printed, (0, height), _FONT, size, ink, line, cv2.LINE_AA)
    return tag


def _tint(image: Image, patch: Patch | None, colour: tuple[int, ...]) -> None:
    if patch:
        part = image[patch.y : patch.y + patch.height, patch.x : patch.x + patch.width]
        cv2.copyTo(cv2.transform(part, _blend(colour)), cv2.transpose(patch.columns()), part)


@lru_cache(maxsize=1024)
def _blend(colour: tuple[int, ...]) -> NDArray[np.float64]:
    return np.column_stack([np.eye(3) * (1 - _OPACITY), np.multiply(colour, _OPACITY)])


def outline_mask(image: Image, mask: rle.Boundaries, colour: tuple[int, ...], line: int) -> None:
    """Draws a line just outside a mask, so that all of the object stays in sight."""
    _outline(image, _patches([mask], *image.shape[:2])[0], colour, line)


def _outline(image: Image, patch: Patch | None, colour: tuple[int, ...], line: int) -> None:
    if patch:
        x, y = patch.x - line, patch.y - line
        inside = cv2.transpose(np.pad(patch.columns(), line))
        inside = inside[max(-y, 0) : len(image) - y, max(-x, 0) : image.shape[1] - x]
        part = image[max(y, 0) :, max(x, 0) :][: len(inside), : inside.shape[1]]
        pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * line + 1,) * 2)
        part[cv2.dilate(inside, pen) > inside] = colour


def _patches(
    masks: Sequence[rle.Boundaries | rle.Rle | None], height: int, width: int
) -> list[Patch | None]:
    """Returns each mask as a patch, or None. It takes as few NumPy calls for all as for one."""
    if masks and len(texts := [x["counts"] for x in masks if isinstance(x, dict)]) == len(masks):
        return Volume.decode(texts, height, width).patches()
    boundaries = [
        rle.EMPTY if x is None else rle.decode(x) if isinstance(x, dict) else x for x in masks
    ]
    return Volume.join(boundaries, height, width).patches()


def strip(images: Sequence[Image], title: str) -> Image:
    """Returns one row of a contact sheet: the images side by side, under a title."""

    def cell(image: Image) -> NDArray[np.generic]:
        size = max(round(image.shape[1] * SHEET_HEIGHT / image.shape[0]), 1), SHEET_HEIGHT
        scaled = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return np.pad(scaled, ((_TITLE_HEIGHT, 1), (1, 1), (0, 0)))

    row = np.hstack([cell(image) for image in images]).astype(np.uint8)
    cv2.putText(row, _printable(title), (2, 13), _FONT, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
    return row


def stack(strips: Sequence[Image]) -> Image:
    """Returns a contact sheet with these rows, one below the other."""
    widest = max(row.shape[1] for row in strips)
    return np.vstack([np.pad(row, ((0, 0), (0, widest - row.shape[1]), (0, 0))) for row in strips])


def _printable(text: str) -> str:
    """Returns text that OpenCV can draw. Version 4 has only ASCII, so there accents are dropped."""
    if cv2.__version__.startswith("4"):
        text = "".join(
            c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)
        )
    return "".join(letter if letter.isprintable() else " " for letter in text[:100])


def save_image(path: Path, image: Image) -> None:
    """Writes an image in the format that the path's suffix names."""
    write_bytes(path, encode_image(path.suffix, image))


def encode_image(suffix: str, image: Image, quality: int = 95) -> bytes:
    """Returns the content of an image file with this suffix. `quality` is that of a JPEG."""
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, image, settings)[1].tobytes()
