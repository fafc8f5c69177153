"""Measures the long axes of many masks, and the gaps between them, from their runs alone."""

import numpy as np
from numpy.typing import NDArray

from mmvis.base.groups import Flags, Floats
from mmvis.masks.volumes import Volume

_TIP = 1.5  # pixels before a mask's end, whose middle is its tip


def long_axes(volume: Volume, pixel_aspect: float) -> NDArray[np.float32]:
    """Describes masks that are not empty, in heights of a pixel and with y downwards.

    Returns:
        [masks, 7]: the angle of the long axis in radians; the mask's length over its width; its
        skewness along the axis, which is positive if it tapers in that direction; and x and y, from
        the centroid, of its tip in that direction and of its tip in the other.
    """
    starts, ends, columns = volume.column_runs()
    firsts = columns.searchsorted(np.arange(len(volume.areas)) * volume.width)
    sizes, areas = np.diff(firsts, append=len(starts)), volume.areas.astype(np.float32)
    n = (ends - starts).astype(np.float32)

    def mean(values: NDArray[np.floating]) -> NDArray[np.floating]:
        return np.add.reduceat(values * n, firsts) / areas

    x = (columns - columns[firsts].repeat(sizes)).astype(np.float32) * np.float32(pixel_aspect)
    y = (starts - columns * volume.height).astype(np.float32) + n / 2
    x, y = x - mean(x).repeat(sizes), y - mean(y).repeat(sizes)
    within = n * n / 12  # the variance of y within a run
    xx, yy, xy = mean(x * x) + np.float32(pixel_aspect**2 / 12), mean(y * y + within), mean(x * y)
    angles, excess = np.arctan2(2 * xy, xx - yy) / 2, np.hypot(2 * xy, xx - yy)
    major, minor = (xx + yy + excess) / 2, np.maximum(xx + yy - excess, 1e-3) / 2

    sines = np.sin(angles).repeat(sizes)
    along = x * np.cos(angles).repeat(sizes) + y * sines
    skewness = mean(along * (along * along + 3 * sines * sines * within)) / major**1.5
    reach, tips = abs(sines) * n / 2, []
    for sign in (1, -1):
        furthest = sign * along + reach
        limits = np.maximum.reduceat(furthest, firsts)
        (near,) = np.nonzero(furthest > (limits - _TIP).repeat(sizes))
        masks = firsts.searchsorted(near, "right") - 1
        # Of each run, this many pixels lie in the tip.
        counts = np.minimum(
            (furthest[near] - limits[masks] + _TIP) / (abs(sines[near]) + 1e-6), n[near]
        )
        middles = y[near] + sign * np.sign(sines[near]) * (n[near] - counts) / 2
        across = middles * np.cos(angles)[masks] - x[near] * sines[near]
        side = np.bincount(masks, across * counts) / np.bincount(masks, counts)
        tip = (sign * limits + 1j * side) * np.exp(1j * angles)
        tips += [tip.real, tip.imag]
    return np.array([angles, np.sqrt(major / minor), skewness, *tips], np.float32).T


def are_within(ours: Volume, theirs: Volume, gaps: Floats, pixel_aspect: float) -> Flags:
    """Tells for each pair of masks whether the gap between their pixels' edges is at most this."""
    (height, width), found = (ours.height, ours.width), np.zeros(len(gaps), bool)
    starts, ends, columns = ours.column_runs()
    runs = np.array([columns // width, columns, starts - columns * height, ends - columns * height])
    runs = runs[:, ends > starts]
    has_pixels = theirs.boundaries[1::2] > theirs.boundaries[0::2]
    their_starts = np.r_[theirs.boundaries[0::2][has_pixels], np.iinfo(np.int64).max]
    their_ends = theirs.boundaries[1::2][has_pixels]
    for away in range(int(gaps.max(initial=0) / pixel_aspect) + 2):
        squares = gaps**2 - (max(away - 1, 0) * pixel_aspect) ** 2
        pairs, columns, tops, bottoms = runs = runs[:, (~found & (squares >= 0))[runs[0]]]
        reach = np.sqrt(np.maximum(squares, 0)).astype(np.int64)[pairs]
        tops, bottoms = np.maximum(tops - reach, 1), np.minimum(bottoms + reach, height - 1)
        for beside in {away, -away}:
            base = (columns + beside) * height
            meets = their_starts[their_ends.searchsorted(base + tops)] <= base + bottoms
            met = pairs[meets]
            found[met[(columns[meets] + beside) // width == met]] = True
    return found
