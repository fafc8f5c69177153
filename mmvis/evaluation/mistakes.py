"""Finds where results go wrong: misses, false tracks, confused classes and switches.

Masks match within a frame and a class, as they do for the count of switches. What is left then
may match across classes, which is a confusion, and the rest is missed or false.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from mmvis.base.groups import Flags, Ints
from mmvis.evaluation.identity import countable, matches, switches
from mmvis.evaluation.overlaps import Overlaps, map_overlaps
from mmvis.evaluation.results import Results
from mmvis.labels.annotations import Video

Kind = Literal["switch", "miss", "false track", "false mask", "confused class"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_ANY = 1  # the one category of all tracks, to overlap them across classes


@dataclass(frozen=True, kw_only=True)
class Mistake:
    """Describes a mistake that lasts over labelled frames in a row, or a whole false track."""

    kind: Kind
    video: str
    frame: int  # in the tracked footage, or as the labelled frame's name has it
    last_frame: int
    frames: int  # that are labelled and have it
    file: str  # of the first
    label: int | str | None = None  # the true object's id
    label_class: str | None = None
    track: int | None = None
    track_class: str | None = None
    earlier_track: int | None = None  # of a switch

    def __str__(self) -> str:
        label, track = f"{self.label_class} {self.label}", f"track {self.track}"
        return {
            "switch": f"{label} passes from track {self.earlier_track} to {track}",
            "miss": f"{label} is missed",
            "confused class": f"{label} is taken for {self.track_class}, as {track}",
        }.get(self.kind, f"{track} ({self.track_class}) matches nothing")


def find_mistakes(results: Results, min_score: float = 0) -> list[Mistake]:
    """Lists the mistakes by video and frame. Tracks under `min_score` are left out."""
    labels = results.annotations
    videos = [
        replace(video, tracks=[replace(track, category_id=_ANY) for track in video.tracks])
        for video in labels.videos
    ]
    records = [
        record._replace(category_id=_ANY if record.category_id in labels.categories else 0)
        for record in results.records
    ]
    merged = replace(labels, videos=videos, categories={_ANY: ""})
    by_id = {video.id: video for video in labels.videos}
    ids, chosen = results.track_ids(), results.tracks_from(min_score)

    def digest(overlaps: Overlaps) -> list[Mistake]:
        found = _of_video(overlaps, results, by_id[overlaps.video], ids, chosen)
        return sorted(found, key=lambda mistake: mistake.frame)

    digests = map_overlaps(digest, replace(results, records=records, annotations=merged), 0)
    return [mistake for found in digests for mistake in found]


def _of_video(
    overlaps: Overlaps, results: Results, video: Video, ids: list[int], chosen: Flags
) -> Iterator[Mistake]:
    """Yields one video's mistakes, among the `chosen` records. `ids` are all records' tracks."""
    records = overlaps.records.tolist()
    truths, found, names = overlaps.truths, overlaps.predictions, results.annotations.categories
    true_classes = np.array([track.category_id for track in video.tracks], int)[truths.tracks]
    classes = np.array([results.records[row].category_id for row in records], int)[found.tracks]

    def mistake(kind: Kind, t: Ints | None, p: Ints | None, earlier: int | None = None) -> Mistake:
        """Describes a mistake in these rows of true masks, of predicted ones, or of both."""
        frames = found.frames[p] if t is None else truths.frames[t]
        return Mistake(
            kind=kind,
            video=video.name,
            frame=numbers[frames[0]],
            last_frame=numbers[frames[-1]],
            frames=len(frames),
            file=video.file_names[frames[0]],
            label=None if t is None else video.tracks[truths.tracks[t[0]]].shown_id,
            label_class=None if t is None else names[true_classes[t[0]]],
            track=None if p is None else ids[records[found.tracks[p[0]]]],
            track_class=None if p is None else names[classes[p[0]]],
            earlier_track=None if earlier is None else ids[records[found.tracks[earlier]]],
        )

    numbers = results.frame_numbers(video)
    missed, false = np.zeros(len(true_classes), bool), np.zeros(len(classes), bool)
    is_real = np.zeros(len(records), bool)
    for category in np.union1d(true_classes, classes):
        among = countable(overlaps, chosen, true_classes == category, classes == category)
        t, p = matches(overlaps, *among)
        missed, false = missed | among[0], false | among[1]
        missed[t], false[p], is_real[found.tracks[p]] = False, False, True
        for before, at in zip(*switches(truths.tracks[t], found.tracks[p]), strict=True):
            yield mistake("switch", t[[at]], p[[at]], p[before])

    t, p = matches(overlaps, missed, false)
    missed[t], false[p], is_real[found.tracks[p]] = False, False, True
    for run in _runs(truths.tracks[t] * len(records) + found.tracks[p], truths.frames[t]):
        yield mistake("confused class", t[run], p[run])
    t = np.flatnonzero(missed)
    for run in _runs(truths.tracks[t], truths.frames[t]):
        yield mistake("miss", t[run], None)
    p = np.flatnonzero(false & is_real[found.tracks])
    for run in _runs(found.tracks[p], found.frames[p]):
        yield mistake("false mask", None, p[run])
    p = np.flatnonzero(false & ~is_real[found.tracks])
    for run in _runs(found.tracks[p], found.frames[p], reach=len(video.file_names)):
        yield mistake("false track", None, p[run])


def _runs(keys: Ints, frames: Ints, reach: int = 1) -> list[Ints]:
    """Groups positions by key, into runs of frames that have no step of more than `reach`."""
    order = np.lexsort((frames, keys))
    breaks = (np.diff(keys[order]) != 0) | (np.diff(frames[order]) > reach)
    return np.split(order, np.flatnonzero(breaks) + 1) if len(order) else []
