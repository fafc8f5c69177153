"""Makes a backbone of any of timm's feature extractors (Wightman, "PyTorch Image Models")."""

import inspect
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from mmvis.base.errors import MmvisError, suggestion
from mmvis.config.rcnn import TimmConfig

_STRIDES = (4, 8, 16, 32)
# A model that has one of these options needs it to take frames of any size.
_ANY_SIZE = {"dynamic_img_size": True, "strict_img_size": False}
_PATCH = 16  # Frames are padded to multiples of 32, which DINOv2's 14 does not divide.


class TimmBackbone(nn.Module):
    """Gives a timm model's maps at strides 4 to 32 or, for a plain ViT, its last at stride 16."""

    def __init__(self, config: TimmConfig) -> None:
        super().__init__()
        self.name, self.options = config.name, _options_for(config)
        self.body = self._create()
        self.channels = self.body.feature_info.channels()
        self.strides = self.body.feature_info.reduction()
        self.channels_last = getattr(self.body, "output_fmt", None) == "NHWC"
        published = self.body.pretrained_cfg
        self.mean, self.std = ([255 * x for x in published[key]] for key in ("mean", "std"))

    def forward(self, images: Tensor) -> list[Tensor]:
        """Returns the maps [B, C, H / stride, W / stride] of normalised images [B, 3, H, W]."""
        return [x.permute(0, 3, 1, 2) if self.channels_last else x for x in self.body(images)]

    def adapt(self, published: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Returns a published file's tensors under our names, with patches and positions resized.

        timm leaves what a file lacks at random values, so only what two tries agree on is kept.
        """
        overlay = {"state_dict": dict(published), "custom_load": False}
        first, second = (
            self._create(pretrained=True, pretrained_cfg_overlay=overlay).state_dict()
            for _ in range(2)
        )
        return {f"body.{name}": x for name, x in first.items() if x.equal(second[name])}

    def _create(self, **loading: object) -> Any:
        with _explained(self.name):
            return _timm().create_model(self.name, features_only=True, **self.options, **loading)


def hub_source(config: TimmConfig) -> str:
    """Returns the address of the model's pretrained weights."""
    _require_known(config.name)
    with _explained(config.name):
        published = _timm().get_pretrained_cfg(config.name)
    if not published or not published.hf_hub_id:
        raise MmvisError(
            f"timm has no weights for {config.name}. Set model.pretrained to a file, or to None."
        )
    return f"hf://{published.hf_hub_id}"


def _options_for(config: TimmConfig) -> dict[str, Any]:
    """Returns the user's options, together with those that make the model a backbone."""
    _require_known(config.name)
    with _explained(config.name), torch.device("meta"):
        model = _timm().create_model(config.name)
    accepted = inspect.signature(type(model)).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    for name in config.options:
        ours = name.startswith(("pretrained", "checkpoint", "cache", "features", "out_indices"))
        if ours or not (name in accepted or takes_any):
            raise MmvisError(
                f"unknown option model.backbone.{name} for {config.name}. "
                f"{suggestion(name, accepted)} To drop the keys that model.backbone inherits, add "
                "_delete_=True to it."
            )
    options: dict[str, Any] = {key: value for key, value in _ANY_SIZE.items() if key in accepted}
    info = getattr(model, "feature_info", [])
    strides = [level["reduction"] for level in getattr(info, "info", info)]
    if len(set(strides)) == 1 and "patch_size" in accepted:
        return options | {"patch_size": _PATCH, "out_indices": (-1,)} | config.options
    last = {stride: index for index, stride in enumerate(strides)}
    if not last.keys() >= set(_STRIDES):
        raise MmvisError(
            f"timm's {config.name} has maps at strides {sorted(last)}, and a backbone needs 4, 8, "
            "16 and 32, or is a plain ViT. Choose another model.backbone.name."
        )
    return options | {"out_indices": tuple(last[stride] for stride in _STRIDES)} | config.options


def _require_known(name: str) -> None:
    if not _timm().is_model(name):
        near = suggestion(name, _timm().list_models())
        advice = near if near.startswith("Did") else "timm.list_models() gives the names."
        raise MmvisError(f"model.backbone.name: timm has no model {name}. {advice}")


def _timm() -> Any:
    try:
        import timm
    except ModuleNotFoundError:
        raise MmvisError("This backbone needs timm. Run: pip install timm") from None
    return timm


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turns timm's errors into one message, and hides its log of the unused classifier."""
    logger = logging.getLogger("timm")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    except (RuntimeError, TypeError, ValueError, KeyError, AssertionError) as error:
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise MmvisError(
            f"timm cannot set up {name} as a backbone: {cause}. Check model.backbone, and that "
            "model.pretrained holds this model's weights."
        ) from None
    finally:
        logger.setLevel(level)
