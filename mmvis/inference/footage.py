"""Detects and links the objects of a video file or a folder of frames, from any saved point."""

import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from torch import Tensor

from mmvis.base.errors import MmvisError, VideoFault
from mmvis.base.prefetch import loader_threads, prefetch, read_ahead, started_beside
from mmvis.data.canvas import deferring
from mmvis.data.decoders import GpuDecoders
from mmvis.data.loading import Jpeg, Unconverted
from mmvis.distributed.ranks import usable_cores
from mmvis.inference.predictor import FrameBatch, Memory, Predictor
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.linking import Linker
from mmvis.tracking.motion import USUAL_RATE
from mmvis.video.excerpt import WHOLE, Excerpt
from mmvis.video.footage import Footage, LazyFrame, frames_after
from mmvis.video.frames import (
    BadFrames,
    Bookmark,
    Frame,
    FrameError,
    blank,
    frames_that_fit,
    read_file,
)

log = logging.getLogger(__name__)

# A resume point is due after either. Small parts are written while the network runs on.
SAVE_SECONDS, _SAVE_BYTES = 15, 2**23
_ROW_BYTES = 128  # beside the mask
_LINKED_AT_ONCE = 128  # frames
_MOST_THREADS = 4  # Each holds a batch of frames at their full size.

_Input = Frame | Jpeg | Unconverted | Tensor


class ResumePoint(msgspec.Struct):
    """Holds all that tracking keeps from one frame to the next, so that another run can go on."""

    last: Bookmark | None = None  # the last frame that was linked; None before the first
    tracker: bytes = b""  # from `Linker.save`
    queries: bytes = b""  # from `Predictor.save_memory`
    room: int = 0  # as in `Memory`
    bad_frames: list[int] = []  # the numbers of those that were skipped
    full_frames: int = 0  # how many reached the limit of objects


class TrackedBatch(NamedTuple):
    """Holds some frames that follow each other, with their linked objects."""

    bookmarks: list[Bookmark]  # each frame's number and time
    images: list[Frame]
    detections: list[FrameDetections]
    resume_point: ResumePoint | None  # after these frames, if one is due or they are the last


@contextmanager
def reading() -> Iterator[None]:
    """Reports whatever goes wrong in the block as the fault of one video."""
    try:
        yield
    except (MmvisError, OSError) as error:
        raise VideoFault(error) from None


def track_footage(
    predictor: Predictor,
    linker: Linker,
    footage: Footage,
    start: ResumePoint,
    excerpt: Excerpt = WHOLE,
    stopping: Callable[[], bool] = lambda: False,
    with_pixels: bool = True,
) -> Generator[TrackedBatch, None, None]:
    """Tracks the frames after `start`, until the video ends or the caller is `stopping`.

    One thread decodes, a few make batches, the caller's runs the network, and one more links.
    The last batch may have no frames, and always has a resume point. Unless the frames are wanted
    `with_pixels` they come black, and a GPU decodes them itself if it can.
    """
    skipped, point = list(start.bad_frames), replace(start)
    with_pixels |= linker.wants_images
    loaded = deque[tuple[list[Bookmark], list[Frame]]]()  # of the batches in the network

    def batches() -> Iterator[FrameBatch]:
        warm_up = partial(predictor.warm_up, footage.size, Memory(None, start.room))
        for bookmarks, images, batch in started_beside(ready, warm_up):
            if bookmarks:
                loaded.append((bookmarks, images))
                yield batch

    def detected() -> Iterator[TrackedBatch]:
        memory, unsaved, due = predictor.load_memory(start.queries, start.room), 0, _next_save()
        # Handing frames to another process costs as much as linking a batch, so several go at once.
        least, batch = _LINKED_AT_ONCE if linker.processes and not with_pixels else 1, _no_frames()
        for detections, memory in predictor.detect_batches(batches(), memory):  # noqa: B020
            bookmarks, images = loaded.popleft()
            batch.bookmarks.extend(bookmarks)
            batch.images.extend(images)
            batch.detections.extend(detections)
            point.last = batch.bookmarks[-1]
            point.full_frames += sum(frame.full for frame in detections)
            unsaved += sum(_ROW_BYTES + len(x["counts"]) for one in detections for x in one.masks)
            if unsaved >= _SAVE_BYTES or time.perf_counter() >= due:
                unsaved, due = 0, _next_save()
                batch = batch._replace(resume_point=resume_point(memory))
            if batch.resume_point or len(batch.bookmarks) >= least:
                yield batch
                batch = _no_frames()
        yield batch._replace(resume_point=resume_point(memory))

    def resume_point(memory: Memory) -> ResumePoint:
        bad = sorted(number for number in skipped if point.last and number < point.last.number)
        queries = predictor.save_memory(memory)
        return replace(point, queries=queries, room=memory.room, bad_frames=bad)

    def link(batch: TrackedBatch) -> TrackedBatch:
        times = [x.number / USUAL_RATE if x.time is None else x.time for x in batch.bookmarks]
        detections = linker.link(batch.detections, times, batch.images)
        if batch.resume_point:
            batch.resume_point.tracker = linker.save()
        return batch._replace(detections=detections)

    decoders, compute = None, predictor.compute
    if compute.gpu and not (compute.exact or with_pixels):
        decoders = GpuDecoders(compute.gpu, predictor.view(footage.size))
    frames = _decode(frames_after(footage, start.last, decoders), start.last, excerpt, stopping)
    with ExitStack() as stack:
        ready = stack.enter_context(
            closing(_load(predictor, footage, frames, skipped, with_pixels))
        )
        room = 1 if linker.processes else 0  # Only a process links while the network runs.
        yield from stack.enter_context(closing(prefetch(link, detected(), 1, room)))


def _no_frames() -> TrackedBatch:
    return TrackedBatch([], [], [], None)


def _next_save() -> float:
    return time.perf_counter() + SAVE_SECONDS


def _decode(
    frames: Generator[LazyFrame, None, None],
    last: Bookmark | None,
    excerpt: Excerpt,
    stopping: Callable[[], bool],
) -> Generator[LazyFrame, None, None]:
    with reading(), closing(frames):
        yield from excerpt.of(takewhile(lambda _: not stopping(), frames), last and last.number)


def _load(
    predictor: Predictor,
    footage: Footage,
    frames: Generator[LazyFrame, None, None],
    skipped: list[int],
    with_pixels: bool,
) -> Generator[tuple[list[Bookmark], list[Frame], FrameBatch], None, None]:
    """Makes batches for the network in other threads, and adds unusable frames to `skipped`."""
    black, view, compute = blank(footage.size), predictor.view(footage.size), predictor.compute
    bad_frames = BadFrames(predictor.data.max_bad_frames)
    bad_frames.paths.update(footage.path / f"frame {number}" for number in skipped)

    def pixels(frame: LazyFrame, defer: bool) -> tuple[Frame, _Input]:
        """Returns a frame's pixels for the caller, and for the network."""
        if frame.prepared is not None:
            return black, frame.prepared
        undone: _Input | None = None  # the frame, if the GPU is to convert or to decode it
        if compute.on_gpu and not compute.exact and (planes := frame.planes()):
            undone = Unconverted(planes, frame.load, view)
        elif defer and frame.file and frame.file.suffix.lower() in (".jpg", ".jpeg"):
            undone = Jpeg.if_plain(frame.file, read_file(frame.file), footage.size, view)
        if undone:
            return frame.load() if with_pixels else black, undone
        image = frame.load()
        return image if with_pixels else black, image

    def load(some: list[LazyFrame], defer: bool) -> tuple[list[Bookmark], list[Frame], FrameBatch]:
        bookmarks, images, unusable = list[Bookmark](), list[Frame](), list[int]()

        def inputs() -> Iterator[_Input]:
            """Yields them one by one, so that each is resized while it is in the CPU's cache."""
            with reading():
                for frame in some:
                    try:
                        image, for_network = pixels(frame, defer)
                    except FrameError as error:
                        bad_frames.skip(footage.path / f"frame {frame.number}", error)
                        unusable.append(frame.number)
                    else:
                        bookmarks.append(frame.bookmark)
                        images.append(image)
                        yield for_network

        batch = predictor.prepare(inputs(), footage.size)
        if defer and unusable:  # The CPU takes over, whichever decoder has met the fault first.
            raise FrameError(f"{footage.path} has an unusable frame.")
        skipped.extend(unusable)
        return bookmarks, images, batch

    threads = min(loader_threads(1, len(usable_cores()), compute.on_gpu), _MOST_THREADS)
    room = frames_that_fit(footage.size)  # Large frames go in short batches, and few of those.
    with (
        closing(frames),
        closing(read_ahead(frames, min(predictor.batch_size, room), room - 1)) as decoded,
        closing(
            prefetch(lambda some: deferring(partial(load, some), compute), decoded, threads, room)
        ) as batches,
    ):
        yield from batches
