"""Times `mmvis track` on a video that is repeated to several lengths, and on many short copies.

Beside each speed stands its floor: that of decoding alone or, with the overlay, of decoding and
encoding alone.
"""

import argparse
import os
import re
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import av

from benchmarks.commands import mmvis
from mmvis.base.paths import TABLE
from mmvis.inference.batch.record import PARTS
from mmvis.video.movie import ENCODING

SHORT = 150  # frames, of each of the many files
AT_ONCE = 4  # files, for their floor
_DONE = re.compile(r"^(\S+ \S+) - .* in (\d+) frames, ([\d.]+) frames/s$", re.MULTILINE)


def repeat(video: Path, frames: int, out: Path) -> Path:
    """The video's packets over and over, which takes no encoding."""
    with av.open(str(video)) as source, av.open(str(out), "w") as target:
        stream = source.streams.video[0]
        copy, written, shift = target.add_stream_from_template(stream), 0, 0
        period = round(1 / float(stream.average_rate * stream.time_base))
        for _ in count():
            source.seek(0)
            for packet in filter(lambda packet: packet.size, source.demux(stream)):
                if written == frames:
                    return out
                packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, copy
                target.mux(packet)
                written += 1
            shift = written * period
    return out


def decode(video: Path) -> int:
    with av.open(str(video)) as source:
        stream = source.streams.video[0]
        stream.thread_type = "AUTO"
        return sum(1 for _ in source.decode(stream))


def recode(folder: Path, video: Path) -> int:
    """With the overlay's settings. The frames go to the encoder as they are, unconverted."""
    with av.open(str(video)) as source, av.open(str(folder / video.name), "w") as target:
        stream, frames = source.streams.video[0], 0
        copy = target.add_stream("h264", stream.average_rate, ENCODING)
        copy.width, copy.height = stream.width, stream.height
        stream.thread_type, copy.thread_type = "AUTO", "FRAME"
        for frame in source.decode(stream):
            frame.pict_type = av.video.frame.PictureType.NONE  # The encoder chooses its own.
            frame.pts, frame.time_base = frames, 1 / stream.average_rate
            target.mux(copy.encode(frame))
            frames += 1
        target.mux(copy.encode(None))
    return frames


def floor(footage: Path, with_overlay: bool) -> float:
    """Frames a second, of plain PyAV on the folder's files."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(AT_ONCE) as pool:
        work, start = (
            partial(recode, Path(scratch)) if with_overlay else decode,
            time.perf_counter(),
        )
        return sum(pool.map(work, footage.iterdir())) / (time.perf_counter() - start)


class Run(NamedTuple):
    speed: float  # frames a second, from opening the first video to closing the last
    wait: float  # seconds from the command to the first row of a table
    warm_up: float  # those of them that come after opening the video, and so count in the speed
    memory: float  # peak MiB
    objects: float  # a frame


def measure(checkpoint: str, footage: Path, flags: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as out, ThreadPoolExecutor(1) as pool:
        began = time.time()
        running = pool.submit(mmvis, "track", checkpoint, footage, "--out", out, *flags)
        while not running.done() and not _has_rows(Path(out)):
            time.sleep(0.01)
        first, finished = time.time(), running.result()
        rows = Path(out, "tracks.csv").read_bytes().count(b"\n") - 1
    done = [
        (datetime.fromisoformat(when).timestamp(), int(frames), float(speed))
        for when, frames, speed in _DONE.findall(finished.log)
    ]
    start, total = min(end - frames / speed for end, frames, speed in done), sum(x[1] for x in done)
    speed = total / (max(done)[0] - start)
    return Run(speed, first - began, first - start, finished.peak_bytes / 2**20, rows / total)


def _has_rows(out: Path) -> bool:
    return any(path.read_bytes().count(b"\n") > 1 for path in out.glob(f"{PARTS}/*/{TABLE}"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to mmvis track.")
    parser.add_argument("checkpoint")
    parser.add_argument("video", type=Path, help="an H.264 file")
    parser.add_argument("--frames", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--files", type=int, default=128, help=f"of {SHORT} frames each, or 0")
    parser.add_argument("--overlay", nargs="+", choices=["no", "yes"], default=["no", "yes"])
    args, flags = parser.parse_known_args()
    print(f"{len(os.sched_getaffinity(0))} cores")
    print(" files  frames  overlay  frames/s     floor  share  first row, s  peak MiB  objects")
    for files, frames in [(1, x) for x in args.frames] + [(args.files, SHORT)] * bool(args.files):
        with tempfile.TemporaryDirectory() as scratch:
            first = repeat(args.video, frames, (footage := Path(scratch)) / "0.mp4")
            for number in range(1, files):
                shutil.copy(first, footage / f"{number}.mp4")
            for overlay in args.overlay:
                own = flags + ["--no-overlay"] * (overlay == "no")
                speed, wait, _, memory, objects = measure(args.checkpoint, footage, own)
                most = floor(footage, overlay == "yes")
                speeds = f"{speed:10.1f}{most:10.1f}{speed / most:7.0%}"
                rest = f"{wait:14.1f}{memory:10.0f}{objects:9.1f}"
                print(f"{files:6}{frames:8}{overlay:>9}{speeds}{rest}", flush=True)


if __name__ == "__main__":
    main()
