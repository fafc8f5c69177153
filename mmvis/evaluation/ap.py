"""Computes YouTube-VIS's AP: COCO's protocol, with videos for images and tracks for objects.

Shapes are in T IoU thresholds, P predictions and G ground truths.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmvis.base.groups import Floats, Ints
from mmvis.evaluation.overlaps import Overlaps

# These exact float64 values, such as 0.8999999999999999, are part of the protocol.
THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
AREAS = {
    "all": (0, 1e10),
    "small": (0, 128**2),
    "medium": (128**2, 256**2),
    "large": (256**2, 1e10),
}
COCO_AREAS = {
    "all": (0, 1e10),
    "small": (0, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, 1e10),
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


class _Matches(NamedTuple):
    """Holds how the predictions of one video and category fare in one area range, best first."""

    scores: Floats  # [P]
    true: NDArray[np.bool_]  # [T, P]
    false: NDArray[np.bool_]  # [T, P]; a prediction that is neither is ignored
    truths: int


Judged = dict[str, _Matches]  # by area range


def average_precision(
    judged: Iterable[tuple[int, Judged]], categories: Mapping[int, str]
) -> tuple[dict[str, float], dict[str, float]]:
    """Returns the twelve official figures, and the AP of each class that has ground truth.

    `judged` has the category and the matches of each group of tracks, in the order of video ids.
    """
    matches: dict[tuple[str, int], list[_Matches]] = defaultdict(list)
    for category, by_area in judged:
        for area, outcome in by_area.items():
            matches[area, category].append(outcome)

    @cache
    def curves(area: str, limit: int) -> dict[str, tuple[Floats, ...]]:
        return {
            name: _accumulate(matches[area, category], limit)
            for category, name in categories.items()
            if any(video.truths for video in matches[area, category])
        }

    def by_class(name: str) -> dict[str, float]:
        area, limit, iou = METRICS[name]
        rows = slice(None) if iou is None else np.isclose(THRESHOLDS, iou)
        return {
            class_name: float((precision if "AP" in name else recall)[rows].mean())
            for class_name, (precision, recall) in curves(area, limit).items()
        }

    summary = {name: float(np.mean([*by_class(name).values()] or -1)) for name in METRICS}
    return summary, by_class("AP")


def judge(
    overlaps: Overlaps,
    areas: Mapping[str, tuple[float, float]] = AREAS,
    ious: Floats | None = None,
) -> Judged:
    """Matches predictions to ground truths at each threshold, in each range of areas.

    Another protocol brings its own `areas` and `ious` [P, G].
    """
    rows = (overlaps.ious(MOST_TRACKS) if ious is None else ious).tolist()
    scores = overlaps.scores[:MOST_TRACKS]
    stated, crowds = overlaps.stated_sizes, overlaps.crowds
    measured = overlaps.truths.mean_areas(len(crowds))
    truth_sizes = np.where(np.isnan(stated), measured, stated).tolist()
    sizes = overlaps.predictions.mean_areas(len(overlaps.scores))[:MOST_TRACKS]

    @cache
    def partners(ignored: tuple[bool, ...]) -> Ints:
        return _match(rows, ignored, crowds)

    judged = {}
    for area, (least, most) in areas.items():
        ignored = [c or not least <= s <= most for c, s in zip(crowds, truth_sizes, strict=True)]
        found = partners(tuple(ignored))
        true = ~np.array([*ignored, True])[found]
        false = (found < 0) & (sizes >= least) & (sizes <= most)
        judged[area] = _Matches(scores, true, false, ignored.count(False))
    return judged


def judge_picture(overlaps: Overlaps) -> Judged:
    """Matches a still picture's objects as COCO does, with its areas and its rule for crowds.

    A prediction's overlap with a crowd is the share of it that lies within the crowd.
    """
    areas = overlaps.predictions.total_areas(len(overlaps.scores))[:MOST_TRACKS]
    within = overlaps.intersections(MOST_TRACKS) / np.maximum(areas, 1)[:, None]
    return judge(
        overlaps, COCO_AREAS, np.where(overlaps.crowds, within, overlaps.ious(MOST_TRACKS))
    )


def _match(ious: list[list[float]], ignored: tuple[bool, ...], crowds: list[bool]) -> Ints:
    """Returns [T, P], the ground truth that each prediction matches, or -1."""
    partners, thresholds = np.full((len(THRESHOLDS), len(ious)), -1), THRESHOLDS.tolist()
    taken: set[tuple[int, int]] = set()
    for p, row in enumerate(ious):
        # Ignored ones come last, and ties go to the later one.
        close = ((not ignored[g], iou, g) for g, iou in enumerate(row) if iou >= thresholds[0])
        for _, iou, g in sorted(close, reverse=True):
            for t, threshold in enumerate(thresholds):
                if iou >= threshold and (t, g) not in taken and partners[t, p] < 0:
                    partners[t, p] = g
                    if not crowds[g]:
                        taken.add((t, g))
    return partners


def _accumulate(videos: list[_Matches], limit: int) -> tuple[Floats, Floats]:
    """Returns one category's average precision [T] and final recall [T]."""
    truths = sum(video.truths for video in videos)
    order = np.argsort(-np.concatenate([video.scores[:limit] for video in videos]), kind="stable")
    hits = np.hstack([video.true[:, :limit] for video in videos])[:, order]
    true = hits.cumsum(1)
    false = np.hstack([video.false[:, :limit] for video in videos])[:, order].cumsum(1)
    precision = np.pad(true / (true + false + np.spacing(1)), ((0, 0), (0, 1)))
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    reached = np.array([np.searchsorted(recall, RECALLS) for recall in true / truths])
    return np.take_along_axis(envelope, reached, 1).mean(1), hits.sum(1) / truths
