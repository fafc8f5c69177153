"""Tells each animal's head from its tail, by its shape and its motion over the whole track.

A mask's long axis has two ends. Each frame gives evidence for one: the animal moves towards it, or
it is the end that leads in the video's moving animals, which is the wide or the narrow one. The
ends that are chosen have the most evidence, less a cost for each half turn between two frames.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from mmvis.base.groups import Flags, Floats, Ints, Places
from mmvis.measures.bodies import axes_of, has_masks
from mmvis.measures.paths import Paths
from mmvis.structures.video_tracks import VideoTracks

_ROUND = 1.2  # length over width, under which a mask has no axis
_MOTION, _SHAPE = 20, 25  # the evidence of a second: at two lengths a second, and of a sure shape
_HALF_TURN = 10  # its cost
_NEAR_SECONDS, _NEAR_LENGTHS = 0.2, 0.25  # between two frames, within which it costs that much
_WIDE_END_LEADS = 0.3  # the belief that stands until a second of motion has been seen
_ROWS_AT_ONCE = 2**16


class Poses(NamedTuple):
    """Holds each row's heading, of modulus 1, and its ends as seen from its centre, or NaN."""

    headings: Places
    noses: Places
    tails: Places


def find_poses(
    video: VideoTracks, paths: Paths, pixel_aspect: float, velocities: Places | None = None
) -> Poses:
    """Finds the headings, noses and tails. By default, the `velocities` are the paths' own."""
    (found,) = np.nonzero(paths.sources >= 0)
    owners, halves = paths.owners[found], paths.body_lengths[paths.owners] / 2
    velocities = np.nan_to_num(paths.velocities() if velocities is None else velocities)
    if with_masks := has_masks(video):
        measured = axes_of(video, paths.sources[found], pixel_aspect)
        angles, elongations, skewness = measured.T[:3]
        axes, has_axis = np.exp(1j * angles), elongations >= _ROUND
    else:
        angles = np.radians(video.columns["orientation"][paths.sources[found]])
        axes, skewness = np.cos(angles) * pixel_aspect - 1j * np.sin(angles), np.zeros(len(found))
        areas = video.columns["area"][paths.sources[found]] * pixel_aspect
        has_axis = ~np.isnan(angles) & (np.pi * halves[found] ** 2 >= _ROUND * areas)
        axes = np.exp(1j * np.angle(axes))
    has_axis &= (np.bincount(owners, has_axis) > np.bincount(owners) / 2)[owners]

    rows, axes = found[has_axis], axes[has_axis]
    labels = np.array([video.labels_and_scores[x][0] for x in paths.ids.tolist()], np.int64)
    forwards = _leads(paths, rows, axes, skewness[has_axis], velocities[rows], labels)
    headings = np.full(len(paths.places), np.nan, complex)
    headings[rows] = np.where(forwards, axes, -axes)
    # A round animal heads where it goes.
    is_round = np.bincount(paths.owners[rows], minlength=len(paths.ids)) == 0
    (moving,) = np.nonzero(is_round[paths.owners] & (abs(velocities) > 1e-9))
    headings[moving] = velocities[moving] / abs(velocities[moving])
    headings = _held(headings, paths)

    noses, tails = headings * halves, -headings * halves
    if with_masks:
        ahead, behind = (measured[has_axis, x] + 1j * measured[has_axis, x + 1] for x in (3, 5))
        noses[rows], tails[rows] = np.where(forwards, [ahead, behind], [behind, ahead])
    return Poses(headings, noses, tails)


def _leads(
    paths: Paths, rows: Ints, axes: Places, skewness: Floats, velocities: Places, labels: Ints
) -> Flags:
    """Tells for these rows whether the head is at the end that the axis points to."""
    if not len(rows):
        return np.zeros(0, bool)
    owners = paths.owners[rows]
    seconds = min(paths.step / paths.second, 0.2)  # that a row stands for
    speeds = (velocities * axes.conj()).real * paths.second / paths.body_lengths[owners]
    motion = (np.nan_to_num(speeds) / 2).clip(-1, 1)
    classes = labels[owners]
    usual = np.bincount(classes, abs(skewness)) / np.maximum(np.bincount(classes), 1)
    shape = (-skewness / np.maximum(usual, 0.02)[classes]).clip(-1, 1)
    agreeing, seen = (
        np.bincount(classes, x) * seconds for x in (motion * shape, abs(motion * shape))
    )
    trust = (agreeing + _WIDE_END_LEADS / 2) / (seen + 1 / 2)
    evidence = seconds * (_MOTION * motion + _SHAPE * trust[classes] * shape)

    turns = (axes * np.roll(axes, 1).conj()).real
    # The longer ago and the further away the last axis was, the less it tells.
    waits = np.diff(paths.clock[rows], prepend=0) / (_NEAR_SECONDS * paths.second)
    ways = abs(np.diff(paths.places[rows], prepend=0)) / (
        _NEAR_LENGTHS * paths.body_lengths[owners]
    )
    costs = (
        _HALF_TURN * turns**2 / np.fmax(waits, ways).clip(1) * (np.diff(owners, prepend=-1) == 0)
    )
    signs = np.where(turns < 0, -1, 1).cumprod()  # These turn each axis the way of the one before.
    evidence *= signs
    before = _running(evidence, costs)
    after = _running(evidence[::-1], np.roll(costs[::-1], 1))[::-1]
    return (before + after - evidence >= 0) == (signs > 0)


def _running(evidence: Floats, costs: Floats) -> Floats:
    """Returns each row's evidence, plus as much of all that before it as a half turn would cost.

    This is Viterbi's recursion for two states, on the difference between their scores.
    """

    def add(total: float, row: tuple[float, float]) -> float:
        amount, cost = row
        return amount + (cost if total > cost else -cost if total < -cost else total)

    totals = np.zeros(len(evidence) + 1)
    for first in range(0, len(evidence), _ROWS_AT_ONCE):
        some = slice(first, first + _ROWS_AT_ONCE)
        rows = zip(evidence[some].tolist(), costs[some].tolist(), strict=True)
        totals[first : some.stop + 1] = list(accumulate(rows, add, initial=float(totals[first])))
    return totals[1:]


def _held(headings: Places, paths: Paths) -> Places:
    """Gives a row without a heading its track's last one, or else its first."""
    (known,), (blank,) = np.nonzero(~np.isnan(headings)), np.nonzero(np.isnan(headings))
    for shift in (0, -1) if len(known) else ():
        nearest = known[(known.searchsorted(blank) + shift).clip(0, len(known) - 1)]
        is_own = paths.owners[nearest] == paths.owners[blank]
        headings[blank[is_own]] = headings[nearest[is_own]]
    return headings
