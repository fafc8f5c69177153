"""No saved edit is lost or locked away, and the page's "saved" is true."""

import re
import shutil

import cv2
import pytest

pytest.importorskip("playwright")
from playwright.sync_api import expect

from mmvis.editor.project import open_project
from tests.editor import scene
from tests.editor.driving import Gated, command, rows_of, serving
from tests.editor.scene import centre, truth
from tests.support import read_json, write_json

NEST = {"name": "nest", "centre": [40, 40], "radius": 20}


def test_two_tabs_keep_each_other_s_zones_and_undo_their_own(tracks, serve, visit):
    server = serve(tracks)
    first, second = (visit(server.link).shows(0) for _ in range(2))
    for page in (first, second):
        page.button("Zones and scale")
    for tool, group in (("Round zone", "zones"), ("Line", "lines")):
        first.button(tool)
        first.drag((30, 30), (40, 30))
        second.draw(tool, (90, 30), (100, 30), name="theirs")
        first.fill("[name=name]", "ours")
        assert list(server.drawn(group)) == ["theirs", "ours"]
    second.press("Control+z")
    assert list(server.drawn("lines")) == ["ours"] and len(server.drawn()) == 2
    expect(first.find("#zones li")).to_have_text(["theirs", "ours", "ours"])

    first.button("Zone")
    first.click((10, 10))
    first.press("Control+z")  # It takes back the corner, and no saved edit.
    assert list(server.drawn("lines")) == ["ours"]
    first.page.reload()
    first.shows(0).press("Control+z")
    assert not server.drawn("lines") and len(server.drawn()) == 2


def test_a_name_and_a_class_are_saved_each_by_itself(video, serve, visit):
    server = serve(video)
    first = visit(server.link).shows(0)
    first.click(centre("red", 0))
    second = visit(server.link).shows(0)
    second.select("1")
    with first.holding("status/*"):  # It hears no news.
        first.find("#category").focus()
        second.fill("#category", "cherry")
        first.fill("#name", "Ann")
    second.says("#objects", "Ann")
    assert server.document().object(1).category == "cherry"

    second.fill("#name", "Bea")
    first.press("Control+z")
    first.says("#toast", "The change of name cannot be undone: another tab")
    first.find("#name").fill("Cleo")
    first.says("#saved", "Press Enter to save")
    first.page.reload()
    first.says("#objects", "Cleo")


def test_the_header_tells_a_refused_edit_from_a_lost_answer(video, serve, visit):
    page = visit((server := serve(video)).link).shows(0)
    page.page.route("**/api/change", lambda route: (route.fetch(), route.abort()), times=1)
    page.click(centre("red", 0))
    page.says("#saved", "All edits saved")
    assert list(server.document().objects()) == [1] and page.find("#toast").is_hidden()

    server.project.db.run("PRAGMA query_only = 1")
    page.fill("#name", "Ann")
    page.says("#saved", "The last edit was not saved")
    page.says("#toast", "Cannot use")
    expect(page.find("#name")).to_have_value("")
    server.project.db.run("PRAGMA query_only = 0")
    page.fill("#name", "Ann")
    page.says("#saved", "All edits saved")


def test_the_page_catches_up_when_the_connection_returns(tracks, serve, visit):
    page = visit((server := serve(tracks)).link).shows(0)
    page.select("1")
    with page.hurrying():
        page.page.route("**/api/**", lambda route: route.abort())
        page.page.evaluate(
            """() => [["a", false], ["ArrowRight", true]].map(([key, shiftKey]) =>
                document.body.dispatchEvent(
                    new KeyboardEvent("keydown", { key, shiftKey, bubbles: true })))"""
        )  # at one moment, since the notice may come up between two real keys
        page.says("#barrier", "Your last edits wait in this page")
        page.page.unroute("**/api/**")
    page.shows(10).says("#saved", "All edits saved")
    assert page.state("shown.picture.width") == scene.WIDTH
    assert page.state("shown.masks.length") == 3 and not server.mask(1, 0).any()


def test_saving_and_exporting_wait_for_the_last_edit(tracks, serve, visit):
    model = Gated()
    page = visit((server := serve(tracks, lambda: model)).link).shows(0)
    page.select("2")
    with page.holding():
        page.press("Delete")
        page.button("Save tracks")
        page.says("#dialog", "not all saved yet")
    page.dismiss("Wrote 2 tracks", "Close")
    assert {x["track"] for x in rows_of(server.project.out / "corrected_1/tracks.csv")} == {*"13"}

    page.press("c")
    page.click(centre("green", 0))
    page.press("Enter", "f")
    page.button("Export labels")
    page.says("#dialog", "Stop the propagation")
    page.says("#saved", "Saving the propagation")
    model.gate.release(9)
    page.says("#dialog", "The labels are 2 masks in 1 frame")
    page.page.get_by_label("Also take unchecked").check()
    page.says("#dialog", "The labels are 12 masks in 6 frames")


def test_undo_takes_back_a_stroke_and_not_the_propagation_after_it(video, serve, visit):
    model = Gated()
    page = visit((server := serve(video, lambda: model)).link).shows(0)
    page.click(centre("red", 0))
    page.press("f")
    model.gate.release()
    page.shows(1).press("e")
    page.click(centre("red", 1))
    model.gate.release(9)
    page.says("#saved", "All edits saved")
    assert server.mask(1, 1).sum() < truth("red", 1).sum()
    page.press("Control+z")
    assert all((server.mask(1, frame) == truth("red", frame)).all() for frame in range(6))
    page.press("Control+z")
    assert server.document().rows(1)["frame"].tolist() == [0]


def test_the_one_file_holds_all_edits_after_a_kill(video, tmp_path, visit):
    with command(video) as (_, printed):
        visit(re.search(r"http://\S+", printed)[0]).shows(0).click(centre("red", 0))
    (tmp_path / "copy").mkdir()
    shutil.copy(tmp_path / "balls.mp4.edits/edits.db", tmp_path / "copy")
    with open_project(video, tmp_path / "copy") as project:
        assert project.document(1).row(1, 0)["area"] == truth("red", 0).sum()


def test_corrections_outlast_a_new_video_and_later_zones(video, tracks, serve, visit):
    with serving(tracks) as server:
        page = visit(server.link).shows(0)
        page.select("2")
        page.press("Delete")
    scene.tracked(tracks, scene.film(video.with_name("more.mp4"), 3), frames=range(3))
    page = visit((server := serve(tracks)).link).shows(0)
    page.says("#count", "2 objects")
    page.button("Zones and scale")
    page.draw("Scale", (20, 80), (120, 80), length=50, unit="cm ")  # in one video of the two
    write_json(tracks / "zones.json", {"version": 1, "zones": [NEST]})
    page.button("Save tracks")
    page.dismiss("The units differ", "Close")
    saved = server.project.out / "corrected_1"
    assert [x["zones"] for x in read_json(saved / "zones.json")["videos"].values()] == [[NEST]] * 2
    tables = {x.parent.name: rows_of(x) for x in saved.rglob("per_track.csv")}
    assert {unit: [x["video"] for x in rows] for unit, rows in tables.items()} == {
        "cm": ["balls"] * 2,
        "px": ["more"] * 2,
    }
    page.says("#zones", "nest")

    shutil.rmtree(saved)
    page.button("Save tracks")
    page.says("#dialog", "corrected_2")


def test_labels_follow_their_videos_under_any_name(tmp_path, visit):
    folder = tmp_path / "day"
    scene.film(folder / "a.mp4")
    (folder / "b").mkdir()
    for frame in range(2):
        cv2.imwrite(str(folder / f"b/{frame}.png"), scene.picture(frame))
    (folder / "c.mp4").write_bytes(b"unreadable")
    with serving(folder) as server:
        page = visit(server.link)
        for title in ("a.mp4", "b"):
            page.open(title).click(centre("red", 0))
            page.press("Enter")
    (folder / "a.mp4").rename(folder / "z.mp4")
    (folder / "b").rename(folder / "y")
    scene.film(folder / "c.mp4", 3)
    folder = folder.rename(tmp_path / "night")
    (tmp_path / "day.edits").rename(tmp_path / "night.edits")
    with serving(folder) as server:
        (page := visit(server.link).shows(0)).button("Export labels")
        page.dismiss("The labels are 2 masks in 2 frames", "Export")
        page.says("#dialog", "Wrote")
    names = [x["file_names"] for x in read_json(*tmp_path.rglob("labels.json"))["videos"]]
    assert sorted(name.split("/")[0] for (name,) in names) == ["y", "z"]

    (folder / "z.mp4").unlink()
    with serving(folder) as server:
        (page := visit(server.link)).dismiss("holds edits of z.mp4", "Close")
        page.button("Export labels")
        page.says("#dialog", "The labels are 1 mask in 1 frame")
        page.says("#dialog", "holds edits of z.mp4")


@pytest.mark.parametrize("name", ["2024.05.01 mice.mp4", "2024.05.01 mice"])
def test_a_renamed_source_keeps_its_edits_and_names_its_export(video, tmp_path, name, visit):
    source = video if name.endswith(".mp4") else tmp_path / "frames"
    if source != video:
        source.mkdir()
        cv2.imwrite(str(source / "0.png"), scene.picture(0))
    with serving(source) as server:
        (page := visit(server.link).shows(0)).click(centre("red", 0))
        page.press("Enter")
    server.project.out.rename(tmp_path / f"{name}.edits")
    with serving(source.rename(tmp_path / name)) as server:
        (page := visit(server.link).shows(0)).button("Export labels")
        page.dismiss("The labels are 1 mask", "Export")
        page.says("#dialog", "work_dirs/2024.05.01 mice_labels_1/latest.pth")
