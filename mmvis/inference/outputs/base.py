"""What every kind of output does."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from mmvis.inference.tracked import TrackedFrame

# Any thread may call a Sink with a group of frames. The steps that it returns must then be taken in
# the frames' order, by one thread at a time.
Step = Callable[[], object]
Sink = Callable[[Sequence[TrackedFrame]], list[Step]]
Output = AbstractContextManager[Sink]  # of one video


def one_by_one(sink: Callable[[TrackedFrame], Step]) -> Sink:
    return lambda frames: list(map(sink, frames))
