"""The model that a new run starts from: fresh, but for all that its starting weights can give."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.checkpoint.classes import donors
from mmvis.checkpoint.dialects import Tensors
from mmvis.checkpoint.fitting import copy_into, fresh_model, require_kind, under
from mmvis.checkpoint.rows import carry_rows, row_names
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.stored_config import changed_meaning
from mmvis.checkpoint.weights import Weights, read_backbone, read_weights
from mmvis.config import Config
from mmvis.config.rcnn import ResNetConfig, TimmConfig
from mmvis.config.sections import OpenSection
from mmvis.model.backbones.timm import TimmBackbone, hub_source
from mmvis.model.backbones.vit import VisionTransformer
from mmvis.model.network import Network

log = logging.getLogger(__name__)

_WITHOUT_COCO = "To go on without it, from model.pretrained, add --load_from none."
_WITHOUT_BACKBONE = (
    "To use another backbone, or none, add --cfg-options "
    "model.pretrained={} or model.pretrained=None."
)
_EXTRA_HEADS = "extra_heads."


def fetch_start(config: Config) -> Path | None:
    """What a new run starts from: load_from, else the pretrained backbone, else nothing."""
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
    if (path := fetch_start(config)) is None:
        return None
    has_dialects = config.load_from or not isinstance(config.model.backbone, OpenSection)
    return read_weights(path) if has_dialects else read_backbone(path)


def start_model(config: Config, classes: Sequence[str], weights: Weights | None) -> Network:
    """A model for these classes, with all that the starting weights can give it."""
    if weights is None:
        log.info("No starting weights: every layer starts fresh.")
        return fresh_model(config, classes, None)
    require_kind(weights, config)
    if weights.is_backbone or not config.load_from:
        model = fresh_model(config, classes, None)
        _take_backbone(model, weights)
        log.info("Kept the backbone of %s. All other layers start fresh.", weights.path)
        return model

    if changed := changed_meaning(weights, config):
        log.warning(changed)
    model = fresh_model(config, classes, weights)
    names = row_names(weights, config.checkpoint_classes, classes)
    rows = donors(names, classes) if names else {}
    tensors, notes = _complete(weights.tensors | carry_rows(weights, model, rows), model)
    other_backbone = "backbone" in model.foreign_parts
    copy_into(model, tensors, weights, ", or add --load_from none" * other_backbone)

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
    tensors = under("backbone.", weights.tensors)
    if isinstance(model.backbone, TimmBackbone | VisionTransformer) and not weights.meta:
        published = {name.removeprefix("backbone."): x for name, x in tensors.items()}
        tensors = {f"backbone.{name}": x for name, x in model.backbone.adapt(published).items()}
    remedy = ", or set model.pretrained to this backbone's weights or to None"
    copy_into(model, tensors, weights, remedy * ("backbone" in model.foreign_parts), "backbone.")


def _complete(tensors: Tensors, model: Network) -> tuple[Tensors, list[str]]:
    """The tensors with fresh ones for the parts that may lack them, and a line for each such part.

    A user's own neck or head keeps whatever fits it by name and shape.
    """
    fresh, notes = model.state_dict(), []
    for part in dict.fromkeys([*model.optional_parts, *model.foreign_parts]):
        theirs, ours = under(f"{part}.", tensors), under(f"{part}.", fresh)
        if part == "backbone" or (theirs and part not in model.foreign_parts):
            continue
        fitting = {k: x for k, x in theirs.items() if k in ours and x.shape == ours[k].shape}
        tensors = {k: x for k, x in tensors.items() if k not in theirs} | ours | fitting
        if new := [name for name in ours if name not in fitting]:
            notes.append(
                f"Fresh: {listing(new) if fitting else part}, which that file does not have."
            )
    if unused := [name for name in under(_EXTRA_HEADS, tensors) if name not in fresh]:
        notes.append(f"Left out: {listing(unused)}, which this model does not have.")
    return {name: x for name, x in tensors.items() if name not in unused}, notes
