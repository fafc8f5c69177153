"""Finds the objects in each frame of a video file or a folder of frames."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import takewhile

from mmvis.base.errors import MmvisError, VideoFault
from mmvis.base.prefetch import loader_threads, prefetch, read_ahead
from mmvis.data.loading import Unconverted
from mmvis.distributed.ranks import usable_cores
from mmvis.inference.predictor import FrameBatch, Predictor
from mmvis.tracking.detections import FrameDetections
from mmvis.video.excerpt import Excerpt
from mmvis.video.footage import Footage, LazyFrame
from mmvis.video.frames import BadFrames, Frame, FrameError, blank, frames_that_fit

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
    with_pixels: bool,
) -> Generator[tuple[int, float | None, Frame, FrameDetections], None, None]:
    """Each frame's number, time, pixels and objects. The video ends early once it is `stopping`.

    One thread decodes, a few more make batches, and the network runs ahead of the caller. Unless
    the frames are wanted `with_pixels` they come black, and with a GPU the host converts none.
    """
    waiting = deque[_Loaded]()  # for the network
    black, view = blank(footage.size), predictor.view(footage.size)
    compute = predictor.compute

    def decode() -> Generator[LazyFrame, None, None]:
        with reading(), closing(footage.frames()) as shots:
            yield from excerpt.of(takewhile(lambda _: not stopping(), shots))

    def pixels(shot: LazyFrame) -> tuple[Frame, Frame | Unconverted]:
        """For the caller, and for the network."""
        if compute.on_gpu and not compute.exact and (planes := shot.planes()):
            return shot.load() if with_pixels else black, Unconverted(planes, shot.load, view)
        image = shot.load()
        return image if with_pixels else black, image

    def load(shots: list[LazyFrame]) -> tuple[list[_Loaded], FrameBatch]:
        loaded = list[_Loaded]()

        def images() -> Iterator[Frame | Unconverted]:
            """One by one, so that each is resized while it is in the processor's cache."""
            with reading():
                for shot in shots:
                    try:
                        shown, image = pixels(shot)
                    except FrameError as error:
                        bad_frames.skip(footage.path / f"frame {shot.number}", error)
                    else:
                        loaded.append((shot.number, shot.time, shown))
                        yield image

        return loaded, predictor.prepare(images(), footage.size)

    def batches() -> Iterator[FrameBatch]:
        for loaded, batch in ready:
            if loaded:
                waiting.extend(loaded)
                yield batch

    threads = min(loader_threads(1, len(usable_cores()), compute.on_gpu), _MOST_THREADS)
    room = frames_that_fit(footage.size)  # Large frames go in short batches, and few of those.
    with ExitStack() as stack:
        shots = stack.enter_context(closing(decode()))
        decoded = read_ahead(shots, min(predictor.batch_size, room), room - 1)
        stack.enter_context(closing(decoded))
        ready = stack.enter_context(closing(prefetch(load, decoded, threads, room)))
        for found in predictor.detect(batches()):
            yield *waiting.popleft(), found
