"""Keeps the buffers that training changes, such as a batch norm's, equal on all ranks."""

from collections import defaultdict

import torch
from torch import Tensor

from mmvis.distributed.world import World
from mmvis.model.network import Network


class LiveBuffers:
    """Gives all ranks the buffers of rank 0 after each step, since those are the ones saved."""

    def __init__(self, model: Network, world: World) -> None:
        self.model, self.world = model, world
        by_dtype = defaultdict(list)
        for name in model.live_buffers():
            by_dtype[model.get_buffer(name).dtype].append(name)
        self.groups = list(by_dtype.values())
        self.before = [_joined(self._tensors(names)) for names in self.groups]

    @torch.no_grad()
    def synchronise(self, skipped: Tensor) -> None:
        """Broadcasts the buffers. If the step was `skipped`, it first restores their values.

        Such a step may have left values that are not finite.
        """
        for names, before in zip(self.groups, self.before, strict=True):
            tensors = self._tensors(names)
            before.copy_(before.where(skipped, _joined(tensors)))
            self.world.broadcast(before)
            parts = before.split([tensor.numel() for tensor in tensors])
            torch._foreach_copy_(tensors, list(map(Tensor.view_as, parts, tensors)))

    def _tensors(self, names: list[str]) -> list[Tensor]:
        return [self.model.get_buffer(name) for name in names]


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
