import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmvis import ClipSample, MmvisError, load_config
from mmvis.data.clips import Clips
from mmvis.data.truth import draw_masks
from mmvis.labels.dataset import open_dataset
from mmvis.masks import rle
from tests.support import TINY_QUERIES

CROP = {"ratio": 0.7, "short_sides": [100, 150], "sides": [50, 100]}
VIEWS = {
    "panned": {"least_crop": 0.4, "overhead": True, "clips.shift": 1, "clips.frames": 3},
    "cropped": {"clips.crop": CROP, "img_scale": [(200, 70), (200, 140)]},
    "augmented": {"augmentations": [{"type": "tests.data.test_clips:UpsideDown"}]},
}


class UpsideDown:
    def __init__(self, frames=None):
        self.frames = slice(frames)

    def __call__(self, sample, rng):
        return ClipSample(sample.images[self.frames, ::-1], sample.labels, sample.masks[:, :, ::-1])


def clips_of(root, options):
    options = {f"data.train.{key}": value for key, value in options.items()}
    config = load_config(TINY_QUERIES, {"data_root": root, **options})
    return Clips([open_dataset(*config.data.train.sources[0])], config.data, 0, antialias=True)


@pytest.mark.parametrize("name", VIEWS)
def test_the_true_masks_lie_where_the_view_puts_them(shapes, name):
    sampler = clips_of(shapes, VIEWS[name])
    for index in range(3):
        clips = sampler.load(0, index)
        drawn = draw_masks(sampler.collate(clips))
        for clip, masks in zip(clips, drawn, strict=True):
            full = np.zeros((*masks.shape[:2], 2 * masks.shape[2], 2 * masks.shape[3]))
            for time, view in enumerate(clip.views):
                for row, mask in clip.masks[time].items():
                    white = 255 * rle.to_bitmap(mask, 128, 128).astype(np.uint8, order="C")
                    full[time, row, : view.size[1], : view.size[0]] = view.pixels(white) / 255
            expected = F.avg_pool2d(torch.from_numpy(full), 2)
            assert (masks - expected).abs().max() < 0.9
        assert drawn.sum() > 300


def test_an_augmentation_changes_frames_and_masks(shapes):
    plain, turned = (clips_of(shapes, x).load(0, 0)[0] for x in ({}, VIEWS["augmented"]))
    assert np.array_equal(turned.frames[1], plain.frames[1][::-1])
    mask = rle.to_bitmap(plain.masks[0][0], 128, 128)[::-1, :: -1 if plain.views[0].mirrored else 1]
    assert np.array_equal(rle.to_bitmap(turned.masks[0][0], 128, 128), mask)
    wrong = [{"type": "tests.data.test_clips:UpsideDown", "frames": 1}]
    with pytest.raises(MmvisError, match=r"must return a ClipSample whose images are \[2, H"):
        clips_of(shapes, {"augmentations": wrong}).load(0, 0)


@pytest.mark.parametrize(("frames", "max_gap"), [(1, 1), (5, 1), (3, 3), (11, 2)])
def test_frames_come_in_order_and_around_their_key(shapes, frames, max_gap):
    sampler = clips_of(shapes, {"clips.frames": frames, "clips.max_gap": max_gap})
    rng, drawn = np.random.default_rng(0), set()
    for source, key in sampler.keys * 3:
        numbers = [int(path.stem) for path, *_ in sampler.draft(source, key, False, rng).frames]
        gaps = np.diff(numbers)
        assert len(numbers) == frames and numbers[0] <= key <= numbers[-1]
        assert all((gaps >= (frames <= 8)) & (gaps <= max_gap))
        drawn |= {*numbers}
    assert drawn == set(range(8))
