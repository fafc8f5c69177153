"""YouTube-VIS average precision: COCO's protocol, with videos for images and tracks for objects.

T IoU thresholds, P predictions, G ground truths.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis import rle
from mmvis.data.annotations import Annotations, Track, Video, video_key
from mmvis.evaluation.results import Result

# These exact float64 values, such as 0.8999999999999999, are part of the protocol.
THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
AREAS = {
    "all": (0, 1e10),
    "small": (0, 128**2),
    "medium": (128**2, 256**2),
    "large": (256**2, 1e10),
}
MOST_TRACKS = 100  # per video and category


class _Metric(NamedTuple):
    area: str = "all"
    limit: int = MOST_TRACKS
    iou: float | None = None


METRICS = {
    "AP": _Metric(),
    "AP50": _Metric(iou=0.5),
    "AP75": _Metric(iou=0.75),
    "APs": _Metric("small"),
    "APm": _Metric("medium"),
    "APl": _Metric("large"),
    "AR1": _Metric(limit=1),
    "AR10": _Metric(limit=10),
    "AR100": _Metric(),
    "ARs": _Metric("small"),
    "ARm": _Metric("medium"),
    "ARl": _Metric("large"),
}


@dataclass(frozen=True)
class Scores:
    """Values from 0 to 1. A summary value is -1 if no ground truth falls under it."""

    summary: dict[str, float]  # the official twelve, in their order
    per_class: dict[str, float]  # AP of the classes that have ground truth

    def __str__(self) -> str:
        lines = []
        for name, metric in METRICS.items():
            title = "Average Precision  (AP)" if "AP" in name else "Average Recall     (AR)"
            iou = "0.50:0.95" if metric.iou is None else f"{metric.iou:.2f}"
            lines.append(
                f" {title} @[ IoU={iou:<9} | area={metric.area:>6} | maxDets={metric.limit:>3} ]"
                f" = {self.summary[name]:.3f}"
            )
        width = max(map(len, self.per_class), default=0)
        classes = [f"  {name:<{width}}  {value:.3f}" for name, value in self.per_class.items()]
        return "\n".join([*lines, "", " AP per class", *classes])


class _Matches(NamedTuple):
    """The predictions of one video and category, by falling score, judged for one area range."""

    scores: NDArray[np.float64]  # [P]
    true: NDArray[np.bool_]  # [T, P]
    false: NDArray[np.bool_]  # [T, P]; a prediction that is neither is ignored
    truths: int


def score(annotations: Annotations, results: Sequence[Result]) -> Scores:
    predicted = defaultdict(list)
    for result in sorted(results, key=lambda result: -result.score):
        predicted[video_key(result.video_id), result.category_id].append(result)

    matches: dict[tuple[str, int], list[_Matches]] = defaultdict(list)
    for video in sorted(annotations.videos, key=lambda video: video_key(video.id)):
        for category in annotations.categories:
            truths = [track for track in video.tracks if track.category_id == category]
            predictions = predicted.get((video_key(video.id), category), [])[:MOST_TRACKS]
            if truths or predictions:
                for area, judged in _judge(video, truths, predictions).items():
                    matches[area, category].append(judged)

    def by_class(name: str) -> dict[str, float]:
        metric, values = METRICS[name], {}
        rows = slice(None) if metric.iou is None else np.isclose(THRESHOLDS, metric.iou)
        for category, class_name in annotations.categories.items():
            videos = matches[metric.area, category]
            if any(video.truths for video in videos):
                precision, recall = _accumulate(videos, metric.limit)
                values[class_name] = float((precision if "AP" in name else recall)[rows].mean())
        return values

    summary = {name: float(np.mean([*by_class(name).values()] or -1)) for name in METRICS}
    return Scores(summary, by_class("AP"))


def _judge(video: Video, truths: list[Track], predictions: list[Result]) -> dict[str, _Matches]:
    actual = [_volume(video, track.masks)[0] for track in truths]
    volumes = [_volume(video, result.segmentations) for result in predictions]
    ious = [[_iou(volume, other) for other in actual] for volume, _ in volumes]
    scores = np.array([result.score for result in predictions])
    sizes = np.array([_mean_area(areas) for _, areas in volumes])
    truth_sizes = [_mean_area(track.areas) for track in truths]
    crowds = [track.crowd for track in truths]

    judged = {}
    for area, (least, most) in AREAS.items():
        ignored = [c or not least <= s <= most for c, s in zip(crowds, truth_sizes, strict=True)]
        partners = np.array([_match(ious, t, ignored, crowds) for t in THRESHOLDS], np.int64)
        true = ~np.array([*ignored, True])[partners]
        false = (partners < 0) & (sizes >= least) & (sizes <= most)
        judged[area] = _Matches(scores, true, false, ignored.count(False))
    return judged


def _volume(video: Video, masks: list[msgspec.Raw]) -> tuple[rle.Edges, NDArray[np.float64]]:
    """A track as one mask, with its frames laid end to end, and its area in each frame."""
    frames = [video.edges(mask) for mask in masks]
    pixels = video.width * video.height
    volume = np.concatenate([edges + index * pixels for index, edges in enumerate(frames)])
    return volume, np.array([rle.area(edges) for edges in frames], np.float64)


def _iou(a: rle.Edges, b: rle.Edges) -> float:
    shared = rle.intersection(a, b)
    return shared and shared / (rle.area(a) + rle.area(b) - shared)


def _mean_area(areas: NDArray[np.float64]) -> float:
    return float(areas[areas != 0].mean()) if areas.any() else 0.0


def _match(
    ious: list[list[float]], threshold: float, ignored: list[bool], crowds: list[bool]
) -> list[int]:
    """Each prediction's ground truth, or -1. Ignored ones come last; ties go to the later one."""
    taken: set[int] = set()
    partners = []
    for row in ious:
        free = [g for g, iou in enumerate(row) if iou >= threshold and g not in taken]
        best = max(((not ignored[g], row[g], g) for g in free), default=(-1,))[-1]
        if free and not crowds[best]:
            taken.add(best)
        partners.append(best)
    return partners


def _accumulate(
    videos: list[_Matches], limit: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """One category's average precision [T] and final recall [T]."""
    truths = sum(video.truths for video in videos)
    order = np.argsort(-np.concatenate([video.scores[:limit] for video in videos]), kind="stable")
    hits = np.hstack([video.true[:, :limit] for video in videos])[:, order]
    true = hits.cumsum(1)
    false = np.hstack([video.false[:, :limit] for video in videos])[:, order].cumsum(1)
    precision = np.pad(true / (true + false + np.spacing(1)), ((0, 0), (0, 1)))
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    reached = np.array([np.searchsorted(recall, RECALLS) for recall in true / truths])
    return np.take_along_axis(envelope, reached, 1).mean(1), hits.sum(1) / truths
