"""Generates the footage of an experiment: four tanks of three fish, filmed from above.

The control fish cross the whole tank at about 8 cm/s. The treated fish swim half as fast, and keep
to the walls.
"""

import argparse
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mmvis.video.movie import Movie, to_movie_frame

WIDTH, HEIGHT, RATE, SECONDS = 320, 240, 10, 12
TANKS = ("tank1", "tank2", "tank3", "tank4")  # The last two are treated.

_SHADES = (40, 70, 100)  # one for each fish
_SIDE = np.array([15, 12 + 4j, 4 + 6j, -5 + 4j, -11 + 2j, -16 + 5j, -15])  # from nose to tail
_OUTLINE = np.concatenate([_SIDE, _SIDE[-2:0:-1].conj()])


def paths_in(tank: str) -> NDArray[np.complex128]:
    """Returns the true position of each fish in each frame, as x + iy in [fish, frames]."""
    number = TANKS.index(tank)
    rng = np.random.default_rng(number)
    return np.stack([_path(rng, fish, is_treated=number >= 2) for fish in range(len(_SHADES))])


def generate(root: Path) -> None:
    """Writes a video of each tank under `root`."""
    for tank in TANKS:
        rng, paths = np.random.default_rng(0), paths_in(tank)
        headings = np.exp(1j * np.angle(np.gradient(paths, axis=1)))
        light = rng.uniform(0.88, 1, (6, 8, 1)) * (222, 214, 192)
        water = cv2.resize(light, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
        with closing(Movie(root / f"{tank}.mp4", (WIDTH, HEIGHT), Fraction(RATE))) as movie:
            for frame in range(paths.shape[1]):
                image = water.astype(np.uint8)
                for fish, shade in enumerate(_SHADES):
                    body = paths[fish, frame] + _OUTLINE * headings[fish, frame]
                    corners = (16 * np.column_stack([body.real, body.imag])).astype(np.int32)
                    cv2.fillPoly(image, [corners], (shade,) * 3, cv2.LINE_AA, shift=4)
                noisy = (image + rng.normal(0, 2, (HEIGHT, WIDTH, 1))).clip(0, 255)
                movie.add(to_movie_frame(noisy.astype(np.uint8)), frame, None)


def _path(rng: Generator, fish: int, is_treated: bool) -> NDArray[np.complex128]:
    """Returns a path round the tank's middle, which swings in towards it and out again."""
    turn = np.linspace(0, 20, 4000)
    depth = rng.uniform(0.25, 0.5) if is_treated else rng.uniform(0.8, 0.9)
    reach = 1 - depth * np.sin(rng.uniform(0.7, 1.1) * turn + rng.uniform(0, np.pi)) ** 2
    angle = (-1) ** fish * turn + 2 * np.pi * (fish + rng.uniform(0, 0.5)) / len(_SHADES)
    curve = complex(WIDTH, HEIGHT) / 2 + reach * (135 * np.cos(angle) + 95j * np.sin(angle))
    speed = rng.normal(40, 4) if is_treated else rng.normal(80, 8)  # pixels a second
    lengths = np.abs(np.diff(curve, prepend=curve[0])).cumsum()
    return np.interp(speed * np.arange(RATE * SECONDS) / RATE, lengths, curve)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m mmvis.data.tanks", description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default="footage", help="a folder")
    args = parser.parse_args()
    generate(args.out)
    print(f"See {args.out}")
