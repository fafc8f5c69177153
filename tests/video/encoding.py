"""Writes the video files that the tests read."""

from fractions import Fraction

import av
import numpy as np

from mmvis.video.files import VideoFile

LENGTH = 50
B_FRAMES = {"bf": "3", "g": "12", "x264-params": "b-adapt=0:scenecut=0"}
OPEN_GOPS = B_FRAMES | {"x264-params": "b-adapt=0:scenecut=0:open-gop=1"}


def encode(path, frames, codec, layout, *, given="bgr24", rate=25, options=None, prepare=None):
    """`frames` are arrays in the layout `given`. `prepare` may set more on the stream."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, Fraction(rate), options or {})
        encoder = stream.codec_context
        encoder.pix_fmt = layout
        pictures = [av.VideoFrame.from_ndarray(np.ascontiguousarray(f), given) for f in frames]
        encoder.width, encoder.height = pictures[0].width, pictures[0].height
        if prepare:
            prepare(stream)
        for picture in [*pictures, None]:
            file.mux(stream.encode(picture))
    return path


def pixels(footage):
    return np.array([lazy.load() for lazy in footage.frames()])


def times(footage):
    return [lazy.time for lazy in footage.frames()]


# FFmpeg's layout, and its numbers for the colours' standard and their range.
CODINGS = [("yuv420p", 1, 1), ("yuv420p", 2, 0), ("yuv420p", 6, 1), ("yuvj420p", 1, 2)]


def coded_noise(path, layout, standard, levels, rotation=0, count=3):
    """Of 80x38 pixels, which a decoder stores in wider rows."""

    def prepare(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = standard, levels
        if rotation:
            stream.set_display_rotation(rotation)

    frames = np.random.default_rng(0).integers(256, size=(count, 19, 40, 3), dtype=np.uint8)
    return encode(path, frames.repeat(2, 1).repeat(2, 2), "h264", layout, prepare=prepare)


def film(path, codec, options, *, uneven=False, rotation=0, start=0, size=(64, 48)):
    rng = np.random.default_rng(0)
    ground = np.kron(rng.integers(256, size=(6, 8, 3)), np.ones((8, 8, 1))).astype(np.uint8)
    stamps = np.cumsum(rng.integers(1, 6, LENGTH)) if uneven else np.arange(LENGTH)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 25, options)
        stream.codec_context.width, stream.codec_context.height = size
        if rotation:
            stream.set_display_rotation(rotation)
        for number, stamp in enumerate(stamps.tolist()):
            image = np.roll(ground, number, 1)
            image[:8, :8] = 2 * number
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts, frame.time_base = stamp + start, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return VideoFile(path)
