"""Generated mishaps: each is flagged where it happens, and nothing else is."""

import numpy as np
import pytest

from mmvis.editor.flags import find_flags
from mmvis.editor.rows import ROW, MaskOrigin

LENGTH, AT = 100, 60


def swimmers(origin=MaskOrigin.PROPAGATED, speed=4):
    """Two that weave along their lanes, and whose areas vary by a tenth."""
    rng, time, rows = np.random.default_rng(0), np.arange(LENGTH), np.zeros((2, LENGTH), ROW)
    for lane, one in enumerate(rows, 1):
        one["centre"] = np.column_stack([speed * time, 100 * lane + 10 * np.sin(time / 5)])
        one["box"] = np.hstack([one["centre"] - (15, 6), one["centre"] + (15, 6)])
        one["area"] = rng.uniform(180, 220, LENGTH)
    rows["origin"] = origin
    return rows, np.ones(rows.shape, bool)


def flagged(rows, known):
    found = find_flags(rows, known).items()
    return {kind: list(map(tuple, np.argwhere(x).tolist())) for kind, x in found if x.any()}


@pytest.mark.parametrize("speed", [0, 4, 60])
def test_steady_motion_is_never_flagged(speed):
    assert flagged(*swimmers(speed=speed)) == {}


def test_an_object_slides_onto_another():
    rows, known = swimmers()
    rows[0, AT:] = rows[1, AT:]
    merged = [(one, frame) for one in (0, 1) for frame in range(AT, LENGTH)]
    assert flagged(rows, known) == {"jump": [(0, AT)], "merge": merged}


def test_two_tracks_swap():
    rows, known = swimmers(MaskOrigin.TRACKED)
    rows[:, AT:] = rows[::-1, AT:].copy()
    assert flagged(rows, known) == {"jump": [(0, AT), (1, AT)]}


def test_a_mask_swells_at_once_or_slowly():
    rows, known = swimmers()
    rows["area"][0, AT:] *= 2
    rows["area"][1, AT - 6 : AT + 7] = 200 * 1.2 ** (6 - abs(np.arange(-6, 7)))
    (marks,) = flagged(rows, known).values()
    assert {(0, AT), (1, AT)} <= set(marks) and all(abs(frame - AT) < 20 for _, frame in marks)


def test_an_object_is_dropped():
    rows, known = swimmers()
    rows["box"][0, AT:] = 0
    assert flagged(rows, known) == {"vanish": [(0, AT - 1), (0, AT)]}
    rows["origin"][0, AT:] = MaskOrigin.DRAWN  # The user says that it has left.
    assert flagged(rows, known) == {}


@pytest.mark.parametrize("origin", [MaskOrigin.PROPAGATED, MaskOrigin.TRACKED])
def test_a_track_ends_but_propagation_only_stops(origin):
    rows, known = swimmers(origin)
    rows[0, AT:], known[0, AT:] = np.zeros(1, ROW), False
    assert flagged(rows, known) == (
        {"vanish": [(0, AT - 1)]} if origin == MaskOrigin.TRACKED else {}
    )


def test_a_correction_flags_the_model_s_mask_beside_it():
    rows, known = swimmers()
    rows["origin"][0, AT] = MaskOrigin.CLICKED
    rows["centre"][0, :AT] += 50
    assert flagged(rows, known) == {"jump": [(0, AT - 1)]}
