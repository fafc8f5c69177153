"""What `mmvis show` draws, from labels, results or a folder of tracks. This needs no torch."""

import logging
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmvis.base import limits
from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import parse_json, read_head, read_utf8
from mmvis.base.paths import VIDEO_LIST
from mmvis.drawing.overlay import Mark, caption_of
from mmvis.evaluation.results import Results, read_results
from mmvis.evaluation.tracked import align
from mmvis.inference.outputs.pictures import result_scenes
from mmvis.labels.annotations import Annotations
from mmvis.labels.checking import read_checked_annotations
from mmvis.labels.dataset import Dataset
from mmvis.labels.layouts import find_annotations, find_image_root
from mmvis.labels.scenes import Scene, label_scenes
from mmvis.masks import rle
from mmvis.tracked.recordings import Recordings, listed_sources
from mmvis.tracked.table import Rows
from mmvis.tracked.videos import BOX, CENTROID, SCORE, TrackedVideo, tracked_videos
from mmvis.video.footage import Footage, LazyFrame, find_footage
from mmvis.video.frames import Size

log = logging.getLogger(__name__)


class Panel(NamedTuple):
    title: str
    marks: Callable[[int], list[Mark]]  # of a frame


class Reel(NamedTuple):
    """A video to be drawn, with its panels side by side."""

    name: str
    footage: Footage
    size: Size
    frames: range
    panels: list[Panel]
    numbers: Sequence[int] | None = None  # of labelled frames, whose times are only for playing

    def caption(self, shot: LazyFrame) -> str:
        if self.numbers:
            return caption_of(self.numbers[shot.number], None)
        return caption_of(shot.number, shot.time)


def file_reels(
    file: Path,
    annotations: Path | None,
    frames: Path | None,
    min_score: float,
    rate: Fraction,
    with_truth: bool,
) -> list[Reel]:
    """Of labels or results. `annotations` is the file that results refer to."""
    if not read_head(file).startswith("["):
        if with_truth:
            raise MmvisError(f"{file} holds labels. Give the tracks first, and these as --truth.")
        labels = read_checked_annotations(file)
        return [_reel({"": x}) for x in label_scenes(labels, _footage(labels, frames, "", rate))]
    annotations, prefix = (annotations, "") if annotations else _origin(file)
    labels = read_checked_annotations(annotations)
    footage, results = _footage(labels, frames, prefix, rate), read_results(file, labels)
    if with_truth:
        return _beside_truth(results, footage, min_score)
    return [_reel({"": scene}) for scene in result_scenes(results, footage, min_score)]


def truth_reels(
    folder: Path, truth: Path, frames: Path | None, min_score: float, rate: Fraction
) -> list[Reel]:
    """Of the labelled frames in a folder of tracks."""
    results = align(folder, read_checked_annotations(truth))
    return _beside_truth(results, _footage(results.annotations, frames, "", rate), min_score)


def folder_reels(
    folder: Path, moved: Path | None, min_score: float, rate: Fraction | None
) -> list[Reel]:
    """`moved` is the footage, or a folder that holds it, if that is not where it was."""
    elsewhere, reels, lost = find_footage(moved) if moved else [], [], []
    videos = list(tracked_videos(Recordings(folder), folder))
    for video in videos:
        recording = video.recording.among(elsewhere, video.title, len(videos) == 1)
        video = video._replace(recording=recording)
        if footage := video.recording.footage(_rate_of(video.rows) or rate):
            reels.append(_table_reel(video, footage, min_score))
        else:
            lost.append(video.title)
    if lost:
        message = f"The footage of {listing(lost)} is not where it was. Give it as --frames."
        if not reels:
            raise MmvisError(message)
        log.warning(message)
    if any(video.masks is None and not video.recording.is_overlay for video in videos):
        log.info("Without masks, boxes are drawn. mmvis track --save results keeps the masks.")
    return reels


def _table_reel(video: TrackedVideo, footage: Footage, min_score: float) -> Reel:
    recording, size = video.recording, footage.size
    if recording.is_overlay:
        log.warning(
            "The footage of %s is not known, so only times and trails are added to its overlay. "
            "Give the footage as --frames.",
            video.title,
        )
        video = video._replace(masks=None)
    elif recording.size not in (None, size):
        raise MmvisError(f"{footage.path} is not of the size that was tracked. Give the original.")
    length = max(footage.count or limits.FRAMES, video.rows.frames.max(initial=0) + 1)
    panel = Panel("", _table_marks(video, size, min_score))
    return Reel(video.title, footage, size, recording.frames or range(length), [panel])


def _table_marks(video: TrackedVideo, size: Size, min_score: float) -> Callable[[int], list[Mark]]:
    rows = video.rows
    shown = ~np.isnan(rows.values[:, BOX].sum(1))
    for _, span in video.spans():
        shown[span] &= not rows.values[span, SCORE].mean() < min_score
    order = np.flatnonzero(shown)[rows.frames[shown].argsort(kind="stable")]
    frames = rows.frames[order]

    def mark(row: int, frame: int) -> Mark:
        track, values, mask = int(rows.tracks[row]), rows.values[row].tolist(), None
        if video.masks:
            try:
                mask = rle.parse(video.masks[track][frame], *size[::-1])
            except ValueError as error:
                raise MmvisError(
                    f"The saved mask of track {track} in frame {frame} of {video.title} is "
                    f"damaged: {error}. Restore results.json, or remove it."
                ) from None
        centre = None if np.isnan(values[CENTROID]).any() else values[CENTROID]
        text = "" if video.recording.is_overlay else f"{rows.classes[track]} {track}"
        return Mark(track, text, values[BOX], mask, centre=centre)

    return lambda frame: [
        mark(row, frame) for row in order[slice(*frames.searchsorted([frame, frame + 1]))]
    ]


def _rate_of(rows: Rows) -> Fraction | None:
    """That which `track` was given, for footage that states none."""
    if not (rows.times > 0).any() or not rows.frames.any():
        return None
    return Fraction(rows.frames.max() / rows.times.max()).limit_denominator(1001) or None


def _beside_truth(results: Results, footage: Sequence[Footage], min_score: float) -> list[Reel]:
    truths = label_scenes(results.annotations, footage)
    return [
        _reel({"labels": truth, "tracks": found}, results.frame_numbers(truth.video))
        for truth, found in zip(truths, result_scenes(results, footage, min_score), strict=True)
    ]


def _reel(scenes: dict[str, Scene], numbers: Sequence[int] = ()) -> Reel:
    video, footage, _ = next(iter(scenes.values()))
    panels = [Panel(title, scene.marks) for title, scene in scenes.items()]
    size, frames = (video.width, video.height), range(len(video.file_names))
    return Reel(video.name, footage, size, frames, panels, numbers or video.frame_numbers())


def _origin(results: Path) -> tuple[Path, str]:
    """The annotation file and the image root, from what mmvis left beside the results."""
    if (listed := results.with_name(VIDEO_LIST)).is_file():
        return listed, ""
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
    path = annotations.path
    if path.name == VIDEO_LIST and not frames:
        found = [find_footage(source, rate) if source else [] for source in listed_sources(path)]
        if all(found):
            return [footage[0] for footage in found]
    root = find_image_root(str(frames or prefix), annotations)
    return [Dataset(annotations, root).footage(video, rate) for video in annotations.videos]
