import pytest
import torch
import torchvision

from mmvis.ops.nms import nms
from tests.support import on_each_device

pytestmark = on_each_device


def random_boxes(*shape):
    starts = torch.rand(*shape, 2) * 120 - 20
    return torch.cat([starts, starts + torch.rand(*shape, 2) * 60], -1)


@pytest.mark.parametrize("count", [1, 31, 32, 33, 200, 1500])
@pytest.mark.parametrize("threshold", [0.0, 0.5, 0.7])
def test_against_torchvision(device, count, threshold):
    boxes, candidates = random_boxes(2, 3, count), torch.rand(2, 3, count) < 0.8
    boxes[:, :, ::7, 2] = boxes[:, :, ::7, 0]  # empty boxes
    candidates[1, 1] = False
    keep = nms(boxes.to(device), candidates.to(device), threshold).cpu()

    groups = torch.arange(6).view(2, 3, 1).expand_as(candidates)[candidates]
    scores = -torch.arange(len(groups)).double()
    rows = torchvision.ops.batched_nms(boxes[candidates].double(), scores, groups, threshold)
    assert keep[candidates].nonzero()[:, 0].tolist() == sorted(rows.tolist())
    assert not keep[~candidates].any()


def test_against_a_plain_loop_in_float64(device):
    boxes = random_boxes(150)
    ious, survivors = torchvision.ops.box_iou(boxes.double(), boxes.double()), []
    for row in range(len(boxes)):
        if all(ious[row, better] <= 0.3 for better in survivors):
            survivors.append(row)
    keep = nms(boxes.to(device), torch.ones(150, dtype=torch.bool, device=device), 0.3)
    assert keep.nonzero()[:, 0].tolist() == survivors


@pytest.mark.parametrize("threshold", [0.01, 0.7])
def test_stopping_at_enough_keeps_the_first_survivors(device, threshold):
    boxes, candidates = random_boxes(4, 200).to(device), (torch.rand(4, 200) < 0.8).to(device)
    some, every = (nms(boxes, candidates, threshold, enough) for enough in (10, None))
    assert torch.equal(some & (some.cumsum(1) <= 10), every & (every.cumsum(1) <= 10))


def test_an_iou_at_the_threshold_survives(device):
    boxes = torch.tensor([[0, 0, 4, 4], [0, 0, 4, 2], [0, 0, 4, 3]], device=device)
    assert nms(boxes, boxes[:, 0] == 0, 0.5).tolist() == [True, True, False]


@pytest.mark.parametrize("shape", [(0, 5), (3, 0)])
def test_no_boxes(device, shape):
    candidates = torch.ones(shape, dtype=torch.bool, device=device)
    assert nms(random_boxes(*shape).to(device), candidates, 0.5).shape == shape
