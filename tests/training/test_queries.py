"""The query model through the commands that the R-CNN uses."""

import csv

import msgspec
import pytest
import torch

from mmvis import MmvisError, load_config, train
from mmvis.checkpoint.start import start_model
from mmvis.config.geometry import VIDEOMT
from mmvis.distributed.world import World
from mmvis.labels.dataset import open_dataset
from mmvis.training.finetune_config import fit_config
from mmvis.training.schedule import learning_rate
from mmvis.training.setup import new_sampler, open_data
from mmvis.training.step import StepSettings, TrainStep
from tests.support import (
    TINY,
    TINY_QUERIES,
    compute_on,
    edit_json,
    metrics,
    read_json,
    run_forked,
    write_json,
)

PUBLISHED = {
    "train_cfg.matching": "first_frame",
    "train_cfg.auxiliary": True,
    "data.train.clips.frames": 3,
    "optimizer.layer_decay": 0.6,
}


def tiny(shapes, options=None):
    return load_config(TINY_QUERIES, {"data_root": shapes, "seed": 0, **(options or {})})


def weights_of(path):
    return torch.load(path, weights_only=True)["state_dict"]


def test_it_learns_and_then_tests_tracks_and_exports(shapes, tmp_path, mmvis):
    config = tiny(shapes, {"work_dir": tmp_path, "lr_config.warmup_iters": 5, "total_epochs": 8})
    checkpoint, losses = train(config), [record["loss_dice"] for record in metrics(tmp_path)]
    assert sum(losses[-6:]) < 0.7 * sum(losses[:6])

    test = ("test", TINY_QUERIES, checkpoint, "--detections", tmp_path / "kept.npz", "--show")
    first, again = (mmvis(*test, "--cfg-options", f"data_root={shapes}") for _ in range(2))
    assert first[:2] == again[:2] and "Average Precision" in first[1]
    assert "Took the detections" in again[2]

    assert mmvis("export", checkpoint, tmp_path / "a.safetensors")[0] == 0
    assert "The original has no" in mmvis("export", checkpoint, tmp_path / "b.pth", "--original")[2]
    assert "Fresh      nothing" in mmvis("inspect", tmp_path / "a.safetensors")[1]
    flags = ("--min-score", 0.1, "--max-objects", 2)
    source, out = shapes / "valid/JPEGImages/0001", tmp_path / "tracks"
    assert mmvis("track", tmp_path / "a.safetensors", source, "--out", out, *flags)[0] == 0
    frames = [row["frame"] for row in csv.DictReader((out / "tracks.csv").read_text().splitlines())]
    assert frames and max(map(frames.count, frames)) <= 2


def test_resuming_and_two_ranks_give_the_same_weights(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    options = PUBLISHED | {"data.imgs_per_gpu": 2, "data.pairs_per_step": 4, "max_steps": 4}
    whole, parts, ranks = (tiny(shapes, options | {"work_dir": tmp_path / x}) for x in "abc")
    expected = weights_of(train(whole))

    def interrupt(record):
        if record["step"] == 2:
            raise KeyboardInterrupt

    parts.checkpoint_config.minutes = 1e-9
    with pytest.raises(KeyboardInterrupt):
        train(parts, callback=interrupt)
    assert list((tmp_path / "b").glob("iter_*"))
    torch.manual_seed(1)
    torch.testing.assert_close(weights_of(train(parts)), expected, rtol=0, atol=0)

    file = write_json(tmp_path / "ranks.json", msgspec.to_builtins(ranks))
    assert run_forked("train", file, ranks=2)
    losses = ([record["loss"] for record in metrics(tmp_path / x)] for x in "ca")
    assert next(losses) == pytest.approx(next(losses), rel=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_step_is_a_graph_that_does_what_eager_calls_do(shapes, dtype):
    config, compute = tiny(shapes, PUBLISHED), compute_on("cuda", dtype)
    datasets, losses = [open_dataset(*config.data.train.sources[0])], []
    for graphs in (False, True):
        model = start_model(config, list("abc"), None)
        sampler = new_sampler(datasets, config.data, 0, model.geometry)
        step = TrainStep(model, StepSettings.of(config), compute, World(), graphs=graphs)
        batches = (sampler.collate(sampler.load(0, index), compute.gpu) for index in range(6))
        losses.append([step([batch], 1e-4).read()["loss"] for batch in batches])
    assert step.backward.recordings and step.update.recordings
    assert losses[1] == pytest.approx(losses[0], rel=1e-3 if compute.exact else 3e-2)


def test_the_published_rates():
    config = load_config("videomt_small_youtubevis2019", {"model.backbone.width": 64})
    steps = (249, 500, 1000, 1500, 20_000)
    new, vit = ([learning_rate(config, x / 40, x, flag) for x in steps] for flag in (False, True))
    decays = [1e-4 * (1 - step / 40_000) ** 0.9 for step in steps]
    assert new == pytest.approx([decays[0] / 2, *decays[1:]], rel=1e-2)
    assert vit == pytest.approx([0, 0, decays[2] / 2, *decays[3:]])

    model = start_model(config, ["cat"], None)
    shares = {p: x.share for x in model.parameter_groups(1, 0.6) for p in x.parameters}
    blocks = {"patches.weight": 11, "positions": 11, "blocks.0.qkv.bias": 11, "norm.bias": 0}
    for name, depth in (blocks | {"blocks.10.contract.gain": 1}).items():
        assert shares[model.backbone.get_parameter(name)] == 0.6**depth
    assert shares[model.queries.weight] == 1


def test_more_objects_than_queries_are_refused(shapes, tmp_path):
    with pytest.raises(MmvisError, match="objects in one frame, and the model has room for 1"):
        train(tiny(shapes, {"model.queries": 1, "work_dir": tmp_path}))


@pytest.fixture
def loners(own_shapes):
    """The shapes, with one labelled object in each video."""

    def thin_out(labels):
        labels["annotations"] = list({x["video_id"]: x for x in labels["annotations"]}.values())

    return edit_json(own_shapes / "train.json", thin_out).parent


@pytest.mark.parametrize(
    ("base", "options", "family"),
    [
        (None, {}, "VidEoMT"),
        (None, {"seed": 1, "precision": "fp16"}, "VidEoMT"),
        (TINY, {}, "MaskRCNN"),
        (None, {"load_from": None}, "VidEoMT"),
        (None, {"optimizer.lr": 0.001, "total_epochs": 3}, "VidEoMT"),
    ],
)
def test_which_family_finetune_takes(loners, tmp_path, base, options, family):
    config = fit_config(loners, base, options | {"work_dir": tmp_path}, None, is_for_gpu=True)
    assert config.model.type == family


def test_an_option_of_the_other_family_is_refused_with_its_config(loners, tmp_path, mmvis):
    flags = ("--work-dir", tmp_path / "run", "--cfg-options", "test_cfg.rcnn.max_per_img=30")
    status, _, log = mmvis("finetune", loners, "--dry-run", *flags)
    assert status == 1 and "unknown key test_cfg.rcnn" in log and "add --config masktrack" in log


def test_finetune_keeps_the_family_of_a_run_and_of_weights(loners, tmp_path, mmvis):
    assert (
        mmvis("finetune", loners, "--config", TINY, "--steps", 1, "--work-dir", tmp_path / "run")[0]
        == 0
    )

    def fitted(*flags):
        _, out, log = mmvis("finetune", loners, "--dry-run", *flags)
        return read_json(out.strip())["model"]["type"], log

    family, log = fitted("--work-dir", tmp_path / "run")
    assert family == "MaskRCNN" and "since the run in its work directory has it" in log
    assert fitted("--work-dir", tmp_path / "run", "--restart")[0] == "VidEoMT"
    start = ("--load-from", tmp_path / "run/latest.pth")
    assert fitted("--work-dir", tmp_path / "next", *start)[0] == "MaskRCNN"


def test_finetune_takes_the_rcnn_for_look_alikes(shapes, tmp_path, mmvis):
    _, out, log = mmvis("finetune", shapes, "--dry-run", "--work-dir", tmp_path / "run")
    assert read_json(out.strip())["model"]["type"] == "MaskRCNN"
    assert "is MaskTrack R-CNN, since a typical frame has 2 objects of one class" in log


def test_the_published_recipe_can_do_without_coco(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, options = "videomt_large_youtubevis2019", {"data_root": shapes}
    with pytest.raises(MmvisError, match="ann_file=FILE, or =None to do without"):
        open_data(load_config(name, options), validate=False)
    config = load_config(name, options | {"data.train.pictures.ann_file": None})
    sampler = new_sampler(open_data(config, validate=False)[0], config.data, 0, VIDEOMT)
    assert sampler.collate(sampler.load(0, 0)).images.shape[:2] == (1, 5)
