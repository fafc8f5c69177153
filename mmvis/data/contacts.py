"""Pastes copies of objects against others, so that a model learns to part those that touch.

Labels from clicks or from the background seldom show a contact, as it is hard to outline.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mmvis.config.schema import TrainSplitConfig
from mmvis.data.batch import Pair
from mmvis.data.crowds import CROWD
from mmvis.data.samples import Sample
from mmvis.data.videos import TrainingVideo
from mmvis.data.views import View
from mmvis.masks import rle
from mmvis.video.frames import Frame, FrameError, Size

Bitmap = NDArray[np.bool_]
Place = tuple[int, int]  # of a patch's top left corner, as (x, y)

_ANOTHER, _MOST_PASTED = 0.5, 3  # the chance of one more copy in a sample, and their limit
_MOST_OVERLAP = 0.6  # of the smaller object
_PARALLEL = 0.4  # the share of the copies that lie along their neighbour, as fish that school do
_LEAST_INSIDE = 0.8  # of a copy, in the image
_WOBBLE = 15.0  # degrees
_BENT, _MOST_BEND = 0.3, 150.0  # the share of the slender copies that curl, and by how many degrees
_SLENDER = 2.5  # a length over a width
_MARGIN = 2  # pixels around a copy


class _Patch(NamedTuple):
    """Holds an object that is cut out, with a margin of its surroundings."""

    pixels: Frame
    mask: NDArray[np.uint8]  # from 0 to 255

    def warped(self, degrees: float, zoom: float) -> "_Patch":
        """Returns the patch turned counter-clockwise and scaled, and trimmed to its object."""
        matrix = cv2.getRotationMatrix2D((0, 0), degrees, zoom)
        points = matrix[:, :2] @ cv2.findNonZero(self.mask).reshape(-1, 2).T
        matrix[:, 2] = _MARGIN - (least := points.min(1))
        size = (points.max(1) - least + 2 * _MARGIN + 1.5).astype(int).tolist()
        pixels = cv2.warpAffine(self.pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        mask = cv2.warpAffine(self.mask, matrix, size)
        return _Patch(np.asarray(pixels, np.uint8), np.asarray(mask, np.uint8))

    def bent(self, degrees: float) -> "_Patch":
        """Returns the patch with its long axis bent into an arc, unless the object is stout."""
        centre, axes, turn = cv2.minAreaRect(cv2.findNonZero(self.mask))
        if (length := max(axes)) <= _SLENDER * (min(axes) + 1):
            return self
        along = np.exp(1j * np.radians(turn + 90 * (axes[1] > axes[0]) + 180 * (degrees < 0)))
        radius = length / np.radians(max(abs(degrees), 1))
        steps = np.arange(-(reach := 0.6 * length + _MARGIN), reach)
        spokes = radius - steps[:, None] + 1j * steps  # from the centre of the arc to each pixel
        source = complex(*centre) + along * (
            radius * np.angle(spokes) + 1j * (radius - abs(spokes))
        )
        maps = source.real.astype(np.float32), source.imag.astype(np.float32)
        pixels = cv2.remap(self.pixels, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        mask = cv2.remap(self.mask, *maps, cv2.INTER_LINEAR)
        return _Patch(np.asarray(pixels, np.uint8), np.asarray(mask, np.uint8))

    def mask_at(self, place: Place, shape: tuple[int, ...]) -> Bitmap:
        """Returns the object's mask in an image of this shape."""
        mask, (there, here) = np.zeros(shape[:2], bool), self.slices(place, shape)
        mask[there] = self.mask[here] > 127
        return mask

    def slices(self, place: Place, shape: tuple[int, ...]) -> tuple[tuple[slice, ...], ...]:
        """Returns the common part of an image and the patch, as slices of each."""
        there, here = [], []
        for start, side, room in zip(place[::-1], self.mask.shape, shape, strict=False):
            first = max(start, 0)
            last = max(min(start + side, room), first)
            there.append(slice(first, last))
            here.append(slice(first - start, last - start))
        return tuple(there), tuple(here)


class Contacts:
    """Adds to a share of the pairs some copies of objects, each against one of its own class.

    A copy comes from the same folder of frames, and so has the right size and light. Under a camera
    that looks down it may face any way and curl, and the hidden parts of both stay in the masks.
    """

    def __init__(
        self,
        sources: Sequence[TrainingVideo],
        split: TrainSplitConfig,
        read: Callable[[Path, Size], Frame],
    ) -> None:
        self.share, self.overhead, self.read = split.contacts, split.overhead, read
        self.folders = {x.number: PurePosixPath(x.video.file_names[0]).parent for x in sources}
        self.donors = defaultdict[object, list[tuple[TrainingVideo, int]]](list)
        for source in sources:
            corners, sides = np.hsplit(source.visible.boxes, 2)
            size = source.video.width, source.video.height
            is_whole = ((corners > 0) & (sides > 1) & (corners + sides < size)).all(1)
            for row in np.flatnonzero(is_whole).tolist():
                label = source.labels[source.visible.tracks[row]]
                self.donors[self.folders[source.number], label].append((source, row))

    def __call__(self, pair: Pair, sample: Sample, rng: Generator) -> Sample:
        """Returns the pair's `sample`, perhaps with copies in both of its frames."""
        for chance in (self.share, *[_ANOTHER] * (_MOST_PASTED - 1)):
            areas = np.array([*map(np.count_nonzero, sample.masks)])
            weights = np.sqrt(areas) * (sample.labels != CROWD)  # Slivers are poor neighbours.
            if not weights.any() or rng.random() >= chance:
                break
            host = int(rng.choice(len(areas), p=weights / weights.sum()))
            if donors := self.donors.get((self.folders[pair.video], sample.labels[host])):
                with suppress(FrameError):  # It is reported when it is drawn as a key frame.
                    patch = self._cut_out(*donors[rng.integers(len(donors))], pair.view, rng)
                    if patch.mask.any():
                        sample = self._paste(sample, host, patch, pair.view, rng)
        return sample

    def _cut_out(self, source: TrainingVideo, row: int, view: View, rng: Generator) -> _Patch:
        """Returns an object at the view's scale and in its tint, mirrored or not."""
        track, frame = int(source.visible.tracks[row]), int(source.visible.frames[row])
        path, size, *_ = source.frame(frame, view)
        x, y, w, h = source.visible.boxes[row].astype(int).tolist()
        zoom = view.size[0] / view.extent[0]
        margin = int(_MARGIN / zoom) + 1
        left, top = max(x - margin, 0), max(y - margin, 0)
        sides = min(x + w + margin, size[0]) - left, min(y + h + margin, size[1]) - top
        scaled = max(round(sides[0] * zoom), 1), max(round(sides[1] * zoom), 1)
        own = View((left, top, *sides), scaled, bool(rng.random() < 0.5), tint=view.tint)
        boundaries = (source.masks(frame)[track] - left * size[1]).clip(0, sides[0] * size[1])
        bitmap = rle.to_bitmap(boundaries, size[1], sides[0])[top : top + sides[1]]
        mask = own.of_window()._replace(tint=None).pixels(bitmap * np.uint8(255))
        return _Patch(own.pixels(self.read(path, size)), mask)

    def _paste(
        self, sample: Sample, host: int, patch: _Patch, view: View, rng: Generator
    ) -> Sample:
        """Lays the patch against one of the sample's objects, in both frames."""
        if self.overhead and rng.random() < _BENT:  # Few frames catch a fish in a sharp turn.
            patch = patch.bent(rng.uniform(-_MOST_BEND, _MOST_BEND))
        neighbour, degrees = sample.masks[host], rng.normal(0, _WOBBLE)
        if self.overhead and rng.random() < _PARALLEL:
            degrees += _axis(neighbour.view(np.uint8)) - _axis(patch.mask) + 180 * rng.integers(2)
        elif self.overhead:
            degrees = rng.uniform(0, 360)
        turned = patch.warped(degrees, zoom := rng.uniform(0.9, 1.1))
        if (place := _against(turned, sample.masks, host, rng)) is None:
            return sample
        mask = turned.mask_at(place, neighbour.shape)
        if mask.sum() <= _LEAST_INSIDE * (turned.mask > 127).sum():
            return sample

        is_clear = self.overhead and rng.random() < 0.5
        above = neighbour if self.overhead and not is_clear and rng.random() < 0.5 else None
        masks, boxes = sample.masks, sample.boxes
        if not self.overhead:
            masks, boxes = masks & ~mask, boxes.copy()
            for row in np.flatnonzero(sample.masks[:, mask].any(1) & masks.any((1, 2))):
                boxes[row] = _box(masks[row])

        other, others, match = sample.reference_image, sample.reference_boxes, -1
        if (row := sample.matches[host]) >= 0:  # The copy keeps to its neighbour, and turns a bit.
            again = patch.warped(degrees + rng.normal(0, _WOBBLE), zoom)
            move = (others[row] - sample.boxes[host]).reshape(2, 2).mean(0)
            x, y = (place + move + rng.normal(0, 0.1, 2) * again.mask.shape[::-1]).astype(int)
            if (shown := again.mask_at((x, y), other.shape)).any():
                other, match = _blended(other, again, (x, y), is_clear, None), len(others)
                others = np.vstack([others, _box(shown)])
        return Sample(
            image=_blended(sample.image, turned, place, is_clear, above),
            boxes=np.vstack([boxes, _box(mask)]),
            labels=np.append(sample.labels, sample.labels[host]),
            masks=np.concatenate([masks, mask[None]]),
            matches=np.append(sample.matches, match),
            reference_image=other,
            reference_boxes=others,
        )


def _axis(mask: NDArray[np.uint8]) -> float:
    """Returns the direction of a mask's long axis, in degrees counter-clockwise."""
    moments = cv2.moments(mask, binaryImage=True)
    return -np.degrees(np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"])) / 2


def _box(mask: Bitmap) -> NDArray[np.float64]:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.array([x, y, x + width, y + height], np.float64)


def _against(patch: _Patch, masks: Bitmap, host: int, rng: Generator) -> Place | None:
    """Lays a random point of the patch on one of the host, and draws back until little overlaps."""
    own = patch.mask > 127
    if (points := cv2.findNonZero(own.view(np.uint8))) is None:
        return None
    theirs = cv2.findNonZero(masks[host].view(np.uint8))
    start = theirs[rng.integers(len(theirs))].ravel() - points[rng.integers(len(points))].ravel()
    areas = np.array([*map(np.count_nonzero, masks)])
    allowed = _MOST_OVERLAP * rng.random() ** 1.5 * np.minimum(areas, len(points))
    turn, step = rng.uniform(0, 2 * np.pi), max(len(points) ** 0.5 / 12, 1)
    # The host comes first, as it is the likeliest to be in the way.
    limits = [(masks[host], allowed[host]), *zip(masks, allowed, strict=True)]
    (x, y), across, down = start.tolist(), float(np.cos(turn)), float(np.sin(turn))
    for distance in (np.arange(40) * step).tolist():
        place = int(x + distance * across), int(y + distance * down)
        there, here = patch.slices(place, masks.shape[1:])
        if all(np.count_nonzero(mask[there] & own[here]) <= most for mask, most in limits):
            return place
    return None


def _blended(
    image: Frame, patch: _Patch, place: Place, is_clear: bool, above: Bitmap | None
) -> Frame:
    """Returns the image with the patch in it, but for where another object lies `above` it.

    A *clear* object leaves no seam on another, as in back light: the stronger pixel wins.
    """
    image, (there, here) = image.copy(), patch.slices(place, image.shape)
    pixels, alpha = patch.pixels[here], patch.mask
    if is_clear:
        is_dark = cv2.mean(patch.pixels, patch.mask)[1] < cv2.mean(patch.pixels, ~patch.mask)[1]
        pixels = (np.minimum if is_dark else np.maximum)(pixels, image[there])
        alpha = np.asarray(cv2.dilate(alpha, np.ones((3, 3), np.uint8)), np.uint8)
    weights = cv2.GaussianBlur(alpha, (3, 3), 0.6)[here] / np.float32(255)
    if above is not None:
        weights[above[there]] = 0
    image[there] = cv2.blendLinear(pixels, image[there], weights, 1 - weights)
    return image
