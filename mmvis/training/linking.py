"""Finds out whether a run's low score is the fault of its tracks rather than of its detections.

The original tracker trusts the match head's unbounded products. On a small set their loss spikes,
and a late spike leaves a head that breaks every track. The plus recipe's tracker is immune.
"""

from collections.abc import Sequence

from mmvis.base.errors import counted
from mmvis.config import PLUS_CONFIG, load_config
from mmvis.config.tracker import AnyTracker, TrackerConfig
from mmvis.evaluation.scores import Scores
from mmvis.tracking.results import LinkedVideo

_LEAST_GAIN = 0.05


def tracker_to_try(tracker: AnyTracker, scores: Scores) -> AnyTracker | None:
    """Returns another tracker to try, if whole tracks score far less than their single masks."""
    original = isinstance(tracker, TrackerConfig) and tracker.similarity == "product"
    suspect = scores.summary["AP"] < scores.identity["DetA"] / 2
    return load_config(PLUS_CONFIG).test_cfg.tracker if original and suspect else None


def broken_tracks(
    tracked: Sequence[LinkedVideo], ap: float, relinked: Sequence[LinkedVideo], other_ap: float
) -> str | None:
    """Returns a warning for the user if the other tracker does much better, and else None."""
    if other_ap < max(2 * ap, ap + _LEAST_GAIN):
        return None
    return (
        f"The detections are better than their tracks. They break into {_lengths(tracked)}, with "
        f"an AP of {ap:.3f}. The plus recipe's tracker links them into {_lengths(relinked)}, with "
        f"an AP of {other_ap:.3f}. So the match head has not converged, as can happen on a small "
        f"set. Train with {PLUS_CONFIG}, or test these weights with that config."
    )


def _lengths(tracked: Sequence[LinkedVideo]) -> str:
    seen = [
        (video.id, x) for video, frames in tracked for frame in frames for x in frame.track_ids()
    ]
    tracks = len(set(seen))
    return f"{counted(tracks, 'track')} of {len(seen) / max(tracks, 1):.1f} frames on average"
