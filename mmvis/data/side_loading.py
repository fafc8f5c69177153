"""Loads training samples in side processes, if threads would queue for the interpreter lock."""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from itertools import count
from typing import Any

import torch

from mmvis.base.errors import MmvisError
from mmvis.base.processes import SideProcesses
from mmvis.data.batch import AnyBatch, to_tensor
from mmvis.data.loading import Jpeg
from mmvis.data.sampler import Sampler

Load = Callable[[int, int, bool], AnyBatch]  # with the arguments of `Sampler.load`

_MANY_OBJECTS = 8  # in a frame, on average
# Each process has its own copy of the annotations, and of any frames that are kept.
_MOST_BYTES, _MOST_PROCESSES, _MOST_KEPT_BYTES = 2**26, 12, 2**31

_samplers = list[Sampler[Any]]()  # A side process keeps its own here.


def processes_for(sampler: Sampler[Any], cores: int) -> int:
    """Returns how many processes should load this sampler's batches for a GPU, which may be none.

    A user's augmentations stay in this process, since another may be unable to import them.
    """
    objects = sum(len(source.visible.tracks) for source in sampler.sources)
    frames = sum(len(source.usable) for source in sampler.sources)
    is_slow = sampler.pictures or sampler.split.contacts or objects > _MANY_OBJECTS * frames
    is_large = sum(dataset.annotations.size for dataset in sampler.datasets) > _MOST_BYTES
    if not is_slow or is_large or sampler.augmentations:
        return 0
    return min(cores - 1, _MOST_PROCESSES, _MOST_KEPT_BYTES // max(sampler.kept_bytes, 1))


@contextmanager
def side_loading(sampler: Sampler[Any], processes: int, gpu: torch.device | None) -> Iterator[Load]:
    """Yields a function that loads and collates a batch, and has so many processes do the work."""
    pickled, calls = cache(partial(pickle.dumps, sampler.copy)), count()

    def load(epoch: int, index: int, defer: bool) -> AnyBatch:
        job, loaded = (epoch, index, defer), None
        if side and next(calls):  # The first batch does not wait for the processes to start.
            loaded = side.call(_load, os.getpid(), job, None)
            if loaded is None:
                loaded = side.call(_load, os.getpid(), job, pickled())
        if isinstance(loaded, tuple):
            kind: Any = type(loaded)
            return kind._make(to_tensor(array, gpu is not None) for array in loaded)
        return sampler.collate(loaded or sampler.load(epoch, index, defer), gpu)

    with closing(side := SideProcesses(processes, [type(sampler).__module__])):
        yield load


def _load(parent: int, job: tuple[int, int, bool], pickled: bytes | None) -> Any:
    """Returns a batch with arrays for tensors, or its samples if the GPU is to decode them.

    None asks for the pickled `Sampler.copy`. An empty list leaves the batch to the parent, which
    reports and counts unusable frames.
    """
    if os.getpid() == parent:  # The side process has failed.
        return []
    if not _samplers:
        if pickled is None:
            return None
        _samplers.append(pickle.loads(pickled)())
        _samplers[0].bad_frames.limit = 0
    with suppress(MmvisError):
        samples = _samplers[0].load(*job)
        if any(isinstance(frame, Jpeg) for sample in samples for frame in sample.frames):
            return samples
        batch: Any = _samplers[0].collate(samples)
        return batch._make(tensor.numpy() for tensor in batch)
    return []
