"""Each job of the editor, in a real browser."""

import re
import shlex
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest

pytest.importorskip("playwright")
from playwright.sync_api import expect

from mmvis.base.errors import MmvisError
from mmvis.labels.annotations import read_annotations
from mmvis.masks import rle
from mmvis.structures.video_info import Join
from mmvis.video.files import VideoFile
from tests.editor import scene
from tests.editor.driving import Gated, command, rows_of
from tests.editor.scene import BLUE_ARRIVES, LENGTH, centre, mistaken, truth
from tests.support import read_json
from tests.video.encoding import pixels
from tests.video.test_seeking import B_FRAMES, film

MARKUP = "<img src=x><b>"


def test_from_nothing_to_labels(video, serve, visit, mmvis, monkeypatch):
    page = visit((server := serve(video)).link).shows(0)
    page.says("#hint", "outline each animal by a click")
    undo, redo = (page.find(f"[data-command={name}]") for name in ("undo", "redo"))
    expect(undo).to_be_disabled()
    page.press("Enter")
    page.says("#toast", "You have checked 1 frame without any object")
    expect(redo).to_be_disabled()
    page.press("Control+z")
    expect(redo).to_be_enabled()
    page.button("Export labels")
    page.says("#dialog", "No checked frame has a mask yet")
    expect(page.find("#dialog .primary")).to_be_disabled()
    page.button("Cancel")

    page.go_to(4)
    page.click(centre("red", 4))
    page.click(centre("green", 4))
    assert (server.mask(1, 4) == truth("red", 4) | truth("green", 4)).all()
    page.click(centre("green", 4), button="right")
    page.press("Control+z", "Control+z")
    page.fill("#name", MARKUP)
    page.press("n", "x")
    page.drag(np.subtract(centre("green", 4), 12), np.add(centre("green", 4), 12))
    page.fill("#category", "ball")
    page.button("For all")
    page.says("#objects", MARKUP)
    page.press("ArrowUp")
    page.says("#hint", f"object “{MARKUP}”")
    assert not page.find("#objects img, #objects b").count()
    page.propagate("Backwards", until=0)
    page.press("PageDown")
    page.shows(4).propagate("Forwards", until=LENGTH - 1)

    page.press("n", "c")  # One more, from its last frame back to its first, without the others.
    page.click(centre("blue", LENGTH - 1))
    page.find("#propagated").select_option("one")
    page.propagate("Backwards", until=0)
    page.says("#flags", "Next of 1 flag")
    page.press("d")
    page.shows(BLUE_ARRIVES - 1).says("#hint", f"Object 3 is first seen in frame {BLUE_ARRIVES}")

    page.press("ArrowLeft", "i", "Shift+ArrowRight", "o", "Enter")
    page.says("#flags", "No flags")
    page.says("#checked", "11 frames checked")
    page.button("Export labels")
    page.button("Export")
    page.says("#dialog", "Wrote 31 masks in 11 frames")
    folder = video.with_name("balls.mp4.edits") / "balls_labels_1"
    annotations = read_annotations(folder / "labels.json")
    (exported,), frames = annotations.videos, range(8, 19)
    assert exported.file_names == [f"balls/{frame:06d}.jpg" for frame in frames]
    assert annotations.categories == {1: "ball"} and exported.tracks[0].source_id == MARKUP
    for track, colour in zip(exported.tracks, scene.COLOURS, strict=True):
        for at, frame in enumerate(frames):
            boundaries = exported.boundaries(track.masks.get(at, rle.NULL))
            assert np.array_equal(boundaries, rle.from_bitmap(truth(colour, frame)))
    lines = page.find(".command code").all_inner_texts()
    split, finetune, track, label, convert = map(shlex.split, lines)
    tiny = "--dry-run", "--config", "masktrack_tiny_shapes"
    monkeypatch.chdir(video.parent)
    for _, *arguments in (split, [*finetune, *tiny], convert):
        status, _, log = mmvis(*arguments)
        assert status == 0, log
    assert Path(track[2]).with_name("finetune.json").is_file() and track[3] == str(video)
    assert label == ["mmvis", "label", track[track.index("--out") + 1]]


def test_the_page_works_during_propagation_and_a_correction_lasts(video, serve, visit):
    model = Gated()
    page = visit((server := serve(video, lambda: model)).link).shows(0)
    page.says("#slow", "Without a GPU")
    page.click(centre("red", 0))
    page.button("Forwards")
    model.gate.release()
    page.shows(1).says("#progress", "Propagated 1 of 5")
    page.says("#model.busy", "Propagating")
    page.says("#hint", "press Q to stop")

    page.go_to(3)
    page.press("b")
    page.drag(centre("green", 3), np.add(centre("green", 3), (2, 0)))
    painted = server.mask(1, 3)
    assert 10 < painted.sum() == (painted & truth("green", 3)).sum()
    page.press("e")
    page.click(np.subtract(centre("green", 3), (2, 0)))
    assert 0 < (corrected := server.mask(1, 3)).sum() < painted.sum()

    model.gate.release(3)
    page.says("#progress", "Propagated 4 of 5")
    page.button("Stop")
    model.gate.release(10)
    expect(page.find("#propagate")).to_be_visible()
    assert (server.mask(1, 2) == truth("red", 2)).all() and (server.mask(1, 3) == corrected).all()
    assert (server.mask(1, 4) == truth("green", 4)).all() and not server.mask(1, 5).any()


def test_varied_frames_keep_the_same_objects(video, serve, visit):
    page = visit((server := serve(video, Gated)).link).shows(0)
    page.click(centre("red", 0))
    page.press("n")
    page.click(centre("green", 0))
    whole = page.at((0, 0))
    page.press("+")
    page.button("Suggest frames that teach most")
    expect(page.find("#suggested button")).to_have_count(8)
    page.find("#suggested button").last.click()
    page.shows(last := LENGTH - 1).says("#hint", "Click on object 1 in this frame")
    assert page.at((0, 0)) == whole
    page.click(centre("red", last))
    page.says("#hint", "Press ↓ for the next object")
    page.press("Enter")
    page.says("#toast", "There is no mask here for object 2.")
    page.press("ArrowDown")
    page.click(centre("green", last))
    assert list(server.document().objects()) == [1, 2]
    assert (server.mask(2, last) == truth("green", last)).all()


def test_the_frame_on_the_stage_is_that_of_its_number(tmp_path, serve, visit):
    video = film(tmp_path / "turned.mp4", "libx264", B_FRAMES, uneven=True, rotation=90)
    expected = pixels(VideoFile(video.path))
    page = visit((server := serve(video.path)).link).shows(0)

    def nearest(image):
        small = cv2.resize(image, video.size, interpolation=cv2.INTER_AREA)
        return np.abs(expected - small.astype(int)).mean((1, 2, 3)).argmin()

    def on_stage():
        (left, top), (right, bottom) = page.at((0, 0)), page.at(video.size)
        clip = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        return nearest(cv2.imdecode(np.frombuffer(page.page.screenshot(clip=clip), "u1"), 1))

    page.go_to(37)
    assert on_stage() == 37
    page.press("ArrowLeft")
    page.shows(36).press("b")
    assert on_stage() == 36
    page.click((20, 20))
    page.press("Enter")
    page.find("#timeline").click(position={"x": 300, "y": 8})
    expect(page.find("body")).not_to_have_attribute("data-frame", "36")
    assert on_stage() == int(page.find("#frame").input_value())
    page.press("Space")
    page.shows(len(expected) - 1)

    before = page.at((10, 10))
    page.page.mouse.move(*before)
    page.page.mouse.wheel(0, -100)
    page.press("+", "v")
    assert page.at((10, 10)) == pytest.approx(before, abs=1) and page.at((0, 0)) != before
    page.drag((10, 10), (20, 10))
    assert page.at((10, 10))[0] > before[0] + 50
    page.press("0")
    assert page.at((10, 10)) == before
    page.press("?")
    page.says("#dialog", "Propagate the masks backwards")
    page.button("Close")

    page.button("Export labels")
    page.button("Export")
    page.says("#dialog", "Wrote 1 mask in 1 frame")
    (file,) = server.project.out.glob("turned_labels_1/frames/*/*")
    assert (file.name, nearest(cv2.imread(str(file)))) == ("000036.jpg", 36)


def test_correcting_tracks_and_drawing_zones(video, tmp_path, serve, visit):
    tracks = scene.tracked(tmp_path / "tracks", video, mistaken)
    original = (tracks / "tracks.csv").read_bytes()
    page = visit(serve(tracks).link).shows(0)
    page.press("d", "d")
    page.shows(15).says("#hint", "Object 1 jumps here")
    page.button("Swap…")
    page.click(centre("red", 15))
    page.press("d")
    page.shows(17).says("#hint", "Object 3 is last seen in frame 17")
    page.press("j")
    page.select("4")
    page.select("2")
    page.button("Split")
    page.says("#count", "4 objects")
    page.says("#toast", "From frame 17 on, object 2 is now object")
    page.button("Delete")
    page.says("#toast", "from all frames. Ctrl+Z undoes that")
    page.says("#count", "3 objects")
    page.press("Control+z", "Control+z", "Control+Shift+Z", "Control+z")
    page.select("1")
    page.button("Clear")
    page.press("ArrowLeft")
    page.shows(16).says("#hint", "Object 1 is missing in frame 17.")
    page.go_to(17)
    page.press("c")
    page.click(centre("red", 17))
    page.fill("#category", "cherry")

    page.button("Zones and scale")
    page.button("Zone")
    for corner in [(-3, 5), (50, 5), (50, 30), (-3, 30), (0, 5)]:
        page.click(corner)
    page.fill("[name=name]", "nest")
    page.button("Round zone")
    page.drag((80, 70), (90, 70))
    page.button("Add")
    page.button("Line")
    page.drag((82, 1), (82, 30))
    page.button("Add")
    page.button("Scale")
    page.drag((20, 80), (120, 80))
    page.fill("[name=length]", 50)
    page.button("Save tracks")
    page.says("#dialog", "Wrote 3 tracks")

    corrected, right = (
        tmp_path / "tracks.edits/corrected_1",
        scene.tracked(tmp_path / "right", video),
    )
    expected = rows_of(right / "tracks.csv")
    for row in (row for row in expected if row["track"] == "1"):
        row |= {"class": "cherry", "score": "1.0000" if row["frame"] == "17" else row["score"]}
    assert rows_of(corrected / "tracks.csv") == expected
    saved, true = (read_json(folder / "results.json") for folder in (corrected, right))
    assert [x["segmentations"] for x in saved] == [x["segmentations"] for x in true]
    assert [x["category_id"] for x in saved] == [2, 1, 1]
    assert rows_of(corrected / "videos.csv")[0]["tracks"] == "3"
    assert (tracks / "tracks.csv").read_bytes() == original
    red = rows_of(corrected / "measures/per_track.csv")[0]
    assert float(red["distance"]) == pytest.approx(4 * (LENGTH - 1) / 2, rel=0.01)
    assert rows_of(corrected / "measures/per_zone.csv")[0]["zone"] == "nest"
    (arena,) = read_json(corrected / "zones.json")["videos"].values()
    assert arena["zones"][1]["radius"] == pytest.approx(10, abs=0.3) and len(arena["lines"]) == 1


def test_keys_wait_for_the_flags_of_a_video_that_is_opening(video, tmp_path, serve, visit):
    page = visit(serve(scene.tracked(tmp_path / "tracks", video, mistaken)).link).shows(0)
    with page.holding("videos/1/overview"):
        page.page.reload()
        page.shows(0).press("d", "d")
    page.shows(15).says("#hint", "Object 1 jumps here")


def test_the_warnings_of_tracking_show_on_opening(video, tmp_path, serve, visit):
    facts = {"warnings": ["It was <b>dark</b>."], "status": "stopped"}
    page = visit(serve(scene.tracked(tmp_path / "tracks", video, **facts)).link).shows(0)
    page.says("#dialog", "Before you start")
    notes = ["balls: It was <b>dark</b>.", "These videos were not tracked to their end: balls"]
    expect(page.find("#dialog .note")).to_have_text(notes)
    page.button("Close")
    page.press("ArrowRight")
    page.shows(1)


def test_the_key_visits_the_doubtful_joins(video, tmp_path, serve, visit):
    joins = [Join(20, 3, 18, None, 0.5), Join(4, 2, 2, 1, 1.2)]
    tracks = scene.tracked(tmp_path / "tracks", video, frames=range(2, LENGTH, 2), joins=joins)
    page = visit(serve(tracks).link).shows(2)
    page.go_to(4)
    page.press("d")  # It skips none that the user has not been shown.
    page.shows(4).says("#hint", "Object 1 may be another animal from here on")
    expect(page.find("#objects small")).to_have_text([*["may be swapped"] * 2, "no mask here"])
    page.press("d")
    page.shows(4).says("#hint", "Object 2 may be another animal")
    page.press("d", "d")
    page.shows(20).says("#hint", "Object 3 may be another animal")
    page.says("#flags", "Next of 4 flags")
    page.press("Enter", "d")
    page.shows(4).says("#flags", "Next of 3 flags")
    page.press("s")
    page.select("2")
    expect(page.find("#objects")).not_to_contain_text("may be swapped")
    page.press("Control+z")
    page.says("#objects", "may be swapped")


def test_without_a_model_or_the_video(video, tmp_path, serve, visit):
    def unreachable():
        raise MmvisError("Cannot download the model.")

    tracks = scene.tracked(tmp_path / "tracks", video, mistaken, masks=False)
    video.unlink()
    page = visit(serve(tracks, unreachable).link).shows(0)
    page.says("#fault", "The footage of balls is not at")
    page.says("#model", "No model")
    page.click(centre("green", 0))
    page.says("#objects [aria-selected=true]", "2")
    page.press("c")
    page.click(centre("green", 0))
    page.says("#toast", "That needs the model")
    page.button("Save tracks")
    page.says("#dialog", "Wrote 4 tracks")


def test_a_broken_video_and_a_missing_model_say_what_to_do(video, serve, visit):
    def unreachable():
        raise MmvisError("Cannot download it.")

    (folder := video.with_name("videos")).mkdir()
    (folder / "a.mp4").write_bytes(video.read_bytes()[:100])
    video.rename(folder / "b.mp4")
    page = visit(serve(folder, unreachable).link)
    page.says("#dialog", "Cannot open")  # It opens on the next video.
    page.button("Close")
    page.shows(0).says("#fault", "The model could not be loaded. Cannot download it.")
    page.says("#hint", "press B")
    page.press("b")
    page.click(centre("red", 0))
    page.says("#count", "1 object")
    page.find("#videos").select_option(label="a.mp4")
    page.says("#fault", "Cannot open")
    page.says("#hint", "Choose another video")
    expect(page.find("#model")).to_be_hidden()
    expect(page.find("#position")).to_be_empty()


def test_the_name_offered_for_a_line_is_free(video, tmp_path, serve, visit):
    page = visit(serve(scene.tracked(tmp_path / "tracks", video)).link).shows(0)
    page.button("Zones and scale")
    page.button("Line")
    for x in (20, 40, 60):
        page.drag((x, 10), (x, 60))
        page.button("Add")
        if x == 40:
            page.button("Remove line 1")
    expect(page.find("#zones li")).to_have_text(["line 2", "line 3"])


def test_a_page_without_the_token_asks_for_its_link(video, serve, visit):
    visit(serve(video).link.split("#")[0]).says("#barrier", "This page needs its link")


def test_saved_edits_outlive_a_kill(video, visit, mmvis):
    with command(video) as (process, printed):
        link, port = re.search(r"http://127.0.0.1:(\d+)/#\S+", printed).group(0, 1)
        assert f"ssh -N -L {port}:127.0.0.1:{port} " in printed
        status, _, log = mmvis("label", video)
        assert status == 1 and f"Another run (process {process.pid}" in log
        page = visit(link).shows(0)
        with page.page.expect_response(lambda x: '"frame":7' in (x.request.post_data or "")):
            page.go_to(7)
        page.click(centre("red", 7))
        page.press("n")
        page.click(centre("green", 7))
        process.kill()
    page.says("#barrier", "The server is gone")

    with command(video) as (process, printed):
        page = visit(re.search(r"http://\S+", printed)[0]).shows(7)
        page.says("#count", "2 objects")
        page.press("Control+z")
        page.says("#count", "1 object")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
