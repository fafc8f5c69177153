"""Times scoring on the CPU, beside a direct version of the protocol."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import msgspec
import numpy as np

from benchmarks.direct_scoring import twelve_numbers
from mmvis.distributed.ranks import usable_cores
from mmvis.evaluation import evaluate
from mmvis.masks import rle

_SHAPES = 200  # Masks are drawn from these, which keeps writing a case quick.


def write_case(
    root: Path,
    seed: int,
    videos: int,
    tracks: int,
    frames: int,
    size: tuple[int, int],
    classes: int = 3,
) -> tuple[Path, Path]:
    """Annotations and results with that many tracks a video each, among some of 40 classes."""
    rng, (width, height) = np.random.default_rng(seed), size

    def drawn(centre: Any, radii: Any) -> tuple[rle.Rle, int]:
        bitmap = np.zeros((height, width), np.uint8)
        cv2.ellipse(bitmap, (tuple(centre), tuple(2 * radii), 0.0), (1,), cv2.FILLED)
        return rle.encode(rle.from_bitmap(bitmap > 0), height, width), int(bitmap.sum())

    outlines = rng.uniform([[0.2], [0.02]], [[0.8], [0.4]], (_SHAPES, 2, 2)) * size
    shapes = [[drawn(c + r * rng.normal(0, 0.1, 2), r) for _ in range(3)] for c, r in outlines]

    def track(shape: int, **fields: object) -> dict[str, Any]:
        drawn_frames = [
            shapes[shape][i] if i < 3 else (None, None)
            for i in rng.choice(4, frames, p=[0.32] * 3 + [0.04])
        ]
        return fields | {
            "segmentations": [mask for mask, _ in drawn_frames],
            "areas": [a for _, a in drawn_frames],
        }

    truths, results = list[dict[str, Any]](), []
    for video in range(videos):
        shown = rng.choice(40, classes)
        for shape in rng.integers(_SHAPES, size=tracks):
            ids = {"video_id": video, "category_id": int(rng.choice(shown))}
            truths.append(track(shape, id=len(truths), iscrowd=int(rng.random() < 0.1), **ids))
            guess = shape if rng.random() < 0.7 else int(rng.integers(_SHAPES))
            results.append(track(guess, score=round(rng.random(), 1), **ids))
    record = {"width": width, "height": height, "file_names": [f"{t}.jpg" for t in range(frames)]}
    content = {
        "videos": [record | {"id": video} for video in range(videos)],
        "categories": [{"id": id_, "name": str(id_)} for id_ in range(40)],
        "annotations": truths,
    }
    (root / "truth.json").write_bytes(msgspec.json.encode(content))
    (root / "results.json").write_bytes(msgspec.json.encode(results))
    return root / "truth.json", root / "results.json"


def timed(work: Callable[[], list[float]]) -> tuple[list[float], float]:
    """The outcome, and the median seconds of three runs."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        outcome = work()
        times.append(time.perf_counter() - start)
    return outcome, median(times)


def compare(files: tuple[Path, Path]) -> None:
    if sys.platform != "linux":
        raise SystemExit("Only Linux can hold a process to some cores.")
    expected, direct = timed(lambda: twelve_numbers(*files))
    print(f"  directly: {direct:.1f} s")
    for cores in ({min(everywhere := usable_cores())}, everywhere):
        os.sched_setaffinity(0, cores)
        ours, seconds = timed(lambda: list(evaluate(*files).summary.values()))
        assert np.allclose(ours, expected, rtol=0, atol=1e-9)
        print(f"  mmvis on {len(cores)} cores: {seconds:.2f} s, {direct / seconds:.1f}x")


def main() -> None:
    for classes in (1, 3):
        print(f"Scoring 300 videos with 10 tracks of {classes} classes each")
        with tempfile.TemporaryDirectory() as scratch:
            compare(write_case(Path(scratch), 0, 300, 10, 30, (1280, 720), classes))


if __name__ == "__main__":
    main()
