"""Decodes one file in several stretches at once, as a GPU with several video decoders can.

A stretch runs from one key frame to another. It counts only if it gives just the frames that the
file lists, and begins with the very picture that the stretch before it ended with. So whatever is
unusual about a file ends this way of reading it, and the CPU's reader goes on from there.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from typing import Any, NamedTuple, Protocol

from mmvis.base.errors import MmvisError
from mmvis.base.prefetch import in_lists, prefetch
from mmvis.video.planes import Coding

DECODERS = 4
HELD = DECODERS + 2  # stretches that may be in memory at one time
_SHORTEST = 100  # frames of a stretch. Each costs one frame more, and a pause of its decoder.
_PREPARED_AT_ONCE = 16  # frames


class Unsuited(Exception):
    """Says why the rest of a file cannot be decoded in stretches."""


class Accelerator(Protocol):
    """Describes a device that decodes video, and keeps the frames as its user needs them."""

    longest: int  # the frames of a stretch for which it has room

    def setting_up(self) -> AbstractContextManager[Any]:
        """Gives PyAV's `HWAccel`, for a block that opens or closes decoders."""

    def prepare(self, frames: Sequence[Any], coding: Coding) -> Sequence[Any]:
        """Returns the pixels of some of PyAV's frames, in the device's own memory."""

    def are_equal(self, pixels: Any, others: Any) -> bool:
        """Tells whether two prepared frames are the same."""


class Prepared(NamedTuple):
    """Stands for one of PyAV's frames, whose pixels an accelerator has prepared."""

    pts: int
    time: float
    pixels: Any


def in_stretches(
    packets: Iterable[Any],
    open_stream: Callable[[Any], AbstractContextManager[Any]],
    coding: Coding,
    accelerator: Accelerator,
) -> Generator[Prepared, None, None]:
    """Yields the frames of a stream's packets in their order, or at some point raises `Unsuited`.

    `open_stream` opens that stream once more with an `HWAccel`. All frames must have the `coding`.
    """
    import av

    idle, decoders = list[Any](), ExitStack()

    def decode(stretch: list[Any]) -> list[Prepared]:
        try:
            codec = idle.pop()
        except IndexError:
            with accelerator.setting_up() as hardware:
                codec = decoders.enter_context(open_stream(hardware)).codec_context
                codec.thread_count = 1
                codec.decode(stretch[0])  # Only now is the device's decoder made.
        codec.flush_buffers()
        frames = list[Prepared]()
        decoded = (frame for packet in (*stretch, None) for frame in codec.decode(packet))
        for some in in_lists(decoded, _PREPARED_AT_ONCE):
            if any(x.is_corrupt or x.pts is None or not coding.holds_for(x) for x in some):
                raise Unsuited("a frame is damaged, or is coded unlike the first")
            for frame, pixels in zip(some, accelerator.prepare(some, coding), strict=True):
                frame.time_base = stretch[0].time_base  # Those that are flushed out have none.
                frames.append(Prepared(frame.pts, frame.time, pixels))
        idle.append(codec)
        first = stretch[0].pts
        listed = sorted(x.pts for x in stretch if x.pts >= first and not x.is_discard)
        if not listed or [x.pts for x in frames if x.pts >= first] != listed:
            raise Unsuited("its frames are not those that it lists")
        return frames

    last = None
    try:
        with closing(prefetch(decode, _split(packets, accelerator.longest), DECODERS)) as stretches:
            for frames in stretches:
                if last:
                    frames = [frame for frame in frames if frame.pts >= last.pts]
                    if not frames or not _are_same(last, frames.pop(0), accelerator):
                        raise Unsuited("a key frame depends on the frames before it")
                yield from frames
                last = frames[-1] if frames else None
    except (av.FFmpegError, MmvisError, RuntimeError) as error:
        raise Unsuited(str(error).partition("\n")[0]) from None
    finally:
        with accelerator.setting_up():
            decoders.close()
            idle.clear()


def _are_same(one: Prepared, other: Prepared, accelerator: Accelerator) -> bool:
    return one.pts == other.pts and accelerator.are_equal(one.pixels, other.pixels)


def _split(packets: Iterable[Any], longest: int) -> Iterator[list[Any]]:
    """Groups the packets into stretches, each of which shares a key frame with the next.

    They also share the packets that follow it in the file but are shown before it, since those may
    depend on either side.
    """
    own, shared = list[Any](), list[Any]()
    for packet in filter(lambda packet: packet.size, packets):
        if packet.pts is None or packet.is_corrupt:
            raise Unsuited("a frame is damaged")
        if len(own) + len(shared) > longest:
            raise Unsuited("its key frames lie too far apart for the GPU's memory")
        if shared and packet.pts > shared[0].pts:
            yield own + shared
            own, shared = shared, []
        (shared if shared or (packet.is_keyframe and len(own) >= _SHORTEST) else own).append(packet)
    if own:
        yield own + shared
