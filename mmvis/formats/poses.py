"""Reads the body parts that were labelled in SLEAP or DeepLabCut as prompts, through sleap-io."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from mmvis.base.errors import MmvisError, require_extra
from mmvis.formats.clips import Clip, FrameKey, Options, Source
from mmvis.formats.prompts import Prompt
from mmvis.formats.search import clips_of_videos

_LANDMARKS = "single"  # DeepLabCut's individual for points that belong to no animal


def is_a_pose_file(file: Path) -> bool:
    """Tells whether a file is named as a project of SLEAP's or as DeepLabCut's labels."""
    return file.suffix == ".slp" or (
        file.name.startswith("CollectedData") and file.suffix == ".csv"
    )


def read_poses(source: Source, options: Options) -> list[Clip]:
    """Reads a clip for each video. Poses that a model predicted are not read."""
    labels = _load(source)
    frames = sorted((x for x in labels if x.user_instances), key=lambda frame: frame.frame_idx)
    paths = [*map(_path_of, frames)]
    clips, keys = clips_of_videos(source, paths), defaultdict[str, list[FrameKey]](list)
    for frame, path in zip(frames, paths, strict=True):
        clip, image = clips[path], _image_of(frame)
        key = image.stem if image else int(frame.frame_idx)
        keys[clip.name].append(key)
        for pose in frame.user_instances:
            # Both tools count from the middle of the first pixel. A hidden part is NaN.
            parts = (pose.numpy() + 0.5).tolist()
            points = tuple((x, y) for x, y in parts if math.isfinite(x + y))
            track = pose.track.name if pose.track else None
            if points and track != _LANDMARKS:
                clip.pictures |= track is None
                identity = len(clip.instances) if track is None else track
                clip.add(identity, "", key, Prompt(points=points), track)
    if not clips:
        raise MmvisError(f"{source} has no frame with a pose that a person labelled. Label some.")
    for clip in clips.values():
        clip.frames = keys[clip.name]
    return [*{clip.name: clip for clip in clips.values()}.values()]


def _image_of(frame: Any) -> Path | None:
    """Returns the image file of one of sleap-io's frames, or None if it is a video file's."""
    files = frame.video.filename
    return Path(files[frame.frame_idx].replace("\\", "/")) if isinstance(files, list) else None


def _path_of(frame: Any) -> str:
    """Returns the path of a frame's folder or video. A package of frames names their video."""
    if image := _image_of(frame):
        return str(image.parent)
    return str((frame.video.original_video or frame.video).filename)


def _load(source: Source) -> Any:
    require_extra("poses", f"Reading {source}", "sleap_io")
    import sleap_io

    path = str(source.path.absolute())
    try:
        if source.path.suffix == ".slp":
            return sleap_io.load_slp(path, open_videos=False)
        labels = sleap_io.load_dlc(path, config=False)
    except Exception as error:  # The library raises its own, h5py's and pandas' errors.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise MmvisError(f"Cannot read {source}: {cause}. Save it again in its tool.") from None
    # Past a missing image, sleap-io gives each row the image of the next.
    if not labels or len(labels) != sum(len(video.filename) for video in labels.videos):
        raise MmvisError(
            f"{source} names images that do not lie beside it. Restore them, or remove their rows. "
            "Write any \\ in their paths as /."
        )
    return labels
