"""Draws tracks over a video's frames, be they labels or results, and makes contact sheets."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, repeat
from typing import NamedTuple

from mmvis.base.prefetch import in_lists
from mmvis.drawing.overlay import SHEET_HEIGHT, Image, Mark, draw, stack, strip
from mmvis.labels.annotations import Annotations, Track, Video
from mmvis.masks import rle
from mmvis.masks.columns import Masks
from mmvis.video.depth import spread
from mmvis.video.footage import Footage
from mmvis.video.frames import FrameError

SHEET_FRAMES, SHEET_ROWS = 6, 24


class Scene(NamedTuple):
    """Holds a video together with the marks to draw over each frame."""

    video: Video
    footage: Footage
    marks: Callable[[int], list[Mark]]  # of a frame


class Figure(NamedTuple):
    """Holds a track to draw, with its masks as a file stores them."""

    track: int  # decides the colour
    text: str
    masks: Masks
    brief: str | None = None  # as for Mark


def scene_of(video: Video, footage: Footage, figures: Iterable[Figure]) -> Scene:
    """Returns the scene that draws these tracks over a video."""
    by_frame = defaultdict(list)
    for figure in figures:
        for frame in figure.masks:
            by_frame[frame].append(figure)

    def marks(frame: int) -> list[Mark]:
        found = []
        for track, text, masks, brief in by_frame.get(frame, []):
            boundaries = video.boundaries(masks[frame])
            x, y, w, h = rle.bounding_box(boundaries, video.height)
            if w:
                found.append(Mark(track, text, (x, y, x + w, y + h), boundaries, brief))
        return found

    return Scene(video, footage, marks)


def label_scenes(annotations: Annotations, footage: Iterable[Footage]) -> list[Scene]:
    """Returns a scene for each of a file's videos, which draws its labels."""

    def figure(number: int, track: Track, video: Video) -> Figure:
        name = annotations.categories[track.category_id]
        if track.crowd:
            name = f"crowd of {name}"
        if video.picture:  # Its ids link nothing.
            return Figure(number, name, track.masks, str(number))
        return Figure(number, f"{name} {track.shown_id}", track.masks, str(track.shown_id))

    return [
        scene_of(video, frames, map(figure, count(1), video.tracks, repeat(video)))
        for video, frames in zip(annotations.videos, footage, strict=True)
    ]


def contact_sheet(scenes: Sequence[Scene], most: int = SHEET_ROWS) -> Image | None:
    """Returns up to `most` rows, each with a few frames of one video or with a few pictures."""
    in_a_row = SHEET_FRAMES if all(scene.video.picture for scene in scenes) else 1
    chosen = (scenes[index] for index in spread(len(scenes), most * in_a_row))
    drawn = ((scene.video.name, images) for scene in chosen if (images := [*_stills(scene)]))
    rows = [
        strip([x for _, images in row for x in images], ", ".join(name for name, _ in row))
        for row in in_lists(drawn, in_a_row)
    ]
    return stack(rows) if rows else None


def _stills(scene: Scene) -> Iterator[Image]:
    """Yields a few frames from start to end, with marks that stay legible on a contact sheet."""
    wanted = spread(len(scene.video.file_names), SHEET_FRAMES)
    for frame in scene.footage.frames():
        if frame.number in wanted:
            with suppress(FrameError):
                yield draw(frame.load(), scene.marks(frame.number), SHEET_HEIGHT)
