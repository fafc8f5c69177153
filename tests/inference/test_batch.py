"""`mmvis track` on many videos: some are bad, runs are stopped, and the footage changes."""

import contextlib
import os
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
import torch

from mmvis import load_tracks
from mmvis.base.processes import SideProcesses
from mmvis.distributed.world import World
from mmvis.inference.predictor import Predictor
from mmvis.pipelines.track.queue import videos_at_once
from mmvis.pipelines.track.video import Worker
from mmvis.video.footage import VideoFile
from tests.inference.support import random_checkpoint, rows_of
from tests.support import edit_json, fork_mmvis, read_json, start_mmvis, write_video
from tests.video.encoding import encode

EVERYTHING = ("--save", "results", "png", "mots")
CLIP = Path(__file__).parents[1] / "releases/0.1.0/data/frames/clip00"


@pytest.fixture
def small(frames):
    return [frame[:32, :48] for frame in frames]


@pytest.fixture
def footage(tmp_path, monkeypatch, small):
    """Three good videos in `in`, one that is no video, and one whose size changes."""
    monkeypatch.chdir(tmp_path)
    for name, start in (("a", 0), ("c", 4), ("deep/a", 8)):
        write_video(Path(f"in/{name}.mkv"), small[start : start + 4])
    Path("in/b.mp4").write_bytes(b"junk")
    halves = small[:2], [frame[:16] for frame in small]
    pieces = [encode(Path("half.mjpeg"), x, "mjpeg", "yuvj420p").read_bytes() for x in halves]
    Path("in/resized.mjpeg").write_bytes(b"".join(pieces))
    return Path("in")


@pytest.fixture
def tracked(monkeypatch):
    """The titles of the videos that this process has begun to track."""
    titles, track = [], Worker.track

    def noting(worker, store, *arguments):
        titles.append(store.info.title)
        track(worker, store, *arguments)

    monkeypatch.setattr(Worker, "track", noting)
    return titles


def statuses(out):
    return {row["video"]: row["status"] for row in rows_of(Path(out), "videos.csv")}


def mark_as_stopped(folder):
    edit_json(Path(folder, "video.json"), lambda file: file["video"].update(status="stopped"))


def content(out):
    """All of a folder's exports. The store's parts end wherever the clock said."""
    files = {path.relative_to(out): path for path in Path(out).rglob("*")}
    return {k: x.is_file() and x.read_bytes() for k, x in files.items() if k.parts[0] != "store"}


def test_a_bad_video_costs_only_itself(mmvis, checkpoint, footage, small, tracked):
    command = ("track", checkpoint, footage, "--out", "o", *EVERYTHING)
    status, _, log = mmvis(*command)
    assert status == 1 and "Done: 3 of 5 videos" in log and "failed: b, resized" in log
    videos = {row["video"]: row for row in rows_of(Path("o"), "videos.csv")}
    good = [title for title, row in videos.items() if row["status"] == "done"]
    assert good == ["in/a.mkv", "c", "in/deep/a.mkv"]
    assert "Cannot open" in videos["b"]["error"] and "another size" in videos["resized"]["warnings"]
    for title in good:
        tracks = {row["track"] for row in rows_of(Path("o")) if row["video"] == title}
        facts = [videos[title][name] for name in ("frames", "rate", "width", "height", "tracks")]
        assert facts == ["4", "25", "48", "32", str(len(tracks))]
    assert {row["video"] for row in rows_of(Path("o"))} == set(good)
    listed = {video["id"] for video in read_json("o/videos.json")["videos"]}
    assert {track["video_id"] for track in read_json("o/results.json")} == listed == {1, 3, 5}

    write_video(Path("in/b.mp4"), small[1:3])
    Path("in/resized.mjpeg").unlink()
    tracked.clear()
    assert mmvis(*command)[0] == 0 and tracked == ["b"]
    assert list(statuses("o").values()) == ["done"] * 4 and not [*Path("o").glob("[!p]*/resized*")]
    assert mmvis("show", "o/results.json")[0] == 0


def test_a_video_without_tracks_has_its_row(mmvis, checkpoint, footage):
    assert mmvis("track", checkpoint, "in/c.mkv", "--min-score", 1, *EVERYTHING)[0] == 0
    (row,) = rows_of(Path("c_tracks"), "videos.csv")
    assert (row["status"], row["frames"], row["tracks"]) == ("done", "4", "0")
    assert rows_of(Path("c_tracks")) == read_json("c_tracks/results.json") == []


def test_new_changed_and_moved_footage(mmvis, checkpoint, small, tmp_path, monkeypatch, tracked):
    def run(*sources):
        tracked.clear()
        assert mmvis("track", checkpoint, *sources, "--out", "o", "--save", "png")[0] == 0
        return tracked

    monkeypatch.chdir(write_video(tmp_path / "first/a.mkv", small[:2]).parent)
    assert mmvis("track", checkpoint, "a.mkv")[0] == 0  # Its overlay is no footage.
    assert run(".") == ["a"] and run(".") == []
    rows = rows_of(Path("o"))
    write_video(Path("0/a.mkv"), small[2:4])
    assert run("0") == ["0/a.mkv"] and rows_of(Path("o"))[: len(rows)] == rows

    Path("o/masks/a/000000.png").write_bytes(b"corrected by hand")
    write_video(Path("a.mkv"), small[:3])
    assert run(".") == ["a"] and load_tracks("o")["a"].frame_count == 3
    assert Path("o/previous_1/masks/a/000000.png").read_bytes() == b"corrected by hand"

    monkeypatch.chdir((tmp_path / "first").rename(tmp_path / "second"))
    assert run(".") == [] and len(statuses("o")) == 2
    shutil.rmtree("o/store/a")
    assert run(".") == ["a"]


def test_other_settings_are_refused(mmvis, checkpoint, footage):
    def run(*flags, model=checkpoint):
        return mmvis("track", model, "in/c.mkv", "--out", "o", "--no-overlay", *flags)

    assert run()[0] == 0
    before = content("o")
    assert read_json("o/tracking.json")["settings"]["model"] == str(checkpoint)
    for flags, change in [
        (("--min-score", 0.4), "score_thr: was 0.1, is now 0.4"),
        (("--end", "1:00"), "--end: was none, is now 60"),
        (("--classes", "=1+1"), "--classes: was none"),
        (("--cfg-options", "data.test.img_scale=(64,64)"), "img_scale"),
    ]:
        status, _, log = run(*flags)
        assert status == 1 and change in log and "add --restart" in log
    assert "the model was" in run(model=random_checkpoint(Path("other.pth"), ["x", "y"]))[2]
    assert run("--cfg-options", "optimizer.lr=1", model=shutil.copy(checkpoint, "copy.pth"))[0] == 0
    assert content("o") == before
    edit_json(Path("o/tracking.json"), lambda record: record.update(version=3))
    assert "format version 3" in run()[2]


def test_a_folder_of_release_0_1_0_is_moved_aside_only_on_request(mmvis, checkpoint, footage):
    Path("o/overlays").mkdir(parents=True)
    Path("o/tracks.csv").write_text("old")
    Path("o/.mmvis-files").write_text("tracks.csv\noverlays\n")
    command = ("track", checkpoint, "in/c.mkv", "--out", "o")
    assert "has tracks already" in mmvis(*command)[2]
    assert mmvis(*command, "--restart")[0] == 0
    assert Path("o/previous_1/tracks.csv").read_text() == "old"


def test_an_excerpt_keeps_the_frames_numbers_and_times(mmvis, checkpoint, footage, small):
    video = write_video(Path("v.mkv"), small[:8], [0, 40, 100, 300, 340, 900, 1000, 1100])
    flags = ("--start", 0.1, "--end", "0:01", "--stride", 2, "--save", "results")
    assert mmvis("track", checkpoint, video, *flags)[0] == 0
    rows = rows_of(Path("v_tracks"))
    assert {(row["frame"], row["time"]) for row in rows} == {("2", "0.1000"), ("4", "0.3400")}
    played = [lazy.time for lazy in VideoFile(Path("v_tracks/overlays/v.mp4")).frames()]
    assert played == pytest.approx([0, 0.24])
    masks = read_json("v_tracks/results.json")[0]["segmentations"]
    assert [bool(mask) for mask in masks[:4]] == [False, False, True, False]
    assert mmvis("track", checkpoint, write_video(Path("w.mkv"), small[2:5:2]))[0] == 0
    assert [row["x1"] for row in rows_of(Path("w_tracks"))] == [row["x1"] for row in rows]

    assert "Add --fps" in mmvis("track", checkpoint, CLIP, "--start", 1)[2]
    assert mmvis("track", checkpoint, CLIP, "--start", "6f")[0] == 0  # Nothing was done before.
    assert {row["frame"] for row in rows_of(Path("clip00_tracks"))} == {"6", "7"}
    status, _, log = mmvis("track", checkpoint, "in/c.mkv", "--start", 9)
    assert status == 1 and "earlier --start" in log and "--min-score" not in log
    assert mmvis("track", checkpoint, "in/c.mkv", "--start", "1f")[0] == 0
    assert "leaves no frame" in mmvis("track", checkpoint, video, "--start", 2, "--end", 1)[2]


def test_a_time_limit_needs_progress(mmvis, checkpoint, footage, tracked, monkeypatch):
    command = ("track", checkpoint, "in/a.mkv", "in/c.mkv", "--out", "o", "--time-limit")
    status, _, log = mmvis(*command, 0)
    assert status == 1 and "Allow more" in log
    monkeypatch.setattr(time, "monotonic", lambda: 1e12 * (len(tracked) > 1))
    status, _, log = mmvis(*command, "1:00:00")
    assert status == 75 and statuses("o") == {"a": "done", "c": "stopped"}
    assert "c was stopped" in log


def test_two_ranks_share_the_videos(checkpoint, footage, small):
    write_video(footage / "0.mkv", small * 3)
    command = ("track", checkpoint, footage, "--max-objects", 3, *EVERYTHING, "--out")
    ranks = start_mmvis(*command, "two", "--gpus", 2)
    fork_mmvis(*command, "one").join()
    log = ranks.communicate()[0]
    assert ranks.returncode == 1 and log.count("failed: b, resized") == 1, log
    order = [int(line.split("[")[1][0]) for line in log.splitlines() if "/6] " in line]
    assert sorted(order) == [1, 2, 3, 4, 5, 6] != order  # Short ones overtook the first.
    assert content("two") == content("one")


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """From its call on, three videos go side by side in batches of three, and a process helps."""
    build = Predictor.__init__

    def batched(predictor, *arguments):
        build(predictor, *arguments)
        predictor.batch_size = 3

    monkeypatch.setattr(Predictor, "__init__", batched)

    def begin():
        monkeypatch.setattr("mmvis.pipelines.track.job.videos_at_once", lambda *_: 3)
        monkeypatch.setattr("mmvis.pipelines.track.job.side_processes", lambda *_: SideProcesses(1))

    return begin


def meeting(monkeypatch, count, timeout=60):
    """The first videos to be tracked wait for each other. The barrier breaks if they cannot."""
    barrier, track, begun = threading.Barrier(count, timeout=timeout), Worker.track, []

    def waiting(worker, store, *arguments):
        begun.append(store.name)
        if begun.index(store.name) < count:
            with contextlib.suppress(threading.BrokenBarrierError):
                barrier.wait()
        track(worker, store, *arguments)

    monkeypatch.setattr(Worker, "track", waiting)
    return barrier


def test_side_by_side_is_as_one_by_one(mmvis, checkpoint, footage, as_on_a_gpu, monkeypatch):
    command = ("track", checkpoint, footage, *EVERYTHING, "--out")
    assert mmvis(*command, "one")[0] == 1
    as_on_a_gpu()
    barrier = meeting(monkeypatch, 3)
    assert mmvis(*command, "three")[0] == 1 and not barrier.broken
    assert content("three") == content("one")


def test_damage_at_the_start_is_noted_in_the_table(mmvis, checkpoint, footage, as_on_a_gpu):
    damaged = bytearray(Path("half.mjpeg").read_bytes())
    damaged[damaged.index(b"\xff\xc0") + 4] = 0  # The first frame's samples have no bits.
    for name in "xy":  # The first is opened as the run starts, the other when its turn comes.
        Path(f"{name}.mjpeg").write_bytes(damaged + name.encode())
    as_on_a_gpu()
    status, _, log = mmvis("track", checkpoint, "x.mjpeg", "y.mjpeg", "in/c.mkv", "--out", "o")
    assert status == 0 and log.count("is damaged") == 2
    rows = rows_of(Path("o"), "videos.csv")
    assert {row["video"] for row in rows if "is damaged" in row["warnings"]} == {"x", "y"}


@pytest.mark.parametrize("cause", ["large", "tried"])
def test_some_videos_take_turns(mmvis, checkpoint, footage, as_on_a_gpu, monkeypatch, cause):
    command = ("track", checkpoint, "in/a.mkv", "in/c.mkv", "--out", "o", "--time-limit", "1:00:00")
    if cause == "tried":
        assert mmvis(*command)[0] == 0
        for name in "ac":
            mark_as_stopped(f"o/store/{name}")
    monkeypatch.setattr("mmvis.pipelines.track.queue._LARGE", 1 if cause == "large" else 10**6)
    as_on_a_gpu()
    barrier = meeting(monkeypatch, 2, timeout=0.5)
    assert mmvis(*command)[0] == 0 and barrier.broken


def test_the_video_that_was_tried_last_comes_last(mmvis, checkpoint, footage, tracked):
    command = ("track", checkpoint, "in/a.mkv", "in/c.mkv", "--out", "o", "--no-overlay")
    assert mmvis(*command)[0] == 0
    for name, when in (("a", 2), ("c", 1)):
        mark_as_stopped(f"o/store/{name}")
        os.utime(f"o/store/{name}", (when, when))
    assert mmvis(*command)[0] == 0 and tracked == ["a", "c", "c", "a"]


def test_a_full_disk_stops_the_other_videos(
    mmvis, checkpoint, footage, small, as_on_a_gpu, full_disk, monkeypatch
):
    write_video(Path("in/long.mkv"), small * 200)
    as_on_a_gpu()
    meeting(monkeypatch, 2)
    full_disk("c.txt")
    status, _, log = mmvis("track", checkpoint, "in/long.mkv", "in/c.mkv", "--save", "mots")
    assert status == 1 and "Free some space" in log
    assert read_json("tracks/store/long/video.json")["video"]["status"] == "stopped"


def test_a_stop_does_not_wait_for_the_start(mmvis, checkpoint, footage, monkeypatch):
    lazy_frames, passed = VideoFile.frames, []

    def interrupted(video, **settings):
        for lazy in lazy_frames(video, **settings):
            passed.append(lazy.number)
            os.kill(os.getpid(), signal.SIGUSR1)
            time.sleep(0.5)  # for the main thread to note it
            yield lazy

    monkeypatch.setattr(VideoFile, "frames", interrupted)
    assert mmvis("track", checkpoint, "in/c.mkv", "--start", "3f", "--out", "o")[0] == 75
    assert 3 not in passed and statuses("o") == {"c": "stopped"}


@pytest.mark.parametrize(
    ("device", "cores", "ranks", "videos", "expected"),
    [("cpu", 16, 1, 9, 1), ("cuda", 64, 1, 9, 4), ("cuda", 5, 1, 9, 2), ("cuda", 16, 4, 4, 1)],
)
def test_how_many_videos_go_side_by_side(device, cores, ranks, videos, expected):
    assert videos_at_once(torch.device(device), World(size=ranks, cores=cores), videos) == expected
