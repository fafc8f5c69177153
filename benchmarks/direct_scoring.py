"""YouTube-VIS AP written straight from the protocol, with pycocotools on each pair of frames.

It is the yardstick for scoring speed, and an independent oracle for mmvis.evaluation.
"""

import json
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco

Track = dict[str, Any]

THRESHOLDS, LIMITS = np.linspace(0.5, 0.95, 10), (1, 10, 100)
RANGES = ((0, 1e10), (0, 128**2), (128**2, 256**2), (256**2, 1e10))


def twelve_numbers(annotations: Path, results: Path) -> list[float]:
    """Masks must be compressed RLE or null."""
    truth = json.loads(annotations.read_text())
    groups: dict[tuple[int, int], tuple[list[Track], list[Track]]] = defaultdict(lambda: ([], []))
    for track in truth["annotations"]:
        groups[track["category_id"], track["video_id"]][0].append(track)
    for track in sorted(json.loads(results.read_text()), key=lambda track: -track["score"]):
        track["areas"] = [mask and int(coco.area(mask)) for mask in track["segmentations"]]
        groups[track["category_id"], track["video_id"]][1].append(track)
    ious = {key: [[_iou(p, t) for t in ts] for p in ps] for key, (ts, ps) in groups.items()}

    categories = sorted({category for category, _ in groups})
    ap, ar = np.full((2, len(RANGES), len(LIMITS), len(THRESHOLDS), len(categories)), np.nan)
    cases = product(enumerate(RANGES), enumerate(THRESHOLDS), enumerate(categories))
    for (r, bounds), (t, threshold), (c, category) in cases:
        keys = sorted(key for key in groups if key[0] == category)
        judged = [_judge(*groups[key], ious[key], bounds, threshold) for key in keys]
        if count := sum(count for count, _ in judged):
            for m, limit in enumerate(LIMITS):
                outcomes = [outcome for _, video in judged for outcome in video[:limit]]
                ap[r, m, t, c], ar[r, m, t, c] = _curve(outcomes, count)
    parts = [ap[0, 2], ap[0, 2, 0], ap[0, 2, 5], *ap[1:, 2], *ar[0], *ar[1:, 2]]
    return [-1 if np.isnan(part).all() else float(np.nanmean(part)) for part in parts]


def _iou(a: Track, b: Track) -> float:
    shared = union = 0
    for pair in zip(a["segmentations"], b["segmentations"], strict=True):
        masks = [mask for mask in pair if mask]
        union += int(coco.area(coco.merge(masks))) if masks else 0
        shared += int(coco.area(coco.merge(masks, intersect=True))) if len(masks) == 2 else 0
    return shared / union if union else 0


def _outside(track: Track, bounds: tuple[float, float]) -> bool:
    areas = [area for area in track["areas"] if area]
    return not bounds[0] <= sum(areas) / max(len(areas), 1) <= bounds[1]


def _judge(
    truths: list[Track],
    predictions: list[Track],
    ious: list[list[float]],
    bounds: tuple[float, float],
    threshold: float,
) -> tuple[int, list[tuple[float, bool | None]]]:
    """How many truths count, and each prediction's score and outcome (None if it is ignored)."""
    ignored = [bool(track["iscrowd"]) or _outside(track, bounds) for track in truths]
    free, outcomes = set(range(len(truths))), list[tuple[float, bool | None]]()
    for prediction, row in zip(predictions[:100], ious, strict=False):
        best, least = None, threshold
        for kind in (False, True):
            for g in sorted(free) if best is None else []:
                if ignored[g] == kind and row[g] >= least:
                    best, least = g, row[g]
        if best is not None and not truths[best]["iscrowd"]:
            free.remove(best)
        skip = _outside(prediction, bounds) if best is None else ignored[best]
        outcomes.append((prediction["score"], None if skip else best is not None))
    return ignored.count(False), outcomes


def _curve(outcomes: list[tuple[float, bool | None]], count: int) -> tuple[float, float]:
    hits = [hit for _, hit in sorted(outcomes, key=lambda pair: -pair[0]) if hit is not None]
    true = np.cumsum(hits)
    precision = true / np.arange(1, len(hits) + 1)
    best = [precision[true / count >= point].max(initial=0) for point in np.linspace(0, 1, 101)]
    return float(np.mean(best)), sum(hits) / count
