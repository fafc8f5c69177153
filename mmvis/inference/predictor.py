"""Runs the network on batches of frames, which may come from several videos."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import lru_cache, partial
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple

import torch
from numpy import ndarray
from torch import Tensor

from mmvis.base import limits
from mmvis.base.prefetch import submit
from mmvis.config.schema import DataConfig, SplitConfig
from mmvis.data.batch import round_up
from mmvis.data.canvas import stack_frames
from mmvis.data.loading import Jpeg, Unconverted, Unresized
from mmvis.data.views import View, fit, whole
from mmvis.model.layers import fused
from mmvis.model.network import WHOLE, Detections, Network, Past
from mmvis.model.plugin import check_detections
from mmvis.ops.cpu_workers import cpu_workers, workers_for
from mmvis.ops.device import Compute
from mmvis.ops.graphs import NOT_RECORDING, Graphed
from mmvis.ops.paste import Paster
from mmvis.ops.streams import named_stream, on_stream
from mmvis.ops.transfer import HostCopy
from mmvis.structures.detections import ARRAYS, FrameDetections
from mmvis.video.frames import Frame, Size, blank

log = logging.getLogger(__name__)

_LEAST_CROWD_SCORE = 0.3
_QUEUED_ON_GPU = 3  # batches beyond the one that is waited for, to bridge the host's pauses
_ON_GPU = threading.Lock()  # All predictors queue their work on one stream.


class FrameBatch(NamedTuple):
    """Holds frames of one size, resized and padded for the network."""

    frame_size: Size
    filled: int  # rows that hold a frame
    inputs: tuple[Tensor, Tensor, Tensor]  # for Network.detect
    starts: Tensor  # as in Past


class Memory(NamedTuple):
    """Holds what the predictor hands from one batch of a video to the next."""

    queries: Tensor | None = None  # as the network left them after the last frame
    room: int = 0  # for objects in a frame, once the frames have needed more than the config's


_Detected = tuple[list[FrameDetections], Memory]


class _Running(NamedTuple):
    batch: FrameBatch
    before: Memory
    after: Memory
    finish: Callable[[], list[FrameDetections]]  # waits for the device


@lru_cache(maxsize=256)
def _constant(values: tuple[object, ...], dtype: torch.dtype, pin: bool) -> Tensor:
    return torch.tensor(values, dtype=dtype, pin_memory=pin)


class Predictor:
    """Runs a copy of the model, with the weights as they were when the predictor was made.

    If it `grows`, a frame that fills the room for objects is run again with twice the room.
    Detections under `sure_score` take what room is left, and never make a frame count as full.
    """

    def __init__(
        self,
        model: Network,
        split: SplitConfig,
        data: DataConfig,
        compute: Compute,
        grows: bool = False,
        sure_score: float = 0,
    ) -> None:
        self.model = fused(model, compute)
        self.split, self.data, self.compute, self.grows = split, data, compute, grows
        self.sure_score = sure_score
        # A CPU gains nothing from batches, and its rounding would depend on them.
        self.batch_size = data.frames_per_gpu if compute.on_gpu else 1
        self.least_room: int = model.selection.max_per_img
        self.networks = dict[int, Graphed]()  # by the room for objects
        self.paster = Paster(model.mask_threshold)
        self.lock = _ON_GPU if compute.on_gpu else threading.Lock()
        self.warm = set[tuple[Size, int]]()  # the canvases and rooms that `warm_up` has met

    def view(self, frame_size: Size) -> View:
        """Returns how a frame of this size is resized for the network."""
        size, _, _ = self._fit(frame_size)
        return whole(frame_size, size, self.model.geometry.antialias)

    def prepare(
        self,
        images: Iterable[Frame | Jpeg | Unconverted | Tensor],
        frame_size: Size,
        rows: int = 0,
        starts: Container[int] = (),
    ) -> FrameBatch:
        """Makes a batch of up to `rows` frames, or else `batch_size`. Any thread may call it.

        `starts` are the rows at which another video begins.
        """
        size, factor, padded = self._fit(frame_size)
        scale = (size[0] / frame_size[0], size[1] / frame_size[1])
        scale = (factor, factor) if self.model.geometry.inclusive else scale
        pin, rows = self.compute.on_gpu, rows or self.batch_size  # Short ones are filled up.
        resized = [self._resized(x, size, rows) if isinstance(x, ndarray) else x for x in images]
        canvas = stack_frames(resized, rows, padded, self.compute.gpu)
        sizes = _constant((size,) * rows, torch.int64, pin)
        scales = _constant((scale,) * rows, torch.float32, pin)
        begins = _constant(tuple(row in starts for row in range(rows)), torch.bool, pin)
        return FrameBatch(frame_size, len(resized), (canvas, sizes, scales), begins)

    def warm_up(self, frame_size: Size, memory: Memory) -> None:
        """Records a GPU's graph for frames of this size, which need not wait for the first."""
        key = self._fit(frame_size)[2], self._room(memory)
        if self.compute.on_gpu and key not in self.warm:
            self.warm.add(key)
            self._start(self.prepare([blank(self.view(frame_size).size)], frame_size), memory)

    def detect(self, batches: Iterable[FrameBatch]) -> Iterator[FrameDetections]:
        """Yields the objects of each frame, for batches that begin with a video's first frame."""
        for frames, _ in self.detect_batches(batches, Memory()):
            yield from frames

    def detect_batches(self, batches: Iterable[FrameBatch], memory: Memory) -> Iterator[_Detected]:
        """Yields each batch's objects, with the memory from which the next batch goes on.

        The next batches run while the caller handles these.
        """
        if (workers := self._cpu_workers()) == 1:
            ahead = _QUEUED_ON_GPU if self.compute.on_gpu else 1
            yield from self._in_order(self._start, batches, memory, ahead)
            return
        with cpu_workers(workers) as pool:
            yield from self._in_order(partial(self._hand_to, pool), batches, memory, workers)

    def detect_now(self, batch: FrameBatch, memory: Memory) -> _Detected:
        """Returns what `detect_batches` would yield for one batch, as soon as all cores can."""
        return next(self._in_order(self._start, [batch], memory, 0))

    def save_memory(self, memory: Memory) -> bytes:
        """Returns the queries as bytes, for `load_memory`."""
        if memory.queries is None:
            return b""
        with NOT_RECORDING:
            return memory.queries.float().cpu().numpy().tobytes()

    def load_memory(self, queries: bytes, room: int) -> Memory:
        """Rebuilds the memory that an earlier run has saved."""
        if not (queries and (shape := self.model.memory_shape)):
            return Memory(None, room)
        return Memory(torch.frombuffer(bytearray(queries), dtype=torch.float32).view(shape), room)

    def _cpu_workers(self) -> int:
        """Returns how many frames run at once. A user's part need not be safe for threads."""
        model = self.model
        if self.compute.on_gpu or model.memory_shape or model.foreign_parts or model.resizes_frames:
            return 1
        return workers_for(math.prod(self.split.scales[0]))

    def _in_order(
        self,
        start: Callable[[FrameBatch, Memory], _Running],
        batches: Iterable[FrameBatch],
        memory: Memory,
        ahead: int,
    ) -> Iterator[_Detected]:
        """Starts so many batches `ahead`, and all of them again if one needs more room."""
        running = deque[_Running]()

        def finish_oldest() -> _Detected:
            while self._needs_room(frames := running[0].finish(), before := running[0].before):
                before = before._replace(room=min(2 * self._room(before), limits.OBJECTS))
                log.info("Making room for %d objects in a frame", before.room)
                for position, (batch, *_) in enumerate(list(running)):
                    running[position] = start(batch, before)
                    before = running[position].after
            return frames, running.popleft().after

        for batch in batches:
            running.append(start(batch, running[-1].after if running else memory))
            if len(running) > ahead:
                yield finish_oldest()
        while running:
            yield finish_oldest()

    def _room(self, memory: Memory) -> int:
        return memory.room or self.least_room

    def _needs_room(self, frames: Sequence[FrameDetections], memory: Memory) -> bool:
        """Tells whether a frame is full. Faint guesses would fill any room, so they get no more."""
        return (
            self.grows
            and self._room(memory) < min(self.model.most_objects or limits.OBJECTS, limits.OBJECTS)
            and any(x.full and x.scores.min(initial=1) >= _LEAST_CROWD_SCORE for x in frames)
        )

    def _fit(self, frame_size: Size) -> tuple[Size, float, Size]:
        """Returns a frame's size for the network, the factor that scales it, and the canvas."""
        if self.model.resizes_frames:
            return frame_size, 1.0, frame_size
        size, factor = fit(frame_size, self.split.scales[0])
        # The canvas is the frame's own: any further padding would change the result.
        return size, factor, round_up(size, self.split.size_divisor)

    def _resized(self, image: Frame, size: Size, rows: int) -> Frame | Unresized:
        view = whole(image.shape[1::-1], size, self.model.geometry.antialias)
        slow_here = view.antialias and view.extent != size  # It takes a core some milliseconds.
        # Somebody waits for a lone frame. Unless it is large, sending it is quicker than resizing.
        slow_here |= rows == 1 and size[0] < view.extent[0] <= 2 * size[0]
        if slow_here and self.compute.on_gpu and not self.compute.exact:
            return Unresized(image, view)
        return view.pixels(image)

    def _run(self, batch: FrameBatch, memory: Memory) -> tuple[Any, Memory]:
        """Returns the Detections of the rows that hold a frame, and the memory after them."""
        past, room = [], self._room(memory)
        if shape := self.model.memory_shape:
            past = [torch.zeros(shape) if memory.queries is None else memory.queries, batch.starts]
        if room not in self.networks:
            forward = partial(_forward, self.model, self.compute)
            foreign = self.model.foreign_modules()
            self.networks[room] = Graphed(forward, self.compute.device, foreign=foreign)
        if room != self.model.selection.max_per_img:
            self.model.make_room(room)
        outputs = self.networks[room](*batch.inputs, *past)
        if batch.filled < len(batch.starts):
            outputs = [x if x is None else x[: batch.filled] for x in outputs]
        found = Detections._make(outputs)
        queries = None if found.memory is None else found.memory[-1].clone()
        return found, memory._replace(queries=queries)

    def _start(self, batch: FrameBatch, memory: Memory) -> _Running:
        """Queues all of a batch's work on the device."""
        # The network's outputs last only until any video's next batch.
        with self.lock, self._beside_decoders():
            found, after = self._run(batch, memory)
            return _Running(batch, memory, after, self._fetch(found, batch))

    def _hand_to(self, pool: ThreadPoolExecutor, batch: FrameBatch, memory: Memory) -> _Running:
        """Has one of the CPU's workers do all of a batch's work."""
        model = copy(self.model)  # It shares the layers, and has a room of its own.
        model.make_room(self._room(memory))

        def run(batch: FrameBatch) -> list[FrameDetections]:
            return self._fetch(_forward(model, self.compute, *batch.inputs), batch)()

        return _Running(batch, memory, memory, submit(pool, run, batch).result)

    def _beside_decoders(self) -> AbstractContextManager[None]:
        """Leaves the default stream to FFmpeg, whose every frame would wait for the network."""
        if not (gpu := self.compute.gpu):
            return nullcontext()
        stream = named_stream(gpu, "network")
        stream.wait_stream(torch.cuda.current_stream(gpu))
        return on_stream(stream)

    def _fetch(self, found: Any, batch: FrameBatch) -> Callable[[], list[FrameDetections]]:
        """Queues the masks' pasting and the copies to the host, and returns what waits for them."""
        columns = {name: x for name in ARRAYS if (x := getattr(found, name, None)) is not None}
        numbers = HostCopy(found.kept, *columns.values())
        placed = (x.flatten(0, 1) for x in (found.masks, found.mask_boxes, found.mask_windows))
        soft, boxes, windows = placed
        pasted = self.paster.start(soft, boxes, *batch.frame_size[::-1], windows)

        def finish() -> list[FrameDetections]:
            kept, *values = (tensor.numpy() for tensor in numbers.wait())
            arrays = dict(zip(columns, values, strict=True))
            taken = arrays["scores"] > 0
            sure = taken & (arrays["scores"] >= self.sure_score)
            kept, full = kept & taken, list(map(all, sure.tolist()))
            # These are copies, so the pinned memory can serve the next batch.
            arrays = {name: array[kept] for name, array in arrays.items()}
            spans = pairwise(accumulate(kept.sum(1).tolist(), initial=0))
            masks, frames = list(compress(pasted(), kept.ravel().tolist())), []
            for row, (start, end) in enumerate(spans):
                fields: Any = {name: array[start:end] for name, array in arrays.items()}
                frames.append(FrameDetections(masks=masks[start:end], full=full[row], **fields))
            return frames

        return finish


def _forward(
    model: Network, compute: Compute, images: Tensor, sizes: Tensor, scales: Tensor, *past: Tensor
) -> Sequence[Any]:
    with compute.backends(), compute.autocast():
        found = model.detect(images, sizes, scales, Past(*past) if past else None)
    if WHOLE in model.foreign_parts:
        check_detections(model, found, len(images))
    numbers = ("boxes", "scores", "class_scores", "embeddings")  # NumPy has no bf16.
    found = found._replace(**{name: getattr(found, name).float() for name in numbers})
    return found._replace(mask_windows=found.windows())
