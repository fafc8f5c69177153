"""Runs independent work side by side on several CUDA streams, which become a graph's branches.

Many of a step's kernels are too small to fill a GPU, or leave it half idle as they end. Outside
`SideStreams.open`, and so on a CPU, each function here is a plain call.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import cycle
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.cuda import Event, Stream, current_stream

P = ParamSpec("P")
T = TypeVar("T")

_BRANCHES = 4
_MOST_DEFERRED = 4  # layers, each of which keeps two maps in memory until its turn


@cache
def named_stream(device: torch.device, name: str, is_urgent: bool = False) -> Stream:
    """Returns the process's one stream for a purpose.

    cuBLAS keeps a workspace for every stream that it has met, so new streams would add up.
    """
    return Stream(device, priority=-1 if is_urgent else 0)


@contextmanager
def on_stream(stream: Stream) -> Iterator[None]:
    """Runs the block on a stream, in any thread.

    Leaving a stream selects the thread's earlier GPU, and so opens a CUDA context there. For a new
    thread that is GPU 0, whichever the rank has. Leaving `torch.cuda.device` opens none.
    """
    with torch.cuda.device(stream.device), torch.cuda.stream(stream):
        yield


class SideStreams:
    """Holds one stream for all work on weights and their gradients, and a few for `fork`."""

    def __init__(self, device: torch.device) -> None:
        self.weights = named_stream(device, "weights")
        self.branches = [named_stream(device, f"branch {x}", True) for x in range(_BRANCHES)]
        # Holding on to work keeps what it reads from being freed, or summed into by autograd.
        self.unfinished, self.retained = deque[tuple[Stream, Event, object]](), list[object]()

    @contextmanager
    def open(self) -> Iterator[None]:
        """Enables the streams for the block, and waits for all of them at its end.

        The weights must not change within the block.
        """
        self.main, self.next_branch = current_stream(), cycle(self.branches)
        for stream in (self.weights, *self.branches):
            stream.wait_stream(self.main)
        token = _OPEN.set(self)
        try:
            yield
        finally:
            _OPEN.reset(token)
            for stream in (self.weights, *self.branches):
                self.main.wait_stream(stream)
            self.unfinished.clear()
            self.retained.clear()

    def defer(self, work: Callable[[], T]) -> T:
        """Queues `work` on the weights' stream. Its result may be used on that stream alone."""
        caller = current_stream()
        self.weights.wait_stream(caller)
        with torch.cuda.stream(self.weights):
            result = work()
        self.unfinished.append((caller, self.weights.record_event(), work))
        if len(self.unfinished) > _MOST_DEFERRED:
            reader, done, _ = self.unfinished.popleft()
            reader.wait_event(done)
        return result

    def after_all(self, work: Callable[[], None]) -> None:
        """Queues `work` on the weights' stream, after all that the others have queued so far."""
        for stream in (self.main, *self.branches):
            self.weights.wait_stream(stream)
        with torch.cuda.stream(self.weights):
            work()
        self.retained.append(work)


_OPEN = ContextVar[SideStreams | None]("side_streams", default=None)


def side_streams() -> SideStreams | None:
    """Returns the streams that are open, if any.

    A backward pass runs in another thread, so the forward pass must hand them to it.
    """
    return _OPEN.get()


def on_weight_stream(prepare: Callable[[], T]) -> T:
    """Calls a function of weights alone on the weights' stream, without waiting for earlier layers.

    It may read parameters, buffers and other results of `on_weight_stream`. Autograd runs its
    backward on the same stream.
    """
    streams = side_streams()
    if streams is None or not torch.is_grad_enabled():
        return prepare()
    with torch.cuda.stream(streams.weights):
        result = prepare()
    return _received(result, streams.weights)


def fork(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Callable[[], T]:
    """Starts a call on a side stream, and returns a function that waits for its result.

    Its backward pass runs on that stream too.

    Any tensors that it reads, other than weights, must be among its arguments.
    """
    streams = side_streams()
    if streams is None:
        result = function(*args, **kwargs)
        return lambda: result
    caller, branch = current_stream(), next(streams.next_branch)
    with torch.cuda.stream(branch):
        _received((args, kwargs), caller)
        result = function(*args, **kwargs)
    return lambda: _received(result, branch)


def _received(values: T, sender: Stream) -> T:
    caller = current_stream()
    caller.wait_stream(sender)
    for tensor in _tensors(values):
        tensor.record_stream(caller)  # The sender must not reuse its memory too early.
    return values


def _tensors(values: object) -> Iterator[Tensor]:
    if isinstance(values, Tensor) and values.is_cuda:
        yield values
    elif isinstance(values, Mapping | Sequence) and not isinstance(values, str):
        for value in values.values() if isinstance(values, Mapping) else values:
            yield from _tensors(value)
