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
    """Holds the settings of MaskTrack R-CNN's online tracker, which docs/config.md lists."""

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
    # The tracker for footage takes its place, and heeds only open_thr, max_age and max_tracks.
    for_footage: bool = False


class QueryTrackerConfig(Section):
    """Holds the settings of VidEoMT's tracker. The defaults are for benchmarks."""

    whole_video: bool = True  # A query id is one track, and the next three keys do not apply.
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
    """Names a tracker of the user's own, and holds how its tracks become results."""

    classes_per_track: Count | None = None
    class_mean: ClassMean = "scores"
    length_power: NonNegative = 0.0
    max_results: Count | None = None


AnyTracker = TrackerConfig | QueryTrackerConfig | TrackerPlugin
