"""Sets up the process groups of a run, and offers the few collectives that it needs.

Gradients travel over NCCL where there are GPUs. All else goes over gloo on the host, so agreeing
on something never waits for a GPU, and a dead rank is noticed at the next step.
"""

import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from mmvis.base.errors import MmvisError, counted
from mmvis.base.logs import quiet
from mmvis.distributed.ranks import find_placement, usable_cores
from mmvis.distributed.rendezvous import rendezvous

T = TypeVar("T")

_SOURCE_LINE = re.compile(r"\[[^]]*\.(cc|cpp|h):\d+\]|(?<=NCCL error) in: \S+:\d+")
_PEER_LOST = re.compile(
    r"(closed|reset) by (remote )?peer|broken pipe|timed out waiting|ncclRemoteError", re.I
)


@dataclass(frozen=True)
class World:
    """Holds this process's rank among those of a run. `World()` is a process on its own."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    cores: int = field(default_factory=lambda: len(usable_cores()))  # how many this rank may use
    tensor_group: Any = None  # the process group for gradients

    @property
    def is_main_process(self) -> bool:
        """Tells whether this is rank 0, which alone logs and writes files."""
        return self.rank == 0

    def sum(self, tensor: Tensor) -> None:
        """Replaces a tensor by its sum over the ranks."""
        if self.tensor_group is not None:
            with self._reporting_failure():
                dist.all_reduce(tensor, group=self.tensor_group)

    def broadcast(self, tensor: Tensor) -> None:
        """Replaces a tensor's values by those of rank 0."""
        if self.tensor_group is not None:
            with self._reporting_failure():
                dist.broadcast(tensor, 0, group=self.tensor_group)

    def gather(self, value: T) -> list[T]:
        """Returns every rank's value, in the order of the ranks."""
        values = [value] * self.size
        if self.size > 1:
            with self._reporting_failure():
                dist.all_gather_object(values, value)
        return values

    def first(self, value: T | None) -> T | None:
        """Returns the first of the ranks' values that is not None, cheaply if all are None."""
        if self.size == 1:
            return value
        count = torch.tensor(float(value is not None))
        with self._reporting_failure():
            dist.all_reduce(count)
        return next(x for x in self.gather(value) if x is not None) if count else None

    @contextmanager
    def barrier(self) -> Iterator[None]:
        """Waits at the end of the block for all ranks.

        If any rank raised an MmvisError in the block, all raise it, and rank 0 reports it.
        """
        raised = None
        try:
            yield
        except MmvisError as error:
            raised = error
        if first := self.first(raised):
            first.shared, first.silent = True, not self.is_main_process
            raise first

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise MmvisError(f"Rank {self.rank} of {self.size} {_explain(error)}") from None


def _explain(error: RuntimeError) -> str:
    """Returns what a failed collective means for this rank, with its cause and a remedy.

    NCCL gives the cause on the last of several lines, so all of them are kept.
    """
    text = str(error).partition("\nException raised from")[0]  # The rest is a C++ stack.
    cause = " ".join(_SOURCE_LINE.sub("", text).split()).rstrip(".")
    if _PEER_LOST.search(cause):
        return (
            f"has lost another rank ({cause}). See that rank's message or the scheduler's, then "
            "run the same command to continue."
        )
    remedy = "Run `mmvis doctor` under the same launcher."
    if "NCCL" in text:
        remedy += " To go on without NCCL, add --cfg-options dist_params.backend=gloo."
    return f"cannot communicate with the others: {cause}. {remedy}"


@contextmanager
def join(backend: str, folder: Path, timeout: timedelta | None = None) -> Iterator[World]:
    """Yields this process's world, once the ranks that a launcher started have all met.

    All must be able to read `folder`. `timeout` is how long a rank waits for another that is still
    alive: by default, half an hour.
    """
    placement = find_placement()
    if placement is None:
        yield World()
        return
    # Imported any later, this would keep the group and its threads alive as a default argument.
    import_module("torch.distributed.nn")
    gpu = None
    if torch.cuda.is_available():
        torch.cuda.set_device(placement.local_rank % torch.cuda.device_count())
        # NCCL takes ranks with different host ids for different nodes, even on one GPU.
        gpu = f"{os.environ.get('NCCL_HOSTID')} {torch.cuda.get_device_properties(None).uuid}"
    world = World(placement.rank, placement.size, placement.local_rank)
    with rendezvous(placement, folder) as store, world._reporting_failure():
        dist.init_process_group(
            "gloo", store=store, rank=placement.rank, world_size=placement.size, timeout=timeout
        )
        host, cores = socket.gethostname(), usable_cores()
        peers = world.gather((host, cores, gpu))

    with _destroying_group():
        with world.barrier():
            _require_gpus([theirs for _, _, theirs in peers], backend)
        sharing = sum(name == host and bool(theirs & cores) for name, theirs, _ in peers)
        group = dist.new_group(backend=backend if gpu else "gloo")
        world = replace(world, cores=max(len(cores) // sharing, 1), tensor_group=group)
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(min(world.cores, torch.get_num_threads()))
        with nullcontext() if world.is_main_process else quiet():
            yield world
        world.gather(None)  # Some launchers end all ranks soon after the first one exits.


def _require_gpus(gpus: Sequence[str | None], backend: str) -> None:
    """Refuses ranks without a GPU beside ranks with one, and ranks that share one under NCCL."""
    if any(gpus) and not all(gpus):
        raise MmvisError(f"Rank {gpus.index(None)} has no GPU. Run `mmvis doctor` on its node.")
    if any(gpus) and backend == "nccl" and len(set(gpus)) < len(gpus):
        raise MmvisError(
            f"{len(gpus)} ranks have only {counted(len(set(gpus)), 'GPU')}. Start one rank a GPU, "
            "or set dist_params.backend=gloo to let them share."
        )


@contextmanager
def _destroying_group() -> Iterator[None]:
    """Ends gloo's threads after the block, as one would abort Python if it woke during the exit.

    That is left out after an error of this rank alone, as it might wait for the others.
    """
    try:
        yield
    except MmvisError as error:
        if error.shared:
            dist.destroy_process_group()
        raise
    dist.destroy_process_group()
