"""Peak memory of `mmvis track` by frame size: python -m benchmarks.footage_memory CHECKPOINT"""

import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.commands import mmvis
from mmvis.video.frames import Size

SIZES = {"720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160), "8K": (7680, 4320)}
FRAMES = 24


def write_video(path: Path, size: Size) -> None:
    width, height = size
    with av.open(path, "w") as file:
        stream = file.add_stream("h264", Fraction(25), {"preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = size
        for number in range(FRAMES):
            image = np.full((height, width, 3), 60, np.uint8)
            cv2.circle(image, (width * number // FRAMES, height // 2), height // 6, (0, 0, 255), -1)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        file.mux(stream.encode(None))


def main(checkpoint: str) -> None:
    for name, size in SIZES.items():
        with tempfile.TemporaryDirectory() as scratch:
            write_video(video := Path(scratch, "video.mp4"), size)
            done = mmvis("track", checkpoint, video, "--out", Path(scratch, "out"))
            print(f"{name}: {done.peak_bytes >> 20} MB")


if __name__ == "__main__":
    main(sys.argv[1])
