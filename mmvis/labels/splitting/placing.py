"""Gives every frame its split: by whole videos, or by time where there are too few."""

import logging

import numpy as np

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.labels.annotations import Annotations
from mmvis.labels.splitting.sequences import Sequence
from mmvis.labels.splitting.settings import Split, Splits, SplitSettings, held_share
from mmvis.labels.splitting.stretches import around_held, choose_stretch, gap_of
from mmvis.labels.splitting.videos import choose_videos

log = logging.getLogger(__name__)


def place(
    annotations: Annotations,
    sequences: list[Sequence],
    settings: SplitSettings,
    known: list[Splits],
) -> list[Splits]:
    """Returns the splits of each video's frames. Those that have a `known` one keep it."""
    splits = []
    for sequence in sequences:
        then = [max(known[at][frame] for at, frame in places) for places in sequence.copies]
        splits.append(_extend(sequence, np.array(then, np.int8), settings))
    kept = any(placed.any() for placed in splits)
    splits = _by_time(annotations, sequences, splits, settings)
    if not all(placed.any() for placed in splits):
        splits = _by_videos(annotations, sequences, splits, settings)
    _check_classes(annotations, sequences, splits, kept)
    _report_stretches(sequences, splits)

    placed = [np.zeros_like(of_video) for of_video in known]
    for sequence, of_sequence in zip(sequences, splits, strict=True):
        for places, split in zip(sequence.copies, of_sequence.tolist(), strict=True):
            for at, frame in places:
                placed[at][frame] = split
    return placed


def _extend(sequence: Sequence, splits: Splits, settings: SplitSettings) -> Splits:
    """Places the frames that have been labelled since the sequence was split."""
    used = set(splits.tolist()) - {Split.NEITHER}
    if len(used) == 2:
        return around_held(splits, gap_of(sequence, settings))
    return np.full_like(splits, used.pop()) if used else splits


def _by_time(
    annotations: Annotations,
    sequences: list[Sequence],
    splits: list[Splits],
    settings: SplitSettings,
) -> list[Splits]:
    """Holds out a stretch of each open sequence, if there are too few to hold out whole ones.

    So it does of pictures that are frames of one video, if they are most of the set.
    """
    count, frames = len(sequences), sum(map(len, splits))
    too_few = count == 1 or (count == 2 and round(2 * settings.fraction) == 0)
    every = settings.by == "time" or (settings.by is None and too_few)
    cuts = list[Splits | None]()
    for sequence, placed in zip(sequences, splits, strict=True):
        most = settings.by is None and sequence.pictures and 2 * len(placed) > frames
        cut = choose_stretch(sequence, settings) if (every or most) and not placed.any() else None
        cuts.append(placed if placed.any() else cut)
    uncut = all(cut is None for cut in cuts)
    if uncut and every and (count == 1 or settings.by):
        raise MmvisError(
            f"{annotations.path} has too few frames with an object for a held-out stretch, a gap "
            "and frames to train on. Label more frames, or lower --gap or --fraction."
        )
    rest = Split.TRAIN if every and not uncut else Split.NEITHER  # for those that are too short
    return [
        np.full_like(x, rest) if cut is None else cut for x, cut in zip(splits, cuts, strict=True)
    ]


def _by_videos(
    annotations: Annotations,
    sequences: list[Sequence],
    splits: list[Splits],
    settings: SplitSettings,
) -> list[Splits]:
    if len(sequences) == 1:
        raise MmvisError(f"{annotations.path} has only one video. Leave out --by videos.")
    has = np.array([[id_ in one.shown for id_ in annotations.categories] for one in sequences])
    shares = np.array([held_share(placed) for placed in splits])
    wanted = min(max(round(settings.fraction * len(sequences)), 1), len(sequences) - 1)
    count = np.clip(round(wanted - np.nansum(shares)), 0, np.isnan(shares).sum())
    held = set(choose_videos(has, shares, int(count), settings.seed))
    return [
        placed if placed.any() else np.full_like(placed, Split.VALID if at in held else Split.TRAIN)
        for at, placed in enumerate(splits)
    ]


def _check_classes(
    annotations: Annotations, sequences: list[Sequence], splits: list[Splits], kept: bool
) -> None:
    shown = {split: set[int]() for split in Split}
    for sequence, placed in zip(sequences, splits, strict=True):
        for category, frames in sequence.shown.items():
            for split in set(placed[frames].tolist()):
                shown[split].add(category)
    labelled = set[int]().union(*shown.values())
    for split, part in ((Split.VALID, "held-out"), (Split.TRAIN, "training")):
        if not shown[split]:
            cause = "With the earlier split kept, the" if kept else "The"
            raise MmvisError(
                f"{cause} {part} part of {annotations.path} would have no object. Label more "
                f"videos, or add {'--fresh' if kept else 'another --seed'}."
            )
        lacking = labelled - shown[split]
        if names := [name for id_, name in annotations.categories.items() if id_ in lacking]:
            kind = "picture" if annotations.pictures else "video"
            log.warning(
                "No %s %s shows %s. Label more %ss of those.", part, kind, listing(names), kind
            )


def _report_stretches(sequences: list[Sequence], splits: list[Splits]) -> None:
    cut = [(x.names, placed) for x, placed in zip(sequences, splits, strict=True) if np.ptp(placed)]
    for names, placed in cut:
        held = np.flatnonzero(placed == Split.VALID)
        if (np.diff(held) > 1).any():
            log.warning(
                "The kept split holds out frames such as %s from between trained ones, so scores "
                "will be too high. To hold out a stretch of time, add --fresh.",
                names[held[0]],
            )
        else:
            log.info(
                "Held out %s to %s. As a gap, %s in neither part.",
                names[held[0]],
                names[held[-1]],
                counted(np.sum(placed == Split.NEITHER), "frame is", "frames are"),
            )
    if cut:
        log.info("A stretch shows the same scene as training does, so new videos will score lower.")
