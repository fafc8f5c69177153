"""The video again, with its tracks drawn over it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from mmvis.base.processes import SideProcesses
from mmvis.drawing.overlay import Image, Mark, Style, caption_of, draw
from mmvis.drawing.trails import Trails
from mmvis.inference.outputs.base import Sink, Step
from mmvis.inference.tracked import TrackedFrame, marks_of
from mmvis.video.footage import DEFAULT_RATE, Footage
from mmvis.video.movie import Movie, to_movie_frame


@contextmanager
def overlay(
    path: Path, footage: Footage, stride: int, style: Style, processes: SideProcesses
) -> Iterator[Sink]:
    """It plays at the footage's own pace."""
    movie = Movie(path, footage.size, footage.rate or DEFAULT_RATE, footage.pixel_aspect, stride)
    trails = Trails(style.trails)

    def sink(frames: Sequence[TrackedFrame]) -> list[Step]:
        if style.trails:  # These need the frames in their order.
            return [lambda: add(frames, pictures(frames))]
        return [partial(add, frames, pictures(frames))]

    def pictures(frames: Sequence[TrackedFrame]) -> list[Image]:
        orders = [
            (x.image, trails.added_to(marks_of(x, bool(style.trails))), caption_of(x.index, x.time))
            for x in frames
        ]
        return processes.call(_paint, orders, style)

    def add(frames: Sequence[TrackedFrame], drawn: Sequence[Image]) -> None:
        for frame, planes in zip(frames, drawn, strict=True):
            movie.add(planes, frame.index, frame.time)

    with closing(movie):
        yield sink


def _paint(orders: Sequence[tuple[Image, list[Mark], str]], style: Style) -> list[Image]:
    return [to_movie_frame(draw(image, marks, None, style, text)) for image, marks, text in orders]
