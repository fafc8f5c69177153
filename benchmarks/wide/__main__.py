"""Times each command and public function at a usual size, and at ten times that."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.speed import FULL, Bench
from benchmarks.wide.jobs import print_table
from benchmarks.wide.networks import network_jobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a 720p H.264 file")
    parser.add_argument("--only", nargs="+", default=[""], help="words of the jobs' titles")
    parser.add_argument("--factors", type=float, nargs="+", default=[1, 10], help="of the sizes")
    parser.add_argument("--segment-model", help="as for mmvis convert")
    args = parser.parse_args()
    flags = ["--segment-model", args.segment_model] if args.segment_model else []
    with tempfile.TemporaryDirectory() as scratch:
        jobs = network_jobs(Bench(args.video, Path(scratch), FULL, {}, None), flags)
        chosen = [job for job in jobs if any(word in job.title for word in args.only)]
        raise SystemExit(not print_table(chosen, args.factors))


if __name__ == "__main__":
    main()
