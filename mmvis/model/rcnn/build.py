"""Builds MaskTrack R-CNN from its settings, with mmvis's parts or a user's own."""

from collections.abc import Sequence
from typing import Any

import torch
from msgspec.structs import asdict, replace
from torch import nn

from mmvis.base.errors import MmvisError
from mmvis.config.geometry import ORIGINAL, PRESETS, Geometry
from mmvis.config.plugins import build_plugin
from mmvis.config.rcnn import ModelConfig, ResNetConfig, TimmConfig
from mmvis.config.schema import RcnnConfig
from mmvis.config.sections import OpenSection, Plugin, Section
from mmvis.model.backbones.resnet import ResNet
from mmvis.model.backbones.timm import TimmBackbone
from mmvis.model.layers import Normaliser
from mmvis.model.rcnn.box_head import BoxHead
from mmvis.model.rcnn.mask_head import MaskHead
from mmvis.model.rcnn.masktrack import MaskTrackRCNN, Parts
from mmvis.model.rcnn.necks import FPN, STRIDES, SimplePyramid
from mmvis.model.rcnn.rois import RoiPooler
from mmvis.model.rcnn.rpn import RPN
from mmvis.model.rcnn.track_head import TrackHead

# The parts that a config can replace: each one's name in the network, and its key in `model`.
_KEYS = {
    "backbone": "backbone",
    "fpn": "neck",
    "rpn": "rpn_head",
    "box_head": "bbox_head",
    "track_head": "track_head",
    "mask_head": "mask_head",
}
_TRIAL_SIZE = (96, 128)


def build_rcnn(
    config: RcnnConfig, classes: Sequence[str], trained: Geometry | None
) -> MaskTrackRCNN:
    """Returns the network with fresh weights. `trained` is the geometry of those it is to load."""
    model, split = config.model, config.data.train
    geometry = _geometry(model, trained or ORIGINAL)
    backbone = _backbone(model, geometry)
    neck = _neck(model, list(backbone.channels), list(backbone.strides))
    box_pooler = RoiPooler(model.bbox_roi_extractor, geometry, for_linear=True)
    shared = {"channels": neck.channels, "geometry": geometry}
    by_class, pooled = {"classes": len(classes)}, {"roi_size": box_pooler.bins}
    parts = Parts(
        normalise=Normaliser(split.img_norm_cfg, backbone),
        backbone=backbone,
        fpn=neck,
        rpn=_head(model, "rpn_head", RPN, shared),
        box_pooler=box_pooler,
        box_head=_head(model, "bbox_head", BoxHead, shared | pooled | by_class),
        track_head=_head(model, "track_head", TrackHead, shared | pooled),
        mask_pooler=RoiPooler(model.mask_roi_extractor, geometry),
        mask_head=_head(model, "mask_head", MaskHead, shared | by_class),
        extra_heads=nn.ModuleDict(
            {
                name: _module(head, f"extra_heads.{name}", ("losses",), shared | by_class)
                for name, head in model.extra_heads.items()
            }
        ),
    )
    network = MaskTrackRCNN(
        parts, classes, geometry, config.train_cfg, config.test_cfg, split.size_divisor
    )
    network.foreign_parts = [
        *(name for name, key in _KEYS.items() if isinstance(getattr(model, key), OpenSection)),
        *(f"extra_heads.{name}" for name in model.extra_heads),
    ]
    for parameter in network.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    if {"backbone", "fpn"} & set(network.foreign_parts):
        _try_maps(backbone, neck)
    return network


def _geometry(model: ModelConfig, trained: Geometry) -> Geometry:
    """Returns the weights' geometry, unless the config sets one. The weights keep their bn_eps."""
    eps = model.backbone.normalize.eps if isinstance(model.backbone, ResNetConfig) else None
    chosen = PRESETS[model.geometry] if model.geometry else trained
    return replace(chosen, bn_eps=trained.bn_eps if eps is None else eps)


def _backbone(model: ModelConfig, geometry: Geometry) -> Any:
    if isinstance(model.backbone, ResNetConfig):
        return ResNet(model.backbone, geometry.bn_eps)
    if isinstance(model.backbone, TimmConfig):
        return TimmBackbone(model.backbone)
    return _module(model.backbone, "backbone", ("channels", "strides"), {})


def _neck(model: ModelConfig, channels: list[int], strides: list[int]) -> Any:
    if isinstance(model.neck, Plugin):
        context = {"in_channels": channels, "in_strides": strides}
        return _module(model.neck, "neck", ("channels",), context)
    if strides == [*STRIDES[:4]]:
        return FPN(channels, model.neck.out_channels)
    if strides == [16]:
        return SimplePyramid(channels[0], model.neck.out_channels)
    raise MmvisError(
        f"model.backbone has the strides {strides}. The neck takes [4, 8, 16, 32] or [16]: give "
        "those, or set model.neck to a neck of your own."
    )


def _head(model: ModelConfig, key: str, default: type[nn.Module], context: dict[str, Any]) -> Any:
    settings: Section = getattr(model, key)
    if not isinstance(settings, Plugin):
        return default(**context, **asdict(settings))
    methods = tuple(name for name in vars(default) if not name.startswith("_"))
    return _module(settings, key, methods, context)


def _module(part: Plugin, key: str, needs: tuple[str, ...], context: dict[str, Any]) -> Any:
    built = build_plugin(part, f"model.{key}", needs, **context)
    if not isinstance(built, nn.Module):
        raise MmvisError(f"model.{key}: {part.type} must be a subclass of torch.nn.Module.")
    return built


@torch.no_grad()
def _try_maps(backbone: Any, neck: Any) -> None:
    """Runs the backbone and the neck once, to check the shapes that the kernels will trust."""

    def require(key: str, maps: Any, channels: Sequence[int], strides: Sequence[int]) -> None:
        levels = zip(channels, strides, strict=False)
        expected = [[1, count, *(side // s for side in _TRIAL_SIZE)] for count, s in levels]
        if (found := [list(level.shape) for level in maps]) != expected:
            raise MmvisError(
                f"For an image of {_TRIAL_SIZE[0]}x{_TRIAL_SIZE[1]}, model.{key} must give a list "
                f"of maps shaped {expected}, but gives {found}. Check its channels and strides."
            )

    if not isinstance(neck.channels, int) or neck.channels % 8:
        raise MmvisError(f"model.neck has {neck.channels} channels. Give one multiple of 8.")
    maps = backbone.eval()(torch.zeros(1, 3, *_TRIAL_SIZE))
    require("backbone", maps, backbone.channels, backbone.strides)
    require("neck", neck.eval()(maps), [neck.channels] * 4, STRIDES)
    backbone.train()
    neck.train()
