"""Writes H.264 video that stays playable wherever the writing stops."""

import io
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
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
from mmvis.base.prefetch import submit
from mmvis.distributed.ranks import usable_cores
from mmvis.drawing.overlay import Image
from mmvis.video.frames import Size, frames_that_fit

_TICK = Fraction(1, 90_000)  # seconds
_GROUP = 30  # frames from one key frame to the next
_CORES_EACH, _MOST_ENCODERS = 4, 4
# With a fixed quantiser, and no search for cuts or fades, x264 does not analyse frames on the one
# thread that feeds it. Without B-frames, the times in the file are those that were given.
ENCODING = {
    "preset": "superfast",
    "qp": "25",
    "bf": "0",
    "g": str(_GROUP),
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
        self._ticks, self._added = -1, 0
        fit = frames_that_fit(self.size)
        count = max(min(len(usable_cores()) // _CORES_EACH, _MOST_ENCODERS, 4 * fit // _GROUP), 1)
        self._threads = [ThreadPoolExecutor(1, "mmvis-encoder") for _ in range(count)]
        self._pending, self._room = deque[Future[list[Any]]](), (count - 1) * _GROUP

    def add(self, planes: Image, number: int, time: float | None) -> None:
        """Encodes a frame from `to_movie_frame`, which must not change afterwards.

        A frame without a time goes by its number.
        """
        import av

        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        seconds = float(number / self.rate) if time is None else time
        with self._reporting():
            self._stream = self._stream or self._open()
            self.origin = seconds if self.origin is None else self.origin
            self._ticks = max(round((seconds - self.origin) * _TICK.denominator), self._ticks + 1)
            frame.pts, frame.time_base = self._ticks, _TICK
            self._encode(frame)

    def _encode(self, frame: Any) -> None:
        """Hands a frame to its encoder, and writes the packets that are ready.

        One encoder is held back by the thread that feeds it. So with many cores, each group of
        pictures has an encoder of its own, and several work at once.
        """
        import av

        group, position = divmod(self._added, _GROUP)
        thread, self._added = self._threads[group % len(self._threads)], self._added + 1
        if self._threads[1:] and not position:
            self._codec = av.CodecContext.create("h264", "w")
            self._set_up(self._codec)
            self._codec.flags |= av.codec.context.Flags.global_header
            self._codec.thread_count = 2 * len(usable_cores()) // len(self._threads)
        self._pending.append(submit(thread, self._codec.encode, frame))
        if self._threads[1:] and position == _GROUP - 1:
            self._pending.append(submit(thread, self._codec.encode, None))
        self._write(self._room)

    def _write(self, most_pending: int) -> None:
        while self._pending and (len(self._pending) > most_pending or self._pending[0].done()):
            for packet in self._pending.popleft().result():
                packet.stream, packet.time_base = self._stream, _TICK
                self._stream.container.mux(packet)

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
            try:
                with self._reporting(), self._output, self._stream.container:
                    if self._added % _GROUP or not self._threads[1:]:
                        thread = self._threads[self._added // _GROUP % len(self._threads)]
                        self._pending.append(submit(thread, self._codec.encode, None))
                    self._write(0)
            finally:
                self._stream = None
                for thread in self._threads:
                    thread.shutdown(cancel_futures=True)

    def _open(self) -> Any:
        import av

        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._output = _Output(self.path, "w")
        file = av.open(self._output, "w", "mp4", _FRAGMENTED)
        stream = file.add_stream("h264", self._frame_rate)
        stream.time_base, self._codec = _TICK, stream.codec_context
        self._set_up(self._codec)
        file.start_encoding()
        return stream

    @property
    def _frame_rate(self) -> Fraction:
        return (self.rate / self.stride).limit_denominator(1001)

    def _set_up(self, codec: Any) -> None:
        # Large frames are encoded one at a time, by threads that share each of them.
        large = frames_that_fit(self.size) < _FRAMES_HELD
        codec.options = ENCODING | ({"tune": "zerolatency"} if large else {})
        codec.width, codec.height = (side + side % 2 for side in self.size)
        codec.pix_fmt, codec.colorspace = "yuv420p", _BT601
        codec.sample_aspect_ratio = self.pixel_aspect
        codec.thread_type = "SLICE" if large else "FRAME"
        codec.time_base, codec.framerate = _TICK, self._frame_rate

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
