"""Lays the output of `mmvis track` over labels, which may cover any of its videos and frames."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np

from mmvis.base.errors import MmvisError, listing
from mmvis.base.groups import grouped
from mmvis.base.names import as_text, file_names_for
from mmvis.evaluation.results import Results
from mmvis.formats.names import numbers_in
from mmvis.formats.results import Result
from mmvis.formats.tracks_folder import TracksFolder, open_tracks
from mmvis.labels.annotations import Annotations, Track, Video
from mmvis.masks import rle
from mmvis.masks.columns import Masks
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import BOX, VideoTracks
from mmvis.video.footage import VIDEO_SUFFIXES, FrameFolder

log = logging.getLogger(__name__)


def align(folder: Path, labels: Annotations) -> Results:
    """Turns a folder of tracks into results for the labels, on the frames that both have.

    If any video lacks its masks, filled boxes stand in for all masks.
    """
    tracks = open_tracks(folder)
    pairs = [(video, tracks[title]) for video, title in _pair(labels, tracks)]
    categories = _categories(labels, {x.class_of(k) for _, x in pairs for k in x.rows_by_track})
    boxes = any(len(tracked) and not tracked.read_masks for _, tracked in pairs)
    videos, records, ids, frames = [], [], [], {}
    for video, tracked in pairs:
        info = tracked.info
        if info.size not in (None, (video.width, video.height)):
            raise MmvisError(
                "{} was tracked at {}x{}, and is labelled at {}x{}. Track the footage that was "
                "labelled.".format(info.title, *info.size or (), video.width, video.height)
            )
        seen = None if tracked.frames is None else set(tracked.frames.tolist())
        shared = sorted(
            (number, position)
            for position, number in enumerate(_frame_numbers(video, tracks, info))
            if number is not None and (seen is None or number in seen)
        )
        if not shared:
            continue
        numbers, positions = map(list, zip(*shared, strict=True))
        videos.append(_excerpt(video, positions))
        frames[video.id] = numbers
        for track, score, masks in _tracks(tracked, video, np.array(numbers), boxes):
            if (name := tracked.class_of(track)) in categories:
                records.append(Result(video.id, categories[name], score, masks))
                ids.append(track)
    _report_left_out([video for video, _ in pairs], videos, folder)
    return Results(records, replace(labels, videos=videos), folder, boxes, ids, frames)


def as_boxes(labels: Annotations) -> Annotations:
    """Returns the labels with each object's mask filled out to its box."""

    def filled(video: Video, track: Track) -> Track:
        masks = {}
        for frame, mask in track.masks.items():
            try:
                x, y, width, height = rle.bounding_box(video.boundaries(mask), video.height)
            except ValueError as error:
                raise MmvisError(labels.mask_fault(video, track, frame, error)) from None
            masks[frame] = _rectangle((x, y, x + width, y + height), video)
        return replace(track, masks=masks, areas=track.areas * np.nan)

    videos = [
        replace(video, tracks=[x if x.crowd else filled(video, x) for x in video.tracks])
        for video in labels.videos
    ]
    return replace(labels, videos=videos)


def _pair(labels: Annotations, tracks: TracksFolder) -> list[tuple[Video, str]]:
    """Pairs each labelled video with a title, by its footage's content or else by name."""
    titles, folder = list(tracks), tracks.path
    by_content = {info.fingerprint: info.title for info in map(tracks.infos.__getitem__, titles)}
    named = defaultdict[str, list[str]](list)
    for title in titles:
        names = [title, Path(title).name, Path(title).stem]
        for name in {*names, *(file_names_for([x])[0] for x in names)}:
            named[name].append(title)
    pairs, absent = [], []
    for video in map(_joined, grouped(labels.videos, lambda x: x.part_of or x.id).values()):
        origin = video.mmvis_footage
        name = origin.name if origin and not named[video.name] else video.name
        choices = [name] if name in named[name] else named[name]
        if origin and origin.fingerprint and origin.fingerprint in by_content:
            choices = [by_content[origin.fingerprint]]
        if choices[1:]:
            raise MmvisError(
                f"The labels of {video.name} could be those of {listing(choices)}."
                " Track the labelled one into a folder of its own."
            )
        if choices:
            pairs.append((video, choices[0]))
        else:
            absent.append(video.name)
    if not pairs:
        raise MmvisError(
            f"{labels.path} has the videos {listing(absent)}, and {folder} has "
            f"{listing(titles) or 'none'}. Track the labelled videos. If only their names differ, "
            f"run: mmvis convert {labels.path} OUT --frames VIDEO"
        )
    if len({title for _, title in pairs}) < len(pairs):
        raise MmvisError(f"{labels.path} has several videos of one name. Score them one by one.")
    if absent:
        log.warning("These videos are not in %s, and are left out: %s", folder, listing(absent))
    return pairs


def _joined(parts: list[Video]) -> Video:
    """Returns the whole of a video that `convert` may have cut into parts."""
    if len(parts) == 1:
        return parts[0]
    names, tracks = list[str](), dict[object, Track]()
    for part in parts:
        for track in part.tracks:
            masks = {len(names) + frame: mask for frame, mask in track.masks.items()}
            if before := tracks.get(key := track.part_of or track.id):
                boxes, areas = np.r_[before.boxes, track.boxes], np.r_[before.areas, track.areas]
                tracks[key] = replace(before, masks=before.masks | masks, boxes=boxes, areas=areas)
            else:
                tracks[key] = replace(track, masks=masks)
        names += part.file_names
    return replace(parts[0], file_names=names, tracks=[*tracks.values()])


def _categories(labels: Annotations, classes: set[str]) -> dict[str, int]:
    """Returns the labels' category for each of the tracks' classes that has one."""
    ids = {name.casefold(): id_ for id_, name in labels.categories.items()}
    ids |= {name: id_ for id_, name in labels.categories.items()}
    known = {x: ids[key] for x in classes for key in (x.casefold(), x) if key in ids}
    if not known and len(classes) == len(labels.categories) == 1:
        log.warning("The class %s is taken to be %s.", *classes, *labels.categories.values())
        return dict(zip(classes, labels.categories, strict=True))
    if unknown := sorted(classes - known.keys()):
        log.warning("%s has no %s: those tracks are not scored.", labels.path, listing(unknown))
    return known


def _frame_numbers(video: Video, tracks: TracksFolder, info: VideoInfo) -> list[int | None]:
    """Returns each labelled frame's number in the tracked footage."""
    stems, source = [PurePosixPath(name).stem for name in video.file_names], info.path
    is_video = not source or info.joined or source.suffix.lower() in VIDEO_SUFFIXES
    # The names of a folder's files number its frames. Footage that has changed is refused.
    footage = tracks.footage(info.title) if source and (source.exists() or not is_video) else None
    if isinstance(footage, FrameFolder):
        names = file_names_for(as_text(file.stem) for file in footage.files)
        numbers = dict(zip(names, footage.numbers, strict=True))
        return [numbers.get(stem) for stem in file_names_for(stems)]
    found, origin = numbers_in(stems), video.mmvis_footage
    # Names that have a frame 0 can only count from it.
    if found is None or not (0 in found or (origin and origin.numbered)):
        raise MmvisError(
            f"The name {video.file_names[0]} does not tell which frame of {info.title} it is. Run "
            "mmvis convert on the labels with --frames VIDEO and --first-frame N, where N is the "
            "names' number for its first frame: 0 if mmvis named them, and 1 if ffmpeg did."
        )
    return list(found)


def _excerpt(video: Video, positions: list[int]) -> Video:
    places, tracks = {position: place for place, position in enumerate(positions)}, []
    for track in video.tracks:
        kept = sorted((places[x], row, x) for row, x in enumerate(track.masks) if x in places)
        masks, rows = {place: track.masks[x] for place, _, x in kept}, [x[1] for x in kept]
        if masks:
            tracks.append(
                replace(track, masks=masks, boxes=track.boxes[rows], areas=track.areas[rows])
            )
    return replace(video, file_names=[video.file_names[x] for x in positions], tracks=tracks)


def _tracks(
    tracked: VideoTracks, video: Video, numbers: np.ndarray, boxes: bool
) -> Iterable[tuple[int, float, Masks]]:
    """Yields each track that is in any of these frames, with its score over the whole video."""
    labelled = tracked.select(np.flatnonzero(np.isin(tracked.columns["frame"], numbers)))
    if boxes:
        masks = [_rectangle(x, video) for x in zip(*map(labelled.columns.get, BOX), strict=True)]
    else:
        masks = [
            msgspec.Raw(msgspec.json.encode(x)) for x in labelled.rles(np.arange(len(labelled)))
        ]
    places = numbers.searchsorted(labelled.columns["frame"]).tolist()
    for track, rows in labelled.rows_by_track.items():
        score = tracked.labels_and_scores[track][1]
        yield track, score, {places[row]: masks[row] for row in rows.tolist()}


def _rectangle(box: Iterable[float], video: Video) -> msgspec.Raw:
    size = video.height, video.width
    corners = np.nan_to_num(list(box)).round().clip(0, size[::-1] * 2)
    x1, y1, x2, y2 = corners.astype(int).tolist()
    tops = np.arange(x1, x2 if y2 > y1 else x1) * video.height
    boundaries = np.setxor1d(tops + y1, tops + y2)  # Columns of full height run into each other.
    return msgspec.Raw(msgspec.json.encode(rle.encode(boundaries, *size)))


def _report_left_out(labelled: list[Video], kept: list[Video], folder: Path) -> None:
    total, shared = (sum(len(video.file_names) for video in x) for x in (labelled, kept))
    if not shared:
        raise MmvisError(
            f"{folder} has none of the labelled frames, such as {labelled[0].file_names[0]}. Track "
            "the video again, with a --start, --end and --stride that take them in."
        )
    if shared < total:
        log.warning("Only %d of the %d labelled frames were tracked, and count.", shared, total)
