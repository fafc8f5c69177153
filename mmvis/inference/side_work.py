"""Starts the processes that link, measure and draw beside a GPU."""

import math

import torch

from mmvis.base.processes import SideProcesses

_CORES_EACH = 2
_MODULES = ("mmvis.tracking.linking", "mmvis.pipelines.overlay", "scipy.optimize")


def side_processes(device: torch.device, cores: int, writers: int = 0) -> SideProcesses:
    """Starts a process for the tracker, and one for each of the `writers`, if the cores allow.

    A CPU gets none, since only a GPU makes frames so fast that the work on them would hold it up.
    """
    count = min(1 + writers, cores - 1, math.ceil(cores / _CORES_EACH))
    return SideProcesses(count if device.type == "cuda" else 0, _MODULES)
