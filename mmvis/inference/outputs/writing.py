"""Writes one video's tracked frames into a set of outputs."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from itertools import islice

from mmvis.base.prefetch import prefetch
from mmvis.distributed.ranks import own_cores
from mmvis.inference.outputs.base import Output, Step
from mmvis.inference.tracked import TrackedFrame, decode_masks
from mmvis.video.frames import Size, frames_that_fit

_MOST_THREADS, _TABLE_THREADS = 4, 2

Frames = Generator[TrackedFrame, None, None]


def write_frames(frames: Frames, outputs: Sequence[Output], size: Size, batch_size: int) -> None:
    """A few threads measure and draw, and one more writes, while the caller's makes the frames.

    The frames are handed on in groups, of at most the `batch_size` in which they come.
    """

    def prepare(group: list[TrackedFrame]) -> list[Step]:
        decode_masks([found for frame in group for found in frame.objects], bool(outputs[1:]))
        return [step for sink in sinks for step in sink(group)]

    def write(steps: list[Step]) -> None:
        for step in steps:
            step()

    threads = min(_MOST_THREADS if outputs[1:] else _TABLE_THREADS, len(own_cores()))
    room = frames_that_fit(size)
    length = max(min(batch_size, room // max(threads, 2)), 1)
    with ExitStack() as stack:
        sinks = [stack.enter_context(output) for output in outputs]
        stack.enter_context(closing(frames))
        groups = iter(lambda: list(islice(frames, length)), [])
        prepared = stack.enter_context(closing(prefetch(prepare, groups, threads, room // length)))
        for _ in stack.enter_context(closing(prefetch(write, prepared, 1, room - 1))):
            pass
