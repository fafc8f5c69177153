"""`mmvis measure` on folders of tracks, as they are written, edited and damaged."""

import codecs
import csv
from fractions import Fraction

import cv2
import numpy as np
import pytest
from pytest import approx

from mmvis import MmvisError, measure
from mmvis.formats.table import read_table
from mmvis.measures.maps import occupancy
from mmvis.measures.method import Method
from mmvis.measures.scene import prepare
from mmvis.measures.zones_file import Layout
from mmvis.video.movie import Movie, to_movie_frame
from tests.support import read_json, write_json

HEADER = "video,frame,time,track,class,score,x1,y1,x2,y2,centroid_x,centroid_y,area,orientation\n"
LEFT = {"name": "$left_{", "polygon": [[0, 0], [30, 0], [30, 48], [0, 48]]}
GATE = {"name": "=gate", "points": [[0, 20], [64, 20]]}
SCALE = {"pixels": 10, "length": 1, "unit": "cm"}


def rows(video, frames=range(11)):
    """Two seconds at 25 px/s, of which 20 are along x."""
    row = '"{}",{},{:.4f},3,"café",0.9,0,0,1,1,{:.2f},{:.2f},9,0.0\n'
    return "".join(row.format(video, n, n / 5, 10.5 + 4 * n, 3 * n) for n in frames)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tracks").mkdir()
    (tmp_path / "tracks/tracks.csv").write_text(HEADER + rows("a") + rows("'=b", range(0, 11, 2)))
    return tmp_path / "tracks"


def list_videos(folder, aspect=1):
    head = "video,status,frames,last_frame,width,height,stride,pixel_aspect,source\n"
    listed = f"a,done,22,21,64,48,1,{aspect},a.mp4\n'=b,stopped,6,10,64,48,2,1,\n"
    (folder / "videos.csv").write_text(head + listed)


def read(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_command(mmvis, folder):
    list_videos(folder)
    zones = {"version": 1, "scale": SCALE, "zones": [LEFT], "lines": [GATE]}
    write_json(folder / "zones.json", zones | {"videos": {"=b": {"zones": []}}})
    status, out, log = mmvis("measure", folder)
    assert status == 0 and "not tracked to their end: =b" in log
    assert "2 tracks in 2 videos went 10 cm in 4 s" in out and "downward: 2 crossings" in out
    a, b = read(folder / "measures/per_track.csv")
    assert (a["class"], a["distance"], a["share_of_video"]) == ("café", "5", "0.5")
    assert (b["video"], b["mean_speed"], b["gaps"], b["unit"]) == ("'=b", "2.5", "0", "cm")
    assert [row["time"] for row in read(folder / "measures/per_zone.csv")] == ["0.975"]
    assert read(folder / "measures/per_line.csv")[0]["line"] == "'=gate"
    assert read_json(folder / "measures/method.json")["zones"]["scale"] == SCALE
    for name in ("a", "=b"):
        assert cv2.imread(str(folder / f"measures/plots/{name}.png")).std() > 10

    (folder / "zones.json").unlink()
    assert mmvis("measure", folder / "tracks.csv", "--no-plots")[0] == 0
    left = {path.name for path in (folder / "measures").glob("[!.]*")}
    assert left == {"per_track.csv", "per_frame.csv", "bouts.csv", "method.json", "previous_1"}
    (folder / "measures/per_track.csv").write_text("my notes")
    assert mmvis("measure", folder, "--no-plots")[0] == 0
    assert (folder / "measures/previous_2/per_track.csv").read_text() == "my notes"


def test_a_stride_is_never_guessed(mmvis, folder):
    _, out, log = mmvis("measure", folder, "--no-plots", "--scale", "10 px = 1 µm")
    assert "5 gaps, of 2 s in all, are bridged" in out and "went 10 µm" in out
    assert "=b: no track is in two frames in a row" in log and "taken to be square" in log


def test_pixel_shapes_come_from_the_folder_of_either_release(folder):
    (folder / "overlays").mkdir()
    movie = Movie(folder / "overlays/a.mp4", (64, 48), Fraction(5), Fraction(2))
    movie.add(to_movie_frame(np.zeros((48, 64, 3), np.uint8)), 0, 0)
    movie.close()
    assert measure(folder).tracks["distance"][0] == approx(np.hypot(80, 30))
    list_videos(folder, aspect=0.5)
    assert measure(folder).tracks["distance"][0] == approx(np.hypot(20, 30))
    with pytest.raises(MmvisError, match="not square, so a number of them is no length"):
        measure(folder, scale="1px=1cm")


def test_occupancy_holds_the_measured_time_and_no_gap(folder):
    (folder / "tracks.csv").write_text(HEADER + rows("a", [0, 1, 2, 9, 10]))
    found = read_table(folder / "tracks.csv")["a"]
    scene = prepare(found, Layout(), Method())
    cells = occupancy(scene, scene.paths.points + 1e-6, np.array([80, 40]), np.array([40, 20]))
    assert cells.shape == (20, 40) and cells.sum() == approx(0.6)
    assert (cells[0, 5], cells[1, 7], cells[15, 25]) == approx((0.1, 0.2, 0.1))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode() + b",,\r\n\r\n",
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: text.replace(",", ";").replace(".", ",").encode(),
        lambda text: (HEADER.title() + rows("a").replace(",", ", ") + "  \n").encode(),
        lambda text: text.replace('"', "").replace(",", ", ").encode(),
        lambda text: ("sep=;\n" + text.replace(",", ";")).encode(),
        lambda text: ("Fish of day 1,,\n\n" + text).encode(),
        lambda text: (HEADER + rows("a", range(10, -1, -1))).encode(),
        lambda text: (text + '"a",11,2.2,3,"café",0.9,0,0,1,1,,,0,\n').encode(),
    ],
)
def test_tables_as_people_save_them(folder, save):
    (folder / "tracks.csv").write_bytes(save(HEADER + rows("a")))
    found = measure(folder).tracks
    assert (found["class"], found["distance"], found["duration"]) == (["café"], [50], [2])


def test_a_table_without_rows(mmvis, folder):
    (folder / "tracks.csv").write_text(HEADER)
    assert mmvis("measure", folder)[:2] == (
        0,
        f"There are no tracks to measure.\nSee {folder}/measures/report.html\n",
    )
    assert (folder / "measures/per_track.csv").read_text().startswith("video,track,class,")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "has no column track"),
        (HEADER + rows("a")[:-20], "line 12: it has 10 cells"),
        (HEADER + rows("a") + "Total,55,11,33,,9,0,0,1,1,2,2,9,0\n", "'Total': a row has no class"),
        (HEADER + rows("a", [0, 1, 1]), "track 3 has two rows in frame 1"),
        (HEADER + rows("a").replace("0.4000", "0.1"), "goes back in time after frame 1"),
        (HEADER + rows("a").replace("0.4000", ""), "has no time in frame 2"),
        (HEADER + rows("a").replace("14.50", "inf"), "'inf' in the column centroid_x"),
        (HEADER + rows("a").replace("14.50", '"1,000"'), "'1,000' in the column centroid_x"),
        (
            (HEADER + rows("a")).replace(",", ";").replace(".", ",").replace("14,50", "1.000"),
            "'1.000' in the column centroid_x",
        ),
        (HEADER + rows("a").replace(",3,", ",x,"), "'x' in the column track"),
        (HEADER + rows("a").replace(",3,", ",,"), "'' in the column track"),
    ],
)
def test_a_faulty_table_is_refused(mmvis, folder, text, fault):
    (folder / "tracks.csv").write_text(text)
    status, _, log = mmvis("measure", folder, "--no-plots")
    assert status == 1 and fault in log and not list(folder.glob("measures/[!.]*"))


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ({"version": 2, "more": 1}, "format version 2"),
        ({"zone": []}, "unknown field `zone`"),
        ({"zones": [LEFT, LEFT]}, "two zones are named"),
        ({"zones": [{"name": "x", "radius": 3}]}, "a polygon, or a centre and a radius"),
        ({"zones": [{"name": "x", "polygon": [[0, 0], [9, 0], [0, 9], [9, 9]]}]}, "crosses itself"),
        ({"zones": [LEFT | {"polygon": LEFT["polygon"] * 2}]}, "traced twice"),
        ({"zones": [LEFT | {"polygon": [[0.2, 0.2], [0.8, 0.2], [0.8, 1]]}]}, "within one pixel"),
        ({"zones": [{"name": "x", "outside": ["y"]}]}, "'y', which is no drawn zone"),
        ({"zones": [LEFT | {"in_each_arena": True}]}, "and there are none"),
        ({"arenas": [LEFT, LEFT | {"name": "b"}]}, "overlap"),
        ({"arenas": [LEFT | {"grid": {"rows": 2, "columns": 1}}]}, "needs end_of_row"),
        ({"periods": [{"name": "x", "start": "1:00", "end": 30}]}, "does not end after"),
        ({"periods": [{"name": "x", "end": "noon"}]}, "'noon' is no time"),
        ({"lines": [{"name": "x", "points": [[1, 1], [1, 1]]}]}, "are the same"),
        ({"scale": {"length": 1, "unit": "m"}}, "two points or a number of pixels"),
        ({"videos": {"a.mp4": {}}}, "a video 'a.mp4'"),
        ({"videos": {"a": {"scale": SCALE}}}, "=b would be measured in px"),
        ({"size": [32, 24]}, "frames of 32x24, and those of a are 64x48"),
    ],
)
def test_faulty_zones_are_refused(mmvis, folder, content, fault):
    list_videos(folder)
    write_json(folder / "zones.json", {"version": 1} | content)
    status, _, log = mmvis("measure", folder, "--no-plots")
    assert status == 1 and fault in log


def test_a_key_that_is_there_twice_is_refused(folder):
    (folder / "zones.json").write_text('{"version": 1, "zones": [], "zones": []}')
    with pytest.raises(MmvisError, match="'zones' is there twice"):
        measure(folder)


def test_a_table_that_a_spreadsheet_has_cut_off_is_refused(folder, monkeypatch):
    monkeypatch.setattr("mmvis.formats.table._SPREADSHEET_LINES", 18)
    with pytest.raises(MmvisError, match="where a spreadsheet cuts"):
        measure(folder)


def test_a_table_needs_neither_times_nor_classes():
    table = {"frame": [0, 1, 2], "track": [1] * 3, "centroid_x": [0, 3, 6], "centroid_y": [0] * 3}
    assert measure(table, fps=25).tracks["mean_speed"] == approx([75])
    assert measure(table | {"pixel_aspect": [2] * 3}).tracks["distance"] == approx([12])


def test_a_zone_outside_the_frame_is_noticed(folder, caplog):
    list_videos(folder)
    measure(folder, zones={"zones": [LEFT, {"name": "far", "centre": [90, 9], "radius": 5}]})
    assert "far in a, far in =b: this lies outside the frame" in caplog.text


def test_numpys_numbers_serve_as_settings_and_points(folder, tmp_path):
    zones = {"zones": [LEFT | {"polygon": np.array(LEFT["polygon"], np.float32)}]}
    given = {"zones": zones, "smooth": np.int64(3), "fps": np.float32(5), "plots": False}
    assert measure(folder, out=tmp_path / "out", **given).zones["time"][0] == approx(19.5 / 20)
    assert read_json(tmp_path / "out/method.json")["smooth"] == 3
