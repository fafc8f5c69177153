"""Scores the headings in folders of tracks, against the direction of travel and by their flips.

The headings that are scored in the fast frames are worked out without the motion of those frames,
or of the frames beside them. The direction of travel is that of the raw centroids.
"""

import argparse
from pathlib import Path

import numpy as np

from mmvis import load_tracks
from mmvis.measures.heading import find_poses
from mmvis.measures.method import Method
from mmvis.measures.paths import join_paths
from mmvis.structures.video_tracks import VideoTracks

FAST = 2  # body lengths a second


def score(video: VideoTracks) -> str:
    """Words how well the headings of a video's tracks agree with their travel, and stay steady."""
    raw, paths = (join_paths(video, video.rows_by_track, Method(x), 1, 1) for x in (1, None))
    travel = raw.velocities()
    is_fast = (abs(travel) > FAST * raw.body_lengths[raw.owners]) & (raw.sources >= 0)
    is_hidden = is_fast | np.roll(is_fast, 1) | np.roll(is_fast, -1)
    blind = find_poses(video, paths, 1, paths.velocities() * ~is_hidden).headings
    agreeing = abs(np.angle(blind[is_fast] / travel[is_fast], deg=True)) <= 45
    headings = find_poses(video, paths, 1).headings
    flips = (abs(np.angle(headings[1:] / headings[:-1], deg=True)) > 90) & paths.counted[:-1]
    return (
        f"{agreeing.mean():.1%} of {is_fast.sum()} fast rows within 45 degrees; "
        f"{flips.sum()} flips in {paths.counted.sum()} steps"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="from mmvis track --count")
    for folder in parser.parse_args().folders:
        for title, video in load_tracks(folder).items():
            print(f"{folder}, {title}: {score(video)}")


if __name__ == "__main__":
    main()
