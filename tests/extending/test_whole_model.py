"""A whole model, an offline tracker, a reader, a schedule and hooks from outside."""

import logging
from itertools import accumulate

import cv2
import numpy as np
import pytest
import torch
from pycocotools import mask as coco

from examples.offline_tracker import Stitcher
from mmvis import FrameDetections, MmvisError, evaluate, load_config, load_model, load_tracks, train
from mmvis.checkpoint.start import start_model, starting_weights
from mmvis.config.tracker import TrackerPlugin
from mmvis.distributed.world import World
from mmvis.inference.predictor import Predictor
from mmvis.labels.dataset import open_split
from mmvis.tracking.linking import Linker, link_video
from mmvis.training.setup import new_sampler
from mmvis.training.step import StepSettings, TrainStep
from tests.extending.parts import TellStep, Witness
from tests.support import ROOT, TINY, compute_on, copy_first_epoch, metrics, read_json

EXAMPLE, MINE = ROOT / "examples/contrastive_shapes.py", "tests.extending.parts:"
COUNTING = {
    "model": {"_delete_": True, "type": MINE + "Counting", "neck": {"type": "a.B", "num_outs": 1}},
    "train_cfg": {"_delete_": True},
    "test_cfg": {"_delete_": True},
}


def config_in(folder, shapes, options=None, base=EXAMPLE):
    given = {"work_dir": folder, "data_root": str(shapes), "seed": 0}
    return load_config(base, given | (options or {}))


def witness(answer="firsts"):
    tracker = {"_delete_": True, "type": MINE + "Witness", "answer": answer}
    return ["--cfg-options", f"test_cfg.tracker={tracker}"]


@pytest.fixture(scope="module")
def run(shapes, tmp_path_factory):
    """The example's last checkpoint. It is scored on the videos that it has learnt."""
    same = {"ann_file": str(shapes / "train.json"), "img_prefix": ""}
    options = {"total_epochs": 9, "lr_config.warmup_iters": 5, "evaluation.interval": 4}
    options |= {"data.val": same, "optimizer.lr": 0.01, "precision": "fp32"}
    return train(config_in(tmp_path_factory.mktemp("run"), shapes, options), validate=True)


def test_the_example_learns_and_is_scored_every_few_epochs(run):
    steps, scores = metrics(run.parent), metrics(run.parent, "val")
    assert steps[-1]["loss_contrast"] < steps[0]["loss_contrast"] / 10
    assert [record["epoch"] for record in scores] == [4, 8, 9]
    assert scores[-1]["AP50"] > 0.5
    assert "examples.contrastive" in read_json(run.with_name("run.json"))["code"]


def test_the_example_resumes_bit_for_bit_with_its_average(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    options = {"total_epochs": 2, "data.train.img_scale": (64, 64), "data.imgs_per_gpu": 8}

    def finish(name):
        return torch.load(train(config_in(tmp_path / name, shapes, options)), weights_only=True)

    whole = finish("a")
    copy_first_epoch(tmp_path / "a", tmp_path / "b")
    resumed = finish("b")
    log = "".join(x.read_text() for x in tmp_path.glob("b/*.log"))
    assert f"Continuing from {tmp_path / 'b/epoch_1.pth'}" in log
    for part in ("state_dict", "optimizer"):
        torch.testing.assert_close(resumed[part], whole[part], atol=0, rtol=0)


def test_test_gives_the_scores_of_the_last_validation(run, shapes, mmvis, tmp_path):
    data = [f"data.test.ann_file={shapes / 'train.json'}", "data.test.img_prefix="]
    given = ["--out", tmp_path / "out.json", "--cfg-options", *data, "precision=fp32"]
    assert mmvis("test", EXAMPLE, run, *given)[0] == 0
    found = evaluate(shapes / "train.json", tmp_path / "out.json").summary["AP"]
    assert found == pytest.approx(metrics(run.parent, "val")[-1]["AP"])


def test_the_example_tracks_alike_from_its_checkpoint_and_its_exports(run, shapes, mmvis, tmp_path):
    pytest.importorskip("onnxscript")
    few = ["--max-objects", 3, "--trust-code"]
    assert mmvis("export", run, tmp_path / "net.onnx", *few)[0] == 0
    assert mmvis("export", run, tmp_path / "net.safetensors")[0] == 0
    tables = []
    for model in (run, tmp_path / "net.safetensors", tmp_path / "net.onnx"):
        out, frames = tmp_path / model.suffix[1:], shapes / "train/JPEGImages/0001"
        command = ["track", model, frames, "--out", out, "--no-overlay", "--device", "cpu"]
        assert "--trust-code" in mmvis(*command)[2]
        assert mmvis(*command, *few)[0] == 0
        (video,) = load_tracks(out).values()
        tables.append(video.table[["frame", "track", "score", "centroid_x", "area"]].to_numpy())
    assert max(np.bincount(tables[0][:, 1].astype(int))) == 8  # One track spans the video.
    for table in tables[1:]:
        assert table == pytest.approx(tables[0], rel=0.01)


def test_its_checkpoint_imports_nothing_without_the_flag(run, shapes, mmvis, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mmvis.config.plugins.import_module", pytest.fail)
    commands = [
        ["track", run, shapes / "valid/JPEGImages/0001"],
        ["finetune", shapes, "--load_from", run, "--dry-run"],
        ["export", run, "net.onnx"],
        ["inspect", run],
        ["compare", run.parent],
    ]
    statuses, outs, logs = zip(*(mmvis(*command) for command in commands), strict=True)
    assert statuses == (1, 1, 1, 0, 0) and "".join(outs + logs).count("--trust-code") == 4


def test_fine_tuning_and_starting_take_what_fits(run, shapes, mmvis, tmp_path, caplog):
    flags = ["--work-dir", tmp_path / "next", "--steps", 1]
    assert mmvis("finetune", shapes, "--load-from", run, "--trust-code", *flags)[0] == 0
    assert "repeat its --config or --load_from" in mmvis("finetune", shapes, *flags)[2]

    config = config_in(tmp_path, shapes, {"load_from": run})
    weights = starting_weights(config)
    model = start_model(config, ["triangle", "new"], weights)
    assert model.classify.weight[[0, 2]].equal(weights.tensors["classify.weight"][[2, 3]])
    assert model.group.weight.equal(weights.tensors["group.weight"])

    torch.save(model.backbone.state_dict(), tmp_path / "backbone.pth")
    config = config_in(tmp_path, shapes, {"model.pretrained": tmp_path / "backbone.pth"})
    with caplog.at_level(logging.INFO, "mmvis"):
        other = start_model(config, "ab", starting_weights(config))
    torch.testing.assert_close(other.backbone.state_dict(), model.backbone.state_dict())
    assert not other.group.weight.equal(model.group.weight)

    for options, message in [
        (COUNTING | {"load_from": run}, "No tensor of"),
        (COUNTING | {"model.pretrained": run}, "has no module of that name"),
        ({"load_from": run}, "is for model.type examples.contrastive:ContrastiveNet"),
    ]:
        with pytest.raises(MmvisError, match=message):
            train(config_in(tmp_path / "refused", shapes, options, TINY))


def test_the_offline_example_joins_across_a_gap_and_drops_a_glimpse():
    def frame(*objects):
        found = FrameDetections.from_boxes([[0, 0, 9, 9]] * len(objects))
        return found._replace(embeddings=np.eye(3, dtype="f4")[list(objects)])

    frames = [frame(0, 1), frame(1, 0), frame(), frame(1, 2), frame(0, 1)]
    online = Stitcher()
    assert list(map(online.update, frames)) == [[0, 1], [1, 0], [], [2, 3], [4, 2]]
    linked = link_video(config := TrackerPlugin(type="examples.offline_tracker:Stitcher"), frames)
    assert [frame.track_ids() for frame in linked] == [[1, 2], [2, 1], [], [2], [1, 2]]

    stopped, resumed = Linker(config), Linker(config)  # as in mmvis track
    stopped.link(frames[:3])
    assert resumed.restore(stopped.save())
    resumed.link(frames[3:])
    assert resumed.tracker.finish() == online.finish() == {0: 0, 1: 1, 2: 1, 3: -1, 4: 0}


@pytest.mark.parametrize("command", ["test", "test from a cache", "track", "stream"])
def test_a_tracker_gets_the_images_and_the_last_word(run, shapes, mmvis, tmp_path, command):
    folders = sorted(shapes.glob("valid/JPEGImages/*"))
    files = [file for folder in folders for file in sorted(folder.iterdir())]
    Witness.seen.clear()
    if command == "stream":
        options = {"test_cfg.tracker": {"_delete_": True, "type": MINE + "Witness"}}
        stream = load_model(run, options=options, trust_code=True).stream()
        for number, file in enumerate(files):
            stream.push(cv2.imread(file), number % 8 / 25)
    elif command == "track":
        assert mmvis("track", run, *folders, "--out", tmp_path, "--trust-code", *witness())[0] == 0
        for video in load_tracks(tmp_path).values():
            assert video.columns["track"].tolist() == [7] * 8 and video.info.left_out
        assert len(list(tmp_path.glob("overlays/*.mp4"))) == 2
    else:
        cache = ["--detections", tmp_path / "cache.npz"] * (command != "test")
        given = ["--out", tmp_path / "out.json", *cache, *witness(), f"data_root={shapes}"]
        assert mmvis("test", EXAMPLE, run, *given)[0] == 0
        results = read_json(tmp_path / "out.json")
        assert len(results) == 2 and all(all(track["segmentations"]) for track in results)
    times, images = zip(*Witness.seen, strict=True)
    assert sorted(x.tobytes() for x in images) == sorted(cv2.imread(x).tobytes() for x in files)
    if not command.startswith("test"):
        assert sorted(times) == pytest.approx(np.arange(8).repeat(2) / 25)


@pytest.mark.parametrize(("answer", "message"), [("all", "share no frame"), ("list", "a dict")])
def test_a_faulty_last_word_is_refused(answer, message):
    frames = [FrameDetections.from_boxes([[0, 0, 9, 9]] * 2)]
    with pytest.raises(MmvisError, match=f"Witness.finish .*{message}"):
        link_video(TrackerPlugin(type=MINE + "Witness", options={"answer": answer}), frames)


def test_a_schedule_hooks_and_the_average_on_a_model_of_pairs_with_a_memory(shapes, tmp_path):
    schedule = {"_delete_": True, "type": MINE + "Halving", "steps": 4, "warmup_iters": 2}
    options = COUNTING | {"lr_config": schedule | {"warmup": "constant"}, "optimizer.lr": 0.1}
    options |= {"custom_hooks": [{"type": MINE + "TellStep"}], "ema_decay": 0.5, "total_epochs": 2}
    checkpoint = train(config_in(tmp_path, shapes, options, TINY))
    steps = metrics(tmp_path)
    rates = [0.1 * 0.5 ** (n // 4) * (1 - n / 12) * (0.1 if n < 2 else 1) for n in range(12)]
    assert [record["lr"] for record in steps] == pytest.approx(rates)
    assert [record["told"] for record in steps] == list(range(1, 13))

    def blend(average, step):
        decay = min(0.5, step / (step + 9))
        return decay * average + (1 - decay) * TellStep.weights[step].cpu()

    *_, average = accumulate(range(1, 13), blend, initial=torch.ones(3))
    stored, last = torch.load(checkpoint, weights_only=True), TellStep.weights[12].cpu()
    torch.testing.assert_close(stored["state_dict"]["weight"], average)
    assert stored["optimizer"]["trained_weights"]["weight"].equal(last)
    assert not torch.allclose(average, last)

    predictor = load_model(checkpoint, trust_code=True, device="cpu").predictor
    assert predictor.model.neck == COUNTING["model"]["neck"]
    batch = predictor.prepare([np.zeros((128, 128, 3), np.uint8)], (128, 128))
    assert [x.embeddings.item() for x in predictor.detect([batch] * 3)] == [1, 2, 3]


def test_a_skipped_step_leaves_the_average(shapes):
    step, (batch,) = new_step(config_in("unused", shapes), "cpu", torch.float32), batches(shapes, 1)
    step([batch], 1e-2)
    before = step.average.values.clone()
    step.model.normalise.mean.fill_(torch.nan)
    assert step([batch], 1e-2).read()["skipped"]
    assert step.average.values.equal(before) and step.average.updates == 1


@pytest.mark.parametrize("as_bytes", [False, True])
def test_a_reader_gives_labels_to_train_validate_and_test(shapes, tmp_path, mmvis, as_bytes):
    truth = read_json(shapes / "valid.json")
    ids = np.zeros((2, 8, 128, 128), np.int64)
    for number, track in enumerate(truth["annotations"], 1):
        ids[track["video_id"] - 1][coco.decode(track["segmentations"]).transpose(2, 0, 1) > 0] = (
            number
        )
    for number, video in enumerate(ids, 1):
        np.save(tmp_path / f"{number:04d}.npy", video)
    reader = {"type": MINE + "MaskFolders", "name": "thing", "as_bytes": as_bytes}
    split = {"ann_file": str(tmp_path), "img_prefix": str(shapes / "valid/JPEGImages")}
    options = {f"data.{x}": split | {"reader": reader} for x in ("train", "val", "test")}
    config = config_in(tmp_path / "run", shapes, options | {"max_steps": 1})
    labels = open_split(config.data.test).annotations
    for track, expected in zip(labels.tracks, truth["annotations"], strict=True):
        assert track.boxes.tolist() == expected["bboxes"]
    if as_bytes:
        return
    checkpoint = train(config, validate=True)
    flags = ["--cfg-options", f"data.test={options['data.test']}"]
    status, out, _ = mmvis("test", EXAMPLE, checkpoint, *flags)
    assert status == 0 and "thing" in out and len(metrics(tmp_path / "run", "val")) == 1
    assert "cannot hold" in mmvis("test", EXAMPLE, checkpoint, *flags, "data.test.reader.name=")[2]


def faulty(fault):
    return {"model": {"type": MINE + "FaultyNet", "fault": fault}}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.type": "examples.contrastive.ContrastiveNet"}, "named as package.module:Class"),
        ({"model.widht": 8}, "Did you mean width?"),
        ({"model.type": "examples.backbone:PlainNet"}, "must be a subclass of mmvis.Network"),
        ({"model": {"_delete_": True, "type": MINE + "Blind"}}, "Blind has no detect"),
        ({"data.train.clips": None}, "trains on clips"),
        ({"train_cfg.points": 9}, "add _delete_=True"),
        (faulty("bare loss"), "losses must be a dict"),
        (faulty("tuple"), "FaultyNet.detect must return mmvis.Detections"),
        (faulty("masks"), "masks as a tensor [1, 6, any, any], but gives [6, 32, 32]"),
        (faulty("labels"), "labels as a tensor [1, 6] of torch.int64"),
        (faulty("memory"), "memory_shape"),
        ({"lr_config.type": MINE + "Halving"}, "add _delete_=True"),
        ({"lr_config": {"_delete_": True, "type": MINE + "Halving", "steps": 0}}, "gave -1.0"),
        ({"custom_hooks": [{"type": MINE + "Noise"}]}, "no before_step and no after_step"),
        ({"data.train.reader.type": MINE + "Noise"}, "There is no"),
        ({"ema_decay": 1}, "ema_decay = 1 is not valid"),
    ],
)
def test_mistakes_are_refused_before_the_run_starts(shapes, tmp_path, options, message):
    with pytest.raises(MmvisError) as error:
        train(config_in(tmp_path, shapes, options))
    assert message in str(error.value)
    assert not (tmp_path / "run.json").exists()


def new_step(config, device, dtype, graphs=True):
    parts = StepSettings.of(config), compute_on(device, dtype), World()
    return TrainStep(start_model(config, "abc", None), *parts, graphs=graphs)


def batches(shapes, count):
    config = config_in("unused", shapes)
    geometry = start_model(config, "abc", None).geometry
    sampler = new_sampler([open_split(config.data.train)], config.data, 0, geometry)
    return [sampler.collate(sampler.load(0, index)) for index in range(count)]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_example_stays_on_the_graphed_path(shapes, caplog, dtype):
    config = config_in("unused", shapes, {"test_cfg.detection.score_thr": 0})
    graphed, eager = (new_step(config, "cuda", dtype, graphs) for graphs in (True, False))
    start, tolerance = graphed.flat.values.clone(), 1e-2 if dtype == torch.float32 else 0.05
    for batch in batches(shapes, 4):
        ours, theirs = (x([batch], 1e-4).read() for x in (graphed, eager))
        for name in ("loss_cls", "loss_dice", "loss_contrast", "skipped"):
            assert ours[name] == pytest.approx(theirs[name], rel=tolerance, abs=1e-3)
    assert len(graphed.backward.recordings) == len(graphed.update.recordings) == 1
    moved, expected = (x.average.values - start for x in (graphed, eager))
    assert (moved - expected).norm() < 0.2 * expected.norm()

    predictor = Predictor(graphed.model, config.data.test, config.data, graphed.compute)
    frames = predictor.prepare(batch.images[0].numpy(), (128, 128))
    recorded, replayed = np.split(
        np.array([x.scores[0] for x in predictor.detect([frames] * 2)]), 2
    )
    assert replayed == pytest.approx(recorded)
    assert [len(network.recordings) for network in predictor.networks.values()] == [1]
    assert "without CUDA graphs" not in caplog.text
