"""Chooses the settings that suit a user's footage better than a benchmark's do.

A benchmark wants every faint guess, and its videos are short. A user's table wants neither.
"""

from collections.abc import Mapping, Set

from mmvis.config.original import MOVED
from mmvis.config.schema import Config
from mmvis.config.sections import leaves
from mmvis.config.tracker import QueryTrackerConfig, TrackerConfig, TrackerPlugin

MIN_SCORE: float = 0.3
MAX_AGE: int = 150
_FAINT_SCORE = 0.1  # From here up to MIN_SCORE, a detection may only continue a track.

_SCORE, _COVERED = "test_cfg.detection.score_thr", "test_cfg.detection.max_covered"
_OPEN, _AGE = "test_cfg.tracker.open_thr", "test_cfg.tracker.max_age"
_FOR_FOOTAGE = "test_cfg.tracker.for_footage"
# Whoever sets one of these means MaskTrack R-CNN's own tracker.
_ORIGINAL_KEYS = {
    f"test_cfg.tracker.{name}"
    for name in (
        "match_coeff", "bbox_dummy_iou", "conflicts", "similarity", "motion_weight", "momentum"
    )
}  # fmt: skip


def chosen_keys(options: Mapping[str, object], stated: Set[str] = frozenset()) -> set[str]:
    """Returns the keys that a user has set, as options or `stated` in a config, in one spelling."""
    keys = {MOVED.get(key, key) for key, _ in leaves(dict(options))} | stated
    return {key.replace("test_cfg.rcnn.", "test_cfg.detection.") for key in keys}


def footage_options(config: Config, chosen: Set[str]) -> dict[str, object]:
    """Returns the options that suit footage, for the keys that the user has not `chosen`."""
    tracker = config.test_cfg.tracker
    options: dict[str, object] = {_SCORE: MIN_SCORE, _COVERED: 0.5, "precision": "auto"}
    if 0.5 < config.test_cfg.detection.max_covered < 1:  # Its masks keep their hidden parts.
        del options[_COVERED]
    if isinstance(tracker, QueryTrackerConfig):
        options |= {"test_cfg.tracker.whole_video": False, _AGE: MAX_AGE}
    elif isinstance(tracker, TrackerConfig):
        options |= {_FOR_FOOTAGE: True, _OPEN: 0, _AGE: MAX_AGE}
    return {key: x for key, x in options.items() if key not in chosen} | implied(config, chosen)


def implied(config: Config, chosen: Set[str]) -> dict[str, object]:
    """Returns the options that follow from the keys that the user has `chosen`."""
    tracker, options = config.test_cfg.tracker, dict[str, object]()
    if _SCORE in chosen and not isinstance(tracker, TrackerPlugin):
        options[_OPEN] = config.test_cfg.detection.score_thr
    if isinstance(tracker, TrackerConfig) and chosen & _ORIGINAL_KEYS:
        options[_FOR_FOOTAGE] = False
    return {key: value for key, value in options.items() if key not in chosen}


def faint_options(config: Config, chosen: Set[str]) -> dict[str, object]:
    """Returns the options that show the tracker faint detections, unless a least score was set."""
    tracker, least = config.test_cfg.tracker, config.test_cfg.detection.score_thr
    if isinstance(tracker, TrackerPlugin) or not tracker.for_footage:
        return {}
    if _SCORE in chosen or least != MIN_SCORE:  # An ONNX file's may have been set at its export.
        return {}
    return {_SCORE: _FAINT_SCORE, _OPEN: max(tracker.open_thr, MIN_SCORE)}


def sure_score(config: Config) -> float:
    """Returns the least score of a detection that is more than a faint one for the tracker."""
    tracker, least = config.test_cfg.tracker, config.test_cfg.detection.score_thr
    if isinstance(tracker, TrackerPlugin) or not tracker.for_footage:
        return least
    return max(least, min(tracker.open_thr, MIN_SCORE))


def footage_keys(
    size: object = None,
    min_score: object = None,
    max_objects: object = None,
    max_age: object = None,
) -> dict[str, object]:
    """Returns the options that these flags of `mmvis track` stand for, less any that are None."""
    given = {
        "data.test.img_scale": size,
        _SCORE: min_score,
        "test_cfg.detection.max_per_img": max_objects,
        _AGE: max_age,
    }
    return {key: value for key, value in given.items() if value is not None}
