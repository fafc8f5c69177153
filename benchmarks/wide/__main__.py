"""Times each command and public function at a usual size, and at ten times that."""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks.inputs import FULL
from benchmarks.speed import Bench
from benchmarks.wide.files import file_jobs, print_starts
from benchmarks.wide.jobs import print_table
from benchmarks.wide.networks import network_jobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a 720p H.264 file")
    parser.add_argument(
        "--sets",
        nargs="+",
        choices=["files", "networks"],
        default=["files", "networks"] if torch.cuda.is_available() else ["files"],
        help="the jobs on files, or those that run a network (default: both if there is a GPU)",
    )
    parser.add_argument("--only", nargs="+", default=[""], help="words of the jobs' titles")
    parser.add_argument("--factors", type=float, nargs="+", default=[1, 10], help="of the sizes")
    parser.add_argument("--segment-model", help="as for mmvis convert")
    args = parser.parse_args()
    flags = ["--segment-model", args.segment_model] if args.segment_model else []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.video, Path(scratch), FULL, {}, None)
        jobs = file_jobs(bench) if "files" in args.sets else []
        jobs += network_jobs(bench, flags) if "networks" in args.sets else []
        chosen = [job for job in jobs if any(word in job.title for word in args.only)]
        have_run = print_table(chosen, args.factors)
        if "files" in args.sets:
            print_starts(bench, args.only)
        raise SystemExit(not have_run)


if __name__ == "__main__":
    main()
