from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d

from mmvis import load_config
from mmvis.checkpoint.start import start_model
from mmvis.config.geometry import MMDETECTION, ORIGINAL, PRESETS
from mmvis.data.batch import collate
from mmvis.masks import rle
from mmvis.model.layers import fused
from mmvis.model.rcnn.anchors import Anchors
from mmvis.model.rcnn.box_head import BoxOutput
from mmvis.model.rcnn.rois import Rois
from mmvis.model.rcnn.rpn import Proposals
from mmvis.model.rcnn.sampling import Assignment
from tests.support import DEFAULT, compute_on, first_batch, on_each_device, pairs_of, tiny_config


def tiny_model(options=None):
    return start_model(tiny_config(options=options), "abc", None)


def total(terms):
    return sum(term for name, term in terms.items() if name.startswith("loss"))


def test_anchor_shapes():
    head = load_config(DEFAULT).model.rpn_head
    original = Anchors(head.anchor_scales, head.anchor_ratios, ORIGINAL).shapes - torch.tensor(
        [0, 0, 1, 1]
    )
    assert original[0].tolist() == [[-21, -9, 24, 12], [-14, -14, 17, 17], [-9, -21, 12, 24]]
    assert original[4, 0].tolist() == [-330, -149, 393, 212]
    half = 16 * 2**0.5
    assert Anchors(head.anchor_scales, head.anchor_ratios, MMDETECTION).shapes[
        0, 0
    ] == pytest.approx([-half, -half / 2, half, half / 2])


@pytest.mark.parametrize("geometry", PRESETS)
@pytest.mark.parametrize("objects", ["usual", "none", "one pixel wide"])
def test_every_parameter_gets_a_finite_gradient(shapes, geometry, objects):
    model, batch = tiny_model({"model.geometry": geometry}), first_batch(tiny_config(shapes))
    if objects == "none":
        batch.labels.fill_(-1)
        batch.has_reference.fill_(False)
        batch.matches.zero_()
    elif objects == "one pixel wide":
        batch.boxes[..., 2] = batch.boxes[..., 0] + 1
    terms = model.losses(batch)
    total(terms).backward()
    assert all(term.isfinite() for term in terms.values())
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert (terms["loss_mask"] == 0) == (objects == "none")


def test_padding_changes_no_loss(shapes):
    model = tiny_model()
    batch = first_batch(tiny_config(shapes, {"data.train.img_scale": (100, 100)}))
    before = model.losses(batch)
    batch.images[:, 100:] = 255
    batch.images[:, :, 100:] = 7
    batch.boxes[batch.labels < 0] = torch.tensor([5.0, 5, 40, 40])
    batch.reference_boxes[~batch.has_reference] = torch.tensor([5.0, 5, 40, 40])
    torch.testing.assert_close(model.losses(batch), before)


def test_large_objects_train_p5_and_the_reference_frame_gets_a_gradient(shapes):
    model = tiny_model({"model.bbox_roi_extractor.finest_scale": 2})
    pyramid = []
    model.fpn.register_forward_hook(lambda _, __, output: pyramid.extend(output))
    loss = model.losses(first_batch(tiny_config(shapes)))["loss_match"]
    (gradient,) = torch.autograd.grad(loss, pyramid[3])
    assert gradient.flatten(1).any(1).all()


@on_each_device
def test_the_rpn_at_chosen_cells_equals_plain_convolutions(device):
    rpn = tiny_model().rpn.to(device, torch.float64)
    sizes = [(24, 40), (12, 20), (6, 10), (3, 5)]
    pyramid = [torch.randn(2, 32, *size, device=device).double().requires_grad_() for size in sizes]
    logits, deltas = [], []
    for level in [*pyramid, pyramid[-1][..., ::2, ::2]]:
        hidden = conv2d(level, rpn.conv.weight, rpn.conv.bias, padding=1).relu()
        logits.append(rpn.classifier(hidden).permute(0, 2, 3, 1).flatten(1))
        deltas.append(rpn.regressor(hidden).permute(0, 2, 3, 1).reshape(2, -1, 4))
    plain = (torch.cat(logits, 1).float(), torch.cat(deltas, 1).float())

    dense = rpn(pyramid)
    sparse = rpn.predict_at(pyramid, dense.cells[::3].expand(2, -1, 3))  # every cell, borders too
    torch.testing.assert_close(dense[:2], plain)
    torch.testing.assert_close(sparse, plain)
    inputs, weights = [*pyramid, *rpn.parameters()], [torch.randn_like(x) for x in plain]
    torch.testing.assert_close(*(torch.autograd.grad(x, inputs, weights) for x in (sparse, plain)))


def test_a_baked_model_detects_the_same_and_leaves_its_source(shapes):
    model, batch = tiny_model({"test_cfg.rcnn.score_thr": 0.1}), first_batch(tiny_config(shapes))
    for name, tensor in model.backbone.state_dict().items():
        if ".norm." in name:
            tensor.uniform_(0.5, 1)
    inputs = (batch.images[:4], batch.sizes, torch.ones(4, 2))
    found = fused(model, compute_on("cpu")).detect(*inputs)
    assert found.scores.any()
    torch.testing.assert_close(found, model.detect(*inputs))
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_frozen_stages():
    model = tiny_model({"model.backbone.frozen_stages": 1})
    frozen = {name for name, p in model.named_parameters() if not p.requires_grad}
    prefixes = ("backbone.stem.", "backbone.stages.0.")
    assert frozen == {name for name, _ in model.named_parameters() if name.startswith(prefixes)}


def test_mask_targets_of_resized_and_mirrored_frames_against_opencv(shapes):
    pairs = pairs_of(tiny_config(shapes, {"data.train.img_scale": (183, 183)})).load(0, 1)
    assert {pair.view.mirrored for pair in pairs} == {False, True}
    batch = collate(pairs, 32)
    boxes = (batch.boxes[:, :2] + torch.randn(4, 2, 4) * 4).clamp(0, 183)
    objects = torch.arange(2).expand(4, 2)
    rois = Rois(boxes, Assignment(objects, objects >= 0, objects < 0))
    targets = tiny_model().mask_head.targets(rois, batch, 28)
    for image, pair in enumerate(pairs):
        for row in range(2):
            mask = rle.to_bitmap(pair.masks[row], 128, 128).astype(np.float32)
            mask = cv2.resize(mask, (183, 183), interpolation=cv2.INTER_NEAREST)
            x1, y1, x2, y2 = boxes[image, row].int().tolist()
            soft = cv2.resize(
                (mask[:, ::-1] if pair.view.mirrored else mask)[y1:y2, x1:x2], (28, 28)
            )
            decided = np.abs(soft - 0.5) > 1e-3
            assert np.array_equal(targets[image, row].numpy()[decided], soft[decided] > 0.5)


@pytest.mark.parametrize(
    ("most", "expected"), [(10, [(0, 0.6), (2, 0.9), (2, 0.7)]), (2, [(2, 0.9), (2, 0.7)])]
)
def test_detections_are_in_class_order_unless_some_were_cut(most, expected):
    model = tiny_model({"test_cfg.rcnn.max_per_img": most})
    boxes = torch.tensor(
        [[[0.0, 0, 20, 20], [50, 50, 70, 70], [1, 1, 21, 21], [0, 0, 20, 20], [0, 50, 9, 60]]]
    )
    scores = torch.tensor(
        [[0, 0, 0.9, 0.1], [0, 0, 0.7, 0.3], [0, 0, 0.8, 0.2], [0.6, 0, 0, 0.4], [1, 0, 0, 0]]
    )
    proposals = Proposals(boxes, torch.tensor([[True] * 4 + [False]]))
    output = BoxOutput(scores.log()[None], torch.zeros(1, 5, 3, 4))
    sizes, scales = torch.tensor([[99, 99]]), torch.ones(1, 2)
    found = model.box_head.detect(output, proposals, sizes, scales, model.test_cfg.rcnn)
    kept = zip(found.labels[0].tolist(), found.scores[0].tolist(), strict=True)
    assert [(label, round(score, 3)) for label, score in kept if score] == expected
    chosen = found.class_scores.gather(2, found.labels[..., None])[..., 0]
    assert torch.equal(chosen.where(found.scores > 0, 0), found.scores)


@pytest.mark.parametrize("whole_batch", [False, True])
def test_the_match_loss_against_a_plain_loop(whole_batch):
    embeddings, references = torch.randn(3, 4, 5), torch.randn(3, 2, 5)
    present = torch.tensor([[True, True], [True, False], [True, True]])
    matches, videos = torch.tensor([[2, 0], [1, 0], [1, 2]]), torch.tensor([7, 7, 3])
    objects, positive = torch.randint(2, (3, 4)), torch.arange(4) < torch.tensor([[1], [4], [3]])
    batch = SimpleNamespace(matches=matches, videos=videos, has_reference=present)
    rois = Rois(None, Assignment(objects, positive, ~positive))
    ours = tiny_model().track_head.losses(embeddings, references, rois, batch, whole_batch)

    losses = []
    for b in range(3):
        others = [o for o in range(3) if whole_batch and videos[o] != videos[b]]
        choices = torch.cat([torch.zeros(1, 5), *(references[o][present[o]] for o in (b, *others))])
        targets = matches[b][objects[b]][positive[b]]
        losses.append(
            torch.nn.functional.cross_entropy(embeddings[b][positive[b]] @ choices.T, targets)
        )
    assert ours["loss_match"].item() == pytest.approx(torch.stack(losses).mean().item())
