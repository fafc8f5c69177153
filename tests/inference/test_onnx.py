import json
import sys

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from filelock import FileLock
from PIL import Image

from examples import onnx_client
from mmvis import load_config, load_model
from mmvis.base.errors import MmvisError
from mmvis.cli import main
from mmvis.config.geometry import VIDEOMT
from mmvis.inference.onnx import tracing
from mmvis.inference.onnx.preprocessing import Preprocessing
from tests.inference.support import (
    CLASSES,
    assert_same_tracks,
    make_private,
    random_checkpoint,
    random_queries,
    rows_of,
)
from tests.support import ROOT, TINY, write_video

MAKERS = {"rcnn": random_checkpoint, "queries": random_queries}
LEAST = "test_cfg.detection.score_thr"


@pytest.fixture(scope="session")
def export(tmp_path_factory, worker_id):
    """A family's checkpoint and ONNX file. Tracing is slow, so all workers share them."""
    base = tmp_path_factory.getbasetemp()
    folder = base if worker_id == "master" else base.parent

    def exported(family):
        checkpoint, file = folder / f"{family}.pth", folder / f"{family}.onnx"
        with FileLock(folder / f"{family}.lock"):
            if not file.exists():
                make_private(MAKERS[family](checkpoint, CLASSES))
                assert main(["export", str(checkpoint), str(file)]) == 0
        return checkpoint, file

    return exported


@pytest.fixture(params=MAKERS)
def pair(request, export):
    return export(request.param)


@pytest.fixture
def clip():
    """Five frames that drift over a texture."""
    texture = np.random.default_rng(0).integers(0, 256, (12, 24, 3), np.uint8)
    texture = cv2.resize(texture, (300, 144), interpolation=cv2.INTER_CUBIC)
    return [texture[:, 8 * time :][:, :256].copy() for time in range(5)]


@pytest.mark.parametrize("size", [(256, 144), (144, 256), (75, 50), (256, 40)])
def test_the_file_gives_the_checkpoints_tracks(pair, clip, size):
    frames = [cv2.resize(frame, size) for frame in clip]
    assert assert_same_tracks(*(load_model(x, device="cpu").track(frames) for x in pair)) >= 5


@pytest.mark.parametrize("least", [0.05, 0.6, 1.0])
def test_the_least_score_can_change(pair, clip, least):
    models = (load_model(x, device="cpu", options={LEAST: least}) for x in pair)
    assert bool(assert_same_tracks(*(model.track(clip) for model in models))) == (least < 1)


def test_track_writes_the_same_table(mmvis, pair, clip, tmp_path):
    video, tables = write_video(tmp_path / "a.mkv", clip), []
    for model in pair:
        out = tmp_path / model.suffix[1:]
        assert mmvis("track", model, video, "--out", out, "--max-age", 2, "--device", "cpu")[0] == 0
        tables.append([(row["frame"], row["track"], row["class"]) for row in rows_of(out)])
    assert tables[0] and tables[0] == tables[1]


def test_the_short_client_finds_the_same(pair, clip, tmp_path):
    source = (ROOT / "examples/onnx_client.py").read_text()
    assert len(source.splitlines()) < 60 and "mmvis" not in source and "torch" not in source
    video, model = write_video(tmp_path / "a.mkv", clip), load_model(pair[0], device="cpu")
    frames = zip(onnx_client.detect(str(pair[1]), str(video)), model.track(video), strict=True)
    matched = []
    for found, frame in frames:
        for true in frame.objects:
            ours = min(found, key=lambda x: np.abs(x["box"] - true.box).max())
            assert ours["score"] == pytest.approx(true.score, abs=2e-3)
            assert (ours["mask"] & true.mask).sum() >= 0.98 * (ours["mask"] | true.mask).sum()
            matched.append(ours["class"])
    assert len(matched) >= 5 and set(matched) <= set(CLASSES)


def test_the_file_is_standard_and_describes_itself(pair):
    model = onnx.load(pair[1])
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""} and not model.functions
    content = pair[1].read_bytes()
    private = ("secret", ROOT, pair[1].parent, sys.prefix, "site-packages")
    assert not [text for text in private if str(text).encode() in content]
    config = load_model(pair[0], device="cpu").config
    metadata = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert metadata["classes"] == CLASSES and metadata["input_size"] == [128, 128]
    assert metadata["tracker"]["max_age"] == config.test_cfg.tracker.max_age
    assert metadata["geometry"]["antialias"] == (pair[1].stem == "queries")
    manual = (ROOT / "docs/weights.md").read_text()
    names = [x.name for x in (*model.graph.input, *model.graph.output)]
    assert not [name for name in (*names, *metadata) if f"`{name}`" not in manual]


def test_preprocessing_gives_the_pixels_of_opencv_and_pillow():
    rng = np.random.default_rng(0)
    preprocessing = Preprocessing(load_config(TINY).data.test, VIDEOMT)
    example = {"frame": torch.zeros(40, 50, 3, dtype=torch.uint8)}
    model = tracing._traced(preprocessing, example, {0: "h", 1: "w"}, ["images", "sizes", "scales"])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for width, height in [(1, 1), (900, 1), (128, 64), *rng.integers(2, 200, (40, 2)).tolist()]:
        frame = rng.integers(0, 256, (height, width, 3), np.uint8)
        (canvas,), (size,), _ = session.run(None, {"frame": frame})
        assert size.max() == 128 and canvas.shape[1::-1] == tuple(-(-size // 32) * 32)
        ours = canvas[: size[1], : size[0]].astype(int)
        if width > size[0]:
            theirs = Image.fromarray(frame).resize(size.tolist(), Image.Resampling.BILINEAR)
            assert np.abs(ours - np.array(theirs)).max() <= 1
        else:
            assert (ours == cv2.resize(frame, size.tolist())).all()


@pytest.mark.parametrize("part", ["backbone", "box_head", "track_head", "mask_head"])
def test_a_file_that_disagrees_is_not_kept(mmvis, export, part, tmp_path, monkeypatch):
    checkpoint, file = export("rcnn")
    model = onnx.load(file)
    weights = next(x for x in model.graph.initializer if part in x.name)
    spoilt = onnx.numpy_helper.to_array(weights) + np.float32(0.1)
    weights.CopyFrom(onnx.numpy_helper.from_array(spoilt, weights.name))
    monkeypatch.setattr(tracing, "trace", lambda *_: model)
    status, _, log = mmvis("export", checkpoint, tmp_path / "model.onnx")
    assert status == 1 and "was not kept" in log and "detections differ" in log
    assert not list(tmp_path.iterdir())


def test_a_class_that_the_generated_frames_lack_can_be_chosen(mmvis, clip, tmp_path):
    checkpoint, file = random_queries(tmp_path / "a.pth", ["a", "b"]), tmp_path / "a.onnx"
    content = torch.load(checkpoint)
    content["state_dict"]["heads.classifier.bias"][1] = -100
    torch.save(content, checkpoint)
    assert mmvis("export", checkpoint, file, "--classes", "b")[0] == 0
    assert any(frame.objects for frame in load_model(checkpoint, device="cpu").track(clip))
    assert not any(frame.objects for frame in load_model(file).track(clip))


def test_a_part_that_cannot_be_exported_is_named(capfd):
    class Branching(torch.nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    with pytest.raises(MmvisError, match=r"cannot be exported at line \d+ of .*test_onnx.py"):
        tracing._traced(Branching(), {"x": torch.ones(3)}, {0: "n"}, ["y"])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--size", 64], "data.test.img_scale: was"),
        (["--max-objects", 9], "max_per_img: was 3, is now 9\nExport it again"),
        (["--classes", "a"], "Give it to mmvis export"),
        (["--config", TINY], "Give it to mmvis export"),
        (["--device", "cuda"], "run on the CPU"),
    ],
)
def test_what_is_built_in_cannot_change(mmvis, export, clip, tmp_path, flags, cause):
    video = write_video(tmp_path / "a.mkv", clip)
    status, _, log = mmvis("track", export("rcnn")[1], video, "--out", tmp_path / "out", *flags)
    assert status == 1 and cause in log


def test_a_file_keeps_its_limit_of_objects_and_says_so(mmvis, export, clip, tmp_path):
    video = write_video(tmp_path / "a.mkv", clip)
    status, _, log = mmvis("track", export("rcnn")[1], video, "--out", tmp_path / "o", "--count", 4)
    assert status == 0 and "Export the model with a higher --max-objects" in log


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("mmvis_format", None, "is not from mmvis export"),
        ("mmvis_format", "2", "Upgrade mmvis"),
        ("classes", "[", "metadata was altered"),
        ("geometry", None, "metadata was altered"),
        ("tracker", '{"type": "examples.tracker:NearestCentre"}', "--trust-code"),
    ],
)
def test_altered_metadata_is_refused(export, tmp_path, key, value, cause):
    model = onnx.load(export("rcnn")[1])
    texts = {entry.key: entry.value for entry in model.metadata_props} | {key: value}
    onnx.helper.set_model_props(model, {k: text for k, text in texts.items() if text})
    onnx.save(model, tmp_path / "a.onnx")
    with pytest.raises(MmvisError, match=cause):
        load_model(tmp_path / "a.onnx")


def test_other_mistakes_get_one_message(mmvis, export, tmp_path, monkeypatch):
    checkpoint, file = export("rcnn")
    (cut := tmp_path / "cut.onnx").write_bytes(file.read_bytes()[:9999])
    with pytest.raises(MmvisError, match="cut.onnx is cut off"):
        load_model(cut)
    assert "can only track" in mmvis("inspect", file)[2]
    assert (
        "end the name in .onnx" in mmvis("export", checkpoint, tmp_path / "a.pth", "--size", 64)[2]
    )
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert 'pip install "mmvis[onnx]"' in mmvis("export", checkpoint, tmp_path / "a.onnx")[2]
    with pytest.raises(MmvisError, match=r"mmvis\[onnx\]"):
        load_model(file)
