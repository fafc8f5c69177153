"""Formats that have a label file for each image. Their images are a video's or stand alone."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mmvis.base.errors import MmvisError
from mmvis.base.names import entries, in_frame_order
from mmvis.labels.converters.clips import Clip, Options, Source
from mmvis.labels.converters.names import by_video, video_name
from mmvis.labels.prompts import Prompt
from mmvis.masks import rle
from mmvis.video.footage import IMAGE_SUFFIXES
from mmvis.video.frames import Size

log = logging.getLogger(__name__)


class Shape(NamedTuple):
    label: str | None  # None for a region to ignore
    group: object  # None if it has none
    outline: rle.Boundaries | Prompt | None


class Sheet(NamedTuple):
    """The labels of one image."""

    file: Path
    image: Path | None
    size: Size
    shapes: list[Shape]


def clips_of(
    source: Source,
    sheets: Sequence[Sheet],
    options: Options,
    classes: Sequence[str] = (),
    video: str | None = None,
) -> list[Clip]:
    """Returns a folder's image annotations as a clip for each video, or as one clip of pictures.

    Args:
        source: the folder.
        sheets: what its files hold.
        options: the flags of `convert`.
        classes: those that the folder declares.
        video: the name of the video, if all the annotations are known to be of one.
    """
    if options.identity not in (None, "track", "group", "label"):
        raise MmvisError(f"{source} has no attributes. Give --identity group or label, or none.")
    sheets = in_frame_order(sheets, lambda sheet: sheet.file.stem)
    name, groups = video or video_name(source.path), by_video([x.file.stem for x in sheets])
    videos = defaultdict[str, list[Sheet]](list)
    for prefix, positions in groups.items():
        videos[prefix if prefix and len(groups) > 1 else name] += [sheets[at] for at in positions]
    doubt = _doubt(sheets, videos) if options.identity is None else None
    if doubt and not options.pictures:
        log.info("%s: taking the images as separate pictures, since %s.", source, doubt)
    if doubt or options.pictures:
        return [_clip(name, source, sheets, options, classes, pictures=True)]
    return [_clip(name, source, part, options, classes) for name, part in videos.items()]


def images_in(folder: Path) -> dict[str, Path]:
    """By their names without the suffix."""
    return _images_in(folder, folder.stat().st_mtime_ns) if folder.is_dir() else {}


@lru_cache(maxsize=4)
def _images_in(folder: Path, modified: int) -> dict[str, Path]:
    files = (file for file in entries(folder) if file.suffix.lower() in IMAGE_SUFFIXES)
    ranked = sorted(files, key=lambda file: -IMAGE_SUFFIXES.index(file.suffix.lower()))
    return {file.stem: file for file in ranked}


def _doubt(sheets: Sequence[Sheet], videos: dict[str, list[Sheet]]) -> str | None:
    """Why these may not be videos. A group also joins the parts of an object in one picture."""
    shapes: Iterable[Shape] = (shape for sheet in sheets for shape in sheet.shapes)
    if any(shape.label and shape.outline is not None and shape.group is None for shape in shapes):
        return "not every object has a group or track id (see --identity)"
    if 2 * len(videos) > len(sheets):
        return "their names do not count frames"
    if any(len({sheet.size for sheet in part}) > 1 for part in videos.values()):
        return "their sizes differ"
    return None


def _clip(
    name: str,
    source: Source,
    sheets: Sequence[Sheet],
    options: Options,
    classes: Sequence[str],
    pictures: bool = False,
) -> Clip:
    frames = [sheet.file.stem for sheet in sheets]
    clip = Clip(name, source, sheets[0].size, frames, [*classes], pictures=pictures)
    clip.files = {sheet.file.stem: sheet.image for sheet in sheets if sheet.image}
    for frame, sheet in zip(frames, sheets, strict=True):
        if pictures:
            clip.sizes[frame] = sheet.size
        elif sheet.size != clip.size:
            raise MmvisError(
                f"{source.shown(sheet.file)} has another size than {sheets[0].file.name} of its "
                "video. If they are no video, add --pictures."
            )
        for label, group, outline in sheet.shapes:
            shown = label if options.identity == "label" else group
            key = len(clip.instances) if shown is None else f"{label} {shown}"
            if outline is None:
                clip.add_line(frame, label)
            elif not isinstance(outline, Prompt):
                if label:
                    clip.add(key, label, frame, outline, shown)
                else:
                    clip.ignore(frame, outline)
            elif label:
                clip.prompt(key, label, frame, outline, shown)
            elif outline.box:
                clip.ignored_boxes.append((frame, outline.box))
            else:
                clip.add_line(frame, label)
    return clip
