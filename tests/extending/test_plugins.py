"""Users' own parts, through the commands and the public API."""

import csv
import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from mmvis import MmvisError, load_config, load_model, train
from mmvis.checkpoint.start import start_model, starting_weights
from mmvis.data.batch import collate
from mmvis.distributed.world import World
from mmvis.masks import rle
from mmvis.model.rcnn.rois import Rois
from mmvis.model.rcnn.sampling import Assignment
from mmvis.training.provenance import revision
from mmvis.training.step import StepSettings, TrainStep
from tests.support import (
    ROOT,
    TINY,
    compute_on,
    copy_first_epoch,
    first_batch,
    metrics,
    on_each_device,
    pairs_of,
    read_json,
    run_forked,
    start_mmvis,
    tiny_config,
    write_json,
)

MINE = "tests.extending.parts:"
BACKBONE = {"model.backbone": {"_delete_": True, "type": "examples.backbone:PlainNet", "width": 8}}
SCORING = {"model.extra_heads.iou": {"type": "examples.mask_scoring:MaskIouHead", "width": 8}}
TRACKER = {"test_cfg.tracker": {"_delete_": True, "type": "examples.tracker:NearestCentre"}}
UNUSUAL = {
    "model.neck.type": MINE + "PlainNeck",
    "model.bbox_head.type": MINE + "QuietBoxHead",
    "model.mask_head.type": MINE + "DiceMaskHead",
    "model.extra_heads.sometimes.type": MINE + "SometimesHead",
    "data.train.augmentations": [{"type": MINE + "Noise"}],
    "optimizer": {"_delete_": True, "type": "RMSprop", "lr": 1e-4, "alpha": 0.9, "momentum": 0.5},
}
FAINT = {"test_cfg.rcnn.score_thr": 0.01}


def config_in(folder, shapes, options):
    return tiny_config(shapes, {"work_dir": folder, "total_epochs": 1} | options)


def new_step(config, device="cpu", dtype=torch.float32, graphs=True):
    model = start_model(config, "abc", None)
    return TrainStep(model, StepSettings.of(config), compute_on(device, dtype), World(), 1, graphs)


@pytest.fixture(scope="module")
def run(shapes, tmp_path_factory):
    """A run with the three examples, and the records that its callback was given."""
    options = BACKBONE | SCORING | TRACKER | FAINT | {"log_config.interval": 2}
    config, records = config_in(tmp_path_factory.mktemp("run"), shapes, options), []
    return train(config, validate=True, callback=records.append), records


def test_a_heads_terms_are_trained_logged_and_given_to_the_callback(run):
    checkpoint, records = run
    assert records == metrics(checkpoint.parent) + metrics(checkpoint.parent, "val")
    first = records[0]
    assert first["loss_mask_iou"] > 0 and 0 <= first["mask_iou"] <= 100
    assert first["loss"] == pytest.approx(sum(x for k, x in first.items() if k[:5] == "loss_"))
    stored = torch.load(checkpoint, weights_only=True)
    assert stored["optimizer"]["exp_avg"]["extra_heads.iou.layers.0.weight"].any()
    assert "loss_mask_iou: " in next(checkpoint.parent.glob("*.log")).read_text()
    modules = read_json(checkpoint.with_name("run.json"))["code"]
    assert {*modules} == {
        "mmvis",
        *(f"examples.{x}" for x in ("backbone", "mask_scoring", "tracker")),
    }


def test_a_checkpoint_imports_nothing_without_the_flag(run, shapes, tmp_path):
    checkpoint, frames = str(run[0]), str(shapes / "valid/JPEGImages/0001")
    commands = [
        ["track", checkpoint, frames, "--out", "out"],
        ["finetune", str(shapes), "--load_from", checkpoint, "--dry-run"],
        ["inspect", checkpoint],
        ["export", checkpoint, "weights.safetensors"],
    ]
    script = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from mmvis.cli import main
assert [main(command) for command in {commands}] == [1, 1, 0, 0]
assert "examples" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert (done.stdout + done.stderr).count(b"--trust-code") == 3


def test_with_the_flag_the_examples_track(run, shapes, tmp_path, mmvis):
    frames = shapes / "valid/JPEGImages/0001"
    flags = ["--out", tmp_path, "--no-overlay", "--trust-code", "--min-score", 0.01]
    reach = ["--cfg-options", "test_cfg.tracker.reach=1000"]
    assert mmvis("track", run[0], frames, *flags, *reach)[0] == 0
    with (tmp_path / "tracks.csv").open() as file:
        rows = list(csv.DictReader(file))
    most = max(np.bincount([int(row["frame"]) for row in rows]))
    assert len({row["track"] for row in rows}) == most  # Within reach, no free track is left out.
    assert "Loads" in mmvis("inspect", run[0], "--trust-code")[1]


def test_a_head_can_change_the_scores(shapes):
    batch = first_batch(tiny_config(shapes))
    inputs = batch.images[:4], batch.sizes, torch.ones(4, 2)
    plain, scored = (
        start_model(tiny_config(shapes, FAINT | x), "abc", None).eval().detect(*inputs)
        for x in ({}, SCORING)
    )
    assert plain.kept.all() and torch.equal(plain.boxes, scored.boxes)
    assert ((scored.scores < plain.scores) & (scored.scores > 0)).all()


@on_each_device
def test_a_head_gets_identities_and_the_reference_frames(shapes, device):
    config = tiny_config(shapes, {"model.extra_heads.a.type": MINE + "ContrastHead"})
    step = new_step(config, device)
    for index in range(2):
        batch = first_batch(config, index)
        batch.matches[0] = 0  # These objects have left.
        terms = step([batch], 1e-4).read()
        assert terms["loss_contrast"] == pytest.approx(terms["loss_match"], rel=1e-4)
        assert terms["new"] > 0 and terms["confused"] == 0 and terms["loss_other_frame"] > 0
    assert len(step.backward.recordings) == (device == "cuda")


def test_a_tracker_that_breaks_the_rules_is_named(run, shapes):
    options = FAINT | {"test_cfg.tracker.type": MINE + "OneTrack"}
    model = load_model(run[0], options=options, trust_code=True)
    with pytest.raises(MmvisError, match="OneTrack.update gave .* at most once in a frame"):
        list(model.track(shapes / "valid/JPEGImages/0001"))


def test_dropout_batch_norm_and_unused_parameters_resume_bit_for_bit_on_two_ranks(shapes, tmp_path):
    def command(name):
        options = BACKBONE | UNUSUAL | {"total_epochs": 2, "data.imgs_per_gpu": 6}
        config = {
            "_base_": TINY,
            "data_root": str(shapes),
            "seed": 1,
            "work_dir": str(tmp_path / name),
        }
        flags = ["--cfg-options", *(f"{key}={value}" for key, value in options.items())]
        return "train", write_json(tmp_path / "config.json", config), *flags

    run_forked(*command("a"), ranks=2)
    copy_first_epoch(tmp_path / "a", tmp_path / "b")
    half = torch.load(tmp_path / "b/epoch_1.pth", weights_only=True)
    process = start_mmvis(*command("b"), "--gpus", 2, cwd=ROOT)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    whole, resumed = (torch.load(tmp_path / x / "latest.pth", weights_only=True) for x in "ab")
    torch.testing.assert_close(resumed["state_dict"], whole["state_dict"], atol=0, rtol=0)
    log = "".join(x.read_text() for x in tmp_path.glob("b/*.log"))
    assert f"Continuing from {tmp_path / 'b/epoch_1.pth'}" in log
    statistics = "backbone.stem.1.running_mean"
    assert not torch.equal(half["state_dict"][statistics], whole["state_dict"][statistics])
    assert "loss_dice" in metrics(tmp_path / "a")[0] and "acc" not in metrics(tmp_path / "a")[0]


@on_each_device
def test_a_skipped_step_leaves_a_batch_norm_as_it_was(shapes, device):
    config = tiny_config(shapes, BACKBONE)
    step, batch = new_step(config, device), first_batch(config)
    norm = step.model.backbone.stem[1]
    step([batch], 1e-4)
    before = norm.running_mean.clone()
    step.model.normalise.mean.fill_(torch.nan)
    assert step([batch], 1e-4).read()["skipped"]
    assert before.any() and torch.equal(norm.running_mean, before)


def test_a_weight_scales_its_loss_and_its_gradient(shapes):
    def step_with(weights):
        step = new_step(tiny_config(shapes, {"train_cfg.loss_weights": weights}))
        step.backward(*first_batch(tiny_config(shapes)))
        gradient = step.flat.views(step.flat.gradients)["mask_head.predictor.weight"]
        return dict(zip(step.names, step.flat.extra.tolist(), strict=False)), gradient

    (plain, gradient), (weighted, tripled) = step_with({}), step_with({"loss_mask": 3})
    assert weighted["loss"] == pytest.approx(plain["loss"] + 2 * plain["loss_mask"])
    torch.testing.assert_close(tripled, 3 * gradient)


@on_each_device
@pytest.mark.parametrize(
    ("name", "options"), [("Adam", {"betas": (0.5, 0.9)}), ("Adafactor", {}), ("NAdam", {})]
)
def test_other_optimizers_match_a_plain_torch_loop(shapes, device, name, options):
    settings = {"_delete_": True, "type": name, "lr": 1e-3, **options}
    config = tiny_config(shapes, {"optimizer": settings, "optimizer_config.grad_clip": None})
    step, model = new_step(config, device), start_model(config, "abc", None).to(device)
    optimizer = getattr(torch.optim, name)(model.parameters(), 1e-3, **options)
    for index in range(2):
        step.backward(*first_batch(config, index))
        for key, gradient in step.flat.views(step.flat.gradients).items():
            model.get_parameter(key).grad = gradient.clone()
        step([], 1e-3)
        optimizer.step()
    torch.testing.assert_close(step.model.state_dict(), model.state_dict(), atol=1e-6, rtol=1e-5)


def test_an_augmentation_that_changes_nothing_leaves_the_targets(shapes):
    options = {"data.train": {"img_scale": (160, 160), "overhead": True, "least_crop": 0.8}}
    head = start_model(tiny_config(), "abc", None).mask_head
    found = []
    for augmentations in ([], [{"type": MINE + "Roll"}]):
        config = tiny_config(shapes, options | {"data.train.augmentations": augmentations})
        batch = collate(pairs_of(config).load(0, 1), 32)
        objects = torch.arange(2).expand(4, 2)
        rois = Rois(batch.boxes[:, :2], Assignment(objects, objects >= 0, objects < 0))
        found.append([batch.boxes, batch.labels, batch.matches, head.targets(rois, batch, 28)])
    torch.testing.assert_close(found[0][:3], found[1][:3])
    assert found[0][3].any() and (found[0][3] == found[1][3]).float().mean() > 0.995


def test_an_augmentation_moves_pixels_boxes_and_masks(shapes):
    roll = {
        "data.train.flip_ratio": 0,
        "data.train.augmentations": [{"type": MINE + "Roll", "pixels": 3}],
    }
    plain = pairs_of(tiny_config(shapes, {"data.train.flip_ratio": 0})).load(0, 0)[0]
    moved = pairs_of(tiny_config(shapes, roll)).load(0, 0)[0]
    assert np.array_equal(moved.key[:, 3:], plain.key[:, :-3])
    assert np.array_equal(moved.boxes - plain.boxes, [[3, 0, 3, 0]] * len(plain.boxes))
    before, after = (rle.to_bitmap(pair.masks[0], 128, 128) for pair in (plain, moved))
    assert np.array_equal(after[:, 3:], before[:, :-3])


def test_starting_weights_give_a_users_head_what_fits_it(run, shapes, caplog):
    options = BACKBONE | {"load_from": run[0], "model.mask_head.type": MINE + "DiceMaskHead"}
    config = tiny_config(shapes, options | {"model.neck.type": MINE + "PlainNeck"})
    weights = starting_weights(config)
    with caplog.at_level(logging.INFO, "mmvis"):
        model = start_model(config, ["triangle", "new"], weights)
    assert torch.equal(model.mask_head.convs[0].weight, weights.tensors["mask_head.convs.0.weight"])
    assert model.mask_head.predictor.weight[0].equal(
        weights.tensors["mask_head.predictor.weight"][2]
    )
    assert "Fresh: fpn," in caplog.text and "Left out: extra_heads.iou" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.neck.type": "exampels.backbone:PlainNet"}, "Did you mean examples?"),
        ({"model.neck.type": "examples.bakbone:PlainNet"}, "Did you mean examples.backbone?"),
        ({"model.mask_head.type": "lab.heads.Dice"}, "needs a colon. Write lab.heads:Dice"),
        ({"model.neck.type": MINE + "PlainNek"}, "Did you mean PlainNeck?"),
        ({"model.backbone.type": "examples.backbone:PlainNet"}, "add _delete_=True"),
        (BACKBONE | {"model.backbone.widht": 8}, "Did you mean width?"),
        (BACKBONE | {"model.backbone.width": "wide"}, "Expected int, got str"),
        ({"model.mask_head": {"type": MINE + "DiceMaskHead", "num_conv": 1}}, "mean num_convs?"),
        ({"model.backbone": {"_delete_": True, "type": MINE + "Boastful"}}, "must give a list of"),
        ({"model.extra_heads.a.type": MINE + "FaultyHead"}, "model.extra_heads.a.fault is missing"),
        ({"model.extra_heads.a.type": MINE + "Boastful"}, "has no losses"),
        ({"model.extra_heads.a": {"type": MINE + "FaultyHead", "fault": "twice"}}, "Two heads"),
        (
            {"model.extra_heads.a": {"type": MINE + "FaultyHead", "fault": "vector"}},
            "no dimensions",
        ),
        ({"model.extra_heads.a": {"type": MINE + "FaultyHead", "fault": "reserved"}}, "named lr"),
        (TRACKER | {"test_cfg.tracker.raech": 1}, "Did you mean reach?"),
        ({"data.train.augmentations": [{"type": MINE + "Shrink"}]}, "a mask of the image's size"),
        ({"train_cfg.loss_weights.loss_masks": 2}, "Did you mean loss_mask?"),
        ({"optimizer.type": "RMSProp"}, "Did you mean RMSprop?"),
        ({"optimizer.beta": [0.9, 0.99]}, "Did you mean betas?"),
        ({"optimizer": {"_delete_": True, "type": "LBFGS", "lr": 1}}, "LBFGS cannot train"),
    ],
)
def test_mistakes_are_refused_before_the_run_starts(
    shapes, tmp_path, monkeypatch, options, message
):
    monkeypatch.chdir(ROOT)
    with pytest.raises(MmvisError) as error:
        train(config_in(tmp_path, shapes, options))
    assert message in str(error.value)
    assert not (tmp_path / "run.json").exists()


def test_a_module_in_the_current_folder_is_found_and_its_commit_recorded(tmp_path, monkeypatch):
    def git(*arguments):
        person = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        return subprocess.check_output(["git", *person, *arguments], text=True).strip()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    source = Path("my_own_net.py")
    source.write_text("from examples.backbone import PlainNet\n")
    options = {"model.backbone": {"_delete_": True, "type": "my_own_net:PlainNet"}}
    start_model(load_config(TINY, options), "abc", None)
    assert revision("my_own_net") == {"commit": None, "modified": None}
    for command in (["init", "-q"], ["add", source], ["commit", "-qm", "Start"]):
        git(*command)
    assert revision("my_own_net") == {"commit": git("rev-parse", "HEAD"), "modified": False}
    source.write_text("")
    assert revision("my_own_net")["modified"]


def test_the_commit_that_pip_installed_a_users_module_from_is_known(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    for name, file in (("other", "other/__init__.py"), ("nets", "pipped_net.py")):
        (notes := site / f"{name}-1.dist-info").mkdir(parents=True)
        (site / file).parent.mkdir(exist_ok=True)
        (site / file).touch()
        (notes / "RECORD").write_text(f"{file},,\n")
        (notes / "direct_url.json").write_text(f'{{"vcs_info": {{"commit_id": "of {name}"}}}}')
    monkeypatch.syspath_prepend(site)
    for module, commit in {"pipped_net": "of nets", "other": "of other"}.items():
        __import__(module)
        assert revision(module) == {"commit": commit, "modified": None}
        del sys.modules[module]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_examples_stay_on_the_graphed_path_with_fresh_dropout(shapes, dtype):
    config = tiny_config(shapes, BACKBONE | SCORING)
    graphed, eager = (new_step(config, "cuda", dtype, graphs) for graphs in (True, False))
    for index in range(4):
        ours, theirs = (x([first_batch(config, index)], 0).read() for x in (graphed, eager))
        assert ours == pytest.approx(theirs, rel=1e-3 if dtype == torch.float32 else 0.05)
    assert len(graphed.backward.recordings) == len(graphed.update.recordings) == 1


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("fault", "reason"),
    [("waits", "parts.py, line"), ("draws", "random numbers"), ("says so", "eager = True")],
)
def test_a_part_that_needs_the_host_runs_eagerly(shapes, caplog, fault, reason):
    head = {"model.extra_heads.a": {"type": MINE + "FaultyHead", "fault": fault}}
    config = tiny_config(shapes, head)
    fallen, eager = (new_step(config, "cuda", graphs=graphs) for graphs in (True, False))
    for index in range(3):
        ours, theirs = (x([first_batch(config, index)], 1e-5).read() for x in (fallen, eager))
        assert ours == pytest.approx(theirs, rel=1e-3)
    assert not fallen.backward.recordings and fallen.update.recordings
    assert caplog.text.count("without CUDA graphs") == 1 and reason in caplog.text


def test_a_run_warns_when_a_part_was_edited(shapes, tmp_path, monkeypatch, caplog):
    monkeypatch.syspath_prepend(tmp_path)
    source = tmp_path / "edited_parts.py"
    options = {"work_dir": tmp_path / "run", "model.mask_head.type": "edited_parts:MaskHead"}
    for steps, comment in enumerate(["", "", "# changed"], 1):
        source.write_text(f"from mmvis import MaskHead  {comment}")
        train(tiny_config(shapes, options | {"max_steps": steps}))
        assert ("edited_parts has changed" in caplog.text) == bool(comment)
