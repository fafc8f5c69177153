"""Writes matched clips as a data set: labels.json, and the labelled frames under frames/."""

import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import cv2

from mmvis.base.errors import counted
from mmvis.base.files import atomic_write, link_or_copy
from mmvis.base.logs import progress_bar
from mmvis.base.names import as_text, file_names_for
from mmvis.base.paths import FRAMES, LABELS
from mmvis.formats.clips import Clip, FrameKey, Options
from mmvis.formats.youtube_vis.clips import write_youtube_vis
from mmvis.labels.conversion.flags import warn_of_likely_mistakes
from mmvis.labels.conversion.matching import Match, handle_missing
from mmvis.labels.conversion.segmenting import segment
from mmvis.video.footage import Footage, FrameFolder
from mmvis.video.frames import Frame, has_high_bit_depth, read_frame

log = logging.getLogger(__name__)

_JPEG_QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 95]


def write_dataset(matches: list[Match], out: Path, options: Options) -> None:
    """Writes matched clips into a folder as labels.json and frames/."""
    clips = write_frames(matches, out / FRAMES, options)
    with atomic_write(out / LABELS) as stream:
        write_youtube_vis(clips, stream)


def write_frames(matches: list[Match], root: Path, options: Options) -> list[Clip]:
    """Stores each clip's labelled frames in a folder under `root`, and segments its prompts.

    Returns:
        The clips that still have frames. Their `name` and `files` are now those under `root`.
    """
    names = file_names_for(as_text(match.clip.name) for match in matches)
    for match, name in zip(matches, names, strict=True):
        clip, footage, positions = match
        (folder := root / name).mkdir(parents=True)
        with progress_bar(name, len(positions), "frame") as bar:
            files = {}
            for frame, file in _store(match, folder, options):
                files[frame] = folder / file
                bar.update()
        clip.name, clip.files = name, files
        place = clip.source.shown(footage.path)
        tracks = "" if clip.pictures else f"{counted(len(clip.instances), 'track')} on "
        kind = "picture" if clip.pictures else "frame"
        log.info("%s: %s%s of %s", name, tracks, counted(len(files), kind), place)
    if options.segmenter:
        segment([match.clip for match in matches], options.segmenter)
    clips = [match.clip for match in matches if match.clip.frames]
    for clip in clips:
        warn_of_likely_mistakes(clip)
    return clips


def _store(match: Match, folder: Path, options: Options) -> Iterator[tuple[FrameKey, str]]:
    if isinstance(match.footage, FrameFolder):
        return _copy(match, match.footage, folder)
    return _extract(match, match.footage, folder, options)


def _copy(match: Match, footage: FrameFolder, folder: Path) -> Iterator[tuple[FrameKey, str]]:
    """Links or copies a folder's labelled frames.

    Those of a high bit depth are scaled to 8 bits.
    """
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
    with closing(video.frames()) as frames:
        for lazy in frames:
            length += 1
            if lazy.number in wanted:
                name = f"{video.frame_name(lazy.number)}.jpg"
                (folder / name).write_bytes(_encoded(lazy.load(), ".jpg"))
                yield wanted.pop(lazy.number), name
            if not wanted:
                return
    for frame in wanted.values():  # The file has fewer frames than it states.
        del match.positions[frame]
    handle_missing(match, length, options)


def _encoded(frame: Frame, suffix: str) -> bytes:
    return cv2.imencode(suffix, frame, _JPEG_QUALITY if suffix == ".jpg" else [])[1].tobytes()
