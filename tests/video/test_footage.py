from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image

from mmvis import MmvisError
from mmvis.base.names import file_names_for
from mmvis.video.footage import VideoFile, find_footage
from tests.support import REFERENCE, needs_reference, write_video

FRAMES = np.random.default_rng(0).integers(256, size=(6, 16, 24, 3), dtype=np.uint8)


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_rotation_and_uneven_times(tmp_path, rotation):
    times = [100, 140, 150, 400, 440, 1100]
    (video,) = find_footage(write_video(tmp_path / "a:b.mp4", FRAMES, times, rotation))
    lazy_frames = list(video.frames())
    upright = np.rot90(FRAMES, rotation // 90, (1, 2))
    assert np.array_equal([lazy.load() for lazy in lazy_frames], upright)
    assert np.array_equal(cv2.VideoCapture(str(video.path)).read()[1], upright[0])
    assert video.size == upright.shape[2:0:-1]
    assert [lazy.time for lazy in lazy_frames] == pytest.approx([(t - 100) / 1000 for t in times])


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = write_video(tmp_path / "old.mp4", FRAMES)
    content = path.read_bytes()
    assert b"VideoHandler" in content
    path.write_bytes(content.replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    assert len(list(VideoFile(path).frames())) == len(FRAMES)


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1)])
def test_frames_are_in_numeric_order_turned_by_exif_and_free_of_clutter(
    tmp_path, orientation, turns
):
    exif, ramp = Image.Exif(), np.arange(0, 192, 8, dtype=np.uint8)[None].repeat(16, 0)
    exif[0x0112] = orientation
    for number in (10, 2, 1):
        Image.fromarray(ramp + 5 * number).save(tmp_path / f"{number}.JPG", exif=exif, quality=100)
    for name in (".DS_Store", "._1.jpg", "Thumbs.db"):
        (tmp_path / name).write_bytes(b"clutter")
    (folder,) = find_footage(tmp_path, Fraction(2))
    for lazy, number in zip(folder.frames(), (1, 2, 10), strict=True):
        assert np.allclose(lazy.load()[..., 0], np.rot90(ramp + 5 * number, turns), atol=2)
        assert lazy.time == lazy.number / 2


def test_a_tree_of_videos_and_frames_with_a_circular_link(tmp_path):
    write_video(tmp_path / "day 10/cam.mkv", FRAMES)
    (tmp_path / "day 2/cage").mkdir(parents=True)
    for path in ("day 2/cage/0.png", "day 10/thumbnail.png"):
        Image.fromarray(FRAMES[0]).save(tmp_path / path)
    (tmp_path / "day 2/up").symlink_to(tmp_path)
    assert [footage.name for footage in find_footage(tmp_path)] == ["cage", "cam"]


def test_a_cut_off_video_gives_what_it_has_and_junk_is_refused(tmp_path, caplog):
    path = write_video(tmp_path / "a.ts", np.concatenate([FRAMES, ~FRAMES] * 4))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 12 < len(list(VideoFile(path).frames())) < 36
    (tmp_path / "b.mp4").write_text("no video")
    with pytest.raises(MmvisError, match="Cannot open .*b.mp4 as a video"):
        _ = VideoFile(tmp_path / "b.mp4").size


@needs_reference
@pytest.mark.parametrize(
    ("name", "count", "rate"),
    [
        ("dog_and_person.mp4", 289, 30000 / 1001),
        ("street_crowd.mp4", 8, 3),
        ("makeup.avi", 164, 25),
    ],
)
def test_real_clips(name, count, rate):
    path = REFERENCE / "data/clips" / name
    lazy_frames = list(VideoFile(path).frames())
    assert [lazy.time * rate for lazy in lazy_frames] == pytest.approx(range(count), abs=1e-6)
    theirs = cv2.VideoCapture(str(path)).read()[1]
    assert np.abs(lazy_frames[0].load().astype(int) - theirs).mean() < 3


def test_file_names_are_distinct_and_stay_in_their_folder():
    names = ["a", "A", "a_2", "../x", "..", "", "c:\\d\n", "é" * 300]
    assert file_names_for(names) == ["a", "A_2", "a_2_2", "_._x", "__", "_", "c__d", "é" * 60]
