"""Turns the signals of terminals and schedulers into a request to save and stop."""

import signal
import threading
from types import FrameType
from typing import Self

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


class StopRequest:
    """Within `with`, notes the first signal in `reason`. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.reason: str | None = None

    def __enter__(self) -> Self:
        on_main_thread = threading.current_thread() is threading.main_thread()
        self.before = {s: signal.signal(s, self._note) for s in SIGNALS if on_main_thread}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.before.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: FrameType | None) -> None:
        name = signal.Signals(number).name
        if name == self.reason == "SIGINT":
            raise KeyboardInterrupt
        self.reason = self.reason or name
