import sys

import pytest
import safetensors.torch
import torch

from mmvis import MmvisError, load_model, train
from mmvis.checkpoint.start import start_model, starting_weights
from mmvis.distributed.world import World
from mmvis.inference.predictor import Predictor
from mmvis.training.step import StepSettings, TrainStep
from tests.support import compute_on, first_batch, tiny_config

timm = pytest.importorskip("timm")

SMALL = {
    "convnext_atto": {"dims": [8, 16, 24, 32], "depths": [1, 1, 1, 1], "drop_path_rate": 0.3},
    "swin_tiny_patch4_window7_224": {"embed_dim": 8, "depths": [2, 1, 1, 1], "num_heads": [1] * 4},
    "vit_small_patch14_dinov2": {"embed_dim": 16, "depth": 2, "num_heads": 2},
}
for_each_family = pytest.mark.parametrize("name", SMALL)


def with_timm(name, **options):
    return {"model.backbone": {"_delete_": True, "type": "timm", "name": name, **options}}


@for_each_family
def test_it_trains_resumes_and_tracks(name, shapes, tmp_path, monkeypatch):
    def finish(folder, epochs):
        options = {"work_dir": tmp_path / folder, "total_epochs": epochs, "data.imgs_per_gpu": 12}
        options |= with_timm(name, **SMALL[name]) | {"data.train.img_scale": (64, 64)}
        return train(tiny_config(shapes, options))

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    paths = finish("a", 2), finish("b", 1), finish("b", 2)
    whole, _, resumed = (torch.load(path, weights_only=True)["state_dict"] for path in paths)
    torch.testing.assert_close(resumed, whole, atol=0, rtol=0)

    model = load_model(paths[0], options={"test_cfg.rcnn.score_thr": 0.01})
    upright = torch.randint(255, (150, 70, 3), dtype=torch.uint8).numpy()
    first, second = (model.stream().push(upright).objects for _ in range(2))
    assert first and first == second


@for_each_family
def test_a_published_file_gives_timms_own_features(name, tmp_path):
    original = timm.create_model(name, **SMALL[name]).eval()
    safetensors.torch.save_file(original.state_dict(), file := tmp_path / "model.safetensors")
    config = tiny_config(options=with_timm(name, **SMALL[name]) | {"model.pretrained": file})
    backbone = start_model(config, "abc", starting_weights(config)).backbone.eval()
    if name.startswith("vit"):  # Its patches grow from 14 to 16 pixels, and the rest stays.
        assert backbone.strides == [16]
        assert backbone.body.model.blocks[1].mlp.fc1.weight.equal(original.blocks[1].mlp.fc1.weight)
        return
    images = torch.randn(1, 3, 224, 224)
    expected = original.forward_intermediates(images, intermediates_only=True)[-4:]
    torch.testing.assert_close(backbone(images), expected, atol=1e-4, rtol=1e-4)


def test_the_normalisation_is_the_models_own_and_is_saved():
    config = tiny_config(options=with_timm("vit_tiny_patch16_224", depth=1))
    assert start_model(config, "abc", None).state_dict()["normalise.std"].tolist() == [127.5] * 3


def test_another_models_file_is_refused(tmp_path):
    torch.save({"conv1.weight": torch.zeros(8, 3, 7, 7)}, file := tmp_path / "other.pth")
    options = with_timm("convnext_atto", **SMALL["convnext_atto"]) | {"model.pretrained": file}
    config = tiny_config(options=options)
    with pytest.raises(MmvisError, match="model.pretrained"):
        start_model(config, "abc", starting_weights(config))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (with_timm("convnext_tinny"), "Did you mean convnext_tiny?"),
        (with_timm("hf-hub:someone/model"), "timm has no model"),
        (with_timm("convnext_atto", drop_path=0.1), "Did you mean drop_path_rate?"),
        (with_timm("convnext_atto", checkpoint_path="a.pth"), "unknown option"),
        ({"model.backbone": {"type": "timm", "name": "convnext_atto"}}, "_delete_=True"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(MmvisError) as error:
        start_model(tiny_config(options=options), "abc", None)
    assert message in str(error.value)


def test_without_timm_the_message_has_the_pip_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(MmvisError, match="pip install timm"):
        start_model(tiny_config(options=with_timm("convnext_atto")), "abc", None)


def test_fetch_brings_the_weights_from_the_hub(mmvis):
    name = "resnet18.a1_in1k"
    options = ["--cfg-options", f"model.backbone.name={name}"]
    status, path, log = mmvis("fetch", "masktrack_timm_fpn_plus_youtubevos", *options)
    if status and "Cannot download" in log:
        pytest.skip("needs huggingface.co")
    config = tiny_config(options=with_timm(name) | {"model.pretrained": "timm"})
    model = start_model(config, "abc", starting_weights(config))
    published = safetensors.torch.load_file(path.strip())["layer4.1.bn2.running_var"]
    assert model.backbone.body.layer4[1].bn2.running_var.equal(published)


@pytest.mark.gpu
@for_each_family
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_it_stays_on_the_graphed_path(name, dtype, shapes):
    config, compute = tiny_config(shapes, with_timm(name, **SMALL[name])), compute_on("cuda", dtype)
    step = TrainStep(start_model(config, "abc", None), StepSettings.of(config), compute, World())
    assert not any(step([first_batch(config, i)], 1e-5).read()["skipped"] for i in range(3))
    predictor = Predictor(step.model, config.data.test, config.data, compute)
    image = first_batch(config).images[0].numpy()
    assert len(list(predictor.detect([predictor.prepare([image], (128, 128))] * 2))) == 2
    assert (
        step.backward.recordings
        and step.update.recordings
        and all(x.recordings for x in predictor.networks.values())
    )
