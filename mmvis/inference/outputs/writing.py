"""Writes one video's tracked frames into a set of outputs."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing

from mmvis.base.prefetch import in_lists, prefetch
from mmvis.distributed.ranks import usable_cores
from mmvis.inference.outputs.base import Output, Step
from mmvis.inference.tracked import TrackedFrame
from mmvis.video.frames import Size, frames_that_fit

TABLE_THREADS, MOST_THREADS = 2, 5  # that measure, and that draw too

Frames = Generator[TrackedFrame, None, None]


def write_frames(frames: Frames, outputs: Sequence[Output], size: Size, batch_size: int) -> None:
    """A few threads measure and draw, and one more writes, while the caller's makes the frames.

    The frames are handed on in groups, of at most the `batch_size` in which they come.
    """

    def prepare(group: list[TrackedFrame]) -> list[Step]:
        return [step for sink in sinks for step in sink(group)]

    def write(steps: list[Step]) -> None:
        for step in steps:
            step()

    threads = min(MOST_THREADS if outputs[1:] else TABLE_THREADS, len(usable_cores()))
    room = frames_that_fit(size)
    length = max(min(batch_size, room // max(threads, 2)), 1)
    with ExitStack() as stack:
        sinks = [stack.enter_context(output) for output in outputs]
        stack.enter_context(closing(frames))
        groups = in_lists(frames, length)
        prepared = stack.enter_context(closing(prefetch(prepare, groups, threads, room // length)))
        for _ in stack.enter_context(closing(prefetch(write, prepared, 1, room - 1))):
            pass
