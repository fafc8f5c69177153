"""Starts the ranks of one node for `--gpus N`, with no other launcher."""

import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Sequence

from mmvis.base.errors import MmvisError
from mmvis.distributed.ranks import LAUNCH_ID, SPAWNER_PID
from mmvis.distributed.signals import stop_signals

_GRACE_SECONDS = 30  # for the other ranks to notice by themselves that one has ended


def spawn(arguments: Sequence[str], count: int) -> int:
    """Runs `mmvis ARGUMENTS` as `count` ranks, passes signals on, and returns their status."""
    shared = {LAUNCH_ID: uuid.uuid4().hex, "WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
    shared[SPAWNER_PID] = str(os.getpid())
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "mmvis", *arguments],
            env={**os.environ, **shared, "RANK": str(rank), "LOCAL_RANK": str(rank)},
        )
        for rank in range(count)
    ]

    def forward(number: int, _: object) -> None:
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
