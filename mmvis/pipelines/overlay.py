"""Draws tracks over a video's frames and encodes them, for `mmvis track` and `mmvis show` alike."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from mmvis.base import limits
from mmvis.base.groups import Ints
from mmvis.base.prefetch import in_lists, prefetch
from mmvis.base.processes import NO_PROCESSES, SideProcesses
from mmvis.distributed.ranks import usable_cores
from mmvis.drawing.overlay import Image, Mark, Style, caption_of, draw, marks_of
from mmvis.drawing.trails import Trails
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.footage import LazyFrame
from mmvis.video.frames import BadFrames, frames_that_fit
from mmvis.video.movie import Movie, to_movie_frame

PAINTERS = 5  # threads, at most


class Panel(NamedTuple):
    """Holds what is drawn over one copy of a frame. A frame's panels stand side by side."""

    marks: list[Mark]
    caption: str


MarkedFrame = tuple[LazyFrame, list[Panel]]


def write_overlay(
    movie: Movie,
    frames: Iterable[MarkedFrame],
    style: Style,
    processes: SideProcesses = NO_PROCESSES,
    group: int = 8,
) -> None:
    """Adds the frames to the movie, and closes it. A frame that cannot be read is left out.

    The caller's thread makes the frames, a few more draw a `group` at a time, and one encodes.
    """
    bad_frames = BadFrames(limit=limits.FRAMES)

    def paint(some: list[MarkedFrame]) -> list[tuple[Image, int, float | None]]:
        places, orders = [], []
        for frame, panels in some:
            with bad_frames.skipping(movie.path / f"frame {frame.number}"):
                orders.append((frame.load(), panels))
                places.append((frame.number, frame.time))
        painted = processes.call(_paint, orders, style)
        return [(planes, *place) for planes, place in zip(painted, places, strict=True)]

    def encode(painted: list[tuple[Image, int, float | None]]) -> None:
        for planes, number, time in painted:
            movie.add(planes, number, time)

    threads, room = min(PAINTERS, len(usable_cores())), frames_that_fit(movie.size)
    group = max(min(group, room // max(threads, 2)), 1)
    with (
        closing(movie),
        closing(prefetch(paint, in_lists(frames, group), threads, room // group)) as painted,
        closing(prefetch(encode, painted, 1, room - 1)) as encoded,
    ):
        for _ in encoded:
            pass


def with_trails(frames: Iterable[MarkedFrame], length: int) -> Iterator[MarkedFrame]:
    """Adds to each mark its track's path over the last `length` frames."""
    trails = dict[int, Trails]()
    for frame, panels in frames:
        for position, (marks, caption) in enumerate(panels):
            trailed = trails.setdefault(position, Trails(length)).added_to(marks)
            panels[position] = Panel(trailed, caption)
        yield frame, panels


def marked_frames(
    video: VideoTracks, frames: Iterable[LazyFrame], numbers: Ints, style: Style
) -> Generator[MarkedFrame, None, None]:
    """Pairs those frames that have one of the `numbers` with their objects in the tracks."""
    classes, frames = video.info.classes, iter(frames)
    frame: LazyFrame | None = None
    for number, found in zip(numbers.tolist(), video.detections(numbers), strict=True):
        while frame is None or frame.number < number:
            if (frame := next(frames, None)) is None:
                return
        if frame.number == number:
            marks = marks_of(found, [classes[x] for x in found.labels.tolist()], bool(style.trails))
            yield frame, [Panel(marks, caption_of(number, frame.time))]


def draw_panels(
    image: Image, panels: Sequence[Panel], style: Style, shown_height: int | None = None
) -> Image:
    """Draws each panel over the image, and sets them side by side."""
    drawn = [draw(image, marks, shown_height, style, caption) for marks, caption in panels]
    return np.hstack(drawn) if drawn[1:] else drawn[0]


def _paint(orders: Sequence[tuple[Image, list[Panel]]], style: Style) -> list[Image]:
    return [to_movie_frame(draw_panels(image, panels, style)) for image, panels in orders]
