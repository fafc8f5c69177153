import errno
from fractions import Fraction
from itertools import product

import av
import numpy as np
import pytest

from mmvis import MmvisError
from mmvis.video.footage import VideoFile, find_footage
from mmvis.video.movie import Movie, to_movie_frame
from tests.video.encoding import encode, pixels, times

NOISE = np.random.default_rng(0).integers(256, size=(40, 32, 48, 3), dtype=np.uint8)


def filtered(image, *filters):
    """By FFmpeg's filters, as its players turn frames."""
    graph, frame = av.filter.Graph(), av.VideoFrame.from_ndarray(image, "bgr24")
    source = graph.add_buffer(width=48, height=32, format="bgr24", time_base=Fraction(1))
    graph.link_nodes(source, *(graph.add(*f.split("=")) for f in filters), graph.add("buffersink"))
    graph.configure()
    graph.push(frame)
    return graph.pull().to_ndarray(format="bgr24")


@pytest.mark.parametrize(
    ("turn", "hflip", "vflip"), list(product([0, 90], [False, True], [False, True]))
)
def test_all_eight_orientations(tmp_path, turn, hflip, vflip):
    def prepare(stream):
        stream.set_display_rotation(turn, hflip=hflip, vflip=vflip)

    path = encode(tmp_path / "a.mov", NOISE[:2], "png", "rgb24", prepare=prepare)
    filters = ["transpose=cclock"] * bool(turn) + ["hflip"] * hflip + ["vflip"] * vflip
    assert np.array_equal(pixels(VideoFile(path))[1], filtered(NOISE[1], *filters))


@pytest.mark.parametrize(
    ("name", "codec", "layout", "stated"),
    [
        ("a.h264", "libx264", "yuv420p", 60),
        ("a.m2v", "mpeg2video", "yuv420p", 60),
        ("a.avi", "mjpeg", "yuvj420p", 60),
        ("a.mjpeg", "mjpeg", "yuvj420p", None),
    ],
)
def test_a_given_rate_overrules_the_files_own(tmp_path, caplog, name, codec, layout, stated):
    path = encode(tmp_path / name, NOISE[:6], codec, layout, rate=60)
    for given in (None, Fraction(7)):
        (video,) = find_footage(tmp_path, given)
        rate = given or stated
        assert (video.path, video.rate) == (path, rate)
        assert times(video) == (pytest.approx(np.arange(6) / float(rate)) if rate else [None] * 6)
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mkv", "libx264"), ("a.webm", "libvpx"), ("a.ts", "libx264"), ("a.avi", "mpeg4")],
)
def test_a_cut_off_file_is_warned_of_once(tmp_path, caplog, name, codec):
    path = encode(tmp_path / name, NOISE, codec, "yuv420p")
    assert len(times(VideoFile(path))) == 40 and not caplog.text
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    assert len(times(VideoFile(path))) < 40
    assert caplog.text.count("damaged or cut off") == 1 and "memory" not in caplog.text


def test_damage_to_large_frames_may_be_a_lack_of_memory(tmp_path, caplog):
    path = encode(
        tmp_path / "a.mkv", [np.zeros((1440, 2560, 3), np.uint8)] * 9, "mjpeg", "yuvj420p"
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    times(VideoFile(path))
    assert "a lack of memory can look the same" in caplog.text


def test_sound_may_outlast_the_picture(tmp_path, caplog):
    def add_sound(stream):
        sound = stream.container.add_stream("pcm_s16le", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        stream.container.mux(sound.encode(silence))

    path = encode(tmp_path / "a.mkv", NOISE[:5], "ffv1", "yuv420p", prepare=add_sound)
    assert len(times(VideoFile(path))) == 5 and not caplog.text


@pytest.mark.parametrize(("turn", "aspect"), [(0, Fraction(4, 3)), (90, Fraction(3, 4))])
def test_oblong_pixels_are_told_of_and_kept_in_a_movie(tmp_path, caplog, turn, aspect):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        stream.set_display_rotation(turn)

    video = VideoFile(encode(tmp_path / "a.mp4", NOISE[:2], "libx264", "yuv420p", prepare=prepare))
    movie = Movie(tmp_path / "b.mp4", video.size, video.rate, video.pixel_aspect)
    movie.add(to_movie_frame(pixels(video)[0]), 0, None)
    movie.close()
    assert f"not square ({aspect.numerator}:{aspect.denominator})" in caplog.text
    with av.open(movie.path) as file:
        assert file.streams.video[0].sample_aspect_ratio == aspect


def tagged(path, planes, colorspace, color_range):
    frame = av.VideoFrame.from_ndarray(planes.round().astype(np.uint8), "yuv444p")
    frame.colorspace, frame.color_range = colorspace, color_range
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", 25, {"qp": "0"}, width=48, height=32, pix_fmt="yuv444p")
        stream.codec_context.colorspace, stream.codec_context.color_range = colorspace, color_range
        file.mux(stream.encode(frame) + stream.encode(None))
    return VideoFile(path)


@pytest.mark.parametrize(("color_range", "gain", "black"), [(1, 219 / 255, 16), (2, 1, 0)])
def test_ycgco(tmp_path, color_range, gain, black):
    b, g, r = NOISE[0].clip(1, 254).transpose(2, 0, 1) * float(gain) + black
    planes = np.array([g / 2 + (r + b) / 4, g / 2 - (r + b) / 4 + 128, (r - b) / 2 + 128])
    video = tagged(tmp_path / "a.mp4", planes, 8, color_range)
    assert np.abs(pixels(video)[0].astype(int) - NOISE[0]).max() <= 3


def test_colours_that_ffmpeg_refuses_are_approximated(tmp_path, caplog):
    video = tagged(tmp_path / "a.mp4", np.full((3, 32, 48), 128), 14, 2)  # ICtCp
    assert (pixels(video) == 128).all() and "may be off" in caplog.text


def test_a_video_that_yields_nothing_is_an_error(tmp_path, monkeypatch):
    video = VideoFile(encode(tmp_path / "a.mkv", NOISE[:2], "ffv1", "yuv420p"))
    assert video.size == (48, 32)
    monkeypatch.setattr(video, "_decode", lambda _, lost: (frame for frame in ()))
    with pytest.raises(MmvisError, match="memory has run out"):
        times(video)


def test_a_lack_of_memory_is_not_taken_for_a_bad_frame(tmp_path, monkeypatch):
    def refuse(_):
        raise av.error.MemoryError(errno.ENOMEM, "Cannot allocate memory")

    monkeypatch.setattr("mmvis.video.files.pixels_of", refuse)
    with pytest.raises(MemoryError):
        pixels(VideoFile(encode(tmp_path / "a.mkv", NOISE[:2], "ffv1", "yuv420p")))


def test_a_movie_begins_with_its_first_frame(tmp_path):
    movie = Movie(tmp_path / "a.mp4", (48, 32), Fraction(10), stride=2)
    movie.close()
    assert not movie.path.exists()
    for number in (30, 32, 36):
        movie.add(to_movie_frame(NOISE[number]), number, None)
    movie.close()
    assert times(VideoFile(movie.path)) == pytest.approx([0, 0.2, 0.6])
