"""The video again, with its tracks drawn over it."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from mmvis.drawing.overlay import Image, Style, caption_of
from mmvis.drawing.trails import Trails
from mmvis.inference.outputs.base import Sink, Step
from mmvis.inference.outputs.painters import Painters
from mmvis.inference.tracked import TrackedFrame, marks_of
from mmvis.video.footage import DEFAULT_RATE, Footage
from mmvis.video.movie import Movie


@contextmanager
def overlay(
    path: Path, footage: Footage, stride: int, style: Style, painters: Painters
) -> Iterator[Sink]:
    """It plays at the footage's own pace."""
    movie = Movie(path, footage.size, footage.rate or DEFAULT_RATE, footage.pixel_aspect, stride)
    trails = Trails(style.trails)

    def sink(frames: Sequence[TrackedFrame]) -> list[Step]:
        if style.trails:  # These need the frames in their order.
            return [lambda: add(frames, pictures(frames))]
        return [partial(add, frames, pictures(frames))]

    def pictures(frames: Sequence[TrackedFrame]) -> Image:
        orders = [
            (trails.behind(marks_of(x, bool(style.trails))), style, caption_of(x.index, x.time))
            for x in frames
        ]
        return painters.paint([frame.image for frame in frames], orders)

    def add(frames: Sequence[TrackedFrame], drawn: Image) -> None:
        for frame, planes in zip(frames, drawn, strict=True):
            movie.add(planes, frame.index, frame.time)

    with closing(movie):
        yield sink
