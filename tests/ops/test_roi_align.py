import math

import pytest
import torch
import torchvision

from mmvis.ops.roi_align import locate, roi_align
from mmvis.ops.roi_kernels import split_pyramid
from tests.support import TOLERANCES, on_each_device, relative_error

pytestmark = on_each_device

SIZES = [(24, 40), (12, 20), (6, 10), (3, 5)]


def problem(channels=16, rois=40):
    maps = [torch.randn(2, channels, *size, dtype=torch.float64) for size in SIZES]
    levels = torch.randint(-1, 4, (2, rois))
    extent = torch.tensor([size[::-1] for size in SIZES])[levels]
    starts = (torch.rand(2, rois, 2) * 1.4 - 0.3) * extent  # some out of the frame
    boxes = torch.cat([starts, starts + torch.rand(2, rois, 2) ** 2 * extent], -1)
    boxes[:, ::9, 2:] = boxes[:, ::9, :2]  # empty
    boxes[:, 1::13] += 500  # far away
    return maps, boxes, levels


def by_torchvision(maps, boxes, levels, bins, samples):
    pooled = []
    for image in range(len(boxes)):
        for box, level in zip(boxes[image].double(), levels[image].tolist(), strict=True):
            features = maps[level][image, None] * (level >= 0)
            pooled.append(
                torchvision.ops.roi_align(features, [box[None] + 0.5], bins, 1, samples, True)
            )
    return torch.cat(pooled)


def by_definition(maps, boxes, levels, bins, samples):
    def weights(start, end, cells):
        count = samples or math.ceil((end - start) / bins)
        at = start + (torch.arange(bins * count).double() + 0.5) * (end - start) / max(
            bins * count, 1
        )
        hats = (1 - (at.clamp(0, cells - 1)[:, None] - torch.arange(cells)).abs()).clamp(min=0)
        inside = (at >= -1) & (at <= cells)
        return (hats * inside[:, None]).view(bins, count, cells).sum(1) / max(count, 1)

    pooled = []
    for image in range(len(boxes)):
        for (x1, y1, x2, y2), level in zip(
            boxes[image].tolist(), levels[image].tolist(), strict=True
        ):
            features = maps[level][image] * (level >= 0)
            _, height, width = features.shape
            pooled.append(weights(y1, y2, height) @ features @ weights(x1, x2, width).T)
    return torch.stack(pooled)


@pytest.mark.parametrize("oracle", [by_torchvision, by_definition])
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("channels", "bins", "samples"), [(16, 7, 2), (264, 14, 2), (8, 7, 0)])
def test_forward_and_backward(device, oracle, dtype, channels, bins, samples):
    maps, boxes, levels = problem(channels)
    ours = [level.to(device, dtype, copy=True).requires_grad_() for level in maps]
    exact = [level.detach().cpu().double().requires_grad_() for level in ours]
    pooled = roi_align(ours, boxes.to(device), levels.to(device), bins, samples)
    expected = oracle(exact, boxes, levels, bins, samples)
    with torch.no_grad():  # A CPU has another way for this.
        inferred = roi_align(ours, boxes.to(device), levels.to(device), bins, samples)
    for result in (pooled, inferred):
        assert result.dtype == dtype
        assert result.is_contiguous(memory_format=torch.channels_last)
        assert relative_error(result, expected) < TOLERANCES[dtype]

    gradient = torch.randn_like(pooled)
    pooled.backward(gradient)
    expected.backward(gradient.cpu().double())
    for level, reference in zip(ours, exact, strict=True):
        assert relative_error(level.grad, reference.grad) < TOLERANCES[dtype]


def test_the_poolings_of_a_split_pyramid_share_its_gradient(device):
    maps = [level.repeat(2, 1, 1, 1) + torch.randn(4, 1, 1, 1) for level in problem()[0]]
    ours = [level.to(device, copy=True).requires_grad_() for level in maps]
    exact = [level.requires_grad_() for level in maps]
    parts = split_pyramid(ours, 2)
    total, expected = parts[1][0].square().sum(), exact[0][2:].square().sum()
    roi_align(parts[0], *(x.to(device) for x in problem()[1:]), 2, 1)  # which nothing uses
    for part, bins, samples in [(0, 7, 2), (1, 3, 1), (0, 14, 2), (0, 2, 0), (0, 5, 1)]:
        _, boxes, levels = problem(rois=5 * bins)
        pooled = roi_align(parts[part], boxes.to(device), levels.to(device), bins, samples)
        own = [level.chunk(2)[part] for level in exact]
        total = total + pooled.square().sum()
        expected = expected + by_definition(own, boxes, levels, bins, samples).square().sum()
    total.backward()
    expected.backward()
    for level, reference in zip(ours, exact, strict=True):
        assert relative_error(level.grad, reference.grad) < TOLERANCES[torch.float64]


@pytest.mark.parametrize("rois", [0, 3])
def test_no_boxes_give_zero_gradients(device, rois):
    maps = [level.float().to(device).requires_grad_() for level in problem()[0]]
    boxes, levels = torch.ones(2, rois, 4, device=device), torch.full((2, rois), -1, device=device)
    pooled = roi_align(maps, boxes, levels, 7, 2)
    assert pooled.shape == (2 * rois, 16, 7, 7)
    pooled.sum().backward()
    assert not pooled.any()
    assert all(level.grad.count_nonzero() == 0 for level in maps)


@pytest.mark.parametrize("samples", [0, 2])
def test_a_non_finite_box_spoils_no_other(device, samples):
    maps, boxes, levels = problem(rois=4)
    maps, levels = (
        [level.float().to(device).requires_grad_() for level in maps],
        levels.clamp(min=0),
    )
    clean = roi_align(maps, boxes.to(device), levels.to(device), 7, samples)
    boxes[0, 0, 0], boxes[0, 1, 3] = torch.nan, torch.inf
    pooled = roi_align(maps, boxes.to(device), levels.to(device), 7, samples)
    pooled.sum().backward()
    assert torch.equal(pooled[2:], clean[2:])
    assert all(level.grad.isfinite().all() for level in maps)
    with torch.no_grad():
        inferred = roi_align(maps, boxes.to(device), levels.to(device), 7, samples)
    torch.testing.assert_close(inferred[2:], clean[2:], atol=1e-4, rtol=0)


def test_locate_against_torchvisions_levels(device):
    starts, valid = 500 * torch.rand(2, 300, 2), torch.rand(2, 300) < 0.9
    boxes = torch.cat([starts, starts + 2 ** (11 * torch.rand(2, 300, 2))], -1)
    boxes[0, :3] = torch.tensor([(0, 0, 0, 0), (0, 0, 112, 112), (8, 8, 456, 456)])
    cells, levels = (x.cpu() for x in locate(boxes.to(device), valid.to(device), 4, 56, 0.5, 1))
    theirs = torchvision.ops.poolers.LevelMapper(2, 5)([boxes.flatten(0, 1)]).view(2, -1)
    assert torch.equal(levels.long(), theirs.where(valid, -1)) and len(levels.unique()) == 5
    expected = boxes / (4 * 2 ** theirs[..., None]) - 0.5
    expected[..., 2:] = expected[..., 2:].maximum(expected[..., :2] + 1)
    torch.testing.assert_close(cells, expected)
