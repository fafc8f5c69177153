"""A generated test bed: look-alike animals that cross, hide under shelters, leave and return.

The settings were fixed before any recipe was tuned on it.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mmvis.data.shapes import Painted, write_split

WIDTH, HEIGHT, LENGTH = 320, 180, 24
VIDEOS = {"train": 100, "valid": 40}
# Each outline's radius around a turn, as (cosine order, amplitude) terms, and its elongation.
CLASSES = {"beetle": ([], 1.5), "fish": ([(3, 0.25)], 1.7), "star": ([(5, 0.3)], 1.0)}
ANIMALS, SHELTERS = (3, 6), (1, 2)  # a video
KIN = 0.8  # the chance that an animal is of the video's main class
RADIUS, SPEED = (13, 19), (5, 11)  # pixels; pixels a frame
COLOUR_SPREAD = 22  # levels by which the animals of a video differ
MARGIN = 30  # pixels beyond the frame at which an animal turns back
LEAST_AREA = 30  # pixels; a smaller sliver is not labelled


def scene(rng: Generator) -> Painted:
    main, colour = int(rng.integers(len(CLASSES))), rng.uniform(110, 230, 3)
    count = rng.integers(*ANIMALS, endpoint=True)
    labels = [main if rng.random() < KIN else int(rng.integers(len(CLASSES))) for _ in range(count)]
    ground = cv2.resize(
        rng.uniform(30, 130, (7, 12, 3)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC
    )
    images = np.repeat(ground.clip(0, 255).astype(np.uint8)[None], LENGTH, 0)
    id_maps = np.zeros((LENGTH, HEIGHT, WIDTH), np.uint8)
    for number, label in enumerate(labels, 1):
        outline, spots = _body(label, rng)
        own = (colour + rng.normal(0, COLOUR_SPREAD, 3)).clip(0, 255)
        for image, id_map, (place, heading) in zip(images, id_maps, _path(rng), strict=True):
            body = _points(outline * heading + place)
            cv2.fillPoly(image, [body], own.tolist())
            cv2.fillPoly(id_map, [body], (number,))
            for x, y in _points(spots * heading + place).tolist():
                cv2.circle(image, (x, y), 2, (own / 2).tolist(), cv2.FILLED)
    for _ in range(rng.integers(*SHELTERS, endpoint=True)):
        x, y, w, h = rng.integers((20, 0, 45, 60), (WIDTH - 80, HEIGHT - 80, 70, 110))
        images[:, y : y + h, x : x + w], id_maps[:, y : y + h, x : x + w] = (
            rng.uniform(40, 120, 3),
            0,
        )
    for id_map in id_maps:
        id_map[np.bincount(id_map.ravel())[id_map] < LEAST_AREA] = 0
    light = 1 + 0.15 * np.sin(rng.uniform(0, 7) + 0.3 * np.arange(LENGTH, dtype=np.float32))
    noisy = images * light[:, None, None, None] + 4 * rng.standard_normal(images.shape, np.float32)
    return Painted(noisy.clip(0, 255).astype(np.uint8), labels, id_maps)


def _body(label: int, rng: Generator) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    """Its outline and its spots, as complex numbers about its centre, heading along the x axis."""
    terms, elongation = list(CLASSES.values())[label]
    angles, radius = np.linspace(0, 2 * np.pi, 40, endpoint=False), rng.uniform(*RADIUS)
    radii = radius * (1 + sum(size * np.cos(order * angles) for order, size in terms))
    outline = radii * (np.cos(angles) * elongation**0.5 + 1j * np.sin(angles) / elongation**0.5)
    return outline, rng.choice(outline, rng.integers(4)) * 0.45


def _path(rng: Generator) -> list[tuple[complex, complex]]:
    """Its place and its heading in each frame."""
    place = complex(rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT))
    heading, speed, path = np.exp(2j * np.pi * rng.random()), rng.uniform(*SPEED), []
    for _ in range(LENGTH):
        path.append((place, heading))
        heading *= np.exp(1j * rng.normal(0, 0.25))
        if not (-MARGIN < place.real < WIDTH + MARGIN and -MARGIN < place.imag < HEIGHT + MARGIN):
            heading = np.exp(1j * np.angle(complex(WIDTH, HEIGHT) / 2 - place))
        place += speed * heading
    return path


def _points(values: NDArray[np.complex128]) -> NDArray[np.int32]:
    return np.column_stack([values.real, values.imag]).round().astype(np.int32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default=Path("data/arena"))
    root = parser.parse_args().out
    for number, (split, count) in enumerate(VIDEOS.items()):
        scenes = (scene(np.random.default_rng([number, video])) for video in range(count))
        write_split(root, split, list(CLASSES), scenes)


if __name__ == "__main__":
    main()
