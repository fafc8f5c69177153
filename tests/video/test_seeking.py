import av
import numpy as np
import pytest

from mmvis.video import seeking
from mmvis.video.files import VideoFile
from mmvis.video.footage import frames_after
from mmvis.video.frames import FrameError
from mmvis.video.joined import JoinedFiles
from mmvis.video.seeking import Seeker, index_of
from tests.video.encoding import B_FRAMES, LENGTH, OPEN_GOPS, film, pixels, times


@pytest.fixture(autouse=True)
def like_long_videos(monkeypatch):
    monkeypatch.setattr(seeking, "_QUICK_PIXELS", 1)
    monkeypatch.setattr(seeking, "_MOST_KEPT", 2)
    monkeypatch.setattr(seeking, "_NEAR", 3)
    monkeypatch.setattr(seeking, "_PRECEDING", 0)


def assert_same_as_in_turn(video, index):
    expected, seeker = pixels(video), Seeker(video, index)
    assert index.times == pytest.approx(times(video))
    for position in np.random.default_rng(0).permutation(len(expected))[:25].tolist():
        assert (seeker[index.numbers[position]] == expected[position]).all(), position
    with pytest.raises(FrameError, match="has no frame"):
        seeker[index.numbers[-1] + 1]


def assert_reads_on_from_any_bookmark(video):
    def described(frames):
        return [(x.number, x.time, x.bookmark, x.load().tobytes()) for x in frames]

    whole = described(video.frames())
    for position in range(0, len(whole), 7):
        assert described(frames_after(video, whole[position][2])) == whole[position + 1 :]


@pytest.mark.parametrize(
    ("name", "codec", "options", "more"),
    [
        ("turned.mp4", "libx264", B_FRAMES, {"uneven": True, "rotation": 90}),
        ("open.mp4", "libx264", OPEN_GOPS, {}),
        ("trimmed.mp4", "libx264", B_FRAMES, {"start": -5}),
        ("open.mkv", "libx264", OPEN_GOPS, {"uneven": True}),
        ("late.ts", "libx264", B_FRAMES, {"start": 500}),
        ("reordered.avi", "libx264", B_FRAMES, {}),
        ("packed.avi", "mpeg4", {"bf": "2", "g": "12"}, {}),
        ("program.mpg", "mpeg2video", {"bf": "2", "g": "12"}, {}),
        ("raw.h264", "libx264", B_FRAMES, {}),
    ],
)
def test_a_frame_is_the_same_after_any_seek(tmp_path, name, codec, options, more):
    video = film(tmp_path / name, codec, options, **more)
    assert_same_as_in_turn(video, index_of(video))
    assert_reads_on_from_any_bookmark(video)


def test_a_damaged_frame_keeps_its_number_in_every_reader(tmp_path):
    video = film(tmp_path / "damaged.mp4", "libx264", {"g": "1"})
    with av.open(str(video.path)) as file:
        place = [packet.pos for packet in file.demux()][20]
    with video.path.open("r+b") as file:
        file.seek(place)
        file.write(b"\xff" * 8)
    index = index_of(video, thorough=True)
    assert index.numbers == [number for number in range(LENGTH) if number != 20]
    assert index.times == pytest.approx([number / 25 for number in index.numbers])
    assert_same_as_in_turn(video, index)
    assert_reads_on_from_any_bookmark(video)
    listed = index_of(video)
    assert listed.numbers == [*range(LENGTH)]
    assert (Seeker(video, listed)[30] == Seeker(video, index)[30]).all()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_reading_on_does_not_decode_from_the_start(tmp_path, monkeypatch, name):
    monkeypatch.setattr("mmvis.video.files._RUN_UP", 0.1)
    video = film(tmp_path / name, "libx264", {"g": "5", "bf": "0"})
    bookmark, decode, decoded = [*video.frames()][40].bookmark, VideoFile._decode, []

    def counting(*arguments, **options):
        for frame in decode(*arguments, **options):
            decoded.append(frame)
            yield frame

    monkeypatch.setattr(VideoFile, "_decode", counting)
    assert [x.number for x in frames_after(video, bookmark)] == [*range(41, LENGTH)]
    assert len(decoded) <= 15


def test_joined_files_are_one_recording(tmp_path):
    names = "0.mp4", "1.mkv", "2.h264"
    videos = [film(tmp_path / name, "libx264", B_FRAMES, start=9) for name in names]
    joined = JoinedFiles(tmp_path, videos)
    assert times(joined) == pytest.approx(np.arange(3 * LENGTH) / 25)
    assert np.array_equal(pixels(joined), np.concatenate(list(map(pixels, videos))))
    assert_same_as_in_turn(joined, index_of(joined))
    assert_reads_on_from_any_bookmark(joined)
