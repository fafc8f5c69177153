"""Nothing becomes a label, or background, unseen."""

from itertools import combinations

import pytest

pytest.importorskip("playwright")
from playwright.sync_api import expect

from tests.editor import scene
from tests.editor.scene import centre
from tests.support import read_json

_BOXES = """(controls) => controls.filter((x) => x.checkVisibility()).map((x) => {
    const { left, top, right, bottom } = x.getBoundingClientRect();
    return [x.textContent || x.title, left, top, right, bottom, x.scrollWidth - x.clientWidth];
})"""


def test_the_export_shows_what_is_missing_and_leaves_it_out(video, serve, visit):
    page = visit((server := serve(video)).link).shows(0)
    page.click(centre("red", 0))
    page.fill("#category", "Ball")
    page.press("n")
    page.click(centre("green", 0))
    page.fill("#category", "ball")
    page.find("#propagated").select_option("one")
    page.press("i", *["ArrowRight"] * 3, "o", "Home")
    page.shows(0).says("#hint", "Enter checks all of frames 0 to 3")
    page.propagate("Forwards", until=3)
    page.press("Enter")
    page.says("#toast", "There is no mask in some of these frames for object 1")
    page.button("Export labels")
    page.says("#dialog", "The labels are 2 masks in 1 frame")
    page.says("#dialog", "'Ball', 'ball' are learnt as different classes")
    page.dismiss("No mask for object 1 in 3 frames", "Go there")
    page.shows(1).press("a")
    page.button("Export labels")
    page.dismiss("Left out, for an object without a mask: 2 frames", "Export")
    page.dismiss("Wrote 3 masks in 2 frames", "Close")
    (exported,) = read_json(server.project.out / "balls_labels_1/labels.json")["videos"]
    assert exported["file_names"] == ["balls/000000.jpg", "balls/000001.jpg"]

    page.go_to(12)  # An object that is added after checking.
    page.press("n")
    page.click(centre("blue", 12))
    page.fill("#category", "object")
    page.press("Enter")
    page.button("Export labels")
    page.says("#dialog", "No mask for object 3 in 4 frames")
    expect(page.find("#dialog .primary")).to_be_disabled()
    page.page.get_by_label("out of sight").check()
    page.says("#dialog", "The labels are 6 masks in 5 frames")
    page.says("#dialog", "The class is still 'object' for 1 mask")


def test_propagation_in_a_range_writes_only_there(video, serve, visit):
    page = visit((server := serve(video)).link).shows(0)
    for frame, key in ((12, "i"), (14, "o"), (5, "c")):
        page.go_to(frame)
        page.press(key)
    page.click(centre("red", 5))
    page.propagate("Forwards", until=14)
    assert server.document().rows(1)["frame"].tolist() == [5, 12, 13, 14]
    assert (server.mask(1, 14) == scene.truth("red", 14)).all()
    page.press("Backspace")
    page.says("#toast", "Object 1 is cleared in frames 12 to 14")


def test_each_flag_is_visited_and_one_checked_frame_settles_it(video, tmp_path, serve, visit):
    def flickering(colour, frame):
        return scene.mistaken(colour, 15 if frame in (3, 5) else 0)

    page = visit(serve(scene.tracked(tmp_path / "tracks", video, flickering)).link).shows(0)
    page.says("#flags", "Next of 3 flags")
    for number in (1, 2):
        page.press("d")
        page.shows(3).says("#hint", f"Object {number} jumps here")
    page.says("#hint", "If all is right in frames 3 to 6, check this frame")
    page.press("i")
    page.says("#hint", "Enter checks all of frames 3 to 23")
    page.press("Escape", "Enter")
    page.says("#flags", "Next of 1 flag")


def test_no_control_hides_another_at_any_width(video, tmp_path, serve, visit):
    tracks = scene.tracked(tmp_path / "tracks", video, scene.mistaken)
    scene.tracked(tracks, scene.film(video.with_name("long " * 20 + ".mp4"), 3), frames=range(3))
    page = visit(serve(tracks).link).shows(0)
    page.press("d", "d", "i", "End", "o", "Shift+D", "b")
    for width in (800, 900, 1024, 1280, 1920):
        page.page.set_viewport_size({"width": width, "height": 720})
        page.saved()
        assert page.page.evaluate("document.documentElement.scrollWidth") == width
        boxes = page.find("button, select, input, #saved, #position, #hint").evaluate_all(_BOXES)
        assert len(boxes) > 30
        for name, left, _, right, _, cut in boxes:
            assert left >= 0 and right <= width and cut <= 0, (width, name)
        for (one, *a, _), (other, *b, _) in combinations(boxes, 2):
            shared = [min(a[x + 2], b[x + 2]) - max(a[x], b[x]) for x in (0, 1)]
            assert min(shared) < 1, (width, one, other)
