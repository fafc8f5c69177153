"""Recognises labelled frames in another file, so that no model is scored on its training frames.

A frame's fingerprint covers its file's own name and its objects' boxes, which converting, merging
and splitting leave as they are. Frames without an object have none.
"""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from mmvis.base.errors import counted, listing
from mmvis.labels.annotations import Annotations, Video

log = logging.getLogger(__name__)

_BYTES = 8


def fingerprints(files: Iterable[Annotations], earlier: bytes = b"") -> bytes:
    """Returns the fingerprints of all the files' frames and the `earlier` ones, each once."""
    found = (
        digest for file in files for video in file.videos for digest in frame_fingerprints(video)
    )
    return b"".join(sorted({*_split(earlier), *found}))


def warn_if_trained_on(annotations: Annotations, trained_on: bytes) -> None:
    """Warns if any of a file's frames has one of the fingerprints `trained_on`."""
    known = set(_split(trained_on))
    counts = [
        (video, len(known.intersection(frame_fingerprints(video)))) for video in annotations.videos
    ]
    if names := [video.name for video, count in counts if count]:
        log.warning(
            "The model was trained on %s of %s (%s), so its scores there are too high. "
            "Score it on videos that no run before it has trained on.",
            counted(sum(count for _, count in counts), "frame"),
            annotations.path,
            listing(names),
        )


def video_fingerprints(annotations: Annotations) -> list[str]:
    """Returns a fingerprint of each video, which also covers its objects' classes and areas."""

    def of(video: Video) -> str:
        classes = annotations.categories
        objects = [(classes[x.category_id], x.crowd, round(x.areas.sum())) for x in video.tracks]
        content = len(video.file_names), sorted(frame_fingerprints(video)), sorted(objects)
        return hashlib.blake2b(ascii(content).encode(), digest_size=_BYTES).hexdigest()

    return sorted(map(of, annotations.videos))


def frame_fingerprints(video: Video) -> Iterator[bytes]:
    """Yields the fingerprint of each of a video's frames that has an object."""
    boxes = defaultdict[int, list[list[int]]](list)
    for track in video.tracks:
        rounded = np.rint(track.visible_boxes).astype(int).tolist()
        for frame, box in zip(track.visible_frames.tolist(), rounded, strict=True):
            boxes[frame].append(box)
    for frame, shown in boxes.items():
        stem = video.file_names[frame].rpartition("/")[2].rpartition(".")[0]
        yield hashlib.blake2b(ascii((stem, sorted(shown))).encode(), digest_size=_BYTES).digest()


def _split(joined: bytes) -> Iterator[bytes]:
    return (joined[start : start + _BYTES] for start in range(0, len(joined), _BYTES))
