"""Chooses whole videos to hold out, with the same share of each class."""

import numpy as np
from numpy.typing import NDArray

from mmvis.base.groups import Floats

_POOL = 4096  # videos that may swap with each other, so that time is linear in their number
_LEAST_GAIN = 1e-12


def choose_videos(has: NDArray[np.bool_], shares: Floats, count: int, seed: int) -> list[int]:
    """Returns the positions of `count` videos to hold out, among those in no split yet.

    A random choice is improved by swaps, until no swap brings the classes' held-out shares nearer
    to the videos' share. Leaving a class nothing to train on costs more than any share.

    Args:
        has: [videos, classes], which classes each video shows.
        shares: how much of each video is held out already; NaN for the open ones.
    """
    order = np.random.default_rng(seed).permutation(np.flatnonzero(np.isnan(shares)))
    chosen, others = order[:count], order[count:]
    rows, totals = has.astype(np.float64), has.sum(0)
    held = np.nan_to_num(shares) @ rows + rows[chosen].sum(0)
    target = (np.nansum(shares) + count) / len(has)

    def costs(held: Floats) -> Floats:
        gaps = held / np.maximum(totals, 1) - target
        return gaps**2 + len(totals) * ((held == totals) & (totals > 0))

    pools = len(order) // _POOL + 1
    for pool in range(pools):
        inside, outside = chosen[pool::pools], others[pool::pools]  # views
        candidates, improved = rows[outside], len(outside) > 0
        while improved:
            improved = False
            for i, video in enumerate(inside):
                rest = held - rows[video]
                # The cost is a sum over classes, so one product tells whether any swap lowers it.
                rises = costs(rest + 1) - costs(rest)
                if (candidates @ rises).min() < rows[video] @ rises - _LEAST_GAIN:
                    j, improved = costs(rest + candidates).sum(1).argmin(), True
                    held = rest + candidates[j]
                    inside[i], outside[j], candidates[j] = outside[j], video, rows[video]
    return chosen.tolist()
