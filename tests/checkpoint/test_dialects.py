import pytest
import safetensors.torch
import torch
import torchvision

from mmvis import MmvisError
from mmvis.checkpoint.classes import KNOWN, best_sources, map_classes
from mmvis.checkpoint.dialects import to_original
from mmvis.checkpoint.restore import restore_model
from mmvis.checkpoint.start import start_model, starting_weights
from mmvis.checkpoint.weights import read_weights
from mmvis.config.geometry import PRESETS
from tests.checkpoint.foreign import classes_in, config_for, save, state_dict
from tests.support import tiny_config

COCO, OLD, NEW = KNOWN["coco"], KNOWN["ytvis2019"], KNOWN["ytvis2021"]


def start(path, classes, options=None):
    config = config_for(path, options)
    return start_model(config, classes, starting_weights(config))


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
@pytest.mark.parametrize("dialect", ["original", "mmdetection", "mmtracking"])
def test_round_trip_with_the_class_rows_told_apart(tmp_path, dialect, suffix):
    state, path = state_dict(dialect, 5), tmp_path / f"weights{suffix}"
    save(path, state) if suffix == ".pth" else safetensors.torch.save_file(state, path)
    model = restore_model(config_for(), read_weights(path), "abcde")
    assert model.geometry == PRESETS[dialect]
    assert classes_in(model) == [0, 1, 2, 3, 4]

    back = to_original(model.state_dict())
    for name, tensor in state.items():
        plain = name.replace("detector.", "").replace("roi_head.", "").replace("embed_head.", "")
        if "fc_cls" in name:
            assert torch.equal(back[plain], tensor.sort(0).values)
        elif "fc_reg" in name or "conv_logits" in name:
            rows = 20 if "fc_reg" in name else 5
            assert torch.equal(back[plain][rows // 5 :], tensor[-rows:])
        elif "num_batches" not in name:
            assert torch.equal(back[plain], tensor)


@pytest.mark.parametrize("dialect", ["original", "mmdetection"])
def test_coco_weights_start_a_youtube_vis_run_by_name(tmp_path, dialect, caplog):
    caplog.set_level("INFO")
    model = start(save(tmp_path / "a.pth", state_dict(dialect, 80, track_head=False)), OLD)
    shared = {  # YouTube-VIS id: position among COCO's classes
        1: 0, 6: 2, 21: 3, 28: 4, 17: 6, 29: 7, 34: 8, 14: 15, 8: 16, 18: 17, 15: 19, 32: 20,
        20: 21, 30: 22, 22: 23, 33: 31, 5: 36, 27: 37, 40: 38,
    }  # fmt: skip
    assert classes_in(model) == [shared.get(id_) for id_ in range(1, 41)]
    assert len(caplog.messages) == 4
    assert "rows of 19 classes" in caplog.text and "Fresh: track_head," in caplog.text


def test_2019_and_2021_differ_though_both_have_40_classes(tmp_path, caplog):
    named = save(tmp_path / "named.pth", state_dict("mmtracking", 40), CLASSES=tuple(OLD))
    sources = dict(zip(NEW, classes_in(start(named, NEW)), strict=True))
    assert [OLD[sources[name]] for name in ("airplane", "car", "monkey", "mouse")] == [
        "airplane", "sedan", "monkey", "mouse",
    ]  # fmt: skip
    assert [name for name in NEW if sources[name] is None] == ["flying_disc", "squirrel", "whale"]

    nameless = save(tmp_path / "nameless.pth", state_dict("original", 40))
    assert classes_in(start(nameless, NEW)) == list(range(40))
    assert "does not name its classes" in caplog.text
    told = start(nameless, NEW, {"checkpoint_classes": "ytvis2019"})
    assert classes_in(told) == list(sources.values())


def test_class_names():
    assert [len(names) for names in KNOWN.values()] == [80, 40, 40, 25]
    assert map_classes(["Giant panda", "owl", "hand"], NEW) == [16, 2, -1]
    assert map_classes(["car", "sedan"], ["sedan", "car"]) == [1, 0]
    assert map_classes(COCO, COCO) == list(range(80))
    assert best_sources(COCO, ["mouse", "Vehical"]) == {1: COCO.index("car")}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "track_head.fcs.0",
            "track_head.fc",
            "(?s)missing: track_head.fcs.0.*not in the model: track_head.fc.",
        ),
        ("track_head.", "match_head.", "not in the model: match_head.fcs.0"),
        ("rpn_head.rpn_cls", "rpn_head.cls", "missing: rpn.classifier"),
    ],
)
def test_renamed_tensors_are_refused(tmp_path, old, new, message):
    state = {name.replace(old, new): value for name, value in state_dict("original", 3).items()}
    path = save(tmp_path / "a.pth", state)
    with pytest.raises(MmvisError, match=message):
        restore_model(config_for(), read_weights(path), "abc")
    with pytest.raises(MmvisError, match=message):
        start(path, "abc")


def test_other_misfits_are_refused(tmp_path):
    weights = read_weights(save(tmp_path / "a.pth", state_dict("original", 3, track_head=False)))
    with pytest.raises(MmvisError, match="missing: track_head"):
        restore_model(config_for(), weights, "abc")
    with pytest.raises(MmvisError, match="3 classes without names, and the annotations have 2"):
        restore_model(config_for(), weights, "ab")
    with pytest.raises(
        MmvisError, match=r"box_head.fcs.0.weight is \[128, 1568\], not \[64, 1568\]"
    ):
        start(weights.path, "ab", {"model.bbox_head.fc_out_channels": 64})
    caffe = save(
        tmp_path / "b.pth", state_dict("original", 3), config="backbone=dict(style='caffe')"
    )
    with pytest.raises(MmvisError, match="caffe-style"):
        start(caffe, "abc")


def test_the_config_sets_the_geometry_of_a_new_run_alone(tmp_path):
    path = save(tmp_path / "a.pth", state_dict("mmdetection", 3))
    assert start(path, "abc", {"model.geometry": "original"}).geometry == PRESETS["original"]
    config = config_for(None, {"model.geometry": "original"})
    assert restore_model(config, read_weights(path), "abc").geometry == PRESETS["mmdetection"]


@pytest.mark.parametrize(
    ("name", "prefix", "backbone"),
    [
        ("resnet18", "module.", {"depth": 18}),
        ("resnet50", "model.backbone.conv_encoder.model.", {"depth": 50}),
        ("resnext50_32x4d", "", {"depth": 50, "type": "ResNeXt", "groups": 32}),
    ],
)
def test_backbones_compute_what_torchvisions_do(tmp_path, name, prefix, backbone):
    theirs, images = torchvision.models.get_model(name), torch.randn(2, 3, 64, 64)
    theirs(images)  # moves the norms' statistics
    torch.save(
        {prefix + key: value for key, value in theirs.state_dict().items()}, tmp_path / "a.pth"
    )
    model = {"pretrained": str(tmp_path / "a.pth"), "backbone": backbone | {"base_channels": 64}}
    config = tiny_config(options={"model": model})
    ours = start_model(config, "abc", starting_weights(config)).backbone(images)[-1]
    expected = torch.nn.Sequential(*list(theirs.children())[:-2]).eval()(images)
    assert (ours - expected).abs().max() < 1e-4 * expected.abs().max()


def test_the_widths_of_resnext101_64x4d():
    backbone = {"type": "ResNeXt", "depth": 101, "groups": 64, "base_channels": 64}
    with torch.device("meta"):
        ours = start_model(tiny_config(options={"model.backbone": backbone}), "a", None).backbone
        theirs = torchvision.models.resnext101_64x4d()
    assert [p.shape for p in ours.parameters()] == [p.shape for p in theirs.parameters()][:-2]
