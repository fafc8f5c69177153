"""What every kind of output does."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from mmvis.data.footage import Footage
from mmvis.files import write_error
from mmvis.inference.streams import TrackedFrame

# Any thread may call a Sink with a frame. What it returns must then be called in the frames' order.
Sink = Callable[[TrackedFrame], Callable[[], object]]


class Source(NamedTuple):
    footage: Footage
    title: str  # as the user knows it
    name: str  # for files


Output = Callable[[Source], AbstractContextManager[Sink]]


class Lines:
    """A text file that grows by whole pieces, each of which outlives the process at once."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path, self.file = path, path.open("wb", buffering=0)

    def add(self, text: str) -> None:
        rest, start = text.encode(errors="replace"), self.file.tell()
        try:
            while rest:
                rest = rest[self.file.write(rest) :]
        except OSError as error:
            if self.file.tell() > start:
                self.file.truncate(start)
            raise write_error(self.path, error) from None

    def close(self) -> None:
        self.file.close()
