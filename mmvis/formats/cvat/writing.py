"""Writes "CVAT for video 1.1", with a task for each video.

CVAT has no tracks of masks: its importer keeps the first mask of each, with that mask's attributes.
So every mask is a track of its own, and both a group and an attribute name its object.
"""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mmvis.base.files import write_bytes
from mmvis.base.names import as_text
from mmvis.formats.clips import Clip, TrackMask
from mmvis.masks import rle

_ATTRIBUTE = "object"


def write_cvat(clip: Clip, folder: Path, classes: list[str]) -> None:
    """Writes a clip whose `files` are known into a folder, as one task. Crowds are left out."""
    # XML cannot hold control characters.
    labels = {name: re.sub(r"[\x00-\x1f]", " ", as_text(name)) for name in classes}
    clip.copy_frames(folder / "images", "frame_{:06d}")
    root = Element("annotations")
    _fill(root, {"version": "1.1", "meta": {"task": _task(clip, [*labels.values()])}})
    masks = ((t, x) for t, (_, here) in enumerate(clip.each_frame()) for x in here if not x.crowd)
    for id_, (frame, one) in enumerate(masks):
        label, group = labels[one.category], str(one.track)
        track = SubElement(root, "track", id=str(id_), label=label, group_id=group)
        _add_mask(track, one, frame, clip)
    indent(root)
    write_bytes(folder / "annotations.xml", tostring(root, "utf-8", xml_declaration=True))


def _task(clip: Clip, classes: list[str]) -> dict[str, object]:
    attribute = {"name": _ATTRIBUTE, "mutable": False, "input_type": "text"}
    attribute |= {"default_value": "", "values": ""}
    return {
        "name": clip.name,
        "size": len(clip.frames),
        "mode": "interpolation",
        "start_frame": 0,
        "stop_frame": len(clip.frames) - 1,
        "labels": {"label": [{"name": x, "attributes": {"attribute": attribute}} for x in classes]},
        "original_size": {"width": clip.size[0], "height": clip.size[1]},
    }


def _fill(parent: Element, content: object) -> None:
    if not isinstance(content, dict):
        parent.text = str(content)
        return
    for tag, value in content.items():
        for item in value if isinstance(value, list) else [value]:
            _fill(SubElement(parent, tag), item)


def _add_mask(track: Element, one: TrackMask, frame: int, clip: Clip) -> None:
    """Adds a mask to a track's element.

    Runs go row by row inside the box. In the next frame, the same shape ends the track.
    """
    boundaries = rle.decode(one.mask)
    left, top, width, height = rle.bounding_box(boundaries, clip.size[1])
    columns = rle.to_bitmap(boundaries - left * clip.size[1], clip.size[1], width)
    runs = rle.to_counts(rle.from_bitmap(columns[top : top + height].T), width, height)
    shape = {"keyframe": 1, "occluded": 0, "z_order": 0, "rle": ", ".join(map(str, runs.tolist()))}
    shape |= {"left": left, "top": top, "width": width, "height": height}
    for at in range(frame, min(frame + 2, len(clip.frames))):
        values = {"frame": at, "outside": at - frame, **shape}
        mask = SubElement(track, "mask", {key: str(value) for key, value in values.items()})
        SubElement(mask, "attribute", name=_ATTRIBUTE).text = str(one.track)
