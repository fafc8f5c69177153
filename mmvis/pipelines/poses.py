"""Runs `mmvis convert --to deeplabcut` and `--to sleap`: exports centres, noses and tails."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmvis.base.errors import MmvisError, counted, require_extra
from mmvis.base.logs import progress
from mmvis.base.names import file_names_for
from mmvis.base.outputs import new_folder
from mmvis.formats.poses import TrackedPoses, write_deeplabcut, write_sleap
from mmvis.formats.tracks_folder import open_tracks, tracks_folder
from mmvis.measures.heading import find_poses
from mmvis.measures.method import Method
from mmvis.measures.scene import prepare
from mmvis.measures.zones_file import Layout
from mmvis.structures.video_tracks import CENTROID, VideoTracks


def export_poses(sources: Sequence[Path], out: Path, to: str) -> str:
    """Writes a file for each video of a folder of tracks, and returns a line about them."""
    if sources[1:] or (folder := tracks_folder(sources[0])) is None:
        raise MmvisError(f"--to {to} exports tracks. Give one folder that mmvis track has written.")
    if to == "sleap":
        require_extra("poses", "--to sleap", "sleap_io")
    videos, written = open_tracks(folder), 0
    names = dict(zip(videos, file_names_for(videos), strict=True))
    with new_folder(out) as (draft, _):
        for title in progress(names, "Exporting", "video"):
            if len((poses := poses_of(videos[title])).frames):
                (write_sleap if to == "sleap" else write_deeplabcut)(draft, names[title], poses)
                written += 1
        if not written:
            raise MmvisError(f"{folder} has no tracks to export.")
    return f"Wrote the centres, noses and tails of {counted(written, 'video')} into {out}"


def poses_of(video: VideoTracks) -> TrackedPoses:
    """Returns the poses in the frames that have each animal, at its centroid as it was found."""
    scene = prepare(video, Layout(), Method())
    paths, poses = scene.paths, find_poses(video, scene.paths, scene.aspect)
    (found,) = np.nonzero(paths.sources >= 0)
    found = found[paths.sources[found].argsort()]
    rows = paths.sources[found]
    ends = np.column_stack([poses.noses[found], np.zeros(len(found)), poses.tails[found]])
    points = np.stack([ends.real / scene.aspect, ends.imag], -1)
    points += np.column_stack([video.columns[name][rows] for name in CENTROID])[:, None]
    frames, tracks, scores = (video.columns[name][rows] for name in ("frame", "track", "score"))
    last = video.frames[-1] if video.frame_count and video.frames is not None else 0
    count = int(frames.max(initial=last)) + 1
    return TrackedPoses(video.info, count, frames, tracks, points, scores)
