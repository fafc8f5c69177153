"""Writes COCO, laid out as CVAT imports it, with the track ids of CVAT, mmtracking and TAO."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from mmvis.base.files import write_bytes
from mmvis.base.names import as_text
from mmvis.formats.clips import Clip, TrackMask, class_names
from mmvis.masks import rle

_Records = list[dict[str, object]]


def write_coco(clips: Sequence[Clip], out: Path) -> None:
    """Writes clips whose `files` are known into a folder, with videos and pictures apart."""
    ids = {name: id_ for id_, name in enumerate(class_names(clips), 1)}
    categories: _Records = [{"id": id_, "name": as_text(name)} for name, id_ in ids.items()]
    files, earlier_tracks = dict[str, dict[str, _Records]](), 0
    for video_id, clip in enumerate(clips, 1):
        subset = "pictures" if clip.pictures else "videos"
        file = files.setdefault(subset, {"categories": categories, "images": [], "annotations": []})
        clip.copy_frames(out / "images" / subset / clip.name)
        if not clip.pictures:
            file.setdefault("videos", []).append({"id": video_id, "name": clip.name})
        images, annotations = file["images"], file["annotations"]
        for position, (frame, objects) in enumerate(clip.each_frame()):
            width, height = clip.size_of(frame)
            image = {"id": len(images) + 1, "file_name": clip.path_of(frame)}
            place = {} if clip.pictures else {"video_id": video_id, "frame_id": position}
            images.append({**image, "width": width, "height": height, **place})
            for one in objects:
                record = {"id": len(annotations) + 1, "image_id": len(images)}
                links = {} if clip.pictures else _links(one, video_id, earlier_tracks + one.track)
                annotations.append({**record, **_outline(one, ids[one.category]), **links})
        earlier_tracks += len(clip.tracks())
    for subset, file in files.items():
        content = msgspec.json.encode({"info": {}, "licenses": [], **file})
        write_bytes(out / "annotations" / f"instances_{subset}.json", content)


def _outline(one: TrackMask, category_id: int) -> dict[str, object]:
    mask = rle.decode(one.mask)
    return {
        "category_id": category_id,
        "iscrowd": int(one.crowd),
        "segmentation": one.mask,
        "bbox": rle.bounding_box(mask, one.mask["size"][0]),
        "area": rle.area(mask),
    }


def _links(one: TrackMask, video_id: int, track: int) -> dict[str, object]:
    """Returns a record's ids. A crowd has no attributes, as those mark CVAT's false crowds."""
    links: dict[str, object] = {"video_id": video_id, "instance_id": track, "track_id": track}
    return links if one.crowd else links | {"attributes": {"track_id": track}}
