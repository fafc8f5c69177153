"""Finds the frames that a clip's labels belong to."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mmvis.data.converters.clips import Clip, FrameKey, Options
from mmvis.data.footage import VIDEO_SUFFIXES, Footage, FrameFolder, VideoFile, find_footage
from mmvis.data.frames import peek_size
from mmvis.data.layouts import image_roots_near
from mmvis.data.views import Size
from mmvis.errors import MmvisError, listing
from mmvis.names import entries, number_in

log = logging.getLogger(__name__)

FRAME_FOLDERS = ("jpegimages", "images", "frames", "videos", "image_02")
_LEVELS = 4  # of folders around the labels that are searched


class Match(NamedTuple):
    clip: Clip
    path: Path  # of the video file, or of the frames' folder
    frames: dict[FrameKey, Path] | dict[FrameKey, int]  # files, or positions in the video file
    skip_missing: bool


def match_frames(clips: list[Clip], options: Options) -> list[Match]:
    """`clips` come from one file, or from one tree of PNGs."""
    labels = {clip.origin for clip in clips}
    look = cache(lambda folder: _footage_in(folder, labels))
    matches = []
    for clip in clips:
        if files := _named_files(clip, options):
            match = Match(clip, next(iter(files.values())).parent, files, options.skip_missing)
        else:
            origins = filter(None, (clip.origin, clip.beside))
            places = [look(folder) for folder in _places(origins, options)]
            match = _match(clip, _choose(clip, places, alone=len(clips) == 1), options)
        if missing := [frame for frame in clip.frames if frame not in match.frames]:
            report_missing(match, missing, available=None)
        for file in match.frames.values():
            if isinstance(file, Path):
                _require_size(clip, file, peek_size(file))
        matches.append(match)
    return matches


def nearby_footage(origin: Path, options: Options, labels: set[Path]) -> list[list[Footage]]:
    return [_footage_in(folder, labels) for folder in _places([origin], options)]


def report_missing(match: Match, missing: Sequence[FrameKey], available: int | None) -> None:
    """Refuse, or with --skip-missing only warn, unless nothing would be left."""
    clip = match.clip
    if available is None:
        available = sum(
            own.count or 0 for own in find_footage(match.path) if own.path == match.path
        )
    message = (
        f"{clip.beside or clip.origin} labels {len(clip.frames)} frames of {clip.name}, up to "
        f"{clip.frames[-1]}, but {match.path} has {available} frames and lacks {listing(missing)}."
    )
    if not match.skip_missing or len(missing) == len(clip.frames):
        raise MmvisError(
            f"{message} Give the whole video. If the labels count from 1, add --first-frame 1; to "
            "leave those frames out, add --skip-missing."
        )
    log.warning("%s Leaving those out.", message)


def _named_files(clip: Clip, options: Options) -> dict[FrameKey, Path]:
    """The files that the labels name by path, under the first folder that has any of them."""
    if not PurePosixPath(str(clip.frames[0])).suffix or clip.origin.is_dir():
        return {}
    subset, home = clip.origin.stem.removeprefix("instances_"), clip.origin.absolute().parent
    usual = [
        *image_roots_near(clip.origin),
        home.parent / "images" / subset,
        home.parent / "images",
    ]
    for root in [options.frames] if options.frames else usual:
        if files := {k: root / str(k) for k in clip.frames if (root / str(k)).is_file()}:
            return files
    return {}


def _places(origins: Iterable[Path], options: Options) -> list[Path]:
    """Where to look, nearest first."""
    if options.frames:
        return [options.frames]
    places = []
    for origin in origins:
        for folder in [origin.absolute(), *origin.absolute().parents][:_LEVELS]:
            with suppress(OSError):
                content = entries(folder)
                places += [own for own in content if own.name.casefold() in FRAME_FOLDERS]
                places += [own for own in content if own.suffix.lower() in VIDEO_SUFFIXES]
    return places


def _footage_in(place: Path, labels: set[Path]) -> list[Footage]:
    masks = {path.resolve() for path in labels}
    found = find_footage(place)
    return [
        own for own in found if masks.isdisjoint((own.path.resolve(), own.path.resolve().parent))
    ]


def _choose(clip: Clip, places: list[list[Footage]], alone: bool) -> Footage:
    """The footage of the clip's name; or, for a clip `alone`, the only footage that is nearest."""
    candidates = [footage for place in places for footage in place]
    for name in (clip.name, *clip.aliases):
        named = [own for own in candidates if name in _names(own)]
        if named:  # DAVIS has each video in two sizes.
            return next((own for own in named if own.size == clip.size), named[0])
    home = candidates[0].path.parent if candidates else None
    if alone and len(nearest := [own for own in candidates if own.path.parent == home]) == 1:
        return nearest[0]
    among = f" among {listing(own.path for own in candidates)}" if candidates else ""
    raise MmvisError(
        f"{clip.beside or clip.origin}: found no video file or folder of frames named "
        f"{clip.name!r}{among}. Say where the frames are with --frames, and name each video as "
        "its labels are named."
    )


def _names(footage: Footage) -> Iterator[str]:
    yield footage.name
    if footage.name.casefold() in (*FRAME_FOLDERS, "img1"):
        yield footage.path.absolute().parent.name


def _match(clip: Clip, footage: Footage, options: Options) -> Match:
    def number(frame: FrameKey) -> int:
        found = frame if isinstance(frame, int) else number_in(_stem(clip, frame))
        return -1 if found is None else found - options.first_frame

    if isinstance(footage, VideoFile):
        _require_size(clip, footage.path, footage.size)
        positions = {frame: number(frame) for frame in clip.frames if number(frame) >= 0}
        return Match(clip, footage.path, positions, options.skip_missing)
    find = _finder(clip, footage, number)
    files = {frame: file for frame in clip.frames if (file := find(frame))}
    return Match(clip, footage.path, files, options.skip_missing)


def _finder(
    clip: Clip, folder: FrameFolder, number: Callable[[FrameKey], int]
) -> Callable[[FrameKey], Path | None]:
    """By name if the labels have the files' names, or else by number."""
    named = {file.stem: file for file in folder.files}
    if any(isinstance(k, str) and _stem(clip, k) in named for k in clip.frames):
        return lambda frame: named.get(_stem(clip, str(frame)))
    numbered = {n: file for file in folder.files if (n := number_in(file.stem)) is not None}
    exported = all(name.startswith("frame_") for name in named) and min(numbered, default=1) != 1
    if len(numbered) < folder.count or (clip.by_position and not exported):
        numbered = dict(enumerate(folder.files))
    return lambda frame: numbered.get(number(frame))


def _stem(clip: Clip, frame: str) -> str:
    return frame if clip.origin.is_dir() else PurePosixPath(frame).stem


def _require_size(clip: Clip, path: Path, size: Size | None) -> None:
    if size is None:
        raise MmvisError(f"Cannot decode {path}. Restore it, or remove its labels.")
    if size != clip.size:
        turned = " Frames are turned as their EXIF or rotation tag says." * (
            size == clip.size[::-1]
        )
        raise MmvisError(
            f"The masks of {clip.name} are {clip.size[0]}x{clip.size[1]}, but {path} is "
            f"{size[0]}x{size[1]}.{turned} Give the frames that were labelled."
        )
