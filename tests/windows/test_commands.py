"""The commands as a user of Windows runs them, on paths with spaces and accents."""

import csv
import json
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmvis import load_tracks
from mmvis.data.shapes import generate
from mmvis.editor import background
from mmvis.editor.workspace import Train
from mmvis.training.saver import Saver
from tests.editor.test_rounds import ended, working
from tests.support import ROOT, TINY, metrics, write_video
from tests.tanks import tank

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="make test-windows runs these")

HOME = "Zoë's données 魚"  # The last letter is not in a western code page.
DATA, RUN, FOOTAGE = Path("étiquettes à 魚"), Path("modèle n° 1"), Path("vidéos [été]")
VIDEOS = ("bassin é 魚.mkv", "con trôle.mkv")
MODEL, STEPS, LENGTH = RUN / "latest.pth", 40, 96
FINETUNE = ("finetune", DATA, "--config", TINY, "--steps", STEPS, "--seed", 0)
TRACK = ("track", MODEL, FOOTAGE / "*.mkv", "--min-score", 0.05, "--max-objects", 4)
# `mmvis`, but it saves each batch of frames, and takes any default encoding for a fault.
SCRIPT = """
import sys, warnings, mmvis.cli
warnings.filterwarnings("error", category=EncodingWarning, module="mmvis")
if sys.argv[1] == "track":
    import mmvis.inference.footage
    mmvis.inference.footage.SAVE_SECONDS = 0
sys.exit(mmvis.cli.main())
"""


@contextmanager
def started(*arguments):
    with subprocess.Popen(
        [sys.executable, "-X", "warn_default_encoding", "-c", SCRIPT, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run(*arguments, status=0):
    with started(*arguments) as process:
        log = process.communicate(timeout=900)[0]
    assert process.returncode == status and "Traceback" not in log, log
    return log


def kill_at(file, *arguments):
    """Ends the command as the Task Manager does, once it has written the file."""
    with started(*arguments) as process:
        (reader := threading.Thread(target=process.stdout.read)).start()
        while not file.exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
        reader.join()


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("windows") / HOME).mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        generate(Path("formes é"), train=4, valid=2)
        for name, frames in zip(VIDEOS, Path("formes é/valid/JPEGImages").iterdir(), strict=True):
            stills = [cv2.imdecode(np.fromfile(x, np.uint8), 1) for x in sorted(frames.iterdir())]
            write_video(FOOTAGE / name, ((stills + stills[::-1]) * LENGTH)[:LENGTH])
        yield folder


@pytest.fixture(scope="module")
def trained():
    run("split", "formes é/train.json", "--out", DATA)
    return run(*FINETUNE, "--work-dir", RUN)


@pytest.fixture(scope="module")
def tracks(trained):
    run(*TRACK, "--out", out := Path("pistes à 魚"), "--save", "overlay", "png", "results")
    return out


def test_finetune_trains_and_scores_without_symbolic_links(trained, home):
    assert str(RUN) in trained and "AP" in trained
    assert metrics(RUN)[-1]["step"] == STEPS
    assert any(MODEL.samefile(path) for path in RUN.glob("*_*.pth"))
    assert not [x for x in home.rglob("*") if x.is_symlink() or x.name.startswith(".")]


def test_a_killed_training_ends_as_an_unbroken_one(trained):
    again = (*FINETUNE, "--work-dir", broken := Path("modèle tué"))
    kill_at(broken / "latest.pth", *again)
    assert metrics(broken)[-1]["step"] < STEPS
    assert "Continuing from" in run(*again)
    assert [x["loss"] for x in metrics(broken)] == [x["loss"] for x in metrics(RUN)]


@pytest.mark.parametrize("name", ["SIGINT", "SIGBREAK"])
def test_ctrl_c_and_ctrl_break_save_the_run(trained, mmvis, monkeypatch, name):
    # Wine has no console here through which to press them.
    monkeypatch.setattr(Saver, "is_due", lambda _: signal.raise_signal(signal.Signals[name]))
    status, _, log = mmvis(*FINETUNE, "--work-dir", name)
    assert status == 75 and name in log and Path(name, "latest.pth").is_file()


def test_killed_tracking_ends_as_an_unbroken_run(tracks):
    again = (*TRACK, "--out", broken := Path("pistes tuées"), "--save", "overlay")
    kill_at(broken / "store/bassin é 魚/detections/000002.parquet", *again)
    assert not (broken / "tracks.csv").exists()
    run(*again)
    assert rows(broken / "tracks.csv") == rows(tracks / "tracks.csv")
    assert {row["video"] for row in rows(broken / "tracks.csv")} == {Path(x).stem for x in VIDEOS}
    assert [video.frame_count for video in load_tracks(broken).values()] == [LENGTH] * 2
    assert len([*broken.glob("overlays/*.mp4")]) == 2 and not [*broken.rglob(".*")]


def test_measure_waits_for_a_spreadsheet_to_be_closed(tracks):
    measure = ("measure", tracks, "--out", out := Path("mesures à 魚"))
    run(*measure)
    assert "bassin é 魚" in (out / "report.html").read_text("utf-8")
    table = out / "per_track.csv"
    before = rows(table)
    assert {row["video"] for row in before} == {Path(x).stem for x in VIDEOS}
    with table.open("rb"):
        assert "Close any program" in run(*measure, "--scale", "10px=1cm", status=1)
    assert rows(table) == before and not [*out.glob("previous_*")]
    run(*measure, "--scale", "10px=1cm")
    assert rows(table) != before


def test_the_editor_serves_its_page_and_keeps_its_port_and_folder(tracks):
    def get(path):
        request = urllib.request.Request(address + path, None, {"Authorization": f"Bearer {token}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.headers.get_content_type(), answer.read()

    label = ("label", "--no-browser", "--model", "absent")
    with started(*label, tracks, "--port", 0) as process:
        links = (re.search(r"(http://[0-9.]+:(\d+))/#(\S+)", line) for line in process.stdout)
        address, port, token = next(filter(None, links)).groups()
        assert get("/")[0] == "text/html" and get("/page/api.js")[0] == "text/javascript"
        videos = json.loads(get("/api/summary")[1])["videos"]
        assert [video["title"] for video in videos] == [Path(x).stem for x in VIDEOS]
        picture = get(f"/api/videos/{videos[0]['id']}/frames/5/picture")[1]
        assert cv2.imdecode(np.frombuffer(picture, np.uint8), 1).shape == (128, 128, 3)
        assert "Another run (process " in run(*label, tracks, status=1)
        assert "Cannot use port" in run(*label, FOOTAGE, "--port", port, status=1)
    with started(*label, tracks, "--port", 0) as process:  # The kill has left no lock.
        assert any("http://" in line for line in process.stdout)


def test_the_editor_learns_from_footage_and_its_training_saves_at_a_stop(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(background, "PROGRAM", [sys.executable, "-m", "tests.editor.brief", "60"])
    tank(video := Path("aquarium é 魚.mp4"), frames=20)
    with working(video) as workspace:
        status = workspace.train(0, Train(3, category="poisson é"))
        while not (status["report"] and status["report"].unit == "step" and status["report"].done):
            assert status["state"] == "running", status
            time.sleep(0.05)
            status = workspace.status()
        workspace.stop()
        assert ended(workspace)["state"] == "stopped"
        assert any("and saved" in line for line in workspace.details(1)["log"])
        workspace.resume()
        assert ended(workspace)["finished"] == [1]
        assert workspace.session(1).summary()["trackedClasses"] == ["poisson é"]


def test_a_sweep_runs_in_processes_of_its_own(trained):
    sweep = ("train", TINY, "--seeds", 0, 1, "--steps", 2, "--work-dir", "série")
    log = run(*sweep, "--cfg-options", f"data_root={DATA}")
    assert "mmvis compare série" in log
    assert [metrics(f"série/seed={seed}")[-1]["step"] for seed in (0, 1)] == [2, 2]
