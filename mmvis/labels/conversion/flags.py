"""Applies the flags that hold for every format, and warns of likely mistakes in the labels."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.formats.clips import Clip, LeftOut, Options
from mmvis.formats.names import TEST, TRAIN, VALID, split_named

log = logging.getLogger(__name__)

_FROZEN_FRAMES = 30


def apply_options(clips: list[Clip], options: Options) -> None:
    """Applies the flags to the clips of one file, or of one tree of PNGs."""
    source = clips[0].source
    prompted = any(one.prompts for clip in clips for one in clip.instances.values())
    _require_classes(clips, options)
    _leave_out_lines(clips)
    for clip in clips:
        for instance in clip.instances.values():  # A mask goes before a prompt.
            for frame in instance.prompts.keys() & instance.masks.keys():
                del instance.prompts[frame]
                clip.left_out[LeftOut.DRAWN] += 1
    if not options.segmenter:
        _leave_out_prompts(clips)
    if not any(clip.instances for clip in clips):
        raise MmvisError(f"{source} has no mask. Label some objects, or leave it out.")
    for clip in clips:
        clip.pictures |= options.pictures
        if len(options.classes) == 1:
            clip.categories = list(options.classes)
        for instance in clip.instances.values():
            instance.crowd &= not options.no_crowds
            if len(options.classes) == 1:
                instance.category = options.classes[0]
        # Whoever clicks does so in a few frames, and the others are no background.
        if options.skip_empty or (options.segmenter and prompted):
            _leave_out_empty_frames(clip)


def _require_classes(clips: list[Clip], options: Options) -> None:
    """Refuses objects without a class, and several --classes that the reader had no use for."""
    for clip in clips if len(options.classes) != 1 else ():
        if not all(instance.category for instance in clip.instances.values()):
            raise MmvisError(f"{clip.source} gives objects no class. Give --classes one name.")
        if options.classes and clip.categories != [*options.classes]:
            raise MmvisError(f"{clip.source} names its classes. Give --classes one name, or none.")


def _leave_out_empty_frames(clip: Clip) -> None:
    shown = clip.frames_with_objects()
    clip.keep([frame for frame in clip.frames if frame in shown], LeftOut.EMPTY_FRAME)
    if not shown:
        log.warning("%s: %s has no object. Leaving it out.", clip.source, clip.name)


def _leave_out_prompts(clips: list[Clip]) -> None:
    """Keeps each object that has a box or a point, but no mask, from teaching background."""
    source, count, frames = clips[0].source, 0, 0
    for clip in clips:
        count += sum(len(instance.prompts) for instance in clip.instances.values())
        frames += len(clip.ignore_prompts(LeftOut.NOT_SEGMENTED))
    remedy = "To have a model turn them into masks, add --segment."
    if count and not any(clip.frames_with_objects() for clip in clips):
        raise MmvisError(
            f"{source} has boxes or points alone for some object in each frame. {remedy}"
        )
    if count:
        log.warning(
            "%s has %s without a mask. Boxes become regions to ignore.%s %s",
            source,
            counted(count, "box or point", "boxes or points"),
            f" Leaving out {counted(frames, 'frame')} where that cannot be done." if frames else "",
            remedy,
        )


def _leave_out_lines(clips: list[Clip]) -> None:
    """Leaves out each frame in which a line stands for an object of a class that has masks."""
    classes = {instance.category for clip in clips for instance in clip.instances.values()}
    for clip in (clip for clip in clips if clip.lines):
        incomplete = {frame for frame, label in clip.lines if label in classes}
        log.warning(
            "%s: left out %s without an area, and %s in which one stands for an object.",
            clip.source,
            counted(len(clip.lines), "line"),
            counted(len(incomplete), "frame"),
        )
        clip.drop(incomplete, LeftOut.INCOMPLETE)


def note_splits(clips: list[Clip]) -> None:
    """Gives frames the split that their labels' path names, if there are two such splits."""
    named = []
    for clip in clips:
        names = [clip.source.path.stem, *clip.source.path.absolute().parent.parts[:-4:-1]]
        named.append(next(filter(None, map(split_named, [clip.subset, *names])), None))
    if TRAIN in named and (VALID in named or TEST in named):
        for clip, split in zip(clips, named, strict=True):
            if split:
                clip.splits = dict.fromkeys(clip.frames, split)


def warn_of_likely_mistakes(clip: Clip) -> None:
    """Warns of a clip whose frames are mostly empty, or whose track seems never ended."""
    if 2 * (shown := len(clip.frames_with_objects())) < len(clip.frames):
        log.warning(
            "%s: %d of %s no object, and will teach background. If they were "
            "never labelled, add --skip-empty.",
            clip.name,
            len(clip.frames) - shown,
            counted(len(clip.frames), "frame has", "frames have"),
        )
    last = [] if clip.pictures else clip.frames[-_FROZEN_FRAMES:]
    for identity, instance in clip.instances.items():
        masks = {instance.masks.get(frame) for frame in last}
        if len(last) == _FROZEN_FRAMES and len(masks) == 1 and None not in masks:
            log.warning(
                "%s: object %s has one and the same mask in the last %d frames or more. If it "
                "had left by then, end its track.",
                clip.name,
                identity,
                _FROZEN_FRAMES,
            )


def warn_of_alike_classes(clips: Iterable[Clip]) -> None:
    """Warns of classes whose names differ only in case, spaces or punctuation."""
    alike = defaultdict[str, Counter[str]](Counter)
    for instance in (instance for clip in clips for instance in clip.instances.values()):
        name = unicodedata.normalize("NFKC", instance.category).casefold()
        plain = "".join(x for x in name if unicodedata.category(x)[0] not in "PZC")
        alike[plain or name][instance.category] += 1
    for names in alike.values():
        if len(names) > 1:
            log.warning(
                "These classes differ only in case, spaces or punctuation: %s. If they are one, "
                "spell them alike in the labels. --classes NAME gives all objects one class.",
                listing(f"{name!r} ({counted(n, 'object')})" for name, n in names.most_common()),
            )
