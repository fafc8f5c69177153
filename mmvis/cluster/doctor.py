"""Describes this machine, tries the kernels and the ranks, and names each fault's remedy."""

import socket
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mmvis import __version__
from mmvis.base.errors import MmvisError, counted
from mmvis.base.paths import cache_dir
from mmvis.distributed.world import World, join
from mmvis.masks import rle
from mmvis.model.backbones.vit import Block, run_blocks
from mmvis.model.layers import ConvNorm
from mmvis.ops.device import Compute
from mmvis.ops.graphs import Graphed
from mmvis.ops.health import Fault, Machine, describe_machine, diagnose
from mmvis.ops.nms import nms
from mmvis.ops.paste import Paster
from mmvis.ops.roi_align import roi_align

_HALF_PRECISION_ERROR = 0.05  # of a tensor's norm; bf16 stays under 0.01


def examine(backend: str, show: Callable[[str], None]) -> None:
    """Shows each node's report on rank 0, and raises if any fault would stop a run."""
    machine = describe_machine()
    with join(backend, Path()) as world:
        faults = diagnose(machine, max(world.size, len(machine.gpus)))
        rows = _describe(machine)
        healthy = not any(world.gather(any(fault.fatal for fault in faults)))
        trials: dict[str, Callable[[Compute], bool]] = {}
        if healthy and world.tensor_group is not None:
            trials[f"All-reduce of {counted(world.size, 'rank')}"] = partial(_sums, world)
        if healthy and machine.usable:
            trials |= TRIALS
        for title, trial in trials.items():
            try:
                passed = trial(Compute.choose("auto"))
                cause = "its result differs from the reference"
            except (MmvisError, RuntimeError) as error:
                passed, cause = False, str(error)
            rows[title] = "ok" if passed else "FAILED"
            if not passed:
                faults.append(Fault(f"{title}: {cause}{_REMEDIES.get(title, '')}"))

        lines = [f"{title:<24}{text}" for title, text in rows.items()]
        lines += [f"{'Fault' if fault.fatal else 'Note'}: {fault.message}" for fault in faults]
        reports = dict.fromkeys(world.gather("\n".join(lines)))
        if world.is_main_process:
            show("\n\n".join(reports))
        with world.barrier():
            if any(fault.fatal for fault in faults):
                raise MmvisError("This machine cannot train until the faults above are fixed.")


def _describe(machine: Machine) -> dict[str, str]:
    rows = {
        "Host": socket.gethostname(),
        "mmvis": __version__,
        "torch": f"{torch.__version__}, for CUDA {machine.torch_cuda or 'none'}",
        "  architectures": " ".join(machine.torch_architectures) or "none",
        "Driver": machine.driver or "none",
    }
    for index, gpu in enumerate(machine.gpus):
        rows[f"GPU {index}"] = f"{gpu.name}, sm_{gpu.architecture}, {gpu.gib:.0f} GiB"
    if not machine.gpus:
        rows["GPU"] = "none, so the work runs on the CPU"
    if machine.torch_cuda:
        try:
            rows["cuDNN"] = str(torch.backends.cudnn.version())
        except RuntimeError as error:  # Another cuDNN comes first on LD_LIBRARY_PATH.
            rows["cuDNN"] = f"unload the cudnn module ({error})"
    if torch.distributed.is_nccl_available():
        rows["NCCL"] = ".".join(map(str, torch.cuda.nccl.version()))
    if machine.shared_memory is not None:
        rows["Shared memory"] = f"{machine.shared_memory >> 20} MiB"
    return rows | {"Cache": str(cache_dir())}


def _boxes(*shape: int) -> Tensor:
    starts = 12 * torch.rand(*shape, 2)
    return torch.cat([starts, starts + 1 + 12 * torch.rand(*shape, 2)], -1)


def _nms_agrees(compute: Compute) -> bool:
    boxes, candidates = _boxes(3, 100), torch.rand(3, 100) < 0.9
    ours = nms(boxes.to(compute.device), candidates.to(compute.device), 0.5)
    return torch.equal(ours.cpu(), nms(boxes, candidates, 0.5))


def _roi_align_agrees(compute: Compute) -> bool:
    maps = [torch.randn(2, 16, 32 >> level, 32 >> level, requires_grad=True) for level in range(4)]
    boxes, levels = _boxes(2, 20), torch.randint(4, (2, 20))

    def run(place: torch.device | str) -> list[Tensor]:
        pooled = roi_align([x.to(place) for x in maps], boxes.to(place), levels.to(place), 7, 2)
        return [pooled.cpu(), *torch.autograd.grad(pooled.square().sum(), maps)]

    return _close(run(compute.device), run("cpu"))


def _convolution_agrees(compute: Compute) -> bool:
    conv, x = ConvNorm(8, 16, 3, eps=0.5), torch.randn(2, 8, 9, 9)

    def run(place: torch.device | str) -> list[Tensor]:
        y = conv.to(place)(x.to(place), relu=True)
        return [t.cpu() for t in (y, *torch.autograd.grad(y.square().sum(), [*conv.parameters()]))]

    with Compute(compute.device, torch.float32).backends():
        return _close(run(compute.device), run("cpu"))


def _convolutions_train(compute: Compute) -> bool:
    """Tries the convolutions that cuDNN fuses with a ReLU in half precision."""

    def forward(conv: nn.Module, x: Tensor) -> Tensor:
        return torch.cat([conv(x, relu=True), conv(x, residual=x, relu=True)])

    x = torch.randn(2, 64, 24, 40).contiguous(memory_format=torch.channels_last)
    return _trains_as_on_cpu(ConvNorm(64, 64, 3, eps=1e-5), forward, x, compute)


def _attention_trains(compute: Compute) -> bool:
    """Tries a block of VidEoMT's transformer."""
    x = torch.randn(2, 200, 128)
    return _trains_as_on_cpu(Block(128), lambda block, x: run_blocks([block], x), x, compute)


def _trains_as_on_cpu(
    layer: nn.Module, forward: Callable[[nn.Module, Tensor], Tensor], x: Tensor, compute: Compute
) -> bool:
    """Tells whether a layer's output and gradients are those that the CPU finds in fp32.

    The layer runs as in training: in the precision of `compute`, and as a replayed CUDA graph.
    """

    def step(layer: nn.Module, compute: Compute, x: Tensor) -> list[Tensor]:
        x = x.detach().requires_grad_()
        with compute.backends():
            with compute.autocast():
                y = forward(layer, x).float()
            return [y.detach(), *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])]

    expected = step(layer, Compute.choose("fp32", on_cpu=True), x)
    graphed = Graphed(partial(step, deepcopy(layer).to(compute.device), compute), compute.device)
    graphed(torch.zeros_like(x))  # This records the graph, and the next call replays it.
    found = [tensor.cpu() for tensor in graphed(x)]
    pairs = zip(found, expected, strict=True)
    return all((a - b).norm() <= _HALF_PRECISION_ERROR * b.norm() for a, b in pairs)


def _close(ours: list[Tensor], theirs: list[Tensor]) -> bool:
    return all(torch.allclose(a, b, 1e-3, 1e-3) for a, b in zip(ours, theirs, strict=True))


def _paste_agrees(compute: Compute) -> bool:
    masks, boxes = torch.rand(4, 28, 28), 4 * _boxes(4)
    ours, theirs = (
        [
            rle.to_bitmap(rle.decode(mask), 80, 80)
            for mask in Paster(0.5).start(masks.to(d), boxes.to(d), 80, 80)()
        ]
        for d in (compute.device, "cpu")
    )
    return bool(np.not_equal(ours, theirs).sum() <= 2)  # pixels within rounding of the threshold


def _sums(world: World, compute: Compute) -> bool:
    """Tells whether an all-reduce over the ranks gives the right sum."""
    values = torch.full((2**20,), world.rank + 1.0, device=compute.device)
    world.sum(values)
    return bool((values == world.size * (world.size + 1) / 2).all())


TRIALS: dict[str, Callable[[Compute], bool]] = {
    "NMS kernel": _nms_agrees,
    "RoIAlign kernels": _roi_align_agrees,
    "Convolution kernels": _convolution_agrees,
    "Mask pasting kernel": _paste_agrees,
    "Convolution training": _convolutions_train,
    "Attention training": _attention_trains,
}
_REMEDIES = dict.fromkeys(
    ("Convolution training", "Attention training"),
    "\n  Unload any cuda or cudnn module. If that does not help, train with --cfg-options "
    "precision=fp32.",
)
