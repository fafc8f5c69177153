"""Describes this machine, tries the kernels and the ranks, and names each fault's remedy."""

import socket
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from mmvis import __version__
from mmvis.base.errors import MmvisError, counted
from mmvis.base.paths import cache_dir
from mmvis.distributed.world import World, join
from mmvis.masks import rle
from mmvis.model.layers import ConvNorm
from mmvis.ops.device import Compute
from mmvis.ops.health import Fault, Machine, diagnose, survey
from mmvis.ops.nms import nms
from mmvis.ops.paste import Paster
from mmvis.ops.roi_align import roi_align


def examine(backend: str, show: Callable[[str], None]) -> None:
    """Show each node's report on rank 0, and raise if any fault would stop a run."""
    machine = survey()
    with join(backend, Path()) as world:
        faults = diagnose(machine, max(world.size, len(machine.gpus)))
        rows = _describe(machine)
        healthy = not any(world.gather(any(fault.fatal for fault in faults)))
        trials = KERNELS if healthy and machine.usable else {}
        if healthy and world.tensor_group is not None:
            trials = {
                **trials,
                f"All-reduce of {counted(world.size, 'rank')}": lambda d: _sums(world, d),
            }
        for title, trial in trials.items():
            try:
                passed = trial(Compute.choose("auto").device)
                cause = "its result differs from the reference"
            except (MmvisError, RuntimeError) as error:
                passed, cause = False, str(error)
            rows[title] = "ok" if passed else "FAILED"
            faults += [] if passed else [Fault(f"{title}: {cause}")]

        lines = [f"{title:<24}{text}" for title, text in rows.items()]
        lines += [f"{'Fault' if fault.fatal else 'Note'}: {fault.message}" for fault in faults]
        reports = dict.fromkeys(world.gather("\n".join(lines)))
        if world.is_main_process:
            show("\n\n".join(reports))
        with world.barrier():
            if any(fault.fatal for fault in faults):
                raise MmvisError("This machine cannot train until the faults above are mended.")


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


def _boxes(*shape: int) -> torch.Tensor:
    starts = 12 * torch.rand(*shape, 2)
    return torch.cat([starts, starts + 1 + 12 * torch.rand(*shape, 2)], -1)


def _nms_agrees(device: torch.device) -> bool:
    boxes, candidates = _boxes(3, 100), torch.rand(3, 100) < 0.9
    ours = nms(boxes.to(device), candidates.to(device), 0.5)
    return torch.equal(ours.cpu(), nms(boxes, candidates, 0.5))


def _roi_align_agrees(device: torch.device) -> bool:
    maps = [torch.randn(2, 16, 32 >> level, 32 >> level, requires_grad=True) for level in range(4)]
    boxes, levels = _boxes(2, 20), torch.randint(4, (2, 20))

    def run(place: torch.device | str) -> list[torch.Tensor]:
        pooled = roi_align([x.to(place) for x in maps], boxes.to(place), levels.to(place), 7, 2)
        return [pooled.cpu(), *torch.autograd.grad(pooled.square().sum(), maps)]

    return _close(run(device), run("cpu"))


def _convolution_agrees(device: torch.device) -> bool:
    conv, x = ConvNorm(8, 16, 3, eps=0.5), torch.randn(2, 8, 9, 9)

    def run(place: torch.device | str) -> list[torch.Tensor]:
        y = conv.to(place)(x.to(place), relu=True)
        return [t.cpu() for t in (y, *torch.autograd.grad(y.square().sum(), [*conv.parameters()]))]

    with Compute(device, torch.float32).backends():
        return _close(run(device), run("cpu"))


def _close(ours: list[torch.Tensor], theirs: list[torch.Tensor]) -> bool:
    return all(torch.allclose(a, b, 1e-3, 1e-3) for a, b in zip(ours, theirs, strict=True))


def _paste_agrees(device: torch.device) -> bool:
    masks, boxes = torch.rand(4, 28, 28), 4 * _boxes(4)
    ours, theirs = (
        [
            rle.to_bitmap(rle.decode(mask), 80, 80)
            for mask in Paster(0.5).start(masks.to(d), boxes.to(d), 80, 80)()
        ]
        for d in (device, "cpu")
    )
    return bool(np.not_equal(ours, theirs).sum() <= 2)  # pixels within rounding of the threshold


def _sums(world: World, device: torch.device) -> bool:
    values = torch.full((2**20,), world.rank + 1.0, device=device)
    world.sum(values)
    return bool((values == world.size * (world.size + 1) / 2).all())


KERNELS: dict[str, Callable[[torch.device], bool]] = {
    "NMS kernel": _nms_agrees,
    "RoIAlign kernels": _roi_align_agrees,
    "Convolution kernels": _convolution_agrees,
    "Mask pasting kernel": _paste_agrees,
}
