"""Draws tracks over a video's frames, be they labels or results, and makes contact sheets."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from itertools import count, islice, repeat
from typing import NamedTuple

from mmvis.drawing.overlay import SHEET_HEIGHT, Image, Mark, draw, stack, strip
from mmvis.labels.annotations import Annotations, Track, Video
from mmvis.masks import rle
from mmvis.masks.columns import Masks
from mmvis.video.depth import spread
from mmvis.video.footage import Footage, LazyFrame
from mmvis.video.frames import FrameError, require_size

SHEET_FRAMES, SHEET_ROWS = 6, 24


class Scene(NamedTuple):
    """Holds a video together with the marks to draw over each frame."""

    video: Video
    footage: Footage
    marks: Callable[[int], list[Mark]]  # of a frame

    def picture(self, lazy: LazyFrame, height: int | None = None) -> Image:
        """Returns a frame with its marks.

        With a `height`, the text stays legible at that height.
        """
        frame = lazy.load()
        require_size(self.footage.path, frame.shape[1::-1], (self.video.width, self.video.height))
        return draw(frame, self.marks(lazy.number), height)


class Figure(NamedTuple):
    """Holds a track to draw, with its masks as a file stores them."""

    track: int  # decides the colour
    text: str
    masks: Masks
    brief: str | None = None  # as for Mark


def scene_of(video: Video, footage: Footage, figures: Sequence[Figure]) -> Scene:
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
        scene_of(video, frames, list(map(figure, count(1), video.tracks, repeat(video))))
        for video, frames in zip(annotations.videos, footage, strict=True)
    ]


def contact_sheet(scenes: Sequence[Scene], most: int = SHEET_ROWS) -> Image | None:
    """Returns a contact sheet, with a row of frames for each of up to `most` videos."""
    if all(scene.video.picture for scene in scenes):
        return _sheet_of_pictures(scenes, most)
    rows = []
    for index in spread(len(scenes), most):
        scene, row = scenes[index], []
        length = len(scene.video.file_names)
        wanted = spread(length, SHEET_FRAMES)
        with closing(scene.footage.frames()) as frames:
            for lazy in islice(frames, length):
                if lazy.number in wanted:
                    with suppress(FrameError):
                        row.append(scene.picture(lazy, SHEET_HEIGHT))
        if row:
            rows.append(strip(row, scene.video.name))
    return stack(rows) if rows else None


def _sheet_of_pictures(scenes: Sequence[Scene], most: int) -> Image | None:
    drawn = []
    for scene in (scenes[index] for index in spread(len(scenes), most * SHEET_FRAMES)):
        with closing(scene.footage.frames()) as frames, suppress(FrameError):
            drawn.append((scene.video.name, scene.picture(next(frames), SHEET_HEIGHT)))
    rows = [drawn[start : start + SHEET_FRAMES] for start in range(0, len(drawn), SHEET_FRAMES)]
    strips = [strip([x for _, x in row], ", ".join(name for name, _ in row)) for row in rows]
    return stack(strips) if strips else None
