"""`mmvis show`: existing labels or tracks, drawn over their videos. This needs no torch."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from mmvis.base.errors import MmvisError, suggestion
from mmvis.base.logs import progress_bar
from mmvis.base.names import file_names_for
from mmvis.base.outputs import claim
from mmvis.base.prefetch import prefetch
from mmvis.distributed.ranks import usable_cores
from mmvis.drawing.overlay import (
    SHEET_HEIGHT,
    Image,
    Mark,
    Style,
    draw,
    save_image,
    stack,
    strip,
)
from mmvis.drawing.trails import Trails
from mmvis.inference.reels import Reel
from mmvis.labels.scenes import SHEET_FRAMES, SHEET_ROWS
from mmvis.video.depth import spread
from mmvis.video.excerpt import Excerpt
from mmvis.video.footage import DEFAULT_RATE, FrameFolder, LazyFrame
from mmvis.video.frames import BadFrames, frames_that_fit, require_size
from mmvis.video.movie import Movie, to_movie_frame

OVERVIEW = "overview.jpg"


def show(reels: list[Reel], wanted: list[str], out: Path, style: Style, part: Excerpt) -> Path:
    """Write a video for each reel that is `wanted` (or else for all), and return the overview."""
    known = {reel.name for reel in reels}
    if unknown := [name for name in wanted if name not in known]:
        raise MmvisError(f"There is no video {unknown[0]!r}. {suggestion(unknown[0], known)}")
    footage = [reel.footage for reel in reels]
    inputs = [
        file for x in footage for file in (x.files if isinstance(x, FrameFolder) else [x.path])
    ]
    reels = [reel for reel in reels if not wanted or reel.name in wanted]
    movies = [f"{name}.mp4" for name in file_names_for(reel.name for reel in reels)]
    with claim(out, [OVERVIEW, *movies], inputs=inputs) as outputs:
        rows, listed = list[Image](), spread(len(reels), SHEET_ROWS)
        for place, (reel, name) in enumerate(zip(reels, movies, strict=True)):
            draft = outputs.scratch / "movie"
            stills = _write_movie(reel, draft, style, part)
            if stills and (place in listed or not rows):
                rows.append(strip(stills, reel.name))
            if draft.exists():
                with outputs.writing(name) as path:
                    draft.rename(path)
        if not rows:
            raise MmvisError(
                "There is no frame to draw. Check --start and --end, and any labels with mmvis "
                "check."
            )
        with outputs.writing(OVERVIEW) as path:
            save_image(path, stack(rows))
    return out / OVERVIEW


def _write_movie(reel: Reel, path: Path, style: Style, part: Excerpt) -> list[Image]:
    """Return a few of its frames, from start to end, for the overview."""
    footage, frames = reel.footage, reel.frames
    rate, bad_frames = footage.rate or DEFAULT_RATE, BadFrames(limit=frames.stop)
    in_part = part.count(frames.stop, footage.rate) or 0
    total = min(len(frames), -(-in_part // frames.step))
    chosen = spread(total, max(SHEET_FRAMES // len(reel.panels), 1))

    def marked(shots: Iterable[LazyFrame]) -> Iterator[tuple[int, LazyFrame, list[list[Mark]]]]:
        trails, places = [Trails(style.trails) for _ in reel.panels], count()
        for shot in shots:
            if shot.number in frames:
                marks = (panel.marks(shot.number) for panel in reel.panels)
                yield next(places), shot, list(map(Trails.added_to, trails, marks))
            if shot.number >= frames[-1]:
                return

    def picture(
        frame: Image, shot: LazyFrame, marks: list[list[Mark]], height: int | None
    ) -> Image:
        when = reel.caption(shot)
        captions = (f"{panel.title}  {when}".strip() for panel in reel.panels)
        drawn = (draw(frame, m, height, style, c) for m, c in zip(marks, captions, strict=True))
        return np.hstack(list(drawn))

    def render(job: tuple[int, LazyFrame, list[list[Mark]]]) -> tuple[LazyFrame, Any, Image | None]:
        place, shot, marks = job
        with bad_frames.skipping(footage.path / f"frame {shot.number}"):
            frame = shot.load()
            require_size(footage.path, frame.shape[1::-1], reel.size)
            still = picture(frame, shot, marks, SHEET_HEIGHT) if place in chosen else None
            return shot, to_movie_frame(picture(frame, shot, marks, None)), still
        return shot, None, None

    size, stills = (reel.size[0] * len(reel.panels), reel.size[1]), []
    with ExitStack() as held:
        movie = Movie(path, size, rate, footage.pixel_aspect, frames.step)
        held.enter_context(closing(movie))
        jobs = marked(part.of(held.enter_context(closing(footage.frames()))))
        bar = held.enter_context(progress_bar(reel.name, total, "frame"))
        rendered = prefetch(render, jobs, len(usable_cores()), frames_that_fit(size))
        for shot, frame, still in held.enter_context(closing(rendered)):
            if frame is not None:
                movie.add(frame, shot.number, shot.time)
            stills += [] if still is None else [still]
            bar.update()
    return stills
