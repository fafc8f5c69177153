"""Wraps any of torch's optimizers, or a user's, in one way to update, skip, save and load."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from mmvis.base.errors import MmvisError, listing, suggestion
from mmvis.config.plugins import checked_arguments, import_class
from mmvis.config.schema import OptimizerConfig
from mmvis.model.network import Network

# torch's fused kernels take the rate, and the decision to skip, from the device.
_FUSED = ("SGD", "Adam", "AdamW")
_FUSED_OPTIONS = {"betas", "eps"}


class Optimizer:
    """Wraps the optimizer `inner`. Each update waits for the host to decide whether to skip it."""

    def __init__(self, model: Network, config: OptimizerConfig, **settings: object) -> None:
        self.name = config.type
        self.groups = model.parameter_groups(config.backbone_lr_mult, config.layer_decay)
        self.inner = _create(config, [{"params": x.parameters} for x in self.groups], **settings)

    def set_rates(self, rate: float, backbone_rate: float) -> None:
        """Sets each parameter group's learning rate to its share of one of these."""
        for group, settings in zip(self.groups, self.inner.param_groups, strict=True):
            value = group.share * (backbone_rate if group.in_backbone else rate)
            on_device = isinstance(settings["lr"], Tensor)
            settings["lr"] = settings["lr"].fill_(value) if on_device else value

    def step(self, gradients: Tensor, divisor: Tensor, skipped: Tensor) -> None:
        """Divides the gradients by `divisor` and updates the weights, unless `skipped`.

        `gradients` is the buffer of which each parameter's gradient is a view.
        """
        if not skipped:
            gradients.div_(divisor)
            self.inner.step()

    def state(self) -> dict[str, Any]:
        """Returns the state to save in a checkpoint."""
        return {self.name: self.inner.state_dict()}

    def load_state(self, stored: Mapping[str, Any], origin: object) -> None:
        """Loads a saved state. `origin` names its file in the error if it does not fit."""
        try:
            self.inner.load_state_dict(stored[self.name])
        except (KeyError, ValueError):
            raise _cannot_continue(origin, f"state of {self.name} for this model") from None


class FusedOptimizer(Optimizer):
    """Wraps fused SGD, Adam or AdamW. It never waits for the host, so it fits in a CUDA graph."""

    def __init__(self, model: Network, config: OptimizerConfig) -> None:
        self.parameters = {k: p for k, p in model.named_parameters() if p.requires_grad}
        any_one = next(iter(self.parameters.values()))
        adam = config.type != "SGD"
        super().__init__(
            model, config, fused=True, **({"capturable": any_one.is_cuda} if adam else {})
        )
        for group in self.inner.param_groups:
            group["lr"] = any_one.new_zeros(())
        # The state is made at once, so that it can be loaded, and the first step can be skipped.
        self.keys = ["exp_avg", "exp_avg_sq"] if adam else []
        if config.momentum and not adam:
            self.keys = ["momentum_buffer"]
        self.counts = [any_one.new_zeros(()) for _ in self.parameters] if adam else []
        for parameter in self.parameters.values():
            self.inner.state[parameter] = {key: torch.zeros_like(parameter) for key in self.keys}
        for parameter, count in zip(self.parameters.values(), self.counts, strict=False):
            self.inner.state[parameter]["step"] = count

    def step(self, gradients: Tensor, divisor: Tensor, skipped: Tensor) -> None:
        """Updates as `Optimizer.step` does, but on the device alone."""
        # The kernels divide by the one and obey the other, as they do for GradScaler.
        vars(self.inner).update(grad_scale=divisor, found_inf=skipped.float())
        self.inner.step()

    def state(self) -> dict[str, Any]:
        """Returns each buffer by its parameter's name, and Adam's count of steps."""
        state: dict[str, Any] = {
            key: {name: self.inner.state[p][key] for name, p in self.parameters.items()}
            for key in self.keys
        }
        return state | ({"step": self.counts[0]} if self.counts else {})

    def load_state(self, stored: Mapping[str, Any], origin: object) -> None:
        """Copies a saved state into the buffers, which keep their addresses."""
        state = self.state()
        for key in self.keys:
            if missing := [name for name in self.parameters if name not in stored.get(key, {})]:
                raise _cannot_continue(origin, f"{key} for {listing(missing, 3)}")
            for name, tensor in state[key].items():
                tensor.copy_(stored[key][name])
        for count in self.counts:
            count.copy_(stored["step"])


def new_optimizer(model: Network, config: OptimizerConfig) -> Optimizer:
    """Returns a fused optimizer if the config allows one, and else a plain one."""
    fused = config.type in _FUSED and config.options.keys() <= _FUSED_OPTIONS
    return FusedOptimizer(model, config) if fused else Optimizer(model, config)


def try_optimizer(config: OptimizerConfig) -> None:
    """Takes a step on a bias, a matrix and a kernel, so that a wrong setting is refused early."""
    parameters = [nn.Parameter(torch.ones(shape)) for shape in ((2,), (2, 2), (2, 2, 3, 3))]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    if config.type not in _FUSED or config.options or config.momentum:
        try:
            _create(config, [{"params": parameters}]).step()
        except (TypeError, ValueError, RuntimeError) as error:
            raise MmvisError(
                f"optimizer: {config.type} cannot train a network of convolutions with these "
                f"settings ({str(error).rstrip('.')}). Change them, or choose another type."
            ) from None


def _create(config: OptimizerConfig, groups: list[Any], **settings: object) -> Any:
    kind = _find(config.type)
    accepted = inspect.signature(kind).parameters
    common = {name: getattr(config, name) for name in ("weight_decay", "momentum", "nesterov")}
    options = {k: x for k, x in common.items() if x or (x is not None and k in accepted)}
    given = {"params": groups, "lr": config.lr}
    return kind(**checked_arguments(kind, options | config.options, "optimizer", given), **settings)


def _find(name: str) -> Any:
    if ":" in name:
        return import_class(name, "optimizer")
    kinds = {
        key: kind
        for key, kind in vars(torch.optim).items()
        if inspect.isclass(kind) and issubclass(kind, torch.optim.Optimizer)
    }
    if name not in kinds:
        raise MmvisError(
            f"optimizer.type = {name!r} is not in torch.optim. {suggestion(name, kinds)}"
        )
    return kinds[name]


def _cannot_continue(origin: object, what: str) -> MmvisError:
    return MmvisError(
        f"{origin} has no {what}, so training cannot go on from it with this optimizer. Start "
        "from its weights with --load_from."
    )
