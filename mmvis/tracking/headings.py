"""Finds which way the objects face at their tracklets' ends, from their axes and their motion.

An animal that goes along its body's axis mostly keeps its heading through a contact, where its
masks are too poor to follow. Directions are complex numbers x + iy, with y downwards.
"""

import numpy as np
from numpy.typing import NDArray

from mmvis.base.groups import Floats, Ints

Points = NDArray[np.complex128]

_WINDOW = 20  # frames at a tracklet's end, whose motion tells the head from the tail
_ALIGNED = 0.1, 0.3  # the mean cosine of twice the angle from axis to motion: no trust, and all


def end_headings(
    centres: Points, degrees: Floats, sizes: Floats, starts: Ints, lengths: Ints
) -> tuple[Points, Points]:
    """Returns each tracklet's first and last heading, whose lengths from 0 to 1 say how sure it is.

    A tracklet's rows lie together from its start. No heading is sure unless the video's objects go
    along their axes, as round ones and people do not.
    """
    axes = np.exp(-1j * np.unwrap(np.radians(np.nan_to_num(degrees), dtype=float), period=np.pi))
    moves = np.diff(centres, prepend=centres[0]) / sizes * axes.conj()  # forwards, and sideways
    moves[starts] = 0
    ways = abs(moves) + 1e-9
    alignment = np.interp(((moves**2).real / ways).sum() / ways.sum(), _ALIGNED, (0, 1))
    travelled, ends = moves.real.cumsum(), starts + lengths - 1
    span = np.minimum(lengths - 1, _WINDOW)
    first = axes[starts] * np.tanh(travelled[starts + span] - travelled[starts])
    last = axes[ends] * np.tanh(travelled[ends] - travelled[ends - span])
    return alignment * first, alignment * last
