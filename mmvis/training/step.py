"""Runs one training step, without ever waiting for the host.

On a GPU it is two CUDA graphs. The first, of which there is one for each batch shape, adds a
batch's gradient to a flat buffer. The second unscales, clips and applies that buffer. The learning
rate, the loss scale and the decision to skip a non-finite update all live on the device.

A user's part or an optimizer that needs the host runs without its graph, and the log says why.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from mmvis.base.errors import MmvisError, listing
from mmvis.config.schema import ClipConfig, Config, OptimizerConfig
from mmvis.data.batch import AnyBatch, Batch
from mmvis.distributed.world import World
from mmvis.model.network import Network
from mmvis.ops.device import Compute
from mmvis.ops.graphs import Graphed
from mmvis.ops.streams import SideStreams
from mmvis.ops.transfer import HostCopy
from mmvis.training.all_reduce import AllReduce
from mmvis.training.average import WeightAverage
from mmvis.training.buffers import LiveBuffers
from mmvis.training.flat import ALIGNMENT, FlatParameters
from mmvis.training.optimizers import FusedOptimizer, new_optimizer
from mmvis.training.terms import MOST_TERMS, with_total

log = logging.getLogger(__name__)

_FIRST_LOSS_SCALE = 2.0**12
_STEPS_TO_DOUBLE_SCALE = 2000
_TRAINED = "trained_weights"


class StepSettings(NamedTuple):
    """Holds the parts of a config that a step needs."""

    optimizer: OptimizerConfig
    clip: ClipConfig | None
    loss_weights: Mapping[str, float]
    ema_decay: float | None

    @classmethod
    def of(cls, config: Config) -> Self:
        """Takes the settings from a config."""
        clip = config.optimizer_config.grad_clip
        return cls(config.optimizer, clip, config.train_cfg.loss_weights, config.ema_decay)


class StepReport:
    """Copies a step's losses and gradient norm to the host, without waiting for them."""

    def __init__(self, names: Sequence[str], numbers: Tensor) -> None:
        self.names, self.numbers = names, HostCopy(numbers)

    def read(self) -> dict[str, float]:
        """Waits for the step, and returns its numbers. If `skipped` is 1, it changed no weight."""
        (numbers,) = self.numbers.wait()
        return dict(zip((*self.names, "grad_norm", "skipped"), numbers.tolist(), strict=True))


class TrainStep:
    """Updates the model by the mean gradient of `batches` batches, counted over all ranks."""

    def __init__(
        self,
        model: Network,
        settings: StepSettings,
        compute: Compute,
        world: World,
        batches: int = 1,
        graphs: bool = True,
    ) -> None:
        self.model, self.compute = model.to(compute.device).train(), compute
        self.clip, self.loss_weights = settings.clip, settings.loss_weights
        self.world, self.batches = world, batches
        self.flat = FlatParameters(model, extra=MOST_TERMS)
        self.all_reduce = AllReduce(self.flat, world)
        self.buffers = LiveBuffers(model, world)
        self.optimizer = new_optimizer(model, settings.optimizer)
        decay = settings.ema_decay
        self.average = WeightAverage(self.flat.values, decay) if decay else None
        self.names: list[str] = []  # of the loss terms, known after the first batch
        self.batch_type: type[AnyBatch] = Batch

        self.scaling, new = compute.dtype == torch.float16, self.flat.values.new_tensor
        self.loss_scale, self.good_steps = new(_FIRST_LOSS_SCALE if self.scaling else 1.0), new(0.0)
        fused = isinstance(self.optimizer, FusedOptimizer)
        if compute.on_gpu and not fused:
            log.info(
                "The update runs without a CUDA graph: %s waits for the host.", self.optimizer.name
            )
        self.backward = Graphed(self._backward, compute.device, graphs, model.foreign_modules())
        self.streams = SideStreams(compute.device) if self.backward.enabled else None
        self.update = Graphed(self._update, compute.device, graphs and fused)

    def __call__(
        self, batches: Sequence[AnyBatch], rate: float, backbone_rate: float | None = None
    ) -> StepReport:
        """Takes one step with this rank's share of the batches, at these learning rates."""
        for batch in batches:
            # Seeding from each batch means that no generator state has to be saved.
            if self.model.draws_at_random or self.model.foreign_parts:
                self.compute.seed(int(batch.seeds[0]))
            self.batch_type = type(batch)
            self.backward(*batch)
        self.all_reduce()
        self.optimizer.set_rates(rate, rate if backbone_rate is None else backbone_rate)
        numbers, skipped = self.update()
        self.buffers.synchronise(skipped)
        return StepReport(self.names, numbers)

    def averaged(self) -> AbstractContextManager[None]:
        """Gives the model, within the block, the weights to save and to score: any average."""
        return self.average.in_place_of_weights() if self.average else nullcontext()

    def state(self) -> dict[str, Any]:
        """Returns the live tensors that a run needs to continue exactly, besides the model's.

        The model is saved with any average, so the weights that are being trained are among these.
        """
        trained = {_TRAINED: self.flat.views(self.flat.values)} if self.average else {}
        return self.optimizer.state() | self._counters() | trained

    def load_state(self, stored: Mapping[str, Any], origin: object) -> None:
        """Loads what `state` gave. `origin` names its file in the error if it does not fit."""
        self.optimizer.load_state(stored, origin)
        if _TRAINED in stored:
            for name, tensor in self.flat.views(self.flat.values).items():
                tensor.copy_(stored[_TRAINED].get(name, tensor))
        for key, tensor in self._counters().items():
            tensor.copy_(stored.get(key, tensor))  # A run may move to a GPU that needs fp16.

    def _counters(self) -> dict[str, Tensor]:
        scaling = {"loss_scale": self.loss_scale, "good_steps": self.good_steps}
        averaging = {"ema_updates": self.average.updates} if self.average else {}
        return (scaling if self.scaling else {}) | averaging

    def _backward(self, *tensors: Tensor) -> tuple[()]:
        streams = self.streams if self.backward.enabled else None  # They only slow eager steps.
        with self.compute.backends(), streams.open() if streams else nullcontext():
            with self.compute.autocast():
                terms = with_total(self.model.losses(self.batch_type(*tensors)), self.loss_weights)
            self._add_terms(terms)
            self.flat.add_gradient_of(terms["loss"] * self.loss_scale, self.all_reduce.mark_ready)
        return ()

    def _add_terms(self, terms: Mapping[str, Tensor]) -> None:
        self.names = self.names or list(terms)
        if changed := terms.keys() ^ self.names:
            raise MmvisError(
                f"Only some batches have the term {listing(sorted(changed))}. Return it for every "
                "batch, as zero where it does not apply."
            )
        self.flat.extra[: len(terms)] += torch.stack([terms[name].detach() for name in self.names])

    @torch.no_grad()
    def _update(self) -> tuple[Tensor, Tensor]:
        # In two stages: on a CPU, one fp32 sum over millions of squares loses digits.
        order = self.clip.norm_type if self.clip else 2
        rows = 1 if self.compute.on_gpu else len(self.flat.gradients) // ALIGNMENT
        parts = self.flat.gradients.view(rows, -1).norm(order, dim=1)
        norm = parts.double().norm(order).float()
        scale = self.loss_scale * self.batches
        terms = self.flat.extra[: len(self.names)] / self.batches
        norm /= scale
        skipped = ~(norm.isfinite() & terms.isfinite().all())
        excess = ((norm + 1e-6) / self.clip.max_norm).clamp(min=1) if self.clip else 1
        self.optimizer.step(self.flat.gradients, scale * excess, skipped)
        self.flat.sums.zero_()
        if self.average:
            self.average.update(skipped)
        if self.scaling:
            self._adapt_loss_scale(skipped)
        return torch.cat([terms, norm[None], skipped[None]]), skipped

    def _adapt_loss_scale(self, overflowed: Tensor) -> None:
        self.good_steps.add_(1).mul_(~overflowed)
        grow = self.good_steps == _STEPS_TO_DOUBLE_SCALE
        self.loss_scale.mul_(torch.where(overflowed, 0.5, 1.0 + grow)).clamp_(min=1)
        self.good_steps.mul_(~grow)
