"""Tracks for programs: a loaded model takes a whole video, or its frames one after another."""

import logging
from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.config import Config
from mmvis.inference.footage import ResumePoint, track_footage
from mmvis.inference.predictor import Memory, Predictor
from mmvis.inference.tracked_frames import TrackedFrame
from mmvis.structures.detections import FrameDetections
from mmvis.structures.track_classes import RunningLabels
from mmvis.tracking.linking import Linker
from mmvis.video.footage import Footage, find_footage
from mmvis.video.frames import Frame
from mmvis.video.pictures import Picture, as_frame

log = logging.getLogger(__name__)


class Model:
    """Tracks with a trained network. `load_model` returns one.

    It keeps nothing of any video, so any number of streams can share it, also across threads.

    Attributes:
        classes: the names of the classes that it finds.
        config: the settings that it runs with.
        hardware: the device and the precision, in words such as "the CPU in fp32".
    """

    def __init__(self, predictor: Predictor, config: Config) -> None:
        self.predictor = predictor
        self.classes, self.config = predictor.model.classes, config
        self.hardware = str(predictor.compute)

    def stream(self) -> "Stream":
        """Starts a new video, and returns the `Stream` to which its frames are pushed."""
        return Stream(self)

    def track(self, source: str | Path | Iterable[Picture]) -> Generator[TrackedFrame, None, None]:
        """Tracks one video, in the same memory however long it is.

        Args:
            source: a video file, a folder of frames, or an iterable of frames as `Stream.push`
                takes them.

        Returns:
            A generator of a `TrackedFrame` for each frame.
        """
        stream = self.stream()
        if isinstance(source, str | Path):
            found = find_footage(Path(source).expanduser())
            if len(found) != 1:
                raise MmvisError(f"{source} holds {len(found)} videos. Give one at a time.")
            return stream._read(found[0])
        if isinstance(source, Footage):
            return stream._read(source)
        is_one = isinstance(source, np.ndarray) and source.shape[2:] in ((), (1,), (3,), (4,))
        if is_one or not isinstance(source, Iterable):
            raise MmvisError("Give the path of one video, or its frames. Put a lone one in a list.")
        return (stream.push(picture) for picture in source)


class Stream:
    """Holds one video's tracks so far, and takes its next frame. `Model.stream` returns one."""

    def __init__(self, model: Model) -> None:
        self._predictor, self._linker = model.predictor, Linker(model.config.test_cfg.tracker)
        self._pushed, self._memory, self._labels = 0, Memory(), RunningLabels()
        if self._linker.is_offline:
            log.warning(
                "Frames are returned as they come, so the tracker's finish is not called. For its "
                "final tracks, run mmvis track."
            )

    def push(self, image: Picture, time: float | None = None) -> TrackedFrame:
        """Tracks the next frame.

        Args:
            image: a PIL image, or a uint8 array that is grey or BGR, as OpenCV gives it. The result
                holds that same array, so pass a copy if your camera writes into it again.
            time: the frame's time in seconds, by which the tracker knows how far objects may have
                moved. Without it, or if it does not rise, frames count as evenly spaced. It is
                handed on to the result.

        Returns:
            The frame with its objects.
        """
        image = as_frame(image)
        batch = self._predictor.prepare([image], (image.shape[1], image.shape[0]), rows=1)
        detections, self._memory = self._predictor.detect_now(batch, self._memory)
        self._pushed += 1
        (linked,) = self._linker.link(detections, [time], [image])
        return self._present(self._pushed - 1, time, image, linked)

    def _read(self, footage: Footage) -> Generator[TrackedFrame, None, None]:
        batches = track_footage(self._predictor, self._linker, footage, ResumePoint())
        aspect = float(footage.pixel_aspect)
        with closing(batches):
            for bookmarks, images, detections, _ in batches:
                for place, image, found in zip(bookmarks, images, detections, strict=True):
                    yield self._present(place.number, place.time, image, found, aspect)

    def _present(
        self,
        index: int,
        time: float | None,
        image: Frame,
        found: FrameDetections,
        aspect: float = 1,
    ) -> TrackedFrame:
        classes = self._predictor.model.classes
        return TrackedFrame(index, time, image, found, classes, self._labels.update(found), aspect)
