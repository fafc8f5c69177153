"""Arenas, the user's sheet, groups, the report, and the exports for other tools."""

import re
import statistics

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from mmvis import MmvisError, measure
from tests.measures.animals import RATE, shoal, write_folder
from tests.support import read_json, write_json

ACROSS, DOWN = 50 * np.exp(0.02j), 50j * np.exp(0.02j)  # The plate is slightly askew.
WELLS = {f"{'ABCDEFGH'[y]}{x + 1}": 40 + 40j + x * ACROSS + y * DOWN for y, x in np.ndindex(8, 12)}
ENDS = {"end_of_row": WELLS["A12"], "end_of_column": WELLS["H1"]}
GRID = {"rows": 8, "columns": 12} | {name: [x.real, x.imag] for name, x in ENDS.items()}
PLATE = {
    "arenas": [{"centre": [40, 40], "radius": 22, "grid": GRID}],
    "zones": [
        {"name": "centre", "centre": [40, 40], "radius": 10, "in_each_arena": True},
        {"name": "periphery", "outside": ["centre"]},
    ],
}
REACHES = dict(zip(WELLS, np.random.default_rng(0).uniform(12, 23, 96), strict=True))


def plate(wells=WELLS):
    """In a second, each animal goes from its well's middle to its reach. Numbers run backwards."""
    rows = [
        (frame, frame / 10, 100 - track, place.real, place.imag)
        for track, well in enumerate(wells)
        for frame, place in enumerate(WELLS[well] + np.linspace(0, REACHES[well], 11))
    ]
    return pd.DataFrame(rows, columns=["frame", "time", "track", "centroid_x", "centroid_y"])


def test_a_plate_gives_a_row_for_each_well_with_its_treatment(tmp_path, caplog):
    doses = {well: "drug" if well[0] in "AB" else "control" for well in WELLS}
    lines = [f"{well[0].lower()}{int(well[1:]):02};{dose};" for well, dose in doses.items()]
    (tmp_path / "s.csv").write_text("\ufeffPlate 7;;\r\nWell;Treatment;\r\n" + "\r\n".join(lines))
    present = [well for well in WELLS if well != "B7"]
    found = measure(plate(present), zones=PLATE, sheet=tmp_path / "s.csv")
    tracks = pd.DataFrame(found.tracks).set_index("arena")
    assert len(tracks) == 96 and tracks.Treatment.to_dict() == doses
    assert tracks.distance[present].tolist() == approx([REACHES[well] for well in present])
    assert tracks.frames_found["B7"] == 0 and "B7: no animal" in caplog.text
    zones = pd.DataFrame(found.zones).set_index(["zone", "arena"])
    assert zones.time["centre"][present].tolist() == approx([10 / REACHES[x] for x in present])
    assert set(zones.entries["periphery"]) == {1} and not found.pairs
    assert set(found.frames.query("arena == 'A2'").Treatment) == {"drug"}

    groups = pd.DataFrame(found.groups).set_index(["Treatment", "measure", "place"]).sort_index()
    drugged = [REACHES[well] for well in present if doses[well] == "drug"]
    sd = statistics.stdev(drugged)
    expected = statistics.mean(drugged), sd, sd / 23**0.5, 23, "px"
    assert tuple(groups.loc["drug", "distance", ""]) == approx(expected)
    assert groups.n["control", "time", "centre"] == 72


def test_no_track_crosses_a_wall(caplog):
    rows = plate(["A1", "A2"])
    rows.loc[4, ["centroid_x", "centroid_y"]] = WELLS["B1"].real, WELLS["B1"].imag
    rows.loc[len(rows)] = 0, 0, 5, 900, 900
    found = measure(rows, zones=PLATE).tracks
    assert (found["track"][:2], found["arena"][:2]) == ([99, 100], ["A2", "A1"])
    assert found["distance"][:2] == approx([REACHES["A2"], REACHES["A1"]])
    assert "track 100: this crosses" in caplog.text
    assert "track 5: this lies in no arena" in caplog.text


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("fish,dose\n1,2", "none of the columns video, arena, track, well"),
        ("well\nA1", "no column of your own"),
        ("well,dose\nI1,2", "row 2: there is no arena 'I1'"),
        ("well,dose\nA1,2\nA01,3", "rows 2 and 3 are about the same"),
        ("well,dose\nA1,2,5", "row 2: a cell has no heading"),
        ("well,dose\n,2", "row 2 names no video"),
        ("track,dose\nAnn,2", "'Ann' is no track's number"),
        ("well,track,dose\nA1,,2\n,100,3", "another row gives the same animal"),
        ("well,distance\nA1,2", "has a column distance, and so have the tables"),
        ("well,speed\nA1,2", "has a column speed, and so have the tables"),
    ],
)
def test_a_faulty_sheet_is_refused(tmp_path, text, fault):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(MmvisError, match=fault):
        measure(plate(["A1"]), zones=PLATE, sheet=tmp_path / "s.csv")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    videos = shoal(0, title="007")[0], shoal(1, frames=35, title="<b>")[0]
    return write_folder(tmp_path_factory.mktemp("tracks"), *videos)


def test_the_command_writes_what_the_function_returns(mmvis, folder, tmp_path):
    rows = [
        [7, None, "é$", None],
        ["<b>.mp4", None, "<i>", None],
        [7, 2, None, "=Ann"],
        ["x", 1, "y", None],
    ]
    sheet = pd.DataFrame(rows, columns=["video", "track", "treatment", "name"])
    sheet.replace("=Ann", "'=Ann").to_excel(tmp_path / "s.xlsx", index=False, startrow=2)
    zones = {"version": 1, "zones": [{"name": "=z", "centre": [80, 80], "radius": 25}]}
    zones = write_json(tmp_path / "z.json", zones | {"periods": [{"name": "first", "end": 2}]})
    settings = {"zones": zones, "sheet": tmp_path / "s.xlsx", "bin": 2, "scale": "10px=1cm"}
    flags = [x for name, value in settings.items() for x in (f"--{name}", value)]
    out = tmp_path / "out"
    status, _, log = mmvis("measure", folder, *flags, "--out", out, "--plots", "svg", "--boris")
    assert status == 0 and "these rows fit no animal: 7" in log

    found = measure(folder, **settings)
    assert found.tracks["treatment"] == ["é$"] * 4 + ["<i>"] * 4
    tables = {"per_frame": found.frames, "bouts": found.bouts, "per_pair": found.pairs}
    tables |= {"by_bin/per_group": found.bins.groups, "by_period/per_zone": found.periods.zones}
    for name, table in tables.items():
        written = pd.read_csv(out / f"{name}.csv", dtype=str, keep_default_na=False)
        assert [*written] == [*table] and (out / f"{name}.csv").read_bytes()[:3] == b"\xef\xbb\xbf"
        for column, values in pd.DataFrame(table).items():
            if pd.api.types.is_numeric_dtype(values):
                numbers = pd.to_numeric(written[column]).tolist()
                near = 0.051 if column == "heading" else 1e-4
                assert numbers == approx(values.astype(float).tolist(), abs=near, nan_ok=True)
            else:
                assert written[column].tolist() == [re.sub("^=", "'=", x) for x in values]

    page = (out / "report.html").read_text()
    assert not re.search('<b>|<i>|<script|https?:|src="(?!data:)', page) and "&lt;b&gt;" in page
    assert page.index("so totals are too low: 1 (") < page.index("<img")
    assert page.count("<img") == len([*out.glob("plots/**/*.svg")]) == 11
    method = read_json(out / "method.json")
    assert method["videos"]["007"]["noise"] == approx(found.tracks["noise"][:4], rel=1e-3)
    assert "Gaps of up to 5 frames were bridged" in method["methods"]

    events = pd.read_excel(out / "boris/007.xlsx")
    assert [*events] == ["time", "subject", "code", "modifier", "comment"]
    visits = events.query("subject == '=Ann' and modifier == '=z'").time
    assert sum(visits.to_numpy()[1::2] - visits.to_numpy()[::2]) == approx(
        found.zones["time"][1], abs=0.01
    )
    assert found.zones["time"][1] > 0


def test_a_title_that_a_spreadsheet_took_for_a_number(folder, tmp_path):
    video = shoal(0, title="007")[0]
    video.info.pixel_aspect = 2
    table = write_folder(tmp_path, video) / "tracks.csv"
    before = measure(tmp_path).tracks
    table.write_text(table.read_text().replace('"007"', "7"))
    after = measure(tmp_path).tracks
    assert (after["video"], after["distance"]) == (
        ["007"] * 4,
        approx(before["distance"], rel=0.01),
    )


def test_sleap_io_reads_both_exports_back(mmvis, folder, tmp_path):
    sleap_io = pytest.importorskip("sleap_io")
    rows = measure(folder, smooth=1).frames.query("video == '007' and bridged == 0")
    expected = np.full((60, 4, 3, 2), np.nan)
    names = [f"{part}{axis}" for part in ("nose_", "", "tail_") for axis in "xy"]
    expected[rows.frame, rows.track - 1] = rows[names].to_numpy().reshape(-1, 3, 2) - 0.5
    for to in ("sleap", "deeplabcut"):
        assert mmvis("convert", folder, tmp_path / to, "--to", to)[0] == 0
    for name in ("007.slp", "007.analysis.h5"):
        labels = sleap_io.load_file(str(tmp_path / "sleap" / name))
        assert [track.name for track in labels.tracks] == [f"track_{n}" for n in (1, 2, 3, 4)]
        assert labels.numpy() == approx(expected, abs=1e-3, nan_ok=True)
    table = pd.read_csv(tmp_path / "deeplabcut/007.csv", header=[0, 1, 2, 3], index_col=0)
    assert table.columns[14] == ("mmvis", "track_2", "centre", "likelihood")
    assert table.to_numpy().reshape(60, 4, 3, 3)[..., :2] == approx(expected, abs=1e-3, nan_ok=True)
    assert (
        "exports tracks" in mmvis("convert", tmp_path / "sleap", tmp_path / "x", "--to", "sleap")[2]
    )


def test_movement_reads_the_exports_and_agrees_on_the_raw_path(mmvis, folder, tmp_path):
    reason = "It brings a second OpenCV, so install movement in an environment of its own"
    kinematics = pytest.importorskip("movement.kinematics", reason=reason)
    from movement.io import load_poses

    found = measure(folder, smooth=1, max_gap=0)
    rows = found.frames.query("video == '007'")
    pairs = pd.DataFrame(found.pairs).query("video == '007'")
    for to in ("sleap", "deeplabcut"):
        assert mmvis("convert", folder, tmp_path / to, "--to", to)[0] == 0
    for poses in (
        load_poses.from_dlc_file(tmp_path / "deeplabcut/007.csv", RATE),
        load_poses.from_sleap_file(tmp_path / "sleap/007.analysis.h5", RATE),
        load_poses.from_sleap_file(tmp_path / "sleap/007.slp", RATE),
    ):
        for track, own in rows.groupby("track"):
            position = poses.position.sel(individuals=f"track_{track}")
            assert position.notnull().all(["space", "keypoints"]).sum() == len(own)
            for part, prefix in (("nose", "nose_"), ("centre", ""), ("tail", "tail_")):
                ours = own[[f"{prefix}x", f"{prefix}y"]].to_numpy() - 0.5
                assert position.sel(keypoints=part).values[own.frame] == approx(ours, abs=1e-3)
            # Beside a gap, movement has no speed.
            speeds = kinematics.compute_speed(position.sel(keypoints="centre")).values[own.frame]
            is_known = ~np.isnan(speeds) & own.speed.notna()
            assert speeds[is_known] == approx(own.speed[is_known].values, abs=1e-3)
            assert is_known.mean() > 0.5
        centres = poses.position.sel(keypoints="centre")
        apart = kinematics.compute_pairwise_distances(centres, "individuals", "all")
        for pair in pairs.itertuples():
            theirs = apart[f"dist_track_{pair.track}_track_{pair.other_track}"].values
            assert pair.least_distance == approx(np.nanmin(theirs), abs=1e-3)
            own = rows.query("track == @pair.track and nearest_track == @pair.other_track")
            assert own.nearest_distance.values == approx(theirs[own.frame], abs=1e-3)


def test_animals_that_share_a_tank_are_one_replicate():
    tanks = {"a": ["A1", "A2", "A3"], "b": ["B1"], "c": ["C1", "C2"]}
    rows = pd.concat(plate(wells).assign(video=video) for video, wells in tanks.items())
    sheet = {"video": [*tanks], "treatment": ["drug", "drug", "control"]}
    groups = pd.DataFrame(measure(rows, sheet=sheet).groups).set_index(["measure", "treatment"])
    drug, control = (groups.loc["distance"].loc[x] for x in ("drug", "control"))
    means = [statistics.mean(REACHES[well] for well in tanks[video]) for video in "ab"]
    expected = statistics.mean(means), statistics.stdev(means), 2
    assert tuple(drug[["mean", "sd", "n"]]) == approx(expected)
    assert control["n"] == 1 and np.isnan(control["sem"])
