"""Reads this process's rank from the variables that its launcher set."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mmvis.base.errors import MmvisError

# Rank, size and local rank. Launchers nest, so the order matters. A Slurm batch script has
# SLURM_PROCID and SLURM_NTASKS even without srun; only srun sets SLURM_STEP_NUM_TASKS.
_VARIABLES = (
    ("pytorch", "RANK", "WORLD_SIZE", "LOCAL_RANK"),
    ("mpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("mpi", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("mpi", "PMI_RANK", "PMI_SIZE", "PMI_LOCAL_RANK"),
    ("mpi", "PMI_RANK", "PMI_SIZE", "PALS_LOCAL_RANKID"),
    ("mpi", "PMI_RANK", "PMI_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"),
    ("slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)
_LOCAL_SIZES = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
LAUNCH_ID, SPAWNER_PID = "MMVIS_LAUNCH_ID", "MMVIS_SPAWNER_PID"  # set by --gpus N
# As a tuple, these are the same for all ranks of a launch, and differ from any other launch's.
_LAUNCH_IDS = (LAUNCH_ID, "PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID")


@dataclass(frozen=True)
class Placement:
    """Says which rank of which launch a process is."""

    launcher: str
    rank: int
    size: int
    local_rank: int
    one_node: bool  # as far as the launcher tells
    launch_id: str


def find_placement(environment: Mapping[str, str] = os.environ) -> Placement | None:
    """Returns this process's placement, or None if no launcher started it."""
    in_shell = _in_srun_shell(environment)
    for launcher, *names in _VARIABLES:
        if launcher == "slurm" and in_shell:
            return None
        if all(environment.get(name, "").isdecimal() for name in names):
            rank, size, local_rank = (int(environment[name]) for name in names)
            if launcher == "slurm":
                one_node = environment.get("SLURM_STEP_NUM_NODES") == "1"
            else:
                one_node = any(environment.get(name) == str(size) for name in _LOCAL_SIZES)
            # mpirun starts its daemons as Slurm steps, so the step differs between its nodes.
            ids = _LAUNCH_IDS if launcher == "slurm" else _LAUNCH_IDS[:-1]
            launch = hashlib.sha256(repr([environment.get(name) for name in ids]).encode())
            return Placement(launcher, rank, size, local_rank, one_node, launch.hexdigest()[:12])
    for _, rank_name, size_name, local_name in _VARIABLES:
        size_text = environment.get(size_name, "")
        if rank_name in environment and size_text.isdecimal() and int(size_text) > 1:
            raise MmvisError(
                f"{size_name} tells of {size_text} ranks, but nothing tells this one its index on "
                f"its node. Set {local_name} for each rank, from 0 on each node, or unset "
                f"{rank_name} to run alone."
            )
    return None


def _in_srun_shell(environment: Mapping[str, str]) -> bool:
    """Tells whether this command was typed into `srun --pty bash`, and so runs in one task alone.

    An srun that starts from that shell inherits its mark, but gives its tasks a pipe to read.
    """
    if "SLURM_PTY_PORT" not in environment or environment.get("SLURM_PROCID") != "0":
        return False
    task = environment.get("SLURM_TASK_PID")
    with suppress(OSError):
        return task != str(os.getpid()) and not Path(f"/proc/{task}/fd/0").is_fifo()
    return True


def usable_cores() -> set[int]:
    """Returns the numbers of the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))
