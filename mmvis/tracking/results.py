"""Turns the linked frames of a data set's videos into YouTube-VIS results."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from typing import NamedTuple

import msgspec
import numpy as np

from mmvis.base.groups import rows_by
from mmvis.config.tracker import AnyTracker
from mmvis.evaluation.results import Results
from mmvis.formats.results import Result
from mmvis.labels.annotations import Annotations, Video
from mmvis.structures.detections import FrameDetections
from mmvis.structures.track_classes import label_and_score, ranked_labels

# The tracker's settings that list each track once, and with its mean score.
PLAIN_RESULTS: dict[str, object] = {
    "classes_per_track": None,
    "length_power": 0.0,
    "max_results": None,
}


class LinkedVideo(NamedTuple):
    """Pairs a data set's video with its linked frames, whose labels count the file's categories."""

    video: Video
    frames: list[FrameDetections]


def to_results(
    tracked: Sequence[LinkedVideo], annotations: Annotations, config: AnyTracker
) -> Results:
    """Lists each track under the classes and scores that the tracker's config asks for."""
    category_ids, results = list(annotations.categories), []
    for linked in tracked:
        listed = list(_results_of(linked, category_ids, config))
        most = config.max_results
        results += nlargest(most, listed, key=lambda result: result.score) if most else listed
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
    is_shown = (
        np.count_nonzero(boxes, axis=1) > 0
    )  # A query whose object is away has a box of zeros.
    for rows in sorted(rows_by(tracks).values(), key=lambda rows: rows[0]):
        if not (shown := rows[is_shown[rows]].tolist()):
            continue
        label, mean = label_and_score(labels[rows], scores[rows])
        if config.classes_per_track and class_scores.size:
            by_logits = config.class_mean == "logits"
            ranked = ranked_labels(class_scores[rows], config.classes_per_track, by_logits)
        else:
            ranked = [(label, mean)]
        column = {numbers[row]: msgspec.Raw(msgspec.json.encode(masks[row])) for row in shown}
        weight = (len(rows) / len(frames)) ** config.length_power
        for label, score in ranked:
            track_score = None if weight * score == mean else mean
            yield Result(video.id, categories[label], weight * score, column, track_score)
