"""Defines how the network sees a frame. Pixels, boxes and masks all follow from one View."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmvis.video.frames import Frame, Size

Window = tuple[int, int, int, int]  # (x, y, width, height)


class View(NamedTuple):
    """Takes a window of a frame, then transposes, flips, resizes, mirrors and tints it."""

    window: Window
    size: Size
    mirrored: bool = False  # left for right
    flipped: bool = False  # top for bottom
    transposed: bool = False
    tint: NDArray[np.float32] | None = None  # [3, 4], from (B, G, R, 1) to (B, G, R)
    antialias: bool = False  # as in Geometry

    @property
    def extent(self) -> Size:
        """Returns the window's size once it is transposed."""
        _, _, width, height = self.window
        return (height, width) if self.transposed else (width, height)

    def of_window(self) -> "View":
        """Returns the same view for pixels that are cut to its window already."""
        return self._replace(window=(0, 0, *self.window[2:]))

    def walk(self, x_step: int, y_step: int) -> tuple[int, int, int]:
        """Returns the start, the step across and the step down that read the window in order.

        They are offsets into a frame that is stored with these steps.
        """
        start = self.window[0] * x_step + self.window[1] * y_step
        across, down = (y_step, x_step) if self.transposed else (x_step, y_step)
        if self.flipped:
            return start + (self.extent[1] - 1) * down, across, -down
        return start, across, down

    def pixels(self, frame: Frame) -> Frame:
        """Returns the view of a frame's pixels."""
        x, y, width, height = self.window
        image: cv2.typing.MatLike = frame[y : y + height, x : x + width]
        image = cv2.transpose(image) if self.transposed else image
        image = cv2.flip(image, 0) if self.flipped else image
        if self.antialias and self.extent[0] > self.size[0]:
            image = np.array(Image.fromarray(image).resize(self.size, Image.Resampling.BILINEAR))
        elif self.extent != self.size:
            image = cv2.resize(image, self.size)
        image = cv2.flip(image, 1) if self.mirrored else image
        return np.asarray(image if self.tint is None else cv2.transform(image, self.tint), np.uint8)

    def boxes(self, xywh: NDArray[np.float64], factor: float | None) -> NDArray[np.float64]:
        """Returns annotated (x, y, w, h) boxes as corners in the view.

        With a `factor`, both axes scale by it, and the far corner as the index of the last pixel.
        """
        starts, sides = xywh[:, :2] - self.window[:2], xywh[:, 2:]
        if self.transposed:
            starts, sides = starts[:, ::-1], sides[:, ::-1]
        if self.flipped:
            starts[:, 1] = self.extent[1] - starts[:, 1] - sides[:, 1]
        size, last = self.size, factor is not None
        scale = np.divide(size, self.extent) if factor is None else factor
        starts, ends = starts * scale, (starts + sides - last) * scale + last
        if self.mirrored:
            starts[:, 0], ends[:, 0] = size[0] - ends[:, 0], size[0] - starts[:, 0]
        corners = np.concatenate([starts, ends - last], 1)
        return np.minimum(np.maximum(corners, 0), size * 2) + np.array([0, 0, last, last])


def whole(frame_size: Size, size: Size, antialias: bool = False) -> View:
    """Returns the view that only resizes the whole frame."""
    return View((0, 0, *frame_size), size, antialias=antialias)


def fit(size: Size, bounds: tuple[int, int]) -> tuple[Size, float]:
    """Returns the largest size within (long side, short side) bounds, and its scale factor."""
    factor = min(bounds[0] / max(size), bounds[1] / min(size))
    return (max(int(size[0] * factor + 0.5), 1), max(int(size[1] * factor + 0.5), 1)), factor
