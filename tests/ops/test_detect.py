"""The kernels that choose boxes, against the plain forms."""

import pytest
import torch

from mmvis.config.geometry import ORIGINAL, TORCHVISION
from mmvis.config.rcnn import DetectionConfig, NmsConfig, ProposalConfig
from mmvis.model.rcnn.box_head import BoxHead, BoxOutput
from mmvis.model.rcnn.rpn import RPN, Proposals, RpnOutput

pytestmark = pytest.mark.gpu

GPU = "cuda"
SIZES = torch.tensor([[320, 180], [201, 192]])
each_geometry = pytest.mark.parametrize("geometry", [ORIGINAL, TORCHVISION])


def on_gpu(values):
    return [x.to(GPU) if isinstance(x, torch.Tensor) else x for x in values]


def rpn_and_output(geometry):
    rpn = RPN(8, geometry, 8, [8], [0.5, 1.0, 2.0], (0.1, 0.0, -0.1, 0.0), (1.0, 0.9, 0.8, 0.7))
    maps = [torch.empty(1, 1, -(-48 // 2**i), 80 // 2**i) for i in range(5)]
    anchors, cells = rpn.anchors(maps)
    logits = (torch.randperm(2 * len(anchors)).view(2, -1) - 30000) / 1000  # without ties
    deltas = torch.randn(2, len(anchors), 4) * 0.4
    deltas[:, ::11] *= 20
    deltas[:, ::17, 2] = torch.nan
    return rpn, RpnOutput(logits, deltas, anchors, cells, [3 * x.numel() for x in maps])


@each_geometry
@pytest.mark.parametrize(
    "numbers",
    [
        (200, 200, 200, 0.7, 0),
        (1024, 1000, 1000, 0.7, 0),
        (300, 9, 100, 0.3, 20),
        (1, 1, 7, 0.5, 0),
    ],
)
def test_proposals(geometry, numbers):
    keys = ("nms_pre", "nms_post", "max_num", "nms_thr", "min_bbox_size")
    config = ProposalConfig(**dict(zip(keys, numbers, strict=True)))
    rpn, output = rpn_and_output(geometry)
    plain = rpn.propose_plainly(output, SIZES, config)
    ours = rpn.to(GPU).propose(RpnOutput(*on_gpu(output)), SIZES.to(GPU), config)
    assert plain.valid.any() and torch.equal(ours.valid.cpu(), plain.valid)
    torch.testing.assert_close(ours.boxes.cpu(), plain.boxes, atol=1e-2, rtol=0)


def test_the_first_of_tied_anchors_wins():
    config = ProposalConfig(nms_pre=50, nms_post=50, max_num=120, nms_thr=0.7)
    rpn, output = rpn_and_output(TORCHVISION)
    falling = -torch.arange(len(output.anchors)).float().expand(2, -1)
    plain = rpn.propose_plainly(output._replace(logits=falling), SIZES, config)
    tied = RpnOutput(*on_gpu(output._replace(logits=torch.ones_like(falling))))
    ours = rpn.to(GPU).propose(tied, SIZES.to(GPU), config)
    torch.testing.assert_close(ours.boxes.cpu(), plain.boxes, atol=1e-2, rtol=0)


@each_geometry
@pytest.mark.parametrize(
    ("rois", "classes", "least", "most"),
    [(200, 7, 0.05, 10), (200, 7, 0.9, 100), (1000, 2, 0.0, 100), (3, 1, 0.1, 10), (9, 3, 1.0, 5)],
)
def test_objects(geometry, rois, classes, least, most):
    head = BoxHead(8, 1, classes, geometry, 1, 8)
    config = DetectionConfig(
        score_thr=least, nms=NmsConfig(iou_thr=0.5), max_per_img=most, mask_thr_binary=0.5
    )
    starts = torch.rand(2, rois, 2) * 250
    boxes = torch.cat([starts, starts + torch.rand(2, rois, 2) * 120], 2)
    proposals = Proposals(boxes, torch.rand(2, rois) < 0.9)
    deltas = torch.randn(2, rois, classes, 4).bfloat16()
    output = BoxOutput(2 * torch.randn(2, rois, classes + 1), deltas)
    frames = (SIZES, torch.tensor([[0.5, 0.5], [1.3, 1.2]]))

    plain = head.detect_plainly(output, proposals, *frames, config)
    given = (BoxOutput(*on_gpu(output)), Proposals(*on_gpu(proposals)), *on_gpu(frames))
    ours = head.to(GPU).detect(*given, config)
    taken, expected = ours.scores.cpu() > 0, plain.scores > 0
    assert taken.shape == expected.shape and torch.equal(taken.sum(1), expected.sum(1))
    for found, wanted in zip(ours, plain, strict=True):
        torch.testing.assert_close(found.cpu()[taken], wanted[expected], atol=1e-4, rtol=1e-5)
        assert not found.cpu()[~taken].any()
