"""Sorts a file's images into videos, and watches for those that CVAT has joined."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from mmvis.base import limits
from mmvis.base.errors import MmvisError
from mmvis.base.names import in_frame_order
from mmvis.formats.clips import (
    Clip,
    FrameKey,
    Source,
)
from mmvis.formats.coco.records import Annotation, File, Image
from mmvis.formats.cvat.projects import (
    EXPORT_WITH_TASKS,
    warn_of_joined_tasks,
)
from mmvis.formats.names import by_video, video_key, video_name, without_upload_prefix

ImageFrames = dict[object, tuple[Clip, str]]  # by image id, a clip and a frame


def empty_pictures(file: File, source: Source) -> tuple[list[Clip], ImageFrames]:
    """Returns a clip of all the file's images, without objects, and each image's place."""
    if not file.images:
        raise MmvisError(f"{source} lists no images.")
    names, size = [category.name for category in file.categories], file.images[0].size
    clip = Clip(_set_name(source), source, size, [], names, pictures=True, by_path=True)
    image_frames = ImageFrames()
    for image in file.images:
        _require_sound(image, image, image_frames, source)
        frame = image.file_name.replace("\\", "/")
        if clip.sizes.setdefault(frame, image.size) != image.size:
            raise MmvisError(f"{source} lists {frame} twice, with two sizes. Correct it.")
        image_frames[video_key(image.id)] = clip, frame
    clip.frames = [*clip.sizes]
    return [clip], image_frames


def empty_clips(file: File, source: Source) -> tuple[list[Clip], ImageFrames]:
    """Returns a clip for each video, without objects, and each image's place in one.

    Without video ids, the file names tell the videos.
    """
    _refuse_renamed_images(file, source)
    groups: dict[object, list[Image]] = defaultdict(list)
    for image in file.images:
        image.file_name = image.file_name.replace("\\", "/")
        folder = PurePosixPath(image.file_name).parent
        groups[folder if image.video_id is None else video_key(image.video_id)].append(image)
    for folder in [key for key in groups if isinstance(key, PurePosixPath)]:
        stems = [*map(_stem, groups[folder])]
        if len(videos := by_video(stems)) > 1:
            images = groups.pop(folder)
            for start, positions in videos.items():
                groups[str(folder / start)] = [images[at] for at in positions]
    if not groups:
        raise MmvisError(f"{source} lists no images.")
    names: dict[object, str] = {
        video_key(video.id): PurePosixPath(video.name).stem for video in file.videos
    }
    categories = [category.name for category in file.categories]
    file_name = _set_name(source)
    clips, image_frames = [], ImageFrames()
    for key, images in groups.items():
        images = in_frame_order(images, _stem)
        images.sort(key=lambda image: image.frame_id)
        first = images[0]
        prefix = PurePosixPath(key).name if isinstance(key, str) else None
        name = prefix or PurePosixPath(first.file_name).parent.name or names.get(key) or file_name
        size, frames = first.size, [*dict.fromkeys(i.file_name for i in images)]
        clips.append(Clip(name, source, size, frames, categories, by_path=True))
        for image in images:
            _require_sound(image, first, image_frames, source)
            image_frames[video_key(image.id)] = clips[-1], image.file_name
    return clips, image_frames


def _stem(image: Image) -> str:
    return without_upload_prefix(PurePosixPath(image.file_name).stem)


def _set_name(source: Source) -> str:
    path = source.path
    plain = path.stem.startswith(("instances", "_annotations"))  # The latter is Roboflow's.
    return video_name(path.parent) if plain else path.stem


def _require_sound(image: Image, first: Image, image_frames: ImageFrames, source: Source) -> None:
    remedy = "Correct it."
    try:
        limits.require_frame_size(image.width, image.height)
        if video_key(image.id) in image_frames:
            raise ValueError(f"its id {image.id} occurs twice")
        if image.size != first.size:
            if image.video_id is None:
                remedy = f"COCO joins the videos of a CVAT project. {EXPORT_WITH_TASKS}"
            raise ValueError(f"it has another size than {first.file_name} of its video")
    except ValueError as error:
        raise MmvisError(f"{source}, {image.file_name}: {error}. {remedy}") from None


def _refuse_renamed_images(file: File, source: Source) -> None:
    """Refuses a CVAT project by its renamed images.

    Where two tasks of a project have an image a.jpg, CVAT names the second one a_1.jpg.
    """
    if any(record.attributes for record in file.annotations):
        names = {image.file_name for image in file.images if image.video_id is None}
        for name in sorted(names):
            if (first := re.sub(r"_1(?=\.\w+$)", "", name)) != name and first in names:
                raise MmvisError(
                    f"{source} has both {first} and {name}, so this is a CVAT project, and COCO "
                    "does not say which task an image is from. Export each task on its own."
                )


def check_cvat_export(clip: Clip, records: list[Annotation], image_frames: ImageFrames) -> None:
    """Refuses or warns of a CVAT export that may join several tasks.

    A track has one class, so an id with two comes from two tasks.
    """
    classes, interpolated = dict[str, int](), set[FrameKey]()
    for record in (record for record in records if record.in_cvat_track):
        attributes, (_, frame) = record.attributes or {}, image_frames[video_key(record.image_id)]
        track = str(attributes.get("track_id"))
        if classes.setdefault(track, record.category_id) != record.category_id:
            raise MmvisError(
                f"{clip.source}: track {track} changes its class at {frame}, so this is a CVAT "
                f"project, and COCO does not say where its videos end. {EXPORT_WITH_TASKS}"
            )
        if not attributes["keyframe"]:
            interpolated.add(frame)
    if any(record.attributes for record in records):
        warn_of_joined_tasks(clip, interpolated)
