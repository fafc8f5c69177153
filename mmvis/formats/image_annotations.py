"""Gathers label files that each annotate one image into videos, or into a set of pictures."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mmvis.base.errors import MmvisError
from mmvis.base.names import entries, in_frame_order
from mmvis.formats.clips import Clip, Options, Shape, Source
from mmvis.formats.names import by_video, video_name
from mmvis.video.footage import IMAGE_SUFFIXES
from mmvis.video.frames import Size

log = logging.getLogger(__name__)


class Labelled(NamedTuple):
    """Holds one shape of an image annotation, with its label."""

    label: str | None  # None for a region to ignore
    group: object  # None if it has none
    shape: Shape


class ImageAnnotation(NamedTuple):
    """Holds the shapes that one file gives to one image."""

    file: Path
    image: Path | None
    size: Size
    shapes: list[Labelled]


def clips_of(
    source: Source,
    annotations: Sequence[ImageAnnotation],
    options: Options,
    classes: Sequence[str] = (),
    video: str | None = None,
) -> list[Clip]:
    """Returns a folder's image annotations as a clip for each video, or as one clip of pictures.

    Args:
        source: the folder.
        annotations: what its files hold.
        options: the flags of `convert`.
        classes: those that the folder declares.
        video: the name of the video, if all the annotations are known to be of one.
    """
    if options.identity not in (None, "track", "group", "label"):
        raise MmvisError(f"{source} has no attributes. Give --identity group or label, or none.")
    annotations = in_frame_order(annotations, lambda annotation: annotation.file.stem)
    name, groups = video or video_name(source.path), by_video([x.file.stem for x in annotations])
    videos = defaultdict[str, list[ImageAnnotation]](list)
    for prefix, positions in groups.items():
        video = prefix if prefix and len(groups) > 1 else name
        videos[video] += [annotations[at] for at in positions]
    reason = _why_no_video(annotations, videos) if options.identity is None else None
    if reason and not options.pictures:
        log.info("%s: taking the images as separate pictures, since %s.", source, reason)
    if reason or options.pictures:
        return [_clip(name, source, annotations, options, classes, pictures=True)]
    return [_clip(name, source, part, options, classes) for name, part in videos.items()]


def images_in(folder: Path) -> dict[str, Path]:
    """Returns a folder's images by their names without the suffix."""
    return _images_in(folder, folder.stat().st_mtime_ns) if folder.is_dir() else {}


@lru_cache(maxsize=4)
def _images_in(folder: Path, modified: int) -> dict[str, Path]:
    files = (file for file in entries(folder) if file.suffix.lower() in IMAGE_SUFFIXES)
    ranked = sorted(files, key=lambda file: -IMAGE_SUFFIXES.index(file.suffix.lower()))
    return {file.stem: file for file in ranked}


def _why_no_video(
    annotations: Sequence[ImageAnnotation], videos: dict[str, list[ImageAnnotation]]
) -> str | None:
    """Returns why the images may not be videos, or None if they are.

    A group alone is no proof, since it also joins the parts of an object in one picture.
    """
    shapes = (one for annotation in annotations for one in annotation.shapes)
    if any(label and shape is not None and group is None for label, group, shape in shapes):
        return "not every object has a group or track id (see --identity)"
    if 2 * len(videos) > len(annotations):
        return "their names do not count frames"
    if any(len({annotation.size for annotation in part}) > 1 for part in videos.values()):
        return "their sizes differ"
    return None


def _clip(
    name: str,
    source: Source,
    annotations: Sequence[ImageAnnotation],
    options: Options,
    classes: Sequence[str],
    pictures: bool = False,
) -> Clip:
    frames = [annotation.file.stem for annotation in annotations]
    clip = Clip(name, source, annotations[0].size, frames, [*classes], pictures=pictures)
    clip.files = {
        annotation.file.stem: annotation.image for annotation in annotations if annotation.image
    }
    for frame, annotation in zip(frames, annotations, strict=True):
        if pictures:
            clip.sizes[frame] = annotation.size
        elif annotation.size != clip.size:
            raise MmvisError(
                f"{source.shown(annotation.file)} has another size than "
                f"{annotations[0].file.name} of its video. If they are no video, add --pictures."
            )
        for label, group, shape in annotation.shapes:
            shown = label if options.identity == "label" else group
            key = len(clip.instances) if shown is None else f"{label} {shown}"
            if label:
                clip.add(key, label, frame, shape, shown)
            else:
                clip.ignore(frame, shape)
    return clip
