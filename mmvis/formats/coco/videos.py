"""Sorts a file's images into videos, and watches for those that CVAT has joined."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from mmvis.base import limits
from mmvis.base.errors import MmvisError
from mmvis.base.names import in_frame_order
from mmvis.formats.clips import Clip, FrameKey, Source, blaming
from mmvis.formats.coco.records import Annotation, File, Image
from mmvis.formats.cvat.projects import EXPORT_WITH_TASKS, warn_of_joined_tasks
from mmvis.formats.names import by_video, video_key, video_name, without_upload_prefix

ImageFrames = dict[object, tuple[Clip, str]]  # by image id, a clip and a frame


def empty_clips(file: File, source: Source, pictures: bool) -> tuple[list[Clip], ImageFrames]:
    """Returns a clip for each video or one of all `pictures`, and each image's frame."""
    if not file.images:
        raise MmvisError(f"{source} lists no images.")
    categories, clips, frames = (
        [category.name for category in file.categories],
        [],
        ImageFrames(),
    )
    for name, images in [("", file.images)] if pictures else _videos(file, source):
        clip = Clip(name or _set_name(source), source, images[0].size, [], categories, by_path=True)
        for image in images:
            frame = image.file_name
            with blaming(f"{source}, {frame}", "Correct it."):
                limits.require_frame_size(*image.size)
                if video_key(image.id) in frames:
                    raise ValueError(f"its id {image.id} occurs twice")
                if clip.sizes.setdefault(frame, image.size) != image.size:
                    raise ValueError("it is listed twice, with two sizes")
            if not pictures and image.size != clip.size:
                joined = f"COCO joins the videos of a CVAT project. {EXPORT_WITH_TASKS}"
                raise MmvisError(
                    f"{source}, {frame}: it has another size than {images[0].file_name} of its "
                    f"video. {joined if image.video_id is None else 'Correct it.'}"
                )
            frames[video_key(image.id)] = clip, frame
        clip.frames, clip.pictures = [*clip.sizes], pictures
        clips.append(clip)
    return clips, frames


def _videos(file: File, source: Source) -> Iterator[tuple[str, list[Image]]]:
    """Yields each video's name, if it has one, and its frames. Without ids, their names tell it."""
    _refuse_renamed_images(file, source)
    groups = defaultdict[object, list[Image]](list)
    for image in file.images:
        folder = PurePosixPath(image.file_name).parent
        groups[folder if image.video_id is None else video_key(image.video_id)].append(image)
    names = {video_key(video.id): PurePosixPath(video.name).stem for video in file.videos}
    for images in groups.values():
        images = sorted(in_frame_order(images, _stem), key=lambda image: image.frame_id)
        name, id_ = PurePosixPath(images[0].file_name).parent.name, images[0].video_id
        if id_ is None and len(videos := by_video([*map(_stem, images)])) > 1:
            for prefix, positions in videos.items():
                yield prefix or name, [images[at] for at in positions]
        else:
            yield name or names.get(video_key("" if id_ is None else id_), ""), images


def _stem(image: Image) -> str:
    return without_upload_prefix(PurePosixPath(image.file_name).stem)


def _set_name(source: Source) -> str:
    path = source.path
    plain = path.stem.startswith(("instances", "_annotations"))  # The latter is Roboflow's.
    return video_name(path.parent) if plain else path.stem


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


def check_cvat_export(clip: Clip, records: list[Annotation], frames: ImageFrames) -> None:
    """Refuses or warns of a CVAT export that may join several tasks.

    A track has one class, so an id with two comes from two tasks.
    """
    classes, interpolated = dict[str, int](), set[FrameKey]()
    for record in (record for record in records if record.in_cvat_track):
        attributes, (_, frame) = record.attributes or {}, frames[video_key(record.image_id)]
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
