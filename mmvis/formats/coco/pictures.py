"""Turns COCO's files of still pictures into YouTube-VIS files whose videos have one frame."""

from collections import Counter
from pathlib import Path

import msgspec

from mmvis.base.errors import MmvisError, counted
from mmvis.base.files import parse_json
from mmvis.formats.coco.records import Annotation, File


class _Outline(msgspec.Struct):
    images: msgspec.Raw = msgspec.Raw()
    videos: list["_Video"] = []


class _Video(msgspec.Struct):
    file_names: msgspec.Raw = msgspec.Raw()


def as_videos(content: bytes, path: Path) -> bytes:
    """Returns an annotation file's content in YouTube-VIS's layout, whichever it has."""
    if b'"images"' not in content or content[:1000].lstrip().startswith(b"["):
        return content
    outline = parse_json(content, _Outline, path)
    if not outline.images or any(video.file_names for video in outline.videos):
        return content
    file = parse_json(content, File, path)
    if file.has_videos or any(record.track is not None for record in file.annotations):
        raise MmvisError(
            f"{path} has one record per image, as COCO and mmtracking write them. Turn it into "
            f"one record per track with: mmvis convert {path} OUT"
        )
    if boxes := [record.id for record in file.annotations if record.is_a_box]:
        raise MmvisError(
            f"{path}: {counted(len(boxes), 'annotation has', 'annotations have')} no segmentation, "
            f"such as {boxes[0]}. To have a model make masks from boxes, run: "
            f"mmvis convert {path} OUT --segment"
        )
    videos = [
        {"id": image.id, "width": image.width, "height": image.height}
        | {"file_names": [image.file_name], "picture": True}
        for image in file.images
    ]
    # Roboflow adds a category for the project, which may have the name of its only class.
    used = {record.category_id for record in file.annotations}
    names = Counter(category.name for category in file.categories)
    categories = [found for found in file.categories if found.id in used or names[found.name] == 1]
    tracks = [*map(_track, file.annotations)]
    return msgspec.json.encode({"videos": videos, "categories": categories, "annotations": tracks})


def _track(record: Annotation) -> dict[str, object]:
    """Returns a record as a track of one frame.

    The box is measured on the mask. The stated area decides an object's size in scoring.
    """
    return {
        "id": record.id,
        "video_id": record.image_id,
        "category_id": record.category_id,
        "iscrowd": int(record.is_a_crowd),
        "segmentations": [record.segmentation],
        "areas": [record.area] if record.area else None,
    }
