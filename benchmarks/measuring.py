"""Measures the CPU time and the peak memory of `mmvis measure`, on random walks."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import mmvis
from mmvis.formats.record import Record, write_record
from mmvis.formats.store import STORE, VideoStore
from mmvis.pipelines.tables import write_tables
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import CENTROID, DTYPES, VideoTracks

TRACKS, RATE = 10, 30
ZONES = {
    "version": 1,
    "zones": [
        {"name": "corner", "polygon": [[0, 0], [300, 0], [300, 300], [0, 300]]},
        {"name": "middle", "centre": [500, 500], "radius": 200},
    ],
    "lines": [{"name": "gate", "points": [[500, 0], [500, 1000]]}],
}


def write_walks(folder: Path, videos: int, length: int) -> None:
    """Writes a folder of tracks without masks. One detection in a hundred is missed."""
    random, frames = np.random.default_rng(0), np.arange(length)
    for video in range(1, videos + 1):
        walks = 500 + random.normal(0, 2, (length, TRACKS, 2)).cumsum(0)
        frame, track = np.nonzero(random.random((length, TRACKS)) > 0.01)
        values = {"frame": frame, "time": frame / RATE, "track": track + 1, "label": 0}
        values |= zip(CENTROID, abs(walks[frame, track] % 2000 - 1000).round(2).T, strict=True)
        columns = {x: np.full(len(frame), values.get(x, 1), kind) for x, kind in DTYPES.items()}
        info = VideoInfo(str(video), video, ["fish"], size=(1000, 1000), rate=RATE, stride=1)
        store = VideoStore(folder / STORE / info.title, info)
        store.append(VideoTracks(info, frames, frames / RATE, columns))
        store.save_info()
    write_record(folder, Record())
    write_tables(folder, with_results=False)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for videos, frames in ((1, 30_000), (1, 300_000), (10, 30_000)):
        with tempfile.TemporaryDirectory() as name:
            write_walks(folder := Path(name), videos, frames)
            (folder / "zones.json").write_text(json.dumps(ZONES))
            for source in ("the store", "an edited table"):
                done = mmvis("measure", folder, "--smooth", 5)
                cost = f"{done.cpu_seconds:.1f} s, {done.peak_bytes >> 20} MiB"
                print(f"{videos} videos of {frames * TRACKS:,} rows, {source}: {cost}", flush=True)
                with (folder / "tracks.csv").open("a") as table:
                    table.write("\n")


if __name__ == "__main__":
    main()
