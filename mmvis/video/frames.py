"""Decodes image files into frames. A frame is a BGR uint8 array, turned as its EXIF tag says."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmvis.base import limits
from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.files import require_bounded
from mmvis.base.names import entries
from mmvis.video.depth import SAMPLES, DepthScale, Pixels, spread
from mmvis.video.headers import Header, Size, is_tiff, plain_jpeg_size, read_header
from mmvis.video.pixels import pixels_of
from mmvis.video.planes import Planes

log = logging.getLogger(__name__)
log.setLevel(logging.WARNING)  # Only the rank that meets a bad frame can name it.

Frame = NDArray[np.uint8]

VOID = 255  # in a palette PNG of object ids, for pixels that were not labelled
_STAGE_BYTES = 10**8


class FrameError(MmvisError):
    """Reports that one frame cannot be used."""


class Bookmark(NamedTuple):
    """Locates a frame in its footage, so that a later run can read on from there."""

    number: int = 0
    time: float | None = 0.0
    stamp: int | None = None  # its presentation time stamp, if one can seek to that
    origin: float | None = None  # the second of the file's own clock that counts as time 0
    file: int = 0  # its position among the files of a recording


BEGINNING: Bookmark = Bookmark()


class LazyFrame(NamedTuple):
    """Stands for a frame whose pixels are made on demand, by any thread."""

    number: int  # from 0
    time: float | None  # seconds since the first frame
    load: Callable[[], Frame]
    planes: Callable[[], Planes | None] = lambda: None  # the same pixels, not yet converted
    bookmark: Bookmark = BEGINNING
    prepared: Any = None  # the pixels as an `Accelerator` has made them. `load` then gives none.
    file: Path | None = None  # if the frame has one of its own


class DepthScales:
    """Remembers how each folder's frames of high bit depth are scaled. A job keeps one.

    A frame's range is that of all files of its kind in its folder, whichever of them a job reads.
    """

    def __init__(self) -> None:
        self.known: dict[tuple[Path, str], DepthScale] = {}

    def of(self, path: Path) -> DepthScale:
        """Returns the scale of the files that have this one's folder and suffix."""
        folder, _ = key = path.parent, path.suffix.lower()
        return self.known.setdefault(key, DepthScale(folder, partial(_sample, *key)))


def _sample(folder: Path, suffix: str) -> Iterator[Pixels]:
    files = [path for path in entries(folder) if path.suffix.lower() == suffix]
    for position in spread(len(files), SAMPLES):
        with suppress(FrameError):
            if has_high_bit_depth(path := files[position]):
                yield decode_image(path, read_file(path))


def frames_that_fit(size: Size) -> int:
    """Returns how many frames one stage of the work may hold: 16 of 1080p, 4 of 4K, 1 of 8K."""
    return max(_STAGE_BYTES // (3 * size[0] * size[1] or 1), 1)


def blank(size: Size) -> Frame:
    """Returns a black frame, which takes no memory."""
    return np.broadcast_to(np.uint8(0), (size[1], size[0], 3))


def read_frame(path: Path, frame_size: Size, scales: DepthScales | None = None) -> Frame:
    """Reads an image file as a frame, and refuses one of another size.

    Without `scales`, the range of a frame of high bit depth is found anew, from many files.
    """
    return decode_frame(path, read_file(path), frame_size, scales)


def require_readable(path: Path, frame_size: Size, scales: DepthScales) -> None:
    """Refuses an image file that `read_frame` would refuse.

    A plain JPEG is decoded at an eighth of its size, which reads all its data but is much faster.
    """
    content, (width, height) = read_file(path), frame_size
    if plain_jpeg_size(content) == frame_size:
        with suppress(cv2.error):
            small = cv2.imdecode(content, cv2.IMREAD_REDUCED_COLOR_8)
            if small is not None and small.shape[:2] == (-(-height // 8), -(-width // 8)):
                return
    decode_frame(path, content, frame_size, scales)


def has_high_bit_depth(path: Path) -> bool:
    """Tells whether a frame is scaled to 8 bits, and so depends on the others in its folder.

    Such a frame cannot be linked or copied elsewhere as it is: write what `read_frame` gives
    instead, as a PNG.
    """
    header = peek(path)
    return header is not None and header.high_bit_depth


def peek_size(path: Path) -> Size | None:
    """Returns the size that decoding will give, or None if the header cannot be read."""
    header = peek(path)
    return header.size if header else None


def peek(path: Path) -> Header | None:
    """Returns an image file's header, or None if it cannot be read. A huge image is refused."""
    with _refusing_huge(path):
        return read_header(path)


def open_image(path: Path) -> Image.Image:
    """Opens an image file with Pillow, which reads only its header. A huge image is refused."""
    with _refusing_huge(path):
        return Image.open(path)


@contextmanager
def _refusing_huge(path: Path) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise FrameError(
            f"{path} has over {2 * (Image.MAX_IMAGE_PIXELS or 0)} pixels. Make it smaller."
        ) from None


def require_plausible(where: object, size: Size) -> None:
    """Refuses a frame size that is beyond the limits."""
    try:
        limits.require_frame_size(*size)
    except ValueError as error:
        raise FrameError(f"{where}: {error}.") from None


def read_file(path: Path) -> NDArray[np.uint8]:
    """Reads a file's bytes without a copy, and in few system calls, since each drops the GIL."""
    try:
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            require_bounded(path, size)
            content, filled = np.empty(size, np.uint8), 0
            while filled < size and (count := file.readinto(content.data[filled:])):
                filled += count
    except OSError as error:
        raise FrameError(f"Cannot read {path}: {error.strerror}.") from None
    return content[:filled]


def decode_frame(
    path: Path, content: NDArray[np.uint8], frame_size: Size, scales: DepthScales | None
) -> Frame:
    """Decodes a file's content as `read_frame` does."""
    if size := plain_jpeg_size(content) or single_frame_size(path):  # before a huge one is decoded
        require_size(path, size, frame_size)
    pixels = decode_image(path, content)
    require_size(path, (pixels.shape[1], pixels.shape[0]), frame_size)
    return (scales or DepthScales()).of(path)(pixels)


def decode_image(path: Path, content: NDArray[np.uint8]) -> Pixels:
    """Decodes a file's content into grey or BGR pixels, at the file's own bit depth."""
    if is_tiff(content[:4].tobytes()) and (header := peek(path)) and header.unusual:
        return _decode_unusual_tiff(path, content)
    try:
        pixels = cv2.imdecode(content, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
        if pixels is not None:
            return pixels
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError from None
    raise FrameError(f"Cannot decode {path}: it is damaged, or not an image that OpenCV reads.")


def _decode_unusual_tiff(path: Path, content: NDArray[np.uint8]) -> Pixels:
    import av

    try:
        (frame,) = av.CodecContext.create("tiff", "r").decode(av.Packet(content.tobytes()))
        return pixels_of(frame)
    except (av.FFmpegError, ValueError):
        raise FrameError(f"Cannot decode {path}. Save it as a plain grey or RGB TIFF.") from None


def single_frame_size(path: Path) -> Size | None:
    """Returns the size as `peek_size` does, but refuses a file that holds several frames."""
    header = peek(path)
    if header and header.several:
        raise FrameError(
            f"{path} is a stack or an animation, and not one frame. Save its pages as files in a "
            "folder of their own, or as a video."
        )
    return header.size if header else None


def require_size(path: Path, found: Size, expected: Size) -> None:
    """Refuses a frame whose size is not that of its video."""
    if found != expected:
        is_turned = found == expected[::-1]
        turned = " Frames are turned as their EXIF orientation says." if is_turned else ""
        raise FrameError(
            f"{path} is {found[0]}x{found[1]}, but its video is "
            f"{expected[0]}x{expected[1]}.{turned} Give its frames and masks one size."
        )


class BadFrames:
    """Names each frame that had to be skipped, and ends the run when there are too many."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.paths: set[Path] = set()
        self.lock = threading.Lock()

    @contextmanager
    def skipping(self, path: Path) -> Iterator[None]:
        """Leaves the block early if it cannot read the frame, and counts that frame."""
        try:
            yield
        except FrameError as error:
            self.skip(path, error)

    def skip(self, path: Path, error: FrameError) -> None:
        """Warns of a frame the first time that it fails, and raises once too many have."""
        with self.lock:
            if path not in self.paths:
                log.warning("%s Skipping it.", error)
            self.paths.add(path)
            if len(self.paths) > self.limit:
                raise MmvisError(
                    f"More than {counted(self.limit, 'frame is', 'frames are')} unusable: "
                    f"{listing(sorted(self.paths))}. Replace them, or raise data.max_bad_frames."
                ) from None
