"""Regions to ignore, from the annotation file to the losses."""

from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch

from mmvis import load_config
from mmvis.config.geometry import ORIGINAL
from mmvis.data.crowds import CELL, CROWD, FrameCrowds, ignored_cells
from mmvis.data.views import whole
from mmvis.masks import rle
from mmvis.model.rcnn.sampling import Assignment, outside_crowds
from mmvis.training.mixing import open_training_sets
from mmvis.training.resume import changes_to_result
from mmvis.training.setup import new_sampler
from tests.data.test_pictures import write_pictures
from tests.support import TINY, TINY_QUERIES, edit_json, on_each_device
from tests.training.test_step import new_step

each_family = pytest.mark.parametrize("base", [TINY, TINY_QUERIES], ids=["rcnn", "queries"])
VIEWS = {"least_crop": 0.6, "overhead": True, "img_scale": [(96, 96), (160, 160)]}


class UpsideDown:
    def __call__(self, sample, rng):
        return sample._replace(masks=sample.masks[..., ::-1, :])


def sampler_of(base, root, **options):
    config = load_config(base, {"data_root": root, "data.train": options})
    return config, new_sampler(open_training_sets(config.data.train), config.data, 0, ORIGINAL)


def mark_crowds(file, which=slice(None, None, 2)):
    edit_json(file, lambda data: [x.update(iscrowd=1) for x in data["annotations"][which]])


def batches(sampler, count=3):
    return [sampler.collate(sampler.load(0, index)) for index in range(count)]


@each_family
@pytest.mark.parametrize("kind", ["videos", "pictures", "augmented"])
def test_the_map_lies_where_the_view_puts_the_crowds(own_shapes, tmp_path, base, kind):
    options, file = dict(VIEWS), own_shapes / "train.json"
    if kind == "pictures":
        file = Path(write_pictures(tmp_path, count=8))
        options |= {"ann_file": file, "img_prefix": ""}
    if kind == "augmented":
        options["augmentations"] = [{"type": f"{__name__}:UpsideDown"}]
    mark_crowds(file)
    _, sampler = sampler_of(base, own_shapes, ignore_crowds=True, **options)
    checked = 0
    for index in range(2):
        samples = sampler.load(0, index)
        batch = sampler.collate(samples)
        for sample, cells in zip(samples, batch.ignored.numpy(), strict=True):
            if base == TINY:
                frames = [(dict(enumerate(sample.masks)), sample.view, cells)]
            else:
                frames = zip(sample.masks, sample.views, cells, strict=True)
            for masks, view, found in frames:
                drawn, boxed = np.zeros((2, *found.shape), bool)
                for mask in (mask for row, mask in masks.items() if sample.labels[row] == CROWD):
                    white = 255 * rle.to_bitmap(mask, *sample.frame_size[::-1]).astype(np.uint8)
                    shown = view._replace(tint=None).pixels(np.ascontiguousarray(white))
                    drawn[np.nonzero(shown[2::CELL, 2::CELL] == 255)] = True
                    if shown.any():
                        y, x = np.divide(np.nonzero(shown), CELL).astype(int)
                        boxed[y.min() : y.max() + 1, x.min() : x.max() + 1] = True
                assert (drawn & ~found).sum() <= 0.1 * drawn.sum() + 1
                assert (found & ~boxed).sum() <= 0.5 * boxed.sum()  # Crowds that touch share a box.
                checked += drawn.sum()
    assert checked > 50


def test_each_part_is_widened_to_its_own_box_unless_that_fills_the_frame():
    parts, ring = np.zeros((2, 64, 64), bool)
    parts[:16, :4] = parts[:4, :16] = parts[52:, 56:] = True
    ring[:4] = ring[:, :4] = True
    size = (64, 64)
    frames = [FrameCrowds([rle.from_bitmap(x)], size, whole(size, size)) for x in (parts, ring)]
    parts[:16, :16] = True
    assert np.array_equal(ignored_cells(frames, size), [parts[::4, ::4], ring[::4, ::4]])


@each_family
def test_crowds_change_nothing_else_in_a_batch(own_shapes, base):
    assert not batches(sampler_of(base, own_shapes, ignore_crowds=True)[1], 1)[0].ignored.numel()
    mark_crowds(own_shapes / "train.json", slice(-1, None))  # The objects keep their rows.
    on, off = (sampler_of(base, own_shapes, ignore_crowds=x, **VIEWS)[1] for x in (True, False))
    pairs = [*zip(batches(on), batches(off), strict=True)]
    assert any(ours.ignored.any() for ours, _ in pairs)
    for ours, plain in pairs:
        assert not plain.ignored.numel()
        if base == TINY:
            ours = ours._replace(boxes=ours.boxes * (ours.labels[..., None] >= 0))
        images = {"images": plain.images}  # Their padding is undefined.
        torch.testing.assert_close(ours._replace(**images)[:-1], plain[:-1])


def test_a_run_from_before_the_setting_goes_on():
    config = load_config(TINY_QUERIES)
    stored = msgspec.to_builtins(config)
    stored["data"]["train"]["ignore_crowds"] = False
    assert [*changes_to_result(stored, config)] == ["data.train.ignore_crowds"]
    del stored["data"]["train"]["ignore_crowds"]
    assert not changes_to_result(stored, config)


@on_each_device
def test_a_box_is_no_negative_if_half_of_it_is_ignored(device):
    ignored = torch.rand(2, 4, 6).gt(0.5).repeat_interleave(4, 1).repeat_interleave(4, 2)
    starts, sides = torch.randint(-10, 70, (1, 500, 2)), 2 * torch.randint(20, (1, 500, 2)) + 1
    boxes = torch.cat([starts, starts + sides], 2)  # An odd area has no exact half.
    pixels = ignored.repeat_interleave(CELL, 1).repeat_interleave(CELL, 2)
    inside = [[x[b:d, a:c].sum() for a, b, c, d in boxes[0].clamp(min=0)] for x in pixels]
    positive = torch.rand(2, 500) < 0.2
    given = Assignment(*(x.to(device) for x in (positive.long(), positive, ~positive)))
    found = outside_crowds(given, boxes.float().to(device), ignored.to(device))
    assert torch.equal(found.positive.cpu(), positive)
    assert torch.equal(found.negative.cpu(), ~positive & (2 * torch.tensor(inside) < sides.prod(2)))
    assert 50 < found.negative.sum() < given.negative.sum() - 50


@on_each_device
def test_neither_stage_of_the_rcnn_learns_background_in_a_region(shapes, device):
    config, sampler = sampler_of(TINY, shapes)
    (batch,) = batches(sampler, 1)
    batch = batch._replace(labels=torch.full_like(batch.labels, -1))
    region = torch.ones(len(batch.labels), 32, 32, dtype=torch.bool)
    step = new_step(config, device)
    for _ in range(2):  # On a GPU, the second round replays the graphs.
        plain, spared = (step([x], 0).read() for x in (batch, batch._replace(ignored=region)))
        assert plain["loss_rpn_cls"] > 0.1 and plain["loss_cls"] > 0.1
        assert spared["loss_rpn_cls"] == spared["loss_cls"] == spared["skipped"] == 0


@pytest.mark.gpu
@each_family
def test_graphed_steps_with_crowds_equal_eager_ones(own_shapes, base):
    mark_crowds(own_shapes / "train.json")
    config, sampler = sampler_of(base, own_shapes, ignore_crowds=True)
    graphed, eager = (new_step(config, "cuda", graphs=x) for x in (True, False))
    for index in range(4):
        batch = sampler.collate(sampler.load(0, index), torch.device("cuda", 0))
        assert batch.ignored.any()
        for given in (batch, batch._replace(ignored=batch.ignored[..., :0, :0])):
            assert graphed([given], 0).read() == pytest.approx(eager([given], 0).read(), rel=1e-3)
    assert len(graphed.backward.recordings) == 2
