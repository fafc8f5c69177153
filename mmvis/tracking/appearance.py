"""Learns how a video's objects look, and describes each tracklet and each identity by that."""

from contextlib import closing

import numpy as np

from mmvis.base.groups import Floats, Ints, rows_by
from mmvis.formats.exemplars import Crops, Exemplars
from mmvis.structures.video_tracks import VideoTracks
from mmvis.tracking.costs import Appearance
from mmvis.tracking.crops import Cropper, Frames, hues_of
from mmvis.tracking.reid import WIDTH, Embedding
from mmvis.tracking.tracklets import Poll, Tracklets, cut

_CROPS, _LEAST_CROPS = 16_000, 12  # of a video, and of a tracklet that has as many frames
_MOST_KEPT = 32_000  # crops that are held for training. A video with more is read a second time.
_STRETCH = 250  # frames that are kept or passed over together
_EXEMPLARS, _MOST_EXEMPLARS = 128, 8192  # of an identity, and of all


class Learnt:
    """Cuts a video into tracklets, trains an embedding on crops of them, and applies it.

    Attributes:
        members: each row's position among the `tracklets`.
        appearance: what compares these.
    """

    def __init__(self, video: VideoTracks, frames: Frames, seed: int, poll: Poll) -> None:
        cropper, (wanted, kept) = Cropper(video, frames, poll), _rows_to_crop(*cut(video, poll))
        self._crops, hues = cropper.all_crops(kept), np.full((len(video), 2), np.nan)
        hues[kept] = hues_of(self._crops)
        self.tracklets, self.members = cut(video, poll, hues)
        self._owners = self.members[kept]  # the crops' tracklets
        self._embedding = Embedding(self._crops, self._owners, self.tracklets, seed, poll)

        sums = np.zeros((len(self.tracklets.first), WIDTH + 2))
        scatter = np.zeros((WIDTH + 2, WIDTH + 2))

        def add(rows: Ints, crops: Crops) -> None:
            descriptors = self._describe(crops, self.members[rows])
            np.add.at(sums, self.members[rows], descriptors)
            scatter[:] += descriptors.T @ descriptors

        add(kept, self._crops)
        with closing(cropper.crops(np.setdiff1d(wanted, kept, assume_unique=True))) as others:
            for rows, crops in others:
                add(rows, crops)
        means = sums / np.bincount(self.members[wanted])[:, None]
        within = (scatter - sums.T @ means) / max(len(wanted) - len(means), 1)
        self.appearance = Appearance(self.tracklets, means, within)

    def exemplars(self, tracks: Ints, name: str) -> Exemplars:
        """Picks crops of each track from its longer tracklets. `tracks` are the tracklets'."""
        groups, picks = rows_by(tracks[self._owners]), [np.arange(0)]
        for rows in (rows for track, rows in groups.items() if track):
            lengths = self.tracklets.lengths[self._owners[rows]]
            rows = rows[lengths >= np.quantile(lengths, 0.25)]
            most = min(len(rows), _EXEMPLARS, _MOST_EXEMPLARS // len(groups))
            picks.append(rows[np.arange(most) * len(rows) // most])
        rows = np.concatenate(picks)
        return Exemplars(self._crops[rows], tracks[self._owners[rows]], np.full(len(rows), name))

    def means(self, exemplars: Exemplars) -> tuple[Ints, Floats]:
        """Returns the tracks of any recording's exemplars, and the mean features of each."""
        features = self.appearance.features(self._describe(exemplars.crops))
        groups = rows_by(exemplars.tracks)
        return np.array([*groups]), np.array([features[x].mean(0) for x in groups.values()])

    def _describe(self, crops: Crops, members: Ints | None = None) -> Floats:
        return np.hstack([self._embedding(crops, members), hues_of(crops)])


def _rows_to_crop(tracklets: Tracklets, members: Ints) -> tuple[Ints, Ints]:
    """Picks rows that are spread over every tracklet, and those of them that are to be held."""
    lengths, order = tracklets.lengths, members.argsort(kind="stable")
    places = np.empty(len(members), np.int64)  # of each row within its tracklet
    places[order] = np.arange(len(members)) - (lengths.cumsum() - lengths).repeat(lengths)
    shares = np.maximum(_CROPS / len(members), _LEAST_CROPS / lengths)[members]
    wanted = np.flatnonzero(np.rint((places + 1) * shares) > np.rint(places * shares))
    stretches = np.unique(tracklets.first[members[wanted]] // _STRETCH, return_inverse=True)[1]
    return wanted, wanted[stretches % -(-len(wanted) // _MOST_KEPT) == 0][:_MOST_KEPT]
