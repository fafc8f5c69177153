import numpy as np
import pytest

from mmvis.video.files import VideoFile
from mmvis.video.planes import pack
from tests.video.encoding import CODINGS, coded_noise


@pytest.mark.parametrize("coding", CODINGS)
def test_packed_planes_and_their_colours_give_the_frames(tmp_path, coding):
    lazy_frames = list(VideoFile(coded_noise(tmp_path / "a.mp4", *coding)).frames())
    frames = np.array([lazy.load() for lazy in lazy_frames])
    planes, packed = [lazy.planes() for lazy in lazy_frames], np.empty(frames.size // 2, np.uint8)
    pack(planes, packed)
    luma, *halves = np.split(packed.astype(float), [frames.size // 3, frames.size * 5 // 12])
    cb, cr = (x.reshape(frames[:, ::2, ::2, 0].shape).repeat(2, 1).repeat(2, 2) for x in halves)
    cb, cr, by = cb - 128, cr - 128, planes[0].coding.colours
    tints = by.cb_to_blue * cb, by.cb_to_green * cb + by.cr_to_green * cr, by.cr_to_red * cr
    ours = by.gain * (luma.reshape(*cb.shape, 1) - by.black) + np.stack(tints, 3)
    assert np.abs(ours.clip(0, 255).round() - frames).max() <= 3


@pytest.mark.parametrize("coding", [("yuv444p", 1, 1), ("yuv420p10le", 1, 1), ("yuv420p", 9, 1)])
def test_other_codings_have_no_planes(tmp_path, coding):
    lazy_frames = VideoFile(coded_noise(tmp_path / "a.mp4", *coding)).frames()
    assert {lazy.planes() for lazy in lazy_frames} == {None}


def test_a_frame_that_has_to_be_turned_has_no_planes(tmp_path):
    path = coded_noise(tmp_path / "a.mp4", *CODINGS[0], rotation=180)
    assert {lazy.planes() for lazy in VideoFile(path).frames()} == {None}
