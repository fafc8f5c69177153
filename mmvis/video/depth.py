"""Scales frames of high bit depth (12 or 16 bits, floating point) to 8 bits.

A whole video has one range. That comes from a fixed sample of its frames, so it is the same whoever
reads the video, and in whatever order.
"""

import logging
import threading
from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

log = logging.getLogger(__name__)

Pixels = NDArray[Any]  # [height, width] of grey or [height, width, 3] of BGR, at the file's depth
ValueRange = tuple[float, float]  # the values that become 0 and 255

SAMPLES = 32  # frames of a long video
_CLIPPED_SHARE = 0.01  # of a frame's values


def spread(length: int, most: int) -> list[int]:
    """Returns up to `most` positions below `length`, at even steps from the first to the last."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(int).tolist()


def to_bgr(pixels: Pixels) -> Pixels:
    """Returns grey pixels with three channels, and BGR pixels as they are."""
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels


class DepthScale:
    """Scales one video's frames to 8 bits. It takes its `sample` when a frame first needs it."""

    def __init__(self, where: object, sample: Callable[[], Iterable[Pixels]]) -> None:
        self.where, self.sample = where, sample
        self.range: ValueRange | None = None
        self.warned = False
        self.lock = threading.Lock()

    def __call__(self, pixels: Pixels) -> NDArray[np.uint8]:
        """Returns [height, width, 3]. Frames of 8 bits keep their values; NaN becomes black."""
        if pixels.dtype == np.uint8:
            return to_bgr(pixels)
        low, high = self._range_for(pixels)
        levels = (pixels.astype(np.float32) - low) * (255 / (high - low)) + 0.5
        if not self.warned and np.mean((levels < -16) | (levels > 272)) > _CLIPPED_SHARE:
            self.warned = True
            log.warning(
                "Some frames of %s go well beyond the range of %g to %g, and lose their detail "
                "there. To choose another range, save the frames with 8 bits.",
                *(self.where, low, high),
            )
        return to_bgr(np.fmin(np.fmax(levels, 0), 255).astype(np.uint8))

    def _range_for(self, pixels: Pixels) -> ValueRange:
        with self.lock:
            if self.range is None:
                ranges = list(filter(None, map(_range_of, self.sample())))
                low = min((low for low, _ in ranges), default=0)
                high = max((high for _, high in ranges), default=0)
                whole = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
                self.range = (low, high) if low < high else (0, whole)
                log.info("%s: values of %g to %g are scaled to 8 bits.", self.where, *self.range)
            return self.range


def _range_of(pixels: Pixels) -> ValueRange | None:
    """Returns the least and the greatest value, less a sensor's hot and dead pixels.

    Those are the values that lie further outside the range of the 3x3 medians than it is wide.
    """
    values = pixels.astype(np.float32)
    if not (finite := np.isfinite(values)).any():
        return None
    values[~finite] = values[finite].min()
    medians = cv2.medianBlur(values, 3)
    low, high = float(medians.min()), float(medians.max())
    sound = values[(values >= low - (high - low)) & (values <= high + (high - low))]
    return float(sound.min()), float(sound.max())
