"""Calls a user's hooks around each training step."""

from collections.abc import Sequence

import torch

from mmvis.base.errors import MmvisError
from mmvis.config.plugins import build_plugin
from mmvis.config.sections import Plugin
from mmvis.model.network import Network

_MOMENTS = ("before_step", "after_step")


class Hooks:
    """Builds the config's `custom_hooks`, which have a `before_step`, an `after_step` or both."""

    def __init__(self, parts: Sequence[Plugin]) -> None:
        self.hooks = [build_plugin(x, f"custom_hooks[{i}]", ()) for i, x in enumerate(parts)]
        for part, hook in zip(parts, self.hooks, strict=True):
            if not any(hasattr(hook, moment) for moment in _MOMENTS):
                raise MmvisError(
                    f"custom_hooks: {part.type} has no {' and no '.join(_MOMENTS)}. Give it one."
                )

    def call(self, moment: str, model: Network, step: int) -> None:
        """Calls that method of each hook that has it, with the step's number from 1."""
        for hook in self.hooks:
            if hasattr(hook, moment):
                with torch.no_grad():
                    getattr(hook, moment)(model, step)
