"""Runs mmvis commands one after another in the background, and follows their progress.

Each has a process of its own, so that no fault of a training can harm the editor or its edits.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

from mmvis.base.errors import INTERRUPTED, Unfinished
from mmvis.base.names import command
from mmvis.base.watching import WATCHED, Report
from mmvis.editor.model_thread import error_message

Words = Sequence[object]  # of a command, without the first, which is mmvis

PROGRAM = [sys.executable, "-P", "-m", "mmvis"]
_TAIL_BYTES = 2**14


class BackgroundRun:
    """Starts the commands at once, and appends their lines and their output to `log`."""

    def __init__(self, commands: Sequence[Words], log: Path) -> None:
        self.report: Report | None = None
        self.error: str | None = None
        self.is_stopping = False
        self._thread = threading.Thread(target=self._run, args=[commands, log], name="training")
        self._thread.start()

    @property
    def is_running(self) -> bool:
        """Tells whether a command is still at work, if only at saving before it stops."""
        return self._thread.is_alive()

    def stop(self) -> None:
        """Asks the command to save its work and end. The later ones are not started."""
        self.is_stopping = True

    def wait(self) -> None:
        """Waits until no command runs."""
        self._thread.join()

    def _run(self, commands: Sequence[Words], log: Path) -> None:
        try:
            with log.open("ab", buffering=0) as file:
                for words in commands:
                    file.write(f"$ {command(*words)}\n".encode())
                    status = self._follow(words, file)
                    # A terminal gives Ctrl+C to the command too.
                    if self.is_stopping or status in (Unfinished.status, INTERRUPTED):
                        return
                    if status:
                        self.error = _cause(status, log)
                        return
        except Exception as error:
            self.error = error_message(error)

    def _follow(self, words: Words, log: BinaryIO) -> int:
        """Runs one command, and returns its exit status. Closing the pipe makes it stop."""
        with subprocess.Popen(
            [*PROGRAM, *map(str, words)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | {WATCHED: "1"},
        ) as process:
            for line in process.stdout or ():
                if self.is_stopping:
                    break
                self.report = msgspec.json.decode(line, type=Report | None)
        self.report = None
        return process.returncode


def last_lines(log: Path) -> list[str]:
    """Returns the end of a log, or nothing if there is none yet."""
    if not log.is_file():
        return []
    with log.open("rb") as file:
        start = file.seek(max(log.stat().st_size - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace").splitlines()[1 if start else 0 :]


def _cause(status: int, log: Path) -> str:
    """Returns the message with which the log's last command has ended."""
    output = "\n".join(last_lines(log)).rpartition("$ mmvis ")[2]
    _, found, message = output.rpartition("\nerror: ")
    if status < 0:
        return "The command was killed, as happens when the memory runs out."
    return message if found else f"The command ended with the status {status}. See {log}."
