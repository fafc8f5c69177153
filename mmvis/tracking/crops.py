"""Cuts objects out of their frames, centred and turned so that their bodies lie alike."""

import cmath
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice, pairwise

import cv2
import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.groups import Floats, Ints
from mmvis.base.prefetch import in_lists, prefetch
from mmvis.formats.exemplars import HEIGHT, WIDTH, Crops
from mmvis.masks import rle
from mmvis.structures.video_tracks import VideoTracks
from mmvis.tracking.tracklets import Poll
from mmvis.video.footage import LazyFrame
from mmvis.video.frames import Frame, frames_that_fit

Frames = Callable[[], Generator[LazyFrame, None, None]]  # reads the footage from its start

_REACH = 2.5, 3.2  # of a crop along and across a usual body, in standard deviations of its pixels
_MEASURED = 512  # masks from which the usual body is taken
_THREADS, _FRAMES_AT_ONCE, _MASKS_AT_ONCE = 3, 8, 128


class Cropper:
    """Crops a video's objects at one scale, so that a larger animal stays larger."""

    def __init__(self, video: VideoTracks, frames: Frames, poll: Poll) -> None:
        self.video, self.frames, self.poll = video, frames, poll
        rows = np.unique(np.linspace(0, len(video) - 1, _MEASURED).astype(int))
        bodies = list[list[float]]()
        for some in in_lists(rows, 16):  # A long video's masks lie in many files.
            poll()
            bodies += [_Body(mask).spreads for mask in video.rles(np.array(some))]
        spreads = np.median(bodies, 0)
        self.steps = 2 * np.maximum(spreads, 1) * _REACH / (WIDTH, HEIGHT)  # in the frame's pixels

    def all_crops(self, rows: Ints) -> Crops:
        """Returns the crops of these rows, which ascend."""
        crops = np.empty((len(rows), HEIGHT, WIDTH, 4), np.uint8)
        for some, found in self.crops(rows):
            crops[rows.searchsorted(some)] = found
        return crops

    def crops(self, rows: Ints) -> Generator[tuple[Ints, Crops], None, None]:
        """Yields these rows, which ascend, a few at a time and with their crops."""
        numbers, starts = np.unique(self.video.columns["frame"][rows], return_index=True)
        spans = dict(zip(numbers.tolist(), pairwise([*starts, len(rows)]), strict=True))

        stored = (
            x for some in in_lists(rows, _MASKS_AT_ONCE) for x in self.video.rles(np.array(some))
        )

        def wanted() -> Iterator[tuple[LazyFrame, Ints, list[rle.Rle]]]:
            while spans:
                self.poll()
                if (frame := next(frames, None)) is None:
                    raise MmvisError(f"Frame {min(spans)} can no longer be read. Restore it.")
                if span := spans.pop(frame.number, None):
                    yield frame, rows[slice(*span)], list(islice(stored, span[1] - span[0]))

        def crop(some: list[tuple[LazyFrame, Ints, list[rle.Rle]]]) -> tuple[Ints, Crops]:
            images = ((frame.load(), masks) for frame, _, masks in some)
            crops = [_Body(x).crop(image, *self.steps) for image, masks in images for x in masks]
            return np.concatenate([own for _, own, _ in some]), np.array(crops)

        assert self.video.info.size
        at_once = min(max(frames_that_fit(self.video.info.size) // 5, 1), _FRAMES_AT_ONCE)
        with closing(self.frames()) as frames:
            yield from prefetch(crop, in_lists(wanted(), at_once), _THREADS)


def hues_of(crops: Crops) -> Floats:
    """Returns [N, 2]: the logarithms of each body's mean blue and red, over its green."""
    sums = np.array([cv2.sumElems(crop) for crop in crops]).reshape(-1, 4)
    colours = np.log(255 * sums[:, :3] / (sums[:, 3:] + 1) + 16)
    return colours[:, ::2] - colours[:, 1:2]


class _Body:
    """Holds a mask within its box, and how it lies. Its axis points to its thinner end."""

    def __init__(self, mask: rle.Rle) -> None:
        boundaries, height = rle.decode(mask), mask["size"][0]
        x, y, w, h = rle.bounding_box(boundaries, height)
        self.box = np.s_[y : y + h, x : x + w]
        self.bitmap = rle.to_bitmap(boundaries - x * height, height, w)[y : y + h].astype(np.uint8)
        m = cv2.moments(self.bitmap)
        self.centre = complex(m["m10"], m["m01"]) / m["m00"]
        total, excess = m["mu20"] + m["mu02"], complex(m["mu20"] - m["mu02"], 2 * m["mu11"])
        self.spreads = [(abs(total + x) / 2 / m["m00"]) ** 0.5 for x in (abs(excess), -abs(excess))]
        axis = cmath.rect(1, cmath.phase(excess) / 2)
        c, s = axis.real, axis.imag
        skew = c**3 * m["mu30"] + 3 * c * s * (c * m["mu21"] + s * m["mu12"]) + s**3 * m["mu03"]
        self.axis = axis if skew >= 0 else -axis

    def crop(self, image: Frame, along: float, across: float) -> Crops:
        """Returns the body's crop, one pixel of which spans so many of the frame's."""
        pixels = cv2.cvtColor(image[self.box], cv2.COLOR_BGR2BGRA)
        pixels = cv2.bitwise_and(pixels, pixels, mask=self.bitmap)
        if (blur := int(min(along, across) / 2) * 2 + 1) > 1:  # Fur would turn into noise.
            pixels = cv2.blur(pixels, (blur, blur), borderType=cv2.BORDER_CONSTANT)
        right, down = self.axis * along, self.axis * 1j * across
        corner = self.centre - (right * (WIDTH - 1) + down * (HEIGHT - 1)) / 2
        matrix = np.array([right, down, corner]).view(float).reshape(3, 2).T
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(pixels, matrix, (WIDTH, HEIGHT), flags=flags), np.uint8)
