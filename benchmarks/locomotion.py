"""Checks measured distances against the true ones, on generated videos and through a network.

Four animals rest, dart, circle and creep in noisy, compressed videos. A small network is trained
on pictures of such animals, unless the folder has one. The defaults of `measure` were chosen on
seed 0.
"""

import argparse
from collections.abc import Callable
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.commands import mmvis
from mmvis import load_tracks, measure
from mmvis.data.shapes import Painted, write_split
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.movie import Movie, to_movie_frame

Places = NDArray[np.complex128]
Motion = Callable[[NDArray[np.float64]], Places]  # from seconds to places

SIDE, LENGTH, SECONDS = 192, 26, 12  # pixels of the frame and of an animal; a video's duration
HOMES = {"resting": 48 + 48j, "darting": 144 + 48j, "circling": 48 + 144j, "creeping": 144 + 144j}
RUNS = ((10, 1), (30, 1), (30, 3), (60, 1), (120, 1), (120, 4))  # frames a second, and stride
FINE = 4  # subpixels along a pixel's side

_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_OUTLINE = LENGTH * (np.cos(_ANGLES) / 2 + 0.2j * np.sin(_ANGLES) * (1 + 0.4 * np.cos(_ANGLES)))
_OUTLINE -= LENGTH * 0.05  # Its centroid is now at 0.


def motions(random: Generator) -> dict[str, Motion]:
    """Draws the four animals' motions about their homes."""
    stops = [0j]
    while len(stops) < 4 * SECONDS:
        stop = stops[-1] + LENGTH * random.uniform(0.5, 1.5) * np.exp(2j * np.pi * random.random())
        stops += [stop] if abs(stop) < 30 else []
    takes, waits = random.uniform(0.15, 0.4, len(stops)), random.uniform(0.1, 0.8, len(stops))
    starts = np.cumsum(takes + waits) - takes

    def darting(times: NDArray[np.float64]) -> Places:
        shares = ((times[:, None] - starts[:-1]) / takes[:-1]).clip(0, 1)
        return (shares**2 * (3 - 2 * shares)) @ np.diff(stops)

    radius, period = LENGTH * random.uniform(0.6, 1.1), random.uniform(1.5, 4)
    pace, turn = LENGTH * random.uniform(0.06, 0.12), np.exp(2j * np.pi * random.random())
    return {
        "resting": lambda times: np.full(len(times), turn),
        "darting": darting,
        "circling": lambda times: radius * turn * np.exp(2j * np.pi * times / period),
        "creeping": lambda times: 28 * turn * np.exp(1j * pace * times / 28),
    }


def paint(places: Places, headings: Places, random: Generator) -> tuple[NDArray, NDArray]:
    """Paints one frame with sensor noise, and returns it with its map of ids."""
    fine = np.zeros((FINE * SIDE, FINE * SIDE), np.uint8)
    for number, (place, heading) in enumerate(zip(places, headings, strict=True), 1):
        corners = (FINE * (_OUTLINE * heading + place) - (0.5 + 0.5j)) * 16
        cv2.fillPoly(fine, [corners.view(float).reshape(-1, 2).astype(np.int32)], number, shift=4)
    cover = cv2.resize((fine > 0).astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    image = (170 - 100 * cover)[..., None] + random.normal(0, 8, (SIDE, SIDE, 3))
    ids = cv2.dilate(fine, np.ones((FINE, FINE), np.uint8))[2::FINE, 2::FINE] * (cover >= 0.5)
    return image.clip(0, 255).astype(np.uint8), ids


def train(folder: Path) -> Path:
    """Trains the network, and returns its checkpoint."""

    def scene(random: Generator) -> Painted:
        homes = np.array([*HOMES.values()]) + random.uniform(-30, 30, 8).view(complex)
        frames = [
            paint(homes + random.normal(0, 2, 8).view(complex), turns, random)
            for turns in np.exp(2j * np.pi * random.random((2, 4)))
        ]
        images, id_maps = map(np.array, zip(*frames, strict=True))
        return Painted(images, [0] * len(HOMES), id_maps)

    if not (checkpoint := folder / "run/latest.pth").exists():
        write_split(folder, "train", ["animal"], map(scene, np.random.default_rng(0).spawn(200)))
        options = [f"data.{x}.img_scale=({SIDE},{SIDE})" for x in ("train", "val", "test")]
        options += [f"data_root={folder}/", "data.imgs_per_gpu=2"]
        flags = "--work_dir", checkpoint.parent, "--seed", 0, "--cfg-options", *options
        mmvis("train", "masktrack_tiny_shapes", *flags)
    return checkpoint


def film(path: Path, moving: dict[str, Motion], rate: int, random: Generator) -> None:
    """Writes a video in which each animal faces the way that it last went."""
    times = np.arange(SECONDS * rate + 1) / rate
    places = np.array([HOMES[name] + motion(times) for name, motion in moving.items()]).T
    moves = np.array([motion(times + 1e-3) - motion(times) for motion in moving.values()]).T
    headings = np.exp(2j * np.pi * random.random(len(moving)))
    with closing(Movie(path, (SIDE, SIDE), Fraction(rate))) as movie:
        for number, (place, move) in enumerate(zip(places, moves, strict=True)):
            headings = np.where(abs(move) > 1e-9, np.exp(1j * np.angle(move)), headings)
            movie.add(to_movie_frame(paint(place, headings, random)[0]), number, None)


def errors(video: VideoTracks, moving: dict[str, Motion], **settings: int) -> str:
    """Measures each animal, and words how far that is from the truth."""
    places, cells = video.columns["centroid_x"] + 1j * video.columns["centroid_y"], []
    for name, motion in moving.items():
        own = video.select(np.flatnonzero(abs(places - HOMES[name]) < 45))
        x = float(np.median(own.columns["centroid_x"]))  # The border runs through the resting one.
        zone = {"name": "left", "polygon": [[0, 0], [x, 0], [x, SIDE], [0, SIDE]]}
        found = measure(own, zones={"zones": [zone]}, **settings)  # type: ignore[arg-type]
        distance = sum(found.tracks["distance"])
        if name == "resting":
            cells.append(f"{distance / LENGTH / SECONDS:6.1%}/s {sum(found.zones['entries']):3}")
        else:
            true = abs(np.diff(motion(np.linspace(0, SECONDS, 20_001)))).sum()
            cells.append(f"{distance / true - 1:+8.1%}")
    return " ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the network, the videos and their tracks")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    args = parser.parse_args()
    checkpoint = train(args.folder)
    print(
        "seed, frames/s, stride, missed | resting, its entries, darting, circling, creeping | raw"
    )
    for seed in args.seeds:
        moving = motions(np.random.default_rng(seed))
        for rate, stride in RUNS:
            random = np.random.default_rng([seed, rate, stride])
            path, out = args.folder / f"{seed}_{rate}.mp4", args.folder / f"{seed}_{rate}_{stride}"
            if not path.exists():
                film(path, moving, rate, random.spawn(1)[0])
            if not out.exists():
                flags = "--stride", stride, "--count", 4, "--no-appearance", "--no-overlay"
                mmvis("track", checkpoint, path, "--out", out, *flags)
            (video,) = load_tracks(out).values()
            for missed in (0, 0.1):
                kept = video.select(np.flatnonzero(random.random(len(video)) >= missed))
                both = errors(kept, moving), errors(kept, moving, smooth=1, max_gap=0)
                print(f"{seed} {rate:3} {stride} {missed:3.0%}", *both, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
