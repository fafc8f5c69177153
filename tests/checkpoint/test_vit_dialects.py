import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmvis import MmvisError, load_config, load_model
from mmvis.checkpoint.classes import KNOWN
from mmvis.checkpoint.start import start_model
from mmvis.checkpoint.stored_config import config_for
from mmvis.checkpoint.weights import read_weights
from mmvis.model.backbones.vit import run_blocks
from tests.model.query.oracle import new_oracle, opened
from tests.support import TINY, edit_json, write_video

VIT = "encoder.backbone."
TO_AUTHORS = {
    "embeddings.cls_token": VIT + "cls_token",
    "embeddings.register_tokens": VIT + "reg_token",
    "embeddings.position_embeddings.weight": VIT + "pos_embed",
    "embeddings.patch_embeddings.projection": VIT + "patch_embed.proj",
    "^layers": VIT + "blocks",
    "attention.q_proj": "attn.qkv",
    "attention.out_proj": "attn.proj",
    r"layer_scale(.)\.lambda1": r"ls\1.gamma",
    r"^layernorm": VIT + "norm",
    r"^query\.": "q.",
    "class_predictor": "class_head",
    "mask_head.fc(.)": lambda found: f"mask_head.{2 * int(found[1]) - 2}",
    "upscale_block.block": "upscale",
    "layernorm2d": "norm",
}


def as_the_authors_save(state):
    renamed = {}
    for name, tensor in state.items():
        if "q_proj" in name:
            tensor = torch.cat([state[name.replace("q_proj", f"{x}_proj")] for x in "qkv"])
        if not re.search("[kv]_proj|mask_token", name):
            for old, new in TO_AUTHORS.items():
                name = re.sub(old, new, name)
            prefix = "" if name.startswith("criterion") else "backbone."
            renamed[prefix + name] = tensor[None] if name.endswith("pos_embed") else tensor
    return renamed


@pytest.mark.parametrize("nested", [False, True])
def test_the_authors_layout_gives_what_the_hubs_does(tmp_path, nested):
    oracle = new_oracle(classes=KNOWN["ytvis2021"])
    oracle.save_pretrained(tmp_path)
    state, path = as_the_authors_save(oracle.state_dict()), tmp_path / "yt_2021_vit_small.pth"
    torch.save({"model": state} if nested else state, path)
    (theirs, config), (hubs, _) = opened(path), opened(tmp_path / "model.safetensors")
    assert theirs.classes == hubs.classes == KNOWN["ytvis2021"]
    assert config.model.query_blocks == 2
    torch.testing.assert_close(theirs.state_dict(), hubs.state_dict(), rtol=0, atol=0)


def test_classes_move_by_name_and_other_kinds_are_refused(tmp_path):
    oracle, path = new_oracle(), tmp_path / "model.safetensors"
    oracle.save_pretrained(tmp_path)
    weights = read_weights(path)
    model = start_model(config_for(weights, None, {"load_from": path}), ["ant", "Cat"], weights)
    ours, theirs = model.heads.classifier.weight, oracle.class_predictor.weight
    assert torch.equal(ours[1:], theirs[[0, 3]]) and not (ours[0] == theirs).all(1).any()

    with pytest.raises(MmvisError, match="is for model.type VidEoMT.* such as videomt_small"):
        start_model(load_config(TINY), ["cat"], weights)
    edit_json(tmp_path / "config.json", lambda config: config.update(num_attention_heads=2))
    with pytest.raises(MmvisError, match="heads are not 64 wide"):
        read_weights(path)


@pytest.mark.parametrize("registers", [0, 4])
def test_dinov2_is_resized_to_patches_of_16(tmp_path, registers):
    transformers = pytest.importorskip("transformers")
    name = "Dinov2WithRegisters" if registers else "Dinov2"
    shape = {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 3, "image_size": 56}
    kind, settings = (getattr(transformers, name + part) for part in ("Model", "Config"))
    dino = kind(settings(**shape, patch_size=14))
    for parameter in dino.eval().requires_grad_(False).parameters():
        parameter.add_(0.05 * torch.randn_like(parameter))
    dino.save_pretrained(tmp_path)
    weights = read_weights(tmp_path / "model.safetensors")
    config = config_for(weights, None, {"model.backbone.grid": 4})
    vit = start_model(config, ["cat"], weights).backbone

    image = torch.randn(1, 3, 56, 56)
    patches = F.unfold(image, 14, stride=14).mT.reshape(16, 3, 14, 14)
    larger = F.interpolate(patches, 16, mode="bicubic", antialias=True).view(1, 16, -1)
    tokens = run_blocks(vit.blocks, vit.embed(F.fold(larger.mT, 64, 16, stride=16)))
    torch.testing.assert_close(vit.norm(tokens), dino(image).last_hidden_state, rtol=0, atol=1e-4)


def test_the_authors_file_of_2022_has_the_classes_of_2021_and_no_year_is_guessed(tmp_path):
    path = tmp_path / "yt_2022_vit_large_42.6.pth"
    torch.save(as_the_authors_save(new_oracle(classes=KNOWN["ytvis2021"]).state_dict()), path)
    assert load_model(path, device="cpu").classes == KNOWN["ytvis2021"]
    path = path.rename(tmp_path / "renamed.pth")
    with pytest.raises(MmvisError, match="40 classes without names.*checkpoint_classes=ytvis2021"):
        load_model(path, device="cpu")
    named = load_model(path, device="cpu", options={"checkpoint_classes": "ytvis2021"})
    assert named.classes == KNOWN["ytvis2021"]


def test_a_folder_of_transformers_is_taken_as_weights(tmp_path, mmvis):
    new_oracle().save_pretrained(folder := tmp_path / "saved")
    video = write_video(tmp_path / "a.mkv", np.zeros((1, 32, 32, 3), np.uint8))
    assert mmvis("track", folder, video, "--out", tmp_path / "out", "--size", 64)[0] == 0
    report = mmvis("inspect", folder, "--cfg-options", "seed=1")[1]
    assert "VidEoMT of transformers" in report and "Fresh      nothing" in report
    new_oracle().save_pretrained(tmp_path / "shards", max_shard_size="100KB")
    assert "weights in shards" in mmvis("inspect", tmp_path / "shards")[2]
