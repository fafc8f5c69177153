"""Loads config files: runs one, applies overrides, and checks the result into typed settings."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from mmvis.base.errors import MmvisError
from mmvis.base.paths import CONFIGS
from mmvis.config.check import check, checked_family
from mmvis.config.loader import find_config, override, read_values, update
from mmvis.config.original import MOVED
from mmvis.config.schema import QUERY, RCNN, Config, QueryConfig
from mmvis.config.sections import Values, leaves
from mmvis.config.tracker import QueryTrackerConfig

DEFAULT_CONFIG = "masktrack_r50_fpn_1x_youtubevos"
PLUS_CONFIG = "masktrack_r50_fpn_plus_youtubevos"
SMALL_CONFIG = "masktrack_small"
FAMILY_CONFIGS = {RCNN: DEFAULT_CONFIG, QUERY: "videomt_small_youtubevis2019"}


def load_config(source: str | Path, options: Mapping[str, object] | None = None) -> Config:
    """Reads a config and checks it.

    Unknown keys, wrong types and unsupported values are refused in one message. A top-level name
    that the file itself reads is a helper variable, and not a key.

    A config of the original MaskTrack R-CNN code runs unchanged. Its keys that can have only one
    value here, such as `neck.num_outs`, are checked and then dropped. So are the keys that repeat
    another, such as `in_channels`. `model.track_head.match_coeff` and `bbox_dummy_iou` stand for
    the same keys of `test_cfg.tracker`, and a head's `loss_weight` for `train_cfg.loss_weights`.

    These options of the original are refused: soft NMS, `nms_across_levels`, class-agnostic heads,
    `with_cp`, `norm_eval=False`, `ignore_iof_thr`, `with_avg_pool`, `dynamic=False`, `extra_aug`,
    `resize_keep_ratio=False`, flips and scales at test, other pyramid levels, other policies for
    the learning rate, and a `workflow` with a validation phase. Configs of mmdetection 2 and 3 and
    of mmtracking are not read, though their checkpoints are.

    Args:
        source: a .py or .json file, or the name of a shipped config.
        options: values that override the file's, by dotted key, as in `{"optimizer.lr": 0.01}`.

    Returns:
        The settings, with an attribute for each key, as in `config.optimizer.lr`.
    """
    if not isinstance(source, str | PathLike):
        raise MmvisError(f"Give a config as a file or a name, not as a {type(source).__name__}.")
    path = find_config(source)
    values = read_values(path)
    values.setdefault("work_dir", f"work_dirs/{path.stem}")
    return with_options(values, options or {}, path)


def stated_family(source: str | Path) -> str:
    """Returns a config's model.type, without checking its other keys."""
    path = find_config(source)
    return checked_family(read_values(path), str(path))


def stated_keys(source: str | Path) -> set[str]:
    """Returns the dotted keys that a config sets, rather than inherits from the default config."""
    values = read_values(find_config(source), without=(CONFIGS / f"{DEFAULT_CONFIG}.py").resolve())
    return {MOVED.get(key, key) for key, _ in leaves(values)}


def with_all_queries(config: Config) -> Config:
    """Returns the config with room for every query, if it lists a video's best ones as results.

    A query that was left out of some frames would lose its masks there, and have another score.
    """
    test, tracker = config.test_cfg, config.test_cfg.tracker
    if not (isinstance(config, QueryConfig) and isinstance(tracker, QueryTrackerConfig)):
        return config
    if not (tracker.whole_video and tracker.max_results):
        return config
    detection = replace(test.detection, max_per_img=config.model.queries)
    return replace(config, test_cfg=replace(test, detection=detection))


def with_options(values: Values, options: Mapping[str, object], origin: object) -> Config:
    """Checks plain values, changed by `options`, into a config. Messages name their `origin`."""
    values = update({}, values)
    for key, value in options.items():
        values = override(values, key, value)
    return check(values, f"{origin} with its options" if options else str(origin))
