"""The default path, on known movements with noise of several kinds."""

import numpy as np
import pytest
from pytest import approx
from scipy.signal import lfilter

from benchmarks.locomotion import LENGTH, SECONDS, motions
from mmvis import measure

AREA = round(0.1 * np.pi * LENGTH**2)
HALVES = {
    "zones": [
        {"name": "left", "polygon": [[0, 0], [100, 0], [100, 200], [0, 200]]},
        {"name": "right", "outside": ["left"]},
    ],
    "lines": [{"name": "gate", "points": [[100, 0], [100, 200]]}],
}


def table(places, rate, kept=slice(None), areas=AREA):
    frames = np.arange(len(places))
    columns = {"frame": frames, "time": frames / rate, "track": 1, "area": areas}
    columns |= {"x1": 0, "y1": 0, "x2": LENGTH, "y2": 0.4 * LENGTH}
    columns |= {"centroid_x": 100 + places.real, "centroid_y": 100 + places.imag}
    return {name: np.broadcast_to(x, len(places))[kept] for name, x in columns.items()}


def noise(random, count, rate, lasting=0.0):
    """Of standard deviation 1 along each axis. It lasts for that many seconds."""
    kept = np.exp(-1 / rate / lasting) if lasting else 0
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=2 * count).view(complex))


@pytest.mark.parametrize("rate", [10, 30, 120])
@pytest.mark.parametrize("lasting", [0, 0.2])
def test_distances_are_true_though_a_tenth_of_the_frames_is_missed(rate, lasting):
    for random in np.random.default_rng([rate, bool(lasting)]).spawn(3):
        times = np.arange(SECONDS * rate + 1) / rate
        for name, motion in motions(random).items():
            kept = random.random(len(times)) > 0.1
            kept[[0, -1]] = True
            places = motion(times) + 0.25 * noise(random, len(times), rate, lasting)
            true = abs(np.diff(motion(np.linspace(0, SECONDS, 5000)))).sum()
            (distance,) = measure(table(places, rate, kept)).tracks["distance"]
            assert distance == approx(true, rel=0.03, abs=0.01), name


@pytest.mark.parametrize("rate", [10, 30, 120])
def test_small_movements_in_a_clean_track_are_not_taken_for_noise(rate):
    """Each animal stays within a third of its length of one place for seconds."""
    random, times = np.random.default_rng(rate), np.arange(30 * 1200 + 1) / 1200
    hops = LENGTH * random.uniform(0.15, 0.4, 40) * np.exp(2j * np.pi * random.random(40))
    shares = ((times[:, None] - random.uniform(0.5, 1, 40).cumsum()) / 0.25).clip(0, 1)
    paths = {
        "hopping": (shares**2 * (3 - 2 * shares)) @ hops,
        "winding": 0.15 * LENGTH * np.exp(1.5j * np.sin(times)).cumsum() / 1200,
        "shuttling": 0.25 * LENGTH * np.sin(4 * times),
    }
    for name, path in paths.items():
        places = path[:: 1200 // rate] + 0.1 * noise(random, 30 * rate + 1, rate)
        (distance,) = measure(table(places, rate)).tracks["distance"]
        assert distance == approx(abs(np.diff(path)).sum(), rel=0.03), name


@pytest.mark.parametrize("kind", ["drifting", "flickering", "spiking"])
def test_a_rest_on_a_border_goes_nowhere(kind):
    """The centroid stays within 5 by 8 pixels for 39 s, and the animal is 26 long."""
    for random in np.random.default_rng(0).spawn(4):
        white, count = noise(random, 1170, 30), 1170
        places = {
            "drifting": noise(random, count, 30, 0.3),
            "flickering": 0.4 * white + (2 + 4j) * ((random.random(count) < 0.03).cumsum() % 2),
            "spiking": 0.25 * white + 1.5 * white[::-1] * (random.random(count) < 0.03),
        }[kind]
        places -= places.mean()
        places = 5 * places.real / np.ptp(places.real) + 8j * places.imag / np.ptp(places.imag)
        found, raw = (measure(table(places, 30), zones=HALVES, smooth=x) for x in (None, 1))
        assert found.tracks["distance"][0] < 0.02 * LENGTH * 39 and raw.tracks["distance"][0] > 500
        assert found.zones["entries"] + found.lines["crossings"] == [0] * 4
        assert min(raw.zones["entries"] + raw.lines["crossings"]) > 5
        assert sum(found.zones["time"]) == approx(found.tracks["duration"][0])


def test_a_mask_that_loses_an_end_for_a_moment_moves_nobody():
    places, areas = 0.1 * noise(np.random.default_rng(0), 300, 30), np.full(300, AREA)
    places[[50, 51, 200]] += 0.2 * LENGTH
    assert measure(table(places, 30)).tracks["distance"][0] > 0.7 * LENGTH
    areas[[50, 51, 200]] = 0.55 * AREA
    assert measure(table(places, 30, areas=areas)).tracks["distance"] == approx([0], abs=0.01)


def test_a_shallow_entry_counts_only_on_the_raw_path():
    """It comes from afar, dips in by less than its noise, leaves, and then enters for good."""
    x = np.interp(np.arange(600), [0, 100, 200, 300, 400, 600], [40, -0.2, -0.2, 40, -40, -40])
    rows = table(x + 0.3 * noise(np.random.default_rng(0), 600, 30), 30)
    found = measure(rows, zones=HALVES)
    assert (found.zones["entries"], found.lines["crossings"]) == ([1, 0], [1, 0])
    assert found.zones["latency"] == approx([350 / 30, 0], abs=0.02)
    assert found.tracks["noise"] == approx([1.05], rel=0.3)
    assert measure(rows, zones=HALVES, smooth=1).zones["entries"][0] > 10
