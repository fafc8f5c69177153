"""`mmvis track` is stopped, killed or starved of disk within a video, and goes on from there."""

import os
import random
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from mmvis import load_tracks
from mmvis.formats.store import VideoStore
from mmvis.video.footage import VideoFile
from tests.inference.support import CLASSES, random_queries, rows_of
from tests.support import fork_mmvis, on_each_device, write_video
from tests.video.encoding import pixels, times

LENGTH = 72
EVERYTHING = ("--save", "results", "png", "mots")
EXPORTS = ("tracks.csv", "per_track.csv", "joins.csv", "results.json", "mots/*", "masks/*/*")


@pytest.fixture
def video(frames, tmp_path, monkeypatch):
    """A video in the current folder, in which every frame is saved as soon as it is tracked."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mmvis.inference.footage.SAVE_SECONDS", 0)
    images = [np.roll(frames[n // 9], n, 1)[:32, :48] for n in range(LENGTH)]
    return write_video(Path("v.mkv"), images)


def exports(out):
    files = (path for pattern in EXPORTS for path in Path(out).glob(pattern))
    return {path.relative_to(out): path.read_bytes() for path in files}


def parts(out):
    return {path: path.read_bytes() for path in Path(out).glob("store/*/detections/*.parquet")}


def stop_after(monkeypatch, count):
    """A scheduler's signal comes once a run has saved so many parts."""
    append, saved = VideoStore.append, []

    def appending(store, *arguments):
        append(store, *arguments)
        saved.append(store.name)
        if len(saved) % count == 0:
            os.kill(os.getpid(), signal.SIGUSR1)

    monkeypatch.setattr(VideoStore, "append", appending)


@pytest.mark.parametrize(
    ("family", "flags"), [("rcnn", ()), ("queries", ("--stride", 2)), ("rcnn", ("--count", 2))]
)
def test_killed_ten_times_within_a_video_it_ends_as_an_unbroken_run(
    checkpoint, video, family, flags
):
    model = checkpoint if family == "rcnn" else random_queries(Path("q.pth"), CLASSES)

    # The R-CNN's room grows once, and so is part of what must be taken up again.
    constants = {"mmvis.inference.footage.SAVE_SECONDS": 0, "mmvis.base.limits.OBJECTS": 6}

    def start(out):
        return fork_mmvis(
            "track", model, video, "--out", out, *EVERYTHING, *flags, constants=constants
        )

    (unbroken := start("whole")).join()
    draws, saved = random.Random(0), {}
    for _ in range(10):
        wanted, process = len(saved) + draws.randint(1, 2), start("broken")
        while len([*Path("broken").glob("store/v/detections/*.parquet")]) < wanted:
            assert process.is_alive()
            time.sleep(0.001)
        time.sleep(draws.uniform(0, 0.01))
        process.kill()
        process.join()
        assert saved.items() < parts("broken").items()  # Nothing is written again.
        saved = parts("broken")
    assert load_tracks("broken")["v"].info.status == "stopped"
    (last := start("broken")).join()
    assert last.exitcode == unbroken.exitcode == 0 and saved.items() < parts("broken").items()
    assert exports("broken") == exports("whole") and len(rows_of(Path("whole"))) > LENGTH / 2
    assert times(VideoFile(Path("broken/overlays/v.mp4"))) == times(
        VideoFile(Path("whole/overlays/v.mp4"))
    )
    assert not [*Path("broken").rglob(".*")] and not [*Path("broken").glob("previous*")]


@on_each_device
def test_a_stopped_run_has_its_tables_and_the_next_finishes_the_overlay(
    mmvis, checkpoint, video, monkeypatch, device
):
    command = "track", checkpoint, video, "--device", device, "--trails", 5, "--out"
    command += ("o", "--cfg-options", "data.frames_per_gpu=1")
    assert mmvis(*command, "--out", "whole")[0] == 0
    with monkeypatch.context() as patch:
        stop_after(patch, 40)
        assert mmvis(*command)[0] == 75
    early, overlay = rows_of(Path("o")), VideoFile(Path("o/overlays/v.mp4"))
    assert 40 <= len(times(overlay)) == int(early[-1]["frame"]) + 1 < LENGTH
    first_group = pixels(overlay)[:30]

    status, _, log = mmvis(*command)
    assert status == 0 and f"goes on after frame {early[-1]['frame']}" in log
    assert exports("o") == exports("whole")
    ours, theirs = (pixels(VideoFile(Path(x, "overlays/v.mp4"))) for x in ("o", "whole"))
    assert np.array_equal(ours[:30], first_group) and ours.shape == theirs.shape
    assert np.abs(ours.astype(int) - theirs).mean((1, 2, 3)).max() < 3


def test_a_full_disk_loses_nothing_that_was_saved(mmvis, checkpoint, video, full_disk, monkeypatch):
    command = "track", checkpoint, video, "--end", "20f", *EVERYTHING, "--out"
    assert mmvis(*command, "whole")[0] == 0
    for name in ("000005.parquet", "000009.bin", "000012.png", "results.json"):
        saved = parts("o")
        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", Path.open)
            full_disk(name)
            status, _, log = mmvis(*command, "o")
        assert status == 1 and "Free some space" in log and name in log
        assert saved.items() <= parts("o").items() and len(load_tracks("o")["v"].table)
    assert mmvis(*command, "o")[0] == 0 and exports("o") == exports("whole")


def test_without_its_trackers_state_a_video_goes_on_under_new_tracks(
    mmvis, checkpoint, video, monkeypatch
):
    command = "track", checkpoint, video, "--end", "20f", "--no-overlay", "--out", "o"
    with monkeypatch.context() as patch:
        stop_after(patch, 3)
        assert mmvis(*command)[0] == 75
    early = load_tracks("o")["v"].table
    for path in Path("o/store/v/resume").iterdir():
        path.unlink()
    assert mmvis(*command)[0] == 0
    tracks = load_tracks("o")["v"]
    assert tracks.frames.tolist() == [*range(20)] and "new tracks begin" in tracks.info.warnings[0]
    assert tracks.table["track"][len(early) :].min() > early["track"].max()
