"""Describes a job that comes in any size, and times it beside its floor."""

import sys
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

Work = Callable[[], object]
Prepared = tuple[Work, Callable[[], float]]


class Job(NamedTuple):
    """Holds a row of the table.

    `prepare(size, folder)` writes the input into an empty folder. It returns the work, and a
    function that gives the seconds of its floor, which no design could beat.
    """

    title: str
    usual: int
    unit: str
    prepare: Callable[[int, Path], Prepared]


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def print_table(jobs: Sequence[Job], factors: Sequence[float]) -> bool:
    """Prints each job's seconds and its last floor, and tells whether all have run."""
    sizes = " | ".join(f"× {factor:g} (s)" for factor in factors)  # noqa: RUF001
    print(f"| Job | Usual size | {sizes} | Floor of the last (s) |")
    print("|---" * (3 + len(factors)) + "|")
    have_run = True
    for job in jobs:
        cells = []
        try:
            for position, factor in enumerate(factors, 1):
                with TemporaryDirectory() as folder:
                    work, floor = job.prepare(max(round(job.usual * factor), 1), Path(folder))
                    cells.append(seconds(work))
                    cells += [floor()] if position == len(factors) else []
        except (Exception, SystemExit):
            print(f"{job.title} failed:\n{traceback.format_exc()}", file=sys.stderr)
            have_run = False
        figures = " | ".join(f"{cell:.{1 if cell >= 1 else 2}f}" for cell in cells)
        print(f"| {job.title} | {job.usual:,} {job.unit} | {figures} |", flush=True)
    return have_run
