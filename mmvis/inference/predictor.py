"""Runs the network on batches of frames. Detection has no state, so any frames can share one."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmvis import rle
from mmvis.config.schema import SplitConfig
from mmvis.data import frames
from mmvis.data.batch import round_up
from mmvis.data.canvas import stack_frames
from mmvis.model.layers import baked
from mmvis.model.masktrack import Detections, MaskTrackRCNN
from mmvis.ops.device import Compute
from mmvis.ops.graphs import Graphed
from mmvis.ops.paste import Paster
from mmvis.ops.transfer import OnTheWay


class FrameBatch(NamedTuple):
    """Frames of one size, resized and padded."""

    frame_size: frames.Size
    filled: int  # rows that hold a frame
    inputs: tuple[Tensor, Tensor, Tensor]  # for MaskTrackRCNN.detect


class FrameDetections(NamedTuple):
    """The N objects of one frame, on the host and in the frame's own pixels."""

    boxes: NDArray[np.float32]  # [N, 4]
    scores: NDArray[np.float32]  # [N]
    labels: NDArray[np.int64]  # [N]
    embeddings: NDArray[np.float32]  # [N, width]
    masks: list[rle.Rle]

    def select(self, keep: NDArray[np.bool_]) -> "FrameDetections":
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        boxes, scores, labels, embeddings, masks = self
        return FrameDetections(
            boxes[rows], scores[rows], labels[rows], embeddings[rows], [masks[row] for row in rows]
        )


class Predictor:
    """It runs a copy of the model, with the weights as they were when it was made."""

    def __init__(self, model: MaskTrackRCNN, split: SplitConfig, compute: Compute) -> None:
        self.model = baked(model, compute.dtype).to(compute.device)
        self.split, self.compute = split, compute
        # A CPU gains nothing from batches, and its rounding would depend on them.
        self.batch_size = model.config.data.frames_per_gpu if compute.on_gpu else 1
        self.network = Graphed(self._forward, compute.device)
        self.paster = Paster(model.config.test_cfg.rcnn.mask_thr_binary)
        self.lock = threading.Lock()

    def input_size(self, frame_size: frames.Size) -> frames.Size:
        return frames.fit(frame_size, self.split.scales[0])[0]

    def prepare(
        self, images: Iterable[frames.Frame | frames.Jpeg], frame_size: frames.Size, rows: int = 0
    ) -> FrameBatch:
        """Pack up to `rows` (or else `batch_size`) frames, resized or not, on any thread."""
        size, factor = frames.fit(frame_size, self.split.scales[0])
        scale = (factor, factor) if self.model.geometry.inclusive else np.divide(size, frame_size)
        resized = [x if isinstance(x, frames.Jpeg) else frames.resize(x, size) for x in images]
        pin, rows = self.compute.on_gpu, rows or self.batch_size  # Short batches need no graph.
        # The canvas is the frame's own: any further padding would change the result.
        canvas = stack_frames(
            resized, rows, round_up(size, self.split.size_divisor), self.compute.gpu
        )
        sizes = torch.tensor([size] * rows, pin_memory=pin)
        scales = torch.tensor([tuple(scale)] * rows, dtype=torch.float32, pin_memory=pin)
        return FrameBatch(frame_size, len(resized), (canvas, sizes, scales))

    def detect(self, batches: Iterable[FrameBatch]) -> Iterator[FrameDetections]:
        """Each frame's objects. The GPU runs the next batch while the caller handles these."""
        previous: Callable[[], list[FrameDetections]] = list
        for batch in batches:
            with self.lock:  # The network's outputs last only until any video's next batch.
                current = self._start(batch)
            yield from previous()
            previous = current
        yield from previous()

    def _forward(self, images: Tensor, sizes: Tensor, scales: Tensor) -> Sequence[Tensor]:
        with self.compute.backends(), self.compute.autocast():
            return self.model.detect(images, sizes, scales)

    def _start(self, batch: FrameBatch) -> Callable[[], list[FrameDetections]]:
        """Queue all of a batch's work on the device, and return a function that waits for it."""
        found = Detections(*(tensor[: batch.filled] for tensor in self.network(*batch.inputs)))
        numbers = OnTheWay(found.boxes, found.scores, found.labels, found.embeddings)
        soft, mask_boxes = found.masks.flatten(0, 1), found.mask_boxes.flatten(0, 1)
        pasted = self.paster.start(soft, mask_boxes, *batch.frame_size[::-1])

        def finish() -> list[FrameDetections]:
            boxes, scores, labels, embeddings = (tensor.numpy() for tensor in numbers.wait())
            masks, slots = pasted(), scores.shape[1]
            return [
                FrameDetections(
                    boxes[i], scores[i], labels[i], embeddings[i], masks[i * slots :][:slots]
                ).select(scores[i] > 0)
                for i in range(batch.filled)
            ]

        return finish
