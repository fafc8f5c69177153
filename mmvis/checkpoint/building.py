"""Builds the network that a config describes, and copies a checkpoint's tensors into it."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import init
from torch.overrides import TorchFunctionMode

from mmvis.base.errors import MmvisError, listing
from mmvis.checkpoint.dialects import Tensors
from mmvis.checkpoint.weights import Weights
from mmvis.config import FAMILY_CONFIGS, Config, with_all_queries
from mmvis.config.rcnn import ResNetConfig
from mmvis.config.sections import OpenSection, Plugin, plugins_in
from mmvis.model.families import build_network
from mmvis.model.network import Network


def fresh_model(config: Config, classes: Sequence[str], weights: Weights | None) -> Network:
    """Builds a network that is initialised from the config's seed, in the weights' geometry."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed or 0)
        geometry = weights.geometry if weights else None
        return build_network(with_all_queries(config), classes, geometry)


def uninitialised_model(config: Config, classes: Sequence[str], weights: Weights | None) -> Network:
    """Builds a network for weights that will replace every value.

    It skips the random initialisation, which takes about a second.
    """
    # A part from outside may draw values that it does not save, or draw until they suit it.
    ours = not (isinstance(config.model.backbone, OpenSection) or any(plugins_in(config.model)))
    with _SkipInitialisation() if ours else nullcontext():
        return fresh_model(config, classes, weights)


class _SkipInitialisation(TorchFunctionMode):
    """Makes torch's random initialisers leave their tensors as they are."""

    INITIALISERS = (
        Tensor.normal_,
        Tensor.uniform_,
        init.normal_,
        init.uniform_,
        init.kaiming_uniform_,
    )

    def __torch_function__(
        self, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func in self.INITIALISERS:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def require_same_family(weights: Weights, config: Config) -> None:
    """Refuses weights of another family than the config's, or of a ResNet in another style.

    A user's network is judged by its tensors alone, since its class may have moved or been renamed.
    """
    backbone = config.model.backbone
    if weights.family != config.model.type and not isinstance(config.model, Plugin):
        example = FAMILY_CONFIGS.get(weights.family, "the one that it was trained with")
        raise MmvisError(
            f"{weights.path} ({weights.dialect}) is for model.type {weights.family}, but the "
            f"config has {config.model.type}. Use a config such as {example}."
        )
    if isinstance(backbone, ResNetConfig) and weights.style not in (None, backbone.style):
        raise MmvisError(
            f"{weights.path} has a {weights.style}-style ResNet. Set model.backbone.style to "
            f"{weights.style!r}, and img_norm_cfg as in the config that it was trained with."
        )


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    """Returns the tensors whose names start with a prefix."""
    return {name: tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def copy_into(
    model: Network, tensors: Tensors, weights: Weights, remedy: str = "", only: str = ""
) -> None:
    """Loads tensors into a model, or refuses them and names those that do not fit.

    They must match all the model's tensors whose names start with `only`. `remedy` extends the
    advice in the refusal.
    """
    needed = with_prefix(only, model.state_dict())
    faults = {
        "missing": [name for name in needed if name not in tensors],
        "not in the model": [name for name in tensors if name not in needed],
        "misshapen": [
            f"{name} is {list(tensors[name].shape)}, not {list(tensor.shape)}"
            for name, tensor in needed.items()
            if name in tensors and tensors[name].shape != tensor.shape
        ],
    }
    if lines := [f"  {fault}: {listing(names, 4)}" for fault, names in faults.items() if names]:
        raise MmvisError(
            f"{weights.path} ({weights.dialect}) does not fit the config's model:\n"
            + "\n".join(lines)
            + f"\nUse the config that these weights were trained with{remedy}."
        )
    model.load_state_dict(tensors, strict=not only)
