"""Tracks every video of a data set."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import cycle, groupby, islice, takewhile
from pathlib import Path
from typing import TypeVar

import numpy as np

from mmvis.base.errors import MmvisError, listing
from mmvis.base.logs import progress_bar
from mmvis.base.prefetch import loader_threads, prefetch
from mmvis.base.processes import NO_PROCESSES, SideProcesses
from mmvis.checkpoint.classes import map_classes
from mmvis.config.tracker import AnyTracker
from mmvis.data.canvas import deferring
from mmvis.data.loading import Jpeg, load_frame
from mmvis.data.views import View
from mmvis.distributed.signals import StopRequest
from mmvis.distributed.world import World
from mmvis.inference.predictor import FrameBatch, Predictor
from mmvis.labels.annotations import Annotations, Video
from mmvis.labels.dataset import Dataset
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.linking import link_videos
from mmvis.tracking.results import LinkedVideo
from mmvis.video.frames import BadFrames, DepthScales, Frame, FrameError, Size, blank, read_frame

log = logging.getLogger(__name__)

T = TypeVar("T")


def check_classes(classes: Sequence[str], annotations: Annotations) -> None:
    """Reports the classes that the model and the file do not share, and refuses if that is all."""
    names = list(annotations.categories.values())
    labels = map_classes(classes, names)
    if max(labels) < 0:
        raise MmvisError(
            f"The model's classes ({listing(classes)}) include none of {annotations.path} "
            f"({listing(names)}). Classes are matched by name: rename the categories, or use "
            "other weights."
        )
    if unknown := [name for label, name in enumerate(names) if label not in labels]:
        log.warning("The model cannot find these classes of the file: %s", listing(unknown))
    if extra := [name for name, label in zip(classes, labels, strict=True) if label < 0]:
        log.info("The file lacks these classes, so they are left out: %s", listing(extra))


def track_dataset(
    predictor: Predictor,
    tracker: AnyTracker,
    dataset: Dataset,
    world: World,
    stop: StopRequest | None = None,
    processes: SideProcesses = NO_PROCESSES,
) -> list[LinkedVideo] | None:
    """Tracks all videos, and returns them in the file's order, or None after a `stop`."""
    images = images_of(dataset, dataset.annotations.videos[world.rank :: world.size])
    link = partial(link_videos, tracker, processes=processes, images=images)
    found = detect_dataset(link, predictor, dataset, world, stop)
    return None if found is None else list(map(LinkedVideo, dataset.annotations.videos, found))


def images_of(dataset: Dataset, videos: Sequence[Video]) -> Iterator[Frame]:
    """Reads the videos' frames at their own size, for a tracker. An unusable one comes black."""
    for video in videos:
        size = video.width, video.height
        for name in video.file_names:
            try:
                yield read_frame(dataset.image_root / name, size, dataset.scales)
            except FrameError:  # The network's loader has reported it.
                yield blank(size)


def detect_dataset(
    digest: Callable[[Iterator[Iterator[FrameDetections]]], Iterable[T]],
    predictor: Predictor,
    dataset: Dataset,
    world: World,
    stop: StopRequest | None = None,
) -> list[list[T]] | None:
    """Detects the objects in all videos, which the ranks share out, and hands them to `digest`.

    `digest` takes this rank's videos, each as an iterator of frames, and gives one value for each
    frame. The result has those values by video, or is None if any rank was asked to `stop`.
    """
    videos = dataset.annotations.videos
    share = videos[world.rank :: world.size]
    with world.barrier(), closing(_detect(predictor, dataset, share, world.cores)) as frames:
        wanted = takewhile(lambda _: not (stop and stop.reason), share)
        digests = list(digest(islice(frames, len(video.file_names)) for video in wanted))
    shares, lengths = world.gather(digests), [len(video.file_names) for video in videos]
    if sum(map(len, shares)) < sum(lengths):
        return None
    turns = cycle(list(map(iter, shares)))
    return [list(islice(next(turns), length)) for length in lengths]


def _detect(
    predictor: Predictor, dataset: Dataset, videos: Sequence[Video], cores: int
) -> Generator[FrameDetections, None, None]:
    """Yields every frame's objects, labelled as in the file. Decoding and the network run ahead."""
    names = list(dataset.annotations.categories.values())
    file_labels = np.array(map_classes(predictor.model.classes, names))
    merge = (file_labels[:, None] == np.arange(len(names))).astype(np.float32)
    as_they_are = np.array_equal(file_labels, np.arange(len(names)))
    bad_frames, scales = BadFrames(predictor.data.max_bad_frames), DepthScales()

    def image(path: Path, frame_size: Size, view: View, defer: bool) -> Frame | Jpeg:
        with bad_frames.skipping(path):
            return load_frame(path, frame_size, view, defer, scales)
        return np.zeros((1, 1, 3), np.uint8)  # What is found in this is left out below.

    def load(job: tuple[Size, list[tuple[int, str]]]) -> FrameBatch:
        size, frames = job
        view = predictor.view(size)
        paths = [dataset.image_root / name for _, name in frames]
        starts = [row for row, (number, _) in enumerate(frames) if number == 0]

        def prepare(defer: bool) -> FrameBatch:
            images = (image(path, size, view, defer) for path in paths)
            return predictor.prepare(images, size, starts=starts)

        return deferring(prepare, predictor.compute)

    threads = loader_threads(predictor.data.workers_per_gpu, cores, predictor.compute.on_gpu)
    file_names = [name for video in videos for name in video.file_names]
    with (
        closing(prefetch(load, _jobs(videos, predictor.batch_size), threads)) as batches,
        progress_bar("Tracking", len(file_names), "frame") as bar,
    ):
        for name, found in zip(file_names, predictor.detect(batches), strict=True):
            if bad_frames.paths and dataset.image_root / name in bad_frames.paths:
                found = found.select(found.labels < 0)
            if not as_they_are:
                labels, class_scores = file_labels[found.labels], found.class_scores @ merge
                found = found._replace(labels=labels, class_scores=class_scores).select(labels >= 0)
            bar.update()
            yield found


def _jobs(videos: Sequence[Video], batch_size: int) -> Iterator[tuple[Size, list[tuple[int, str]]]]:
    """Yields batches of frames, by number and file name. Videos of one size in a row share them."""
    for size, run in groupby(videos, lambda video: (video.width, video.height)):
        frames = [frame for video in run for frame in enumerate(video.file_names)]
        for start in range(0, len(frames), batch_size):
            yield size, frames[start : start + batch_size]
