"""Checks every mask of an annotation file, and fills in the boxes and areas that it lacks.

For a large file the outcome is cached as an index, which stands for the check from then on.
"""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import counted
from mmvis.base.logs import progress
from mmvis.formats.youtube_vis.records import Report, refuse
from mmvis.labels.annotations import AnnotationFile, Annotations, Track, Video, parse_annotations
from mmvis.labels.index import load_index, save_index
from mmvis.masks import rle
from mmvis.masks.volumes import Volume

log = logging.getLogger(__name__)

LARGE_FILE_BYTES = 2**24
_AT_ONCE = 2048  # masks of a track. More would take much memory.


def read_checked_annotations(
    path: Path, report: Report = refuse, content: bytes | None = None
) -> Annotations:
    """Reads an annotation file, and checks and measures its masks.

    If `report` returns, a faulty mask counts as empty. Any `content` stands for the file's.
    """
    source = AnnotationFile(path, content)
    annotations = load_index(source) or _check(source, report)
    warn_of_short_tracks(annotations)
    return annotations


def warn_of_short_tracks(annotations: Annotations) -> None:
    """Warns if nearly all tracks of a file's videos last one frame."""
    lengths = [
        len(track.visible_frames)
        for video in annotations.videos
        for track in video.tracks
        if len(video.file_names) > 1 and not track.crowd
    ]
    if lengths.count(1) > max(0.9 * len(lengths), 1):
        log.warning(
            "%s: %d of %d tracks last one frame, so the match head has little to learn from. An "
            "annotation should be one object through a whole video (docs/data.md).",
            annotations.path,
            lengths.count(1),
            len(lengths),
        )


def _check(source: AnnotationFile, report: Report) -> Annotations:
    faults: list[str] = []

    def note(message: str) -> None:
        report(message)
        faults.append(message)

    annotations = parse_annotations(source, note)
    _measure(annotations, note)
    if not faults and annotations.size >= LARGE_FILE_BYTES:
        save_index(annotations, source)
    return annotations


def _measure(annotations: Annotations, report: Report) -> None:
    dropped, tracks = 0, [(video, track) for video in annotations.videos for track in video.tracks]
    for video, track in progress(tracks, "Checking masks", "track"):
        if not _measure_at_once(video, track):
            dropped += _measure_track(annotations, video, track, report)
    if dropped:
        log.warning(
            "%s: dropped %s of under 3 points.", annotations.path, counted(dropped, "polygon part")
        )


def _measure_at_once(video: Video, track: Track) -> bool:
    """Measures a track whose masks are all sound strings of COCO's, and tells whether they are."""
    masks, size = [*track.masks.values()], (video.height, video.width)
    with suppress(ValueError):
        if 0 < len(masks) <= _AT_ONCE and (texts := rle.texts_of(masks, *size)):
            volume = Volume.decode(texts, *size)
            if np.diff(volume.boundaries).all():  # A run of no pixels would widen its box.
                (left, top, right, bottom), boxes = volume.boxes(), np.zeros_like(track.boxes)
                shown = volume.areas > 0
                boxes[shown] = np.transpose([left % video.width, top, right - left, bottom - top])
                np.copyto(track.boxes, boxes, where=np.isnan(track.boxes) | ~shown[:, None])
                np.copyto(track.areas, volume.areas, where=np.isnan(track.areas))
                return True
    return False


def _measure_track(annotations: Annotations, video: Video, track: Track, report: Report) -> int:
    """Returns how many polygon parts are too short to count."""
    dropped = 0
    for row, (frame, mask) in enumerate(track.masks.items()):
        try:
            _measure_mask(video, mask, track.boxes[row], track.areas[row : row + 1])
            dropped += rle.flat_parts(mask)
        except ValueError as error:
            report(annotations.mask_fault(video, track, frame, error))
            track.masks[frame], track.boxes[row], track.areas[row] = rle.NULL, 0, 0
    return dropped


def _measure_mask(
    video: Video, mask: msgspec.Raw, box: NDArray[np.float64], area: NDArray[np.float64]
) -> None:
    """Fills in `box` and `area` where they are NaN."""
    if np.isnan(box[0]) or np.isnan(area[0]):
        boundaries = video.boundaries(mask)
        empty = not rle.area(boundaries)
        if np.isnan(area[0]):
            area[:] = rle.area(boundaries)
        if np.isnan(box[0]):
            box[:] = rle.bounding_box(boundaries, video.height)
    else:
        empty = rle.is_empty(mask, video.height, video.width)
    if empty:
        box[:] = 0
