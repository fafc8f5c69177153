"""Finds the frame that each of a clip's labels belongs to."""

import logging
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple, cast

from mmvis.base import limits
from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.logs import progress, progress_bar
from mmvis.base.names import as_text
from mmvis.formats.clips import UNSTATED, Clip, FrameKey, LeftOut, Options
from mmvis.formats.names import Origin, composed, numbers_in, without_upload_prefix
from mmvis.formats.search import Search
from mmvis.labels.conversion.segmenting import fit_prompts
from mmvis.labels.layouts import image_roots_near
from mmvis.video.fingerprints import fingerprint
from mmvis.video.footage import Footage, FrameFolder
from mmvis.video.frames import Size, single_frame_size

log = logging.getLogger(__name__)

_LISTED = 6


class Match(NamedTuple):
    """Holds a clip with its footage, and the place of each labelled frame in that."""

    clip: Clip
    footage: Footage
    positions: dict[FrameKey, int]  # of each of the clip's frames in the footage, from 0


def match_frames(groups: list[list[Clip]], options: Options) -> list[Match]:
    """Matches each clip to its frames.

    A group's clips come from one file, or from one tree of PNGs.
    """
    clips = [(clip, len(group) == 1) for group in groups for clip in group if clip.frames]
    search, matches = Search(options.frames, (clip.source.path for clip, _ in clips)), []
    named = [
        _listed_files(clip, options.frames) or clip.known_footage or search.by_name(clip, alone)
        for clip, alone in clips
    ]
    # Footage that one clip has by name never stands in for another's.
    taken = {footage.path.resolve() for footage in named if footage}
    for (clip, alone), found in zip(progress(clips, "Finding frames", "video"), named, strict=True):
        footage = found or search.find(clip, alone, taken)
        if not (clip.origin and clip.files):
            clip.origin = origin_of(footage)
        if clip.size == UNSTATED:
            clip.size = footage.size
        if not isinstance(footage, FrameFolder):
            for size in {clip.size, *clip.sizes.values()}:
                _require_size(clip, size, footage.path, footage.size)
            positions, length = _in_video(clip, footage, options.first_frame)
        else:
            positions, length = _in_folder(clip, footage, options), footage.count
            for frame, position in positions.items():
                file = footage.files[position]
                _require_size(clip, clip.size_of(frame), file, single_frame_size(file))
        handle_missing(Match(clip, footage, positions), length, options)
        fit_prompts(clip)
        if kept := {frame: positions[frame] for frame in clip.frames}:
            matches.append(Match(clip, footage, kept))
    _require_distinct(matches)
    return matches


def origin_of(footage: Footage) -> Origin:
    """Returns the note on a data set's video that says where its frames were taken from."""
    is_video = not isinstance(footage, FrameFolder)
    return Origin(as_text(footage.name), is_video, fingerprint(footage) if is_video else None)


def handle_missing(match: Match, length: int, options: Options) -> None:
    """Refuses frames that the footage lacks.

    With --skip-missing, leaves them out unless that is all.
    """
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


def _listed_files(clip: Clip, chosen: Path | None) -> FrameFolder | None:
    """Returns the files that a clip's format names. Paths start at the first root that has any."""
    if clip.by_path:
        for root in [chosen] if chosen else image_roots_near(clip.source.path, coco=True):
            if found := {k: root / str(k) for k in clip.frames if (root / str(k)).is_file()}:
                clip.files = found
                break
    files = [*clip.files.values()]
    return FrameFolder(files[0].parent, files) if files else None


def _in_video(clip: Clip, video: Footage, first: int | None) -> tuple[dict[FrameKey, int], int]:
    """Returns the positions of a clip's frames, and the video's length as far as it is needed."""
    numbers = _numbers(clip, video)
    first = clip.first_frame if first is None else first
    if first is None and min(numbers) > 0:  # Labels that have a frame 0 can only count from it.
        raise MmvisError(
            f"{clip.source} labels {listing(clip.frames, 3)}, and does not say which number the "
            f"first frame of {clip.source.shown(video.path)} has. Add --first-frame 0, as for the "
            "files of mmvis and OpenCV, or --first-frame 1, as for those of ffmpeg and Ultralytics."
        )
    first = first or 0
    length = _length(video, max(numbers) - first + 1 if min(numbers) >= first else limits.FRAMES)
    return _positions(clip, numbers, range(first, first + length)), length


def _length(video: Footage, at_most: int) -> int:
    """Returns a video's length, counting up to `at_most` frames if its header states fewer."""
    if video.count and video.count >= at_most:
        return video.count
    counted = 0
    with closing(video.frames()) as frames, progress_bar(video.name, video.count, "frame") as bar:
        for frame in islice(frames, at_most):
            bar.update()
            counted = frame.number + 1
    return counted


def _in_folder(clip: Clip, folder: FrameFolder, options: Options) -> dict[FrameKey, int]:
    """Returns the positions of a clip's frames among a folder's files."""
    if clip.files:
        return _positions(clip, clip.frames, clip.files)
    names = [composed(file.stem) for file in folder.files]
    stated = options.first_frame is not None or options.same_numbers
    if not stated and isinstance(clip.frames[0], str):
        for stems in _spellings(clip):
            if positions := _positions(clip, stems, names):
                return positions
    numbers, in_names = _numbers(clip, folder), numbers_in(names) or []
    by_number = _positions(clip, numbers, in_names)
    first = clip.first_frame if options.first_frame is None else options.first_frame
    by_count = _positions(clip, numbers, range(first or 0, (first or 0) + len(names)))
    if options.first_frame is not None:
        return by_count
    if in_names and (options.same_numbers or clip.same_numbers):
        return by_number
    if in_names and first is not None:
        # The format counts the video's frames. The folder may be all of them, or a numbered part.
        whole = in_names[0] <= 1 and in_names[-1] - in_names[0] + 1 == len(names)
        if by_number == by_count or len(by_count) < len(by_number) == len(numbers):
            return by_number
        if whole and len(by_number) < len(by_count) == len(numbers):
            return by_count
    other = ", or --same-numbers if they have the numbers in those names" if in_names else ""
    raise MmvisError(
        f"{clip.source} labels {listing(clip.frames, 3)}, but the frames in "
        f"{clip.source.shown(folder.path)} are named {listing(names, 3)}. Add --first-frame N if "
        f"the labels count those files from N{other}."
    )


def _positions(clip: Clip, keys: Sequence[object], theirs: Iterable[object]) -> dict[FrameKey, int]:
    """Returns the position among `theirs` of each frame's key, where it has one."""
    known = {key: position for position, key in enumerate(theirs)}
    return {frame: known[key] for frame, key in zip(clip.frames, keys, strict=True) if key in known}


def _spellings(clip: Clip) -> list[list[str]]:
    """Returns the frames' names without a suffix: as they stand, and as before their upload."""
    stems = [composed(PurePosixPath(x).stem if clip.by_path else x) for x in map(str, clip.frames)]
    return [stems, [*map(without_upload_prefix, stems)]]


def _numbers(clip: Clip, footage: Footage) -> Sequence[int]:
    """Returns the numbers of a clip's frames. Digits in the video's own name are none."""
    if isinstance(clip.frames[0], int):
        return cast(Sequence[int], clip.frames)
    for stems in _spellings(clip):
        bare = [re.sub(rf"^{re.escape(footage.name)}(?=\D)", "", stem) for stem in stems]
        if numbers := numbers_in(bare):
            return numbers
    raise MmvisError(
        f"{clip.source}: the names {listing(clip.frames, 3)} neither are those of frames in "
        f"{clip.source.shown(footage.path)} nor number them. Name each file as its frame is "
        "named, or by the frame's number alone."
    )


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
    """Refuses a frame that is labelled twice."""
    users: dict[tuple[Path, object], tuple[Clip, FrameKey]] = {}
    for clip, footage, positions in matches:
        place = footage.path.resolve()
        for frame, position in positions.items():
            file = footage.files[position] if isinstance(footage, FrameFolder) else None
            key = (file.parent.resolve(), file.stem) if file else (place, position)
            first, other = users.setdefault(key, (clip, frame))
            if first is not clip or other != frame:
                raise MmvisError(
                    f"{first.source} ({other}) and {clip.source} ({frame}) both label the same "
                    f"frame of {clip.source.shown(footage.path)}. Give one of them, or name each "
                    "video and frame as its labels are named."
                )
