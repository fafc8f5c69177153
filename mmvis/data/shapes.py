"""Generates videos of coloured shapes that cross, as a YouTube-VIS data set.

Each video has two objects of one class that swap sides, so that only their colours tell them
apart, and sometimes a third object of any class.
"""

import argparse
from collections.abc import Iterable
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mmvis.base.files import write_bytes
from mmvis.drawing.overlay import encode_image, save_image
from mmvis.masks import rle
from mmvis.video.movie import Movie, to_movie_frame

WIDTH, HEIGHT, LENGTH = 128, 128, 8
CORNERS = {"disc": 32, "square": 4, "triangle": 3}
_ZONES = b"""{
  "version": 1,
  "scale": {"points": [[0, 0], [128, 0]], "length": 32, "unit": "cm"},
  "zones": [{"name": "middle", "centre": [64, 64], "radius": 24}],
  "lines": [{"name": "gate", "points": [[0, 64], [128, 64]]}]
}
"""


class Painted(NamedTuple):
    """Holds a generated video and its labels."""

    images: NDArray[np.uint8]  # [T, H, W, 3]
    labels: list[int]
    id_maps: NDArray[np.uint8]  # [T, H, W]: the object that a pixel shows, from 1


def generate(root: Path, train: int = 120, valid: int = 30, seed: int = 0) -> None:
    """Writes that many videos of each split under `root`."""
    for number, (split, count) in enumerate((("train", train), ("valid", valid))):
        scenes = (_video(np.random.default_rng([seed, number, n + 1])) for n in range(count))
        write_split(root, split, list(CORNERS), scenes)


def write_split(root: Path, split: str, classes: list[str], scenes: Iterable[Painted]) -> None:
    """Writes the frames and the annotation file of one split, in YouTube-VIS 2019's layout."""
    videos: list[dict[str, Any]] = []
    tracks: list[dict[str, Any]] = []
    for id_, (images, labels, id_maps) in enumerate(scenes, 1):
        names = [f"{id_:04d}/{frame:05d}.jpg" for frame in range(len(images))]
        for name, image in zip(names, images, strict=True):
            path = root / split / "JPEGImages" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_image(".jpg", image))
        height, width = size = id_maps.shape[1:]
        videos.append({"id": id_, "width": width, "height": height, "file_names": names})
        for number, label in enumerate(labels, 1):
            if (shown := id_maps == number).any():
                ids = {"id": len(tracks) + 1, "video_id": id_, "category_id": label + 1}
                masks = [rle.from_bitmap(bitmap) for bitmap in shown]
                columns = {
                    "segmentations": [rle.encode(m, *size) if len(m) else None for m in masks],
                    "bboxes": [rle.bounding_box(m, height) if len(m) else None for m in masks],
                    "areas": [rle.area(m) or None for m in masks],
                }
                tracks.append(ids | {"iscrowd": 0} | columns)
    categories = [{"id": id_, "name": name} for id_, name in enumerate(classes, 1)]
    content = {"videos": videos, "categories": categories, "annotations": tracks}
    write_bytes(root / f"{split}.json", msgspec.json.encode(content))


def generate_example(root: Path, clips: int = 40, seed: int = 0) -> None:
    """Writes what a user might have: videos, PNG masks of every third frame, and new footage.

    All objects count as one class here.
    """
    write_bytes(root / "zones.json", _ZONES)
    for number in range(clips + 1):
        images, _, id_maps = _video(np.random.default_rng([seed, number]), 3 * LENGTH)
        if number == clips:
            _write_movie(root / "footage.mp4", np.concatenate([images, images[::-1]] * 3))
            break
        _write_movie(root / "videos" / f"clip{number:02d}.mp4", images)
        for frame in range(0, len(images), 3):
            save_image(root / "masks" / f"clip{number:02d}" / f"{frame:05d}.png", id_maps[frame])


def _write_movie(path: Path, images: NDArray[np.uint8]) -> None:
    with closing(Movie(path, (WIDTH, HEIGHT), Fraction(12))) as movie:
        for number, image in enumerate(images):
            movie.add(to_movie_frame(image), number, None)


def _video(rng: Generator, length: int = LENGTH) -> Painted:
    twin, other = rng.integers(len(CORNERS), size=2).tolist()
    labels = [twin, twin, other][: rng.integers(2, 4)]
    hues = (rng.uniform(0, 180) + 60 * rng.permutation(3)) % 180
    hsv = np.array([[(hue, 220, 230) for hue in hues]], np.uint8)
    colours = cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)[0]

    centre, angle = np.array([WIDTH, HEIGHT]) / 2, rng.uniform(0, 2 * np.pi)
    along = np.array([np.cos(angle), np.sin(angle)])
    across = np.array([-along[1], along[0]])
    gap = rng.uniform(9, 13)
    paths = [
        (centre - 42 * along + gap * across, centre + 42 * along + gap * across),
        (centre + 42 * along - gap * across, centre - 42 * along - gap * across),
        (centre + 44 * across - 15 * along, centre + 44 * across + 15 * along),
    ]
    id_maps = np.full((length, HEIGHT, WIDTH), -1)
    for index, (label, path) in enumerate(zip(labels, paths, strict=False)):
        corners = list(CORNERS.values())[label]
        radius = rng.uniform(14, 18) * (1 + 3 / corners**2)  # similar areas for all classes
        turn = 2 * np.pi * (np.arange(corners) + 0.5) / corners + rng.uniform(-0.2, 0.2)
        outline = radius * np.stack([np.sin(turn), np.cos(turn)], 1)
        for id_map, position in zip(id_maps, np.linspace(*path, length), strict=True):
            mask = np.zeros((HEIGHT, WIDTH), np.uint8)
            cv2.fillConvexPoly(mask, (outline + position).round().astype(np.int32), (1,))
            id_map[mask > 0] = index

    ground = cv2.resize(rng.uniform(40, 110, (5, 5, 3)), (WIDTH, HEIGHT))
    images = np.where(id_maps[..., None] < 0, ground, colours[id_maps])
    images += rng.normal(0, 5, images.shape)
    return Painted(images.clip(0, 255).astype(np.uint8), labels, (id_maps + 1).astype(np.uint8))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m mmvis.data.shapes", description=__doc__)
    parser.add_argument("out", type=Path, nargs="?", default="data/shapes", help="a folder")
    parser.add_argument("--example", action="store_true", help="as video files and PNG masks")
    args = parser.parse_args()
    (generate_example if args.example else generate)(args.out)
    print(f"See {args.out}")
