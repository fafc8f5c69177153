"""How one video's detections become tracks, and how a track gets its class and its score."""

from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmvis.base.errors import MmvisError, counted
from mmvis.base.prefetch import in_lists, prefetch
from mmvis.base.processes import NO_PROCESSES, SideProcesses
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
    return _sightings(found, _tracks_of(tracker, found))


def link_video(config: AnyTracker, frames: Iterable[FrameDetections]) -> list[list[Sighting]]:
    return list(link_videos(config, [frames]))


def link_videos(
    config: AnyTracker,
    videos: Iterable[Iterable[FrameDetections]],
    processes: SideProcesses = NO_PROCESSES,
    group: int = 16,
) -> Generator[list[Sighting], None, None]:
    """Each frame's objects, of one video after another.

    The online tracker makes many small NumPy calls. So any `processes` run it, on a `group` of
    frames at a time, while the caller's thread makes the next.
    """
    if not processes or not isinstance(config, TrackerConfig):
        for frames in videos:
            yield from map(partial(link, new_tracker(config)), frames)
        return
    tracker = OnlineTracker(config)

    def groups() -> Iterator[tuple[int, list[FrameDetections]]]:
        for frames in videos:
            yield from enumerate(in_lists(frames, group))

    def link_group(numbered: tuple[int, list[FrameDetections]]) -> list[list[Sighting]]:
        nonlocal tracker
        number, frames = numbered
        before = tracker if number else OnlineTracker(config)
        tracker, tracks = processes.call(_follow, before, frames)
        return list(map(_sightings, frames, tracks))

    with closing(prefetch(link_group, groups(), 1, room=1)) as linked:
        yield from chain.from_iterable(linked)


def _follow(
    tracker: OnlineTracker, frames: Iterable[FrameDetections]
) -> tuple[OnlineTracker, list[list[int]]]:
    """The tracker as it is after these frames, and their tracks."""
    return tracker, [_tracks_of(tracker, found) for found in frames]


def _tracks_of(tracker: Tracker, found: FrameDetections) -> list[int]:
    tracks = np.asarray(tracker.update(found)).tolist()
    if not _are_tracks(tracks, len(found.scores)):
        raise MmvisError(
            f"{type(tracker).__name__}.update gave {tracks} for "
            f"{counted(len(found.scores), 'detection')}. It must give each a whole number: a track "
            "from 0, at most once in a frame, or -1."
        )
    return tracks


def _are_tracks(tracks: Any, count: int) -> bool:
    if not isinstance(tracks, list) or len(tracks) != count:
        return False
    kept = [track for track in tracks if track != DROPPED]
    return {*map(type, kept)} <= {int} and min(kept, default=0) >= 0 and len({*kept}) == len(kept)


def _sightings(found: FrameDetections, tracks: list[int]) -> list[Sighting]:
    columns = (tracks, found.labels.tolist(), found.scores.tolist())
    boxes = map(tuple, found.boxes.tolist())
    sightings = map(Sighting, *columns, boxes, found.masks, found.class_scores)
    return [sighting for sighting in sightings if sighting.track != DROPPED]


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
