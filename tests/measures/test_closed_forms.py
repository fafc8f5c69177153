"""Generated paths, whose distances, speeds, times in zones and crossings are known exactly."""

import math

import numpy as np
import pytest
from matplotlib.path import Path as Outline
from pytest import approx

from mmvis import measure

BAND = {"name": "band", "polygon": [[100, 0], [160, 0], [160, 900], [100, 900]]}
GATE = {"name": "gate", "points": [[130, 900], [130, 0]]}
ZONES = {"zones": [BAND], "lines": [GATE]}
CLOCKS = {
    "even": np.arange(601) / 30,
    "uneven": np.r_[0, np.sort(np.random.default_rng(0).uniform(0, 20, 599)), 20],
    "slowing": 20 * np.linspace(0, 1, 601) ** 1.5,
}


def table(times, x, y, frames=None, track=1):
    times, x, y, track = np.broadcast_arrays(times, x, y, track)
    frames = np.arange(len(times)) if frames is None else frames
    where = {"centroid_x": x, "centroid_y": y, "class": ["fish"] * len(x)}
    return {"frame": frames, "time": times, "track": track, **where}


def slanted(times, frames):
    """At 15 px/s, of which 12 are along x. It is in the band from 7.5 s to 12.5 s."""
    return table(times[frames], 10 + 12 * times[frames], 20 + 9 * times[frames], frames)


def only(columns, **conditions):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    (row,) = [row for row in rows if conditions.items() <= row.items()]
    return row


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize(("stride", "smooth"), [(1, 1), (1, 9), (5, 1), (3, 5)])
def test_an_even_pace_at_any_frame_rate(clock, stride, smooth):
    rows = slanted(CLOCKS[clock], np.arange(0, 601, stride))
    found = measure(rows, zones=ZONES, stride=stride, smooth=smooth, scale="10px=2mm")
    track, zone = only(found.tracks), only(found.zones)
    assert (track["duration"], track["distance"], track["unit"]) == (20, approx(60), "mm")
    assert (track["mean_speed"], track["top_speed"]) == approx((3, 3))
    assert (track["share_found"], track["gaps"], track["gap_time"]) == (1, 0, 0)
    expected = {"time": 5, "share": 0.25, "distance": 15, "first_time": 7.5, "entries": 1}
    assert {name: zone[name] for name in expected} == approx(expected)
    assert found.lines["direction"] == ["leftward", "rightward"]
    assert found.lines["crossings"] == [0, 1]


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize(("stride", "smooth"), [(1, 1), (4, 5)])
def test_a_gap_counts_only_if_it_is_bridged(clock, stride, smooth):
    times, frames = CLOCKS[clock], np.arange(0, 601, stride)
    missed = (times[frames] > 6) & (times[frames] < 11)  # It enters and crosses meanwhile.
    left, back = times[frames[missed][[0, -1]] + (-stride, stride)]
    rows, options = slanted(times, frames[~missed]), {"stride": stride, "smooth": smooth}

    found = measure(rows, zones=ZONES, max_gap=missed.sum() - 1, **options)
    track, zone = only(found.tracks), only(found.zones)
    assert (track["gaps"], track["gap_time"], track["duration"]) == (1, approx(back - left), 20)
    assert (track["distance"], track["mean_speed"]) == approx((15 * (20 - back + left), 15))
    assert track["share_found"] == approx(1 - missed.mean())
    assert (zone["time"], zone["entries"], zone["entries_in_gaps"]) == (approx(12.5 - back), 0, 1)
    assert (found.lines["crossings"], found.lines["crossings_in_gaps"]) == ([0, 0], [0, 1])

    found = measure(rows, zones=ZONES, max_gap=missed.sum(), **options)
    track, zone = only(found.tracks), only(found.zones)
    assert (track["gaps"], track["bridged_gaps"], track["distance"]) == (0, 1, approx(300))
    assert track["bridged_distance"] == approx(15 * track["bridged_time"])
    assert track["bridged_time"] == approx(back - left)
    assert (zone["time"], zone["bridged_time"], zone["entries"]) == approx((5, back - 7.5, 1))
    assert found.lines["crossings"] == found.lines["bridged_crossings"] == [0, 1]


def test_a_pause_of_the_camera_is_a_gap(caplog):
    times = np.r_[0:10, 100:110] / 10
    rows = table(times, np.r_[0:10, 500:510], 0)
    track = only(measure(rows).tracks)
    assert (track["distance"], track["gap_time"], track["mean_speed"]) == approx((18, 9.1, 10))
    assert "pauses, for up to 9.1 s" in caplog.text
    assert only(measure(rows, max_gap=90).tracks)["distance"] == 509


def test_a_rest_whose_frames_an_encoder_left_out_is_no_pause(caplog):
    times = np.r_[0:10, 53:63] / 10
    track = only(measure(table(times, 4 * np.arange(20), 0)).tracks)
    assert (track["distance"], track["measured_time"], track["gaps"]) == approx((76, 6.2, 0))
    assert "pauses" not in caplog.text


def test_laps_of_a_circle():
    times = CLOCKS["even"]
    angles = 2 * np.pi * times / 5 + 0.1  # four laps, clockwise on the screen, of 150 steps each
    zones = [{"name": "disc", "centre": [200, 250], "radius": 50}]
    lines = [
        {"name": "spoke", "points": [[200, 200], [100, 200]]},
        {"name": "diameter", "points": [[100, 200], [300, 200]]},
    ]
    rows = table(times, 200 + 50 * np.cos(angles), 200 + 50 * np.sin(angles))
    found = measure(rows, zones={"zones": zones, "lines": lines}, smooth=1)
    assert only(found.tracks)["distance"] == approx(600 * 100 * math.sin(math.pi / 150))
    zone = only(found.zones)  # Each circle holds a third of the other.
    assert (zone["share"], zone["entries"]) == (approx(1 / 3, rel=1e-3), 4)
    assert found.lines["direction"] == ["downward", "upward"] * 2
    assert found.lines["crossings"] == [0, 4, 4, 4]


def test_a_zone_that_is_crossed_between_two_frames():
    zones = [BAND, {"name": "disc", "centre": [100, 53], "radius": 5}]
    found = measure(table([0, 0.5], [0, 200], 50), zones={"zones": zones})
    assert found.zones["time"] == approx([0.15, 0.02]) and found.zones["entries"] == [1, 1]


@pytest.mark.parametrize(
    ("x", "entries", "crossings"),
    [
        ([90, 100, 90], 0, [0, 0]),
        ([90, 100, 110], 1, [0, 0]),
        ([120, 130, 130, 120], 0, [0, 0]),
        ([120, 130, 130, 140, 130, 120], 0, [1, 1]),
        ([130, 140], 0, [0, 0]),
    ],
)
def test_a_touch_is_neither_an_entry_nor_a_crossing(x, entries, crossings):
    found = measure(table(np.arange(len(x)), x, 5), zones=ZONES)
    assert (found.zones["entries"], found.lines["crossings"]) == ([entries], crossings)


def test_zones_that_adjoin_share_out_the_time_on_their_border():
    halves = [[[0, 0], [90, 0], [90, 30]], [[0, 0], [90, 30], [0, 30]]]
    zones = [{"name": str(half), "polygon": half} for half in halves]
    found = measure(table([0, 1, 2], [3, 30, 30], [1, 10, 10]), zones={"zones": zones})
    assert sorted(found.zones["time"]) == [0, 2]


def test_tracks_do_not_run_into_each_other():
    rows = table([0, 1, 2, 4, 0], [90, 95, 140, 140, 90], 5, [0, 1, 2, 4, 0], [1, 1, 7, 7, 9])
    found = measure(rows, zones=ZONES, max_gap=0)
    assert (found.tracks["distance"], found.tracks["gaps"]) == ([5, 0, 0], [0, 1, 0])
    assert found.tracks["mean_speed"] == approx([5, math.nan, math.nan], nan_ok=True)
    assert found.zones["first_time"] == approx([math.nan, 2, math.nan], nan_ok=True)
    assert not any(found.zones["entries"] + found.zones["entries_in_gaps"])
    assert not any(found.lines["crossings"] + found.lines["crossings_in_gaps"])
    assert measure(rows, min_frames=2).tracks["track"] == [1, 7]
    assert measure(rows, zones=ZONES, min_frames=3, smooth=3).zones["time"] == []


def test_smoothing_takes_out_jitter():
    frames = np.arange(301)
    rows = table(frames / 30, frames, np.array([0, 1, -1])[frames % 3])
    assert only(measure(rows, smooth=1).tracks)["distance"] == approx(100 * (2 * 2**0.5 + 5**0.5))
    assert only(measure(rows, smooth=3).tracks)["distance"] == approx(300)


def test_pixels_that_are_not_square(caplog):
    zones = {
        "pixel_aspect": 2,
        "scale": {"points": [[0, 0], [15, 40]], "length": 5, "unit": "cm"},  # 10 px a cm
        "zones": [{"name": "disc", "centre": [30, 40], "radius": 10}],
    }
    found = measure(table([0, 1], [0, 60], [0, 80]), zones=zones)
    assert only(found.tracks)["distance"] == approx(math.hypot(12, 8))
    assert only(found.zones)["distance"] == approx(2)
    assert "not square" in caplog.text


def test_without_a_frame_rate_no_time_is_made_up(caplog):
    rows = slanted(CLOCKS["even"], np.arange(601)) | {"time": [math.nan] * 601}
    found = measure(rows, zones=ZONES)
    for columns in (found.tracks, found.zones):
        timed = [name for name in columns if name.endswith(("time", "speed", "duration"))]
        assert np.isnan([columns[name] for name in timed]).all()
    assert (*found.tracks["distance"], *found.zones["share"]) == approx((300, 0.25))
    assert "no frame rate" in caplog.text
    assert only(measure(rows, fps=60).tracks)["mean_speed"] == approx(30)


def test_random_walks_against_dense_sampling():
    random = np.random.default_rng(1)
    angles = np.linspace(0, 2 * np.pi, 14, endpoint=False)
    star = 50 + np.tile([45, 15], 7)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    times, points = np.cumsum(random.uniform(0.02, 0.1, 40)), random.uniform(0, 100, (40, 2))
    zones = {"zones": [{"name": "star", "polygon": star.tolist()}]}
    zone = only(measure(table(times, *points.T), zones=zones, smooth=1).zones)
    dense = np.linspace(times[0], times[-1], 400_000)
    path = np.column_stack([np.interp(dense, times, axis) for axis in points.T])
    inside = Outline(star).contains_points(path)
    assert zone["share"] == approx(inside.mean(), abs=1e-4)
    assert zone["entries"] == (inside[1:] & ~inside[:-1]).sum() > 20
