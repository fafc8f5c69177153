"""Turns the signals of terminals and schedulers, and the deadline, into a request to stop."""

import signal
import threading
import time
from types import FrameType
from typing import Self

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
OUT_OF_TIME = "the time limit"


class StopRequest:
    """Within `with`, signals only set `reason`. A second Ctrl-C stops at once."""

    def __init__(self, deadline: float | None = None) -> None:
        self.deadline = deadline
        self.received: list[str] = []

    @property
    def reason(self) -> str | None:
        if self.received:
            return self.received[0]
        late = self.deadline is not None and time.monotonic() >= self.deadline
        return OUT_OF_TIME if late else None

    def __enter__(self) -> Self:
        on_main_thread = threading.current_thread() is threading.main_thread()
        self.before = {s: signal.signal(s, self._note) for s in SIGNALS if on_main_thread}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.before.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: FrameType | None) -> None:
        self.received.append(signal.Signals(number).name)
        if self.received.count("SIGINT") > 1:
            raise KeyboardInterrupt
