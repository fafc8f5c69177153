"""Lays a model's trainable tensors out as views of one buffer."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mmvis.ops.streams import side_streams

ALIGNMENT = 64  # elements; cuDNN and cuBLAS want aligned weights
_BUCKET = 2**22  # elements, at least; an all-reduce of fewer is bound by its latency


class Bucket(NamedTuple):
    """Holds neighbouring parameters, whose gradients are added and all-reduced together."""

    names: list[str]
    sums: Tensor


class FlatParameters:
    """Moves the parameters into `values`, and their gradients into `gradients`.

    The gradient is then one tensor to clip or to all-reduce.
    `sums` holds the gradients and then `extra` more numbers, so that those can travel with them.
    The `buckets` divide it from its end, which is about the order of a backward pass.
    """

    def __init__(self, model: nn.Module, extra: int) -> None:
        self.parameters = {k: p for k, p in model.named_parameters() if p.requires_grad}
        sizes = (-(-p.numel() // ALIGNMENT) * ALIGNMENT for p in self.parameters.values())
        *self.offsets, total = accumulate(sizes, initial=0)
        self.values = next(model.parameters()).new_zeros(total)
        self.sums = self.values.new_zeros(total + extra)
        self.gradients, self.extra = self.sums.split([total, extra])
        values, gradients = self.views(self.values), self.views(self.gradients)
        for name, parameter in self.parameters.items():
            parameter.data = values[name].copy_(parameter.data)
            parameter.grad = gradients[name]

        self.buckets: list[Bucket] = []
        names, end = list[str](), len(self.sums)
        for name, start in reversed([*zip(self.parameters, self.offsets, strict=True)]):
            names.append(name)
            if end - start >= _BUCKET or not start:
                self.buckets.append(Bucket(names, self.sums[start:end]))
                names, end = [], start

    def add_gradient_of(self, loss: Tensor, added: Callable[[int], None]) -> None:
        """Accumulates as `loss.backward()` does, but a whole bucket at a time, in few launches.

        `added` gets each bucket's index, on the stream that added it.
        """
        totals, streams = self.views(self.gradients), side_streams()
        arrived: list[dict[str, Tensor | None]] = [{} for _ in self.buckets]

        def add(index: int) -> None:
            found = {name: x for name, x in arrived[index].items() if x is not None}
            # One gradient in another layout would send all down the slow path.
            alike = [x.contiguous(memory_format=_layout(x)) for x in found.values()]
            if alike:
                torch._foreach_add_([totals[name] for name in found], alike)
            added(index)

        def note(index: int, name: str, gradient: Tensor | None) -> None:
            arrived[index][name] = gradient
            if len(arrived[index]) == len(self.buckets[index].names):
                streams.after_all(partial(add, index)) if streams else add(index)

        places = [(index, name) for index, x in enumerate(self.buckets) for name in x.names]
        hooks = [self.parameters[name].register_hook(partial(note, i, name)) for i, name in places]
        try:
            torch.autograd.grad(loss, list(self.parameters.values()), allow_unused=True)
        finally:
            for hook in hooks:
                hook.remove()
        for index, name in places:
            if name not in arrived[index]:  # A step may leave a parameter unused.
                note(index, name, None)

    def views(self, flat: Tensor) -> dict[str, Tensor]:
        """Returns each parameter's part of a buffer that is laid out like `values`."""
        return {
            name: flat.detach().as_strided(parameter.shape, parameter.stride(), offset)
            for (name, parameter), offset in zip(self.parameters.items(), self.offsets, strict=True)
        }


def _layout(gradient: Tensor) -> torch.memory_format:
    return torch.channels_last if gradient.ndim == 4 else torch.contiguous_format
