import pytest
import torch
from torchvision.ops import box_iou

from mmvis.config.rcnn import AssignerConfig, SamplerConfig
from mmvis.model.rcnn.sampling import Assignment, assign, sample
from mmvis.ops.sampling import random_keys
from tests.support import on_each_device


def random_boxes(*shape):
    starts = torch.randint(0, 6, (*shape, 2))  # a coarse grid, so that IoUs tie
    return torch.cat([starts, starts + torch.randint(1, 6, (*shape, 2))], -1).float()


@on_each_device
@pytest.mark.parametrize(("images", "count"), [(8, 60), (1, 600)])
def test_assignment_against_a_plain_loop(device, images, count):
    boxes, truths = random_boxes(images, count), random_boxes(8, 5)
    eligible, present = torch.rand(8, count) < 0.8, torch.rand(8, 5) < 0.6
    present[0] = eligible[1] = False
    problem = (x.to(device) for x in (boxes, eligible, truths, present))
    ours = Assignment(*(x.cpu() for x in assign(*problem, AssignerConfig(0.7, 0.3, 0.3))))
    assert not ours.used[1].any()
    for image in (0, *range(2, 8)):
        rows, objects = eligible[image].nonzero()[:, 0], present[image].nonzero()[:, 0].tolist()
        ious, expected = box_iou(truths[image], boxes[image % images]), {}
        for row in rows.tolist():
            best = max(objects, key=lambda g: ious[g, row], default=None)
            if best is None or ious[best, row] < 0.3:
                expected[row] = "negative"
            elif ious[best, row] >= 0.7:
                expected[row] = best
        for g in objects:
            if (top := ious[g, rows].max()) >= 0.3:
                expected |= dict.fromkeys(rows[ious[g, rows] == top].tolist(), g)
        found = {
            row: "negative" if ours.negative[image, row] else ours.objects[image, row].item()
            for row in ours.used[image].nonzero()[:, 0].tolist()
        }
        assert found == expected


def draw(positives, negatives, images=1, **options):
    kinds = torch.tensor([1] * positives + [0] * 5 + [-1] * negatives).expand(images, -1)
    assignment = Assignment(torch.arange(kinds.shape[1]).expand_as(kinds), kinds > 0, kinds < 0)
    seeds = torch.randint(2**29, (images,))
    return sample(assignment, seeds, SamplerConfig(16, 0.25, **options))


@pytest.mark.parametrize(
    ("available", "options", "drawn"),
    [((10, 50), {}, (4, 12)), ((1, 50), {}, (1, 15)), ((10, 3), {}, (4, 3)), ((0, 0), {}, (0, 0)),
     ((2, 50), {"neg_pos_ub": 3}, (2, 6)), ((0, 50), {"neg_pos_ub": 3}, (0, 3))],
)  # fmt: skip
def test_counts_with_positives_first(available, options, drawn):
    rows, result = draw(*available, **options)
    assert (result.positive.sum(), result.negative.sum()) == drawn
    assert result.positive[0, : drawn[0]].all()
    assert (rows[result.positive] < available[0]).all()
    assert (rows[result.negative] >= available[0] + 5).all()
    assert len(rows.unique()) == rows.numel()
    assert torch.equal(result.objects, rows)


def test_draws_are_uniform_and_neighbours_independent():
    rows, _ = draw(10, 40, images=8000)
    chosen = torch.zeros(8000, 55).scatter_(1, rows, 1)
    assert chosen[:, :10].mean(0) == pytest.approx([0.4] * 10, abs=0.025)
    assert chosen[:, 15:].mean(0) == pytest.approx([0.3] * 40, abs=0.025)
    together = (chosen[:, 15:-1] * chosen[:, 16:]).mean().item()
    assert together == pytest.approx(12 * 11 / (40 * 39), abs=0.004)


@on_each_device
def test_keys_are_distinct_and_the_same_on_every_device(device):
    seeds = [2**29 - 7, 2**29 + 2**27]
    keys = random_keys(torch.tensor(seeds, device=device), 200_000)
    assert [len(row.unique()) for row in keys] == [200_000] * 2
    for seed, row in zip(seeds, keys[:, :300].tolist(), strict=True):
        expected = [(seed + index) % 2**29 for index in range(300)]
        for _ in range(3):
            expected = [(x ^ x >> 15) * 0x2C1B3C6D % 2**29 for x in expected]
        assert row == expected
