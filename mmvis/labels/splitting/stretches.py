"""Holds out a stretch of one video. Neighbouring frames look alike, so a gap is left out."""

import numpy as np

from mmvis.labels.splitting.sequences import Sequence
from mmvis.labels.splitting.settings import Split, Splits, SplitSettings

_GAP_SHARE = 0.05  # of a video's labelled frames
_MOST_PLACES = 20  # that are tried for a stretch


def gap_of(sequence: Sequence, settings: SplitSettings) -> int:
    """Returns how many of a sequence's frames are left out beside its held-out stretch."""
    usual = max(round(_GAP_SHARE * len(sequence.names)), 1)
    return usual if settings.gap is None else settings.gap


def choose_stretch(sequence: Sequence, settings: SplitSettings) -> Splits | None:
    """Returns the splits around the stretch that leaves the most classes in both, or None if the
    sequence is too short.

    Seed 0 tries the video's end first, which takes only one gap, and each further seed the stretch
    before.
    """
    classes = [*sequence.shown.values()]
    busy = np.flatnonzero(np.any(classes, axis=0))
    length = max(round(settings.fraction * len(busy)), 1)
    if length >= len(busy):
        return None
    # The bounds lie at frames with an object, and empty frames go with the stretch around them.
    bounds = [0, *busy[1:].tolist(), len(sequence.names)]
    starts = np.linspace(len(busy) - length, 0, min(max(len(busy) // length, 2), _MOST_PLACES))

    def cut(start: int) -> Splits:
        splits = np.zeros(len(sequence.names), np.int8)
        splits[bounds[start] : bounds[start + length]] = Split.VALID
        return around_held(splits, gap_of(sequence, settings))

    def in_both_splits(splits: Splits) -> int:
        return sum({Split.TRAIN, Split.VALID} <= set(splits[shown].tolist()) for shown in classes)

    cuts = [cut(round(start)) for start in np.roll(starts, -(settings.seed % len(starts)))]
    usable = [splits for splits in cuts if (splits[busy] == Split.TRAIN).any()]
    return max(usable, key=in_both_splits, default=None)


def around_held(splits: Splits, gap: int) -> Splits:
    """Returns the splits with every frame placed.

    A new frame between held-out ones is held out. Any other trains, unless it lies within `gap`
    frames of a held-out one.
    """
    frames, placed = np.arange(len(splits)), np.flatnonzero(splits)
    after = placed.searchsorted(frames).clip(max=len(placed) - 1)
    before = (placed.searchsorted(frames, "right") - 1).clip(min=0)
    held = (splits[placed[before]] == Split.VALID) & (splits[placed[after]] == Split.VALID)
    held &= (placed[before] <= frames) & (frames <= placed[after])
    held_frames = np.flatnonzero(held)
    gap = min(gap, len(splits))
    near = held_frames.searchsorted(frames - gap) < held_frames.searchsorted(frames + gap, "right")
    training = (splits == Split.TRAIN) | ~near
    return np.select([held, training], [Split.VALID, Split.TRAIN]).astype(np.int8)
