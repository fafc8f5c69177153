"""Finds the objects in each frame of a video file or a folder of frames."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import takewhile

from mmvis.base.errors import MmvisError, VideoFault
from mmvis.base.prefetch import loader_threads, prefetch, read_ahead
from mmvis.distributed.ranks import own_cores
from mmvis.inference.predictor import FrameBatch, Predictor
from mmvis.tracking.detections import FrameDetections
from mmvis.video.excerpt import Excerpt
from mmvis.video.footage import Footage, Shot
from mmvis.video.frames import BadFrames, Frame, FrameError, frames_that_fit

_MOST_THREADS = 4  # Each holds a batch of frames at their full size.

_Loaded = tuple[int, float | None, Frame]


@contextmanager
def reading() -> Iterator[None]:
    """Whatever goes wrong in this block is the video's fault."""
    try:
        yield
    except (MmvisError, OSError) as error:
        raise VideoFault(error) from None


def detect_footage(
    predictor: Predictor,
    footage: Footage,
    bad_frames: BadFrames,
    excerpt: Excerpt,
    stopping: Callable[[], bool],
) -> Generator[tuple[int, float | None, Frame, FrameDetections], None, None]:
    """Each frame's number, time, pixels and objects. The video ends early once it is `stopping`.

    One thread decodes, a few more convert and resize, and the network runs ahead of the caller.
    """
    waiting = deque[_Loaded]()  # for the network

    def decode() -> Generator[Shot, None, None]:
        with reading(), closing(footage.shots()) as shots:
            yield from excerpt.of(takewhile(lambda _: not stopping(), shots))

    def load(shots: list[Shot]) -> tuple[list[_Loaded], FrameBatch]:
        loaded = list[_Loaded]()

        def images() -> Iterator[Frame]:
            """One by one, so that each is resized while it is in the processor's cache."""
            with reading():
                for shot in shots:
                    try:
                        loaded.append((shot.number, shot.time, image := shot.load()))
                    except FrameError as error:
                        bad_frames.skip(footage.path / f"frame {shot.number}", error)
                    else:
                        yield image

        return loaded, predictor.prepare(images(), footage.size)

    def batches() -> Iterator[FrameBatch]:
        for loaded, batch in ready:
            if loaded:
                waiting.extend(loaded)
                yield batch

    threads = min(loader_threads(1, len(own_cores()), predictor.compute.on_gpu), _MOST_THREADS)
    room = frames_that_fit(footage.size)  # Large frames go in short batches, and few of those.
    with ExitStack() as stack:
        shots = stack.enter_context(closing(decode()))
        decoded = read_ahead(shots, min(predictor.batch_size, room), room - 1)
        stack.enter_context(closing(decoded))
        ready = stack.enter_context(closing(prefetch(load, decoded, threads, room)))
        for found in predictor.detect(batches()):
            yield *waiting.popleft(), found
