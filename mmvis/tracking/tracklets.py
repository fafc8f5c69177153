"""Cuts a video's tracks into tracklets, each of which surely shows one object.

A needless cut costs little, as tracklets are joined again. A swap within one stays for good.
Distances are measured in sizes, and an object's size is the root of its area.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmvis.base.groups import Flags, Floats, Ints
from mmvis.structures.video_tracks import VideoTracks
from mmvis.tracking.headings import Points, end_headings

Poll = Callable[[], None]  # raises if the work is to stop

NONE = -1

# If the area's logarithm changes by more than this in a frame, and a track ends or begins within
# so many sizes, masks have merged or parted. If none does, the object is hiding or coming out.
_MOST_GROWTH, _REACH = 0.3, 3.0
_MOST_TINT = 0.04  # of the hue in a frame. More, and the mask has slid onto another body.
_LONGEST_STEP = 1.5  # from where the object was heading
_NEAR = 1.0  # A track that begins or ends this near may be of the same body.
# A body that passes under a bar has two masks for up to so many frames, as one track hands it over
# to the next. Only if that overlap is cut off can the rest of both tracks have one identity.
_HANDOVER = 10
_LEAD = 2.0  # A rival must be this many times as far away.
# The footage jumps where most objects turn up this many times as far off as they do in three
# frames of four, and at least so many sizes.
_SUDDEN, _LEAST_JUMP = 4.0, 0.7
# They must also be this share of their spacing away. A startled shoal darts, but by less.
_SCRAMBLED = 1 / 3
_LONGEST_GAP = 2.5  # between two frames of a tracklet, in usual intervals
_ROWS_AT_ONCE = 2**17


class Tracklets(NamedTuple):
    """Holds a video's tracklets in the order in which they begin.

    Time is counted in the usual intervals between two tracked frames.
    """

    tracks: Ints  # of the online tracker
    lengths: Ints  # in frames
    scores: Floats  # summed over the frames
    areas: Floats  # the geometric mean
    first: Floats  # the time of the first frame
    last: Floats
    first_frames: Ints  # the number of the first frame
    last_frames: Ints
    shots: Ints  # how often the footage has jumped before
    starts: Points
    ends: Points
    start_speeds: Points
    end_speeds: Points
    start_headings: Points  # as `end_headings` gives them
    end_headings: Points

    def select(self, rows: Ints | Flags) -> "Tracklets":
        """Returns some of the tracklets."""
        return Tracklets._make(column[rows] for column in self)


def cut(video: VideoTracks, poll: Poll, hues: Floats | None = None) -> tuple[Tracklets, Ints]:
    """Cuts tracks, none of whose masks is empty, and returns also each row's tracklet.

    `hues` [rows, 2] are NaN where they are not known.
    """
    assert video.frames is not None
    columns = video.columns
    steps, tracks = video.frames.searchsorted(columns["frame"]), columns["track"]
    centres, areas = columns["centroid_x"] + 1j * columns["centroid_y"], columns["area"]
    times, order = _clock(video)[steps], tracks.argsort(kind="stable")
    is_linked = (np.diff(tracks[order]) == 0) & (np.diff(steps[order]) == 1)
    before, after = order[:-1][is_linked], order[1:][is_linked]  # the two rows of each link

    # An object is expected to repeat its last step, and to have made its next one before.
    headings, origins = centres.copy(), centres.copy()
    headings[after] += centres[after] - centres[before]
    origins[before] -= centres[after] - centres[before]
    guesses = (centres, centres), (headings, centres), (centres, origins)
    misses = [_nearest(x, steps + 1, y, steps, poll)[0][:, 0] for x, y in guesses]
    spacings, sizes = _nearest(centres, steps, centres, steps, poll)[0][:, 1], np.sqrt(areas)
    shots = _shots(steps, np.min(misses, 0) / sizes, spacings / sizes)
    is_steady = (abs(np.log(areas[after] / areas[before])) < _MOST_GROWTH) & _are_inner(is_linked)
    is_sure = _are_sure(before, after, steps, centres, headings, sizes, is_steady, poll)
    is_sure &= (shots[before] == shots[after]) & (times[after] - times[before] < _LONGEST_GAP)
    if hues is not None:
        is_sure &= ~(abs(hues[after] - hues[before]) > _MOST_TINT).any(1)

    begins = np.ones(len(steps), bool)
    begins[after[is_sure]] = False
    heads = np.flatnonzero(begins[order])  # as positions in `order`, where a tracklet lies together
    lengths = np.diff(heads, append=len(order))
    first, last, some = order[heads], order[heads + lengths - 1], np.minimum(lengths - 1, 3)

    def speeds(start: Ints, end: Ints) -> Points:
        return (centres[end] - centres[start]) / np.maximum(times[end] - times[start], 1)

    bodies = centres[order], columns["orientation"][order], sizes[order]
    headings_at_ends = end_headings(*bodies, heads, lengths)
    tracklets = Tracklets(
        tracks=tracks[first],
        lengths=lengths,
        scores=np.add.reduceat(columns["score"][order].astype(float), heads),
        areas=np.exp(np.add.reduceat(np.log(areas[order]), heads) / lengths),
        first=times[first],
        last=times[last],
        first_frames=columns["frame"][first],
        last_frames=columns["frame"][last],
        shots=shots[first],
        starts=centres[first],
        ends=centres[last],
        start_speeds=speeds(first, order[heads + some]),
        end_speeds=speeds(order[heads + lengths - 1 - some], last),
        start_headings=headings_at_ends[0],
        end_headings=headings_at_ends[1],
    )
    members = np.empty(len(order), np.int64)
    members[order] = (begins.cumsum() - 1)[first].repeat(lengths)
    return tracklets.select(first.argsort()), members


def _clock(video: VideoTracks) -> Floats:
    """Returns each tracked frame's time, in usual intervals. Without times, its number serves."""
    assert video.frames is not None and video.times is not None
    gaps = np.diff(video.times if (np.diff(video.times) > 0).all() else video.frames)
    return np.append(0, (gaps / np.median(gaps)).cumsum()) if len(gaps) else np.zeros(1)


def _shots(steps: Ints, misses: Floats, spacings: Floats) -> Ints:
    """Counts for each row how often the footage has jumped, as it does where a stretch is missing.

    Some animal may then lie where another was, by chance, so no link across a jump is believed.
    `misses` say how far each row lies from any object of the frame before, and `spacings` from any
    other of its own frame.
    """
    _, starts, counts = np.unique(steps, return_index=True, return_counts=True)
    middles = starts + (counts - 1) // 2
    typical, spacing = (x[np.lexsort((x, steps))][middles] for x in (misses, spacings))
    known = np.isfinite(typical) & (np.minimum(counts, np.roll(counts, 1)) > 1)
    usual = np.quantile(typical[known], 0.75) if known.any() else 0
    least = np.maximum(_SCRAMBLED * spacing, max(_SUDDEN * usual, _LEAST_JUMP))
    return (known & (typical > least)).cumsum().repeat(counts)


def _are_inner(is_linked: Flags) -> Flags:
    """Tells which links lie far from both ends of their unbroken stretch of a track."""
    links, breaks = np.flatnonzero(is_linked), np.flatnonzero(~np.pad(is_linked, 1)) - 1
    following = breaks.searchsorted(links)
    return np.minimum(links - breaks[following - 1], breaks[following] - links) > _HANDOVER


def _are_sure(
    before: Ints,
    after: Ints,
    steps: Ints,
    centres: Points,
    headings: Points,
    sizes: Floats,
    is_steady: Flags,
    poll: Poll,
) -> Flags:
    """Tells which links from a row to one in the next frame are beyond doubt."""
    rival, stray = np.full((2, len(before)), np.inf)
    own, sizes = abs(centres[after] - headings[before]), sizes[before]
    is_short, is_contested = own < _LONGEST_STEP * sizes, np.zeros(len(before), bool)
    # The later row looks back at where objects were heading, and the earlier one looks ahead.
    for places, linked, wanted, shift in (
        (headings, before, centres[after], 1),
        (centres, after, headings[before], 0),
    ):
        apart, rows = _nearest(places, steps + shift, wanted, steps[after], poll)
        rival = np.minimum(rival, np.where(rows[:, 0] == linked, apart[:, 1], apart[:, 0]))
        # A swap spoils two links. If one is too long, the other may yet look perfect.
        is_contested |= np.isin(linked, rows[~is_short, 0])
        loose = np.delete(places, linked), np.delete(steps, linked) + shift
        stray = np.minimum(stray, _nearest(*loose, wanted, steps[after], poll)[0][:, 0])
    is_alone = stray > sizes * np.where(is_steady, _NEAR, _REACH)
    return is_alone & is_short & ~is_contested & (_LEAD * own < rival)


def _nearest(
    points: Points, steps: Ints, wanted: Points, at: Ints, poll: Poll
) -> tuple[Floats, Ints]:
    """Finds for each wanted place the two nearest points of its step, as distances and rows.

    `steps` must ascend. A distance is infinite where the step has too few points.
    """
    from scipy.spatial import KDTree

    apart, rows = np.empty((len(at), 2)), np.empty((len(at), 2), np.int64)
    order, far = at.argsort(kind="stable"), 1e6  # Steps lie farther apart than any two pixels.
    for start in range(0, len(at), _ROWS_AT_ONCE):
        poll()
        some = order[start : start + _ROWS_AT_ONCE]
        near = slice(*steps.searchsorted([at[some[0]], at[some[-1]] + 1]))
        tree = KDTree(np.column_stack([points[near].real, points[near].imag, far * steps[near]]))
        places = np.column_stack([wanted[some].real, wanted[some].imag, far * at[some]])
        apart[some], found = tree.query(places, 2, distance_upper_bound=far / 2)
        rows[some] = found + near.start
    return apart, rows
