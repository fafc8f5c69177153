"""How one video's detections become tracks, and how a track gets its class and its score."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmvis.base.errors import MmvisError, counted
from mmvis.config.plugins import build_plugin
from mmvis.config.tracker import AnyTracker, SlotTrackerConfig, TrackerConfig
from mmvis.masks import rle
from mmvis.tracking.detections import FrameDetections
from mmvis.tracking.online import DROPPED, OnlineTracker
from mmvis.tracking.slots import SlotTracker

_LEAST_SCORE = 1e-7  # about the rounding of a sum of scores


class Tracker(Protocol):
    """Links the detections of one video. A new one is made for each video."""

    def update(self, detections: FrameDetections) -> ArrayLike:
        """Take the next frame, even an empty one. Give each detection a track from 0, or -1."""


class Sighting(msgspec.Struct, gc=False):
    """One track in one frame. A data set has too many for the garbage collector to go through."""

    track: int
    label: int  # of this detection
    score: float
    box: tuple[float, ...]
    mask: rle.Rle
    class_scores: NDArray[np.float32] | None = None  # by label


def new_tracker(config: AnyTracker) -> Tracker:
    if isinstance(config, TrackerConfig):
        return OnlineTracker(config)
    if isinstance(config, SlotTrackerConfig):
        return SlotTracker(config)
    return build_plugin(config, "test_cfg.tracker", ("update",))


def link(tracker: Tracker, found: FrameDetections) -> list[Sighting]:
    """The frame's objects that the tracker keeps, with their tracks."""
    tracks = np.asarray(tracker.update(found)).tolist()
    if not _are_tracks(tracks, len(found.scores)):
        raise MmvisError(
            f"{type(tracker).__name__}.update gave {tracks} for "
            f"{counted(len(found.scores), 'detection')}. It must give each a whole number: a track "
            "from 0, at most once in a frame, or -1."
        )
    columns = (tracks, found.labels.tolist(), found.scores.tolist())
    boxes = map(tuple, found.boxes.tolist())
    sightings = map(Sighting, *columns, boxes, found.masks, found.class_scores)
    return [sighting for sighting in sightings if sighting.track != DROPPED]


def link_video(config: AnyTracker, frames: Iterable[FrameDetections]) -> list[list[Sighting]]:
    tracker = new_tracker(config)
    return [link(tracker, found) for found in frames]


def _are_tracks(tracks: Any, count: int) -> bool:
    if not isinstance(tracks, list) or len(tracks) != count:
        return False
    kept = [track for track in tracks if track != DROPPED]
    return {*map(type, kept)} <= {int} and min(kept, default=0) >= 0 and len({*kept}) == len(kept)


class LiveTracks:
    """For output that cannot wait for a video's end. A track keeps its first class."""

    def __init__(self, config: AnyTracker) -> None:
        self.tracker = new_tracker(config)
        self.labels: dict[int, int] = {}

    def update(self, found: FrameDetections) -> list[Sighting]:
        """Each sighting has its track's label."""
        sightings = link(self.tracker, found)
        for sighting in sightings:
            sighting.label = self.labels.setdefault(sighting.track, sighting.label)
        return sightings


class TrackSummary:
    """What a track's sightings add up to."""

    def __init__(self, seen: Collection[Sighting] = ()) -> None:
        self.labels = Counter([sighting.label for sighting in seen])
        self.score_sum = sum([sighting.score for sighting in seen], 0.0)
        self.class_scores = [x.class_scores for x in seen if x.class_scores is not None]

    def add(self, label: int, score: float) -> None:
        """For a track too long to keep its sightings."""
        self.labels[label] += 1
        self.score_sum += score

    def verdict(self) -> tuple[int, float]:
        """Its commonest label, the lowest of any that tie, and its mean score."""
        label = max(sorted(self.labels), key=self.labels.__getitem__)
        return label, self.score_sum / self.labels.total()

    def verdicts(self, config: AnyTracker, frames: int) -> list[tuple[int, float]]:
        """The labels and scores under which results list it, in a video of that many frames."""
        seen = self.labels.total()
        if config.classes_per_track and self.class_scores:
            scores = np.array(self.class_scores)
            means = scores.sum(0) / seen if config.class_mean == "scores" else _by_logits(scores)
            best = np.argsort(-means, kind="stable")[: config.classes_per_track]
            found = [x for x in zip(best.tolist(), means[best].tolist(), strict=True) if x[1] > 0]
        else:
            found = [self.verdict()]
        return [(label, (seen / frames) ** config.length_power * score) for label, score in found]


def _by_logits(scores: NDArray[np.float32]) -> NDArray[np.float64]:
    """The softmax of the mean logits behind scores [frames, classes], which omit the background."""
    whole = np.concatenate([scores, 1 - scores.sum(1, keepdims=True)], 1)
    means = np.exp(np.log(np.maximum(whole, _LEAST_SCORE)).sum(0, np.float64) / len(scores))
    return means[:-1] / means.sum()
