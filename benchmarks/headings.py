"""Scores the headings of real animals, in tracks such as those of `benchmarks.self_labelling`.

A case is FOLDER:RADIUS, as for benchmarks.clicks. The headings that are scored in the fast frames
are worked out without the motion of those frames, or of the frames beside them.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.clicks import case, read_centres
from mmvis import load_tracks
from mmvis.base.groups import Places
from mmvis.measures.heading import find_poses
from mmvis.measures.method import Method
from mmvis.measures.paths import Paths, join_paths
from mmvis.structures.video_tracks import VideoTracks

FAST = 2  # body lengths a second


def score(video: VideoTracks, raw: Paths, paths: Paths, true_travel: Places) -> None:
    """Prints how well the headings agree with the direction of travel, and how often they flip."""
    for name, travel in (("true centres", true_travel), ("track's centroids", raw.velocities())):
        is_fast = (abs(travel) > FAST * raw.body_lengths[raw.owners]) & (raw.sources >= 0)
        is_hidden = is_fast | np.roll(is_fast, 1) | np.roll(is_fast, -1)
        blind = find_poses(video, paths, 1, paths.velocities() * ~is_hidden).headings
        agreeing = abs(np.angle(blind[is_fast] / travel[is_fast], deg=True)) <= 45
        print(f"Within 45 degrees of the {name}: {agreeing.mean():.1%} of {is_fast.sum()} rows")
    headings = find_poses(video, paths, 1).headings
    flips = (abs(np.angle(headings[1:] / headings[:-1], deg=True)) > 90) & paths.counted[:-1]
    print(f"Turns of over 90 degrees: {flips.sum()} in {paths.counted.sum()} steps")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=case)
    parser.add_argument("tracks", nargs="+", type=Path, help="folders of that video's tracks")
    args = parser.parse_args()
    truth = read_centres(args.case.folder / "truth.csv")
    animals = sorted({name for rows in truth.values() for name in rows})
    for folder in args.tracks:
        (video,) = load_tracks(folder).values()
        raw, paths = (join_paths(video, video.rows_by_track, Method(x), 1, 1) for x in (1, None))
        centres = np.full((video.frame_count, len(animals)), np.nan, complex)
        for frame, rows in truth.items():
            centres[frame, [*map(animals.index, rows)]] = [complex(*x) for x in rows.values()]
        apart = np.nan_to_num(abs(centres[raw.frames] - raw.places[:, None]), nan=np.inf)
        travel = np.asarray(np.gradient(centres, axis=0))[raw.frames, apart.argmin(1)] / raw.step
        print(folder)
        score(video, raw, paths, np.where(apart.min(1) < args.case.radius, travel, np.nan))


if __name__ == "__main__":
    main()
