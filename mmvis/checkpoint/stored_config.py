"""Chooses the config for a checkpoint, and checks the one that mmvis's checkpoints store."""

from collections.abc import Mapping
from pathlib import Path

from mmvis.base.errors import MmvisError, listing
from mmvis.checkpoint.weights import Weights
from mmvis.config import FAMILY_CONFIGS, Config, load_config, with_options
from mmvis.config.compare import differences
from mmvis.config.sections import plugins_in

# Settings that change what a tensor means, though not its shape.
_BOUND_TO_WEIGHTS = (
    "model.rpn_head.anchor_",
    "model.rpn_head.target_",
    "model.bbox_head.target_",
    "model.bbox_roi_extractor.",
    "model.mask_roi_extractor.",
    "model.query_blocks",
    "data.train.img_norm_cfg.",
)


def config_for(
    weights: Weights,
    chosen: str | Path | None,
    options: Mapping[str, object],
    default: str | None = None,
) -> Config:
    """Returns the `chosen` config or else the one that the weights store, changed by `options`.

    Other projects' weights get `default` or their family's config, in their own sizes.

    Nothing is imported here. Before any of its parts is built, call `refuse_stored_code`.
    """
    if chosen:
        return load_config(chosen, options)
    if weights.meta:
        return with_options(weights.meta.config, options, f"The config in {weights.path}")
    return load_config(default or FAMILY_CONFIGS[weights.family], weights.settings | dict(options))


def refuse_stored_code(weights: Weights, *sections: object) -> None:
    """Refuses these sections of a config if they name classes that the checkpoint put there."""
    if weights.meta:
        refuse_code(weights.path, config_for(weights, None, {}), *sections)


def refuse_code(path: Path, stored: Config, *sections: object) -> None:
    """Refuses these sections if they name classes of the config that is `stored` in a file."""
    theirs = set(plugins_in(stored))
    if names := [name for name in plugins_in(sections) if name in theirs]:
        raise MmvisError(
            f"{path} names code that is not part of mmvis: {listing(names)}. Importing it "
            "runs it. If you trust the file, add --trust-code (in Python, trust_code=True)."
        )


def incompatible_settings(weights: Weights, config: Config) -> str | None:
    """Lists the settings under which the weights would be misread, or returns None."""
    changed = differences(weights.meta.config, config) if weights.meta else {}
    lines = "".join(
        f"\n  {line}" for key, line in changed.items() if key.startswith(_BOUND_TO_WEIGHTS)
    )
    return f"{weights.path} was trained under other settings:{lines}" if lines else None
