"""Writes H.264 video that stays playable wherever the writing stops."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.files import move, partial_path, write_error, write_errors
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
    """Converts a BGR image to the encoder's planes. Odd sides get a pixel, as players want."""
    below, right = image.shape[0] % 2, image.shape[1] % 2
    even = cv2.copyMakeBorder(image, 0, below, 0, right, _EDGE) if below or right else image
    return np.asarray(cv2.cvtColor(even, cv2.COLOR_BGR2YUV_I420), np.uint8)


class _Output(io.FileIO):
    """Writes a file, but hides a failed write from FFmpeg and drops all that follows it.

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
    """Writes an MP4 file frame by frame. The file appears with the first frame."""

    path: Path
    size: Size
    rate: Fraction  # of the footage
    pixel_aspect: Fraction = Fraction(1)
    stride: int = 1  # The movie has every so many of the footage's frames.
    origin: float | None = None  # the footage's second at which it starts, or its first frame's

    def __post_init__(self) -> None:
        self._stream: Any = None
        self._ticks = -1

    def add(self, planes: Image, number: int, time: float | None) -> None:
        """Encodes a frame from `to_movie_frame`. One without a time goes by its number."""
        import av

        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        seconds = float(number / self.rate) if time is None else time
        with self._reporting():
            self._stream = self._stream or self._open()
            self.origin = seconds if self.origin is None else self.origin
            self._ticks = max(round((seconds - self.origin) * _TICK.denominator), self._ticks + 1)
            frame.pts, frame.time_base = self._ticks, _TICK
            self._stream.container.mux(self._stream.encode(frame))

    def keep_earlier_frames(self) -> int:
        """Starts with the frames that an unfinished movie at this path has, and counts them.

        They are copied as they are, up to the last key frame, since a kill may have cut the rest.
        """
        import av

        earlier, count, group = partial_path(self.path), 0, list[Any]()
        with write_errors(self.path), suppress(FileNotFoundError):
            move(self.path, earlier)
        try:
            with suppress(av.FFmpegError, IndexError), av.open(f"file:{earlier}") as source:
                # The muxer expects packets in the form that the encoder gives them.
                unpack = av.BitStreamFilterContext("h264_mp4toannexb", source.streams.video[0])
                packets = filter(lambda packet: packet.size, source.demux(video=0))
                for packet in chain.from_iterable(map(unpack.filter, packets)):
                    if packet.is_keyframe and group:
                        self._copy(group)
                        count, group = count + len(group), []
                    group.append(packet)
        finally:
            earlier.unlink(missing_ok=True)
        return count

    def _copy(self, packets: list[Any]) -> None:
        with self._reporting():
            self._stream = self._stream or self._open()
            for packet in packets:
                packet.stream, packet.time_base, self._ticks = self._stream, _TICK, packet.pts
                self._stream.container.mux(packet)

    def close(self) -> None:
        """Writes the frames that the encoder still holds, and closes the file."""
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
