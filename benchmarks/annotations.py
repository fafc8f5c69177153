"""Times reading annotation files of one and of ten times YouTube-VIS's size (6 GB)."""

import os
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.commands import python
from benchmarks.workload import YOUTUBE_VIS, write_annotations

_READ = """
import os, pathlib, sys, time
from mmvis.labels.checking import read_checked_annotations
start, user = time.perf_counter(), os.times().user
read_checked_annotations(pathlib.Path(sys.argv[1]))
seconds, user = time.perf_counter() - start, os.times().user - user
print(f"{seconds:6.1f} s, {user:.1f} s of it outside the kernel")
"""


def main() -> None:
    videos, length = YOUTUBE_VIS
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MMVIS_CACHE"] = scratch
        frame, path = Path(scratch, "0.jpg"), Path(scratch, "train.json")
        cv2.imwrite(str(frame), np.zeros((720, 1280, 3), np.uint8))
        for times in (1, 10):
            write_annotations([[frame]], times * videos, path, length)
            for cache in ("cold", "warm"):
                done = python("-c", _READ, path)
                title = f"Reading {path.stat().st_size / 1e9:5.2f} GB, {cache} cache"
                print(f"{title}: {done.output}, {done.peak_bytes / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
