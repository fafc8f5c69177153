"""Runs a function of fixed-shape tensors as CUDA graphs, one for each set of shapes."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from inspect import ismethod
from typing import NamedTuple
from weakref import WeakMethod

import torch
from torch import Tensor, nn

from mmvis.base.garbage import uncollected
from mmvis.ops.recordable import NotRecordable, watching
from mmvis.ops.streams import named_stream

log = logging.getLogger(__name__)

# Other threads hold this while they work on the GPU, which could spoil a recording.
NOT_RECORDING = threading.Lock()
NOT_OPENING = threading.Lock()  # The same for video decoders, which take long to open and close.
_FIRST_CALL = threading.Lock()  # All graphs are recorded on one stream.


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


class Graphed:
    """Calls `function` on `device`, replaying a graph wherever the input shapes were seen before.

    The first call with new shapes runs eagerly, which also warms up the libraries, and is then
    recorded. Recording executes nothing, so side effects happen exactly once per call. On a CPU,
    or if not `enabled`, every call is eager.

    The function must not wait for the host, and may depend on nothing but tensors that keep their
    address. Inputs may lie on the host; pinned ones are copied without waiting. All graphs share
    one memory pool, so the outputs are valid only until the next call.

    `foreign` are the function's modules that may break these rules. If one does, calls are eager.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Tensor]],
        device: torch.device,
        enabled: bool = True,
        foreign: Mapping[str, nn.Module] | None = None,
    ) -> None:
        # A method's object holds this one. A cycle would keep its GPU memory until a collection.
        self._function = WeakMethod(function) if ismethod(function) else lambda: function
        self.device, self.foreign = device, foreign
        self.enabled = enabled and device.type == "cuda"
        self.recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        if self.enabled:
            self.pool = torch.cuda.graph_pool_handle()
            self.stream = named_stream(device, "graphs")

    def function(self, *inputs: Tensor) -> Sequence[Tensor]:
        """Calls the function eagerly."""
        function = self._function()
        assert function is not None
        return function(*inputs)

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        """Runs the function on the device, by replaying a recording where that is possible."""
        for tensor in inputs:
            if tensor.is_cuda:  # A loader's stream must not reuse its memory too early.
                tensor.record_stream(torch.cuda.current_stream(self.device.index))
        if not self.enabled:
            return self.function(*(tensor.to(self.device, non_blocking=True) for tensor in inputs))
        recording = self.recordings.get(tuple(tensor.shape for tensor in inputs))
        if recording is None:
            # Without the device, another thread would open a context on GPU 0.
            with _FIRST_CALL, torch.cuda.device(self.device):
                return self._run_and_record([x.to(self.device, copy=True) for x in inputs])
        if inputs:  # torch refuses empty lists.
            torch._foreach_copy_(recording.inputs, list(inputs), non_blocking=True)
        recording.graph.replay()
        return recording.outputs

    def _run_and_record(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        torch.cuda.synchronize(self.device)
        with torch.cuda.stream(self.stream):
            result = self.function(*inputs)
        torch.cuda.synchronize(self.device)
        graph = torch.cuda.CUDAGraph()
        try:
            # The loader's threads go on pinning memory meanwhile, which only thread_local allows.
            with (
                NOT_OPENING,
                NOT_RECORDING,
                uncollected(),  # A dead graph that was collected now would spoil the recording.
                torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"),
                watching(self.foreign) if self.foreign else nullcontext(),
            ):
                outputs = self.function(*inputs)
        except NotRecordable as reason:
            log.warning("The network runs without CUDA graphs, which is slower: %s", reason)
            self.enabled = False
        else:
            self.recordings[tuple(t.shape for t in inputs)] = _Recording(graph, inputs, outputs)
        return result
