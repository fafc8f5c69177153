"""Reads video files as streams of frames."""

import heapq
import logging
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

from mmvis.base import limits
from mmvis.base.errors import MmvisError
from mmvis.video.depth import SAMPLES, DepthScale, Pixels, spread
from mmvis.video.frames import (
    BEGINNING,
    Bookmark,
    Frame,
    FrameError,
    LazyFrame,
    Size,
    frames_that_fit,
    require_plausible,
)
from mmvis.video.pixels import Orientation, has_known_colours, pixels_of
from mmvis.video.planes import Coding, Planes, planes_of
from mmvis.video.stretches import Accelerator, Prepared, Unsuited, in_stretches

log = logging.getLogger(__name__)

DEFAULT_RATE = Fraction(25)  # for playing footage that has none
DAMAGED = "is damaged or cut off, and some frames may be left out."
_REORDERING = 4  # frames; AVI files give out the times of neighbours in the wrong order
_MOST_THREADS = 16  # that FFmpeg starts unasked
_SHORT = 256  # frames; a video of fewer may have only one key frame to seek to
_STATING_DURATION = ("matroska", "mov", "flv")  # For other containers FFmpeg may only estimate it.
_STAMPING_FRAMES = ("matroska", "mov")  # Each packet is a frame, and has its time.
_KEEPING_STAMPS = (*_STAMPING_FRAMES, "avi", "flv", "mpegts")  # In others, a seek can shift them.
_SEEKING_EXACTLY = (*_STAMPING_FRAMES, "avi")  # Their stamps never start again.
_RUN_UP = 2  # seconds before a frame to seek to, since some containers seek past the mark
_TS_PACKET_BYTES = (188, 192, 204)
_BIT_EXACT = ("h264", "hevc")  # Their standards fix every pixel, whichever device decodes them.
_WORTH_ACCELERATING = 10**9  # pixels in all frames. The CPU is done with fewer as soon.

Stamped = tuple[int | None, Callable[[int], Frame]]  # The function takes the frame's number.


class _Header(NamedTuple):
    size: Size
    rate: Fraction | None
    frames: int | None
    pixel_aspect: Fraction
    orientation: Orientation
    known_colours: bool
    coding: Coding | None  # if an accelerator may decode the file


@dataclass
class VideoFile:
    """Reads a video file. Frames come upright, as its display matrix says, with its own times."""

    path: Path
    given_rate: Fraction | None = None  # frames a second, in place of the file's own times
    keeps_gaps: bool = True  # A damaged frame keeps its number, if the container lists the frames.
    _warnings: set[str] = field(default_factory=set, init=False, compare=False, repr=False)

    @property
    def name(self) -> str:
        """Returns the file's name, without its suffix."""
        return self.path.stem

    @property
    def size(self) -> Size:
        """Returns the width and the height of the upright frames."""
        return self._header.size

    @property
    def rate(self) -> Fraction | None:
        """Returns the frames a second, as the user has given them or else as the file states."""
        return self.given_rate or self.own_rate

    @property
    def own_rate(self) -> Fraction | None:
        """Returns the frames a second that the file states, if it does."""
        return self._header.rate

    @property
    def files(self) -> list[Path]:
        """Returns the one file, in a list as other footage has its files."""
        return [self.path]

    @property
    def count(self) -> int | None:
        """Returns how many frames the file states, if it does. That may be wrong."""
        return self._header.frames

    @property
    def pixel_aspect(self) -> Fraction:
        """Returns a pixel's width over its height. Frames are not stretched by it."""
        return self._header.pixel_aspect

    def frame_name(self, number: int) -> str:
        """Returns the name under which a frame is saved."""
        return f"{number:06d}"

    def frames(
        self, start: Bookmark = BEGINNING, accelerator: Accelerator | None = None
    ) -> Generator[LazyFrame, None, None]:
        """Yields the frames from the one with the bookmark's stamp on, or none if it is not found.

        Without a stamp, the file's first frame gets the bookmark's number and time. With an
        `accelerator`, frames may come `prepared`, and `Unsuited` may end them early.
        """
        if (aspect := self.pixel_aspect) != 1:
            self._warn(
                f"has pixels that are not square ({aspect.numerator}:{aspect.denominator}). Masks, "
                "areas and angles are in those pixels, and mmvis measure allows for that."
            )
        if not self._header.known_colours:
            self._warn("codes its colours in a way that FFmpeg cannot convert, so they may be off.")
        scale, bookmark = DepthScale(self.path, self._sample), None
        with self._open() as stream, closing(self._numbered(stream, start, accelerator)) as frames:
            for frame, bookmark in frames:
                load = partial(self._frame, frame, bookmark.number, scale)
                prepared = frame.pixels if isinstance(frame, Prepared) else None
                yield LazyFrame(
                    *bookmark[:2], load, partial(self._planes, frame), bookmark, prepared
                )
        if bookmark is None and start.stamp is None:  # Decoders report a lack of memory as damage.
            raise MmvisError(
                f"The first frame of {self.path} was decoded once, but not again. If the file has "
                "not changed, memory has run out: give the command more."
            )

    def listed_stamps(self) -> tuple[list[int], Fraction] | None:
        """Lists the frames' stamps without decoding, with their unit in seconds, or gives None."""
        import av

        with self._open() as stream, suppress(av.FFmpegError):
            if not stream.container.format.name.startswith(_STAMPING_FRAMES):
                return None
            stamps = []
            for packet in stream.container.demux(stream):
                if packet.size and (packet.pts is None or packet.is_corrupt):
                    return None
                if packet.size and not packet.is_discard:
                    stamps.append(packet.pts)
            return sorted(stamps), _fraction(stream.time_base)
        return None

    def stamped_from(
        self, stamp: int | None, needed: int | None = None
    ) -> Generator[Stamped, None, None]:
        """Yields frames with their stamps, from the start or from a key frame near `stamp`.

        That key frame may lie after the stamp. Before the stamp `needed`, frames that no other
        depends on may be left out.
        """
        import av

        with self._open() as stream:
            if stamp is not None:
                try:
                    stream.container.seek(stamp, stream=stream)
                except av.FFmpegError:
                    return
            with closing(self._decode(stream, needed)) as frames:
                for frame in dropwhile(lambda x: stamp is not None and not x.key_frame, frames):
                    yield frame.pts, partial(self._frame, frame, scale=self._scale)

    @cached_property
    def _scale(self) -> DepthScale:
        return DepthScale(self.path, self._sample)

    def _numbered(
        self, stream: Any, start: Bookmark, accelerator: Accelerator | None
    ) -> Generator[tuple[Any, Bookmark], None, None]:
        """Yields the decoded frames from `start` on, each with its number and its time."""
        lost, rate = dict[int, int](), self.rate
        has_stamps = stream.container.format.name.startswith(_KEEPING_STAMPS)
        number, time, origin = start.number, start.time or 0.0, start.origin or 0.0
        if start.stamp is not None and not _seek_before(stream, start.stamp):
            return
        decoded = self._decode(stream, lost=lost)
        if accelerator and (coding := self._header.coding):
            decoded = in_stretches(_packets(stream, _refuse), self._open, coding, accelerator)
        with closing(decoded):
            frames = dropwhile(
                lambda x: start.stamp is not None and x.pts is not None and x.pts < start.stamp,
                decoded,
            )
            for position, (frame, seconds) in enumerate(_in_time_order(frames)):
                if not position and start.stamp not in (None, frame.pts):
                    return
                if position:
                    number += 1 + (lost.pop(frame.pts, 0) if self.keeps_gaps else 0)
                has_stamps &= seconds is not None and seconds == frame.time
                if self.given_rate or not rate:  # Without a rate, FFmpeg invents the times.
                    time = float(number / rate) if rate else 0.0
                elif not position:
                    origin = (seconds or 0) - time if start.origin is None else origin
                elif seconds is not None and seconds - origin > time:
                    time = seconds - origin
                else:
                    time, has_stamps = time + float(1 / rate), False
                stamp = frame.pts if has_stamps else None
                yield frame, Bookmark(number, time if rate else None, stamp, origin, start.file)

    @cached_property
    def _header(self) -> _Header:
        """Reads the file's properties from its first frame, and leaves warnings to `frames`."""
        with self._open() as stream, closing(self._decode(stream, warn=False)) as frames:
            stream.codec_context.thread_type = "SLICE"  # Frame threads would decode ahead.
            if (first := next(frames, None)) is None:
                raise MmvisError(f"No frame of {self.path} can be decoded. Is the file whole?")
            size, aspect = (first.width, first.height), _fraction(stream.sample_aspect_ratio or 1)
            if (orientation := Orientation.of(first)).transposed:
                size, aspect = size[::-1], 1 / aspect
            require_plausible(self.path, size)
            count, known = stream.frames or None, has_known_colours(first)
            planes = (
                planes_of(first) if _suits_accelerator(stream) and not any(orientation) else None
            )
            coding = planes.coding if planes else None
            return _Header(size, _rate_of(stream), count, aspect, orientation, known, coding)

    @contextmanager
    def _open(self, hardware: Any = None) -> Iterator[Any]:
        import av

        # Before 19, PyAV refuses tags that are not UTF-8 unless it is told otherwise.
        lenient = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
        try:
            # A name is never a URL, and a playlist cannot send for one.
            options = {"protocol_whitelist": "file"}
            file = av.open(f"file:{self.path}", options=options, hwaccel=hardware, **lenient)
        except av.FFmpegError as error:
            raise MmvisError(
                f"Cannot open {self.path} as a video: {error.strerror}. Give a whole video file, "
                "or a folder of frames."
            ) from None
        with file:
            stream = file.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise MmvisError(f"{self.path} holds no video that can be decoded.")
            codec = stream.codec_context
            codec.options["max_pixels"] = str(limits.SIDE**2)
            codec.thread_type = "AUTO"
            # Each thread holds a frame, of half the bytes that it has in BGR.
            if (room := 2 * frames_that_fit((codec.width, codec.height))) < _MOST_THREADS:
                codec.thread_count = room
            yield stream

    def _decode(
        self,
        stream: Any,
        needed: int | None = None,
        warn: bool = True,
        lost: dict[int, int] | None = None,
    ) -> Generator[Any, None, None]:
        """Yields the frames that can be decoded.

        By a frame's stamp, `lost` receives how many damaged frames lie just before it.
        """
        import av

        fault, codec = DAMAGED, stream.codec_context
        if frames_that_fit((codec.width, codec.height)) < _MOST_THREADS:
            fault += " With frames so large, a lack of memory can look the same."
        is_listed = stream.container.format.name.startswith(_STAMPING_FRAMES)
        is_damaged, awaited = False, list[int]()  # the stamps of packets that have given no frame

        def damaged() -> None:
            nonlocal is_damaged
            is_damaged = True
            if warn:
                self._warn(fault)

        for packet in _packets(stream, damaged):
            stamp = packet.pts
            if needed is not None:
                is_early = stamp is not None and stamp < needed
                stream.codec_context.skip_frame = "NONREF" if is_early else "DEFAULT"
            if lost is not None and is_listed and stamp is not None and not packet.is_discard:
                heapq.heappush(awaited, stamp)
            try:
                frames = packet.decode()
            except av.FFmpegError as error:
                _raise_if_out_of_memory(error)
                damaged()
                continue
            if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                damaged()
            for frame in frames:
                while awaited and frame.pts is not None and awaited[0] <= frame.pts:
                    # In a sound file, a packet without a frame is a field or a hidden one.
                    if heapq.heappop(awaited) < frame.pts and is_damaged and lost is not None:
                        lost[frame.pts] = lost.get(frame.pts, 0) + 1
                yield frame

    def _frame(self, frame: Any, number: int, scale: DepthScale) -> Frame:
        import av

        try:
            pixels = self._header.orientation.apply(scale(pixels_of(frame)))
        except av.FFmpegError as error:
            _raise_if_out_of_memory(error)
            raise FrameError(f"Cannot read frame {number} of {self.path}: {error}.") from None
        if pixels.shape[1::-1] != self.size:
            raise FrameError(f"Frame {number} of {self.path} has another size than the first.")
        return pixels

    def _planes(self, frame: Any) -> Planes | None:
        is_plain = (frame.width, frame.height) == self.size and not any(self._header.orientation)
        return planes_of(frame) if is_plain else None

    def _sample(self) -> Iterator[Pixels]:
        """Yields key frames at even steps, or every frame if the video is short or of no length."""
        import av

        with self._open() as stream:
            file = stream.container
            if (file.duration or 0) / av.time_base * (self._header.rate or 0) < _SHORT:
                yield from map(pixels_of, self._decode(stream))
                return
            stream.codec_context.thread_type = "SLICE"
            yield from map(pixels_of, islice(self._decode(stream), 1))
            for offset in spread(file.duration, SAMPLES)[1:]:
                with suppress(av.FFmpegError):
                    file.seek((file.start_time or 0) + offset)
                    yield from map(pixels_of, islice(file.decode(stream), 1))

    def _warn(self, fault: str) -> None:
        if fault not in self._warnings:
            self._warnings.add(fault)
            log.warning("%s %s", self.path, fault)


def _packets(stream: Any, damaged: Callable[[], None]) -> Iterator[Any]:
    """Yields the stream's packets, and calls `damaged` if the file does not end as it should."""
    import av

    ends = defaultdict[Any, int](int)  # of each stream, since the sound may outlast the picture
    try:
        for packet in stream.container.demux():
            source, stamp = packet.stream, packet.pts
            if stamp is not None:
                ends[source] = max(ends[source], stamp + (packet.duration or 0))
            if source.index == stream.index:
                yield packet
    except av.FFmpegError as error:
        _raise_if_out_of_memory(error)
        damaged()
    seconds = (float(end * source.time_base) for source, end in ends.items())
    if _is_cut_off(stream, max(seconds, default=0)):
        damaged()


def _refuse() -> None:
    raise Unsuited("it is damaged or cut off")


def _suits_accelerator(stream: Any) -> bool:
    """Tells whether a file lists its frames, decodes alike everywhere, and is long enough."""
    import av

    file, codec = stream.container, stream.codec_context
    frames = (file.duration or 0) / av.time_base * (_rate_of(stream) or 0)
    is_long = frames * codec.width * codec.height >= _WORTH_ACCELERATING
    return is_long and codec.name in _BIT_EXACT and file.format.name.startswith(_STAMPING_FRAMES)


def _seek_before(stream: Any, stamp: int) -> bool:
    """Moves to a key frame before the stamp, and tells whether the file allows that."""
    import av

    with suppress(av.FFmpegError):
        if stream.container.format.name.startswith(_SEEKING_EXACTLY):
            stream.container.seek(
                stamp - round(_RUN_UP / _fraction(stream.time_base)), stream=stream
            )
            return True
    return False


def _raise_if_out_of_memory(error: Exception) -> None:
    """Raises a lack of memory again, since it is no reason to skip a frame as damaged."""
    if isinstance(error, MemoryError):
        raise error


def _rate_of(stream: Any) -> Fraction | None:
    """Returns the rate that the container or the codec states, rather than FFmpeg's default."""
    import av

    kind = stream.container.format
    if kind.name in ("image2", "mpjpeg") or kind.name.endswith("_pipe"):
        return None
    if kind.flags & av.format.Flags.no_timestamps.value:
        return _fraction(rate) if (rate := stream.codec_context.framerate) else None
    return _fraction(stream.average_rate or stream.guessed_rate or DEFAULT_RATE)


def _fraction(ratio: Any) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)


def _is_cut_off(stream: Any, end: float) -> bool:
    """Tells whether a file whose packets last until `end` seconds should have had more."""
    import av

    file = stream.container
    if file.format.name == "mpegts":
        return all(file.size % packet for packet in _TS_PACKET_BYTES)
    if file.format.name == "avi":
        stated = stream.frames * stream.time_base
    else:
        is_stated = file.format.name.startswith(_STATING_DURATION)
        stated = (file.duration or 0) / av.time_base if is_stated else 0
    return end < stated - 2 / (_rate_of(stream) or DEFAULT_RATE)


def _in_time_order(frames: Iterator[Any]) -> Iterator[tuple[Any, float | None]]:
    """Yields each frame with the earliest time that its neighbours have left."""
    waiting, times = deque[Any](), list[float]()

    def release() -> tuple[Any, float | None]:
        times.sort()
        frame = waiting.popleft()
        return frame, None if frame.time is None else times.pop(0)

    for frame in frames:
        waiting.append(frame)
        times += [] if frame.time is None else [frame.time]
        if len(waiting) > _REORDERING:
            yield release()
    while waiting:
        yield release()
