"""Defines the clip: a video's labels, as every reader gives them and every writer takes them."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from mmvis.base.errors import MmvisError
from mmvis.base.files import link_or_copy
from mmvis.base.names import as_text
from mmvis.formats.names import Origin
from mmvis.formats.prompts import Box, Prompt, Segmenter
from mmvis.masks import rle
from mmvis.video.footage import Footage
from mmvis.video.frames import Size

# A frame as its labels name it: by a file's path, by a file's name less the suffix, or by number.
FrameKey = str | int

Shape = rle.Boundaries | Prompt | None  # None is a line, which has no area.

UNSTATED = (0, 0)  # the size of a clip that takes its footage's


@dataclass(frozen=True)
class Options:
    """Holds the flags of `mmvis convert`."""

    frames: Path | None = None
    classes: Sequence[str] = ()
    identity: str | None = None
    format: str | None = None  # where a file's content cannot tell
    first_frame: int | None = None
    same_numbers: bool = False
    skip_empty: bool = False
    skip_missing: bool = False
    no_crowds: bool = False
    pictures: bool = False
    to: str | None = None  # another tool's format
    segmenter: Segmenter | None = None  # Without one, boxes and points are left out.


@dataclass(frozen=True)
class Source:
    """Names a label file or a folder of labels, which may have come in a zip."""

    path: Path
    archive: Path | None = None  # the zip that it came in
    unpacked: Path | None = None  # the folder that holds that zip's content

    def __str__(self) -> str:
        return self.shown(self.path)

    def shown(self, path: Path) -> str:
        """Returns a path as the user knows it: inside the zip, and not where it was unpacked."""
        if self.archive and self.unpacked and path.is_relative_to(self.unpacked):
            path = self.archive / path.relative_to(self.unpacked)
        return as_text(path)


class LeftOut(StrEnum):
    """Says why something that was read is no mask of the output."""

    NO_OUTLINE = "lines and other shapes without an area"
    NOT_SEGMENTED = "boxes or points, which have no mask (--segment)"
    DRAWN = "boxes or points of an object that has a mask in that frame"
    NOT_FOUND = "boxes or points for which the model found no object"
    NO_PIXEL = "without a pixel inside the frame"
    UNITED = "united with another mask of the same object in the same frame"
    INCOMPLETE = "on frames in which another object has no mask"
    NO_CLASS = "regions to ignore in a video without objects"
    EMPTY_FRAME = "crowds on frames without an object"
    NOT_EXPORTED = "crowds or wholly hidden masks, which the format cannot hold"
    MISSING_FRAME = "on frames that the video lacks (--skip-missing)"


class Mask(NamedTuple):
    """Holds a mask compactly, with its box (x, y, w, h) and its area."""

    counts: str  # COCO's string
    box: tuple[int, int, int, int]
    area: int


Masks = dict[FrameKey, Mask]


class TrackMask(NamedTuple):
    """Holds one object in one frame, as the writers take it."""

    track: int  # from 1
    category: str
    mask: rle.Rle
    score: float | None = None
    crowd: bool = False


@dataclass
class Instance:
    """Holds one object, or one crowd, through the frames of a clip."""

    category: str
    crowd: bool
    masks: Masks = field(default_factory=dict)
    source_id: str | None = None  # what its labels call it, for pictures
    prompts: dict[FrameKey, Prompt] = field(default_factory=dict)  # These are to become masks.
    model_labelled: bool = False  # in any frame


@dataclass
class Clip:
    """Holds the labels of one video or of a folder of pictures, and counts those left out."""

    name: str
    source: Source
    size: Size
    frames: Sequence[FrameKey]  # the labelled ones, with or without an object, in time order
    categories: list[str] = field(default_factory=list)  # those that the file declares
    instances: dict[Hashable, Instance] = field(default_factory=dict)
    ignored: Masks = field(default_factory=dict)  # regions that were not labelled
    ignored_boxes: list[tuple[FrameKey, Box]] = field(default_factory=list)  # more, to be drawn
    lines: list[tuple[FrameKey, str]] = field(default_factory=list)  # shapes without an area

    pictures: bool = False  # Its frames are separate pictures, which nothing links.
    sizes: dict[FrameKey, Size] = field(default_factory=dict)  # of pictures, if not `size`

    # What the format says of the footage.
    files: dict[FrameKey, Path] = field(default_factory=dict)  # if it names the frames' files
    by_path: bool = False  # Its frames' keys are paths under an image root.
    footage: Path | None = None  # the video file or the folder of frames, if it gives their path
    known_footage: Footage | None = None  # the footage itself, if it has been identified
    aliases: list[str] = field(default_factory=list)  # other names that the footage may have
    first_frame: int | None = None  # the number of a video's first frame, if that is fixed
    same_numbers: bool = False  # A frame's number is the one in its file's name.
    origin: Origin | None = None  # where its frames were first taken from
    subset: str = ""  # the name of the part of a project that it belongs to
    splits: dict[FrameKey, str] = field(default_factory=dict)  # TRAIN, VALID or TEST, if it says

    read: int = 0
    left_out: Counter[LeftOut] = field(default_factory=Counter)

    def size_of(self, frame: FrameKey) -> Size:
        """Returns a frame's width and height."""
        return self.sizes.get(frame, self.size)

    def add(
        self,
        identity: Hashable,
        category: str,
        frame: FrameKey,
        shape: Shape,
        source_id: object,
        crowd: bool = False,
    ) -> None:
        """Adds a shape to the object of this `identity`. Two in one frame are united.

        An empty `category` is left to --classes. A line is only noted.
        """
        shown = None if source_id is None else as_text(source_id)
        instance = self.instances.get(identity) or Instance(category, crowd, source_id=shown)
        if shape is None:
            self.lines.append((frame, category))
            self.leave_out(LeftOut.NO_OUTLINE)
        elif isinstance(shape, Prompt):
            self._put_prompt(instance.prompts, frame, shape)
        else:
            self._put(instance.masks, frame, shape)
        if instance.masks or instance.prompts:
            self.instances[identity] = instance

    def replace_prompt(self, instance: Instance, frame: FrameKey, mask: rle.Boundaries) -> None:
        """Puts a model's mask in a prompt's place."""
        del instance.prompts[frame]
        instance.masks[frame] = self._mask(frame, mask)
        instance.model_labelled = True

    def frames_with_objects(self) -> set[FrameKey]:
        """Returns the frames that have a mask or a prompt, other than a crowd's."""
        objects = (instance for instance in self.instances.values() if not instance.crowd)
        return {frame for instance in objects for frame in (*instance.masks, *instance.prompts)}

    def ignore(self, frame: FrameKey, region: Shape) -> None:
        """Adds a region that was not labelled to a frame. Lines and points have no area."""
        if isinstance(region, Prompt) and region.box:
            region.require_finite()
            self.ignored_boxes.append((frame, region.box))
        elif isinstance(region, Prompt) or region is None:
            self.leave_out(LeftOut.NO_OUTLINE)
        else:
            self._put(self.ignored, frame, region)

    def ignore_prompts(self, reason: LeftOut) -> set[FrameKey]:
        """Turns the boxes that got no mask into regions to ignore, and leaves out the points.

        Returns:
            The frames that are left out: those with a bare point, which has no extent, and those
            with a box if the clip has no mask, since a crowd needs a class.
        """
        prompts = [x for one in self.instances.values() for x in one.prompts.items()]
        lost = {frame for frame, prompt in prompts if not prompt.box}
        if all(one.masks.keys() <= lost for one in self.instances.values()):
            lost = {frame for frame, _ in prompts}
        boxes = [(frame, x.box) for frame, x in prompts if x.box and frame not in lost]
        self.ignored_boxes += boxes
        self.read -= len(boxes)  # They are counted again when they are drawn.
        self.left_out[reason] += len(prompts) - len(boxes)
        for one in self.instances.values():
            one.prompts = {}
        if prompts:
            self.drop(lost, LeftOut.INCOMPLETE)
        return lost

    def drop(self, frames: Container[FrameKey], reason: LeftOut) -> None:
        """Leaves out these frames, with their masks."""
        self.keep([frame for frame in self.frames if frame not in frames], reason)

    def leave_out(self, reason: LeftOut, count: int = 1) -> None:
        """Counts shapes that were read and are not kept."""
        self.read += count
        self.left_out[reason] += count

    def keep(self, frames: Sequence[FrameKey], reason: LeftOut) -> None:
        """Keeps only these frames, and leaves out the others' masks."""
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
        """Leaves out all crowds and regions to ignore."""
        crowds = [key for key, instance in self.instances.items() if instance.crowd]
        self.left_out[reason] += sum(len(self.instances.pop(key).masks) for key in crowds)
        self.left_out[reason] += len(self.ignored)
        self.ignored = {}

    def tracks(self) -> list[Instance]:
        """Returns the objects and crowds. Regions to ignore become a crowd of each class."""
        classes = dict.fromkeys(instance.category for instance in self.instances.values())
        crowds = [Instance(name, True, self.ignored) for name in classes if self.ignored]
        return [*self.instances.values(), *crowds]

    def each_frame(self) -> Iterator[tuple[FrameKey, list[TrackMask]]]:
        """Yields each frame with its masks. Tracks count from 1, with the crowds last."""
        in_frame = defaultdict[FrameKey, list[TrackMask]](list)
        for track, one in enumerate(sorted(self.tracks(), key=lambda one: one.crowd), 1):
            for frame in one.masks:
                mask = self.rle_of(one, frame)
                in_frame[frame].append(TrackMask(track, one.category, mask, crowd=one.crowd))
        return ((frame, in_frame.pop(frame, [])) for frame in self.frames)

    def rle_of(self, instance: Instance, frame: FrameKey) -> rle.Rle:
        """Returns an object's mask in a frame as COCO stores it."""
        return {"size": self.size_of(frame)[::-1], "counts": instance.masks[frame].counts}

    def path_of(self, frame: FrameKey) -> str:
        """Returns the path of one of the `files` under a data set's image root."""
        return f"{self.name}/{self.files[frame].name}"

    def copy_frames(self, folder: Path, pattern: str | None = None, first: int = 0) -> None:
        """Links or copies the `files` into a folder. A `pattern` names them by their positions."""
        folder.mkdir(parents=True, exist_ok=True)
        for number, file in enumerate((self.files[frame] for frame in self.frames), first):
            name = pattern.format(number) + file.suffix if pattern else file.name
            link_or_copy(file, folder / name)

    def _put_prompt(self, prompts: dict[FrameKey, Prompt], frame: FrameKey, prompt: Prompt) -> None:
        prompt.require_finite()
        if earlier := prompts.get(frame):
            self.leave_out(LeftOut.UNITED)
        else:
            self.read += 1
        prompts[frame] = earlier | prompt if earlier else prompt

    def _put(self, masks: Masks, frame: FrameKey, boundaries: rle.Boundaries) -> None:
        if not (mask := self._mask(frame, boundaries)).area:
            self.leave_out(LeftOut.NO_PIXEL)
        elif frame in masks:
            self.leave_out(LeftOut.UNITED)
            shape = self.size_of(frame)[::-1]
            earlier = rle.to_bitmap(rle.from_counts(masks[frame].counts, *shape), *shape)
            both = earlier | rle.to_bitmap(boundaries, *shape)
            masks[frame] = self._mask(frame, rle.from_bitmap(both))
        else:
            self.read += 1
            masks[frame] = mask

    def _mask(self, frame: FrameKey, boundaries: rle.Boundaries) -> Mask:
        width, height = self.size_of(frame)
        counts = rle.encode(boundaries, height, width)["counts"]
        return Mask(counts, rle.bounding_box(boundaries, height), rle.area(boundaries))


def class_names(clips: Sequence[Clip]) -> list[str]:
    """Returns the classes that have an object, in the order in which the labels declare them."""
    used = dict.fromkeys(one.category for clip in clips for one in clip.instances.values())
    declared = [name for clip in clips for name in clip.categories if name in used]
    return [*dict.fromkeys([*declared, *used])]


@contextmanager
def blaming(place: object, remedy: str = "Correct or remove it.") -> Iterator[None]:
    """Reports a ValueError of the block as a fault at this place in the user's labels."""
    try:
        yield
    except ValueError as error:
        raise MmvisError(f"{place}: {error}. {remedy}") from None


def whole_number(text: str | None, what: str) -> int:
    """Parses a whole number, which may be written as 3.0. `what` names it in the error."""
    try:
        if (number := float(text or "")).is_integer():
            return int(number)
    except ValueError:
        pass
    raise ValueError(f"{what} is {text!r}, not a whole number")
