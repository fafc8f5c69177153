"""Builds a whole network that is a user's own, and checks what it detects.

Shapes: B frames, D detections of a frame (a capacity), K classes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmvis.base.errors import MmvisError
from mmvis.config.plugins import build_plugin, hints_of
from mmvis.config.schema import PluginConfig
from mmvis.data.batch import Batch, ClipBatch
from mmvis.model.layers import Normaliser
from mmvis.model.network import WHOLE, Detections, Network


def build_plugin_network(config: PluginConfig, classes: Sequence[str]) -> Network:
    """Returns the network that `model.type` names, with fresh weights."""
    part, normalise = config.model, Normaliser(config.data.train.img_norm_cfg, nn.Identity())
    network = build_plugin(part, "model", (), classes=list(classes), normalise=normalise)
    if not isinstance(network, Network):
        raise MmvisError(f"model.type: {part.type} must be a subclass of mmvis.Network.")
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise MmvisError(f"model.type: {part.type} has no parameter to train. Give it one.")
    clips = config.data.train.clips
    if (Batch if clips else ClipBatch) in hints_of(network.losses).values():
        raise MmvisError(
            f"{part.type} trains on {'pairs' if clips else 'clips'}, by the type of its batch. Set "
            f"data.train.clips to {None if clips else 'dict(frames=2), or to more frames'}."
        )
    network.classes, network.selection = list(classes), config.test_cfg.detection
    network.foreign_parts = (WHOLE,)
    for parameter in network.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return network


def check_detections(network: Network, found: object, frames: int) -> None:
    """Refuses detections of the wrong shapes or types, which the kernels would trust."""
    where = f"{type(network).__name__}.detect"
    if not isinstance(found, Detections) or not isinstance(found.scores, Tensor):
        raise MmvisError(f"{where} must return mmvis.Detections of tensors.")
    each = (frames, found.scores.shape[-1] if found.scores.ndim else None)
    shapes = {  # None stands for any length.
        **dict.fromkeys(("scores", "labels", "kept", "slots"), each),
        **dict.fromkeys(("boxes", "mask_boxes", "mask_windows"), (*each, 4)),
        "class_scores": (*each, len(network.classes)),
        "embeddings": (*each, None),
        "masks": (*each, None, None),
        "memory": (frames, *(network.memory_shape or ())),
    }
    if (found.memory is None) != (network.memory_shape is None):
        raise MmvisError(f"{where} must give a memory if, and only if, there is a memory_shape.")
    dtypes = {"labels": torch.int64, "slots": torch.int64, "kept": torch.bool}
    for name, shape in shapes.items():
        if (value := getattr(found, name)) is None and name in Detections._field_defaults:
            continue
        if not _fits(value, shape) or value.dtype != dtypes.get(name, value.dtype):
            wanted = str(list(shape)).replace("None", "any")
            wanted += f" of {dtypes[name]}" if name in dtypes else ""
            given = f"{list(value.shape)} of {value.dtype}" if torch.is_tensor(value) else value
            raise MmvisError(f"{where} must give {name} as a tensor {wanted}, but gives {given}.")


def _fits(value: object, shape: Sequence[int | None]) -> bool:
    if not isinstance(value, Tensor) or value.ndim != len(shape):
        return False
    return all(wanted in (None, side) for side, wanted in zip(value.shape, shape, strict=True))
