"""Turns the signals of terminals and schedulers, and the deadline, into a request to stop."""

import os
import signal
import threading
import time
from types import FrameType
from typing import Self

from mmvis.base.locks import signals_named
from mmvis.distributed.ranks import SPAWNER_PID

OUT_OF_TIME = "the time limit"


def stop_signals() -> list[signal.Signals]:
    """Returns the signals that ask a run to stop. Under nohup, SIGHUP is not one."""
    hang_up = [x for x in signals_named("SIGHUP") if signal.getsignal(x) != signal.SIG_IGN]
    return signals_named("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGBREAK") + hang_up


class StopRequest:
    """Records signals within its `with` block, so that a run can save before it stops.

    A second Ctrl-C stops at once.
    """

    def __init__(self, deadline: float | None = None) -> None:
        self.deadline, self.spawner = deadline, os.environ.get(SPAWNER_PID)
        self.received: list[str] = []

    @property
    def reason(self) -> str | None:
        """Returns why the run should stop, or None if it may go on."""
        if self.received:
            return self.received[0]
        if self.spawner and self.spawner != str(os.getppid()):
            return "the end of the process that started the ranks"
        late = self.deadline is not None and time.monotonic() >= self.deadline
        return OUT_OF_TIME if late else None

    def __enter__(self) -> Self:
        on_main_thread = threading.current_thread() is threading.main_thread()
        self.before = {s: signal.signal(s, self._receive) for s in stop_signals() if on_main_thread}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.before.items():
            signal.signal(number, handler)

    def _receive(self, number: int, _: FrameType | None) -> None:
        self.received.append(signal.Signals(number).name)
        if self.received.count("SIGINT") > 1:
            raise KeyboardInterrupt
