"""Writes matched clips as a data set: labels.json, and the labelled frames under frames/."""

import logging
from contextlib import closing
from pathlib import Path

from mmvis.base.errors import counted
from mmvis.base.files import atomic_write, link_or_copy
from mmvis.base.logs import progress, progress_bar
from mmvis.base.names import as_text, file_names_for
from mmvis.base.paths import FRAMES, LABELS
from mmvis.drawing.overlay import encode_image
from mmvis.formats.clips import Clip, FrameKey, Options
from mmvis.formats.youtube_vis.clips import write_youtube_vis
from mmvis.labels.conversion.flags import warn_of_likely_mistakes
from mmvis.labels.conversion.matching import Match, handle_missing
from mmvis.labels.conversion.segmenting import segment
from mmvis.video.footage import FrameFolder
from mmvis.video.frames import has_high_bit_depth, read_frame

log = logging.getLogger(__name__)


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
        clip, footage, _ = match
        (folder := root / name).mkdir(parents=True)
        if isinstance(footage, FrameFolder):
            files = _copy(match, footage, folder)
        else:
            files = _extract(match, folder, options)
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


def _copy(match: Match, footage: FrameFolder, folder: Path) -> dict[FrameKey, Path]:
    """Links or copies a folder's labelled frames.

    Those of a high bit depth are scaled to 8 bits.
    """
    clip, _, positions = match
    files = {frame: footage.files[position] for frame, position in positions.items()}
    stems = file_names_for(as_text(file.stem) for file in files.values())
    for frame, stem in zip(progress([*files], folder.name, "frame"), stems, strict=True):
        if has_high_bit_depth(file := files[frame]):
            files[frame] = folder / f"{stem}.png"
            pixels = read_frame(file, clip.size_of(frame), footage.scales)
            files[frame].write_bytes(encode_image(".png", pixels))
        else:
            files[frame] = folder / (stem + file.suffix)
            link_or_copy(file, files[frame])
    return files


def _extract(match: Match, folder: Path, options: Options) -> dict[FrameKey, Path]:
    """Saves a video file's labelled frames, each named by its number."""
    _, video, positions = match
    wanted, files, length = {position: frame for frame, position in positions.items()}, {}, 0
    with closing(video.frames()) as frames, progress_bar(folder.name, len(wanted), "frame") as bar:
        for lazy in frames:
            length += 1
            if (frame := wanted.pop(lazy.number, None)) is not None:
                files[frame] = folder / f"{video.frame_name(lazy.number)}.jpg"
                files[frame].write_bytes(encode_image(".jpg", lazy.load()))
                bar.update()
            if not wanted:
                return files
    # The file has fewer frames than it states.
    handle_missing(match._replace(positions={x: positions[x] for x in files}), length, options)
    return files
