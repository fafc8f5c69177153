"""Reads and writes YouTube-VIS annotation files as clips."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import BinaryIO, NamedTuple

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.base.files import parse_json
from mmvis.base.logs import progress_bar
from mmvis.base.names import as_text
from mmvis.base.paths import LABELS
from mmvis.labels import annotations as ytvis
from mmvis.labels.converters.clips import (
    Clip,
    FrameKey,
    Instance,
    Mask,
    Names,
    Options,
    Source,
    require_one_class,
)
from mmvis.labels.converters.settling import warn_of_flat_parts
from mmvis.labels.origins import is_split, parse_origins, read_splits
from mmvis.masks import rle

# A track has an entry for every frame of its video. A video is cut into parts where it would have
# more entries than both of these allow, so that a file grows no faster than its masks.
_ENTRIES, _ENTRIES_PER_MASK = 2**16, 32


class _Track(msgspec.Struct):
    id: int | str
    part_of: int | str | None = None


class _Tracks(msgspec.Struct):
    annotations: list[_Track] | None = None


class _Part(NamedTuple):
    """What becomes one video of the file."""

    frames: list[FrameKey]
    masks: dict[int, dict[int, Mask]]  # by the positions of a track and of a frame


def read_youtube_vis(source: Source, options: Options) -> list[Clip]:
    """Reads a file's videos. A converted folder's labels bring the split that lies beside them."""
    require_one_class(source, options)
    content, folder = ytvis.Source(source.path), source.path.parent
    file = ytvis.parse_annotations(content, ytvis.refuse)
    splits = read_splits(folder) if source.path.name == LABELS and is_split(folder) else {}
    clips, flat_parts = dict[object, Clip](), 0
    with progress_bar(f"Reading {source.path.name}", len(file.tracks), "track") as bar:
        origins = parse_origins(content.as_videos, source.path)
        tracks = parse_json(content.as_videos, _Tracks, source).annotations or []
        wholes = {track.id: track.part_of or track.id for track in tracks}
        for video, origin in zip(file.videos, origins, strict=True):
            size, home = (video.width, video.height), PurePosixPath(video.file_names[0]).parent
            name = (home.name or source.path.stem) if video.picture else video.name
            clip = clips.setdefault(
                home if video.picture else origin.part_of or video.id,
                Clip(name, source, size, [], [*file.categories.values()], by_path=True),
            )
            clip.pictures = video.picture
            clip.sizes |= dict.fromkeys(video.file_names, size)
            brought = zip(video.file_names, origin.splits, strict=False)
            clip.splits |= {frame: split for frame, split in brought if split and not splits}
            clip.splits |= {frame: splits[frame] for frame in video.file_names if frame in splits}
            for track in video.tracks:
                name = file.categories[track.category_id]
                key = (wholes[track.id],) if origin.part_of else len(clip.instances)
                for frame, mask in track.masks.items():
                    try:
                        edges = video.edges(mask)
                    except ValueError as error:
                        raise MmvisError(file.mask_fault(video, track, frame, error)) from None
                    flat_parts += rle.flat_parts(mask)
                    clip.add(key, name, video.file_names[frame], edges, track.shown_id, track.crowd)
                if key in clip.instances:
                    clip.instances[key].model_labelled = track.model_labelled
                bar.update()
    warn_of_flat_parts(source, flat_parts)
    for clip in clips.values():
        clip.frames = [*clip.sizes]
    return [*clips.values()]


def write_youtube_vis(clips: Sequence[tuple[Clip, Names]], stream: BinaryIO, cut: bool) -> None:
    """Writes clips, with their frames' paths, a track at a time. Unused classes are left out."""
    used = dict.fromkeys(one.category for clip, _ in clips for one in clip.instances.values())
    declared = [name for clip, _ in clips for name in clip.categories if name in used]
    ids = {name: id_ for id_, name in enumerate(dict.fromkeys([*declared, *used]), 1)}
    videos, tracks = (
        list[dict[str, object]](),
        list[tuple[Instance, dict[int, Mask], dict[str, int]]](),
    )
    for clip, names in clips:
        instances, first = clip.tracks(), len(videos) + 1
        parts = [*_parts(clip, instances, cut)]
        for frames, masks in parts:
            width, height = clip.size_of(frames[0])
            video = {"id": len(videos) + 1, "width": width, "height": height, "length": len(frames)}
            videos.append({**video, "file_names": [names[frame] for frame in frames]})
            if clip.pictures:
                videos[-1]["picture"] = True
            elif len(parts) > 1:
                videos[-1]["part_of"] = first
            if clip.splits:
                videos[-1]["splits"] = [*map(clip.splits.get, frames)]
            tracks += [(instances[at], masks[at], video) for at in sorted(masks)]
    categories = [{"id": id_, "name": as_text(name)} for name, id_ in ids.items()]
    firsts, cut_videos = dict[int, int](), {video["id"] for video in videos if "part_of" in video}
    head = msgspec.json.encode({"videos": videos, "categories": categories, "annotations": []})
    stream.write(head.removesuffix(b"]}"))
    with progress_bar("Writing labels", len(tracks), "track") as bar:
        for id_, (instance, masks_, video) in enumerate(tracks, 1):
            record = {"id": id_, **_record(instance, masks_, video, ids[instance.category])}
            if (first := firsts.setdefault(id(instance), id_)) != id_ and video["id"] in cut_videos:
                record["part_of"] = first
            stream.write((b"," if id_ > 1 else b"") + msgspec.json.encode(record))
            bar.update()
    stream.write(b"]}")


def _parts(clip: Clip, tracks: list[Instance], cut: bool) -> Iterator[_Part]:
    """Yields each picture of a clip, or its video in as few parts as the limits allow."""
    in_frame = defaultdict[FrameKey, dict[int, Mask]](dict)
    for at, track in enumerate(tracks):
        for frame, mask in track.masks.items():
            in_frame[frame][at] = mask
    part, count = _Part([], {}), 0
    for frame in clip.frames:
        entries = len(part.frames) * len(part.masks)
        if part.frames and (
            clip.pictures or (cut and entries > max(_ENTRIES, _ENTRIES_PER_MASK * count))
        ):
            yield part
            part, count = _Part([], {}), 0
        for at, mask in in_frame.get(frame, {}).items():
            part.masks.setdefault(at, {})[len(part.frames)] = mask
            count += 1
        part.frames.append(frame)
    yield part


def _record(
    instance: Instance, masks: dict[int, Mask], video: dict[str, int], category_id: int
) -> dict[str, object]:
    outlines, boxes, areas = (list[object]([None]) * video["length"] for _ in range(3))
    for at, mask in masks.items():
        outlines[at] = {"size": (video["height"], video["width"]), "counts": mask.counts}
        boxes[at], areas[at] = mask.box, mask.area
    return {
        "video_id": video["id"],
        **{name: video[name] for name in ("width", "height", "length")},
        "category_id": category_id,
        "iscrowd": int(instance.crowd),
        "source_id": instance.source_id,
        **({"model_labelled": True} if instance.model_labelled else {}),
        "segmentations": outlines,
        "bboxes": boxes,
        "areas": areas,
    }
