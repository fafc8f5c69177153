"""Writes matched clips as a data set: labels.json, and the labelled frames under frames/."""

import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import cv2
import msgspec

from mmvis.base.errors import counted
from mmvis.base.files import atomic_write, link_or_copy
from mmvis.base.logs import progress_bar
from mmvis.base.names import as_text, file_names_for
from mmvis.base.paths import FRAMES, LABELS
from mmvis.labels.converters.clips import Clip, FrameKey, Instance, Options
from mmvis.labels.converters.matching import Match, settle_missing
from mmvis.labels.converters.segmenting import Names, segment
from mmvis.labels.converters.settling import warn_of_slips
from mmvis.video.footage import Footage, FrameFolder
from mmvis.video.frames import Frame, has_high_bit_depth, read_frame

log = logging.getLogger(__name__)

_JPEG_QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 95]


def write_dataset(matches: list[Match], out: Path, options: Options) -> None:
    videos = list[tuple[Clip, Names]]()
    names = file_names_for(as_text(match.clip.name) for match in matches)
    for match, name in zip(matches, names, strict=True):
        clip, footage, positions = match
        (folder := out / FRAMES / name).mkdir(parents=True)
        with progress_bar(name, len(positions), "frame") as bar:
            files = {}
            for frame, file in _write_frames(match, folder, options):
                files[frame] = f"{name}/{file}"
                bar.update()
        videos.append((clip, files))
        place = clip.source.shown(footage.path)
        tracks = "" if clip.pictures else f"{counted(len(clip.instances), 'track')} on "
        kind = "picture" if clip.pictures else "frame"
        log.info("%s: %s%s of %s", name, tracks, counted(len(files), kind), place)
    if options.segmenter:
        segment(videos, out / FRAMES, options.segmenter)
    videos = [(clip, files) for clip, files in videos if clip.frames]
    for clip, _ in videos:
        warn_of_slips(clip)
    with atomic_write(out / LABELS) as stream:
        _write_labels(videos, stream)


def _write_frames(match: Match, folder: Path, options: Options) -> Iterator[tuple[FrameKey, str]]:
    if isinstance(match.footage, FrameFolder):
        return _copy(match, match.footage, folder)
    return _extract(match, match.footage, folder, options)


def _copy(match: Match, footage: FrameFolder, folder: Path) -> Iterator[tuple[FrameKey, str]]:
    """Deep frames are scaled to 8 bits."""
    positions, size_of = match.positions, match.clip.size_of
    files = [footage.files[position] for position in positions.values()]
    stems = file_names_for(as_text(file.stem) for file in files)
    for frame, file, stem in zip(positions, files, stems, strict=True):
        copy = folder / (stem + file.suffix)
        if has_high_bit_depth(file):
            copy = folder / f"{stem}.png"
            copy.write_bytes(_encoded(read_frame(file, size_of(frame), footage.scales), ".png"))
        else:
            link_or_copy(file, copy)
        yield frame, copy.name


def _extract(
    match: Match, video: Footage, folder: Path, options: Options
) -> Iterator[tuple[FrameKey, str]]:
    wanted, length = {position: frame for frame, position in match.positions.items()}, 0
    with closing(video.frames()) as shots:
        for shot in shots:
            length += 1
            if shot.number in wanted:
                name = f"{video.frame_name(shot.number)}.jpg"
                (folder / name).write_bytes(_encoded(shot.load(), ".jpg"))
                yield wanted.pop(shot.number), name
            if not wanted:
                return
    for frame in wanted.values():  # The file has fewer frames than it states.
        del match.positions[frame]
    settle_missing(match, length, options)


def _encoded(frame: Frame, suffix: str) -> bytes:
    return cv2.imencode(suffix, frame, _JPEG_QUALITY if suffix == ".jpg" else [])[1].tobytes()


def _write_labels(named: list[tuple[Clip, Names]], stream: BinaryIO) -> None:
    """A track at a time, since each has an entry for every frame. Unused classes are left out."""
    declared = [name for clip, _ in named for name in clip.categories]
    named = [
        (part, names)
        for clip, names in named
        for part in (clip.each_picture() if clip.pictures else [clip])
    ]
    clips = [clip for clip, _ in named]
    used = dict.fromkeys(found.category for clip in clips for found in clip.instances.values())
    declared = [name for name in declared if name in used]
    ids = {name: id_ for id_, name in enumerate(dict.fromkeys([*declared, *used]), 1)}
    categories = [{"id": id_, "name": as_text(name)} for name, id_ in ids.items()]
    videos = [
        {"id": id_, **_dimensions(clip), "file_names": [names[key] for key in clip.frames]}
        | ({"picture": True} if clip.pictures else {})
        for id_, (clip, names) in enumerate(named, 1)
    ]
    head = msgspec.json.encode({"videos": videos, "categories": categories, "annotations": []})
    stream.write(head.removesuffix(b"]}"))
    total = sum(len(_tracks(clip)) for clip in clips)
    with progress_bar("Writing labels", total, "track") as bar:
        for id_, record in enumerate(_records(clips, ids), 1):
            separator = b"," if id_ > 1 else b""
            stream.write(separator + msgspec.json.encode({"id": id_} | record))
            bar.update()
    stream.write(b"]}")


def _records(clips: list[Clip], ids: dict[str, int]) -> Iterator[dict[str, object]]:
    for video_id, clip in enumerate(clips, 1):
        positions = {frame: position for position, frame in enumerate(clip.frames)}
        for instance in _tracks(clip):
            masks, boxes, areas = (list[object]([None]) * len(positions) for _ in range(3))
            for frame, mask in instance.masks.items():
                at = positions[frame]
                masks[at] = {"size": clip.size[::-1], "counts": mask.counts}
                boxes[at], areas[at] = mask.box, mask.area
            yield {
                "video_id": video_id,
                **_dimensions(clip),
                "category_id": ids[instance.category],
                "iscrowd": int(instance.crowd),
                "source_id": instance.source_id,
                **({"model_labelled": True} if instance.model_labelled else {}),
                "segmentations": masks,
                "bboxes": boxes,
                "areas": areas,
            }


def _tracks(clip: Clip) -> list[Instance]:
    """Regions to ignore become a crowd of each class that the video has."""
    classes = dict.fromkeys(instance.category for instance in clip.instances.values())
    crowds = [Instance(name, True, clip.ignored) for name in classes if clip.ignored]
    return [*clip.instances.values(), *crowds]


def _dimensions(clip: Clip) -> dict[str, int]:
    return {"width": clip.size[0], "height": clip.size[1], "length": len(clip.frames)}
