"""Draws an overlay's frames in other processes, which have interpreter locks of their own.

A process gets the pixels through shared memory and the marks through a socket. It keeps nothing,
and ends when the socket does. So it cannot outlive the command, and if it fails, its frames are
drawn here instead.
"""

import logging
import math
import mmap
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from queue import SimpleQueue

import cv2
import numpy as np

from mmvis.drawing.overlay import Image, Mark, Style, draw_on
from mmvis.video.movie import convert, planes_shape

log = logging.getLogger(__name__)

Order = tuple[Sequence[Mark], Style, str]  # a frame's marks, their style, and its caption


class Painters:
    """Any thread may use them. With no process, that thread draws."""

    def __init__(self, processes: int) -> None:
        self._all, self._idle = list[_Painter](), SimpleQueue[_Painter]()
        with suppress(OSError):
            for _ in range(processes if hasattr(os, "memfd_create") else 0):
                self._all.append(_Painter())
                self._idle.put(self._all[-1])

    def paint(self, images: Sequence[Image], orders: Sequence[Order]) -> Image:
        """Frames of one size, drawn and converted for a Movie."""
        if self._all:
            painter = self._idle.get()
            try:
                return painter.paint(images, orders)
            except (OSError, EOFError) as error:
                log.debug("A drawing process has failed: %r", error)
            finally:
                self._idle.put(painter)
        planes = np.empty((len(images), *planes_shape(images[0].shape)), np.uint8)
        _paint((image.copy() for image in images), orders, planes)
        return planes

    def close(self) -> None:
        for painter in self._all:
            painter.close()


class _Painter:
    def __init__(self) -> None:
        self.memory = _Memory(os.memfd_create("mmvis-frames"))
        self.line, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(self.memory.file)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[self.memory.file],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            )

    def paint(self, images: Sequence[Image], orders: Sequence[Order]) -> Image:
        shape = len(images), *images[0].shape
        shared, planes = self.memory.arrays(shape)
        cv2.vconcat(images, shared.reshape(-1, *shape[2:]))
        self.line.sendall(pickle.dumps((shape, orders), pickle.HIGHEST_PROTOCOL))
        if not self.line.recv(1):
            raise EOFError
        return planes.copy()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.line.close()
        os.close(self.memory.file)


class _Memory:
    """Two processes see it. It grows as needed."""

    def __init__(self, file: int) -> None:
        self.file, self.content = file, np.empty(0, np.uint8)

    def arrays(self, shape: tuple[int, ...]) -> tuple[Image, Image]:
        """For images [N, H, W, 3], and for their planes."""
        converted = shape[0], *planes_shape(shape[1:])
        middle, end = math.prod(shape), math.prod(shape) + math.prod(converted)
        if end > len(self.content):
            os.posix_fallocate(self.file, 0, end)
            self.content = np.frombuffer(mmap.mmap(self.file, end), np.uint8)
        return self.content[:middle].reshape(shape), self.content[middle:end].reshape(converted)


def _paint(images: Iterable[Image], orders: Sequence[Order], planes: Image) -> None:
    for image, (marks, style, caption), out in zip(images, orders, planes, strict=True):
        draw_on(image, marks, None, style, caption)
        convert(image, out)


def _serve(memory: _Memory) -> None:
    cv2.setNumThreads(1)
    while True:  # until an EOFError
        shape, orders = pickle.load(sys.stdin.buffer)
        images, planes = memory.arrays(shape)
        _paint(images, orders, planes)
        os.write(sys.stdin.fileno(), b".")


if __name__ == "__main__":
    _serve(_Memory(int(sys.argv[1])))
