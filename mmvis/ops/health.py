"""Checks that this machine's GPUs, driver and torch fit together, and names any remedy."""

import logging
import os
import re
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from mmvis.base.errors import MmvisError
from mmvis.base.files import require_writable
from mmvis.base.paths import cache_dir

log = logging.getLogger(__name__)

CUDA_12_WHEELS = (
    'pip install --force-reinstall "torch<2.15" torchvision '
    "--index-url https://download.pytorch.org/whl/cu126"
)
_DEFAULT_WHEELS = "pip install --force-reinstall --upgrade torch torchvision"
_LEAST_DRIVER = {11: 450, 12: 525, 13: 580}  # by CUDA's major version
_LEAST_SHARED_MEMORY = 2**30


class Gpu(NamedTuple):
    """Describes one GPU."""

    name: str
    architecture: int  # 70 for sm_70
    gib: float


class Fault(NamedTuple):
    """Describes a problem of the machine, with its remedy. A fatal one stops the command."""

    message: str
    fatal: bool = True


@dataclass(frozen=True)
class Machine:
    """Holds the facts about a machine that `diagnose` judges."""

    driver: str | None
    gpus: list[Gpu]  # even those that torch cannot use
    torch_cuda: str | None
    torch_architectures: list[str]
    usable: bool  # torch sees a GPU
    cache_writable: bool
    shared_memory: int | None  # bytes
    cluster: bool = False  # A scheduler's commands are at hand.


def describe_machine() -> Machine:
    """Gathers the facts about this machine."""
    with warnings.catch_warnings(action="ignore"):  # The faults below say it better.
        usable = torch.cuda.is_available()
        count = torch.cuda.device_count() if usable else 0
        found = list(map(torch.cuda.get_device_properties, range(count)))
    gpus = [Gpu(gpu.name, 10 * gpu.major + gpu.minor, gpu.total_memory / 2**30) for gpu in found]
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")
    try:
        require_writable(cache_dir())
        cache_writable = True
    except MmvisError:
        cache_writable = False
    # torch.cuda.get_arch_list() is empty without a GPU, as on a login node.
    architectures = torch._C._cuda_getArchFlags() if torch.version.cuda else None
    return Machine(
        driver=_driver(),
        gpus=gpus or ([] if hidden else _listed_gpus()),
        torch_cuda=torch.version.cuda,
        torch_architectures=(architectures or "").split(),
        usable=usable,
        cache_writable=cache_writable,
        shared_memory=shutil.disk_usage("/dev/shm").total if Path("/dev/shm").is_dir() else None,
        cluster=any(map(shutil.which, ("sbatch", "qsub", "bsub"))),
    )


def diagnose(machine: Machine, ranks: int) -> list[Fault]:
    """Returns the machine's problems for a run with that many ranks."""
    faults = [fault] if (fault := _gpu_fault(machine)) else []
    if not machine.cache_writable:
        message = (
            f"{cache_dir()} cannot be written, so kernels are compiled on every start and "
            "downloads fail. Set MMVIS_CACHE to a folder of your own."
        )
        faults.append(Fault(message, fatal=False))
    memory = machine.shared_memory
    if ranks > 1 and machine.gpus and memory is not None and memory < _LEAST_SHARED_MEMORY:
        message = (
            f"/dev/shm has only {memory >> 20} MiB, and NCCL may need more. Start the container "
            "with --shm-size=1g, or set NCCL_SHM_DISABLE=1."
        )
        faults.append(Fault(message, fatal=False))
    return faults


def check_machine(ranks: int) -> None:
    """Logs this machine's problems, and refuses to use the CPU beside a GPU that does not work."""
    for fault in diagnose(describe_machine(), ranks):
        if fault.fatal:
            raise MmvisError(f'{fault.message}\nTo use the CPU, set CUDA_VISIBLE_DEVICES="".')
        log.warning(fault.message)


def missing_code(architectures: list[str], gpu: Gpu) -> Fault | None:
    """Returns a fault if none of torch's `architectures` runs on the GPU.

    Machine code runs within its major version, and PTX on anything newer.
    """
    for name in architectures:
        built = int(re.sub(r"\D", "", name))
        same_family = built // 10 == gpu.architecture // 10
        if built <= gpu.architecture and (same_family or name.startswith("compute")):
            return None
    return Fault(
        f"This torch has no code for the {gpu.name} (sm_{gpu.architecture}), only for "
        f"{', '.join(architectures) or 'CPUs'}. Run: {_wheels_for(gpu)}"
    )


def _gpu_fault(machine: Machine) -> Fault | None:
    if not machine.gpus:
        message = (
            "No GPU is visible, so the work runs on the CPU. On a cluster's login node, use "
            "`mmvis submit` or an interactive job."
        )
        return Fault(message, fatal=False) if machine.cluster else None
    first = machine.gpus[0]
    if machine.torch_cuda is None and sys.platform == "win32":  # as pip installs it there
        return Fault(f"This torch is for CPUs alone, so the {first.name} stays idle.", fatal=False)
    if machine.torch_cuda is None:
        return Fault(
            f"This torch is for CPUs alone. For the {first.name}, run: {_wheels_for(first)}"
        )
    for gpu in machine.gpus:
        if fault := missing_code(machine.torch_architectures, gpu):
            return fault
    if machine.usable:
        return None
    needed = _LEAST_DRIVER.get(int(machine.torch_cuda.split(".")[0]), 0)
    if machine.driver and (driver := int(machine.driver.split(".")[0])) < needed:
        other = f", or run: {CUDA_12_WHEELS}" if driver >= _LEAST_DRIVER[12] else "."
        return Fault(
            f"Driver {machine.driver} is too old for this torch's CUDA {machine.torch_cuda}. "
            f"Have it upgraded to {needed} or later{other}"
        )
    return Fault(
        f"torch cannot start CUDA on the {first.name}. Check CUDA_VISIBLE_DEVICES, and unload any "
        "cuda module: torch brings its own libraries."
    )


def _wheels_for(gpu: Gpu) -> str:
    return CUDA_12_WHEELS if gpu.architecture < 75 else _DEFAULT_WHEELS


def _driver() -> str | None:
    try:
        text = Path("/proc/driver/nvidia/version").read_text("utf-8")
        found = re.search(r"\d{3}\.\d+(\.\d+)?", text)
        return found[0] if found else None
    except OSError:
        return next((row[0] for row in _ask_nvidia_smi("driver_version")), None)


def _listed_gpus() -> list[Gpu]:
    try:
        rows = _ask_nvidia_smi("name,compute_cap,memory.total")
        return [Gpu(name, round(10 * float(cap)), float(mib) / 1024) for name, cap, mib in rows]
    except ValueError:
        return []


def _ask_nvidia_smi(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(command, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [line.split(", ") for line in answer.stdout.decode(errors="replace").splitlines()]
