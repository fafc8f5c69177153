"""Writes a data set from videos of a known number of animals, or says why they do not suit."""

import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mmvis.base.errors import MmvisError, counted
from mmvis.base.files import atomic_write, write_bytes
from mmvis.base.logs import progress
from mmvis.base.names import as_text, command, file_names_for
from mmvis.base.paths import FRAMES, LABELS, PREVIEW
from mmvis.base.watching import is_watched
from mmvis.drawing.overlay import Image, encode_image, outline_mask, save_image, track_colour
from mmvis.formats.clips import Clip, Source
from mmvis.formats.youtube_vis.clips import write_youtube_vis
from mmvis.labels.annotations import Video, read_annotations
from mmvis.labels.background.blobs import Census, take_census
from mmvis.labels.background.subtraction import Samples
from mmvis.labels.dataset import Dataset
from mmvis.video.depth import spread
from mmvis.video.excerpt import WHOLE, Excerpt
from mmvis.video.footage import Footage
from mmvis.video.frames import FrameError, decode_image
from mmvis.video.seeking import Seeker, index_of

log = logging.getLogger(__name__)

_VIDEOS, _LABELLED = 4, 160  # the most videos that are labelled, and the most frames of them all
_SAMPLED, _LEAST_SAMPLED, _MOST_PIXELS = 100, 20, 4 * 10**8  # of one video
_LEAST_FRAMES = 10  # of a video
_LEAST_FITTING = 0.15  # of the sampled frames
_SHOWN, _SHOWN_WIDTH = 6, 960  # frames of the preview, and their width in pixels
_IGNORED = 255, 255, 255  # the colour in it of animals that touch, which training ignores
_FLASH = 2.5  # times the usual brightness
_MOVING = 0.45  # of the picture's tiles. If more change, the camera is taken to move.


class Unsuitable(MmvisError):
    """Says why a video cannot be labelled from its background."""


def label_from_background(
    videos: Sequence[Footage], count: int, name: str, out: Path, excerpt: Excerpt = WHOLE
) -> None:
    """Fills the folder `out` with labelled frames of a few of the videos, and with a preview.

    Each video has `count` animals, whose class gets the `name`. The frames are labelled as
    pictures, since they lie too far apart to be linked.
    """
    chosen = [videos[at] for at in spread(len(videos), _VIDEOS)]
    clips, faults = list[Clip](), list[str]()
    for video, folder in zip(chosen, file_names_for(as_text(x.name) for x in chosen), strict=True):
        try:
            files = _sampled(video, excerpt)
            census = _census(video, files, count).thinned(_LABELLED // len(chosen))
            clips.append(_saved(video, files, census, name, out / FRAMES / folder))
        except Unsuitable as fault:
            faults.append(f"Cannot learn from {video.path}: {fault}")
    if not clips:
        way = f"To label it by clicks instead, run: {command('label', chosen[0].path)}"
        if is_watched.is_set():  # The user is in the editor already.
            way = "Or else outline the animals in a few frames, and train on those."
        raise MmvisError(f"{faults[0]} {way}")
    for text in faults:
        log.warning("%s The other videos serve.", text)
    with atomic_write(out / LABELS) as stream:
        write_youtube_vis(clips, stream)
    dataset = Dataset(labels := read_annotations(out / LABELS), out / FRAMES)
    shown = [labels.videos[at] for at in spread(len(labels.videos), _SHOWN)]
    save_image(out / PREVIEW, np.vstack([_outlined(x, dataset.footage(x)) for x in shown]))


def _outlined(picture: Video, footage: Footage) -> Image:
    """Draws a labelled picture for the preview. It has no tags, which would hide small animals."""
    (width, height), image = footage.size, next(footage.frames()).load().copy()
    scale = _SHOWN_WIDTH / width
    for number, track in enumerate(picture.tracks):
        colour = _IGNORED if track.crowd else track_colour(number)
        outline_mask(image, picture.boundaries(track.masks[0]), colour, max(round(1.5 / scale), 1))
    size = _SHOWN_WIDTH, round(height * scale)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def _saved(
    video: Footage, files: dict[int, bytes], census: Census, name: str, folder: Path
) -> Clip:
    """Saves the frames that fit the count in the folder, and returns their labels."""
    folder.mkdir(parents=True)
    numbers = [*files]
    frames = [numbers[at] for at in census.fitting]
    clip = Clip(folder.name, Source(video.path), video.size, frames, [name], pictures=True)
    for number, (at, are_merged) in zip(frames, census.fitting.items(), strict=True):
        clip.files[number] = folder / f"{number:06d}.jpg"
        write_bytes(clip.files[number], files[number])
        for row, is_merged in enumerate(are_merged.tolist()):
            clip.add((number, row), name, number, census.frames[at].mask(row), None, is_merged)
    for instance in clip.instances.values():
        instance.model_labelled = True
    return clip


def _sampled(video: Footage, excerpt: Excerpt) -> dict[int, bytes]:
    """Returns evenly spread frames as JPEG files, by their numbers, less any blackout or flash."""
    files, levels = {}, {}
    try:
        index = index_of(video)
        numbers = [frame.number for frame in excerpt.of(index.frames())]
    except MmvisError as error:
        raise Unsuitable(str(error)) from None
    wanted = int(np.clip(_MOST_PIXELS // np.prod(video.size), _LEAST_SAMPLED, _SAMPLED))
    with closing(Seeker(video, index)) as seeker:
        for at in progress(spread(len(numbers), wanted), f"Sampling {video.name}", "frame"):
            with suppress(FrameError):
                frame = seeker[number := numbers[at]]
                files[number], levels[number] = encode_image(".jpg", frame), frame[::8, ::8].mean()
    usual = np.median([*levels.values()] or [0])
    return {x: files[x] for x in files if usual / _FLASH <= levels[x] <= usual * _FLASH}


def _census(video: Footage, files: dict[int, bytes], count: int) -> Census:
    """Finds the animals in the frames, and refuses footage in which they cannot be trusted."""
    if len(files) < _LEAST_FRAMES:
        raise Unsuitable(f"a background needs {_LEAST_FRAMES} frames, and it has {len(files)}.")
    encoded = (np.frombuffer(file, np.uint8) for file in files.values())
    samples = Samples([partial(decode_image, video.path, x) for x in encoded])
    if not samples.has_motion():
        raise Unsuitable("nothing moves in it, so no animal can be told from the background.")
    if samples.changed_share() > _MOVING:
        raise Unsuitable("the camera or most of the scene moves, so there is no fixed background.")
    census = take_census(samples, count)
    if len(census.fitting) < _LEAST_FITTING * len(census.frames):
        raise Unsuitable(
            f"only {len(census.fitting)} of {len(census.frames)} sampled frames surely show "
            f"{counted(count, 'animal')}, and the commonest number of moving things is "
            f"{census.usual_count}. Check --count. An animal that never moves, or that is mostly "
            "hidden, is not seen."
        )
    log.info(
        "%s: the animals are %s the background. %d of %d sampled frames show all %d.",
        *(video.name, census.rule.polarity, len(census.fitting), len(files), count),
    )
    return census
