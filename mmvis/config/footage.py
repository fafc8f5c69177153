"""Chooses the settings that suit a user's footage better than a benchmark's do.

A benchmark wants every faint guess, and its videos are short. A user's table wants neither.
"""

from collections.abc import Set
from operator import attrgetter

from mmvis.config import PLUS_CONFIG, load_config
from mmvis.config.schema import Config, QueryConfig
from mmvis.config.tracker import QueryTrackerConfig, TrackerPlugin

_FOR_QUERIES = {
    "test_cfg.detection.score_thr": 0.3,
    "test_cfg.detection.max_covered": 0.5,
    "test_cfg.tracker.whole_video": False,
    "precision": "auto",
}
_FOR_RCNN = {
    "test_cfg.rcnn.score_thr": 0.3,
    "test_cfg.tracker.open_thr": 0,
    "test_cfg.tracker.max_age": 150,
    "precision": "auto",
}
# The plus recipe's way of linking needs no training. These parts of it need no match head either.
_BY_MOTION = ("test_cfg.tracker.conflicts", "test_cfg.tracker.motion_weight")
_LINKING = (
    *_BY_MOTION,
    "test_cfg.tracker.match_coeff",
    "test_cfg.tracker.similarity",
    "test_cfg.tracker.momentum",
    "test_cfg.rcnn.max_covered",
)


def footage_options(config: Config, stated: Set[str], has_match_head: bool) -> dict[str, object]:
    """Returns the options that suit footage, for the keys that are not `stated`.

    The linking keys are tuned together, so a config that states one is left all of its own.
    """
    queries = isinstance(config, QueryConfig)
    options = dict(_FOR_QUERIES if queries else _FOR_RCNN)
    if config.test_cfg.detection.score_thr:  # For queries, that means a user has set it.
        options |= following_score(config)
    if not queries and stated.isdisjoint(_LINKING):
        plus, keys = load_config(PLUS_CONFIG), _LINKING if has_match_head else _BY_MOTION
        options |= {key: attrgetter(key)(plus) for key in keys}
    if isinstance(config.test_cfg.tracker, TrackerPlugin):
        options = {key: value for key, value in options.items() if ".tracker." not in key}
    return {key: value for key, value in options.items() if key not in stated}


def footage_keys(
    size: object = None,
    min_score: object = None,
    max_objects: object = None,
    max_age: object = None,
) -> dict[str, object]:
    """Returns the options that these flags of `mmvis track` stand for, less any that are None."""
    given = {
        "data.test.img_scale": size,
        "test_cfg.detection.score_thr": min_score,
        "test_cfg.detection.max_per_img": max_objects,
        "test_cfg.tracker.max_age": max_age,
    }
    return {key: value for key, value in given.items() if value is not None}


def following_score(config: Config) -> dict[str, object]:
    """Returns the option by which a query opens a track at the user's own least score."""
    follows = isinstance(config.test_cfg.tracker, QueryTrackerConfig)
    return {"test_cfg.tracker.open_thr": config.test_cfg.detection.score_thr} if follows else {}
