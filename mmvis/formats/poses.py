"""Reads body parts from SLEAP and DeepLabCut as prompts, and writes tracks in their formats.

Both tools count from the middle of the first pixel, where mmvis counts from its corner.
"""

import math
from collections import defaultdict
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError, require_extra
from mmvis.base.files import atomic_write
from mmvis.base.groups import Floats, Ints, rows_by
from mmvis.formats.clips import Clip, FrameKey, Options, Source
from mmvis.formats.prompts import Prompt
from mmvis.formats.search import clips_of_videos
from mmvis.structures.video_info import VideoInfo

_LANDMARKS = "single"  # DeepLabCut's individual for points that belong to no animal
_PARTS = ("nose", "centre", "tail")
_CELLS_AT_ONCE = 2**20
_MOST_EMPTY = 50_000_000  # pairs of a frame and a track that is not in it


class TrackedPoses(NamedTuple):
    """Holds a pose for each track in each frame that has it, in the order of the frames."""

    info: VideoInfo
    frame_count: int  # from the video's start
    frames: Ints
    tracks: Ints
    points: Floats  # [N, 3, 2]: the nose, the centre and the tail, in the frame's pixels
    scores: NDArray[np.float32]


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
            parts = (pose.numpy() + 0.5).tolist()  # A hidden part is NaN.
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


def write_deeplabcut(folder: Path, name: str, poses: TrackedPoses) -> None:
    """Writes NAME.csv as DeepLabCut writes several animals' tracks, with a row for every frame."""
    ids, owners = _individuals(poses)
    names = ["scorer", "individuals", "bodyparts", "coords"]
    columns = [*product(["mmvis"], ids, _PARTS, ["x", "y", "likelihood"])]
    scores = np.where(np.isnan(poses.points[..., 0]), np.nan, poses.scores[:, None])
    values = np.dstack([poses.points - 0.5, scores]).round(3)
    with atomic_write(folder / f"{name}.csv") as file:
        file.writelines(f"{','.join(row)}\n".encode() for row in zip(names, *columns, strict=True))
        for first in range(0, poses.frame_count, step := 1 + _CELLS_AT_ONCE // len(columns)):
            frames = range(first, min(first + step, poses.frame_count))
            rows = slice(*poses.frames.searchsorted([frames.start, frames.stop]))
            cells = np.full((len(frames), len(ids), *values.shape[1:]), np.nan)
            cells[poses.frames[rows] - first, owners[rows]] = values[rows]
            for frame, row in zip(frames, cells.reshape(len(frames), -1), strict=True):
                # msgspec spells numbers as pandas does, and is ten times as fast. NaN becomes null.
                text = msgspec.json.encode(row.tolist())[1:-1].replace(b"null", b"")
                file.write(b"%d,%b\n" % (frame, text))


def write_sleap(folder: Path, name: str, poses: TrackedPoses) -> None:
    """Writes NAME.slp with predicted instances, and SLEAP's NAME.analysis.h5 of the same."""
    import sleap_io

    ids, owners = _individuals(poses)
    skeleton = sleap_io.Skeleton([*_PARTS], [*pairwise(_PARTS)])
    tracks, (width, height) = [*map(sleap_io.Track, ids)], poses.info.size or (0, 0)
    about = {"shape": (poses.frame_count, height, width, 3), "fps": poses.info.rate}
    video = sleap_io.Video(poses.info.source or name, backend_metadata=about, open_backend=False)
    points, scores = poses.points - 0.5, np.nan_to_num(poses.scores, nan=1).tolist()

    def instance(row: int) -> Any:
        given = points[row], skeleton, np.full(len(_PARTS), scores[row]), scores[row]
        return sleap_io.PredictedInstance.from_numpy(*given, track=tracks[owners[row]])

    frames = [
        sleap_io.LabeledFrame(video, frame, [*map(instance, rows.tolist())])
        for frame, rows in rows_by(poses.frames).items()
    ]
    labels = sleap_io.Labels(frames, [video], [skeleton], tracks)
    sleap_io.save_slp(labels, str(folder / f"{name}.slp"), verbose=False)
    sleap_io.save_analysis_h5(labels, str(folder / f"{name}.analysis.h5"))


def _individuals(poses: TrackedPoses) -> tuple[list[str], Ints]:
    """Returns the tracks' names, and each row's position among them."""
    ids, owners = np.unique(poses.tracks, return_inverse=True)
    if len(ids) * poses.frame_count - len(owners) > _MOST_EMPTY:
        raise MmvisError(
            f"{poses.info.title} has {len(ids):,} tracks in {poses.frame_count:,} frames, and this "
            "format has cells for each in every frame. Track it with --count."
        )
    return [f"track_{track}" for track in ids.tolist()], owners
