"""Translates other projects' files of VidEoMT, and of the DINOv2 that it starts from."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from torch import Tensor

from mmvis.base.errors import MmvisError
from mmvis.base.files import read_json
from mmvis.checkpoint.classes import KNOWN
from mmvis.checkpoint.dialects import Tensors
from mmvis.config.query import HEAD_WIDTH
from mmvis.config.schema import ClassSet

CLASSIFIER = "heads.classifier"

# Each pattern rewrites the start of a name. The authors' ViT is timm's.
_TIMM = {
    r"cls_token": "class_token",
    r"reg_token": "registers",
    r"pos_embed": "positions",
    r"patch_embed\.proj": "patches",
    r"(blocks\.\d+)\.norm1": r"\1.attention_norm",
    r"(blocks\.\d+)\.attn\.qkv": r"\1.qkv",
    r"(blocks\.\d+)\.attn\.proj": r"\1.projection",
    r"(blocks\.\d+)\.ls1\.gamma": r"\1.projection.gain",
    r"(blocks\.\d+)\.norm2": r"\1.mlp_norm",
    r"(blocks\.\d+)\.mlp\.fc1": r"\1.expand",
    r"(blocks\.\d+)\.mlp\.fc2": r"\1.contract",
    r"(blocks\.\d+)\.ls2\.gamma": r"\1.contract.gain",
    r"norm": "norm",
}
_LAYER = r"(?:encoder\.layer|layers)\.(\d+)\."
_TRANSFORMERS = {
    r"embeddings\.cls_token": "class_token",
    r"embeddings\.register_tokens": "registers",
    r"embeddings\.position_embeddings(\.weight)?": "positions",
    r"embeddings\.patch_embeddings\.projection": "patches",
    _LAYER + r"norm1": r"blocks.\1.attention_norm",
    _LAYER + r"attention\.(?:attention\.)?([qkv])(?:_proj|uery|ey|alue)": r"blocks.\1.\2",
    _LAYER + r"attention\.(out_proj|output\.dense)": r"blocks.\1.projection",
    _LAYER + r"layer_scale1\.lambda1": r"blocks.\1.projection.gain",
    _LAYER + r"norm2": r"blocks.\1.mlp_norm",
    _LAYER + r"mlp\.fc1": r"blocks.\1.expand",
    _LAYER + r"mlp\.fc2": r"blocks.\1.contract",
    _LAYER + r"layer_scale2\.lambda1": r"blocks.\1.contract.gain",
    r"layernorm": "norm",
}
_STAGE = r"(?:upscale|upscale_block\.block)\.(\d)\."
_NAMES = {
    **{rf"(?:encoder\.backbone\.)?{k}": f"backbone.{x}" for k, x in _TIMM.items()},
    **{theirs: f"backbone.{ours}" for theirs, ours in _TRANSFORMERS.items()},
    r"q|query": "queries",
    r"query_updater": "updater",
    r"class_head|class_predictor": CLASSIFIER,
    r"mask_head\.([024])": r"heads.embed.\1",
    **{rf"mask_head\.fc{layer + 1}": f"heads.embed.{2 * layer}" for layer in range(3)},
    _STAGE + r"conv1": r"heads.upscale.\1.spread",
    _STAGE + r"conv2": r"heads.upscale.\1.blend",
    _STAGE + r"(?:norm|layernorm2d)": r"heads.upscale.\1.norm",
}
_UNUSED = ("attn_mask_probs", "empty_weight", "mask_token", "pixel_mean", "pixel_std")
_TIMM_MARK, _TRANSFORMERS_MARK = "blocks.0.ls1.gamma", ".0.layer_scale1.lambda1"
_FILE_MARKS: dict[str, ClassSet] = {
    "yt_2019": "ytvis2019",
    "yt_2021": "ytvis2021",
    "yt_2022": "ytvis2021",  # That year added long videos, and no classes.
    "ovis": "ovis",
}


class VitFile(NamedTuple):
    """Holds such a file's tensors under our names, with the sizes that they imply."""

    dialect: str
    tensors: Tensors
    classes: list[str] | None
    settings: dict[str, object]  # what a config must say for these tensors to fit


class _HubConfig(msgspec.Struct):
    """Holds what mmvis needs of the config.json that transformers saves beside its weights."""

    model_type: str = ""
    id2label: dict[int, str] = {}
    num_blocks: int | None = None
    hidden_size: int = HEAD_WIDTH
    num_attention_heads: int = 1
    hidden_act: Any = "gelu"


def read_vit(foreign: Mapping[str, Tensor], path: Path) -> VitFile | None:
    """Translates the tensors of VidEoMT or DINOv2. Returns None for any other network."""
    hub = any(name.endswith(_TRANSFORMERS_MARK) for name in foreign)
    if not hub and not any(name.endswith(_TIMM_MARK) for name in foreign):
        return None
    tensors = _translate(foreign)
    if "backbone.positions" not in tensors:
        return None
    hub_config = _read_hub_config(path) if hub else _HubConfig()
    depth = sum(name.endswith(".contract.gain") for name in tensors)
    schedules = [x.numel() for name, x in foreign.items() if name.endswith("attn_mask_probs")]
    query_blocks = next(iter(schedules), 4 if depth > 12 else 3)
    settings: dict[str, object] = {
        "model.backbone.width": tensors["backbone.positions"].shape[1],
        "model.backbone.depth": depth,
        "model.backbone.registers": len(tensors["backbone.registers"]),
        "model.query_blocks": hub_config.num_blocks or query_blocks,
    }
    if "queries.weight" not in tensors or f"{CLASSIFIER}.bias" not in tensors:
        backbone = {name: x for name, x in tensors.items() if name.startswith("backbone.")}
        return VitFile("DINOv2", backbone, None, settings)

    classes = _class_names(hub_config, path, len(tensors[f"{CLASSIFIER}.bias"]) - 1)
    settings["model.backbone.grid"] = math.isqrt(len(tensors["backbone.positions"]))
    if [name.lower() for name in classes or []] == [name.lower() for name in KNOWN["ovis"]]:
        settings["data.test.img_scale"] = (1333, 544)  # as its published model was scored
    settings["model.queries"] = len(tensors["queries.weight"])
    return VitFile(
        f"VidEoMT of {'transformers' if hub else 'its authors'}", tensors, classes, settings
    )


def _translate(foreign: Mapping[str, Tensor]) -> Tensors:
    """Renames the tensors, and joins or splits those that mmvis lays out differently.

    A tensor that no table knows keeps its name.
    """
    tensors = {_renamed(name): x for name, x in foreign.items() if not name.endswith(_UNUSED)}
    for name in [name for name in tensors if ".q." in name]:
        parts = [name.replace(".q.", f".{part}.") for part in "qkv"]
        if all(part in tensors for part in parts):
            tensors[name.replace(".q.", ".qkv.")] = torch.cat([tensors.pop(x) for x in parts])
    if {"backbone.positions", "backbone.class_token"} <= tensors.keys():
        token, table = (
            tensors[f"backbone.{x}"].flatten(0, -2) for x in ("class_token", "positions")
        )
        if math.isqrt(len(table)) ** 2 != len(table):  # The class token has a position too.
            token, table = token + table[:1], table[1:]
        registers = tensors.get("backbone.registers", token[:0]).flatten(0, -2)
        tensors |= {"backbone.class_token": token, "backbone.positions": table}
        tensors["backbone.registers"] = registers
    return tensors


def _renamed(name: str) -> str:
    inner = name.removeprefix("backbone.").removeprefix("network.")
    for theirs, ours in _NAMES.items():
        if found := re.match(rf"(?:{theirs})(?=\.|$)", inner):
            return found.expand(ours) + inner[found.end() :]
    return name


def _read_hub_config(weights: Path) -> _HubConfig:
    path = weights.with_name("config.json")
    found = read_json(path, _HubConfig) if path.is_file() else _HubConfig()
    if not found.model_type.startswith(("videomt", "eomt", "dinov2")):
        return _HubConfig()  # It belongs to something else.
    if found.hidden_size != HEAD_WIDTH * found.num_attention_heads or found.hidden_act != "gelu":
        raise MmvisError(
            f"{path} describes a ViT whose heads are not {HEAD_WIDTH} wide, or whose activation is "
            "not gelu. mmvis runs only those of DINOv2's kind."
        )
    return found


def _class_names(hub_config: _HubConfig, path: Path, count: int) -> list[str] | None:
    """Returns the class names in config.json or, for the authors' files, by the file's name."""
    names = [hub_config.id2label.get(label, "LABEL_") for label in range(count)]
    if len(hub_config.id2label) == count and not any(x.startswith("LABEL_") for x in names):
        return names
    for mark, known in _FILE_MARKS.items():
        if mark in path.name and len(KNOWN[known]) == count:
            return KNOWN[known]
    return KNOWN["coco"] if count == len(KNOWN["coco"]) else None
