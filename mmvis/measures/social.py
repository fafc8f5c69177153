"""Measures the animals that share an arena: each pair of them, and all of them together."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmvis.base.groups import Floats, Ints, Places, batches, ranges
from mmvis.measures.bodies import are_touching
from mmvis.measures.paths import Paths
from mmvis.measures.timeline import Cells, Columns, Spans, Timeline, ratio
from mmvis.structures.video_tracks import BOX, VideoTracks

MOST_TOGETHER = 100  # animals in one frame of an arena, whose pairs are measured
LEAST_GAP = 1.0  # pixels; masks that are so near always touch
PARTING_SECONDS = 0.2  # A contact outlasts a parting that is no longer.
APPROACH_SECONDS = 1.0  # before a contact, in which the approach is measured

_ROWS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Pairs(Timeline):
    """Holds some pairs of tracks, with a row for each frame that has both."""

    tracks: Ints  # [pairs, 2], as owners in the paths, the lower first
    rows: Ints  # [2, N], in the paths
    distances: Floats  # [N]
    contacts: Spans


class Nearest(NamedTuple):
    """Holds the nearest neighbour of each row of the paths, and is filled as pairs are measured."""

    owners: Ints  # -1 for none
    distances: Floats

    def update(self, paths: Paths, pairs: Pairs) -> None:
        """Takes the pairs that are nearer than any so far."""
        for ours, theirs in (pairs.rows, pairs.rows[::-1]):
            np.minimum.at(self.distances, ours, pairs.distances)
            (best,) = np.nonzero(self.distances[ours] == pairs.distances)
            self.owners[ours[best]] = paths.owners[theirs[best]]


def find_contacts(
    video: VideoTracks, paths: Paths, arenas: Ints, gap: float, pixel_aspect: float
) -> Ints:
    """Returns [2, contacts]: the rows of the paths whose masks touch, the lower first.

    `arenas` are those of the tracks, and `gap` is in body lengths of the shorter animal.
    """
    (rows,) = np.nonzero(paths.sources >= 0)
    owners = paths.owners[rows]
    reaches = np.fmax(gap * paths.body_lengths, LEAST_GAP)
    x1, y1, x2, y2 = (video.columns[name][paths.sources[rows]] for name in BOX)
    pads = (reaches[owners] + 2).astype(np.float32)  # A mask may stand out of its box.
    # With the frames of all arenas side by side, boxes that overlap in x follow each other.
    span = 2 * (x2.max(initial=0) - x1.min(initial=0) + pads.max(initial=0) / pixel_aspect)
    shifts = (paths.frames[rows] * (arenas.max(initial=0) + 1) + arenas[owners]) * float(span)
    order = (lefts := shifts + x1).argsort()
    counts = lefts[order].searchsorted((shifts + x2 + pads / pixel_aspect)[order], "right")
    counts = np.maximum(counts - np.arange(1, len(rows) + 1), 0)
    near = [np.zeros((2, 0), np.int64)]
    for some in batches(counts, _ROWS_AT_ONCE):
        a = order[some].repeat(counts[some])
        b = order[ranges(np.arange(some.start, some.stop) + 1, counts[some])]
        is_near = np.maximum(y1[a] - y2[b], y1[b] - y2[a]) <= pads[a]
        near.append(rows[np.sort([a[is_near], b[is_near]], 0)])
    pairs = np.hstack(near)
    gaps = reaches[paths.owners[pairs]].min(0)
    return pairs[:, are_touching(video, [*paths.sources[pairs]], gaps, pixel_aspect)]


class _Overlaps(NamedTuple):
    """Holds the spells in which two tracks are both present, ordered by pair and then by time."""

    tracks: Ints  # [2, spells], the lower first
    firsts: Ints  # [2, spells], their first rows in the paths
    sizes: Ints  # in frames
    touching: Ints  # the frames with a contact, if those of all spells are numbered in turn


def _overlaps(paths: Paths, arenas: Ints, contacts: Ints) -> _Overlaps:
    # In a run, the frames follow each other at the stride, so two runs overlap row by row.
    is_even = paths.counted & (np.diff(paths.frames, append=0) == paths.stride)
    (runs,) = np.nonzero(~np.roll(is_even, 1))
    lasts, following = np.flatnonzero(~is_even), np.arange(1, len(runs) + 1)
    # Complex numbers sort by their real part first, so only runs that can meet follow each other.
    lanes = arenas[paths.owners[runs]] * paths.stride + paths.frames[runs] % paths.stride
    begins, ends = (lanes + 1j * paths.frames[x] for x in (runs, lasts))
    order = begins.argsort()
    counts = begins[order].searchsorted(ends[order], "right") - following
    both = np.sort([order.repeat(counts), order[ranges(following, counts)]], 0)
    both = both[:, np.lexsort((paths.frames[runs[both]].max(0), *paths.owners[runs[both[::-1]]]))]
    begun = paths.frames[runs[both]]
    firsts = runs[both] + (begun.max(0) - begun) // paths.stride
    sizes = (lasts[both] - firsts).min(0) + 1

    touching_runs = runs.searchsorted(contacts, "right") - 1
    keys, wanted = (x[0] * len(runs) + x[1] for x in (both, touching_runs))
    spells = (order := keys.argsort())[keys[order].searchsorted(wanted)]
    touching = np.sort((sizes.cumsum() - sizes - firsts[0])[spells] + contacts[0])
    return _Overlaps(paths.owners[firsts], firsts, sizes, touching)


def find_pairs(paths: Paths, arenas: Ints, contacts: Ints) -> Iterator[Pairs]:
    """Yields all pairs of tracks that are ever in one frame of an arena, some at a time."""
    tracks, firsts, sizes, touching = _overlaps(paths, arenas, contacts)
    offsets = np.r_[0, sizes.cumsum()]
    (heads,) = np.nonzero(np.diff(tracks, prepend=-1).any(0))
    heads = np.r_[heads, len(sizes)]
    totals = np.diff(offsets[heads])
    for some in batches(totals, _ROWS_AT_ONCE):
        own = slice(heads[some.start], heads[some.stop])
        rows = np.array([ranges(x, sizes[own]) for x in firsts[:, own]])
        start, stop = offsets[[own.start, own.stop]]
        counted = np.ones(stop - start, bool)
        counted[offsets[1:][own] - start - 1] = False
        owners = np.arange(some.stop - some.start).repeat(totals[some])
        line = Timeline(
            owners, paths.frames[rows[0]], paths.clock[rows[0]], counted, paths.is_timed
        )
        away = paths.places[rows[0]] - paths.places[rows[1]]
        distances = np.sqrt(away.real**2 + away.imag**2)
        marks = touching[slice(*touching.searchsorted([start, stop]))] - start
        spans = _contact_spans(paths, line, rows, marks)
        times = line.owners, line.frames, line.clock, counted, paths.is_timed
        yield Pairs(*times, tracks[:, heads[some]].T, rows, distances, spans)


def _contact_spans(paths: Paths, line: Timeline, rows: Ints, touching: Ints) -> Spans:
    """Makes bouts of the rows that touch. Each lasts until the next frame that shows them apart."""
    starts, ends = touching, touching + line.counted[touching]
    while (unseen := line.counted[ends] & (paths.sources[rows[:, ends]] < 0).any(0)).any():
        ends = ends + unseen
    parting = line.clock[starts[1:]] - line.clock[ends[:-1]]
    goes_on = np.diff(line.stretches.searchsorted(starts, "right")) == 0
    goes_on &= parting <= PARTING_SECONDS * paths.second + 1e-9
    is_first, is_last = np.r_[True, ~goes_on][: len(starts)], np.r_[~goes_on, True][: len(starts)]
    return Spans(starts[is_first].astype(float), ends[is_last].astype(float))


def approachers(paths: Paths, pairs: Pairs) -> Ints:
    """Tells for each contact which of its tracks went further towards the other: 0, 1 or -1."""
    ends = pairs.contacts.starts.astype(np.int64)
    firsts = pairs.stretches[pairs.stretches.searchsorted(ends, "right") - 1]
    starts = np.maximum(ends - max(round(APPROACH_SECONDS * paths.second / paths.step), 1), firsts)
    before, after = (paths.places[pairs.rows[:, x]] for x in (starts, ends))
    towards = np.exp(-1j * np.angle(after[::-1] - after))
    advances = ((after - before) * towards).real
    is_told = (advances.max(0) > 1e-6) & (abs(advances[0] - advances[1]) > 1e-6)
    return np.where(is_told, advances.argmax(0), -1)


def pair_columns(pairs: Pairs, cells: Cells, approached: Ints | None, pixel: float) -> Columns:
    """Returns the columns of per_pair.csv. `approached` is None if there are no masks."""
    contacts = cells.bout_columns("contact", pairs.contacts)
    for side, name in enumerate(("approaches", "other_approaches")):
        contacts[name] = cells.count(pairs.contacts.starts[np.flatnonzero(approached == side)])
    return {
        "measured_time": pairs.seconds(cells.time()),
        "mean_distance": cells.mean(pairs.distances) * pixel,
        "least_distance": cells.extreme(np.fmin, pairs.distances) * pixel,
        **{k: x * np.nan if approached is None else x for k, x in contacts.items()},
    }


@dataclass(frozen=True)
class Crowds(Timeline):
    """Holds the arenas that have animals, with a row for each frame that has any."""

    arenas: Ints  # of each owner
    of_rows: Ints  # the row of each row of the paths
    counts: Ints  # of animals

    @classmethod
    def of(cls, paths: Paths, arenas: Ints) -> "Crowds":
        """Groups the rows of the paths by their track's arena and their frame."""
        used, owners = np.unique(arenas, return_inverse=True)
        frames = paths.frames - paths.frames.min(initial=0)
        keys = owners[paths.owners] * (frames.max(initial=0) + 1) + frames
        _, rows, of_rows, counts = np.unique(keys, True, True, True)
        counted = np.bincount(of_rows, paths.counted) > 0
        times = paths.frames[rows], paths.clock[rows], counted, paths.is_timed
        return cls(owners[paths.owners[rows]], *times, used, of_rows, counts)

    def columns(
        self, paths: Paths, cells: Cells, headings: Places, nearest: Floats, pixel: float
    ) -> Columns:
        """Returns the columns of per_arena.csv."""

        def mean(values: Floats | Places) -> Floats:
            """Averages over the animals of each frame, if two or more have a value."""
            is_known = ~np.isnan(values)
            rows, values = self.of_rows[is_known], values[is_known]
            counts = np.bincount(rows, minlength=len(self.counts))
            sums = np.bincount(rows, values.real, len(counts))
            if np.iscomplexobj(values):
                sums = sums + 1j * np.bincount(rows, values.imag, len(counts))
            return sums * ratio(np.ones(1), counts * (counts > 1))

        spread = mean(np.abs(paths.places - mean(paths.places)[self.of_rows]))
        return {
            "animals": cells.mean(self.counts.astype(float)),
            "spread": cells.mean(spread) * pixel,
            "nearest_distance": cells.mean(mean(nearest)) * pixel,
            "alignment": cells.mean(abs(mean(headings))),
        }
