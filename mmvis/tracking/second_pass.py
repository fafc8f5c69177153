"""Gives a video's detections a known number of identities, as `mmvis track --count` does."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmvis.base.errors import listing
from mmvis.base.groups import Flags, Ints, rows_by
from mmvis.formats.exemplars import Exemplars
from mmvis.structures.video_info import Join
from mmvis.structures.video_tracks import VideoTracks
from mmvis.tracking.appearance import Learnt
from mmvis.tracking.association import identify, recognise
from mmvis.tracking.crops import Frames
from mmvis.tracking.tracklets import Poll, cut

log = logging.getLogger(__name__)

_LONG_TRACK = 100  # detections

# The most objects of each label, or under None of all classes together.
Counts = Mapping[int | None, int]


class Identities(NamedTuple):
    """Holds the outcome of the second pass."""

    tracks: Ints  # of each row, from 1, or 0 if it fits no identity
    accuracy: float | None  # the share of the counted rows that is expected to be right
    joins: list[Join]  # the doubtful ones
    stakes: list[float]  # how many frames each of them is expected to have spoilt, the most first
    exemplars: list[Exemplars]  # of each count


@dataclass(frozen=True)
class SecondPass:
    """Holds the settings of the second pass.

    Attributes:
        counts: how many identities there may be. Other classes keep the online tracker's tracks.
        with_appearance: whether to learn an embedding, or to go by motion alone.
        known: the identities of an earlier recording, whose numbers are to be used.
    """

    counts: Counts
    with_appearance: bool = True
    known: Exemplars | None = None
    seed: int = 0

    def __call__(
        self, video: VideoTracks, frames: Frames, poll: Poll, arenas: Ints | None = None
    ) -> Identities:
        """Finds the identities of a video's detections, which have the online tracker's tracks.

        `arenas` has each row's arena from 0, or -1 for none. The counts then hold for each arena,
        which has its own range of numbers, whether or not the arenas before it are full.
        """
        arenas = np.zeros(len(video), np.int64) if arenas is None else arenas
        tracks, labels = np.zeros(len(video), np.int64), video.track_labels()
        is_left = (video.columns["area"] > 0) & (arenas >= 0)  # An empty mask gets no identity.
        last = int(self.known.tracks.max(initial=0)) if self.known else 0  # of the numbers in use
        parts = list[Identities]()
        for arena, inside in rows_by(arenas).items():
            last = max(last, arena * sum(self.counts.values()))
            for label in self.counts:
                is_counted = is_left[inside] & ((labels[inside] == label) | (label is None))
                is_left[rows := inside[is_counted]] = False
                if len(rows := rows[~_is_surplus(video.select(rows), self.counts[label])]):
                    parts.append(self._count(video.select(rows), label, last, frames, poll))
                    tracks[rows] = parts[-1].tracks
                    last = max(last, int(parts[-1].tracks.max()))
        others = video.columns["track"][is_left] * (arenas.max(initial=0) + 1) + arenas[is_left]
        tracks[is_left] = last + 1 + np.unique(others, return_inverse=True)[1]

        sizes = [np.count_nonzero(part.tracks) for part in parts]
        accuracies = [part.accuracy or 0 for part in parts]
        accuracy = float(np.average(accuracies, weights=sizes)) if any(sizes) else None
        pairs = [pair for part in parts for pair in zip(part.joins, part.stakes, strict=True)]
        pairs.sort(key=lambda pair: -pair[1])
        joins, stakes = [join for join, _ in pairs], [stake for _, stake in pairs]
        return Identities(tracks, accuracy, joins, stakes, [x for y in parts for x in y.exemplars])

    def _count(
        self, video: VideoTracks, label: int | None, last: int, frames: Frames, poll: Poll
    ) -> Identities:
        """Finds the identities of one count. Those that are new get the numbers after `last`."""
        count, name = self.counts[label], "" if label is None else video.info.classes[label]
        learnt = None
        if self.with_appearance and (count > 1 or self.known):
            learnt = Learnt(video, frames, self.seed, poll)
        tracklets, members = (learnt.tracklets, learnt.members) if learnt else cut(video, poll)
        appearance = learnt.appearance if learnt else None
        identities, accuracy, doubtful = identify(tracklets, appearance, count, self.seed, poll)

        numbers = np.zeros(identities.max() + 1, np.int64)
        if learnt and self.known:
            now, known = learnt.exemplars(identities + 1, name), self.known.of_class(name)
            own, earlier = _known_numbers(learnt, now, known, video.info.title)
            numbers[own - 1] = earlier
        numbers[numbers == 0] = last + 1 + np.arange(np.count_nonzero(numbers == 0))
        numbers = np.append(numbers, 0)  # for NONE

        joins, stakes = [], []
        for later, before, rival, margin, stake in doubtful:
            frame, previous = int(tracklets.first_frames[later]), int(tracklets.last_frames[before])
            track, other = numbers[[identities[later], rival]].tolist()
            joins.append(Join(frame, track, previous, other or None, margin))
            stakes.append(stake)
        exemplars = [learnt.exemplars(numbers[identities], name)] if learnt else []
        return Identities(numbers[identities][members], accuracy, joins, stakes, exemplars)


def _is_surplus(video: VideoTracks, count: int) -> Flags:
    """Flags the rows of long tracks beside which `count` surer ones are seen most of the time.

    Such a track is of a fitting or a reflection. Being unbroken, it would otherwise keep an
    identity from the many short tracklets of a real animal.
    """
    _, tracks, lengths = np.unique(video.columns["track"], return_inverse=True, return_counts=True)
    scores = video.columns["score"]
    # A sure track may begin as a faint duplicate, which must not beat the track that it doubles.
    scores = np.minimum(scores, (np.bincount(tracks, scores) / lengths)[tracks])
    order, is_surplus = np.lexsort((-scores, video.columns["frame"])), lengths < 0
    while len(order := order[~is_surplus[tracks[order]]]):
        frames = video.columns["frame"][order]
        ranks = np.arange(len(order)) - frames.searchsorted(frames)
        is_beaten = 2 * np.bincount(tracks[order], ranks >= count, len(lengths)) > lengths
        if (longest := lengths[is_beaten].max(initial=0)) < _LONG_TRACK:
            break
        is_surplus |= is_beaten & (2 * lengths > longest)  # Without them, shorter ones may stand.
    return is_surplus[tracks]


def _known_numbers(
    learnt: Learnt, now: Exemplars, known: Exemplars, title: str
) -> tuple[Ints, Ints]:
    """Pairs this video's tracks with the earlier recording's, and warns of doubtful pairs."""
    if not len(now.tracks) or not len(known.tracks):
        return np.arange(0), np.arange(0)
    (tracks, means), (numbers, earlier) = learnt.means(now), learnt.means(known)
    rows, columns, is_doubtful = recognise(means, earlier)
    if is_doubtful.any():
        log.warning(
            "In %s, these tracks are not surely the animals that had their numbers under "
            "--identities: %s. Compare the two overlays.",
            *(title, listing(np.sort(numbers[columns[is_doubtful]]).tolist())),
        )
    return tracks[rows], numbers[columns]
