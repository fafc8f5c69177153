"""Loads training samples in side processes, if threads would queue for the interpreter lock."""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from itertools import count
from typing import Any

from mmvis.base.errors import MmvisError
from mmvis.base.processes import SideProcesses
from mmvis.data.sampler import Sampler

Load = Callable[[int, int, bool], list[Any]]  # as `Sampler.load`

_MANY_OBJECTS = 8  # in a frame, on average
# Each process has its own copy of the annotations, and of any frames that are kept.
_MOST_BYTES, _MOST_PROCESSES, _MOST_KEEPING_FRAMES = 2**26, 8, 4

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
    return min(cores - 1, _MOST_KEEPING_FRAMES if sampler.keeps_frames else _MOST_PROCESSES)


@contextmanager
def side_loading(sampler: Sampler[Any], processes: int) -> Iterator[Load]:
    """Yields a function that gives what `sampler.load` does, but has so many processes work."""
    pickled, calls = cache(partial(pickle.dumps, sampler.copy)), count()

    def load(epoch: int, index: int, defer: bool) -> list[Any]:
        job, samples = (epoch, index, defer), None
        if side and next(calls):  # The first batch does not wait for the processes to start.
            samples = side.call(_load, os.getpid(), job, None)
            if samples is None:
                samples = side.call(_load, os.getpid(), job, pickled())
        return samples or sampler.load(epoch, index, defer)

    with closing(side := SideProcesses(processes, [type(sampler).__module__])):
        yield load


def _load(parent: int, job: tuple[int, int, bool], pickled: bytes | None) -> list[Any] | None:
    """Returns a batch's samples, or None to ask for the pickled `Sampler.copy`.

    An empty list leaves the batch to the parent, which reports and counts unusable frames.
    """
    if os.getpid() == parent:  # The side process has failed.
        return []
    if not _samplers:
        if pickled is None:
            return None
        _samplers.append(pickle.loads(pickled)())
        _samplers[0].bad_frames.limit = 0
    with suppress(MmvisError):
        return _samplers[0].load(*job)
    return []
