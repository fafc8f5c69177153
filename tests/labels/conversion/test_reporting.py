"""What `mmvis convert` says of all that it met, and what it leaves behind."""

import errno
import os
import signal
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmvis import MmvisError
from mmvis.video.footage import find_footage
from tests.labels.conversion.formats import cvat_xml, save
from tests.support import read_json, start_mmvis, write_json, write_video

SPOT = np.pad(np.ones((2, 2), np.uint8), ((1, 1), (2, 2)))
BLACK = np.zeros((4, 6, 3), np.uint8)


def labelled_video(source, name="v"):
    save(source / "masks" / name / "0.png", SPOT)
    save(source / "frames" / name / "0.jpg", BLACK)


def test_the_command_ends_with_its_counts(source, mmvis, tmp_path):
    square = 'points="2,1;4,1;4,3;2,3"'
    shapes = (
        f'<polygon frame="0" {square}/><polygon frame="0" points="0,0;1,0;1,1;0,1"/>'
        f'<polyline frame="1"/><polygon frame="2" points="7,7;9,7;9,9"/>'
        f'<polygon frame="3" {square}/>'
    )
    size = "<original_size><width>6</width><height>4</height></original_size>"
    task = f"<task><name>v</name><size>4</size>{size}</task>"
    (source / "v.xml").write_text(cvat_xml(task, f'<track id="0" label="a">{shapes}</track>'))
    write_video(source / "v.mkv", [BLACK] * 3)
    status, out, _ = mmvis("convert", source, tmp_path / "out", "--skip-missing")
    assert status == 0 and sorted(out.splitlines()[-5:]) == [
        "  lines and other shapes without an area: 1",
        "  on frames that the video lacks (--skip-missing): 1",
        "  united with another mask of the same object in the same frame: 1",
        "  without a pixel inside the frame: 1",
        "Masks: 5 read, 1 written. The others:",
    ]
    assert read_json(tmp_path / "out/labels.json")["annotations"][0]["areas"] == [5, None]


def test_whatever_is_passed_over_is_named(source, run, caplog):
    labelled_video(source)
    run(source, classes=["a"])
    assert "WARNING" not in caplog.text
    (source / "w.txt").write_text("0,1,1,4,6,h0")
    save(source / "other/1.tif", SPOT)
    write_video(source / "x.mkv", [BLACK])
    run(source, classes=["a"])
    files, footage = (line for line in caplog.messages if line.startswith("Passing over"))
    assert files.endswith(f": {source / 'w.txt'}.")
    assert footage.endswith(f": {source / 'x.mkv'}, {source / 'other'}.")


def test_namesakes_are_a_question(source, run):
    labelled_video(source)
    write_video(source / "v.mkv", [BLACK + 40])
    with pytest.raises(MmvisError, match="may be any of .*frames/v, .*v.mkv.*--frames"):
        run(source, classes=["a"])
    assert run(source / "masks", classes=["a"], frames=source / "v.mkv")["v"][0] == [40]


def test_other_formats_are_not_taken_for_masks(source, run):
    save(source / "described/0.png", SPOT)
    write_json(source / "described/0.json", {"objects": []})
    save(source / "tiff/t000.tif", SPOT.astype(np.uint16))
    for name in ("described", "tiff"):
        with pytest.raises(MmvisError, match="holds no labels that mmvis knows.*Give id-valued"):
            run(source / name, classes=["a"])


def test_deep_frames_become_what_tracking_sees(source, run, tmp_path):
    cell = SPOT.repeat(4, 0).repeat(4, 1)
    for number in range(3):
        save(source / f"frames/v/{number}.tif", cell * np.uint16(400 * number) + 220)
    save(source / "masks/v/1.png", cell)
    run(source, classes=["cell"])
    converted = cv2.imread(str(tmp_path / "out/frames/v/1.png"))
    assert np.unique(converted).tolist() == [0, 128]  # The range is that of the whole video.
    assert (converted == [*find_footage(source / "frames/v")[0].frames()][1].load()).all()


def test_names_that_are_not_utf8_stay_apart(source, mmvis, tmp_path):
    names = [os.fsdecode(name) for name in (b"caf\xe8", b"caf\xe9")]
    try:
        for name in names:
            save(source / f"masks/{name}/{name}0.png", SPOT + np.eye(4, 6, 4, np.uint8) * 2)
    except OSError:
        pytest.skip("the file system takes only UTF-8")
    save(source / f"frames/{names[0]}/{names[0]}0.jpg", BLACK)
    write_video(tmp_path / "video.mkv", [BLACK + 200]).rename(source / f"{names[1]}.mkv")
    assert mmvis("convert", source, tmp_path / "out", "--classes", *names)[0] == 0
    labels = read_json(tmp_path / "out/labels.json")
    assert [category["name"] for category in labels["categories"]] == [r"caf\xe8", r"caf\xe9"]
    files = [tmp_path / "out/frames" / video["file_names"][0] for video in labels["videos"]]
    assert [cv2.imread(str(file)).max() for file in files] == [0, 200]


@pytest.mark.parametrize("name", ["labels.json", "000000.jpg"])
def test_a_full_disk_is_told_by_the_outputs_name(source, mmvis, tmp_path, monkeypatch, name):
    save(source / "masks/v/0.png", SPOT)
    write_video(source / "v.mkv", [BLACK])
    real = Path.open

    def full(path, mode="r", *arguments, **options):
        if name in path.name and "w" in mode:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", full)
    status, _, log = mmvis("convert", source, tmp_path / "out", "--classes", "a")
    assert status == 1 and f"Cannot write {tmp_path / 'out'}" in log and "Free some space" in log
    assert [path.name for path in tmp_path.iterdir()] == ["far"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_one_run_at_a_time_and_no_scratch_after_a_kill(source, mmvis, tmp_path, number):
    labelled_video(source)
    os.mkfifo(stuck := source.parent / "stuck.xml")  # Reading it waits for ever.
    with start_mmvis("convert", stuck, tmp_path / "out") as first:
        try:
            while not any(tmp_path.glob(".out*/scratch")):
                assert first.poll() is None
                time.sleep(0.02)
            command = ("convert", source, tmp_path / "out", "--classes", "a")
            assert f"Another run (process {first.pid} " in mmvis(*command)[2]
        finally:
            first.send_signal(number)
    assert any(tmp_path.glob(".*")) == (number == signal.SIGKILL)
    assert mmvis(*command)[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["far", "out"]


@pytest.mark.parametrize(("corner", "warned"), [([1, 5], True), ([2, 5], False)])
def test_boxes_that_are_stored_as_polygons_are_pointed_out(source, run, caplog, corner, warned):
    save(source / "frames/a/0.png", np.zeros((8, 8, 3), np.uint8))
    outlines = [[1, 1, 5, 1, 5, 5, 1, 5], [1, 1, 5, 1, 5, 5, *corner]]
    content = {
        "images": [{"id": 1, "video_id": 1, "file_name": "a/0.png", "width": 8, "height": 8}],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [
            {"id": id_, "track_id": id_, "image_id": 1, "category_id": 1, "segmentation": [outline]}
            for id_, outline in enumerate(outlines)
        ],
    }
    write_json(source / "tao.json", content)
    run(source)
    assert ("every outline is a rectangle" in caplog.text) == warned
