"""The cost of `track --count`, on a generated video and on one of ten times its length.

Twenty fish circle in a tank and cross each other's paths. Their true masks stand for a network's.
"""

import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np

from benchmarks.growth import MOST_GROWTH
from benchmarks.tank import FISH, HEIGHT, LOOP, RATE, WIDTH, masks_at, write_tank
from mmvis.inference.batch.second_pass import SecondPass
from mmvis.inference.outputs.detections import detections
from mmvis.inference.tracked import TrackedFrame, TrackedObject
from mmvis.masks import rle
from mmvis.video.footage import find_footage

LOOPS = 4, 40


def objects_at(frame: int) -> list[TrackedObject]:
    return [
        TrackedObject(track, "fish", 0.9, (0, 0, 1, 1), rle.encode(mask, HEIGHT, WIDTH))
        for track, mask in enumerate(masks_at(frame), 1)
    ]


def main() -> None:
    loop, totals = list(map(objects_at, range(LOOP))), []
    print(
        "| Frames | Pieces | Describe and keep (s) | Cut and join (s) | Read back (s) | MB kept |"
    )
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        write_tank(Path(folder), 1)
        (footage,), kept = find_footage(Path(folder, "tank.mp4")), Path(folder, "kept.jsonl")
        images = [shot.load() for shot in footage.frames()]
        for frames in (LOOP * loops for loops in LOOPS):
            clock = [time.process_time()]
            with detections(kept, ["fish"]) as sink:
                for at in range(frames):
                    frame = TrackedFrame(at, at / RATE, images[at % LOOP], loop[at % LOOP], False)
                    sink([frame])[0]()
            clock.append(time.process_time())
            found = SecondPass(kept, {None: FISH})
            clock.append(time.process_time())
            deque(found.frames(footage, ["fish"], with_pixels=False), maxlen=0)
            seconds = np.diff([*clock, time.process_time()])
            totals.append(seconds.sum())
            figures = " | ".join(f"{x:.1f}" for x in (*seconds, kept.stat().st_size / 1e6))
            print(f"| {frames} | {len(found.tracks)} | {figures} |", flush=True)
    if totals[1] > MOST_GROWTH * totals[0]:
        sys.exit(f"Ten times the frames took {totals[1] / totals[0]:.0f} times as long.")


if __name__ == "__main__":
    main()
