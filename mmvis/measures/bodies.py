"""Reads what the masks tell of the animals' bodies: their axes, changes and contacts."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmvis.base.groups import Flags, Floats, Ints
from mmvis.base.prefetch import prefetch
from mmvis.masks.bodies import are_within, long_axes
from mmvis.masks.volumes import Volume
from mmvis.structures.video_tracks import VideoTracks

_MASKS_AT_ONCE, _THREADS = 2048, 2


def has_masks(video: VideoTracks) -> bool:
    """Tells whether the video's masks can be read."""
    return video.read_masks is not None and video.info.size is not None


def axes_of(video: VideoTracks, rows: Ints, pixel_aspect: float) -> NDArray[np.float32]:
    """Returns the `long_axes` of the masks in these rows of the video's table."""
    axes = np.empty((len(rows), 7), np.float32)
    return _measured(video, [rows], axes, lambda _, masks: long_axes(masks, pixel_aspect))


def changes_between(video: VideoTracks, earlier: Ints, later: Ints) -> Floats:
    """Returns for each pair of rows the share of both masks' pixels that only one has."""

    def change(_: Ints, ours: Volume, theirs: Volume) -> Floats:
        shared = ours.shared(theirs)
        return 1 - shared / np.maximum(ours.areas + theirs.areas - shared, 1)

    return _measured(video, [earlier, later], np.empty(len(later)), change)


def are_touching(video: VideoTracks, pairs: list[Ints], gaps: Floats, pixel_aspect: float) -> Flags:
    """Tells for each pair of rows whether the gap between their masks is at most this."""

    def touch(some: Ints, ours: Volume, theirs: Volume) -> Flags:
        return are_within(ours, theirs, gaps[some], pixel_aspect)

    return _measured(video, pairs, np.empty(len(gaps), bool), touch)


def _measured(video: VideoTracks, rows: list[Ints], out: Any, measure: Callable[..., Any]) -> Any:
    """Fills `out` by `measure(indices, *volumes)`, reading the store once and from start to end."""
    (width, height), order = video.info.size or (0, 0), rows[0].argsort(kind="stable")

    def work(job: tuple[Ints, list[list[str]]]) -> None:
        some, texts = job
        out[some] = measure(some, *(Volume.decode(x, height, width) for x in texts))

    batches = (order[x : x + _MASKS_AT_ONCE] for x in range(0, len(order), _MASKS_AT_ONCE))
    jobs = ((some, [video.mask_texts(x[some]) for x in rows]) for some in batches)
    for _ in prefetch(work, jobs, _THREADS):
        pass
    return out
