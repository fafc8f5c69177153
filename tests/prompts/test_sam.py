"""The oracle is transformers' own way to run the model, which takes objects one by one."""

import copy
import gc
import json
import sys

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmvis.base.errors import MmvisError
from mmvis.ops.device import Compute
from mmvis.prompts import load_model
from mmvis.prompts.protocol import Hint, Step

transformers = pytest.importorskip("transformers")

from mmvis.prompts import propagation  # noqa: E402
from mmvis.prompts.sam import Sam  # noqa: E402

SIDE = 64
CPU = Compute(torch.device("cpu"), torch.float32)


@pytest.fixture(scope="module")
def tiny():
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": [8, 16, 32, 64],
        "blocks_per_stage": [1, 1, 1, 1],
        "window_size_per_stage": [4, 2, 2, 2],
        "global_attention_blocks": [],
        "image_size": [SIDE, SIDE],
    }
    config = transformers.Sam2VideoConfig(
        vision_config={
            "backbone_config": backbone,
            "backbone_channel_list": [64, 32, 16, 8],
            "backbone_feature_sizes": [[SIDE // stride] * 2 for stride in (4, 8, 16)],
            "fpn_hidden_size": 128,
        },
        prompt_encoder_config={"hidden_size": 128, "image_size": SIDE},
        mask_decoder_config=transformers.Sam2VideoMaskDecoderConfig(hidden_size=128, mlp_dim=32),
        image_size=SIDE,
        memory_attention_hidden_size=128,
        memory_attention_num_layers=1,
        memory_attention_feed_forward_hidden_size=32,
        memory_attention_rope_feat_sizes=[SIDE // 16] * 2,
        memory_encoder_hidden_size=128,
        mask_downsampler_embed_dim=128,
        memory_fuser_embed_dim=128,
        memory_fuser_intermediate_dim=32,
    )
    torch.manual_seed(0)
    model = transformers.Sam2VideoModel(config).eval().requires_grad_(False)
    for name, weight in model.named_parameters():  # Large enough for each part to matter.
        if weight.ndim > 1:
            weight.normal_(
                std=1 if weight.ndim > 2 and "." not in name else weight[0].numel() ** -0.5
            )
    model.mask_decoder.pred_obj_score_head.proj_out.bias.fill_(5)
    return model


@pytest.fixture
def batched(monkeypatch):
    monkeypatch.setattr(propagation, "CPU_BATCH", 2)


def frames(count, height=SIDE, width=SIDE):
    return np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8)


def square(x, y, side=20):
    mask = np.zeros((SIDE, SIDE), bool)
    mask[y : y + side, x : x + side] = True
    return mask


def pixels(frame):
    processor = transformers.Sam2ImageProcessor(size={"height": SIDE, "width": SIDE})
    return processor(images=frame[..., ::-1].copy(), return_tensors="pt").pixel_values


def agreement(ours, theirs):
    return (ours == np.asarray(theirs)).mean()


def test_clicks_boxes_and_earlier_masks_give_the_librarys_masks(tiny, batched, tmp_path):
    tiny.save_pretrained(tmp_path)
    ours, theirs = load_model(str(tmp_path)), transformers.Sam2Model.from_pretrained(tmp_path)
    if not ours.slow:
        ours = Sam(copy.deepcopy(tiny), CPU)
    [frame] = frames(1)
    hints = [
        Hint(on=((10, 20),)),
        Hint((5, 8, 40, 50)),
        Hint(on=((50, 9),)),
        Hint(on=((10, 20),), off=((30, 30),)),
        Hint((5, 8, 40, 50), ((10, 20),), ((30, 30), (1, 2))),
        Hint(on=((10, 20),), mask=square(8, 12)),
    ]
    for hint, answer in zip(hints, ours.segment(ours.encode(frame), hints), strict=True):
        asked = {"input_boxes": torch.tensor([[hint.box]]).float()} if hint.box else {}
        if hint.on:
            asked["input_points"] = torch.tensor([[hint.on + hint.off]]).float()
            asked["input_labels"] = torch.tensor([[[1] * len(hint.on) + [0] * len(hint.off)]])
        if hint.mask is not None:
            asked["input_masks"] = torch.tensor(hint.mask)[None, None] * 20.0 - 10
        with torch.no_grad():
            found = theirs(
                pixels(frame), **asked, multimask_output=hint is hints[0] or hint is hints[2]
            )
        confidence, best = found.iou_scores.flatten().max(0)
        logits = F.interpolate(found.pred_masks[0], (SIDE, SIDE), mode="bilinear")[0, best]
        assert 0 < answer.mask.mean() < 1 and agreement(answer.mask, logits > 0) > 0.999
        assert answer.confidence == pytest.approx(confidence.item(), abs=1e-4)


def test_places_are_in_the_frames_own_pixels(tiny):
    """A frame of one colour is the same when stretched, so only the prompts' scale can differ."""
    model, colour = Sam(tiny, CPU), np.uint8([30, 90, 200])
    [plain] = model.segment(model.encode(np.tile(colour, (64, 64, 1))), [Hint((5, 8, 40, 50))])
    [wide] = model.segment(model.encode(np.tile(colour, (192, 320, 1))), [Hint((25, 24, 200, 150))])
    assert wide.confidence == pytest.approx(plain.confidence, abs=1e-5)
    assert agreement(wide.mask[1::3, 2::5], plain.mask) > 0.999


@pytest.mark.parametrize("presence", [5, -5])
def test_propagation_gives_the_librarys_logits(tiny, batched, monkeypatch, presence):
    """For longer than the memory reaches, and with an object that joins later."""
    tiny, video = copy.deepcopy(tiny), frames(20)
    tiny.mask_decoder.pred_obj_score_head.proj_out.bias.fill_(presence)
    starts = {7: (0, square(4, 4)), 2: (0, square(30, 30)), 5: (2, square(30, 4))}
    offered = []
    hook = tiny.mask_decoder.register_forward_hook(lambda *call: offered.append(call[2][0][:, 0]))
    expected = {}
    for key, (start, mask) in starts.items():
        session = transformers.Sam2VideoInferenceSession(dtype=torch.float32)
        session.add_mask_inputs(session.obj_id_to_idx(key), start, torch.tensor(mask)[None, None])
        session.obj_with_new_inputs = [key]
        for at in range(start, len(video)):
            found = tiny(session, frame=pixels(video[at])[0], frame_idx=at)
            expected[at, key] = found.pred_masks, offered[-1]

    steps = [
        Step(frame, {key: mask for key, (start, mask) in starts.items() if start == at})
        for at, frame in enumerate(video)
    ]
    offered.clear()
    for at, answers in enumerate(Sam(tiny, CPU).propagate(steps)):
        assert answers.keys() == {key for key, (start, _) in starts.items() if start <= at}
        assert sum(answer.mask.astype(int) for answer in answers.values()).max() <= 1
        if at > 2:
            chosen, three = (torch.cat([expected[at, k][n] for k in starts]) for n in (0, 1))
            torch.testing.assert_close(torch.cat(offered), three, atol=0.002, rtol=0)
            claims = F.interpolate(chosen, (SIDE, SIDE), mode="bilinear")[:, 0]
            claims = torch.cat([claims, torch.zeros(1, SIDE, SIDE)])  # the background's
            masks = np.array([answers[key].mask for key in starts])
            won = torch.tensor(np.array([*masks, ~masks.any(0)]))
            torch.testing.assert_close((claims * won).sum(0), claims.amax(0), atol=0.004, rtol=0)
            assert any(answer.mask.any() for answer in answers.values()) == (presence > 0)
        offered.clear()
    hook.remove()


def test_anchors_are_their_own_answers_and_objects_come_and_go(tiny):
    nothing, first = square(0, 0, 0), square(4, 4)
    anchors = [{}, {1: nothing}, {2: first}, {1: square(30, 30, 30)}, {2: nothing}, {1: None}, {}]
    propagated = [*Sam(tiny, CPU).propagate(map(Step, frames(7), anchors))]
    assert [sorted(answers) for answers in propagated] == [[], [1], *[[1, 2]] * 3, [2], [2]]
    assert not propagated[2][1].mask.any() and not propagated[4][2].mask.any()
    assert np.array_equal(propagated[2][2].mask, first) and propagated[6][2].mask.any()
    assert not (propagated[3][1].mask & propagated[3][2].mask).any()


def test_propagation_holds_no_more_as_it_goes_on_and_leaves_the_thread_as_it_was(tiny):
    def tensors():
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    anchors = ({0: square(4, 4), **({} if at else {1: square(30, 30)})} for at in range(30))
    counts = []
    for at, _ in enumerate(Sam(tiny, CPU).propagate(map(Step, frames(30), anchors))):
        assert torch.is_grad_enabled()
        counts += [tensors()] if at in (17, 29) else []
    assert counts[1] <= counts[0]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_half_precision_gives_nearly_the_same(tiny, batched, device):
    video, found = frames(3, 48, 80), []
    for compute in (CPU, Compute(torch.device(device), torch.bfloat16)):
        model, masks = Sam(copy.deepcopy(tiny), compute), np.zeros((2, 48, 80), bool)
        masks[0, :20, :20] = masks[1, 25:, 40:] = True
        answers = model.segment(model.encode(video[0]), [Hint((5, 8, 40, 40), mask=masks[0])])
        *_, last = model.propagate(map(Step, video, [dict(enumerate(masks)), {}, {}]))
        # Random weights give both objects much the same logits, so who wins a pixel is chance.
        found.append(np.array([answers[0].mask, last[0].mask | last[1].mask]))
    assert agreement(*found) > 0.97


def test_what_is_not_sam_is_refused(tiny, tmp_path, monkeypatch):
    with pytest.raises(MmvisError, match="has no config.json. Give a folder"):
        load_model(str(tmp_path))
    tiny.save_pretrained(tmp_path)
    (weights := tmp_path / "model.safetensors").write_bytes(weights.read_bytes()[:999])
    with pytest.raises(MmvisError, match="Cannot read SAM 2.1 from"):
        load_model(str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "dinov2"}))
    with pytest.raises(MmvisError, match="it is another model"):
        load_model(str(tmp_path))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(MmvisError, match=r'pip install "mmvis\[label\]"'):
        load_model()


def test_the_real_model_finds_a_disc_and_follows_it():
    try:
        model = load_model()
    except MmvisError as error:
        pytest.skip(f"SAM 2.1 cannot be had: {error}")
    discs = [cv2.circle(np.zeros((240, 320), np.uint8), (x, 100), 30, 1, -1) > 0 for x in (90, 120)]
    video = [
        np.where(disc[..., None], np.uint8([20, 40, 220]), frames(1, 240, 320)[0] // 8)
        for disc in discs
    ]
    [clicked] = model.segment(model.encode(video[0]), [Hint(on=((90, 100),))])
    _, propagated = model.propagate([Step(video[0], {4: clicked.mask}), Step(video[1])])
    for (mask, confidence, _), disc in zip((clicked, propagated[4]), discs, strict=True):
        assert (mask & disc).sum() / (mask | disc).sum() > 0.9 and confidence > 0.8
