"""Scores the headings of real animals, which a small network has tracked.

A case is FOLDER:RADIUS, as for benchmarks.clicks. The animals must stand out from a plain floor,
because the network learns from what differs from the background. The headings that are scored in
the fast frames are worked out without the motion of those frames, or of the frames beside them.
"""

import argparse
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.clicks import Case, case, read_centres
from benchmarks.commands import mmvis
from mmvis import load_tracks
from mmvis.base.groups import Places
from mmvis.data.shapes import Painted, write_split
from mmvis.measures.heading import find_poses
from mmvis.measures.method import Method
from mmvis.measures.paths import Paths, join_paths
from mmvis.structures.video_tracks import VideoTracks

FAST = 2  # body lengths a second
SIDE, RADIUS = 160, 16  # pixels of a training picture; of a case's radius in it

Labelled = tuple[NDArray[np.uint8], NDArray[np.uint8]]  # a grey picture and its map of ids


def label(frames: list[NDArray[np.uint8]], animals: int) -> list[Labelled]:
    """Labels the frames in which as many blobs differ from the background as there are animals."""
    background, labelled = np.median(frames, 0).astype(np.uint8), []
    for frame in frames:
        _, differs = cv2.threshold(cv2.absdiff(frame, background), 0, 1, cv2.THRESH_OTSU)
        _, blobs = cv2.connectedComponents(differs)
        areas = np.bincount(blobs.ravel())[1:]
        if (is_large := np.r_[False, areas > areas.max() / 4]).sum() == animals:
            labelled.append((frame, (is_large * is_large.cumsum()).astype(np.uint8)[blobs]))
    return labelled


def scene(labelled: list[Labelled], random: Generator) -> Painted:
    """Turns and crops a frame, and pastes an animal from another one into it."""

    def crop(is_anywhere: bool) -> tuple[NDArray, NDArray, int]:
        frame, ids = labelled[random.integers(len(labelled))]
        y, x = random.choice(np.argwhere((ids > 0) | is_anywhere)).tolist()
        turn = cv2.getRotationMatrix2D((x, y), random.uniform(0, 360), 1)
        turn[:, 2] += SIDE / 2 + random.uniform(-30, 30, 2) - (x, y)
        picture = cv2.warpAffine(frame, turn, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
        return picture, cv2.warpAffine(ids, turn, (SIDE, SIDE), flags=cv2.INTER_NEAREST), ids[y, x]

    (picture, ids, _), (other, other_ids, pasted) = crop(random.random() < 0.3), crop(False)
    picture = np.where(other_ids == pasted, other, picture)
    ids = np.where(other_ids == pasted, ids.max() + 1, ids)
    return Painted(np.stack([np.dstack([picture] * 3)] * 2), [0] * ids.max(), np.stack([ids] * 2))


def track(case: Case, animals: int, out: Path) -> VideoTracks:
    """Trains a network and tracks the video, unless `out` has the tracks."""
    video, model, zoom = case.folder / "video.mp4", out / "run/latest.pth", RADIUS / case.radius
    if not (out / "tracks").exists():
        with av.open(video) as file:
            some = (x.to_ndarray(format="gray") for x in islice(file.decode(video=0), 0, None, 20))
            frames = [cv2.resize(x, None, None, zoom, zoom, cv2.INTER_AREA) for x in some]
        labelled, side = label(frames, animals), max(frames[0].shape)  # type: ignore[arg-type]
        scenes = (scene(labelled, x) for x in np.random.default_rng(0).spawn(800))
        write_split(out, "train", ["animal"], scenes)
        options = [f"data.{x}.img_scale=({SIDE},{SIDE})" for x in ("train", "val", "test")]
        options += [f"data_root={out}/", "data.imgs_per_gpu=2", "model.geometry=mmdetection"]
        flags = "--work_dir", model.parent, "--seed", 0, "--cfg-options", *options
        mmvis("train", "masktrack_tiny_shapes", *flags)
        flags = "--count", animals, "--no-appearance", "--no-overlay", "--cfg-options"
        size = f"data.test.img_scale=({side},{side})"
        mmvis("track", model, video, "--out", out / "tracks", *flags, size)
    (tracks,) = load_tracks(out / "tracks").values()
    return tracks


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
    parser.add_argument("cases", nargs="+", type=case)
    parser.add_argument("--out", type=Path, default=Path("work_dirs/headings"))
    args = parser.parse_args()
    for one in args.cases:
        truth = read_centres(one.folder / "truth.csv")
        animals = sorted({name for rows in truth.values() for name in rows})
        video = track(one, len(animals), args.out / one.folder.name)
        raw, paths = (join_paths(video, video.rows_by_track, Method(x), 1, 1) for x in (1, None))
        centres = np.full((video.frame_count, len(animals)), np.nan, complex)
        for frame, rows in truth.items():
            centres[frame, [*map(animals.index, rows)]] = [complex(*x) for x in rows.values()]
        apart = np.nan_to_num(abs(centres[raw.frames] - raw.places[:, None]), nan=np.inf)
        travel = np.asarray(np.gradient(centres, axis=0))[raw.frames, apart.argmin(1)] / raw.step
        print(one.folder.name)
        score(video, raw, paths, np.where(apart.min(1) < one.radius, travel, np.nan))


if __name__ == "__main__":
    main()
