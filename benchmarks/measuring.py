"""CPU time and peak memory of `mmvis measure`, on tables of random walks."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import mmvis

HEADER = "video,frame,time,track,class,score,x1,y1,x2,y2,centroid_x,centroid_y,area,orientation\n"
ROW = '"{}",{},{:.4f},{},"fish",0.9500,100.0,100.0,120.0,120.0,{:.2f},{:.2f},300,12.5\n'
TRACKS = 10
ZONES = {
    "version": 1,
    "zones": [
        {"name": "corner", "polygon": [[0, 0], [300, 0], [300, 300], [0, 300]]},
        {"name": "middle", "centre": [500, 500], "radius": 200},
    ],
    "lines": [{"name": "gate", "points": [[500, 0], [500, 1000]]}],
}


def write_table(path: Path, videos: int, frames: int) -> None:
    """One detection in a hundred is missed."""
    random, points = np.random.default_rng(0), np.full((TRACKS, 2), 500.0)
    with path.open("w") as file:
        file.write(HEADER)
        for video, frame in np.ndindex(videos, frames):
            points += random.normal(0, 2, points.shape)
            inside = abs(points % 2000 - 1000).tolist()
            for track in np.flatnonzero(random.random(TRACKS) > 0.01).tolist():
                file.write(ROW.format(video, frame, frame / 30, track + 1, *inside[track]))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for videos, frames in ((1, 30_000), (1, 300_000), (10, 30_000)):
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder, "tracks.csv"), videos, frames)
            Path(folder, "zones.json").write_text(json.dumps(ZONES))
            done = mmvis("measure", folder, "--smooth", 5)
        cost = f"{done.cpu_seconds:.1f} s, {done.peak_bytes >> 20} MiB"
        print(f"{videos} videos of {frames * TRACKS:,} rows: {cost}", flush=True)


if __name__ == "__main__":
    main()
