"""Headings, bouts, pairs and bins, against closed forms and against plain loops over bitmaps."""

from functools import cache
from itertools import combinations, groupby, pairwise, product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.spatial.distance import cdist
from scipy.stats import skew

from mmvis import MmvisError, measure
from mmvis.masks import rle
from mmvis.masks.bodies import are_within, long_axes
from mmvis.masks.volumes import Volume
from mmvis.measures.summary import summary
from tests.measures.animals import LENGTH, NOSE, OUTLINE, RATE, TAIL, body, shoal, tracks_of

RAW = {"smooth": 1, "max_gap": 0}
ZONES = {
    "zones": [
        {"name": "disc", "centre": [80, 80], "radius": 25},
        {"name": "rim", "outside": ["disc"]},
    ],
    "lines": [{"name": "gate", "points": [[80, 0], [80, 160]]}],
    "periods": [{"name": "early", "end": 2.03}, {"name": "late", "start": 2.03}],
}
shoal = cache(shoal)
seeds = pytest.mark.parametrize("seed", range(3))


def gap_between(a, b, aspect=1):
    steps = abs(np.argwhere(a)[:, None] - np.argwhere(b)) - 1
    return np.linalg.norm(steps.clip(0) * (1, aspect), axis=2).min()


def places_of(table, prefix=""):
    return (table[f"{prefix}x"] + 1j * table[f"{prefix}y"]).to_numpy()


@pytest.mark.parametrize("aspect", [1, 0.6, 2])
def test_axes_and_gaps_of_ragged_masks(aspect):
    random = np.random.default_rng(0)
    bitmaps = np.zeros((200, 12, 16), bool)
    for bitmap, (x, y, w, h) in zip(
        bitmaps, random.integers(0, (15, 9, 5, 13), (200, 4)), strict=True
    ):
        part = bitmap[max(y - 3, 0) : y + h + 1, x : x + w + 2]
        part[:] = random.random(part.shape) < 0.8
        part[0, 0] = part[-1, -1] = True
    ours, theirs = (Volume.join([*map(rle.from_bitmap, x)], 12, 16) for x in np.split(bitmaps, 2))
    gaps = random.uniform(0, 5, 100)
    true = [gap_between(a, b, aspect) for a, b in zip(*np.split(bitmaps, 2), strict=True)]
    assert are_within(ours, theirs, gaps, aspect).tolist() == (true <= gaps).tolist()
    assert 20 < (true <= gaps).sum() < 80
    for bitmap, (angle, elongation, skewness, *_) in zip(
        bitmaps, long_axes(ours, aspect), strict=False
    ):
        points = np.argwhere(np.kron(bitmap, np.ones((20, 20))))[:, ::-1] * (aspect, 1)
        (minor, major), vectors = np.linalg.eigh(np.cov(points.T))
        axis = np.cos(angle), np.sin(angle)
        assert elongation == approx(np.sqrt(major / minor), rel=0.01)
        assert elongation < 1.1 or abs(vectors[:, 1] @ axis) == approx(1, abs=1e-3)
        assert skewness == approx(skew(points @ axis), abs=0.01)


@pytest.mark.parametrize("wide_end_leads", [True, False])
def test_the_head_is_learnt_from_those_that_move(wide_end_leads):
    """One animal circles, then backs away for half a second. The other only turns on the spot."""
    outline, ends = (OUTLINE, (NOSE, TAIL)) if wide_end_leads else (-OUTLINE, (-TAIL, -NOSE))
    turns = np.exp(0.15j * np.arange(50).clip(max=44))
    places = 55 + 55j + 30 * turns - 1j * turns * 2 * (np.arange(50) - 44).clip(0)
    headings = np.r_[1j * turns, turns.conj()]
    places = np.r_[places, [125 + 125j] * 50]
    bitmaps = [body(*x, outline) for x in zip(places, headings, strict=True)]
    frames = measure(tracks_of([{1: bitmaps[n], 2: bitmaps[50 + n]} for n in range(50)])).frames
    assert abs(np.angle(np.exp(-1j * np.radians(frames.heading)) / headings, deg=True)).max() < 4
    for prefix, end in zip(("nose_", "tail_"), ends, strict=True):
        assert abs(places_of(frames, prefix) - places - end * headings).max() < 2.5


def test_a_round_animal_heads_where_it_goes():
    disc = 8 * np.exp(1j * np.linspace(0, 2 * np.pi, 40))
    frames = [{1: body(30 + 130j + (3 - 3j) * min(n, 10), 1, disc)} for n in range(20)]
    assert measure(tracks_of(frames)).frames.heading.tolist() == approx([45] * 20, abs=0.5)


def test_immobile_and_freezing_bouts():
    """It walks for 1 s, is still for 2, wags for 2, walks for 1, stops for 0.5, and walks on."""
    x = np.interp(np.arange(75), [0, 10, 50, 60, 65, 75], [20, 50, 50, 80, 80, 110])
    turns = [np.exp(0.4j * (n // 2 % 2 * 2 - 1)) if 30 < n < 50 else 1 for n in range(75)]
    video = tracks_of([{7: body(place + 50j, turn)} for place, turn in zip(x, turns, strict=True)])
    found = measure(video)
    bouts = pd.DataFrame(found.bouts).set_index("behaviour")
    assert bouts.loc["immobile", ["start", "end"]].tolist() == approx([1, 5])
    assert bouts.loc["freezing", ["start", "end", "end_frame"]].tolist() == approx([1, 3, 30])
    names = "immobile_time", "immobile_bouts", "immobile_latency", "freezing_time", "body_length"
    assert [found.tracks[x][0] for x in names] == approx([4, 1, 1, 2, LENGTH], rel=0.06)
    assert found.frames[["immobile", "freezing"]].sum().tolist() == [40, 20]
    assert measure(video, min_bout=0.4).tracks["immobile_bouts"] == [2]
    assert measure(video, freezing_change=0.9).tracks["freezing_time"] == approx([4])
    assert measure(video, immobile_speed=2).tracks["immobile_time"] == approx([7.4])
    late = measure(video, start=2, end="40f").tracks
    assert (late["immobile_time"], late["immobile_latency"]) == (approx([2]), [0])


@pytest.mark.parametrize("walker", [1, 2])
def test_who_approached(walker):
    """It comes at 3 pixels a frame, stays nose to tail for a second, and leaves."""
    x = np.interp(np.arange(40), [0, 15, 25, 40], [25, 70, 70, 25])
    frames = [{walker: body(place + 50j), 3 - walker: body(100 + 50j)} for place in x]
    del frames[20][1]  # A missed frame does not end the contact.
    found = measure(tracks_of(frames))
    pair = pd.DataFrame(found.pairs).iloc[0]
    assert (pair.approaches, pair.other_approaches) == (walker == 1, walker == 2)
    assert (pair.contact_bouts, pair.contact_latency, pair.contact_time) == approx((1, 1.5, 1.1))
    assert found.tracks["contact_time"] == approx([1.1, 1.1])
    assert "Contact: 1.1 s, 1 bout" in summary(found)
    assert pd.DataFrame(found.bouts).query("behaviour == 'contact'").approached_by.item() == walker


@seeds
def test_frames_pairs_and_crowds_against_plain_loops(seed, monkeypatch):
    monkeypatch.setattr("mmvis.measures.social._ROWS_AT_ONCE", 100)
    video, bitmaps = shoal(seed)
    found = measure(video, zones=ZONES, contact_gap=0.1, **RAW)
    lengths = dict(zip(found.tracks["track"], found.tracks["body_length"], strict=True))
    centres = [
        {k: np.argwhere(x).mean(0) @ (1j, 1) + 0.5 + 0.5j for k, x in y.items()} for y in bitmaps
    ]
    rows = found.frames.set_index(["frame", "track"])
    assert len(rows) == sum(map(len, bitmaps))

    def mean(values):
        return np.mean([(a + b) / 2 for a, b in pairwise(values) if not np.isnan(a + b)])

    for (frame, track), row in rows.iterrows():
        here, others = (
            centres[frame][track],
            {k: x for k, x in centres[frame].items() if k != track},
        )
        assert row.x + 1j * row.y == approx(here, abs=0.01)
        assert row.zone == ("disc" if abs(here - 80 - 80j) < 25 else "rim")
        near = [x[track] for x in centres[max(frame - 1, 0) : frame + 2] if track in x]
        speed = abs(near[-1] - near[0]) * RATE / (len(near) - 1 or np.nan)
        assert row.speed == approx(speed, abs=0.2, nan_ok=True)
        if others:
            assert row.nearest_track == min(others, key=lambda k: abs(others[k] - here))
            assert row.nearest_distance == approx(abs(others[row.nearest_track] - here), abs=0.02)

    pairs = pd.DataFrame(found.pairs).set_index(["track", "other_track"])
    bouts = pd.DataFrame(found.bouts).query("behaviour == 'contact'")
    for a, b in combinations(lengths, 2):
        apart = [abs(x[a] - x[b]) if {a, b} <= x.keys() else np.nan for x in centres]
        assert pairs.mean_distance[a, b] == approx(mean(apart), abs=0.02)
        assert pairs.least_distance[a, b] == approx(np.nanmin(apart), abs=0.02)
        reach, expected = 0.1 * min(lengths[a], lengths[b]), []
        for is_seen, run in groupby(enumerate(apart), lambda x: x[1] >= 0):
            numbers, own = [n for n, _ in run], []
            for n in numbers if is_seen else ():
                if apart[n] < 45 and gap_between(bitmaps[n][a], bitmaps[n][b]) <= reach:
                    start = own.pop()[0] if own and n - own[-1][1] <= 2 else n
                    own.append([start, min(n + 1, numbers[-1])])
            expected += own
        ours = bouts[(bouts.track == a) & (bouts.other_track == b)]
        assert ours[["start_frame", "end_frame"]].to_numpy().tolist() == expected
        assert pairs.contact_time[a, b] == approx(sum(y - x for x, y in expected) / RATE)
    assert len(bouts) > 3

    def of_frame(frame):
        points = rows.loc[frame][["x", "y"]].to_numpy()
        if len(points) < 2:
            return [np.nan] * 3
        nearest = np.sort(cdist(points, points))[:, 1].mean()
        alignment = abs(np.exp(1j * np.radians(rows.loc[frame].heading)).mean())
        return cdist(points, [points.mean(0)]).mean(), nearest, alignment

    expected = [*map(mean, np.transpose([*map(of_frame, range(len(bitmaps)))]))]
    assert [found.arenas[x][0] for x in ("spread", "nearest_distance", "alignment")] == approx(
        expected
    )


@seeds
def test_bouts_latencies_and_approaches_against_plain_loops(seed):
    video, bitmaps = shoal(seed)
    found = measure(video, zones=ZONES, min_bout=0.3, freezing_change=0.05, contact_gap=0.1, **RAW)
    tracks, bouts = pd.DataFrame(found.tracks).set_index("track"), pd.DataFrame(found.bouts)
    zones = pd.DataFrame(found.zones).query("zone == 'disc'").set_index("track")
    places = {
        (x.track, x.frame): x.centroid_x + 1j * x.centroid_y for x in video.table.itertuples()
    }

    def runs(steps, least=0):
        joined = []
        for start, end in steps:
            joined.append([joined.pop()[0] if joined and joined[-1][1] == start else start, end])
        return [[start, end] for start, end in joined if end - start >= least]

    def check(track, kind, expected):
        own = bouts[(bouts.track == track) & (bouts.behaviour == kind)]
        assert kind == "contact" or own[["start_frame", "end_frame"]].values.tolist() == expected
        time, latency = sum(y - x for x, y in expected), expected[0][0] if expected else np.nan
        figures = [tracks.loc[track, f"{kind}_{x}"] for x in ("time", "bouts", "latency")]
        assert figures == approx([time / RATE, len(expected), latency / RATE], nan_ok=True)

    contacts = bouts.query("behaviour == 'contact'")
    for track, length in tracks.body_length.items():
        seen = [n for n in range(60) if {(track, n), (track, n + 1)} <= places.keys()]
        steps = {n: (places[track, n], places[track, n + 1]) for n in seen}
        slow = [(n, n + 1) for n, (a, b) in steps.items() if abs(b - a) * RATE <= 0.1 * length]
        check(track, "immobile", immobile := runs(slow, 3))
        still = []
        for start, end in immobile:
            for a, b in pairwise(
                n for n in range(start, end + 1) if n in (start, end) or n % 2 == 0
            ):
                masks = bitmaps[a][track], bitmaps[b][track]
                still += [(a, b)] * int(
                    np.logical_xor(*masks).sum() <= 0.05 * np.logical_or(*masks).sum()
                )
        check(track, "freezing", runs(still, 3))
        own = contacts[(contacts.track == track) | (contacts.other_track == track)]
        touching = {n for x in own.itertuples() for n in range(x.start_frame, x.end_frame)}
        check(track, "contact", runs((n, n + 1) for n in sorted(touching)))

        fine = np.arange(1001) / 1000
        inside = [n + fine[abs(a + fine * (b - a) - 80 - 80j) < 25] for n, (a, b) in steps.items()]
        inside += [[n] for k, n in places if k == track and abs(places[k, n] - 80 - 80j) < 25]
        first = min(np.concatenate([*inside, []]), default=np.nan)
        assert zones.latency[track] == approx(first / RATE, abs=1e-3, nan_ok=True)

    for bout in contacts.itertuples():
        pair, start, end = (bout.track, bout.other_track), bout.start_frame, bout.start_frame
        while start > end - RATE and all((track, start - 1) in places for track in pair):
            start -= 1
        advances = {
            a: ((places[a, end] - places[a, start]) / (places[b, end] - places[a, end])).real
            for a, b in (pair, pair[::-1])
        }
        expected = max(advances, key=advances.get) if max(advances.values()) > 0 else np.nan
        assert bout.approached_by == approx(expected, nan_ok=True)
    assert tracks.freezing_bouts.sum() and contacts.approached_by.count()


@seeds
def test_headings_noses_and_tails_of_wandering_animals(seed):
    random = np.random.default_rng(seed)
    moves = np.r_[[True] * 10, (random.random(20) < 0.15).cumsum() % 2 == 0]
    turns = np.exp(1j * (random.uniform(0, 7) + random.normal(0.2, 0.2, 30).cumsum()))
    places = (3 * moves * turns).cumsum()
    places += 80 + 80j - places.mean()
    frames = measure(tracks_of([{1: body(*x)} for x in zip(places, turns, strict=True)])).frames
    assert abs(np.angle(np.exp(-1j * np.radians(frames.heading)) / turns, deg=True)).max() < 4
    for prefix, end in (("nose_", NOSE), ("tail_", TAIL)):
        assert abs(places_of(frames, prefix) - places - end * turns).max() < 0.1 * LENGTH


@seeds
@pytest.mark.parametrize("width", [0.73, "10f"])
def test_bins_and_periods_add_up_to_the_whole(seed, width):
    found = measure(shoal(seed)[0], zones=ZONES, bin=width, start=0.25, end=5.5)
    keys = {"tracks": [], "zones": ["zone"], "lines": ["direction"], "pairs": ["other_track"]}
    endings = "_bouts", "entries", "crossings", "approaches", "gaps", "frames_found", "duration"
    for part, (name, key) in product((found.bins, found.periods), keys.items()):
        whole, parts = (
            pd.DataFrame(getattr(x, name)).groupby(["track", *key]) for x in (found, part)
        )
        sums = [x for x in whole.obj if x.endswith((*endings, "time")) or x == "distance"]
        sums = [x for x in sums if x not in ("first_time", "last_time")]
        assert parts[sums].sum().to_numpy() == approx(whole[sums].sum().to_numpy())
    for part in (found.bins, found.periods):
        bouts, whole = (pd.DataFrame(x.bouts).groupby(["behaviour", "zone"]) for x in (part, found))
        assert bouts.duration.sum().to_dict() == approx(whole.duration.sum().to_dict())
    zones = pd.DataFrame(found.zones).groupby("track").time.sum()
    visits = pd.DataFrame(found.bouts).query("behaviour == 'visit'").groupby("track").duration.sum()
    assert zones.tolist() == approx(visits.tolist()) == found.tracks["measured_time"]
    assert found.frames.groupby(["track", "bin"]).bridged.agg(lambda x: (x == 0).sum())[
        lambda x: x > 0
    ].tolist() == [x for x in found.bins.tracks["frames_found"] if x]


def test_bins_of_an_even_pace():
    frames = np.arange(101)
    table = {
        "frame": frames,
        "track": [1] * 101,
        "centroid_x": 3 * frames,
        "centroid_y": 0 * frames,
    }
    bins = measure(table, fps=10, bin=4).bins.tracks
    assert (bins["distance"], bins["bin_end"]) == (approx([120, 120, 60]), [4, 8, 10])
    assert measure(table, fps=10, bin=5).bins.tracks["frames_found"] == [50, 51]
    assert measure(table, bin="50f", start="20f").bins.tracks["distance"] == approx([150, 90])
    assert measure(table, fps=10, start=0.55, end="0:01").tracks["distance"] == approx([13.5])
    for settings, fault in [
        ({"bin": 4}, "has no times"),
        ({"fps": 10, "start": 3, "end": 2}, "is not after"),
        ({"fps": 10, "bin": 1e-6}, "longer --bin"),
        ({"bin": -1}, "is no time"),
    ]:
        with pytest.raises(MmvisError, match=fault):
            measure(table, **settings)


def test_too_many_animals_have_no_pairs(monkeypatch, caplog):
    monkeypatch.setattr("mmvis.measures.social.MOST_TOGETHER", 3)
    found = measure(shoal(0)[0])
    assert not found.pairs and np.isnan(found.tracks["contact_time"]).all()
    assert "too many animals" in caplog.text and found.arenas["spread"][0] > 0
