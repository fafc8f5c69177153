"""Defines what is asked of a model that makes masks from clicks.

Frames are BGR, and coordinates are pixels.
"""

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from mmvis.formats.prompts import Box, Point
from mmvis.video.frames import Frame

Bitmap = NDArray[np.bool_]  # [height, width] of its frame
Encoded = TypeVar("Encoded")


class Hint(NamedTuple):
    """Holds what is known of one object in one frame: at least a box, a point on it, or a mask."""

    box: Box | None = None
    on: tuple[Point, ...] = ()
    off: tuple[Point, ...] = ()
    mask: Bitmap | None = None  # an earlier answer, which the rest refines


class Answer(NamedTuple):
    """Holds the model's mask of one object in one frame."""

    mask: Bitmap  # empty where the object is absent
    confidence: float  # from 0 to 1: the model's own estimate of the mask's IoU
    # How strongly it claims each pixel, if the model says: from 1 in the mask, and 0 outside.
    strength: NDArray[np.uint8] | None = None


class Step(NamedTuple):
    """Holds a frame to propagate objects into, and its anchors: the masks known in it, by object.

    An object joins at its first anchor, and a later one corrects it. An empty anchor says that it
    is absent from this frame, and None that it is to be propagated no further.
    """

    frame: Frame
    anchors: Mapping[int, Bitmap | None] = {}


class Promptable(Protocol[Encoded]):
    """Makes masks from prompts.

    It keeps no state, so `segment` may be called between the steps of `propagate`.
    """

    @property
    def slow(self) -> bool:
        """Tells whether a frame takes seconds, as it does on a CPU."""

    def encode(self, frame: Frame) -> Encoded:
        """Returns a frame's features, which are costly: keep them while it is clicked on."""

    def segment(self, encoded: Encoded, hints: Sequence[Hint]) -> list[Answer]:
        """Returns an answer for each hint, by itself. The masks may overlap."""

    def propagate(self, steps: Iterable[Step]) -> Generator[dict[int, Answer], None, None]:
        """Yields for each step an answer for each object that has joined.

        An anchor is given back as the answer.

        To propagate backwards, give the frames backwards. A propagated mask shares no pixel with
        another answer. Steps are taken one at a time, and memory does not grow with their number.
        Drop or close the generator to cancel.
        """
