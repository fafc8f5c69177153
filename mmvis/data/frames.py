"""Decoding and resizing frames. A frame is a BGR uint8 array, turned as its EXIF tag says."""

import logging
import threading
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from mmvis.errors import MmvisError, listing

log = logging.getLogger(__name__)
log.setLevel(logging.WARNING)  # Only the rank that meets a bad frame can name it.

Frame = NDArray[np.uint8]
Size = tuple[int, int]  # (width, height)


class FrameError(MmvisError):
    """One frame cannot be used."""


def read_frame(path: Path, size: Size) -> Frame:
    try:
        content = np.frombuffer(path.read_bytes(), np.uint8)
        frame = cv2.imdecode(content, cv2.IMREAD_COLOR) if len(content) else None
    except OSError as error:
        raise FrameError(f"Cannot read {path}: {error.strerror}.") from None
    except cv2.error:
        frame = None
    if frame is None:
        raise FrameError(f"Cannot decode {path}: it is damaged, or not an image.")
    require_size(path, (frame.shape[1], frame.shape[0]), size)
    return np.asarray(frame, np.uint8)


def peek_size(path: Path) -> Size | None:
    """The size that decoding will give, from the header alone; None if that cannot be read."""
    try:
        with Image.open(path) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def require_size(path: Path, found: Size, expected: Size) -> None:
    if found != expected:
        turned = " Frames are turned as their EXIF orientation says." * (found == expected[::-1])
        raise FrameError(
            f"{path} is {found[0]}x{found[1]}, but its video is annotated as "
            f"{expected[0]}x{expected[1]}.{turned} Make the frames and the annotations agree."
        )


def fit(size: Size, limits: tuple[int, int]) -> tuple[Size, float]:
    """The largest size within (long side, short side) limits, and the factor that leads to it."""
    factor = min(limits[0] / max(size), limits[1] / min(size))
    return (max(int(size[0] * factor + 0.5), 1), max(int(size[1] * factor + 0.5), 1)), factor


def resize(frame: Frame, size: Size) -> Frame:
    return np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_LINEAR), np.uint8)


class BadFrames:
    """Names each frame that had to be skipped, and ends the run when there are too many."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.paths: set[Path] = set()
        self.lock = threading.Lock()

    def read(self, path: Path, size: Size) -> Frame | None:
        try:
            return read_frame(path, size)
        except FrameError as error:
            with self.lock:
                if path not in self.paths:
                    log.warning("%s Skipping it.", error)
                self.paths.add(path)
                if len(self.paths) > self.limit:
                    raise MmvisError(
                        f"More than {self.limit} frames are unusable: "
                        f"{listing(sorted(self.paths))}. Replace them, or raise "
                        "data.max_bad_frames."
                    ) from None
        return None
