"""Tracking for programs: a loaded model, and its frames one after another."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.processes import NO_PROCESSES, SideProcesses
from mmvis.config import Config
from mmvis.config.tracker import AnyTracker
from mmvis.inference.footage import detect_footage
from mmvis.inference.predictor import Memory, Predictor
from mmvis.inference.tracked import TrackedFrame, TrackedObject
from mmvis.tracking.detections import FrameDetections
from mmvis.tracking.tracks import Sighting, link, link_videos, new_tracker
from mmvis.video.excerpt import WHOLE, Excerpt
from mmvis.video.footage import Footage, find_footage
from mmvis.video.frames import BadFrames, Frame, frames_that_fit
from mmvis.video.pictures import Picture, as_frame


class Model:
    """A trained network. It keeps nothing of any video, so several streams can share it."""

    def __init__(self, predictor: Predictor, config: Config) -> None:
        self._predictor = predictor
        self.classes, self.config = predictor.model.classes, config
        self.hardware = str(predictor.compute)  # as in "the CPU in fp32"
        self.device, self.batch_size = predictor.compute.device, predictor.batch_size

    def stream(self) -> "Stream":
        """A new video, whose frames are to be pushed one by one."""
        return Stream(self._predictor, self.config.test_cfg.tracker)

    def track(self, source: str | Path | Iterable[Picture]) -> Generator[TrackedFrame, None, None]:
        """Each frame of a video file, a folder of frames, or any frames that a stream takes.

        Memory stays flat however long.
        """
        if isinstance(source, str | Path):
            found = find_footage(Path(source).expanduser())
            if len(found) != 1:
                raise MmvisError(f"{source} holds {len(found)} videos. Give one at a time.")
            return track_footage(self, found[0])
        if isinstance(source, Footage):
            return track_footage(self, source)
        is_one = isinstance(source, np.ndarray) and source.shape[2:] in ((), (1,), (3,), (4,))
        if is_one or not isinstance(source, Iterable):
            raise MmvisError("Give the path of one video, or its frames. Put a lone one in a list.")
        stream = self.stream()
        return (stream.push(picture) for picture in source)


def track_footage(
    model: Model,
    footage: Footage,
    excerpt: Excerpt = WHOLE,
    stopping: Callable[[], bool] = lambda: False,
    with_pixels: bool = True,
    processes: SideProcesses = NO_PROCESSES,
) -> Generator[TrackedFrame, None, None]:
    bad_frames, objects = BadFrames(model.config.data.max_bad_frames), _Objects(model.classes)
    frames = detect_footage(model._predictor, footage, bad_frames, excerpt, stopping, with_pixels)
    waiting = deque[tuple[int, float | None, Frame, bool]]()  # for the tracker

    def detections() -> Iterator[FrameDetections]:
        for number, time, image, found in frames:
            waiting.append((number, time, image, found.full))
            yield found

    group = min(model.batch_size, frames_that_fit(footage.size))
    linked = link_videos(model.config.test_cfg.tracker, [detections()], processes, group)
    with closing(frames), closing(linked):
        for sightings in linked:
            number, time, image, full = waiting.popleft()
            yield TrackedFrame(number, time, image, objects.of(sightings), full)


class Stream:
    """One video's tracks so far."""

    def __init__(self, predictor: Predictor, tracker: AnyTracker) -> None:
        self._predictor, self._tracker = predictor, new_tracker(tracker)
        self._pushed, self._memory, self._objects = 0, Memory(), _Objects(predictor.model.classes)

    def push(self, image: Picture, time: float | None = None) -> TrackedFrame:
        """Track the next frame: a PIL image, or a uint8 array, grey or BGR as OpenCV gives it."""
        image = as_frame(image)
        size = (image.shape[1], image.shape[0])
        batch = self._predictor.prepare([image], size, rows=1)
        (found,) = self._predictor.detect([batch], self._memory)
        self._pushed += 1
        objects = self._objects.of(link(self._tracker, found))
        return TrackedFrame(self._pushed - 1, time, image, objects, found.full)


class _Objects:
    """Of one video. They cannot wait for its end, so a track keeps its first class."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes, self.names = classes, dict[int, str]()

    def of(self, sightings: Iterable[Sighting]) -> list[TrackedObject]:
        name = self.names.setdefault
        return [
            TrackedObject(s.track + 1, name(s.track, self.classes[s.label]), s.score, s.box, s.mask)
            for s in sightings
        ]
