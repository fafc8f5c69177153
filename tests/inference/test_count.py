"""`mmvis track --count`, from the command to its files."""

import shutil
import signal
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mmvis import load_tracks, measure
from mmvis.inference.predictor import Predictor
from mmvis.masks import rle
from mmvis.structures.detections import FrameDetections
from mmvis.tracking import reid
from tests.inference.support import CLASSES, rows_of
from tests.inference.test_batch import EVERYTHING, content
from tests.support import read_json, run_forked, write_json, write_video

SHAPE, HIDDEN = (64, 128), range(10, 20)


def bodies(frame):
    """Of a dark animal and a light one, which change sides while they are hidden."""
    rows = [] if frame in HIDDEN else [20, 44][:: 1 if frame < HIDDEN[0] else -1]
    blank = np.zeros(SHAPE, np.uint8)
    return [cv2.circle(blank.copy(), (20 + 2 * frame, y), 7, 1, -1) > 0 for y in rows]


@pytest.fixture
def track(mmvis, checkpoint, tmp_path, monkeypatch):
    """Tracks these animals with a network that finds their true masks, and cannot tell which."""

    def detect(_, batches, memory):
        for frame, _ in enumerate(batches):
            track.detected += 1
            masks = [rle.from_bitmap(body) for body in bodies(frame)]
            boxes = np.array([rle.bounding_box(x, SHAPE[0]) for x in masks], "f").reshape(-1, 4)
            boxes[:, 2:] += boxes[:, :2]
            ones, texts = np.ones((len(masks), 2), "f"), [rle.encode(x, *SHAPE) for x in masks]
            found = boxes, ones[:, 0], ones[:, 0].astype(int), ones, ones
            yield [FrameDetections(*found, texts)], memory

    def track(out, *flags):
        track.detected = 0
        return mmvis("track", checkpoint, "v.mkv", "--out", out, "--device", "cpu", *flags)

    images = np.zeros((30, *SHAPE, 3), np.uint8)
    for frame, image in enumerate(images):
        for body, shade in zip(bodies(frame), (90, 200), strict=False):
            image[body] = shade
    write_video(tmp_path / "v.mkv", list(images))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Predictor, "detect_batches", detect)
    return track


def dark_tracks(out):
    rows = rows_of(Path(out))
    return {x["track"] for x in rows if (int(x["frame"]) < 10) == (float(x["centroid_y"]) < 32)}


def test_every_file_has_the_repaired_identities(track):
    assert track("online")[0] == 0 and len(dark_tracks("online")) > 1
    assert track("o", "--count", 2, *EVERYTHING)[0] == 0 and dark_tracks("o") == {"1"}
    assert len(rows_of(Path("o"))) == 40 and len(rows_of(Path("o"), "per_track.csv")) == 2
    results, mots = read_json("o/results.json"), Path("o/mots/v.txt").read_text().splitlines()
    overlay = cv2.VideoCapture("o/overlays/v.mp4")
    drawn, colours = [overlay.read()[1] for _ in range(30)], []
    for frame in (9, 29):
        ids = np.array(Image.open(f"o/masks/v/{frame:06d}.png"))
        for number, body in enumerate(bodies(frame), 1):
            text = rle.encode(rle.from_bitmap(body), *SHAPE)["counts"]
            assert results[number - 1]["segmentations"][frame]["counts"] == text
            assert ((ids == number) == body).all() and f"{frame} {number} 2 64 128 {text}" in mots
            colours.append(np.median(drawn[frame][body], 0))
    assert np.allclose(colours[:2], colours[2:], atol=20)


def test_it_runs_again_from_kept_detections(track):
    assert track("first", "--count", 1, "--no-overlay")[0] == 0
    assert "raise --count" in rows_of(Path("first"), "videos.csv")[0]["warnings"]
    assert "--count: was 1, is now 2" in track("first", "--count", 2, "--no-overlay")[2]
    assert track("fresh", "--count", 2, *EVERYTHING)[0] == 0
    assert track.detected == 30
    again = ("--count", 2, "--detections", "first", *EVERYTHING)
    assert track("again", *again)[0] == 0 and track.detected == 0
    assert content("again") == content("fresh")

    assert "--stride: was 1, is now 2" in track("other", *again, "--stride", 2)[2]
    part = Path("first/store/v/detections/000000.parquet")
    part.write_bytes(part.read_bytes()[:-9])
    status, _, log = track("damaged", *again)
    assert status == 1 and "000000.parquet" in log and "Restore it" in log


def test_it_takes_the_detections_of_a_run_without_a_count(track):
    assert track("online", "--no-overlay")[0] == 0
    assert track("o", "--count", 2, "--detections", "online")[0] == 0 and not track.detected
    assert dark_tracks("o") == {"1"}


def test_a_signal_ends_the_second_pass_and_the_same_command_needs_no_network(track, monkeypatch):
    steps, adam = [], reid._adam

    def signalled(*arguments):
        if not steps:
            signal.raise_signal(signal.SIGTERM)
        steps.append(adam(*arguments))

    monkeypatch.setattr(reid, "_adam", signalled)
    status, _, log = track("o", "--count", 2)
    assert status and "Stopped by SIGTERM" in log and len(steps) == 1
    assert rows_of(Path("o"), "videos.csv")[0]["status"] == "stopped"
    assert track("o", "--count", 2)[0] == 0 and not track.detected
    assert track("whole", "--count", 2)[0] == 0 and content("o") == content("whole")


def test_animals_that_cannot_be_told_apart_are_warned_of(track):
    assert track("blind", "--count", 2, "--no-appearance")[0] == track("o", "--count", 2)[0] == 0
    (seeing,) = rows_of(Path("o"), "videos.csv")
    assert float(seeing["accuracy"]) > 0.95 and not seeing["warnings"]
    assert dark_tracks("blind") == {"1", "2"}
    assert "--no-appearance: was given, is now none" in track("blind", "--count", 2)[2]

    write_video(Path("v.mkv"), [np.zeros((*SHAPE, 3), np.uint8)] * 30)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mmvis.tracking.costs.MotionModel.gain", lambda _, a, b: 0.0 * (a + b))
        assert "could not always tell the objects of v apart" in track("twins", "--count", 2)[2]


def test_the_identities_of_one_recording_number_the_next(track):
    assert track("first", "--count", 2, "--no-overlay")[0] == 0
    images = np.zeros((30, *SHAPE, 3), np.uint8)
    for frame, image in enumerate(images):
        for body, shade in zip(bodies(frame), (200, 90), strict=False):  # The light one leads.
            image[body] = shade
    write_video(Path("v.mkv"), list(images))
    assert track("o", "--count", 2, "--identities", "first")[0] == 0 and dark_tracks("o") == {"2"}
    assert "--identities: was v (" in track("o", "--count", 2)[2]
    assert "with --count N" in track("x", "--count", f"{CLASSES[1]}=2", "--identities", "o")[2]

    shutil.copytree("o/store/v", "first/store/w")
    assert "first/store/v, first/store/w" in track("x", "--count", 2, "--identities", "first")[2]
    assert track("x", "--count", 2, "--identities", "first/store/w")[0] == 0
    assert dark_tracks("x") == {"2"}
    for damaged in (b"", Path("o/store/v/exemplars.npz").read_bytes()[:-30]):
        Path("o/store/v/exemplars.npz").write_bytes(damaged)
        assert "exemplars.npz. Restore it" in track("y", "--count", 2, "--identities", "o")[2]


def test_what_fits_no_identity_is_kept_and_reported(track, caplog):
    assert track("o", "--count", 1, "--no-overlay")[0] == 0
    assert len(pd.read_parquet("o/store/v/detections")) == 40
    (video,) = rows_of(Path("o"), "videos.csv")
    assert int(video["left_out"]) == 40 - len(load_tracks("o")["v"].table) == 20
    caplog.clear()
    measure("o")
    assert "20 of the 40 confident detections in v have no identity" in caplog.text


def test_joins_have_the_footage_s_frames_and_times(track, monkeypatch):
    monkeypatch.setattr("mmvis.tracking.doubts.DOUBTFUL", 1e6)
    write_video(Path("v.mkv"), [np.zeros((*SHAPE, 3), np.uint8)] * 65)  # All look the same.
    assert track("o", "--count", 2, "--start", "5f", "--stride", 2)[0] == 0
    (join,) = rows_of(Path("o"), "joins.csv")
    assert {join.pop("track"), join.pop("other_track")} == {"1", "2"}
    assert [*join.values()][:-1] == ["v", "45", "1.8000", "23"]


def test_a_count_holds_for_its_class_alone(track):
    assert track("online")[0] == track("other", "--count", f"{CLASSES[0]}=1")[0] == 0
    other, online = (Path(x, "tracks.csv").read_bytes().splitlines() for x in ("other", "online"))
    assert sorted(other) == sorted(online)
    assert track("own", "--count", f"{CLASSES[0]}=1", "--count", f"{CLASSES[1]}=2")[0] == 0
    assert dark_tracks("own") == {"1"} and len(rows_of(Path("own"))) == 40


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--count", "dog=2"), "no class dog"),
        (("--count", 2, "--count", "dog=2"), "--count N once"),
        (("--count", "=1+1=2", "--count", "=1+1=3"), "twice"),
        (("--count", 10**12), "1000000000000 objects in one video, and the limit is 1000"),
        (("--count", "cat=1000", "--count", "dog=1"), "1001 objects"),
        (("--count", "dog=1000"), "no class dog"),
        (("--detections", "."), "Add --count"),
        (("--identities", "."), "Add --count"),
        (("--no-appearance",), "Add --count"),
        (("--count", 2, "--identities", "."), "keeps no identities"),
        (("--count", 2, "--identities", ".", "--no-appearance"), "Leave out --no-appearance"),
        (("--count", 2, "--detections", "."), "keeps no first pass"),
        (("--count", 2, "--detections", "o"), "another --out"),
    ],
)
def test_wrong_flags_are_refused_before_any_work(track, flags, message):
    status, _, log = track("o", *flags)
    assert status == 1 and message in log and not track.detected


def test_a_video_without_detections_has_empty_tables(mmvis, checkpoint, frames, tmp_path):
    video, out = write_video(tmp_path / "v.mkv", [x[:32, :48] for x in frames[:3]]), tmp_path / "o"
    assert mmvis("track", checkpoint, video, "--out", out, "--count", 2, "--min-score", 1)[0] == 0
    assert rows_of(out) == rows_of(out, "joins.csv") == []


@pytest.fixture
def clips(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clips").mkdir()
    for number in range(3):
        write_video(Path(f"clips/{number}.mkv"), [x[:32, :48] for x in frames[number:][:3]])


def test_the_count_makes_room_for_its_objects(mmvis, checkpoint, clips):
    def run(out, *flags):
        """The most rows of a frame. The model's own limit is 3."""
        same = "--min-score", 0, "--cfg-options", "test_cfg.rcnn.max_covered=1"
        status, _, log = mmvis("track", checkpoint, "clips/0.mkv", "--out", out, *flags, *same)
        assert status == 0, log
        return max(Counter(row["frame"] for row in rows_of(Path(out))).values())

    assert run("few", "--count", 1) == 1
    assert run("many", "--count", 5) == 5
    assert run("chosen", "--count", 5, "--max-objects", 2) == 2
    assert run("again", "--count", 4, "--detections", "many") == 4


def test_two_ranks_give_the_identities_of_one(checkpoint, clips):
    command = ("track", checkpoint, "clips", "--count", 2, "--max-objects", 4, *EVERYTHING, "--out")
    log = run_forked(*command, "two", ranks=2)
    run_forked(*command, "one")
    assert log.count("doubtful join") == 3, log
    assert content("two") == content("one") and len(rows_of(Path("two"), "per_track.csv")) == 6


def test_each_arena_is_counted_and_no_track_crosses_a_wall(track):
    lane = {"polygon": [[0, 0], [128, 0], [128, 32], [0, 32]]}
    lanes = [{"name": "spare", "centre": [500, 500], "radius": 20}]
    lanes.append(lane | {"grid": {"rows": 2, "columns": 1, "end_of_column": [64, 48]}})
    write_json(Path("lanes.json"), {"version": 1, "arenas": lanes})
    assert track("o", "--count", 1, "--arenas", "lanes.json", "--no-overlay")[0] == 0
    rows = [(x["track"], float(x["centroid_y"]) < 32) for x in rows_of(Path("o"))]
    assert Counter(rows) == {("2", True): 20, ("3", False): 20}
    assert measure("o").tracks["arena"] == ["A1", "B1", "spare"]
    assert "--arenas: was " in track("o", "--count", 1)[2]
    write_json(Path("lanes.json"), {"version": 1, "arenas": lanes, "size": [10, 10]})
    assert "drawn on frames" in track("p", "--count", 1, "--arenas", "lanes.json")[2]
    assert not track.detected and "Add --count" in track("p", "--arenas", "lanes.json")[2]
