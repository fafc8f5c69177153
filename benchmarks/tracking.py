"""Times `mmvis track` on a video that is repeated to several lengths, and on many short copies.

Beside each speed stands that of plain PyAV on the CPU, which only decodes or, with the overlay,
decodes and encodes.
"""

import argparse
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import av

from benchmarks.commands import mmvis
from mmvis.distributed.ranks import usable_cores
from mmvis.inference.predictor import Predictor
from mmvis.video.files import VideoFile
from mmvis.video.movie import ENCODING

SHORT = 150  # frames, of each of the many files
AT_ONCE = 4  # files, for their floor
_DONE = re.compile(r"^(\S+ \S+) - .* in (\d+) frames?, ([\d.]+) frames/s$", re.MULTILINE)
_ALL_DONE = re.compile(r"^(\S+ \S+) - INFO - Done: ", re.MULTILINE)


def repeat(video: Path, frames: int, out: Path) -> Path:
    """The video's packets over and over, which takes no encoding."""
    with av.open(str(video)) as source, av.open(str(out), "w") as target:
        stream = source.streams.video[0]
        target.metadata["title"] = out.name  # Exact copies would be tracked only once.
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


def recoded(video: Path, frames: int, out: Path, codec: str, size: tuple[int, int]) -> Path:
    """Encodes at most so many of the video's frames again, in that codec and size."""
    with av.open(str(video)) as source, av.open(str(out), "w") as target:
        options = {"preset": "ultrafast"}
        options |= {"x265-params": "log-level=none"} if codec == "hevc" else {}
        stream = target.add_stream(codec, source.streams.video[0].average_rate, options)
        stream.codec_context.width, stream.codec_context.height = size
        for frame in [*islice(source.decode(video=0), frames), None]:
            target.mux(stream.encode(frame))
    return out


def network_alone(predictor: Predictor, video: Path, frames: int) -> float:
    """Returns the frames a second, masks included, on one batch that is loaded already."""
    footage, rows = VideoFile(video), predictor.batch_size
    batch = predictor.prepare([x.load() for x in islice(footage.frames(), rows)], footage.size)
    batch = batch._replace(inputs=(batch.inputs[0].to(predictor.compute.device), *batch.inputs[1:]))
    list(predictor.detect([batch]))
    start = time.perf_counter()
    done = sum(1 for _ in predictor.detect([batch] * (frames // rows + 1)))
    return done / (time.perf_counter() - start)


def decode(video: Path) -> int:
    with av.open(str(video)) as source:
        stream = source.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        return sum(1 for _ in source.decode(stream))


def recode(folder: Path, video: Path) -> int:
    """With the overlay's settings. The frames go to the encoder as they are, unconverted."""
    with av.open(str(video)) as source, av.open(str(folder / video.name), "w") as target:
        stream, frames = source.streams.video[0], 0
        copy = target.add_stream("h264", stream.average_rate, ENCODING)
        decoder, encoder = stream.codec_context, copy.codec_context
        encoder.width, encoder.height = decoder.width, decoder.height
        decoder.thread_type, encoder.thread_type = "AUTO", "FRAME"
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
    speed: float  # frames a second, from opening the first video until the tables are written
    wait: float  # seconds from a command for one frame until that frame is saved
    memory: float  # peak MiB
    objects: float  # a frame


def measure(checkpoint: str, footage: Path, flags: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as out:
        command = "track", checkpoint, min(footage.iterdir()), "--out", Path(out, "first")
        began = time.time()
        wait = _videos_in(mmvis(*command, "--end", "1f", *flags).log)[0][0] - began
        finished = mmvis("track", checkpoint, footage, "--out", Path(out, "all"), *flags)
        rows = Path(out, "all/tracks.csv").read_bytes().count(b"\n") - 1
    done, (ended,) = _videos_in(finished.log), _ALL_DONE.findall(finished.log)
    start, total = min(end - frames / speed for end, frames, speed in done), sum(x[1] for x in done)
    speed = total / (datetime.fromisoformat(ended).timestamp() - start)
    return Run(speed, wait, finished.peak_bytes / 2**20, rows / total)


def _videos_in(log: str) -> list[tuple[float, int, float]]:
    """Lists when each video was done, its frames and its speed."""
    return [
        (datetime.fromisoformat(when).timestamp(), int(frames), float(speed))
        for when, frames, speed in _DONE.findall(log)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to mmvis track.")
    parser.add_argument("checkpoint")
    parser.add_argument("video", type=Path, help="an H.264 file")
    parser.add_argument("--frames", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--files", type=int, default=128, help=f"of {SHORT} frames each, or 0")
    parser.add_argument("--overlay", nargs="+", choices=["no", "yes"], default=["no", "yes"])
    args, flags = parser.parse_known_args()
    print(f"{len(usable_cores())} cores")
    print(" files  frames  overlay  frames/s      PyAV  share  one frame, s  peak MiB  objects")
    for files, frames in [(1, x) for x in args.frames] + [(args.files, SHORT)] * bool(args.files):
        with tempfile.TemporaryDirectory() as scratch:
            for number in range(files):
                repeat(args.video, frames, (footage := Path(scratch)) / f"{number}.mp4")
            for overlay in args.overlay:
                own = flags + ["--no-overlay"] * (overlay == "no")
                speed, wait, memory, objects = measure(args.checkpoint, footage, own)
                most = floor(footage, overlay == "yes")
                speeds = f"{speed:10.1f}{most:10.1f}{speed / most:7.0%}"
                rest = f"{wait:14.1f}{memory:10.0f}{objects:9.1f}"
                print(f"{files:6}{frames:8}{overlay:>9}{speeds}{rest}", flush=True)


if __name__ == "__main__":
    main()
