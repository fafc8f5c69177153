"""Labelled videos as every reader gives them."""

import math
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError, counted
from mmvis.base.names import as_text
from mmvis.labels.prompts import Box, Prompt, Segmenter
from mmvis.masks import rle
from mmvis.video.frames import Size

# A frame as its labels name it: by a file's path, by a file's name less the suffix, or by number.
FrameKey = str | int

LABEL_FOLDERS = ("annotations", "gt", "instances", "labels", "mask", "masks")
UNSTATED = (0, 0)  # the size of a clip that takes its footage's


@dataclass(frozen=True)
class Options:
    """The flags of `mmvis convert`."""

    frames: Path | None = None
    classes: Sequence[str] = ()
    identity: str | None = None
    first_frame: int | None = None
    skip_empty: bool = False
    skip_missing: bool = False
    no_crowds: bool = False
    pictures: bool = False
    to: str | None = None  # another tool's format
    segmenter: Segmenter | None = None  # Without one, boxes and points are left out.


@dataclass(frozen=True)
class Source:
    """A label file, or a folder of masks."""

    path: Path
    archive: Path | None = None  # the zip that it came in
    unpacked: Path | None = None  # the folder that holds that zip's content

    def __str__(self) -> str:
        return self.shown(self.path)

    def shown(self, path: Path) -> str:
        """A path as the user knows it."""
        if self.archive and self.unpacked and path.is_relative_to(self.unpacked):
            path = self.archive / path.relative_to(self.unpacked)
        return as_text(path)


class LeftOut(StrEnum):
    """Why something that was read is no mask of the output."""

    NO_OUTLINE = "lines and other shapes that mark no object"
    NOT_SEGMENTED = "boxes or points, which have no mask (--segment)"
    DRAWN = "boxes or points of an object that has a mask in that frame"
    NOT_FOUND = "on frames in which the model found no mask for a box or point"
    NO_PIXEL = "without a pixel inside the frame"
    UNITED = "united with another mask of the same object in the same frame"
    VOID = "void regions (255), which became background"
    NO_CLASS = "regions to ignore in a video without objects"
    EMPTY_FRAME = "crowds on frames without an object"
    NOT_EXPORTED = "crowds or wholly hidden masks, which the format cannot hold"
    MISSING_FRAME = "on frames that the video lacks (--skip-missing)"

    def of(self, count: int) -> str:
        return counted(count, _ONE_LEFT_OUT.get(self, self), self)


_ONE_LEFT_OUT = {
    LeftOut.NO_OUTLINE: "line or other shape that marks no object",
    LeftOut.NOT_SEGMENTED: "box or point, which has no mask (--segment)",
    LeftOut.DRAWN: "box or point of an object that has a mask in that frame",
    LeftOut.VOID: "void region (255), which became background",
    LeftOut.NO_CLASS: "region to ignore in a video without objects",
    LeftOut.EMPTY_FRAME: "crowd on a frame without an object",
    LeftOut.NOT_EXPORTED: "crowd or wholly hidden mask, which the format cannot hold",
}


class Mask(NamedTuple):
    counts: str  # COCO's string
    box: tuple[int, int, int, int]
    area: int


Masks = dict[FrameKey, Mask]


@dataclass
class Instance:
    category: str
    crowd: bool
    masks: Masks = field(default_factory=dict)
    source_id: str | None = None  # what its labels call it, for pictures
    prompts: dict[FrameKey, Prompt] = field(default_factory=dict)  # These are to become masks.
    model_labelled: bool = False  # in any frame


@dataclass
class Clip:
    name: str
    source: Source
    size: Size
    frames: Sequence[FrameKey]  # the labelled ones, with or without an object, in time order
    categories: list[str] = field(default_factory=list)  # those that the file declares
    instances: dict[Hashable, Instance] = field(default_factory=dict)
    ignored: Masks = field(default_factory=dict)  # regions that were not labelled
    ignored_boxes: list[tuple[FrameKey, Box]] = field(default_factory=list)  # more, to be drawn

    pictures: bool = False  # Its frames are separate pictures, which nothing links.
    sizes: dict[FrameKey, Size] = field(default_factory=dict)  # of pictures, if not `size`

    # What the format says of the footage.
    files: dict[FrameKey, Path] = field(default_factory=dict)  # if it names the frames' files
    aliases: list[str] = field(default_factory=list)  # other names that the footage may have
    first_frame: int | None = None  # the number of a video's first frame, if that is fixed
    by_position: bool = False  # A number counts a folder's files, and is no part of their names.

    read: int = 0
    left_out: Counter[LeftOut] = field(default_factory=Counter)

    def size_of(self, frame: FrameKey) -> Size:
        return self.sizes.get(frame, self.size)

    def add(
        self,
        identity: Hashable,
        category: str,
        frame: FrameKey,
        mask: rle.Boundaries,
        source_id: object,
        crowd: bool = False,
    ) -> None:
        instance = self._instance(identity, category, source_id, crowd)
        self._put(instance.masks, frame, mask)
        if instance.masks:
            self.instances[identity] = instance

    def prompt(
        self, identity: Hashable, category: str, frame: FrameKey, prompt: Prompt, source_id: object
    ) -> None:
        if not all(math.isfinite(x) for part in (prompt.box or (), *prompt.points) for x in part):
            raise ValueError("a coordinate is not a finite number")
        instance = self.instances[identity] = self._instance(identity, category, source_id)
        if earlier := instance.prompts.get(frame):
            self.leave_out(LeftOut.UNITED)
        else:
            self.read += 1
        instance.prompts[frame] = earlier | prompt if earlier else prompt

    def answer(self, instance: Instance, frame: FrameKey, bitmap: NDArray[np.bool_]) -> None:
        """Put a model's mask in a prompt's place."""
        assert bitmap.shape == self.size_of(frame)[::-1]
        del instance.prompts[frame]
        instance.masks[frame] = self._mask(frame, rle.from_bitmap(bitmap))
        instance.model_labelled = True

    def frames_with_objects(self) -> set[FrameKey]:
        objects = (instance for instance in self.instances.values() if not instance.crowd)
        return {frame for instance in objects for frame in (*instance.masks, *instance.prompts)}

    def ignore(self, frame: FrameKey, region: rle.Boundaries) -> None:
        self._put(self.ignored, frame, region)

    def leave_out(self, reason: LeftOut, count: int = 1) -> None:
        self.read += count
        self.left_out[reason] += count

    def keep(self, frames: Sequence[FrameKey], reason: LeftOut) -> None:
        """Leave out all other frames, with their masks."""
        self.frames, kept = frames, set(frames)
        labels = [part for one in self.instances.values() for part in (one.masks, one.prompts)]
        for masks in (self.ignored, *labels):
            for frame in [frame for frame in masks if frame not in kept]:
                del masks[frame]
                self.left_out[reason] += 1
        boxes = [(frame, box) for frame, box in self.ignored_boxes if frame in kept]
        self.leave_out(reason, len(self.ignored_boxes) - len(boxes))
        self.ignored_boxes = boxes
        self.instances = {
            key: one for key, one in self.instances.items() if one.masks or one.prompts
        }

    def leave_out_crowds(self, reason: LeftOut) -> None:
        crowds = [key for key, instance in self.instances.items() if instance.crowd]
        self.left_out[reason] += sum(len(self.instances.pop(key).masks) for key in crowds)
        self.left_out[reason] += len(self.ignored)
        self.ignored = {}

    def each_picture(self) -> Iterable["Clip"]:
        """A clip for each frame. A region to ignore needs a class, even in an empty picture."""
        clips = {
            frame: Clip(self.name, self.source, self.size_of(frame), [frame], pictures=True)
            for frame in self.frames
        }
        for key, instance in self.instances.items():
            for frame, mask in instance.masks.items():
                clips[frame].instances[key] = replace(instance, masks={frame: mask})
        any_class = next((instance.category for instance in self.instances.values()), None)
        for frame, mask in self.ignored.items():
            if clips[frame].instances:
                clips[frame].ignored[frame] = mask
            elif any_class:
                clips[frame].instances[None] = Instance(any_class, True, {frame: mask})
        return clips.values()

    def _instance(
        self, identity: Hashable, category: str, source_id: object, crowd: bool = False
    ) -> Instance:
        shown = None if source_id is None else as_text(source_id)
        return self.instances.get(identity) or Instance(category, crowd, source_id=shown)

    def _put(self, masks: Masks, frame: FrameKey, edges: rle.Boundaries) -> None:
        if not rle.area(edges):
            self.leave_out(LeftOut.NO_PIXEL)
            return
        width, height = self.size_of(frame)
        if frame in masks:
            self.leave_out(LeftOut.UNITED)
            both = (edges, rle.from_counts(masks[frame].counts, height, width))
            first, second = (rle.to_bitmap(part, height, width) for part in both)
            edges = rle.from_bitmap(first | second)
        else:
            self.read += 1
        masks[frame] = self._mask(frame, edges)

    def _mask(self, frame: FrameKey, edges: rle.Boundaries) -> Mask:
        width, height = self.size_of(frame)
        counts = rle.encode(edges, height, width)["counts"]
        return Mask(counts, rle.bounding_box(edges, height), rle.area(edges))


def require_one_class(source: Source, options: Options) -> None:
    if len(options.classes) > 1:
        raise MmvisError(f"{source} names its own classes. Give --classes one name, or none.")


def video_name(folder: Path) -> str:
    """That of a folder of labels, unless it only says what the folder holds."""
    folder = folder.resolve()
    named = folder.parent if folder.name.casefold() in LABEL_FOLDERS else folder
    return named.name.removesuffix(".zip")


def typed_name(text: object) -> str:
    """A name that people type again for every object, with its accents and spaces in one form."""
    return " ".join(unicodedata.normalize("NFC", str(text)).split())


def whole_number(text: str | None, what: str) -> int:
    """An editor may have written 3 as 3.0."""
    try:
        if (number := float(text or "")).is_integer():
            return int(number)
    except ValueError:
        pass
    raise ValueError(f"{what} is {text!r}, not a whole number")
