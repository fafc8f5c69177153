import io
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from mmvis.data import canvas
from mmvis.data.batch import collate
from mmvis.data.loading import Jpeg, Unconverted, Unresized, load_frame
from mmvis.data.views import View, whole
from mmvis.ops.resize import resize_into
from mmvis.ops.streams import on_stream
from mmvis.video.files import VideoFile
from mmvis.video.frames import FrameError
from tests.support import GOLDEN, needs_reference, pairs_of, tiny_config
from tests.video.encoding import CODINGS, coded_noise

GPU = torch.device("cuda", 0)


def test_only_plain_jpegs_of_the_right_size_stay_encoded(tmp_path):
    def load(name, size=(40, 20)):
        return load_frame(tmp_path / name, size, View((0, 0, *size), (20, 10), True), defer=True)

    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (20, 40, 3), np.uint8))
    exif = Image.Exif()
    exif[0x0112] = 3
    for name, options in (("a.jpg", {}), ("a.png", {}), ("turned.jpg", {"exif": exif})):
        image.save(tmp_path / name, **options)
    image.save(tmp_path / "progressive.jpg", progressive=True)
    image.convert("L").save(tmp_path / "grey.jpg")
    encoded = [path.name for path in tmp_path.iterdir() if isinstance(load(path.name), Jpeg)]
    assert encoded == ["a.jpg"]
    plain = load_frame(tmp_path / "a.jpg", (40, 20), whole((40, 20), (20, 10)))
    assert np.array_equal(
        canvas.stack_frames([load("a.jpg")], 1, (32, 32), None)[0, :10, :20], plain[:, ::-1]
    )
    with pytest.raises(FrameError, match="is 40x20"):
        load("a.jpg", (80, 40))
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:100])
    with pytest.raises(FrameError, match="Cannot decode"):
        load("cut.jpg")


def test_a_file_system_may_give_a_frame_in_pieces(shapes, monkeypatch):
    class Piecemeal(io.FileIO):
        def readinto(self, buffer):
            return super().readinto(buffer[:100])

    path = shapes / "train/JPEGImages/0001/00000.jpg"
    content = path.read_bytes()
    monkeypatch.setattr(Path, "open", lambda path, *_, **__: Piecemeal(path))
    jpeg = load_frame(path, (128, 128), whole((128, 128), (9, 9)), defer=True)
    assert jpeg.content.tobytes() == content


def test_a_jpeg_with_a_sound_header_and_broken_tables_is_still_skipped(
    own_shapes, monkeypatch, caplog
):
    path = own_shapes / "train/JPEGImages/0002/00003.jpg"
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"\xff\xfe"))  # tables to comments
    assert isinstance(load_frame(path, (128, 128), whole((128, 128), (9, 9)), defer=True), Jpeg)
    monkeypatch.setattr(canvas, "_decodes_on_gpu", lambda _: True)
    pairs = pairs_of(tiny_config(own_shapes))
    for index in range(len(pairs)):
        canvas.deferring(lambda defer, index=index: collate(pairs.load(0, index, defer), 32), None)
    assert caplog.text.count("0002/00003.jpg") == 1


@pytest.mark.gpu
@needs_reference
def test_the_gpu_decodes_and_resizes_as_opencv_does():
    jobs = [
        ("scooter/00055.jpg", (1280, 720), View((0, 0, 1280, 720), (640, 360))),
        ("horse/00010.jpg", (854, 480), View((0, 0, 854, 480), (640, 360), True)),
        (
            "fish-upright/00000.jpg",
            (300, 480),
            View((9, 30, 250, 400), (576, 360), True, True, True),
        ),
    ]
    jpegs = [load_frame(GOLDEN / "frames" / name, *rest, defer=True) for name, *rest in jobs] * 6
    images = canvas.stack_frames(jpegs, 19, (640, 576), GPU)
    assert images.is_cuda
    for image, jpeg in zip(images.cpu().numpy(), jpegs, strict=False):
        difference = image[: jpeg.shape[0], : jpeg.shape[1]].astype(int) - jpeg.decode()
        assert np.abs(difference).mean() < 2  # of 255; the decoders upsample colour differently
        assert abs(difference.mean()) < 1


@pytest.mark.gpu
def test_the_resize_kernel_against_opencv_in_every_view():
    rng = np.random.default_rng(0)
    frame = rng.integers(256, size=(37, 53, 3), dtype=np.uint8)
    planar = torch.from_numpy(frame).flip(2).permute(2, 0, 1).to(GPU)
    tint = rng.uniform(-0.3, 0.9, (3, 4)).astype(np.float32)
    choices = product(
        [(0, 0, 53, 37), (5, 3, 30, 21)], [(40, 25)], *[(False, True)] * 3, (None, tint)
    )
    jpegs = [Jpeg(None, None, View(*choice)) for choice in choices]
    images = torch.zeros(len(jpegs), 32, 64, 3, dtype=torch.uint8, device=GPU)
    resize_into(images, [planar] * len(jpegs), [canvas._planar(jpeg, planar) for jpeg in jpegs])
    for image, jpeg in zip(images.cpu().numpy().astype(int), jpegs, strict=True):
        assert np.abs(image[:25, :40] - jpeg.view.pixels(frame)).max() <= 2
    assert not images[:, 25:].any() and not images[:, :, 40:].any()


@pytest.mark.gpu
@pytest.mark.parametrize("size", [(31, 20), (7, 5), (60, 32)])
def test_the_resize_kernel_against_pillow_on_interleaved_frames(size):
    frame = np.random.default_rng(0).integers(256, size=(37, 53, 3), dtype=np.uint8)[:, ::-1]
    view = View((5, 3, 45, 30), size, antialias=True)
    image = canvas.stack_frames([Unresized(frame, view)], 1, (64, 32), GPU)[0]
    expected = Image.fromarray(frame[3:33, 5:50]).resize(size, Image.Resampling.BILINEAR)
    assert image.is_cuda
    assert np.abs(image.cpu().numpy().astype(int)[: size[1], : size[0]] - expected).max() <= 1


@pytest.mark.parametrize("gpu", [None, pytest.param(GPU, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("coding", CODINGS)
def test_the_gpu_converts_a_videos_frames_as_ffmpeg_does(tmp_path, coding, gpu):
    lazy_frames = VideoFile(coded_noise(tmp_path / "a.mp4", *coding, count=18)).frames()
    frames = [Unconverted(x.planes(), x.load, whole((80, 38), (50, 24))) for x in lazy_frames]
    images = canvas.stack_frames(frames, 20, (64, 32), gpu)
    assert images.is_cuda == bool(gpu)
    errors = images.cpu().numpy().astype(int)[:18, :24, :50] - [x.decode() for x in frames]
    assert np.abs(errors).max() <= 4 and np.abs(errors).mean() < 1.5


@pytest.mark.parametrize("gone", ["function", "module"])
def test_opencv_takes_over_once_torchvision_drops_its_decoder(shapes, monkeypatch, caplog, gone):
    if gone == "function":
        monkeypatch.delattr("torchvision.io.decode_jpeg", raising=False)
    else:
        monkeypatch.setitem(sys.modules, "torchvision.io", None)
    if not torch.cuda.is_available():
        empty = torch.empty
        monkeypatch.setattr(torch, "empty", lambda *a, pin_memory=False, **k: empty(*a, **k))
    canvas._report.cache_clear()
    path = shapes / "valid/JPEGImages/0001/00000.jpg"
    jpeg = load_frame(path, (128, 128), whole((128, 128), (128, 128)), defer=True)
    assert isinstance(jpeg, Jpeg)
    assert np.array_equal(canvas.stack_frames([jpeg], 1, (128, 128), GPU)[0], cv2.imread(str(path)))
    assert "torchvision.io" in caplog.text and "so OpenCV does" in caplog.text


def test_a_loader_thread_selects_no_gpu_but_its_ranks(monkeypatch):
    """torch's own context managers run on a made-up node, where a new thread starts on GPU 0."""
    node = SimpleNamespace(current=0, contexts=set())

    def stream_on(device=None):
        index = node.current if device is None else device.index
        return SimpleNamespace(device=torch.device("cuda", index))

    def exchange(index, opens_context=True):
        before, node.current = node.current, index
        if opens_context:
            node.contexts.add(index)
        return before

    for name, stand_in in {
        "_get_device_index": lambda device, *_, **__: stream_on(device).device.index,
        "_exchange_device": exchange,
        "_maybe_exchange_device": lambda index: exchange(index, opens_context=False),
        "current_stream": stream_on,
        "set_stream": lambda stream: exchange(stream.device.index),
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    with on_stream(stream_on(torch.device("cuda", 3))):
        assert node.current == 3
    assert node.contexts == {3}


@pytest.mark.gpu
def test_a_new_thread_decodes_as_the_main_one_and_gets_its_stream_back(shapes):
    path = shapes / "valid/JPEGImages/0001/00000.jpg"
    jpeg = load_frame(path, (128, 128), whole((128, 128), (128, 128)), defer=True)

    def load():
        return canvas.stack_frames([jpeg], 1, (128, 128), GPU), torch.cuda.current_stream(GPU)

    with ThreadPoolExecutor(1) as thread:
        images, stream = thread.submit(load).result()
    assert images.device == GPU and torch.equal(images, load()[0])
    assert stream == torch.cuda.default_stream(GPU)
