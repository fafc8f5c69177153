"""Finds a place for each object's tag where it hides no small object and no other tag."""

import math
from collections.abc import Iterator, Sequence

Box = tuple[int, int, int, int]  # x1, y1, x2, y2
Size = tuple[int, int]

_HARMLESS = 0.1  # the share of a box that a tag may cover


class TagPlacer:
    """Places the tags of one frame in turn, each clear of the boxes and the earlier tags."""

    def __init__(self, boxes: Sequence[Box], frame_size: Size) -> None:
        self.frame_size, self.taken = frame_size, list(boxes)

    def place(self, box: Box, sizes: Sequence[Size]) -> tuple[int, Box]:
        """Returns which of the ever shorter tags of these `sizes` to draw by a box, and where.

        It is the first that has a harmless place, or else the last, where it hides the least.
        """
        tried = ((choice, x) for choice, size in enumerate(sizes) for x in self._places(box, size))
        harmless = next((x for x in tried if self._hidden(x[1], _HARMLESS) <= _HARMLESS), None)
        found = harmless or (len(sizes) - 1, min(self._places(box, sizes[-1]), key=self._hidden))
        self.taken.append(found[1])
        return found

    def _places(self, box: Box, size: Size) -> Iterator[Box]:
        """Yields the places above, below, right and left of a box, moved inside the frame."""
        (x1, y1, x2, y2), (width, height) = box, size
        corners = [(x, y) for x in (x1, x2 - width) for y in (y1 - height, y2)]
        corners += [(x, y) for y in (y1, y2 - height) for x in (x2, x1 - width)]
        for x, y in corners:
            left = max(min(x, self.frame_size[0] - width), 0)
            top = max(min(y, self.frame_size[1] - height), 0)
            yield left, top, left + width, top + height

    def _hidden(self, place: Box, enough: float = math.inf) -> float:
        """Adds up the shares of the boxes and tags that a place covers, until that is `enough`."""
        (left, top, right, bottom), shares = place, 0.0
        for x1, y1, x2, y2 in self.taken:
            if left < x2 and x1 < right and top < y2 and y1 < bottom and x1 < x2 and y1 < y2:
                covered = (min(right, x2) - max(left, x1)) * (min(bottom, y2) - max(top, y1))
                if (shares := shares + covered / ((x2 - x1) * (y2 - y1))) > enough:
                    break
        return shares
