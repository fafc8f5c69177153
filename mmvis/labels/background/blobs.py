"""Finds the rule by which the blobs of a video's frames are a known number of animals."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvis.base.groups import Flags, Ints
from mmvis.labels.background.subtraction import Grey, Polarity, Samples
from mmvis.masks import rle
from mmvis.video.depth import spread

_TRIED = 32  # frames on which the rules are compared
_LEVELS = (0.25, 0.37, 0.5, 0.7)  # of the threshold, as shares of the animals' strongest contrast
_OPENING = 0.35  # of the smallest animal's half width. That cuts off tails, legs and litter.
_MOST_OPENING, _LEAST_AREA = 32, 12  # pixels
_DEBRIS, _SPECK = 0.35, 1 / 40  # of the smallest animal's area, and of the largest one's
_LARGER, _SMALLER = 1.45, 0.5  # times the usual largest and smallest blob: no single animal
_GROWN = 1.25  # times the usual area of a blob of its rank
_NEARLY, _BLUNT = 0.9, 0.75  # of the best merit, and of the best sharpness
_MIXED_WEIGHT = 0.8  # The median is a poorer background than the extremes, so it must do better.


class Rule(NamedTuple):
    """Says which pixels of a frame belong to animals."""

    polarity: Polarity
    threshold: float  # of the contrast
    opening: int = 0  # a radius in pixels. Parts that are thinner than its disc are cut off.


class Blobs:
    """Holds the connected parts of one frame's foreground, from the largest to the smallest."""

    def __init__(self, contrast: Grey, rule: Rule) -> None:
        found = cv2.threshold(cv2.blur(contrast, (3, 3)), rule.threshold, 1, cv2.THRESH_BINARY)[1]
        if rule.opening:
            disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * rule.opening + 1,) * 2)
            found = cv2.morphologyEx(found, cv2.MORPH_OPEN, disc)
        outlines = cv2.findContours(found, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        outlines = [x[:, 0] for x in outlines if len(x) > 6]
        areas = np.array([cv2.contourArea(x) + len(x) / 2 + 1 for x in outlines])
        order = np.argsort(-areas, kind="stable")
        self.outlines, self.areas = [outlines[x] for x in order], areas[order]
        self.height = len(contrast)

    def area(self, rank: int) -> float:
        """Returns the area of the largest blob for 1, and so on, or 0 if there are fewer."""
        return float(self.areas[rank - 1]) if rank <= len(self.areas) else 0.0

    def step(self, image: Grey, count: int) -> float:
        """Returns the mean step of an image's grey levels across the largest blobs' outlines."""
        x, y = np.concatenate(self.outlines[:count]).T
        height, width = image.shape
        columns, rows = (np.add.outer((-2, 2), at) for at in (x, y))
        across = np.subtract(*image[y, columns.clip(0, width - 1)], dtype=float)
        down = np.subtract(*image[rows.clip(0, height - 1), x], dtype=float)
        return float(np.hypot(across, down).mean())

    def half_width(self) -> float:
        """Returns the radius of the largest disc within the largest blob, or 0 if there is none."""
        if not self.outlines:
            return 0.0
        return float(cv2.distanceTransform(self._columns(0)[0], cv2.DIST_L2, 3).max())

    def mask(self, row: int) -> rle.Boundaries:
        """Returns a blob as a mask of the frame, with its holes filled."""
        bitmap, left = self._columns(row)
        return rle.from_bitmap(bitmap > 0) + left * len(bitmap)

    def _columns(self, row: int) -> tuple[NDArray[np.uint8], int]:
        """Draws a blob on the frame's columns that it spans, and returns them and the first."""
        left, _, width, _ = cv2.boundingRect(outline := self.outlines[row])
        bitmap = np.zeros((self.height, width), np.uint8)
        cv2.drawContours(bitmap, [outline], 0, (1,), cv2.FILLED, offset=(-left, 0))
        return bitmap, left


class Census(NamedTuple):
    """Holds the blobs of some frames under one rule, and which of the frames fit the count."""

    rule: Rule
    frames: list[Blobs]
    counts: Ints  # of each frame's blobs that are large enough to be animals
    fitting: dict[int, Flags]  # by the frame's position: which of those blobs are several animals

    def thinned(self, most: int) -> "Census":
        """Returns the census with at most so many fitting frames, which are evenly spread."""
        items = [*self.fitting.items()]
        return self._replace(fitting=dict(items[at] for at in spread(len(items), most)))

    @property
    def usual_count(self) -> int:
        """Returns the commonest number of blobs."""
        return Counter(self.counts.tolist()).most_common(1)[0][0]


class _Trial(NamedTuple):
    """Says how well a rule has done."""

    rule: Rule
    sharpness: float  # of the outlines
    merit: float


def take_census(samples: Samples, count: int) -> Census:
    """Chooses a rule on some of the frames, and applies it to all.

    Of the rules that are nearly the best, it takes the one that keeps the most of each animal.
    """
    tried = range(0, len(samples.images), len(samples.images) // _TRIED or 1)
    trials = list[_Trial]()
    for polarity in Polarity:
        contrasts = [samples.contrast(at, polarity) for at in tried]
        peak = float(np.median([cv2.blur(contrast, (5, 5)).max() for contrast in contrasts]))
        opening = _opening([Blobs(x, Rule(polarity, peak / 2)) for x in contrasts], count)
        for rule in (Rule(polarity, level * peak, opening) for level in _LEVELS):
            census = _counted([Blobs(x, rule) for x in contrasts], rule, count)
            images = samples.images[:: tried.step], samples.background(polarity)
            trials.append(_trial(census, count, *images))
    # Under the wrong polarity, the places where animals have been may fit the count by chance.
    trials = [x for x in trials if x.sharpness >= _BLUNT * max(y.sharpness for y in trials)]
    best = max(trials, key=lambda x: (x.merit, x.sharpness))
    alike = (x for x in trials if x.rule.polarity == best.rule.polarity)
    rule = (
        next(x.rule for x in alike if x.merit >= _NEARLY * best.merit) if best.merit else best.rule
    )
    frames = [Blobs(samples.contrast(at, rule.polarity), rule) for at in range(len(samples.images))]
    return _counted(frames, rule, count)


def _trial(census: Census, count: int, images: Grey, background: Grey) -> _Trial:
    """Judges a rule by the share of the frames that fit, times the sharpness of its outlines.

    An outline is sharp if the frame has an edge there and the background has none. That of a soft
    shadow is not, nor that of a place that an animal has left. Frames with too many blobs count
    against the rule, since such blobs may be in the other frames too.
    """
    seen = zip(census.frames, census.counts.tolist(), images, strict=True)
    gains = [x.step(image, many) - x.step(background, many) for x, many, image in seen if many]
    sharpness = max(float(np.median(gains or [0])), 0)
    share = len(census.fitting) / len(census.frames) * (census.counts <= count).mean() ** 2
    weight = _MIXED_WEIGHT if census.rule.polarity == Polarity.MIXED else 1
    return _Trial(census.rule, sharpness, float(weight * share * sharpness))


def _usual_areas(frames: Sequence[Blobs], count: int) -> tuple[float, float]:
    """Estimates the areas of the smallest and the largest animal, though some of them touch."""
    smallest = np.quantile([blobs.area(count - count // 10) for blobs in frames], 0.8)
    return float(smallest), float(np.median([blobs.area(1) for blobs in frames]))


def _opening(frames: Sequence[Blobs], count: int) -> int:
    """Returns the radius of a disc that fits well inside the smallest animal."""
    smallest, largest = _usual_areas(frames, count)
    width = np.median([blobs.half_width() for blobs in frames])
    return int(min(_OPENING * width * (smallest / (largest or 1)) ** 0.5, _MOST_OPENING))


def _counted(frames: list[Blobs], rule: Rule, count: int) -> Census:
    """Finds the frames whose blobs are the animals, by their number or else by their areas."""
    smallest, largest = _usual_areas(frames, count)
    least = max(_DEBRIS * smallest, _SPECK * largest, _LEAST_AREA)
    areas = [blobs.areas[blobs.areas >= least] for blobs in frames]
    counts, fitting = np.array([len(x) for x in areas]), dict[int, Flags]()
    if (counts > count).sum() > (counts == count).sum() / 2 + 0.05 * len(frames):
        return Census(rule, frames, counts, {})  # Frames that fit may be those in which two touch.
    apart = np.array([x for x in areas if len(x) == count] or [np.full(count, np.inf)])
    usual = np.median(apart, 0)
    most, fewest = _LARGER * usual[0], _SMALLER * usual[-1]
    # Where a blob is missing and none has grown, the missing one may be a reflection or a speck.
    missing = sum(len(x) < count and (x < _GROWN * usual[: len(x)]).all() for x in areas)
    if np.isfinite(most) and missing > max(len(apart), len(areas) / 5):
        return Census(rule, frames, counts, {})
    for at, sizes in enumerate(areas):
        if len(sizes) == count and fewest <= sizes[-1] and sizes[0] <= most:
            fitting[at] = np.zeros(count, bool)
        elif max(count / 2, 2) < len(sizes) < count:
            # Animals that overlap cover less than they would apart.
            animals = np.maximum(np.floor(sizes / np.median(sizes) + 0.55), 1)
            if animals.sum() == count and sizes[-1] >= _SMALLER * np.median(sizes):
                fitting[at] = animals > 1
    return Census(rule, frames, counts, fitting)
