"""Sums the gradient over the ranks, on GPUs while the backward pass still runs.

Ranks meet new shapes at different steps, so a collective inside a CUDA graph would not be matched.
The graph only marks each bucket as ready, and the collectives wait for those marks outside it.
"""

import torch

from mmvis.distributed.world import World
from mmvis.ops.streams import named_stream
from mmvis.training.flat import FlatParameters


class AllReduce:
    """Sums a flat gradient buffer over the ranks, on GPUs a bucket at a time."""

    def __init__(self, flat: FlatParameters, world: World) -> None:
        self.flat, self.world = flat, world
        self.overlaps = flat.sums.is_cuda and world.tensor_group is not None
        if self.overlaps:
            self.stream = named_stream(flat.sums.device, "all-reduce")
            self.ready = [torch.cuda.Event(external=True) for _ in flat.buckets]

    def mark_ready(self, bucket: int) -> None:
        """Marks a bucket as complete once the work on the current stream is done."""
        if self.overlaps:
            self.ready[bucket].record()

    def __call__(self) -> None:
        """Sums the gradient. Call it once the step's last backward pass has been queued."""
        if not self.overlaps:
            return self.world.sum(self.flat.sums)
        with torch.cuda.stream(self.stream):
            for bucket, ready in zip(self.flat.buckets, self.ready, strict=True):
                self.stream.wait_event(ready)
                self.world.sum(bucket.sums)
        torch.cuda.current_stream().wait_stream(self.stream)
