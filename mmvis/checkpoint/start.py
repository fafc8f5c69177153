"""Builds the model that a new run starts from, with all that its starting weights can give."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.checkpoint.building import copy_into, fresh_model, require_same_family, with_prefix
from mmvis.checkpoint.class_rows import class_names_of, transfer_rows
from mmvis.checkpoint.classes import best_sources
from mmvis.checkpoint.dialects import Tensors
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.stored_config import incompatible_settings
from mmvis.checkpoint.weights import Weights, read_backbone, read_weights
from mmvis.config import Config
from mmvis.config.rcnn import ResNetConfig, TimmConfig
from mmvis.config.sections import OpenSection, Plugin
from mmvis.model.backbones.timm import TimmBackbone, hub_source
from mmvis.model.backbones.vit import VisionTransformer
from mmvis.model.network import WHOLE, Network, prefix_of

log = logging.getLogger(__name__)

_WITHOUT_COCO = "To go on without it, from model.pretrained, add --load_from none."
_WITHOUT_BACKBONE = (
    "To use another backbone, or none, add --cfg-options "
    "model.pretrained={} or model.pretrained=None."
)
_EXTRA_HEADS = "extra_heads."


def fetch_start(config: Config) -> Path | None:
    """Returns the file that a new run starts from: load_from, else model.pretrained, else None."""
    if config.load_from:
        return fetch(config.load_from, _WITHOUT_COCO)
    source, backbone = config.model.pretrained, config.model.backbone
    if source == "timm":
        if not isinstance(backbone, TimmConfig):
            raise MmvisError(
                "model.pretrained = 'timm' needs a timm backbone. Name a file instead."
            )
        return fetch(hub_source(backbone), "To start without it, set model.pretrained=None.")
    other = "hf://timm/resnet50.a1_in1k" if isinstance(backbone, ResNetConfig) else "FILE"
    return fetch(source, _WITHOUT_BACKBONE.format(other)) if source else None


def starting_weights(config: Config) -> Weights | None:
    """Reads the weights that a new run starts from. Returns None if the config names none."""
    if (path := fetch_start(config)) is None:
        return None
    outside = isinstance(config.model, Plugin) or isinstance(config.model.backbone, OpenSection)
    return read_backbone(path) if outside and not config.load_from else read_weights(path)


def start_model(config: Config, classes: Sequence[str], weights: Weights | None) -> Network:
    """Builds a model for these classes, loads what fits of the weights, and logs what did not."""
    if weights is None:
        log.info("No starting weights: every layer starts fresh.")
        return fresh_model(config, classes, None)
    require_same_family(weights, config)
    if weights.is_backbone or not config.load_from:
        model = fresh_model(config, classes, None)
        _take_backbone(model, weights)
        log.info("Kept the backbone of %s. All other layers start fresh.", weights.path)
        return model

    if changed := incompatible_settings(weights, config):
        log.warning(changed)
    model = fresh_model(config, classes, weights)
    names = class_names_of(weights, config.checkpoint_classes, classes)
    rows = best_sources(names, classes) if names else {}
    offered = weights.tensors | transfer_rows(weights, model, rows)
    tensors, notes = _add_missing_parts(offered, model)
    if not any(tensor is offered.get(name) for name, tensor in tensors.items()):
        raise MmvisError(
            f"No tensor of {weights.path} ({weights.dialect}) fits {config.model.type}. Start from "
            "other weights, or add --load_from none."
        )
    remedy = ", or add --load_from none" if "backbone" in model.foreign_parts else ""
    copy_into(model, tensors, weights, remedy)

    log.info(
        "Starting from %s (%s, %s).",
        weights.path,
        weights.dialect,
        counted(weights.class_count, "class"),
    )
    kept = [name for row, name in enumerate(classes) if row in rows]
    also = f", and the rows of {counted(len(kept), 'class')}: {listing(kept)}" if kept else "."
    log.info("Kept all shared layers%s", also)
    if others := [name for name in classes if name not in kept]:
        log.info("Fresh: the rows of %s: %s", counted(len(others), "class"), listing(others))
    for note in notes:
        log.info(note)
    return model


def _take_backbone(model: Network, weights: Weights) -> None:
    """Loads the weights' backbone into the model, and nothing else."""
    if not hasattr(model, "backbone"):
        raise MmvisError(
            f"{weights.path} is for a backbone, and {type(model).__name__} has no module of that "
            "name. Give it one, or set model.pretrained to None."
        )
    tensors = with_prefix("backbone.", weights.tensors)
    if isinstance(model.backbone, TimmBackbone | VisionTransformer) and not weights.meta:
        published = {name.removeprefix("backbone."): x for name, x in tensors.items()}
        tensors = {f"backbone.{name}": x for name, x in model.backbone.adapt(published).items()}
    remedy = ""
    if {"backbone", WHOLE} & set(model.foreign_parts):
        remedy = ", or set model.pretrained to this backbone's weights or to None"
    copy_into(model, tensors, weights, remedy, only="backbone.")


def _add_missing_parts(tensors: Tensors, model: Network) -> tuple[Tensors, list[str]]:
    """Adds the model's initial tensors for parts that weights may lack, with a log line for each.

    A user's own network, neck or head keeps whatever fits it by name and shape.
    """
    fresh, notes = model.state_dict(), []
    for part in dict.fromkeys([*model.optional_parts, *model.foreign_parts]):
        theirs, ours = (with_prefix(prefix_of(part), x) for x in (tensors, fresh))
        if part == "backbone" or (theirs and part not in model.foreign_parts):
            continue
        fitting = {k: x for k, x in theirs.items() if k in ours and x.shape == ours[k].shape}
        tensors = {k: x for k, x in tensors.items() if k not in theirs} | ours | fitting
        if part == WHOLE and (unfit := [name for name in theirs if name not in fitting]):
            notes.append(f"Left out: {listing(unfit)}, which this model lacks in that shape.")
        if new := [name for name in ours if name not in fitting]:
            notes.append(
                f"Fresh: {listing(new) if fitting else part}, which that file does not have."
            )
    if unused := [name for name in with_prefix(_EXTRA_HEADS, tensors) if name not in fresh]:
        notes.append(f"Left out: {listing(unused)}, which this model does not have.")
    return {name: x for name, x in tensors.items() if name not in unused}, notes
