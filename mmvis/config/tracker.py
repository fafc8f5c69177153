"""Defines the settings by which detections are linked into tracks, and tracks become results."""

from typing import Literal

from mmvis.config.sections import (
    BelowOne,
    Count,
    Fraction,
    Natural,
    NonNegative,
    Plugin,
    Positive,
    Section,
)

ClassMean = Literal["scores", "logits"]


class TrackerConfig(Section):
    """Holds the settings of MaskTrack R-CNN's online tracker.

    `mmvis track` uses the tracker for footage instead, unless you set one of `match_coeff`,
    `bbox_dummy_iou`, `conflicts`, `similarity`, `motion_weight` and `momentum`. `mmvis test
    --detections FILE` tries other values without running the network again.

    A tracker of your own keeps the keys `classes_per_track`, `class_mean`, `length_power` and
    `max_results`, which turn its tracks into results.

    Attributes:
        match_coeff: the weights of the log score, the box IoU and an equal label, beside
            appearance. With None, appearance alone decides.
        bbox_dummy_iou: the IoU that a new track is given.
        conflicts: what happens if two detections want one track. `drop` drops the loser. `reassign`
            matches all one to one, so that the loser takes another track or opens one.
        similarity: how embeddings are compared. With `cosine`, a match of 0.3 is as likely as a new
            track.
        motion_weight: the weight of how near a box is to where the track was heading, beside the
            cues of `match_coeff`.
        open_thr: the least score that opens a track. A fainter detection may continue one.
        momentum: the share of a track's embedding that is kept at each frame, as a running mean.
            With 0, it is the latest embedding.
        max_age: the number of frames for which a track may go unseen, or None for any number.
        max_tracks: the number of objects, for streams and `mmvis test` (`mmvis track` has
            `--count`). No more tracks open, none expires, and conflicts are reassigned. A detection
            that would open one more takes any free track.
        classes_per_track: how many of a track's best classes the results list. With None, they list
            its commonest class.
        class_mean: whether those classes' scores are the mean of the frames' scores, or the softmax
            of their mean logits.
        length_power: the power of the share of the frames that show a track, by which its score is
            multiplied.
        max_results: the most results for each video, or None for all.
        for_footage: whether the tracker for footage links instead. Of the keys for linking, it
            heeds only `open_thr`, `max_age` and `max_tracks`.
    """

    match_coeff: tuple[float, float, float] | None = None
    bbox_dummy_iou: float = 0.0
    conflicts: Literal["drop", "reassign"] = "drop"
    similarity: Literal["product", "cosine"] = "product"
    motion_weight: NonNegative = 0.0
    open_thr: Fraction = 0.0
    momentum: BelowOne = 0.0
    max_age: Natural | None = None
    max_tracks: Count | None = None
    classes_per_track: Count | None = None
    class_mean: ClassMean = "scores"
    length_power: NonNegative = 0.0
    max_results: Count | None = None
    for_footage: bool = False


class QueryTrackerConfig(Section):
    """Holds the settings of VidEoMT's tracker. The defaults are for benchmarks.

    Attributes:
        whole_video: whether each query is one track. Otherwise the tracker for footage links the
            detections, by the next three keys.
        open_thr: the least score that opens a track.
        max_age: the number of frames for which a track may go unseen, or None for any number.
        max_jump: how far a query may move in one frame, in sizes of its box, and still have the
            same object.
        classes_per_track: how many of a track's best classes the results list.
        class_mean: whether those classes' scores are the mean of the frames' scores, or the softmax
            of their mean logits.
        length_power: the power of the share of the frames that show a track, by which its score is
            multiplied.
        max_results: the most results for each video, or None for all.
    """

    whole_video: bool = True
    open_thr: Fraction = 0.5
    max_age: Natural | None = 30
    max_jump: Positive = 1.5
    classes_per_track: Count | None = 10
    class_mean: ClassMean = "logits"
    length_power: NonNegative = 1.0
    max_results: Count | None = 10

    @property
    def for_footage(self) -> bool:
        """Tells whether the tracker for footage links the detections."""
        return not self.whole_video


class TrackerPlugin(Plugin, kw_only=True):
    """Names a tracker of your own, and holds how its tracks become results."""

    classes_per_track: Count | None = None
    class_mean: ClassMean = "scores"
    length_power: NonNegative = 0.0
    max_results: Count | None = None


AnyTracker = TrackerConfig | QueryTrackerConfig | TrackerPlugin
