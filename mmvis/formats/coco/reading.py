"""Reads COCO: pictures, or videos with track ids, as CVAT, mmtracking and TAO write them."""

import logging
from collections.abc import Hashable

from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import parse_json, read_utf8
from mmvis.base.logs import progress
from mmvis.formats.clips import Clip, LeftOut, Options, Source, blaming
from mmvis.formats.coco.records import Annotation, File
from mmvis.formats.coco.videos import ImageFrames, check_cvat_export, empty_clips
from mmvis.formats.names import video_key
from mmvis.formats.prompts import box_around
from mmvis.masks import rle

log = logging.getLogger(__name__)


def read_coco(source: Source, options: Options) -> list[Clip]:
    """Reads a COCO file as a clip for each video, or as one clip of pictures."""
    file = parse_json(read_utf8(source.path), File, source)
    categories = {category.id: category.name for category in file.categories}
    _handle_rectangles(file, source, options)
    pictures = options.pictures or not _has_identities(file, source, options.identity)
    clips, frames = empty_clips(file, source, pictures)
    for record in progress(file.annotations, f"Reading {source.path.name}", "mask"):
        with blaming(f"{source}, annotation {record.id}"):
            _add(record, frames, categories, options.identity)
    if len(clips) == 1 and not file.videos and not pictures:
        check_cvat_export(clips[0], file.annotations, frames)
    return clips


def _add(
    record: Annotation, frames: ImageFrames, categories: dict[int, str], rule: str | None
) -> None:
    if video_key(record.image_id) not in frames:
        raise ValueError(f"image_id {record.image_id!r} is not among the images")
    if record.category_id not in categories:
        raise ValueError(f"category_id {record.category_id} is not among the categories")
    (clip, frame), name = frames[video_key(record.image_id)], categories[record.category_id]
    size = clip.size_of(frame)
    shape = record.prompt if record.is_a_box else rle.parse(record.segmentation, *size[::-1])
    if shape is None:
        clip.leave_out(LeftOut.NO_PIXEL)
        return
    if record.is_a_box and record.is_a_crowd:
        clip.ignore(frame, shape)
        return
    identity = _identity(record, rule)
    if identity is None and rule not in (None, "track", "group"):
        raise ValueError(f"it has no attribute {rule!r}")
    key = len(clip.instances) if identity is None else f"{name} {identity}"
    shown = None if identity is None else str(identity).removeprefix("track ")
    clip.add(key, name, frame, shape, name if rule == "label" else shown, record.is_a_crowd)


def _identity(record: Annotation, rule: str | None) -> Hashable:
    attributes = record.attributes or {}
    if rule == "label":
        return "by label"
    if rule == "group":
        groups = (record.group_id, attributes.get("group_id"), attributes.get("group"))
        return next((f"in group {group}" for group in groups if group), None)
    if rule not in (None, "track"):
        return str(attributes[rule]) if rule in attributes else None
    id_ = None if record.track is None else video_key(str(record.track))[1]
    # CVAT counts its tracks apart from any attribute that a user has named track_id.
    return f"track {id_}" if record.in_cvat_track and id_ is not None else id_


def _handle_rectangles(file: File, source: Source, options: Options) -> None:
    """Takes outlines that are all rectangles as boxes to segment, or warns of them."""
    outlined = [record for record in file.annotations if not record.is_a_box]
    if not outlined or not all(rle.is_rectangle(record.segmentation) for record in outlined):
        return
    if options.segmenter:
        for record in outlined:
            (corners,) = parse_json(record.segmentation, list[list[float]], source)
            x1, y1, x2, y2 = box_around(zip(corners[::2], corners[1::2], strict=True))
            record.segmentation, record.bbox = rle.NULL, [x1, y1, x2 - x1, y2 - y1]
    else:
        log.warning(
            "%s: every outline is a rectangle, as when boxes are stored as polygons (TAO does "
            "that). A model will learn rectangles from them. For true shapes, add --segment.",
            source,
        )


def _has_identities(file: File, source: Source, rule: str | None) -> bool:
    """Tells whether anything links a file's records into tracks.

    A file that lacks them is refused if it lists videos, or if a `rule` asks for them.
    """
    records = file.annotations
    if not records or any(_identity(record, rule) is not None for record in records):
        return True
    attributes = sorted({name for record in records for name in record.attributes or ()})
    offered = f" (it has {listing(attributes, 20)})" if attributes else ""
    remedy = (
        "If a label or an attribute tells the objects apart, add --identity label or --identity "
        f"ATTRIBUTE{offered}."
    )
    if rule is None and not file.has_videos:
        log.info("%s has no track ids, so its images are separate pictures. %s", source, remedy)
        return False
    remedy += " To take the frames as separate pictures, add --pictures."
    if rule == "group":
        raise MmvisError(
            f'{source} has no group_id, which CVAT leaves out of COCO. Export it as "CVAT for '
            f'video 1.1", which keeps the groups. {remedy}'
        )
    lacking = "track_id or instance_id" if rule in (None, "track") else f"attribute {rule!r}"
    raise MmvisError(f"{source} has no {lacking}, so nothing links its frames. {remedy}")
