"""Keeps the last few positions of each track, to be drawn as its trail."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from mmvis.drawing.overlay import Mark


class Trails:
    """Follows the tracks through a video's frames. A trail reaches `length` frames back."""

    def __init__(self, length: int) -> None:
        self.length, self.now = length, 0
        self.seen = dict[int, deque[tuple[float, ...]]]()  # by track: (when, x, y)

    def added_to(self, marks: Sequence[Mark]) -> list[Mark]:
        """Returns the next frame's marks with their trails, which break where a track was lost."""
        if not self.length:
            return list(marks)
        self.now += 1
        oldest, trailed = self.now - self.length, []
        self.seen = {track: past for track, past in self.seen.items() if past[-1][0] >= oldest}
        for mark in marks:
            centre = mark.centre or np.reshape(mark.box, (2, 2)).mean(0)
            past = self.seen.setdefault(mark.track, deque(maxlen=self.length + 1))
            past.append((self.now, *centre))
            rows = np.array(past)
            rows = rows[rows[:, 0] >= oldest]
            trail = np.split(rows[:, 1:], np.flatnonzero(np.diff(rows[:, 0]) > 1) + 1)
            trailed.append(mark._replace(trail=trail))
        return trailed
