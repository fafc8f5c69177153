"""Times scoring on the CPU, beside a direct version of the protocol."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np

from benchmarks.direct_scoring import twelve_numbers
from mmvis import rle
from mmvis.evaluation import evaluate

_SHAPES = 200  # Masks are drawn from these, which keeps writing a case quick.


def write_case(
    root: Path, seed: int, videos: int, tracks: int, frames: int, size: tuple[int, int]
) -> tuple[Path, Path]:
    """Annotations and results with that many tracks a video each, among three of 40 classes."""
    rng, (width, height) = np.random.default_rng(seed), size

    def drawn(centre: Any, radii: Any) -> tuple[rle.Rle, int]:
        bitmap = np.zeros((height, width), np.uint8)
        cv2.ellipse(bitmap, (tuple(centre), tuple(2 * radii), 0.0), (1,), cv2.FILLED)
        return rle.encode(rle.from_bitmap(bitmap > 0), height, width), int(bitmap.sum())

    outlines = rng.uniform([[0.2], [0.02]], [[0.8], [0.4]], (_SHAPES, 2, 2)) * size
    shapes = [[drawn(c + r * rng.normal(0, 0.1, 2), r) for _ in range(3)] for c, r in outlines]

    def track(shape: int, **fields: object) -> dict[str, Any]:
        own = [
            shapes[shape][i] if i < 3 else (None, None)
            for i in rng.choice(4, frames, p=[0.32] * 3 + [0.04])
        ]
        return fields | {"segmentations": [mask for mask, _ in own], "areas": [a for _, a in own]}

    truths, results = list[dict[str, Any]](), []
    for video in range(videos):
        classes = rng.choice(40, 3)
        for shape in rng.integers(_SHAPES, size=tracks):
            ids = {"video_id": video, "category_id": int(rng.choice(classes))}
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


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MMVIS_CACHE"] = scratch
        files = write_case(Path(scratch), 0, videos=300, tracks=10, frames=30, size=(1280, 720))
        start = time.process_time()
        ours = list(evaluate(*files).summary.values())
        middle = time.process_time()
        assert np.allclose(ours, twelve_numbers(*files), rtol=0, atol=1e-9)
        print(f"mmvis {middle - start:.1f} s, direct {time.process_time() - middle:.1f} s")


if __name__ == "__main__":
    main()
