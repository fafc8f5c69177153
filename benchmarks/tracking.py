"""Times `mmvis track` on a video that is repeated to several lengths, and notes its peak memory."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import av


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


def measure(checkpoint: str, video: Path, flags: list[str]) -> tuple[float, float, int]:
    """Frames a second from opening the video to closing the files, peak MiB, and rows."""
    out = video.with_suffix("")
    arguments = ["track", checkpoint, str(video), "--out", str(out), "--restart", *flags]
    command = [sys.executable, "-m", "mmvis", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        log, usage = process.stderr.read(), os.wait4(process.pid, 0)[2]
    if not (found := re.search(r"([\d.]+) frames/s", log)):
        raise SystemExit(log)
    rows = (out / "tracks.csv").read_bytes().count(b"\n") - 1
    return float(found[1]), usage.ru_maxrss / 1024, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to mmvis track.")
    parser.add_argument("checkpoint")
    parser.add_argument("video", type=Path, help="an H.264 file")
    parser.add_argument("--frames", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--overlay", nargs="+", choices=["no", "yes"], default=["no", "yes"])
    args, flags = parser.parse_known_args()
    print(f"{'frames':>8}{'overlay':>9}{'frames/s':>10}{'peak MiB':>10}{'objects a frame':>17}")
    with tempfile.TemporaryDirectory() as scratch:
        for frames in args.frames:
            video = repeat(args.video, frames, Path(scratch, f"{frames}.mp4"))
            for overlay in args.overlay:
                own = flags + ["--no-overlay"] * (overlay == "no")
                speed, memory, rows = measure(args.checkpoint, video, own)
                print(
                    f"{frames:8}{overlay:>9}{speed:10.1f}{memory:10.0f}{rows / frames:17.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
