"""Tracked objects frame by frame, and how they add up to a video's results."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, multimode
from typing import NamedTuple

import msgspec

from mmvis import rle
from mmvis.data.annotations import Annotations, Video
from mmvis.evaluation.results import Result, Results


class Sighting(NamedTuple):
    """One track in one frame."""

    track: int
    label: int  # a position among the annotation file's categories
    score: float
    box: Sequence[float]
    mask: rle.Rle


class TrackedVideo(NamedTuple):
    video: Video
    frames: list[list[Sighting]]


def to_results(tracked: Sequence[TrackedVideo], annotations: Annotations) -> Results:
    """A track has its mean score, and its most frequent label (the lowest, on a tie)."""
    category_ids = list(annotations.categories)
    results = []
    for video, frames in tracked:
        tracks: dict[int, dict[int, Sighting]] = defaultdict(dict)
        for frame, sightings in enumerate(frames):
            for sighting in sightings:
                tracks[sighting.track][frame] = sighting
        for seen in tracks.values():
            masks = (seen[frame].mask if frame in seen else None for frame in range(len(frames)))
            results.append(
                Result(
                    video_id=video.id,
                    category_id=category_ids[min(multimode(s.label for s in seen.values()))],
                    score=fmean(s.score for s in seen.values()),
                    segmentations=[msgspec.Raw(msgspec.json.encode(mask)) for mask in masks],
                )
            )
    return Results(results, annotations)
