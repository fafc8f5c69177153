"""Rebuilds the model that a checkpoint holds, for testing, tracking and resuming."""

import logging
from collections.abc import Sequence

import torch
from msgspec.structs import replace

from mmvis.base.errors import MmvisError, counted
from mmvis.checkpoint.building import (
    copy_into,
    require_same_family,
    uninitialised_model,
    with_prefix,
)
from mmvis.checkpoint.class_rows import class_names_of
from mmvis.checkpoint.stored_config import incompatible_settings
from mmvis.checkpoint.weights import Weights
from mmvis.config import Config
from mmvis.config.rcnn import ModelConfig
from mmvis.model.network import Network

log = logging.getLogger(__name__)


def restore_model(config: Config, weights: Weights, expected: Sequence[str]) -> Network:
    """Returns the model that the weights hold, with their classes and in their geometry.

    Every tensor must fit. `expected` are the data's classes, which name the rows of a file that has
    no names of its own.
    """
    if weights.is_backbone:
        raise MmvisError(f"{weights.path} is only a backbone. Give a trained checkpoint.")
    require_same_family(weights, config)
    if changed := incompatible_settings(weights, config):
        raise MmvisError(f"{changed}\nUse the config and the --cfg-options of its run.")
    names = class_names_of(weights, config.checkpoint_classes, expected)
    if names is None and weights.class_count:
        other = f", and the annotations have {len(expected)}" if expected else ""
        raise MmvisError(
            f"{weights.path} has {counted(weights.class_count, 'class')} without names{other}. "
            "Name their set, as with --cfg-options checkpoint_classes=ytvis2021, or give it to "
            "mmvis test with the categories that it was trained on."
        )
    if isinstance(config.model, ModelConfig):  # Its geometry is the one to train a new run in.
        config = replace(config, model=replace(config.model, geometry=None))
    model = uninitialised_model(config, names or expected, weights)
    tensors = weights.tensors
    if not weights.expects_match_head and not weights.has_match_head:
        log.warning(
            "%s has no match head: tracks will follow boxes and labels alone.", weights.path
        )
        for part in model.optional_parts:
            fresh = with_prefix(f"{part}.", model.state_dict())
            tensors = tensors | {name: torch.zeros_like(x) for name, x in fresh.items()}
    copy_into(model, tensors, weights)
    return model
