"""The cost of `track --count`, on a generated video and on one of ten times its length.

Twenty fish circle in a tank and cross each other's paths. Their true masks stand for a network's.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.growth import MOST_GROWTH
from benchmarks.tank import FISH, LOOP, detections_of, looped, masks_at, write_tank
from mmvis import load_tracks
from mmvis.formats.store import APPEARANCE, VideoStore
from mmvis.tracking.reid import describe
from mmvis.tracking.second_pass import assign_identities

LOOPS = 4, 40


def main() -> None:
    masks, totals = [detections_of(masks_at(frame)).masks for frame in range(LOOP)], []
    print("| Frames | Describe and store (s) | Cut and join (s) | Read back (s) | MB stored |")
    print("|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        write_tank(Path(folder), 1)
        tank = load_tracks(Path(folder, "tracks"))
        once, images = tank["tank"], [frame.load() for frame in tank.footage("tank").frames()]
        for loops in LOOPS:
            store, clock = VideoStore(Path(folder, str(loops)), once.info), [time.process_time()]
            for loop in range(loops):
                part = looped(once, range(loop, loop + 1))
                features = np.concatenate(list(map(describe, images, masks)))
                store.append(replace(part, columns={**part.columns, APPEARANCE: features}))
            clock.append(time.process_time())
            parts = (store.read_parts([path], [APPEARANCE]) for path in store.parts())
            store.write_identities(assign_identities(parts, {None: FISH})[0])
            clock.append(time.process_time())
            store.read()
            seconds = np.diff([*clock, time.process_time()])
            totals.append(seconds.sum())
            size = sum(path.stat().st_size for path in store.parts()) / 1e6
            print(f"| {loops * LOOP} | " + " | ".join(f"{x:.1f}" for x in (*seconds, size)) + " |")
    if totals[1] > MOST_GROWTH * totals[0]:
        sys.exit(f"Ten times the frames took {totals[1] / totals[0]:.0f} times as long.")


if __name__ == "__main__":
    main()
