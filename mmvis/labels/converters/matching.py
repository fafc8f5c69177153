"""Finds the frame that each of a clip's labels belongs to."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple, cast

from mmvis.base import limits
from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.logs import progress_bar
from mmvis.base.names import frame_numbers
from mmvis.labels.converters.clips import UNSTATED, Clip, FrameKey, LeftOut, Options
from mmvis.labels.converters.search import Search, frame_stem, positions_by_name
from mmvis.labels.converters.segmenting import fit_prompts
from mmvis.video.footage import Footage, FrameFolder
from mmvis.video.frames import Size, single_frame_size

log = logging.getLogger(__name__)

_LISTED = 6


class Match(NamedTuple):
    clip: Clip
    footage: Footage
    positions: dict[FrameKey, int]  # of each of the clip's frames in the footage, from 0


def match_frames(groups: list[list[Clip]], options: Options) -> list[Match]:
    """A group's clips come from one file, or from one tree of PNGs."""
    matches = []
    total = sum(map(len, groups))
    with progress_bar("Finding frames", total, "video") as bar:
        for clip, footage in _with_footage(groups, options):
            if clip.size == UNSTATED:
                clip.size = footage.size
            if not isinstance(footage, FrameFolder):
                for size in {clip.size, *clip.sizes.values()}:
                    _require_size(clip, size, footage.path, footage.size)
                positions, length = _in_video(clip, footage, options.first_frame)
            else:
                positions, length = _in_folder(clip, footage, options.first_frame), footage.count
                for frame, position in positions.items():
                    file = footage.files[position]
                    _require_size(clip, clip.size_of(frame), file, single_frame_size(file))
            settle_missing(Match(clip, footage, positions), length, options)
            if options.segmenter:
                fit_prompts(clip)
            if kept := {frame: positions[frame] for frame in clip.frames}:
                matches.append(Match(clip, footage, kept))
            bar.update()
    _require_distinct(matches)
    return matches


def settle_missing(match: Match, length: int, options: Options) -> None:
    """Refuse frames that have no position. With --skip-missing, leave them out, unless all do."""
    clip, footage, positions = match
    if not (missing := len(clip.frames) - len(positions)):
        return
    examples = islice((frame for frame in clip.frames if frame not in positions), _LISTED)
    rest = f" and {missing - _LISTED} more" if missing > _LISTED else ""
    message = (
        f"{clip.source} labels {counted(len(clip.frames), 'frame')} of {clip.name}, up to "
        f"{clip.frames[-1]}, but {clip.source.shown(footage.path)} has {counted(length, 'frame')} "
        f"and lacks {listing(examples)}{rest}."
    )
    if not options.skip_missing or not positions:
        raise MmvisError(
            f"{message} If the two are numbered differently, add --first-frame with the labels' "
            "number for the first frame. If those frames are really gone, add --skip-missing."
        )
    log.warning("%s Leaving those out.", message)
    clip.keep([*positions], LeftOut.MISSING_FRAME)


def _with_footage(groups: list[list[Clip]], options: Options) -> Iterator[tuple[Clip, Footage]]:
    """Footage that one clip has by name never stands in for another's."""
    clips = [(clip, len(group) == 1) for group in groups for clip in group if clip.frames]
    search = Search(options.frames, (clip.source.path for clip, _ in clips))
    named = [_listed_files(clip) or search.by_name(clip, alone) for clip, alone in clips]
    taken = {footage.path.resolve() for footage in named if footage}
    for (clip, alone), footage in zip(clips, named, strict=True):
        yield clip, footage or search.only_one(clip, alone, taken)


def _listed_files(clip: Clip) -> FrameFolder | None:
    files = [*clip.files.values()]
    return FrameFolder(files[0].parent, files) if files else None


def _in_video(clip: Clip, video: Footage, first: int | None) -> tuple[dict[FrameKey, int], int]:
    """The positions, and the video's length as far as it is needed."""
    numbers = _numbers(clip)
    first = clip.first_frame if first is None else first
    if first is None and min(numbers) == 1:
        log.warning(
            "%s starts at 1, which is taken to be the second frame of %s. If the labels count "
            "from 1, add --first-frame 1.",
            clip.source,
            video.path,
        )
    first = first or 0
    length = _length(video, max(numbers) - first + 1 if min(numbers) >= first else limits.FRAMES)
    pairs = zip(clip.frames, numbers, strict=True)
    return {
        frame: number - first for frame, number in pairs if 0 <= number - first < length
    }, length


def _length(video: Footage, at_most: int) -> int:
    """The length that a file states may be wrong, so labels are not refused on its word."""
    if video.count and video.count >= at_most:
        return video.count
    counted = 0
    with closing(video.frames()) as shots, progress_bar(video.name, video.count, "frame") as bar:
        for _ in islice(shots, at_most):
            bar.update()
            counted += 1
    return counted


def _in_folder(clip: Clip, folder: FrameFolder, first: int | None) -> dict[FrameKey, int]:
    if clip.files:
        positions = {frame: position for position, frame in enumerate(clip.files)}
        return {frame: positions[frame] for frame in clip.frames if frame in positions}
    if first is None and (positions := positions_by_name(clip, folder)):
        return positions
    numbers = _numbers(clip)
    theirs = _file_numbers(clip, folder, max(numbers)) if first is None else count(first)
    known = dict(zip(theirs, range(folder.count), strict=False))
    pairs = zip(clip.frames, numbers, strict=True)
    return {frame: known[number] for frame, number in pairs if number in known}


def _file_numbers(clip: Clip, folder: FrameFolder, last: int) -> Iterable[int]:
    """The numbers that the labels use for a folder's files."""
    if not (numbers := frame_numbers([file.stem for file in folder.files])):
        return count(clip.first_frame or 0)
    # Labels that count frames go by names only where the folder is a part or a sample of the video.
    from_the_start = numbers[0] <= 1 and numbers[-1] - numbers[0] + 1 == len(numbers)
    first = clip.first_frame or 0
    whole = from_the_start or len(numbers) == last + 1 - first
    return count(first) if clip.by_position and whole else numbers


def _numbers(clip: Clip) -> Sequence[int]:
    if isinstance(clip.frames[0], int):
        return cast(Sequence[int], clip.frames)
    numbers = frame_numbers([frame_stem(clip, str(frame)) for frame in clip.frames])
    if numbers is None:
        raise MmvisError(
            f"{clip.source}: the names {listing(clip.frames, 3)} neither are those of frames nor "
            "number them. Give each frame one file, named as the frame or by its number."
        )
    return numbers


def _require_size(clip: Clip, stated: Size, path: Path, size: Size | None) -> None:
    if size is None:
        raise MmvisError(f"Cannot decode {clip.source.shown(path)}. Restore it.")
    if size != stated:
        sideways = size == stated[::-1]
        turned = " Frames are turned as their EXIF or rotation tag says." if sideways else ""
        raise MmvisError(
            f"The masks of {clip.name} are {stated[0]}x{stated[1]}, but "
            f"{clip.source.shown(path)} is {size[0]}x{size[1]}.{turned} Give the frames that "
            "were labelled."
        )


def _require_distinct(matches: list[Match]) -> None:
    users: dict[tuple[Path, str], Clip] = {}
    for clip, footage, positions in matches:
        place = footage.path.resolve()
        for position in positions.values():
            first = users.setdefault((place, footage.frame_name(position)), clip)
            if first is not clip:
                raise MmvisError(
                    f"{first.source} ({first.name}) and {clip.source} ({clip.name}) both label the "
                    f"frames of {clip.source.shown(footage.path)}. Give one of them, or name each "
                    "video as its labels are named."
                )
