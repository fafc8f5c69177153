"""Measures the time and the peak memory of `mmvis measure`, on generated tracks with masks.

Fish-shaped masks of 40 pixels swim and rest in turn, with noise. One in a hundred is missed.
"""

import argparse
import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
from scipy.signal import lfilter

from benchmarks.commands import mmvis
from mmvis.formats.record import Record, write_record
from mmvis.formats.store import STORE, VideoStore
from mmvis.masks import rle
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import BOX, CENTROID, DTYPES, VideoTracks, mask_list

RATE, SIDE, LENGTH, TURNS = 30, 1000, 40, 64
FRAMES_AT_ONCE = 9000
ZONES = {
    "version": 1,
    "scale": {"pixels": 100, "length": 5, "unit": "cm"},
    "zones": [
        {"name": "corner", "polygon": [[0, 0], [300, 0], [300, 300], [0, 300]]},
        {"name": "middle", "centre": [500, 500], "radius": 200},
    ],
    "lines": [{"name": "gate", "points": [[500, 0], [500, 1000]]}],
}


def body(turn: int) -> np.ndarray:
    """Returns the run boundaries of a body in the frame's top left corner."""
    angles = np.linspace(0, 2 * np.pi, 40)
    outline = np.cos(angles) / 2 + 0.13j * np.sin(angles) * (1 + 0.5 * np.cos(angles)) - 0.06
    corners = LENGTH * (outline * np.exp(2j * np.pi * turn / TURNS) + 0.6 + 0.6j)
    bitmap = np.zeros((SIDE, 2 * LENGTH), np.uint8)
    cv2.fillPoly(bitmap, [corners.view(float).reshape(-1, 2).round().astype(np.int32)], 1)
    return rle.from_bitmap(bitmap > 0)


def write_video(folder: Path, number: int, frames: int, animals: int) -> None:
    """Writes the store of one video."""
    random = np.random.default_rng(number)
    is_moving = (random.random((frames, animals)) < 0.01).cumsum(0) % 3 > 0
    bends = lfilter([1], [1, -0.8], random.normal(0, 0.04, is_moving.shape), axis=0)
    walks = (3 * is_moving * np.exp(1j * (bends * is_moving).cumsum(0))).cumsum(0).view(float)
    room = SIDE - 2 * LENGTH
    places = abs((walks + random.uniform(0, room, 2 * animals)) % (2 * room) - room).view(complex)
    turns = np.round(np.angle(np.diff(places, axis=0, prepend=0)) * TURNS / (2 * np.pi)) % TURNS
    last_moves = np.maximum.accumulate(np.arange(frames)[:, None] * is_moving)
    turns = np.take_along_axis(turns, last_moves, 0).astype(int)

    bodies = [body(turn) for turn in range(TURNS)]
    boxes = np.array([rle.bounding_box(x, SIDE) for x in bodies])
    # A shift changes only a mask's first and last numbers, so few strings need encoding.
    rests = [rle.encode(x, SIDE, SIDE)["counts"] for x in bodies]
    info = VideoInfo(str(number), number, ["fish"], size=(SIDE, SIDE), rate=RATE, stride=1)
    info.pixel_aspect = 1
    store = VideoStore(folder / STORE / info.title, info)
    for first in range(0, frames, FRAMES_AT_ONCE):
        numbers = np.arange(first, min(first + FRAMES_AT_ONCE, frames))
        frame, track = np.nonzero(random.random((len(numbers), animals)) > 0.01)
        frame += first
        corners, turn = places[frame, track].view(float).reshape(-1, 2), turns[frame, track]
        shifts = corners.round().astype(int)
        keys, rows = np.unique(shifts @ (SIDE, 1) * TURNS + turn, return_inverse=True)
        texts = [shifted(rests[x % TURNS], bodies[x % TURNS], x // TURNS) for x in keys.tolist()]
        centroids = corners + 0.6 * LENGTH + random.normal(0, 0.2, corners.shape)
        lefts = shifts + boxes[turn, :2]
        values = {"frame": frame, "time": frame / RATE, "track": track + 1, "label": 0}
        values |= zip(CENTROID, centroids.round(2).T, strict=True)
        values |= zip(BOX, np.hstack([lefts, lefts + boxes[turn, 2:]]).T, strict=True)
        values["area"] = np.array([*map(rle.area, bodies)])[turn]
        columns = {x: np.full(len(frame), values.get(x, 1), kind) for x, kind in DTYPES.items()}
        masks = mask_list([texts[row] for row in rows.tolist()])
        store.append(VideoTracks(info, numbers, numbers / RATE, columns, masks))
    store.save_info()


def shifted(text: str, boundaries: np.ndarray, shift: int) -> str:
    """Moves a mask by rewriting the first and the last number of its string."""

    def written(value: int) -> str:
        groups = [value >> 5 * place & 31 for place in range(value.bit_length() // 5 + 1)]
        return "".join(chr(80 + x) for x in groups[:-1]) + chr(48 + groups[-1])

    first = int(boundaries[0])
    last = SIDE**2 - int(boundaries[-1]) - int(boundaries[-2] - boundaries[-3])
    middle = text[len(written(first)) : -len(written(last))]
    return written(first + shift) + middle + written(last - shift)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=1)
    parser.add_argument("--hours", type=float, default=1, help="of each video")
    parser.add_argument("--animals", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="a folder for the tracks, which is used again")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if not ((folder := args.keep or Path(name)) / STORE).exists():
            for number in range(1, args.videos + 1):
                write_video(folder, number, round(args.hours * 3600 * RATE), args.animals)
            write_record(folder, Record())
            (folder / "zones.json").write_text(json.dumps(ZONES))
        done = mmvis("measure", folder, "--bin", 60, "--out", Path(name, "measures"))
    print(done.output)
    print(f"{done.seconds:.1f} s, {done.cpu_seconds:.1f} s of CPU, {done.peak_bytes >> 20} MiB")


if __name__ == "__main__":
    main()
