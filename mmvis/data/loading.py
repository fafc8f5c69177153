"""Loads a frame as the network takes it, or leaves that work to the GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmvis.data.views import View
from mmvis.video.frames import (
    DepthScales,
    Frame,
    Size,
    decode_frame,
    decode_image,
    plain_jpeg_size,
    read_file,
)
from mmvis.video.planes import Planes


@dataclass(frozen=True)
class Jpeg:
    """Holds a frame that is left encoded for the GPU, and the view to take of it."""

    path: Path
    content: NDArray[np.uint8]
    view: View

    @classmethod
    def if_plain(
        cls, path: Path, content: NDArray[np.uint8], frame_size: Size, view: View
    ) -> "Jpeg | None":
        """Returns the file's content as such a frame, unless only the CPU can judge it."""
        return cls(path, content, view) if plain_jpeg_size(content) == frame_size else None

    @property
    def shape(self) -> tuple[int, int, int]:
        """Returns the shape that the frame will have once it is decoded and resized."""
        return self.view.size[1], self.view.size[0], 3

    def decode(self) -> Frame:
        """Decodes and resizes the frame on the CPU instead."""
        return self.view.pixels(decode_image(self.path, self.content))


@dataclass(frozen=True)
class Unresized:
    """Holds a decoded frame that the GPU is to resize."""

    frame: Frame
    view: View

    def decode(self) -> Frame:
        """Resizes the frame on the CPU instead."""
        return self.view.pixels(self.frame)


@dataclass(frozen=True)
class Unconverted:
    """Holds a video's frame that the GPU is to convert to BGR, and to resize."""

    planes: Planes
    load: Callable[[], Frame]
    view: View

    def decode(self) -> Frame:
        """Converts and resizes the frame on the CPU instead."""
        return self.view.pixels(self.load())


def load_frame(
    path: Path, frame_size: Size, view: View, defer: bool = False, scales: DepthScales | None = None
) -> Frame | Jpeg:
    """Returns the frame as the network takes it. With `defer`, a plain JPEG stays encoded.

    `scales` is as for `read_frame`.
    """
    content = read_file(path)
    if defer and (jpeg := Jpeg.if_plain(path, content, frame_size, view)):
        return jpeg
    return view.pixels(decode_frame(path, content, frame_size, scales))
