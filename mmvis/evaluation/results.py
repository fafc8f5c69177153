"""Reads YouTube-VIS results files and checks them against the annotations."""

import logging
import math
from pathlib import Path

import msgspec

from mmvis.data.annotations import Annotations, VideoId, video_key
from mmvis.errors import MmvisError, listing
from mmvis.files import parse_json, read_utf8

log = logging.getLogger(__name__)


class Result(msgspec.Struct):
    """One predicted track. Its masks stay JSON, like those of the annotations."""

    video_id: VideoId
    category_id: int
    score: float
    segmentations: list[msgspec.Raw]


def read_results(path: Path, annotations: Annotations) -> list[Result]:
    results = parse_json(read_utf8(path), list[Result], path)
    videos = {video_key(video.id): video for video in annotations.videos}
    for index, result in enumerate(results):
        try:
            video = videos.get(video_key(result.video_id))
            if video is None:
                raise ValueError(f"there is no video {result.video_id!r}")
            if not math.isfinite(result.score):
                raise ValueError(f"the score is {result.score}")
            if len(result.segmentations) != len(video.file_names):
                raise ValueError(
                    f"it has {len(result.segmentations)} segmentations, but video {video.id} "
                    f"has {len(video.file_names)} frames"
                )
            for mask in result.segmentations:
                video.edges(mask)
        except ValueError as error:
            raise MmvisError(
                f"{path}, record {index} (from 0): {error}. "
                f"Make the results for the videos and frame sizes of {annotations.path}."
            ) from None
    if unknown := {result.category_id for result in results} - annotations.categories.keys():
        ids = listing(sorted(unknown))
        log.warning("%s has no category %s: those results are not scored.", annotations.path, ids)
    return results
