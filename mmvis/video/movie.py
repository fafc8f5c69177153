"""Writes H.264 video that stays playable wherever the writing stops."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.files import write_error
from mmvis.drawing.overlay import Image
from mmvis.video.frames import Size, frames_that_fit

_TICK = Fraction(1, 90_000)  # seconds
# With a fixed quantiser, and no search for cuts or fades, x264 does not analyse frames on the one
# thread that feeds it. Without B-frames, the times in the file are those that were given.
ENCODING = {
    "preset": "superfast",
    "qp": "25",
    "bf": "0",
    "g": "30",
    "x264-params": "scenecut=0:weightp=0",
}
_EDGE = cv2.BORDER_REPLICATE
_FRAMES_HELD = 10  # at least, by an encoder that works on several at once
_BT601 = 6  # OpenCV's colours, in FFmpeg's numbering
# Each key frame completes a fragment on the disk, so that no index at the end is needed.
_FRAGMENTED = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}


def to_movie_frame(image: Image) -> Image:
    """As the encoder takes it. Players want even sides, so odd ones get a pixel."""
    below, right = image.shape[0] % 2, image.shape[1] % 2
    even = cv2.copyMakeBorder(image, 0, below, 0, right, _EDGE) if below or right else image
    return np.asarray(cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420), np.uint8)


class _Output(io.FileIO):
    """A file that keeps the error of a failed write from FFmpeg, and drops all that follows it.

    FFmpeg crashes when it closes an MP4 file after a write has failed.
    """

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(data)


@dataclass
class Movie:
    """It begins with the first frame that it gets. Without any, there is no file."""

    path: Path
    size: Size
    rate: Fraction  # of the footage
    pixel_aspect: Fraction = Fraction(1)
    stride: int = 1  # It gets every so many of the footage's frames.

    def __post_init__(self) -> None:
        self._stream: Any = None
        self._origin, self._ticks = 0.0, -1

    def add(self, planes: Image, number: int, time: float | None) -> None:
        """A frame without a time of its own goes by its number and the rate."""
        import av

        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        seconds = float(number / self.rate) if time is None else time
        with self._reporting():
            if self._stream is None:
                self._stream, self._origin = self._open(), seconds
            self._ticks = max(round((seconds - self._origin) * _TICK.denominator), self._ticks + 1)
            frame.pts, frame.time_base = self._ticks, _TICK
            self._stream.container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._stream is not None:
            stream, self._stream = self._stream, None
            with self._reporting(), self._output, stream.container as file:
                file.mux(stream.encode(None))

    def _open(self) -> Any:
        import av

        # Large frames are encoded one at a time, by threads that share each of them.
        large = frames_that_fit(self.size) < _FRAMES_HELD
        options = ENCODING | ({"tune": "zerolatency"} if large else {})
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._output = _Output(self.path, "w")
        file = av.open(self._output, "w", "mp4", _FRAGMENTED)
        stream = file.add_stream("h264", (self.rate / self.stride).limit_denominator(1001), options)
        codec = stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in self.size)
        codec.pix_fmt, codec.colorspace = "yuv420p", _BT601
        codec.sample_aspect_ratio = self.pixel_aspect
        codec.thread_type = "SLICE" if large else "FRAME"
        codec.time_base = stream.time_base = _TICK
        return stream

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        import av

        try:
            yield
            if self._output.error:
                raise self._output.error
        except (av.error.ExternalError, av.error.MemoryError):
            raise MmvisError(
                f"Cannot write {self.path}: the encoder failed, as it does when memory runs out. "
                "Give the command more memory, or smaller frames."
            ) from None
        except OSError as error:
            raise write_error(self.path, error) from None
        except av.FFmpegError as error:
            raise MmvisError(f"Cannot write {self.path}: {error.strerror}.") from None
