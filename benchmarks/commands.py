"""Runs mmvis, or other Python, as a process, and measures its time and its peak memory."""

import subprocess
import sys
import time
from typing import NamedTuple

# Linux counts a parent's peak memory in its child's, so a small process stands between the two.
_WATCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print("", usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss)
sys.exit(status)
"""


class Finished(NamedTuple):
    """Holds what a process cost, and what it printed."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int  # resident, of the process or of its largest child
    output: str
    log: str


def python(*arguments: object) -> Finished:
    """Runs Python with these arguments. A failure ends the benchmark, with the log."""
    command = [sys.executable, "-S", "-c", _WATCHER, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr or f"The process ended with status {done.returncode}.")
    output, cpu, peak = done.stdout.rsplit(" ", 2)
    return Finished(time.perf_counter() - start, float(cpu), int(peak), output.strip(), done.stderr)


def mmvis(*arguments: object) -> Finished:
    """Runs a command as its users do."""
    return python("-m", "mmvis", *arguments)
