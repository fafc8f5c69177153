"""Runs `mmvis show`, which draws labels, results or a folder of tracks over their videos."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmvis.base import limits
from mmvis.base.errors import MmvisError, suggestion
from mmvis.base.files import parse_json, read_head, read_utf8
from mmvis.base.logs import progress_bar
from mmvis.base.names import file_names_for
from mmvis.base.outputs import claim
from mmvis.drawing.overlay import SHEET_HEIGHT, Image, Style, caption_of, save_image, stack, strip
from mmvis.evaluation.results import Results, read_results
from mmvis.evaluation.tracked import align
from mmvis.formats.tracks_folder import TracksFolder, open_tracks
from mmvis.labels.annotations import Annotations
from mmvis.labels.checking import read_checked_annotations
from mmvis.labels.dataset import Dataset
from mmvis.labels.layouts import find_annotations, find_image_root
from mmvis.labels.scenes import SHEET_FRAMES, SHEET_ROWS, Scene, label_scenes
from mmvis.pipelines.overlay import (
    MarkedFrame,
    Panel,
    draw_panels,
    marked_frames,
    with_trails,
    write_overlay,
)
from mmvis.pipelines.pictures import result_scenes
from mmvis.video.depth import spread
from mmvis.video.excerpt import Excerpt
from mmvis.video.footage import DEFAULT_RATE, Footage, LazyFrame
from mmvis.video.frames import FrameError
from mmvis.video.movie import Movie

log = logging.getLogger(__name__)

OVERVIEW = "overview.jpg"


class VideoToRender(NamedTuple):
    """Holds some footage, and the means to mark its frames."""

    name: str
    footage: Footage
    mark: Callable[[Iterable[LazyFrame], Style], Iterator[MarkedFrame]]
    panels: int = 1
    stride: int = 1


def show(
    videos: list[VideoToRender], wanted: list[str], out: Path, style: Style, part: Excerpt
) -> Path:
    """Writes a movie for each video that is `wanted`, or else for all, and returns the overview."""
    known = {video.name for video in videos}
    if unknown := [name for name in wanted if name not in known]:
        raise MmvisError(f"There is no video {unknown[0]!r}. {suggestion(unknown[0], known)}")
    videos = [video for video in videos if not wanted or video.name in wanted]
    movies = [f"{name}.mp4" for name in file_names_for(video.name for video in videos)]
    inputs = [file for video in videos for file in video.footage.files]
    with claim(out, [OVERVIEW, *movies], inputs=inputs) as outputs:
        rows, listed = list[Image](), spread(len(videos), SHEET_ROWS)
        for place, (video, name) in enumerate(zip(videos, movies, strict=True)):
            with outputs.writing(name) as path:
                stills = _write_movie(video, path, style, part)
            if stills and (place in listed or not rows):
                rows.append(strip(stills, video.name))
        if not rows:
            raise MmvisError(
                "There is no frame to draw. Check --start and --end, and any labels with mmvis "
                "check."
            )
        with outputs.writing(OVERVIEW) as path:
            save_image(path, stack(rows))
    return out / OVERVIEW


def _write_movie(video: VideoToRender, path: Path, style: Style, part: Excerpt) -> list[Image]:
    """Writes one movie, and returns a few of its frames, from start to end, for the overview."""
    footage, (width, height) = video.footage, video.footage.size
    total = replace(part, stride=video.stride).count(footage.count, footage.rate) or 0
    chosen, stills = spread(total, max(SHEET_FRAMES // video.panels, 1)), list[Image]()

    def sampled(frames: Iterable[MarkedFrame]) -> Iterator[MarkedFrame]:
        for position, (frame, panels) in enumerate(frames):
            if position in chosen or not stills:
                with suppress(FrameError):
                    stills.append(draw_panels(frame.load(), panels, style, SHEET_HEIGHT))
            bar.update()
            yield frame, panels

    size, rate = (width * video.panels, height), footage.rate or DEFAULT_RATE
    movie = Movie(path, size, rate, footage.pixel_aspect, video.stride)
    with closing(footage.frames()) as frames, progress_bar(video.name, total, "frame") as bar:
        marked = with_trails(video.mark(part.of(frames), style), style.trails)
        write_overlay(movie, sampled(marked), style)
    return stills


def from_tracks(
    folder: Path, moved: Path | None, min_score: float, rate: Fraction | None
) -> list[VideoToRender]:
    """Lists a folder's videos. `moved` is the footage, or a folder that holds it, if that moved."""
    tracks, videos, faults = open_tracks(folder, moved), [], []
    for title in tracks:
        try:
            footage = tracks.footage(title, rate)
        except MmvisError as error:
            faults.append(error)
        else:
            mark = partial(_mark_tracks, tracks, title, min_score)
            videos.append(VideoToRender(title, footage, mark, 1, tracks.infos[title].stride or 1))
    if faults and not videos:
        raise faults[0]
    for fault in faults:
        log.warning("%s", fault)
    return videos


def _mark_tracks(
    tracks: TracksFolder, title: str, min_score: float, frames: Iterable[LazyFrame], style: Style
) -> Iterator[MarkedFrame]:
    video = tracks[title]
    shown = [track for track, (_, score) in video.labels_and_scores.items() if score >= min_score]
    is_shown = np.isin(video.columns["track"], shown) & ~np.isnan(video.columns["x1"])
    numbers = np.arange(limits.FRAMES) if video.frames is None else video.frames
    return marked_frames(video.select(np.flatnonzero(is_shown)), frames, numbers, style)


def from_file(
    file: Path,
    annotations: Path | None,
    frames: Path | None,
    min_score: float,
    rate: Fraction,
    with_truth: bool,
) -> list[VideoToRender]:
    """Lists the videos of labels or results. `annotations` is the file that results refer to."""
    if not read_head(file).startswith("["):
        if with_truth:
            raise MmvisError(f"{file} holds labels. Give the tracks first, and these as --truth.")
        labels = read_checked_annotations(file)
        return [
            _of_scenes({"": x}) for x in label_scenes(labels, _footage(labels, frames, "", rate))
        ]
    annotations, prefix = (annotations, "") if annotations else _origin(file)
    labels = read_checked_annotations(annotations)
    footage, results = _footage(labels, frames, prefix, rate), read_results(file, labels)
    if with_truth:
        return _beside_truth(results, footage, min_score)
    return [_of_scenes({"": scene}) for scene in result_scenes(results, footage, min_score)]


def from_tracks_and_truth(
    folder: Path, truth: Path, frames: Path | None, min_score: float, rate: Fraction
) -> list[VideoToRender]:
    """Lists the labelled frames of a folder of tracks, with the labels beside the tracks."""
    results = align(folder, read_checked_annotations(truth))
    return _beside_truth(results, _footage(results.annotations, frames, "", rate), min_score)


def _beside_truth(
    results: Results, footage: Sequence[Footage], min_score: float
) -> list[VideoToRender]:
    truths = label_scenes(results.annotations, footage)
    return [
        _of_scenes({"labels": truth, "tracks": found}, results.frame_numbers(truth.video))
        for truth, found in zip(truths, result_scenes(results, footage, min_score), strict=True)
    ]


def _of_scenes(scenes: dict[str, Scene], numbers: Sequence[int] = ()) -> VideoToRender:
    """Sets scenes side by side. Labelled frames show their numbers, and no times."""
    video, footage, _ = next(iter(scenes.values()))
    shown = numbers or video.frame_numbers()

    def mark(frames: Iterable[LazyFrame], _: Style) -> Iterator[MarkedFrame]:
        for frame in frames:
            caption = caption_of(shown[frame.number], None)
            yield (
                frame,
                [
                    Panel(x.marks(frame.number), f"{k}  {caption}".strip())
                    for k, x in scenes.items()
                ],
            )

    return VideoToRender(video.name, footage, mark, len(scenes))


def _origin(results: Path) -> tuple[Path, str]:
    """Finds the annotation file and the image root, from the work directory around the results."""
    try:
        run = parse_json(read_utf8(results.with_name("run.json")), dict[str, Any], results)
        split = run["config"]["data"]["test"]
        return find_annotations(split["ann_file"]), split["img_prefix"]
    except (MmvisError, KeyError, TypeError):
        raise MmvisError(
            f"{results} holds results, which do not name their frames. Add --annotations with the "
            "file that they were made for."
        ) from None


def _footage(
    annotations: Annotations, frames: Path | None, prefix: str, rate: Fraction
) -> list[Footage]:
    dataset = Dataset(annotations, find_image_root(str(frames or prefix), annotations))
    return [dataset.footage(video, rate) for video in annotations.videos]
