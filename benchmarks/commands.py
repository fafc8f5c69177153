"""Runs mmvis as its users do."""

import subprocess
import sys


def mmvis(*arguments: object) -> None:
    """A command that fails ends the benchmark, with its log."""
    command = [sys.executable, "-m", "mmvis", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
