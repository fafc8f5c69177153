"""Gives every frame its side: by whole videos, or by time where there are too few."""

import logging

import numpy as np

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.labels.annotations import Annotations, Video
from mmvis.labels.splitting.sides import Settings, Side, Sides, held_share
from mmvis.labels.splitting.stretches import around_held, choose_stretch, gap_of
from mmvis.labels.splitting.videos import choose_videos

log = logging.getLogger(__name__)


def place(annotations: Annotations, settings: Settings, earlier: list[Sides] | None) -> list[Sides]:
    """For each video. Frames that have an `earlier` side keep it."""
    videos = annotations.videos
    known = earlier or [_whole(video, Side.NEITHER) for video in videos]
    sides = [_extend(video, then, settings) for video, then in zip(videos, known, strict=True)]
    too_few = len(videos) == 1 or (len(videos) == 2 and round(2 * settings.fraction) == 0)
    if settings.by == "time" or (settings.by is None and too_few):
        sides = _by_time(annotations, sides, settings)
    if not all(placed.any() for placed in sides):
        sides = _by_videos(annotations, sides, settings)
    _check_classes(annotations, sides, settings, kept=earlier is not None)
    _report_stretches(videos, sides)
    return sides


def _whole(video: Video, side: Side) -> Sides:
    return np.full(len(video.file_names), side, np.int8)


def _extend(video: Video, sides: Sides, settings: Settings) -> Sides:
    """Place the frames that have been labelled since the video was split."""
    used = set(sides.tolist()) - {Side.NEITHER}
    if len(used) == 2:
        return around_held(sides, gap_of(video, settings))
    return _whole(video, used.pop()) if used else sides


def _by_time(annotations: Annotations, sides: list[Sides], settings: Settings) -> list[Sides]:
    """Videos that are too short train whole; or, if all are, stay open."""
    videos = annotations.videos
    cuts = [
        placed if placed.any() else choose_stretch(video, settings)
        for video, placed in zip(videos, sides, strict=True)
    ]
    if all(cut is None for cut in cuts):
        if len(videos) > 1 and settings.by is None:
            return sides
        raise MmvisError(
            f"{annotations.path} has too few frames with an object for a held-out stretch, a gap "
            "and frames to train on. Label more frames, or lower --gap or --fraction."
        )
    return [
        _whole(video, Side.TRAINING) if cut is None else cut
        for video, cut in zip(videos, cuts, strict=True)
    ]


def _by_videos(annotations: Annotations, sides: list[Sides], settings: Settings) -> list[Sides]:
    videos = annotations.videos
    if len(videos) == 1:
        raise MmvisError(f"{annotations.path} has only one video. Leave out --by videos.")
    shown = ({track.category_id for track in v.tracks if not track.crowd} for v in videos)
    has = np.array([[category in ids for category in annotations.categories] for ids in shown])
    shares = np.array([held_share(placed) for placed in sides])
    wanted = min(max(round(settings.fraction * len(videos)), 1), len(videos) - 1)
    count = np.clip(round(wanted - np.nansum(shares)), 0, np.isnan(shares).sum())
    held = set(choose_videos(has, shares, int(count), settings.seed))
    return [
        placed if placed.any() else _whole(video, Side.HELD_OUT if at in held else Side.TRAINING)
        for at, (video, placed) in enumerate(zip(videos, sides, strict=True))
    ]


def _check_classes(
    annotations: Annotations, sides: list[Sides], settings: Settings, kept: bool
) -> None:
    shown = {side: set[int]() for side in Side}
    for video, placed in zip(annotations.videos, sides, strict=True):
        for track in video.tracks:
            for side in () if track.crowd else set(placed[track.visible_frames].tolist()):
                shown[side].add(track.category_id)
    labelled = set[int]().union(*shown.values())
    for side, part in ((Side.HELD_OUT, "held-out"), (Side.TRAINING, "training")):
        if not shown[side]:
            cause = "With the earlier split's sides kept, the" if kept else "The"
            raise MmvisError(
                f"{cause} {part} part of {annotations.path} would have no object. Label more "
                f"videos, or split anew with --seed {settings.seed + 1} and another --out."
            )
        lacking = labelled - shown[side]
        if names := [name for id_, name in annotations.categories.items() if id_ in lacking]:
            kind = "picture" if annotations.pictures else "video"
            log.warning(
                "No %s %s shows %s. Label more %ss of those.", part, kind, listing(names), kind
            )


def _report_stretches(videos: list[Video], sides: list[Sides]) -> None:
    cut = [(v, placed) for v, placed in zip(videos, sides, strict=True) if np.ptp(placed)]
    for video, placed in cut:
        first, last = np.flatnonzero(placed == Side.HELD_OUT)[[0, -1]]
        log.info(
            "Held out %s to %s. As a gap, %s in neither part.",
            *(
                video.file_names[first],
                video.file_names[last],
                counted(np.sum(placed == Side.NEITHER), "frame is", "frames are"),
            ),
        )
    if cut:
        log.info("A stretch shows the same scene as training does, so new videos will score lower.")
