import cv2
import numpy as np
import pytest
from PIL import Image

from mmvis.data.staging import staged
from mmvis.labels.dataset import open_dataset
from mmvis.video import files, frames
from mmvis.video.footage import VideoFile, find_footage
from mmvis.video.frames import has_high_bit_depth, peek_size, read_frame
from tests.support import pairs_of, tiny_config, write_json
from tests.video.encoding import encode, pixels

# Four frames that grow brighter, and that together span 0 to 255.
LEVELS = np.arange(0, 160, 5)[None, None].repeat(16, 1) + np.array([0, 30, 60, 100])[:, None, None]
COLOURS = np.stack([LEVELS, 255 - LEVELS, LEVELS[..., ::-1]], -1)


def save(folder, images, suffix=".tif"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        plain = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if suffix == ".tif" else []
        assert cv2.imwrite(str(folder / f"{number}{suffix}"), image, plain)
    return find_footage(folder)[0]


def in_colour(levels):
    return levels if levels.ndim == 4 else levels[..., None].repeat(3, -1)


@pytest.mark.parametrize("levels", [LEVELS, COLOURS], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("suffix", "dtype", "gain", "offset"),
    [
        (".tif", "uint16", 3, 220),
        (".png", "uint16", 16, 0),
        (".ppm", "uint16", 257, 0),
        (".tif", "int16", 8, -1000),
        (".tif", "float32", 1e-5, -0.001),
        (".tif", "float64", 100, 1e6),
    ],
)
def test_deep_files_are_scaled_by_one_range(tmp_path, levels, suffix, dtype, gain, offset):
    suffix = ".pgm" if suffix == ".ppm" and levels is LEVELS else suffix
    folder = save(tmp_path, (levels * gain + offset).astype(dtype), suffix)
    assert np.array_equal(pixels(folder), in_colour(levels))
    assert np.array_equal(read_frame(folder.files[1], (32, 16)), in_colour(levels)[1])
    assert has_high_bit_depth(folder.files[0]) and peek_size(folder.files[0]) == (32, 16)


@pytest.mark.parametrize(
    ("name", "codec", "layout", "levels", "gain", "offset"),
    [
        ("a.mkv", "ffv1", "gray16le", LEVELS, 3, 220),
        ("a.avi", "ffv1", "gray12le", LEVELS, 2, 100),
        ("a.mov", "png", "rgb48be", COLOURS, 3, 220),
    ],
)
def test_deep_videos_are_scaled_likewise(tmp_path, name, codec, layout, levels, gain, offset):
    given = "bgr48le" if levels is COLOURS else layout
    sixteen_bit = (levels * gain + offset).astype(np.uint16)
    video = VideoFile(encode(tmp_path / name, sixteen_bit, codec, layout, given=given))
    assert np.array_equal(pixels(video), in_colour(levels))


def test_a_deep_tiff_whose_zero_is_white(tmp_path):
    stored = 4000 - 3 * np.concatenate(LEVELS).astype(np.uint16)
    Image.fromarray(stored).save(tmp_path / "0.tif", tiffinfo={262: 0})
    assert np.array_equal(read_frame(tmp_path / "0.tif", (32, 64))[..., 0], np.concatenate(LEVELS))


def test_hot_pixels_and_gaps_do_not_set_the_range(tmp_path):
    images = (LEVELS + 1000).astype(np.float32)
    images[:, 8, 8], images[:, 4, 12], images[:, 12, 20] = 65535, np.nan, np.inf
    expected = LEVELS.copy()
    expected[:, 8, 8], expected[:, 4, 12], expected[:, 12, 20] = 255, 0, 255
    assert np.array_equal(pixels(save(tmp_path, images)), in_colour(expected))


def test_long_footage_is_only_sampled_and_clipping_is_told(tmp_path, monkeypatch, caplog):
    images = (LEVELS.repeat(75, 0) + 500).astype(np.uint16)
    images[1] += 1000  # a flash between the samples
    folder = save(tmp_path / "frames", images)
    video = VideoFile(encode(tmp_path / "a.mkv", images, "ffv1", "gray16le", given="gray16le"))
    for footage, module, name in ((folder, frames, "decode_image"), (video, files, "pixels_of")):
        calls, decode = [], getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, c=calls, d=decode: c.append(1) or d(*a))
        found = pixels(footage)
        assert np.array_equal(found[2:, ..., 0], LEVELS.repeat(75, 0)[2:]) and found[1].min() == 255
        assert len(calls) <= len(images) + 32
        assert caplog.text.count(f"{footage.path} go well beyond the range of 500 to 755") == 1


def test_a_data_set_of_some_frames_has_the_range_of_them_all(tmp_path):
    save(tmp_path / "frames/well", (LEVELS * 3 + 220).astype(np.uint16))
    video = {"id": 1, "width": 32, "height": 16, "file_names": ["well/1.tif", "well/2.tif"]}
    track = {"id": 1, "video_id": 1, "category_id": 1, "segmentations": [[[2, 2, 9, 2, 9, 9]]] * 2}
    content = {"videos": [video], "categories": [{"id": 1, "name": "a"}], "annotations": [track]}
    labels = write_json(tmp_path / "labels.json", content)
    dataset = open_dataset(str(labels), str(tmp_path / "frames"))
    for each in (dataset, staged(dataset, tmp_path / "scratch", copy=True)):
        footage = each.footage(dataset.annotations.videos[0])
        assert np.array_equal(pixels(footage), in_colour(LEVELS)[1:3])
    split = {"ann_file": str(labels), "img_prefix": str(tmp_path / "frames")}
    pair = pairs_of(tiny_config(options={"data.train": split})).load(0, 0)[0]
    extremes = {(image.min(), image.max()) for image in (pair.key, pair.reference)}
    assert extremes == {(30, 185), (60, 215)}


@pytest.mark.parametrize(
    ("suffix", "modes"),
    [
        (".png", "1 L LA P RGB RGBA"),
        (".tif", "1 L LA P RGB RGBA CMYK"),
        (".jpg", "L RGB CMYK"),
        (".bmp", "1 L P RGB RGBA"),
        (".webp", "RGB RGBA"),
        (".ppm", "1 L RGB"),
    ],
)
def test_frames_of_8_bits_keep_their_values(tmp_path, suffix, modes):
    noise = np.random.default_rng(0).integers(40, 200, (16, 24, 4), np.uint8)
    for mode in modes.split():
        opaque = mode == "P" and suffix != ".png"  # TIFF and BMP hold no transparent palette.
        image = Image.fromarray(noise[..., :3] if opaque else noise).convert(mode)
        image.save(path := tmp_path / f"{mode}{suffix}")
        assert np.array_equal(read_frame(path, (24, 16)), cv2.imread(str(path))), mode
        assert not has_high_bit_depth(path)
