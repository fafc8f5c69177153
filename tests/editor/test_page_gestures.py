"""A gesture changes what it was meant to, and asks before it replaces anything."""

import shlex
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("playwright")
from playwright.sync_api import expect

from tests.editor import scene
from tests.editor.driving import Gated, rows_of
from tests.editor.scene import centre, truth
from tests.prompts.stand_in import StandIn


def box_round(colour, frame):
    return np.subtract(centre(colour, frame), 12), np.add(centre(colour, frame), 12)


def rows(server):
    return {number: x.tobytes() for number, x in server.document().tracks().items()}


class Forgetful(StandIn):
    """Like SAM, it outlines only what is under the points. It takes two balls for one at first."""

    def segment(self, encoded, hints):
        (hint,) = hints
        if hint.on and not (hint.off or hint.mask is not None):
            hint = hint._replace(on=(*hint.on, centre("red", 0), centre("green", 0)))
        return super().segment(encoded, [hint._replace(mask=None)])


def test_a_click_keeps_a_retouched_mask_and_its_dot_takes_it_back(video, serve, visit):
    page = visit((server := serve(video)).link).shows(0)
    page.click(centre("red", 0))
    page.press("e")
    page.click(np.add(centre("red", 0), (7, 0)))
    assert 0 < (retouched := server.mask(1, 0)).sum() < truth("red", 0).sum()
    page.press("c")
    page.click(centre("green", 0))
    assert (server.mask(1, 0) == retouched | truth("green", 0)).all()
    page.click(centre("green", 0), button="right")
    assert (server.mask(1, 0) == retouched).all()
    assert page.state("shown.masks.map((x) => [x.clicks.on.length, x.clicks.off])") == [[1, []]]


def test_a_new_object_on_another_s_mask_parts_the_two(video, serve, visit):
    page = visit((server := serve(video, Forgetful)).link).shows(0)
    page.click(centre("red", 0))
    assert (server.mask(1, 0) == truth("red", 0) | truth("green", 0)).all()
    page.button("New object")
    page.click(centre("green", 0))
    page.says("#toast", "The mask of object 1 covered this animal too")
    assert (server.mask(1, 0) == truth("red", 0)).all()
    assert (server.mask(2, 0) == truth("green", 0)).all()


def test_a_box_elsewhere_asks_and_a_stroke_stays_in_its_frame(video, serve, visit):
    page = visit((server := serve(video)).link).shows(0)
    page.press("x")
    page.drag(*box_round("red", 0))
    page.drag(*box_round("red", 0))  # The same animal needs no question.
    with page.hurrying():
        page.drag(*box_round("green", 0))
    page.dismiss("This box replaces the mask of object 1")
    assert (server.mask(1, 0) == truth("red", 0)).all()
    with page.hurrying():
        page.drag(*box_round("green", 0))
    page.button("Replace the mask")
    assert (server.mask(1, 0) == truth("green", 0)).all()

    page.press("b")
    page.page.mouse.move(*page.at((80, 80)))
    page.page.mouse.down()
    page.press("ArrowRight")
    page.page.mouse.up()
    page.shows(0)
    assert server.mask(1, 0)[80, 80] and server.document().row(1, 1) is None


def test_a_stroke_does_not_take_the_place_of_a_box_unasked(video, tmp_path, serve, visit):
    server = serve(scene.tracked(tmp_path / "tracks", video, masks=False))
    page, before = visit(server.link).shows(0), rows(server)
    page.select("1")
    page.press("e")
    page.click((150, 80))
    page.says("#toast", "There is no mask of object 1 here to erase from")
    page.press("b")
    with page.hurrying():
        page.click(centre("red", 0))
    page.dismiss("There is only a box of object 1 here")
    assert rows(server) == before


def test_a_pending_click_selects_nothing_in_another_video(video, tracks, serve, visit):
    scene.tracked(tracks, scene.film(video.with_name("more.mp4"), 3), frames=range(3))
    page = visit((server := serve(tracks)).link).shows(0)
    page.select("2")
    page.press("Backspace", "c")
    with page.holding():
        page.click(centre("green", 0))
        page.open("more")
    assert (server.mask(2, 0) == truth("green", 0)).all()
    assert page.state("selected") is None
    page.click(centre("red", 0))
    assert page.state("selected") == 1 and (server.mask(2, 0, 2) == truth("green", 0)).all()


def test_classes_and_numbers_never_change_in_silence(tracks, serve, visit):
    page = visit((server := serve(tracks)).link).shows(0)
    page.go_to(5)
    page.select("1")
    page.fill("#category", " ")
    page.says("#toast", "A class needs a name")
    page.fill("#category", "cherry")
    before = rows(server)
    for key, question in (("s", "'cherry' becomes 'ball', and"), ("j", "'ball' becomes 'cherry'.")):
        with page.hurrying():
            page.press(key, "ArrowDown", "Enter")
        page.says("#dialog", question)
        page.press("Enter")  # It may have been meant for the page, and so it cancels.
    assert rows(server) == before
    with page.hurrying():
        page.press("s", "ArrowDown", "Enter")
        page.says("#dialog", "Their classes differ")
        page.press("Shift+Tab")
    page.press("Enter")
    assert (server.mask(1, 5) == truth("green", 5)).all()

    page.select("3")
    page.press("Delete")
    page.select("2")
    page.press("k", "j", "ArrowUp", "Enter")
    page.says("#toast", "Joined 4 and 2")
    assert list(server.document().objects()) == [1, 2]


def test_the_keys_of_zones_leave_the_animals_alone(tracks, serve, visit):
    page, before = visit((server := serve(tracks)).link).shows(0), rows(server)
    page.select("1")
    page.button("Zones and scale")
    page.draw("Round zone", (100, 60), (115, 60), name="nest")
    page.button("Zone")
    for corner in [(10, 10), (60, 10), (90, 80)]:
        page.click(corner)
    page.press("Backspace")
    page.click((60, 50))
    page.press("Enter")
    page.fill("[name=name]", "nest")
    page.says("#dialog", "two zones are named 'nest'")
    page.fill("[name=name]", "corner")
    assert np.allclose(server.drawn()["corner"].polygon, [(10, 10), (60, 10), (60, 50)], atol=0.3)

    page.press("v")
    page.drag((60, 50), (30, 60))
    page.button("Change corner")
    page.fill("[name=name]", "den")
    assert server.drawn()["den"].polygon[2] == pytest.approx((30, 60), abs=0.3)
    page.press("m")
    assert page.colour_at((35, 10))[2] > 200  # The outline is there without the masks.
    page.click((100, 66))
    page.press("Backspace", "Delete", "Delete")
    assert list(server.drawn()) == ["den"] and rows(server) == before


def test_zones_are_replaced_and_removed_only_as_meant(video, tracks, serve, visit):
    scene.tracked(tracks, scene.film(video.with_name("more.mp4"), 3), frames=range(3))
    page = visit((server := serve(tracks)).link).shows(0)
    page.button("Zones and scale")
    for title, name in (("more", "theirs"), ("balls", "a"), ("balls", "b")):
        page.open(title).draw("Round zone", (30, 30), (40, 30), name=name)
    for answer, names in (("Cancel", ["theirs"]), ("Replace", ["a", "b"])):
        with page.hurrying():
            page.button("Use in all videos of this size")
        page.dismiss("This replaces what is drawn in more", answer)
        assert list(server.drawn(video=2)) == names

    page.page.get_by_role("button", name="Remove a").click()
    expect(page.find("#zones li")).to_have_text(["b"])
    page.page.mouse.down(click_count=2)  # the second half of a double click, on the next row
    page.page.mouse.up(click_count=2)
    page.saved()
    assert list(server.drawn()) == ["b"]


def test_arenas_and_names_reach_the_report(tracks, serve, visit, mmvis):
    page = visit((server := serve(tracks)).link).shows(0)
    page.select("2")
    page.fill("#name", name := '=Ann, "<b>"')
    page.button("Zones and scale")
    page.draw("Arenas", (2, 10), (158, 30), rows=3)
    page.says("#zones", "A1 to C1")
    page.drag((80, 70), (80, 72))
    assert server.drawn("arenas")[""].grid.end_of_column == pytest.approx((80, 72), abs=0.3)
    page.button("Save tracks")
    page.says("#dialog", "Wrote 3 tracks")
    measured = rows_of(server.project.out / "corrected_1/measures/per_track.csv")
    assert [row["arena"] for row in measured] == ["A1", "B1", "C1"]
    assert "sheet" not in "".join(page.find("#dialog .note").all_inner_texts())
    with page.page.context.expect_page() as opened:
        page.page.get_by_role("link", name="Open the report").click()
    report = opened.value
    expect(report.locator("tr", has_text=name).first).to_contain_text("B1")
    expect(report.locator("body")).not_to_have_css("max-width", "none")  # Its style is let in.
    expect(report.locator("img").first).not_to_have_js_property("naturalWidth", 0)

    _, *again = shlex.split(page.find(".command code").first.inner_text())
    assert mmvis(*again, "--no-plots")[0] == 0
    names = [row["name"] for row in rows_of(Path(again[1], "measures/per_track.csv"))]
    assert names == [row["name"] for row in measured] and names[1].endswith(name)


def test_the_keys_and_the_view_stay_with_the_user(video, serve, visit):
    (folder := video.with_name("videos")).mkdir()
    scene.film(folder / "b.mp4", 3)
    video.rename(folder / "a.mp4")
    page = visit((server := serve(folder, Gated)).link).shows(0)
    page.button("Help")
    page.button("Close")
    page.press("Enter")
    page.says("#checked", "1 frame checked")
    page.go_to(6)
    page.press("ArrowRight")
    page.shows(7).press("b", "-")
    page.click((-20, 45))
    page.says("#toast", "That stroke lies outside the picture")
    assert not server.document().objects()

    page.press("v", "0")
    page.drag((80, 45), (50, 45))  # The frame's point (110, 45) is now in the view's middle.
    page.find("header").hover()
    middle = page.at((110, 45))
    page.press("+")
    assert page.at((110, 45)) == pytest.approx(middle, abs=1)

    page.button("Suggest frames that teach most")
    expect(page.find("#suggested button")).to_have_count(8)
    with page.page.expect_response(lambda x: '{"video":2' in (x.request.post_data or "")):
        page.open("b.mp4")
    page.page.reload()
    page.shows(0).open("a.mp4").shows(7)
    expect(page.find("#suggested button")).to_have_count(8)
