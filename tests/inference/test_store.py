"""What the store gives users: masks at any later time, videos known by content, and right times."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from pycocotools import mask as coco

import mmvis as api
from mmvis.cli import main
from mmvis.pipelines.exports import FORMATS
from tests.inference.support import rows_of
from tests.inference.test_batch import EVERYTHING, content
from tests.support import ROOT, edit_json, on_each_device, read_json, write_video

TRAINED = ROOT / "tests/releases/0.1.0/trained.safetensors"


@pytest.fixture
def track(mmvis, checkpoint, tmp_path, monkeypatch):
    """Tracks into o/, and returns the log."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        found, _, log = mmvis("track", checkpoint, *arguments, "--out", "o", "--no-overlay")
        assert found == status, log
        return log

    return run


@pytest.fixture
def small(frames):
    return [frame[:32, :48] for frame in frames]


def test_exports_come_later_without_the_network(mmvis, checkpoint, track, small, monkeypatch):
    write_video(Path("v.mkv"), small[:5])
    assert (
        mmvis("track", checkpoint, "v.mkv", "--out", "at once", "--no-overlay", *EVERYTHING)[0] == 0
    )
    track("v.mkv")
    monkeypatch.delattr("mmvis.pipelines.track.video.track_footage")
    track("v.mkv", *EVERYTHING)
    assert content("o") == content("at once")


def test_load_tracks_and_pandas_give_the_table_and_its_masks(track, small):
    write_video(Path("v.mkv"), small[:5])
    track("v.mkv", "--save", "results")
    (video,), written = api.load_tracks("o").values(), pd.read_csv("o/tracks.csv")
    numbers = written.columns.drop(["video", "class"])
    assert list(video.table) == list(written)[1:] and len(written) > 5
    assert np.allclose(video.table[numbers], written[numbers], atol=0.051, equal_nan=True)
    stored, results = pd.read_parquet("o/store/v/detections"), read_json("o/results.json")
    for row in stored.itertuples():
        mask = coco.decode({"size": [32, 48], "counts": row.mask})
        assert np.array_equal(video.masks(row.frame)[row.track], mask)
        assert results[row.track - 1]["segmentations"][row.frame]["counts"] == row.mask
    assert api.measure(video).tracks["distance"] == api.measure("o").tracks["distance"]
    with pytest.raises(api.MmvisError, match="holds no tracks"):
        api.load_tracks(".")


def test_a_renamed_or_copied_video_counts_once(track, small):
    write_video(Path("a/a.mkv"), small[:3])
    track("a", "--save", "mots")
    rows = rows_of(Path("o"))
    Path("a/a.mkv").rename("a/mouse1.mkv")
    assert "renamed" in track("a", "--save", "mots")
    shutil.copytree("a", "b")
    assert "is a copy of" in track("b") and "copies of it" in track("a", "b")
    assert rows_of(Path("o")) == [row | {"video": "mouse1"} for row in rows]
    assert sorted(path.name for path in Path("o/mots").iterdir()) == ["labels.txt", "mouse1.txt"]


def test_videos_that_swap_their_names_keep_their_own_tracks(track, small):
    for name, images in (("a", small[:2]), ("b", small[4:7])):
        write_video(Path(f"in/{name}.mkv"), images)
    track("in")
    for old, new in ("ac", "ba", "cb"):
        Path(f"in/{old}.mkv").rename(f"in/{new}.mkv")
    assert "2 of the 2 videos are tracked already" in track("in")
    assert {k: x.frame_count for k, x in api.load_tracks("o").items()} == {"a": 3, "b": 2}


def test_changed_footage_is_noticed_by_every_command(mmvis, track, small):
    Path("cam").mkdir()
    for number, image in enumerate(small[:5]):
        cv2.imwrite(f"cam/{number}.bmp", image)
    track("cam")
    cv2.imwrite("cam/2.bmp", small[9])  # It has the same number of bytes.
    status, _, log = mmvis("show", "o")
    assert status == 1 and "has changed since it was tracked" in log
    assert "has changed since it was tracked" in mmvis("measure", "o", "--no-plots")[2]
    assert "has changed, and is tracked again" in track("cam")
    assert Path("o/previous_1/store/cam/video.json").exists()


def test_an_edited_table_is_measured_and_never_overwritten(mmvis, track, small):
    write_video(Path("v.mkv"), small[:5])
    track("v.mkv")
    table = pd.read_csv("o/tracks.csv")
    table[table["track"] == 1].to_csv("o/tracks.csv", index=False)
    edited = Path("o/tracks.csv").read_bytes()
    assert api.measure("o").tracks["track"] == [1]
    assert "has been edited" in mmvis("show", "o")[2]
    track("v.mkv")
    assert Path("o/previous_1/tracks.csv").read_bytes() == edited
    assert len(api.measure("o").tracks["track"]) == table["track"].nunique() > 1


def test_a_named_table_stands_in_for_a_damaged_store(mmvis, track, small):
    write_video(Path("v.mkv"), small[:5])
    track("v.mkv")
    whole = api.measure("o").tracks
    assert api.measure("o/tracks.csv").tracks["last_time"] == whole["last_time"]
    Path("o/store/v/detections/000000.parquet").write_bytes(b"cut off")
    assert mmvis("measure", "o")[0] == 1
    status, _, log = mmvis("measure", "o/tracks.csv")
    assert status == 0 and "Cannot read o/store/v/detections/000000.parquet" in log
    assert api.measure("o/tracks.csv").tracks["distance"] == pytest.approx(whole["distance"])


def test_show_and_convert_warn_of_an_unfinished_video(mmvis, track, small):
    write_video(Path("v.mkv"), small[:5])
    track("v.mkv")
    edit_json(Path("o/store/v/video.json"), lambda x: x["video"].update(status="stopped"))
    for command in (("show", "o"), ("convert", "o", "labels")):
        status, _, log = mmvis(*command)
        assert status == 0 and "not tracked to their end: v" in log


def test_tracks_without_objects_are_not_taken_for_unlabelled_frames(mmvis, track, small):
    write_video(Path("v.mkv"), small[:2])
    track("v.mkv", "--min-score", 0.99999)
    status, _, log = mmvis("convert", "o", "labels")
    assert status == 1 and "has no tracks to convert" in log


def test_the_help_lists_any_format_that_is_added(monkeypatch, capsys):
    monkeypatch.setitem(FORMATS, "newcomer", FORMATS["mots"])
    with pytest.raises(SystemExit):
        main(["track", "--help"])
    assert "png, mots, newcomer" in " ".join(capsys.readouterr().out.split())


def disc(x, y=64, size=128, radius=16):
    return cv2.circle(np.full((size, size, 3), 70, np.uint8), (x, y), radius, (30, 90, 230), -1)


def test_missing_frames_are_a_gap_and_joined_files_one_recording(mmvis, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cam").mkdir()
    images = [disc(24 + 4 * number) for number in range(18)]
    for number in (*range(6), *range(12, 18)):
        cv2.imwrite(f"cam/cam_{number + 1:05d}.png", images[number])
    for number in range(3):
        write_video(Path(f"parts/{number}.mkv"), images[6 * number :][:6])
    for source, flags, gaps in (("cam", (), "1"), ("parts", ("--join",), "0")):
        assert mmvis("track", TRAINED, source, "--fps", 20, "--count", 1, *flags)[0] == 0
        (row,) = rows_of(Path(f"{source}_tracks"), "per_track.csv")
        assert (row["video"], row["last_time"], row["bridged_gaps"]) == (source, "0.85", gaps)
        assert float(row["mean_speed"]) == pytest.approx(80, rel=0.1)
        Path(source).rename(f"moved_{source}")
        assert mmvis("show", f"{source}_tracks", "--frames", f"moved_{source}")[0] == 0


@on_each_device
def test_the_room_for_objects_follows_the_frames(device, monkeypatch, tmp_path):
    monkeypatch.setattr("mmvis.inference.predictor._LEAST_CROWD_SCORE", 0.3)  # It is trained.
    crowd = np.vstack([np.hstack([disc(32, 32, 64)] * 5)] * 5)
    sparse = np.full_like(crowd, 70)
    sparse[:64, :64] = crowd[:64, :64]
    video = write_video(tmp_path / "v.mkv", [sparse, crowd, sparse, crowd])

    def counts(**settings):
        model = api.load_model(TRAINED, size=320, min_score=0.6, device=device, **settings)
        frames = [*model.track(video), *map(model.stream().push, [sparse, crowd])]
        return [(len(frame.objects), frame.full) for frame in frames]

    assert counts() == counts(max_objects=100) == [(1, False), (25, False)] * 3
    assert [full for _, full in counts(max_objects=10)] == [False, True] * 3


def test_streams_and_pipes_are_refused_with_a_remedy(mmvis, checkpoint, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for source in ("rtsp://camera/live", pipe):
        for words in ((checkpoint, source), (source, "--model", checkpoint)):
            status, _, log = mmvis("track", *words, "--out", tmp_path / "o")
            assert status == 1 and str(source) in log and "push its frames from Python" in log
    assert not (tmp_path / "o").exists()


def test_nothing_found_in_shrunken_frames_suggests_a_size(track):
    write_video(Path("v.mkv"), [np.zeros((600, 1280, 3), np.uint8)])
    log = track("v.mkv", "--min-score", 1)
    assert "shrunk 10 times" in log and "--size 640" in log and "--min-score" not in log


@pytest.mark.parametrize("source", ["o", "o/results.json"])
def test_tracks_become_labels_on_their_own_frames(mmvis, track, small, source):
    write_video(Path("in/12:30.mkv"), small[:6])
    Path("in/cam").mkdir()
    for number in (1, 2, 3, 6):
        cv2.imwrite(f"in/cam/{number}.png", small[number + 6])
    track("in", "--start", "1f", "--save", "results")
    assert (
        mmvis("convert", source, "coco", "--to", "coco")[0]
        == mmvis("convert", source, "set")[0]
        == 0
    )
    labels = read_json("set/labels.json")
    assert all(track["model_labelled"] for track in labels["annotations"])
    for entry, video in zip(labels["videos"], api.load_tracks("o").values(), strict=True):
        tracks = [x for x in labels["annotations"] if x["video_id"] == entry["id"]]
        first = 7 if video.info.title == "cam" else 0
        for at, (name, number) in enumerate(zip(entry["file_names"], video.frames, strict=True)):
            distances = np.abs(np.array(small, int) - cv2.imread(f"set/frames/{name}"))
            assert distances.mean((1, 2, 3)).argmin() == first + number
            masks = [coco.decode(x["segmentations"][at]) for x in tracks if x["segmentations"][at]]
            theirs = [mask for mask in video.masks(number).values() if mask.any()]
            assert sorted(x.astype(bool).tobytes() for x in masks) == sorted(
                x.tobytes() for x in theirs
            )


def test_tracking_does_without_pandas(checkpoint, small, tmp_path):
    """Arrow imports it unasked, which takes as long as tracking a thousand frames on a GPU."""
    write_video(tmp_path / "v.mkv", small[:3])
    command = ["track", str(checkpoint), "v.mkv", "--out", "o", "--count", "2", *EVERYTHING]
    code = f"import sys, mmvis.cli; print(mmvis.cli.main({command}), 'pandas' in sys.modules)"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert printed.split()[-2:] == [b"0", b"False"]


@pytest.mark.parametrize("lost", ["detections/000000.parquet", "identities.parquet"])
def test_a_lost_file_is_noticed_before_the_tables_change(track, small, lost):
    write_video(Path("v.mkv"), small[:3])
    track("v.mkv", "--count", 1)
    table = Path("o/tracks.csv").read_bytes()
    Path("o/store/v", lost).unlink()
    assert f"Cannot read o/store/v/{lost}" in track("v.mkv", "--count", 1, status=1)
    assert Path("o/tracks.csv").read_bytes() == table


def test_parts_of_an_unknown_video_are_not_continued(track, small):
    write_video(Path("v.mkv"), small[:2])
    track("v.mkv")
    Path("o/store/v/video.json").unlink()
    write_video(Path("v.mkv"), small[2:6])
    assert "goes on" not in track("v.mkv")
    assert Path("o/previous_1/store/v/detections").is_dir()
    assert api.load_tracks("o")["v"].frames.tolist() == [0, 1, 2, 3]


def test_videos_that_swap_their_names_keep_their_tracks_and_labels(mmvis, track, small):
    a, b = write_video(Path("in/a.mkv"), small[:2]), write_video(Path("in/b.mkv"), small[2:6])
    track("in")
    assert mmvis("convert", "o", "labels")[0] == 0
    before = api.evaluate("labels/labels.json", "o", identity=True).identity
    spare = a.rename("spare")
    b.rename(a)
    spare.rename(b)
    track("in")
    assert sorted(os.listdir("o/store")) == ["a", "b"]  # noqa: PTH208
    assert {k: x.frame_count for k, x in api.load_tracks("o").items()} == {"a": 4, "b": 2}
    assert api.evaluate("labels/labels.json", "o", identity=True).identity == before
