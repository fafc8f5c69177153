"""Estimates each track's noise from the track itself, and finds the path above that noise.

The path is the line with few corners that stays within the noise of every centroid. So it runs
straight through a rest, however long, and keeps the corner at the end of a dart. Places are complex
numbers, x + iy. A *stretch* is a run of rows of one track that has no gap.
"""

from typing import Any

import numpy as np

from mmvis.base.groups import Flags, Floats, Ints, Places, batches, quantiles, ranges

# In body lengths: the most noise that is believed of a moving and of a resting animal, and how far
# one may be from its mean place while it stays in place.
_MOST_MOVING, _MOST_RESTING, _IN_PLACE = 0.075, 0.2, 0.3
_OF_DIRECTED = 1 / 3  # the share of that which is left to one whose steps have a direction
_ONWARDS = 2  # Two steps' mean squared sum is this many times their difference if they have one.
_JITTER = 3.5  # standard deviations along an axis
_NEAR_CORNER = 32  # the power by which a centroid counts less, from a corner to a piece's middle
_USUAL_CHANGE = 0.05  # of a mask's area
_LEAST_ROWS = 8  # of an estimate
_ROWS_AT_ONCE = 2**16  # which stay in the processor's cache


def estimate_noise(
    places: Places, clock: Floats, firsts: Ints, owners: Ints, lengths: Floats, window: int
) -> tuple[Floats, Floats]:
    """Estimates how far each centroid strays for no movement of the animal.

    Args:
        firsts: the first row of each stretch.
        owners: the track of each row.
        lengths: the body length of each track.
        window: the rows of about two seconds.

    Returns:
        The noise of each track at rest, and that of each row, which is less while it moves.
    """
    count, most = len(lengths), _MOST_MOVING * lengths
    tracks, _, strays = _strays(places, clock, firsts, owners, 2 * most, window // 5)
    brief = np.minimum(1.5 * quantiles(tracks, strays, 0.5, count), most)
    brief[np.bincount(tracks, ~np.isnan(strays)) < 0.1 * np.bincount(tracks)] = np.nan
    moving = np.fmax(_jitter(places, firsts, owners, lengths), brief)
    is_known = ~np.isnan(moving)  # A glimpse takes the noise of the other tracks.
    moving[~is_known] = np.median(moving[is_known]) if is_known.any() else 0

    tracks, sizes, strays = _strays(places, clock, firsts, owners, _IN_PLACE * lengths, window)
    usual, rare = (quantiles(tracks, np.nan_to_num(strays), x, count) for x in (0.5, 0.95))
    # A rare stray is a flicker if the track is restless anyway, and else the start of a dart.
    resting = np.fmax(moving, np.minimum(rare, (3 * usual).clip(most / 2, _MOST_RESTING * lengths)))
    return resting, np.where(np.isnan(strays), moving[tracks], resting[tracks]).repeat(sizes)


def _jitter(places: Places, firsts: Ints, owners: Ints, lengths: Floats) -> Floats:
    """Estimates the noise that differs from frame to frame, by third differences.

    These cancel a smooth movement. What is left of a movement grows with their lag, and noise does
    not, so an estimate that grows is trusted only up to a lower limit.
    """
    stretches = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(places)))
    estimates = []
    for lag in (1, 2):
        (rows,) = np.nonzero(stretches[: -3 * lag] == stretches[3 * lag :])
        rows = rows[np.bincount(owners[rows])[owners[rows]] >= _LEAST_ROWS]
        rows = rows[:: 1 + len(rows) // (2000 * len(lengths))]
        a, b, c, d = (places[rows + step * lag] for step in range(4))
        quartiles = quantiles(owners[rows], np.abs(d - a + 3 * (b - c)), 0.25, len(lengths))
        estimates.append(_JITTER * quartiles / np.sqrt(20 * -2 * np.log(0.75)))
    near, far = estimates
    steady = np.minimum((near + far) / 2, _MOST_RESTING * lengths)
    return np.where(far < 1.5 * near, steady, np.minimum(near, _MOST_MOVING * lengths))


def _strays(
    places: Places, clock: Floats, firsts: Ints, owners: Ints, reach: Floats, window: int
) -> tuple[Ints, Ints, Floats]:
    """Measures the noise that lasts, as when a mask flickers or a video's key frame changes it.

    Returns the track and the size of each window of rows, and the furthest that the centroid strays
    from a straight line in it. That is NaN unless the animal stays within `reach` of one place.
    """
    window = max(window, _LEAST_ROWS)
    counts = np.maximum(np.diff(firsts, append=len(places)) // window, 1)
    starts = firsts.repeat(counts) + ranges(0 * counts, counts) * window
    sizes, tracks = np.diff(starts, append=len(places)), owners[starts]

    def mean(values: Any) -> Any:
        return (np.add.reduceat(values, starts) / sizes).repeat(sizes)

    times, offsets = clock - mean(clock), places - mean(places)
    strays = offsets - mean(times * offsets) * (times / (mean(times**2) + 1e-30))
    reaches = reach[tracks] * np.where(_are_directed(strays, starts, window), _OF_DIRECTED, 1)
    in_place = (np.maximum.reduceat(abs(offsets), starts) < reaches) & (sizes >= _LEAST_ROWS)
    return tracks, sizes, np.where(in_place, np.maximum.reduceat(abs(strays), starts), np.nan)


def _are_directed(places: Places, starts: Ints, window: int) -> Flags:
    """Tells for each window whether a step tends to go on the way of the one before.

    An animal's steps do so at some length of step, even once its even pace is taken off. Those of
    noise turn back, or go any way.
    """
    sizes = np.diff(starts, append=len(places))
    left = (starts + sizes).repeat(sizes) - np.arange(len(places))  # rows, to the window's end
    found, lag = np.zeros(len(starts), bool), 1
    while lag <= max(window // 6, 1):
        steps = np.roll(places, -lag) - places
        first, second = (x * (left > 2 * lag) for x in (steps, np.roll(steps, -lag)))
        onwards, back = (np.add.reduceat(abs(first + x) ** 2, starts) for x in (second, -second))
        found |= onwards > _ONWARDS * back
        lag *= 2
    return found


def slack_of(areas: Ints, firsts: Ints, window: int) -> Floats:
    """Returns in body lengths how far a passing change of its area may have moved each centroid.

    A mask that loses a share of its area at one end has its centroid moved by half that share.
    """
    rows, sizes = np.arange(len(areas)), np.diff(firsts, append=len(areas))
    starts = np.maximum(rows - window // 2, firsts.repeat(sizes))
    ends = np.minimum(rows + window // 2 + 1, (firsts + sizes).repeat(sizes))
    sums = np.r_[0, areas.cumsum(dtype=np.int64)]
    usual = (sums[ends] - sums[starts]) / (ends - starts)
    return (abs(areas - usual) / np.maximum(usual, 1) - _USUAL_CHANGE).clip(0, 1) / 2


def fit_path(places: Places, clock: Floats, firsts: Ints, noise: Floats, slack: Floats) -> Places:
    """Returns each row's place on the path. Both `noise` and the `slack` beyond it are by row."""
    fitted, ends = np.empty_like(places), np.r_[firsts[1:], len(places)]
    for some in batches(ends - firsts, _ROWS_AT_ONCE):
        rows = slice(first := firsts[some][0], ends[some][-1])
        tolerances = 2 * noise[rows] + slack[rows] + 1e-6  # A corner has its own noise too.
        corners = _corners(places[rows], clock[rows], firsts[some] - first, tolerances)
        weights = ((2 * noise[rows] + 1e-6) / tolerances) ** 2
        is_first = np.isin(corners, firsts[some] - first)
        fitted[rows] = _fit(places[rows], clock[rows], corners, is_first, weights, noise[rows])
    return fitted


def _corners(places: Places, clock: Floats, firsts: Ints, tolerances: Floats) -> Ints:
    """Returns the rows of the corners, by Douglas and Peucker's rule for all stretches at once.

    A row is compared with where the straight piece is at the same time, so stops are corners too.
    """
    starts, ends = firsts, np.r_[firsts[1:], len(places)] - 1
    corners, limits = [starts, ends], tolerances**2
    while (is_long := ends - starts > 1).any():
        starts, ends = starts[is_long], ends[is_long]
        sizes = ends - starts - 1
        rows, heads = ranges(starts + 1, sizes), sizes.cumsum() - sizes
        shares = _shares(clock[rows], clock[starts], clock[ends], sizes)
        away = places[rows] - places[starts].repeat(sizes)
        away -= shares * (places[ends] - places[starts]).repeat(sizes)
        excess = (away.real**2 + away.imag**2) / limits[rows]
        # The middle is preferred, or a regular zigzag would lose one corner in each round.
        scores = excess * (excess > 1) * (0.1 + shares * (1 - shares))
        best = np.maximum.reduceat(scores, heads)
        (hits,) = np.nonzero(scores == np.where(best > 0, best, -1).repeat(sizes))
        cuts = rows[hits[hits.searchsorted(heads[best > 0])]]
        corners.append(cuts)
        starts, ends = np.r_[starts[best > 0], cuts], np.r_[cuts, ends[best > 0]]
    return np.unique(np.concatenate(corners))


def _shares(clock: Floats, starts: Floats, ends: Floats, sizes: Ints) -> Floats:
    """Returns how much of its piece's time has passed at each row."""
    return (clock - starts.repeat(sizes)) / np.where(ends > starts, ends - starts, 1).repeat(sizes)


def _fit(
    places: Places, clock: Floats, corners: Ints, is_first: Flags, weights: Floats, noise: Floats
) -> Places:
    """Places the corners by least squares. A piece that is shorter than the noise is a rest."""
    from scipy.linalg import solveh_banded  # It is slow to import.

    sizes, following = np.diff(corners, append=len(places)), np.r_[corners[1:], corners[-1]]
    shares = _shares(clock, clock[corners], clock[following], sizes)
    pieces = np.arange(len(corners)).repeat(sizes)
    # Even weights would put the corners outside a curve, and make it longer than it is.
    weights = weights * (0.2 + (2 * shares - 1) ** 2)

    def solve(is_rest: Flags) -> Places:
        """Returns the corners' places, of which the two ends of a rest share one."""
        unknowns = np.r_[0, np.cumsum(~is_rest)]
        later = shares * ~is_rest[pieces]
        left, count = unknowns[pieces], unknowns[-1] + 2

        def sums(amounts: Floats, shift: int = 0) -> Any:
            return np.bincount(left + shift, amounts, count)

        a, b = weights * (1 - later), weights * later
        bands = [sums(a * later, 1), sums(a * (1 - later)) + sums(b * later, 1)]
        bands[1][bands[1] == 0] = 1  # The last unknowns have no rows.
        targets = [sums(a * x) + sums(b * x, 1) for x in (places.real, places.imag)]
        x, y = solveh_banded(bands, np.transpose(targets), check_finite=False).T
        return (x + 1j * y)[unknowns]

    ends = solve(np.zeros(len(corners), bool))
    is_rest = (abs(np.diff(ends)) < noise[corners]) & ~np.r_[is_first[1:], True]
    ends = solve(is_rest)
    # Straight pieces overshoot where an animal slows down to turn, so corners are drawn back to the
    # centroids beside them: the sharper the turn, the further.
    moves = np.diff(ends) * ~np.r_[is_first[1:], True]
    ways = moves / np.maximum(abs(moves), 1e-30)
    outwards = (np.roll(ways, 1) - ways) * abs(np.roll(ways, 1) * ways) / 2
    nearest, nearness = pieces + (shares > 0.5), weights * abs(2 * shares - 1) ** _NEAR_CORNER
    errors = ends[pieces] + shares * np.diff(ends)[pieces] - places
    beyond = np.bincount(nearest, nearness * (errors * outwards[nearest].conj()).real)
    ends[:-1] -= outwards * (beyond / np.bincount(nearest, nearness)).clip(0)
    return ends[pieces] + shares * np.diff(ends)[pieces]
