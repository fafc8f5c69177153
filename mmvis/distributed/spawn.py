"""Starts the ranks of one node, with no other launcher, for `--gpus N` and for sweeps."""

import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Sequence

from mmvis.base.errors import MmvisError
from mmvis.distributed.deadline import START_TIME, STARTED
from mmvis.distributed.ranks import LAUNCH_ID, SPAWNER_PID
from mmvis.distributed.signals import stop_signals

_GRACE_SECONDS = 30  # for the other ranks to notice by themselves that one has ended


def spawn(
    arguments: Sequence[str], count: int, on_signal: Callable[[int], None] | None = None
) -> int:
    """Runs `mmvis ARGUMENTS` as `count` ranks, passes signals on, and returns their status.

    A single process gets no rank, and so needs no process group.
    """
    shared = {LAUNCH_ID: uuid.uuid4().hex, "WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
    places = [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(count)]
    inherited = os.environ | {START_TIME: str(STARTED)}
    if sys.platform != "win32":  # There a venv's launcher is the parent, and none ever changes.
        inherited[SPAWNER_PID] = str(os.getpid())
    ranks = [
        subprocess.Popen([sys.executable, "-m", "mmvis", *arguments], env=inherited | place)
        for place in (places if count > 1 else [{}])
    ]

    def forward(number: int, _: object) -> None:
        if on_signal:
            on_signal(number)
        if sys.platform == "win32":  # The console has told the ranks, and SIGTERM would kill them.
            return
        # A terminal sends Ctrl-C to the ranks as well, and a second one would skip the save.
        for process in ranks:
            process.send_signal(signal.SIGTERM if number == signal.SIGINT else number)

    before = {number: signal.signal(number, forward) for number in stop_signals()}
    try:
        while not any(statuses := [process.poll() for process in ranks]) and None in statuses:
            time.sleep(0.05)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(process.poll() is None for process in ranks) and time.monotonic() < deadline:
            time.sleep(0.05)
    finally:
        for process in ranks:
            process.kill()
            process.wait()
        for number, handler in before.items():
            signal.signal(number, handler)
    for rank, status in enumerate(statuses):
        if status and status < 0:
            name = signal.Signals(-status).name
            raise MmvisError(f"Rank {rank} was ended by {name}. Run the same command to continue.")
    return next(filter(None, statuses), 0)
