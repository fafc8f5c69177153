"""Tracks every video of a data set."""

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import groupby, takewhile
from pathlib import Path

import numpy as np

from mmvis.checkpoint.classes import map_classes
from mmvis.data.annotations import Annotations, Video
from mmvis.data.canvas import deferring
from mmvis.data.dataset import Dataset
from mmvis.data.frames import BadFrames, Frame, Jpeg, Size, load_frame
from mmvis.data.prefetch import loader_threads, prefetch
from mmvis.distributed.world import World
from mmvis.errors import MmvisError, listing
from mmvis.inference.predictor import FrameBatch, FrameDetections, Predictor
from mmvis.inference.tracker import DROPPED, Tracker
from mmvis.inference.tracks import Sighting, TrackedVideo
from mmvis.logs import progress_bar

log = logging.getLogger(__name__)


def check_classes(classes: Sequence[str], annotations: Annotations) -> None:
    """Report the classes that the model and the file do not share; refuse if they share none."""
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
    predictor: Predictor, dataset: Dataset, world: World, cancelled: Callable[[], bool] = bool
) -> list[TrackedVideo] | None:
    """All videos in the file's order, shared out over the ranks. None if any rank `cancelled`."""
    videos = dataset.annotations.videos
    share = videos[world.rank :: world.size]
    with world.together(), closing(track_videos(predictor, dataset, share, world.cores)) as tracked:
        own = [video.frames for video in takewhile(lambda _: not cancelled(), tracked)]
    shares = world.gather(own)
    if sum(map(len, shares)) < len(videos):
        return None
    return [TrackedVideo(v, shares[i % world.size][i // world.size]) for i, v in enumerate(videos)]


def track_videos(
    predictor: Predictor, dataset: Dataset, videos: Sequence[Video], cores: int
) -> Generator[TrackedVideo, None, None]:
    """Decoding, the network and tracking overlap."""
    config = predictor.model.config
    names = list(dataset.annotations.categories.values())
    file_labels = np.array(map_classes(predictor.model.classes, names))
    bad_frames = BadFrames(config.data.max_bad_frames)

    def image(path: Path, frame_size: Size, defer: bool) -> Frame | Jpeg:
        with bad_frames.skipping(path):
            return load_frame(path, frame_size, predictor.input_size(frame_size), defer=defer)
        return np.zeros((1, 1, 3), np.uint8)  # What is found in this is left out below.

    def load(job: tuple[Size, list[str]]) -> FrameBatch:
        size, file_names = job
        paths = [dataset.image_root / name for name in file_names]
        return deferring(
            lambda defer: predictor.prepare((image(path, size, defer) for path in paths), size),
            predictor.compute,
        )

    threads = loader_threads(config.data.workers_per_gpu, cores, predictor.compute.on_gpu)
    total = sum(len(video.file_names) for video in videos)
    with (
        closing(prefetch(load, _jobs(videos, predictor.batch_size), threads)) as batches,
        progress_bar("Tracking", total, "frame") as bar,
    ):
        detections = predictor.detect(batches)
        for video in videos:
            tracker, frames = Tracker.of(config), []
            for name in video.file_names:
                found = next(detections)
                labels = file_labels[found.labels]
                decoded = not bad_frames.paths or dataset.image_root / name not in bad_frames.paths
                found = found._replace(labels=labels).select((labels >= 0) & decoded)
                frames.append(link(tracker, found))
                bar.update()
            yield TrackedVideo(video, frames)


def _jobs(videos: Sequence[Video], batch_size: int) -> Iterator[tuple[Size, list[str]]]:
    """Batches of file names. Neighbouring videos of one size share batches."""
    for size, run in groupby(videos, lambda video: (video.width, video.height)):
        names = [name for video in run for name in video.file_names]
        for start in range(0, len(names), batch_size):
            yield size, names[start : start + batch_size]


def link(tracker: Tracker, found: FrameDetections) -> list[Sighting]:
    """The frame's objects that the tracker keeps, with their tracks."""
    tracks = tracker.update(found.boxes, found.scores, found.labels, found.embeddings)
    columns = (tracks.tolist(), found.labels.tolist(), found.scores.tolist(), found.boxes.tolist())
    sightings = map(Sighting, *columns, found.masks)
    return [sighting for sighting in sightings if sighting.track != DROPPED]
