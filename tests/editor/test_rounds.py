"""Train and track: from footage to a report in the page, and the commands that it runs."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from scipy.ndimage import center_of_mass

from mmvis import load_tracks
from mmvis.base.errors import MmvisError
from mmvis.editor import background
from mmvis.editor.corrected import save_corrected
from mmvis.editor.project import open_project
from mmvis.editor.selection import Choices
from mmvis.editor.session import Change
from mmvis.editor.sources import open_source
from mmvis.editor.workspace import Train, Visit, Workspace
from mmvis.formats.record import Settings, read_record, write_record
from mmvis.measures.zones_file import read_zones
from tests.editor import scene
from tests.editor.scene import centre
from tests.prompts.stand_in import StandIn
from tests.support import ROOT, read_json
from tests.tanks import tank

WELLS = {"name": "well", "centre": [40, 45], "radius": 35}


@pytest.fixture
def program(monkeypatch):
    """Has other Python arguments stand for the mmvis command."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return lambda *words: monkeypatch.setattr(background, "PROGRAM", [sys.executable, *words])


@contextmanager
def working(source):
    with open_project(source) as project, closing(Workspace(project, StandIn)) as workspace:
        yield workspace


def do(workspace, round_, kind, frame=0, video=1, **fields):
    change = {"type": kind, "video": video, "frame": frame, **fields}
    workspace.session(round_).change(msgspec.convert(change, Change))


def ended(workspace):
    while (status := workspace.status())["state"] in ("running", "stopping"):
        time.sleep(0.01)
    return status


def commands(workspace, number):
    """Returns a round's command lines, with paths from the folder that holds the edits."""
    lines = (shlex.split(line)[1:] for line in workspace.details(number)["commands"])
    root = f"{workspace.rounds.out.parent}/"
    return [" ".join(word.removeprefix(root) for word in words) for words in lines]


def wait_long(page, selector, text):
    from playwright.sync_api import expect

    expect(page.find(f"{selector}:visible")).to_contain_text(text, timeout=300_000)


def test_from_footage_to_a_report_through_a_stop_and_a_kill(tmp_path, serve, visit, program):
    from tests.editor.driving import rows_of

    program("-m", "tests.editor.brief", "150")
    masks = tank(video := tmp_path / "a tank.mp4", colours=[40, 70, 100])
    truth = np.array([[center_of_mass(mask)[::-1] for mask in frame] for frame in masks])
    first = tmp_path / "a tank.mp4.edits/round_1"
    page = visit((server := serve(video)).link).shows(0)
    page.button("Zones and scale")
    page.draw("Round zone", (60, 80), (100, 80), name="nest")
    page.button("Train and track")
    page.find("[name=category]").fill("fish")
    page.fill("[name=count]", 3)

    wait_long(page, "#standing", "s left")
    wait_long(page, "#standing", "Training: step")
    page.button("Stop training")
    page.says("#standing", "Round 1 has stopped before its end.")
    saved = (first / "model/metrics.jsonl").read_text()
    page.button("Go on")
    wait_long(page, "#standing", "Training: step")
    page.draw("Line", (112, 5), (112, 150), name="middle")
    holder = next(first.glob(".*lock")).read_text()
    os.kill(int(holder.split()[1]), signal.SIGKILL)
    page.says("#standing", "Round 1 has failed. The command was killed")
    assert list(server.drawn()) == ["nest"] and list(server.drawn("lines")) == ["middle"]
    page.button("Go on")
    wait_long(page, "#standing", "The tracks of round 1 are ready.")
    assert saved and (first / "model/metrics.jsonl").read_text().startswith(saved)
    page.button("Details")
    page.says("#dialog .command", f"--count fish=3 --no-overlay --out '{first}' --learn")
    assert page.find("#dialog canvas").is_visible()
    page.button("Close")

    with page.page.expect_navigation():
        page.find("[data-command=lastRound]").click()
    page.shows(0).says("#count", "3 objects")
    page.select("1")
    page.fill("#name", "Wanda")
    page.button("Save tracks")
    page.says("#dialog", "Wrote 3 tracks")
    with page.page.expect_popup() as opened:
        page.find("#dialog a[href]").click()
    opened.value.get_by_text("Wanda").first.wait_for()
    corrected = first.with_name("round_1.edits") / "corrected_1"
    assert {row["zone"] for row in rows_of(corrected / "measures/per_zone.csv")} == {"nest"}
    assert rows_of(corrected / "measures/per_line.csv")[0]["line"] == "middle"
    for _, rows in load_tracks(corrected)["a tank"].table.groupby("track"):
        places = rows[["centroid_x", "centroid_y"]].to_numpy()[:, None] - 0.5
        errors = np.linalg.norm(truth[rows["frame"]] - places, axis=2)
        assert (errors < 4).sum(0).max() >= 0.9 * len(truth)
    page.page.bring_to_front()
    page.button("Close")

    program("-m", "tests.editor.brief", "2")
    page.button("Train again")
    page.says("#toast", "No checked frame has a mask yet.")
    page.press("Enter")
    page.button("Train again")
    page.says("#toast", "The model now learns from 3 masks in 1 frame.")
    wait_long(page, "#standing", "The tracks of round 2 are ready.")
    config = read_json(first.with_name("round_2") / "model/finetune.json")
    assert config["load_from"] == str(first / "model/latest.pth")
    assert Path(config["data"]["train"]["pictures"]["ann_file"]).is_relative_to(first)
    page = visit(server.link).shows(0)  # A new tab opens the round that was visited last.
    page.says("#objects", "Wanda")
    with page.page.expect_navigation():
        page.find("#rounds").select_option(label="Original")
    page.shows(0).says("#none", "None yet")


def test_footage_that_does_not_suit_is_named_in_the_page(tmp_path, serve, visit):
    tank(video := tmp_path / "tank.mp4", frames=10, pace=0)
    page = visit(serve(video).link).shows(0)
    page.button("Train and track")
    page.fill("[name=count]", 3)
    wait_long(page, "#standing", "nothing moves")
    page.says("#standing", "outline the animals in a few frames")


def test_a_command_ends_with_the_editor_even_if_that_is_killed(tmp_path):
    script = (
        "import signal, sys, time, mmvis.base.watching as watching\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit('It has saved.'))\n"
        "watching.report_if_watched()\n"
        "print('It has begun.', flush=True)\n"
        "for _ in range(6000): time.sleep(0.01)"
    )
    editor = (
        "import pathlib, sys, mmvis.editor.background as background\n"
        "background.PROGRAM = [sys.executable, '-c', sys.argv[1]]\n"
        "background.BackgroundRun([[]], pathlib.Path(sys.argv[2])).wait()"
    )
    log, end = tmp_path / "log", time.monotonic() + 50
    with subprocess.Popen([sys.executable, "-c", editor, script, log], cwd=ROOT) as process:
        for line in ("It has begun.", "It has saved."):
            while line not in background.last_lines(log):
                assert time.monotonic() < end
                time.sleep(0.02)
            process.kill()


def test_a_failed_round_goes_on_after_the_edits_have_moved(video, tmp_path, program):
    program("-c", "import sys; sys.exit('error: The disk is full.')")
    with working(video) as workspace:
        workspace.train(0, Train(3))
        assert ended(workspace)["error"] == "The disk is full."
        scene.tracked(workspace.rounds.folder(1), video, status="stopped")
    (moved := tmp_path / "moved").mkdir()
    for path in tmp_path.glob("balls.mp4*"):
        path.rename(moved / path.name)
    program(
        "-c", "import time; [print('null', flush=True) or time.sleep(0.01) for _ in range(6000)]"
    )
    with working(moved / "balls.mp4") as workspace:
        assert workspace.status()["state"] == "stopped"
        with pytest.raises(MmvisError, match="no finished tracks"):
            workspace.visit(Visit(1))
        assert commands(workspace, 1) == [
            "track balls.mp4 --count 3 --no-overlay --out balls.mp4.edits/round_1 --learn"
        ]
        assert workspace.resume()["state"] == "running"
        with pytest.raises(MmvisError, match="A round is running"):
            workspace.train(0, Train(4))
        workspace.stop()
        assert ended(workspace)["state"] == "stopped"


def test_a_round_learns_from_the_checked_frames_of_all_rounds(video, program):
    program("-c", "")
    with working(video) as workspace:
        for frame in (0, 1):
            do(
                workspace,
                0,
                "click",
                frame,
                object=frame or None,
                category="ball",
                point=centre("red", frame),
            )
        do(workspace, 0, "check", checked=True, last=1)
        workspace.train(0, Train(None, Choices()))
        ended(workspace)
        (model := scene.tracked(workspace.rounds.folder(1), video) / "model").mkdir()
        (model / "latest.pth").touch()
    with working(video) as workspace:
        do(workspace, 1, "check", 1, checked=True, last=2)
        assert (
            workspace.review(1, Choices())["summary"] == "5 masks in 3 frames (1 from other rounds)"
        )
        assert "(1 from other rounds)" in workspace.review(1, Choices(unchecked=True))["summary"]
        workspace.train(1, Train(2, Choices()))
        labels = read_json(workspace.rounds.folder(2) / "checked_labels/labels.json")
        names = {x["id"]: [Path(y).stem for y in x["file_names"]] for x in labels["videos"]}
        taken = sorted(name for x in labels["annotations"] for name in names[x["video_id"]])
        assert list(map(int, taken)) == [0, 1, 1, 2, 2]
        second = "balls.mp4.edits/round_2"
        assert commands(workspace, 2) == [
            f"finetune {second}/checked_labels --seed 0 --work-dir {second}/model "
            "--load-from balls.mp4.edits/round_1/model/latest.pth",
            f"track {second}/model/latest.pth balls.mp4 --count 2 --no-overlay --out {second}",
        ]


def test_a_round_that_has_gone_is_named_and_holds_up_no_other(video):
    (video.with_name("balls.mp4.edits") / "round_1.edits").mkdir(parents=True)
    with working(video) as workspace:
        assert "frames of round 1 are left out" in workspace.review(0, Choices())["warnings"][0]


def test_edits_within_the_footage_are_not_taken_for_footage(video):
    with open_project(video.parent, out := video.with_name("mine")) as project:
        scene.film(out / "other.mp4", 3)
        assert len(open_source(video.parent).videos) == len(project.videos) == 1


def test_a_class_may_begin_with_a_dash(video, program):
    program("-c", "")
    with working(video) as workspace:
        workspace.train(0, Train(3, category="-/-"))
        assert " --count=-/-=3 " in commands(workspace, 1)[0]


def test_arenas_go_with_their_videos_whatever_those_are_called(tmp_path, program):
    program("-c", "")
    for length, day in enumerate(("monday", "tuesday"), 4):
        (tmp_path / "days" / day).mkdir(parents=True)
        scene.film(tmp_path / "days" / day / "plate.mp4", length)
    with working(tmp_path / "days") as workspace:
        do(workspace, 0, "add shape", group="arenas", fields=WELLS)
        with pytest.raises(MmvisError, match=r"no arenas for .*tuesday/plate\.mp4"):
            workspace.train(0, Train(1))
        do(workspace, 0, "add shape", video=2, group="arenas", fields=WELLS | {"radius": 20})
        do(workspace, 0, "add shape", group="arenas", fields=WELLS | {"name": "twin"})
        with pytest.raises(MmvisError, match="overlap"):
            workspace.train(0, Train(1))
        do(workspace, 0, "undo")
        workspace.train(0, Train(1))
        assert "--count 1 --arenas days.edits/round_1/zones.json" in commands(workspace, 1)[0]
        zones = read_zones(workspace.rounds.folder(1) / "zones.json")
    radii = {Path(title).parent.name: x.arenas[0].radius for title, x in zones.videos.items()}
    assert radii == {"monday": 35, "tuesday": 20}


def test_opened_tracks_are_tracked_again_at_their_own_pace(video, tmp_path, program):
    program("-c", "")
    with working(
        scene.tracked(tmp_path / "tracks", video, frames=range(0, 24, 3), is_retimed=True)
    ) as workspace:
        workspace.train(0, Train(3))
        assert commands(workspace, 1)[0].startswith("track balls.mp4 --stride 3 --fps 25.0 --count")


def test_the_suggested_frames_are_those_where_tracks_are_missing(video, tmp_path):
    def number(colour, frame):
        return None if colour == "red" and frame in (17, 20) else scene.right(colour, frame)

    with working(scene.tracked(tmp_path / "tracks", video, number)) as workspace:
        assert {17, 20} <= set(workspace.session(0).suggested(1))
        do(workspace, 0, "check", 10, checked=True, last=18)
        suggested = workspace.session(0).suggested(1)
        assert len(suggested) == 8 and 20 in suggested and not set(suggested) & set(range(10, 19))


def test_frames_in_which_all_tracks_have_ended_are_suggested(video, tmp_path):
    def number(colour, frame):
        return None if frame in (12, 13) else scene.right(colour, frame) + 3 * (frame > 13)

    with working(scene.tracked(tmp_path / "tracks", video, number)) as workspace:
        assert {12, 13} <= set(workspace.session(0).suggested(1))


def test_corrected_tracks_are_tracked_again_from_their_start_to_their_end(video, tmp_path, program):
    program("-c", "")
    folder = scene.tracked(tmp_path / "tracks", video, frames=range(4, 20))
    flags = {"--start": "4f", "--end": "0.8"}
    write_record(folder, replace(read_record(folder), settings=Settings("", "", [], flags, {})))
    for _ in range(2):
        with open_project(folder) as project:
            folder = Path(save_corrected(project).folder)
    with working(folder) as workspace:
        workspace.train(0, Train(3))
        assert "balls.mp4 --start 4f --end 0.8 --count 3" in commands(workspace, 1)[0]
