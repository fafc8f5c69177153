"""Compares the config that a run stored with the one at hand."""

from typing import Any

import msgspec

from mmvis.config.check import check
from mmvis.config.schema import Config, RcnnConfig
from mmvis.config.sections import leaves

# The prefixes of the keys that bear on neither a run's weights nor its scores.
BOOKKEEPING: tuple[str, ...] = (
    "checkpoint_config.", "cudnn_benchmark", "dist_params.", "evaluation.", "log_", "work_dir",
    "data.frames_per_gpu", "data.max_bad_frames", "data.workers_per_gpu",
)  # fmt: skip


def differences(stored: dict[str, Any], config: Config) -> dict[str, str]:
    """Returns, for each dotted key whose value differs, a line that shows both values."""
    checked = check(stored, "The config stored in the checkpoint")
    before, after = (dict(leaves(msgspec.to_builtins(each))) for each in (checked, config))
    return {
        key: f"{key}: was {before.get(key)!r}, is now {after.get(key)!r}"
        for key in before | after
        if before.get(key) != after.get(key)
    }


def inference_only(config: Config) -> tuple[str, ...]:
    """Returns the prefixes of the keys in test_cfg that have no bearing on training."""
    borrows_proposals = isinstance(config, RcnnConfig) and not config.train_cfg.rpn_proposal
    return ("test_cfg.rcnn.", "test_cfg.tracker.") if borrows_proposals else ("test_cfg.",)
