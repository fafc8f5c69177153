"""`mmvis track --count`: gives a video's kept detections their identities."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from mmvis.base.errors import VideoFault
from mmvis.base.tables import cell
from mmvis.inference.batch.record import JOINS_HEADER
from mmvis.inference.footage import reading
from mmvis.inference.outputs.detections import KeptFrame, read_detections
from mmvis.inference.outputs.writing import Frames
from mmvis.inference.tracked import TrackedFrame, TrackedObject
from mmvis.masks.rle import Rle
from mmvis.tracking.boxes import Floats
from mmvis.tracking.identities import NOBODY, Join, identify
from mmvis.tracking.pieces import Seen, cut
from mmvis.video.footage import Footage
from mmvis.video.frames import Frame, blank

# The most objects of each label, or under None of all classes together.
Counts = Mapping[int | None, int]


class SecondPass:
    """It holds the pieces, and of each frame only its number and time."""

    def __init__(self, kept: Path, counts: Counts) -> None:
        self.kept, self.numbers, self.times = kept, array("q"), array("d")
        self.detections = 0
        self.pieces, within = cut(self._read())
        self.tracks = np.zeros(len(self.pieces.first), np.int64)  # of each piece: from 1, or 0
        self.joins: list[Join] = []  # whose rivals are tracks too
        for label, count in counts.items():
            self._identify(label, count, within)
        if None not in counts:  # Other classes keep the online tracker's tracks.
            others = ~np.isin(self.pieces.labels, np.array([*counts]))
            order = np.unique(self.pieces.tracks[others], return_inverse=True)[1]
            self.tracks[others] = self.tracks.max(initial=0) + 1 + order

    def _read(self) -> Iterator[Seen]:
        for frame in read_detections(self.kept):
            self.numbers.append(frame.frame)
            self.times.append(np.nan if frame.time is None else frame.time)
            self.detections += len(frame.tracks)
            yield frame.seen()

    def _identify(self, label: int | None, count: int, within: Floats) -> None:
        rows = np.flatnonzero((self.pieces.labels == label) | (label is None))
        if not len(rows):
            return
        identities, joins = identify(self.pieces.select(rows), within, count)
        first = int(self.tracks.max()) + 1
        self.tracks[rows] = np.where(identities == NOBODY, 0, first + identities)
        for margin, piece, previous, rival in joins:
            other = 0 if rival == NOBODY else first + rival
            self.joins.append(Join(margin, int(rows[piece]), int(rows[previous]), other))

    @property
    def left_out(self) -> int:
        """How many detections have no identity."""
        return self.detections - int(self.pieces.lengths[self.tracks > 0].sum())

    def joins_table(self, title: str) -> str:
        rows = [JOINS_HEADER]
        for margin, piece, previous, other in sorted(self.joins):
            at, before = self.pieces.first[piece], self.pieces.last[previous]
            time = "" if np.isnan(self.times[at]) else f"{self.times[at]:.4f}"
            join = f"{self.numbers[at]},{time},{self.tracks[piece]},{self.numbers[before]}"
            rows.append(f"{cell(title)},{join},{other or ''},{margin:.2f}\n")
        return "".join(rows)

    def frames(self, footage: Footage, classes: Sequence[str], with_pixels: bool) -> Frames:
        """The video under its identities. Without pixels it is not decoded, and is black."""
        size, pieces = footage.size[::-1], self.pieces
        names = {track: classes[label] for track, label in self._labels().items()}
        black, current = blank(footage.size), dict[int, int]()
        with closing(footage.frames()) as shots:

            def image(number: int) -> Frame:
                with reading():
                    for shot in shots:
                        if shot.number == number:
                            return shot.load()
                raise VideoFault(f"{footage.path} has lost its frame {number}. Restore it.")

            for at, kept in enumerate(read_detections(self.kept)):
                for piece in range(*pieces.first.searchsorted([at, at + 1])):
                    current[int(pieces.tracks[piece])] = piece
                found = [current.get(track) for track in kept.tracks]
                tracks = [
                    0 if x is None or pieces.last[x] < at else int(self.tracks[x]) for x in found
                ]
                objects = _objects(kept, tracks, names, size)
                pixels = image(kept.frame) if with_pixels else black
                yield TrackedFrame(kept.frame, kept.time, pixels, objects, kept.full)

    def _labels(self) -> dict[int, int]:
        """Of each track: that of most of its frames."""
        votes = defaultdict[int, Counter[int]](Counter)
        columns = self.tracks, self.pieces.labels, self.pieces.lengths
        for track, label, length in zip(*(x.tolist() for x in columns), strict=True):
            votes[track][label] += length
        return {track: labels.most_common(1)[0][0] for track, labels in votes.items()}


def _objects(
    kept: KeptFrame, tracks: Sequence[int], names: Mapping[int, str], size: tuple[int, int]
) -> list[TrackedObject]:
    return [
        TrackedObject(track, names[track], score, box, Rle(size=size, counts=mask))
        for track, score, box, mask in sorted(
            zip(tracks, kept.scores, kept.boxes, kept.masks, strict=True)
        )
        if track
    ]
