"""The reader that decodes from the start of a file to its end is the oracle of these tests."""

import logging
from contextlib import nullcontext
from dataclasses import replace

import av
import numpy as np
import pytest
import torch

from mmvis.data.canvas import stack_frames
from mmvis.data.decoders import GpuDecoders
from mmvis.data.loading import Unconverted
from mmvis.data.views import whole
from mmvis.video import files, stretches
from mmvis.video.files import VideoFile
from mmvis.video.footage import frames_after
from mmvis.video.joined import JoinedFiles
from tests.video.encoding import B_FRAMES, LENGTH, OPEN_GOPS, film

SIZE = 208, 156  # A GPU decodes nothing much smaller, and pads both sides.
HEVC = {
    "x265-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:log-level=none"
}  # Its GOPs are open.
REFRESHED = {"g": "12", "bf": "0", "x264-params": "intra-refresh=1:scenecut=0"}


class Software:
    """Stands for a GPU, with FFmpeg's own decoders."""

    longest, setting_up = 30, nullcontext
    are_equal = staticmethod(np.array_equal)

    def prepare(self, frames, coding):
        return [frame.to_ndarray().ravel() for frame in frames]

    def expected(self, frame):
        return np.concatenate([plane.ravel() for plane in frame.planes().arrays])


class Hardware(GpuDecoders):
    def __init__(self):
        super().__init__(torch.device("cuda", 0), whole(SIZE, (120, 90), False))
        self.longest = Software.longest

    def expected(self, frame):
        unconverted = Unconverted(frame.planes(), frame.load, self.view)
        return stack_frames([unconverted], 1, self.view.size, self.gpu)[0]


@pytest.fixture(params=[Software, pytest.param(Hardware, marks=pytest.mark.gpu)])
def accelerator(request, monkeypatch):
    monkeypatch.setattr(files, "_WORTH_ACCELERATING", 0)
    monkeypatch.setattr(stretches, "_SHORTEST", 5)
    return request.param()


@pytest.fixture
def count_prepared(accelerator, caplog):
    """Checks the frames and warnings against the oracle's, and counts those that came prepared."""

    def read(footage, *arguments):
        caplog.clear()
        frames = list(frames_after(replace(footage), *arguments))
        return frames, [x.message for x in caplog.records if x.levelno >= logging.WARNING]

    def count(footage, last=None):
        (plain, warnings), (frames, own) = read(footage, last), read(footage, last, accelerator)
        assert plain and [x.bookmark for x in frames] == [x.bookmark for x in plain]
        assert own == warnings
        for frame, oracle in zip(frames, plain, strict=True):
            pixels = accelerator.expected(frame) if frame.prepared is None else frame.prepared
            assert accelerator.are_equal(pixels, accelerator.expected(oracle)), frame.number
        return sum(frame.prepared is not None for frame in frames)

    return count


@pytest.mark.parametrize(
    ("name", "codec", "options", "more"),
    [
        ("closed.mp4", "libx264", B_FRAMES, {"uneven": True}),
        ("open.mp4", "libx264", OPEN_GOPS, {}),
        ("trimmed.mov", "libx264", B_FRAMES, {"start": -3}),
        ("intra.mkv", "libx264", {"g": "1"}, {"start": 9}),
        ("open.mkv", "libx265", HEVC, {}),
    ],
)
def test_stretches_give_every_frame(tmp_path, count_prepared, name, codec, options, more):
    video = film(tmp_path / name, codec, options, size=SIZE, **more)
    bookmarks = [frame.bookmark for frame in video.frames()]
    assert count_prepared(video) == len(bookmarks)
    assert count_prepared(video, bookmarks[30]) == len(bookmarks) - 31


@pytest.mark.parametrize(
    ("name", "codec", "options", "more"),
    [
        ("turned.mp4", "libx264", B_FRAMES, {"rotation": 90}),
        ("unlisted.ts", "libx264", B_FRAMES, {}),
        ("inexact.mp4", "mpeg4", {"g": "12"}, {}),
        ("one_key_frame.mp4", "libx264", {"x264-params": "scenecut=0"}, {}),
    ],
)
def test_other_files_are_left_to_the_cpu(tmp_path, count_prepared, name, codec, options, more):
    video = film(tmp_path / name, codec, options, size=SIZE, **more)
    if more:  # Turned frames have no planes to compare.
        assert all(x.prepared is None for x in frames_after(video, None, Software()))
    else:
        assert count_prepared(video) == 0


def test_a_key_frame_that_is_not_whole_hands_over_to_the_cpu(tmp_path, count_prepared):
    assert 0 < count_prepared(film(tmp_path / "a.mp4", "libx264", REFRESHED, size=SIZE)) < LENGTH


def test_settings_that_change_within_a_file_hand_over_to_the_cpu(tmp_path, count_prepared):
    """The second half states its tables of quantisers once, so a fresh decoder has the first's."""
    options = [
        {"g": "12", "bf": "0", "x264-params": f"scenecut=0:cqm={x}"} for x in ("flat", "jvt")
    ]
    halves = [film(tmp_path / f"{n}.mp4", "libx264", x, size=SIZE) for n, x in enumerate(options)]
    with av.open(halves[0].path) as a, av.open(halves[1].path) as b:
        packets, header = [x for x in b.demux() if x.size], b.streams[0].codec_context.extradata
        end = 8 + int.from_bytes(header[6:8])  # of the sequence's parameters in the avcC box
        picture = header[end + 3 :][: int.from_bytes(header[end + 1 : end + 3])]
        first = av.Packet(len(picture).to_bytes(4) + picture + bytes(packets[0]))
        first.pts, first.dts, first.is_keyframe = packets[0].pts, packets[0].dts, True
        first.time_base, shift = packets[0].time_base, LENGTH * packets[0].duration
        for packet in (later := [first, *packets[1:]]):
            packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
        with av.open(tmp_path / "both.mp4", "w") as file:
            stream = file.add_stream_from_template(a.streams[0])
            for packet in [*(x for x in a.demux() if x.size), *later]:
                packet.stream = stream
                file.mux(packet)
    assert LENGTH - 5 < count_prepared(VideoFile(tmp_path / "both.mp4")) < 2 * LENGTH


def test_a_damaged_frame_keeps_its_number_and_its_warning(tmp_path, count_prepared, caplog):
    video = film(tmp_path / "a.mp4", "libx264", {"g": "1"}, size=SIZE)
    with av.open(video.path) as file, video.path.open("r+b") as raw:
        raw.seek([packet.pos for packet in file.demux()][32])
        raw.write(b"\xff" * 8)
    assert 20 < count_prepared(video) < 32 and files.DAMAGED in caplog.text


def test_a_file_that_is_cut_off_is_warned_of(tmp_path, count_prepared, caplog):
    video = film(tmp_path / "a.mkv", "libx264", {"g": "1"}, size=SIZE)
    video.path.write_bytes(video.path.read_bytes()[: video.path.stat().st_size * 3 // 4])
    assert count_prepared(video) > 10 and files.DAMAGED in caplog.text


def test_joined_files_are_accelerated_one_by_one(tmp_path, count_prepared):
    names = "0.mp4", "1.h264", "2.mkv"
    videos = [film(tmp_path / name, "libx264", B_FRAMES, size=SIZE) for name in names]
    assert count_prepared(JoinedFiles(tmp_path, videos)) == 2 * LENGTH
