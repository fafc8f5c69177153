"""Finds a fixed camera's background, and how far each frame differs from it.

Shapes: T sampled frames of H by W pixels.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvis.drawing.overlay import LUMA
from mmvis.video.frames import Frame

Grey = NDArray[np.uint8]

_THUMBNAIL = 320  # pixels of the long side, at which colours and the camera are judged
_LIGHT_CELLS = 32  # along each side, from which the light is estimated
_UNCOVERED = 0.03  # An animal must leave its place for this share of the frames.
_LEAST_CHANGE = 12  # grey levels. Anything less may be noise.
_TILES, _CHANGED = 12, 0.1  # along each side; the share of a tile's pixels that makes it changed
_BAND = 64  # rows that are sorted at once


class Polarity(StrEnum):
    """Says how the animals differ from their background."""

    DARK = "darker than"
    LIGHT = "lighter than"
    MIXED = "both darker and lighter than"


class Samples:
    """Holds frames from throughout a video, as grey images [T, H, W] under one light.

    Grey is the mix of the colours in which the animals differ most from the background.
    """

    def __init__(self, frames: Sequence[Callable[[], Frame]]) -> None:
        some = frames[:: len(frames) // 16 + 1]
        weights = _telling_colour(np.array([_thumbnail(load()) for load in some]))
        self.images = np.array([cv2.transform(load(), weights) for load in frames], np.uint8)
        self._even_out_light()
        spare = int(_UNCOVERED * len(frames))
        self.low, self.median, self.high = _ranked(self.images, [spare, len(frames) // 2, ~spare])

    def background(self, polarity: Polarity) -> Grey:
        """Returns the picture without such animals. Only the extremes are free of a resting one."""
        return {Polarity.DARK: self.high, Polarity.LIGHT: self.low}.get(polarity, self.median)

    def contrast(self, position: int, polarity: Polarity) -> Grey:
        """Returns how much of the way to black, or to white, each pixel has gone, from 0 to 255.

        Being a share, it is the same for an animal in a dim corner as for one in the light.
        """
        image, background = self.images[position], self.background(polarity)
        if polarity == Polarity.DARK:
            return _darkening(image, background)
        lighter = _darkening(~image, ~background)
        if polarity == Polarity.LIGHT:
            return lighter
        return np.maximum(lighter, _darkening(image, background))

    def has_motion(self) -> bool:
        """Tells whether any part of the picture changes by more than noise does."""
        spans = cv2.blur(cv2.subtract(self.high, self.low), (3, 3))
        return bool(spans.max() > _LEAST_CHANGE + 2 * np.quantile(spans, 0.1))

    def changed_share(self) -> float:
        """Returns the share of the picture's tiles that differ from the median in a usual frame."""
        median, shares = _thumbnail(self.median), []
        for image in self.images:
            changed = cv2.absdiff(_thumbnail(image), median) > _LEAST_CHANGE
            tiles = cv2.resize(changed * 1.0, (_TILES, _TILES), interpolation=cv2.INTER_AREA)
            shares.append((tiles > _CHANGED).mean())
        return float(np.median(shares))

    def _even_out_light(self) -> None:
        """Divides each frame by its light, which is a quadratic that is fitted robustly."""
        cells = (_LIGHT_CELLS, _LIGHT_CELLS)
        coarse = np.array([cv2.resize(x, cells, interpolation=cv2.INTER_AREA) for x in self.images])
        x, y = np.meshgrid(*[np.linspace(-1, 1, _LIGHT_CELLS)] * 2)
        terms = np.stack([x**0, x, y, x * x, x * y, y * y], 2).reshape(-1, 6)
        usual = np.median(coarse, 0).ravel() + 16  # The ratio of two blacks would be only noise.
        for image, levels in zip(self.images, coarse, strict=True):
            ratios = (levels.ravel() + 16.0) / usual
            light = np.full_like(ratios, np.median(ratios))
            for _ in range(4):
                errors = abs(ratios - light)
                lit = errors <= 3 * np.median(errors) + 0.002
                light = terms @ np.linalg.lstsq(terms[lit], ratios[lit])[0]
            if abs(light - 1).max() > 0.02:
                gain = (1 / light.clip(0.2)).reshape(cells).astype(np.float32)
                evened = (image + np.float32(16)) * cv2.resize(gain, image.shape[::-1]) - 15.5
                image[:] = evened.clip(0, 255)


def _thumbnail(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    zoom = min(_THUMBNAIL / max(image.shape), 1)
    size = max(round(image.shape[1] * zoom), 1), max(round(image.shape[0] * zoom), 1)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def _telling_colour(frames: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Returns the weights [1, 4] of B, G, R and 1. They are the luma's, unless it shows little."""
    changes = (frames - np.median(frames, 0)).astype(np.float32).reshape(-1, 3)
    most = changes[abs(changes).sum(1).argpartition(rank := -len(changes) // 1000)[rank:]]
    axis = np.linalg.eigh(most.T @ most).eigenvectors[:, -1].astype(np.float64)
    axis *= np.copysign(1 / abs(axis).sum(), axis @ LUMA)
    if 1.5 * abs(most @ LUMA).mean() >= abs(most @ axis).mean():
        return np.array([[*LUMA, 0]])
    return np.array([[*axis, -255 * axis[axis < 0].sum()]])


def _ranked(images: Grey, ranks: list[int]) -> Grey:
    """Returns each pixel's values of these ranks over time, as [ranks, H, W]."""
    bands = (images[:, top : top + _BAND] for top in range(0, images.shape[1], _BAND))
    return np.concatenate([np.sort(band, 0, kind="stable")[ranks] for band in bands], 1)


def _darkening(image: Grey, background: Grey) -> Grey:
    lost = cv2.subtract(background, image)
    return np.asarray(cv2.divide(lost, np.maximum(background, 96), scale=255), np.uint8)
