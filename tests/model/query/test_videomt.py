import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import mmvis
from mmvis.inference.predictor import Memory, Predictor
from mmvis.masks import rle
from mmvis.model.layers import fused
from tests.model.query.oracle import MEAN, new_oracle, opened, run_oracle
from tests.support import compute_on, on_each_device, read_json, relative_error

SIZES = {"tiny": (64, 3, 2), "small": (384, 12, 3), "base": (768, 12, 3), "large": (1024, 24, 4)}


def noise(*shape):
    """Smooth, so that masks have large parts."""
    count, (height, width) = np.prod(shape[:-2]), shape[-2:]
    pixels = F.interpolate(torch.rand(count, 3, 4, 4), (height, width), mode="bilinear")
    return (255 * pixels).byte().permute(0, 2, 3, 1).reshape(*shape, 3)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(0)
    oracle, folder = new_oracle(), tmp_path_factory.mktemp("oracle")
    oracle.save_pretrained(folder)
    return oracle, folder / "model.safetensors"


@pytest.mark.parametrize("size", SIZES)
def test_every_frame_agrees_with_transformers(size, tmp_path):
    oracle = new_oracle(*SIZES[size], queries=200, side=640)
    oracle.save_pretrained(tmp_path)
    model, _ = opened(tmp_path / "model.safetensors")
    (tmp_path / "model.safetensors").unlink()
    assert model.classes == ["cat", "dog", "eel"]
    clips = noise(2 if size == "tiny" else 1, 3, 64, 96)
    expected = run_oracle(oracle, clips)
    for network in (model, fused(model, compute_on("cpu")))[: 2 if size == "tiny" else 1]:
        (found,), _ = network(clips, torch.tensor([[96, 64]] * len(clips)))
        for ours, theirs in zip((found.logits, found.masks()), expected, strict=True):
            assert theirs.std() > 0.1
            assert (ours.view_as(theirs) - theirs).abs().max() < 1e-4


@on_each_device
def test_streams_and_shared_batches_give_what_whole_clips_give(saved, device):
    oracle, path = saved
    model, config = opened(path, {"data.test.img_scale": (96, 64), "data.frames_per_gpu": 4})
    videos = noise(2, 5, 64, 96)
    expected = run_oracle(oracle, videos)[0].softmax(3)[..., :-1].flatten(0, 1).numpy()
    predictor = Predictor(model, config.data.test, config.data, compute_on(device))

    frames = videos.flatten(0, 1).numpy()  # The second video starts within the second batch.
    batches = [predictor.prepare(frames[at : at + 4], (96, 64), 4, [5 - at]) for at in (0, 4, 8)]
    shared = list(predictor.detect(batches))
    memories, streamed = [Memory(), Memory()], {}
    for row in np.arange(10).reshape(2, 5).T.ravel():  # Two streams take turns.
        batch = predictor.prepare([frames[row]], (96, 64), rows=1)
        (((streamed[row],), memories[row // 5]),) = predictor.detect_batches(
            [batch], memories[row // 5]
        )
    for row, scores in enumerate(expected):
        for found in (shared[row], streamed[row]):
            assert len(found.slots) == 12
            assert np.abs(found.class_scores - scores[found.slots]).max() < 1e-4


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_near(saved, dtype):
    model, _ = opened(saved[1])
    clips, sizes = noise(1, 3, 64, 96), torch.tensor([[96, 64]])
    (exact,), _ = model(clips, sizes)
    with torch.no_grad(), compute_on("cuda", dtype).autocast():
        (found,), _ = fused(model, compute_on("cuda", dtype))(clips.cuda(), sizes.cuda())
        assert relative_error(found.masks(), exact.masks()) < 8 * torch.finfo(dtype).eps


def test_results_are_those_of_the_published_procedure(saved, shapes, tmp_path, mmvis):
    """Pillow's resizing, padding, the mean of logits, the ten best pairs, masks in two steps."""
    oracle, names = saved[0], [x["name"] for x in read_json(shapes / "valid.json")["categories"]]
    oracle.config.id2label = dict(enumerate(names))
    oracle.save_pretrained(tmp_path)
    options = [
        *(f"data.test.ann_file={shapes}/valid.json", f"data.test.img_prefix={shapes}/valid"),
        *("data.test.img_scale=(200,80)", "model.queries=12", "model.query_blocks=2"),
        *("model.backbone={'width':64,'depth':3,'grid':4}", "precision=fp32"),
    ]
    arguments = (tmp_path / "model.safetensors", "--out", tmp_path / "r.json", "--cfg-options")
    assert mmvis("test", "videomt_small_youtubevis2019", *arguments, *options)[0] == 0

    video = read_json(shapes / "valid.json")["videos"][1]
    results = [x for x in read_json(tmp_path / "r.json") if x["video_id"] == video["id"]]
    clip = MEAN.flip(0).expand(len(video["file_names"]), 96, 96, 3).clone()
    for canvas, name in zip(clip, video["file_names"], strict=True):
        image = Image.open(shapes / "valid/JPEGImages" / name).resize((80, 80), Image.BILINEAR)
        canvas[:80, :80] = torch.tensor(np.array(image)).flip(2)
    (logits,), (masks,) = run_oracle(oracle, clip[None])
    scores, pairs = logits.mean(0).softmax(1)[:, :-1].flatten().topk(10)
    masks = F.interpolate(masks, (96, 96), mode="bilinear")[..., :80, :80]
    masks = F.interpolate(masks, (128, 128), mode="bilinear") > 0
    assert [x["score"] for x in results] == pytest.approx(scores.tolist(), abs=1e-4)
    for result, pair in zip(results, pairs.tolist(), strict=True):
        query, label = divmod(pair, len(names))
        assert result["category_id"] == label + 1
        stored = (rle.decode(x) if x else rle.EMPTY for x in result["segmentations"])
        ours = np.array([rle.to_bitmap(mask, 128, 128) for mask in stored])
        assert (ours != masks[:, query].numpy()).mean() < 0.02  # Ours are stretched in one step.


def test_a_stream_reports_boxes_that_hold_its_masks(saved):
    options = {"data.test.img_scale": (96, 64), "test_cfg.tracker.open_thr": 0}
    stream = mmvis.load_model(saved[1], options=options).stream()
    objects = [x for frame in noise(3, 90, 150).numpy() for x in stream.push(frame).objects]
    assert objects
    for found in objects:
        x, y, width, height = rle.bounding_box(rle.decode(found.rle), 90)
        assert found.box == pytest.approx((x, y, x + width, y + height), abs=3)
