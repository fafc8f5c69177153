"""Reads and writes YouTube-VIS annotation files as clips."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, BinaryIO, NamedTuple

import msgspec

from mmvis.base.files import read_utf8
from mmvis.base.logs import progress
from mmvis.base.names import as_text
from mmvis.base.paths import LABELS
from mmvis.formats.clips import (
    Clip,
    FrameKey,
    Instance,
    Mask,
    Options,
    Source,
    blaming,
    class_names,
)
from mmvis.formats.names import TEST
from mmvis.formats.youtube_vis.records import (
    TrackRecord,
    VideoRecord,
    is_split,
    parse_records,
    read_splits,
)
from mmvis.masks import rle

# A track has an entry for every frame of its video. A video is cut into parts where it would have
# more entries than both of these allow, so that a file grows no faster than its masks.
_ENTRIES, _ENTRIES_PER_MASK = 2**16, 32


class _Part(NamedTuple):
    """Holds the frames and masks of a clip that become one video of the file."""

    frames: list[FrameKey]
    masks: dict[int, dict[int, Mask]]  # by the positions of a track and of a frame


def read_youtube_vis(source: Source, options: Options) -> list[Clip]:
    """Reads a file's videos. A converted folder's labels bring the split that lies beside them."""
    path, clips = source.path, dict[object, Clip]()
    videos, categories = parse_records(read_utf8(path), path)
    splits = read_splits(path.parent) if path.name == LABELS and is_split(path.parent) else {}
    for video, tracks in progress(videos, f"Reading {path.name}", "video"):
        size, folder = (video.width, video.height), PurePosixPath(video.file_names[0]).parent
        name = folder.name or (path.stem if video.picture else str(video.id))
        clip = clips.setdefault(
            folder if video.picture else video.part_of or video.id,
            Clip(name, source, size, [], [*categories.values()], by_path=True),
        )
        clip.pictures, clip.origin = video.picture, video.mmvis_footage
        clip.sizes |= dict.fromkeys(video.file_names, size)
        brought = zip(video.file_names, video.splits, strict=False)
        # A test split is in neither of the folder's two files.
        clip.splits |= {k: v for k, v in brought if v and (v == TEST or not splits)}
        clip.splits |= {name: splits[name] for name in video.file_names if name in splits}
        for track in tracks:
            _add_track(clip, video, track, categories[track.category_id])
    for clip in clips.values():
        clip.frames = [*clip.sizes]
    return [*clips.values()]


def _add_track(clip: Clip, video: VideoRecord, track: TrackRecord, category: str) -> None:
    """Adds a track's masks to its clip. Those of the parts of one track go to one object."""
    key = f"track {track.part_of or track.id}" if video.part_of else len(clip.instances)
    shown = track.id if track.source_id is None else track.source_id
    for position, stored in track.masks.items():
        frame = video.file_names[position]
        with blaming(f"{clip.source}, track {track.id}, {frame}"):
            mask = rle.parse(stored, video.height, video.width)
        clip.add(key, category, frame, mask, shown, bool(track.iscrowd))
    if key in clip.instances:
        clip.instances[key].model_labelled = track.model_labelled is True


def write_youtube_vis(clips: Sequence[Clip], stream: BinaryIO) -> None:
    """Writes clips whose `files` are known as an annotation file, a track at a time."""
    ids = {name: id_ for id_, name in enumerate(class_names(clips), 1)}
    videos, tracks = list[dict[str, object]](), list[tuple[Any, ...]]()
    for clip in clips:
        instances, first, firsts = clip.tracks(), len(videos) + 1, dict[int, int]()
        parts = [*_parts(clip, instances)]
        for frames, masks in parts:
            width, height = clip.size_of(frames[0])
            video = {"id": len(videos) + 1, "width": width, "height": height, "length": len(frames)}
            videos.append({**video, "file_names": [*map(clip.path_of, frames)]})
            if clip.pictures:
                videos[-1]["picture"] = True
            elif len(parts) > 1:
                videos[-1]["part_of"] = first
            if clip.origin and not clip.pictures:
                videos[-1]["mmvis_footage"] = clip.origin
            if clip.splits:
                videos[-1]["splits"] = [*map(clip.splits.get, frames)]
            for at in sorted(masks):
                record = {"id": len(tracks) + 1, "category_id": ids[instances[at].category]}
                if firsts.setdefault(at, record["id"]) != record["id"] and not clip.pictures:
                    record["part_of"] = firsts[at]
                tracks.append((record, instances[at], masks[at], video))
    categories = [{"id": id_, "name": as_text(name)} for name, id_ in ids.items()]
    head = msgspec.json.encode({"videos": videos, "categories": categories, "annotations": []})
    stream.write(head.removesuffix(b"]}"))
    for record, instance, in_part, video in progress(tracks, "Writing labels", "track"):
        content = msgspec.json.encode(record | _record(instance, in_part, video))
        stream.write((b"," if record["id"] > 1 else b"") + content)
    stream.write(b"]}")


def _parts(clip: Clip, tracks: list[Instance]) -> Iterator[_Part]:
    """Yields each picture of a clip, or its video in as few parts as the limits allow."""
    in_frame = defaultdict[FrameKey, dict[int, Mask]](dict)
    for at, track in enumerate(tracks):
        for frame, mask in track.masks.items():
            in_frame[frame][at] = mask
    part, count = _Part([], {}), 0
    for frame in clip.frames:
        entries = len(part.frames) * len(part.masks)
        full = entries > max(_ENTRIES, _ENTRIES_PER_MASK * count)
        if part.frames and (clip.pictures or full):
            yield part
            part, count = _Part([], {}), 0
        for at, mask in in_frame.get(frame, {}).items():
            part.masks.setdefault(at, {})[len(part.frames)] = mask
            count += 1
        part.frames.append(frame)
    yield part


def _record(instance: Instance, masks: dict[int, Mask], video: dict[str, int]) -> dict[str, object]:
    outlines, boxes, areas = (list[object]([None]) * video["length"] for _ in range(3))
    for at, mask in masks.items():
        outlines[at] = {"size": (video["height"], video["width"]), "counts": mask.counts}
        boxes[at], areas[at] = mask.box, mask.area
    return {
        "video_id": video["id"],
        **{name: video[name] for name in ("width", "height", "length")},
        "iscrowd": int(instance.crowd),
        "source_id": instance.source_id,
        **({"model_labelled": True} if instance.model_labelled else {}),
        "segmentations": outlines,
        "bboxes": boxes,
        "areas": areas,
    }
