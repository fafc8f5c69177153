"""Turns the linked frames of a data set's videos into YouTube-VIS results."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from operator import itemgetter
from typing import NamedTuple

import msgspec
import numpy as np

from mmvis.base.garbage import uncollected
from mmvis.base.groups import rows_by
from mmvis.config.tracker import AnyTracker
from mmvis.evaluation.results import Results
from mmvis.formats.results import Result
from mmvis.labels.annotations import Annotations, Video
from mmvis.masks.columns import Masks
from mmvis.structures.detections import FrameDetections
from mmvis.structures.track_classes import label_and_score, ranked_labels

# The tracker's settings that list each track once, and with its mean score.
PLAIN_RESULTS: dict[str, object] = {
    "classes_per_track": None,
    "length_power": 0.0,
    "max_results": None,
}

_encode = msgspec.json.Encoder().encode


class LinkedVideo(NamedTuple):
    """Pairs a data set's video with its linked frames, whose labels count the file's categories."""

    video: Video
    frames: list[FrameDetections]


def to_results(
    tracked: Sequence[LinkedVideo], annotations: Annotations, config: AnyTracker
) -> Results:
    """Lists each track under the classes and scores that the tracker's config asks for."""
    category_ids, results = list(annotations.categories), list[Result]()
    with uncollected():
        for linked in tracked:
            results += _results_of(linked, category_ids, config)
    return Results(results, annotations)


def _results_of(linked: LinkedVideo, categories: list[int], config: AnyTracker) -> Iterator[Result]:
    video, frames = linked
    if not (masks := [mask for frame in frames for mask in frame.masks]):
        return
    names = "tracks", "labels", "scores", "class_scores", "boxes"
    tracks, labels, scores, class_scores, boxes = (
        np.concatenate([getattr(frame, name) for frame in frames]) for name in names
    )
    numbers = np.repeat(np.arange(len(frames)), [len(frame.masks) for frame in frames]).tolist()
    # A query whose object is away has a box of zeros.
    is_shown, listed = np.count_nonzero(boxes, axis=1) > 0, []
    for rows in sorted(rows_by(tracks).values(), key=lambda rows: rows[0]):
        if not (shown := rows[is_shown[rows]].tolist()):
            continue
        label, mean = label_and_score(labels[rows], scores[rows])
        if config.classes_per_track and class_scores.size:
            by_logits = config.class_mean == "logits"
            ranked = ranked_labels(class_scores[rows], config.classes_per_track, by_logits)
        else:
            ranked = [(label, mean)]
        weight = (len(rows) / len(frames)) ** config.length_power
        listed += [(weight * score, categories[label], mean, shown) for label, score in ranked]

    columns = dict[int, Masks]()  # by a track's first row
    most = config.max_results
    for score, category, mean, shown in nlargest(most, listed, itemgetter(0)) if most else listed:
        if shown[0] not in columns:
            columns[shown[0]] = {numbers[x]: msgspec.Raw(_encode(masks[x])) for x in shown}
        yield Result(video.id, category, score, columns[shown[0]], None if score == mean else mean)
