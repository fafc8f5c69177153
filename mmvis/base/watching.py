"""Lets a command report its progress to the process that started it, and end when that one does.

The command sends a line through its standard output twice a second. Once the reader has closed
the pipe or has died, the next line fails, and the command stops as it does at SIGTERM. So no
signal has to pass between processes, which Windows would not allow.
"""

import os
import signal
import threading
import time
from contextlib import suppress

import msgspec
from tqdm import tqdm

WATCHED = "MMVIS_WATCHED"  # the environment variable by which the reader asks for reports

_INTERVAL = 0.5  # seconds

is_watched = threading.Event()
_bars = list[tqdm]()


class Report(msgspec.Struct):
    """Tells how far a command's latest progress bar has come."""

    title: str
    done: int
    total: int  # 0 if it is not known
    unit: str
    seconds_left: float | None


def watch(bar: tqdm) -> None:
    """Reports this progress bar until it closes, or a later one opens."""
    _bars[:] = [*(x for x in _bars if not x.disable), bar]  # A closed bar is disabled.


def report_if_watched() -> None:
    """Starts the reports if they were asked for. What the command prints then goes to stderr."""
    if os.environ.pop(WATCHED, None):
        is_watched.set()
        pipe = os.dup(1)
        os.dup2(2, 1)
        threading.Thread(target=_report, args=[pipe], name="mmvis-reports", daemon=True).start()


def _report(pipe: int) -> None:
    with suppress(OSError):
        while True:
            os.write(pipe, msgspec.json.encode(_latest_report()) + b"\n")
            time.sleep(_INTERVAL)
    signal.raise_signal(signal.SIGTERM)


def _latest_report() -> Report | None:
    if (bar := next((x for x in _bars[::-1] if not x.disable), None)) is None:
        return None
    rate = bar.format_dict["rate"]
    left = max(bar.total - bar.n, 0) / rate if rate and bar.total else None
    return Report(bar.desc, int(bar.n), int(bar.total or 0), bar.unit, left)
