from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from mmvis import MmvisError
from mmvis.video.footage import find_footage
from mmvis.video.frames import FrameError
from tests.video.encoding import pixels, times


def grey(level, size=(24, 16)):
    return Image.new("L", size, level)


def save(folder, names):
    for number, name in enumerate(names.split()):
        grey(40 * number).save(folder / name)


def save_several(path):
    grey(0).save(path, save_all=True, append_images=[grey(100), grey(200)], duration=[50, 200, 50])


def test_times_as_names(tmp_path, caplog):
    save(tmp_path, "t0.png t0.25.png t0.5.png t0.75.png t1.png")
    (folder,) = find_footage(tmp_path)
    assert pixels(folder)[:, 0, 0, 0].tolist() == [0, 40, 80, 120, 160] and not caplog.text


def test_two_files_for_each_frame_count_once(tmp_path, caplog):
    save(tmp_path, "0.jpg 1.jpg 0.png 1.png 2.png")
    (folder,) = find_footage(tmp_path)
    assert [file.name for file in folder.files] == ["0.jpg", "1.jpg", "2.png"]
    assert "left out: 0.png, 1.png." in caplog.text


def test_a_cover_takes_no_frames_place(tmp_path, caplog):
    save(tmp_path, "frame1.jpg frame2.jpg")
    grey(9, (8, 8)).save(tmp_path / "Folder.jpg")
    (folder,) = find_footage(tmp_path, Fraction(2))
    assert pixels(folder).shape == (2, 16, 24, 3) and times(folder) == [0, 0.5]
    assert "left out: Folder.jpg" in caplog.text


def test_an_oddly_named_frame_is_kept_and_named(tmp_path, caplog):
    save(tmp_path, "shot.png shot_1.png shot_2.png")
    assert pixels(find_footage(tmp_path)[0])[:, 0, 0, 0].tolist() == [0, 40, 80]
    assert "not named like shot_1.png: shot.png" in caplog.text


def test_most_frames_decide_the_size(tmp_path):
    save(tmp_path, "1.png 2.png")
    grey(9, (80, 80)).save(tmp_path / "0.png")
    (folder,) = find_footage(tmp_path)
    assert folder.size == (24, 16)
    with pytest.raises(FrameError, match="0.png is 80x80"):
        next(folder.frames()).load()


@pytest.mark.parametrize("name", ["a.gif", "a.png"])
def test_an_animation_is_a_video_alone_and_beside_frames(tmp_path, name):
    save_several(tmp_path / name)
    save(tmp_path, "b0.jpg b1.jpg")
    folder, beside = find_footage(tmp_path)
    assert folder.count == 2
    for video in (beside, *find_footage(tmp_path / name)):
        assert pixels(video)[:, 0, 0, 0].tolist() == [0, 100, 200]
        assert times(video) == pytest.approx([0, 0.05, 0.25])


def test_still_gifs_are_frames(tmp_path):
    save(tmp_path, "0.gif 1.gif")
    assert pixels(find_footage(tmp_path)[0])[:, 0, 0, 0].tolist() == [0, 40]


@pytest.mark.parametrize("suffix", ["tif", "webp", "png"])
def test_a_stack_among_frames_is_refused(tmp_path, suffix):
    save(tmp_path, f"0.{suffix}")
    save_several(tmp_path / f"1.{suffix}")
    with pytest.raises(MmvisError, match=f"1.{suffix} is a stack or an animation"):
        _ = find_footage(tmp_path)[0].size


def test_a_stack_with_the_tags_of_one_page_is_refused(tmp_path):
    grey(0).save(path := tmp_path / "0.tif", description="ImageJ=1.54f\nimages=3\nframes=3\n")
    assert find_footage(path)[0].size == (24, 16)  # a page that was cut out of it
    path.write_bytes(path.read_bytes() + bytes(2 * 24 * 16))
    with pytest.raises(MmvisError, match="is a stack"):
        _ = find_footage(path)[0].size


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("big", [False, True])
def test_a_tiff_may_be_turned_and_have_a_thumbnail(tmp_path, dtype, big):
    ramp = np.arange(256, dtype=dtype).reshape(8, 32)
    more = {"save_all": True, "append_images": [grey(0, (4, 4))], "tiffinfo": {0x0112: 6}}
    Image.fromarray(ramp).save(tmp_path / "0.tif", big_tiff=big, **more)
    assert np.array_equal(pixels(find_footage(tmp_path)[0])[0, ..., 0], np.rot90(ramp, -1))


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        ([1, 2, 3, 7, 8], [0, 1, 2, 6, 7]),
        ([10, 15, 20, 30], [0, 1, 2, 4]),  # Every fifth frame was saved.
        ([1000, 1033, 1067, 1100], [0, 1, 2, 3]),  # These are milliseconds.
        ([120057, 120058, 120059, 120100], [0, 1, 2, 3]),  # This is a clock.
        ([144, 838, 2172], [0, 1, 2]),
    ],
)
def test_holes_in_the_numbering_are_gaps(tmp_path, names, numbers):
    for name in names:
        Image.new("L", (8, 8)).save(tmp_path / f"cam2_{name:06d}.png")
    (folder,) = find_footage(tmp_path, Fraction(2))
    assert [(x.number, x.time) for x in folder.frames()] == [(n, n / 2) for n in numbers]
    assert [folder.frame_name(n) for n in numbers] == [file.stem for file in folder.files]
