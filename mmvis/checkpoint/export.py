"""Writes a checkpoint's weights for sharing, without its training state and its paths."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mmvis.base.errors import MmvisError
from mmvis.base.files import spelt_out
from mmvis.base.outputs import claim
from mmvis.checkpoint import native
from mmvis.checkpoint.containers import write_container
from mmvis.checkpoint.dialects import to_original
from mmvis.checkpoint.weights import Weights
from mmvis.config.geometry import ORIGINAL
from mmvis.config.schema import RCNN
from mmvis.config.sharing import without_paths


def export(weights: Weights, out: Path, original_names: bool) -> None:
    """Writes the weights to a .safetensors or .pth file, under our names or the original's."""
    meta = weights.meta
    if meta is None:
        raise MmvisError(f"{weights.path} ({weights.dialect}) is not an mmvis checkpoint.")
    if out.suffix not in (".safetensors", ".pth"):
        raise MmvisError(f"Cannot write {out}: end the name in .onnx, .safetensors or .pth.")
    content = _content(weights, meta, original_names)
    with (
        claim(out.parent, [out.name], "name", [weights.path]) as outputs,
        outputs.writing(out.name) as draft,
    ):
        write_container(draft, content, legacy=original_names)


def _content(weights: Weights, meta: native.Meta, original_names: bool) -> dict[str, Any]:
    if not original_names:
        content = native.pack(replace(meta, config=without_paths(meta.config)), weights.tensors)
        return content | {"meta": spelt_out(content["meta"])}
    if weights.family != RCNN:
        raise MmvisError(f"The original has no {weights.family}. Export it without --original.")
    if meta.geometry != ORIGINAL:
        raise MmvisError(
            f"{weights.path} was trained under another geometry than the original's, where its "
            "boxes and masks would be off. Export it without --original, or train with "
            "--cfg-options model.geometry=original."
        )
    theirs = {"epoch": meta.progress.epoch, "iter": meta.progress.iter, "CLASSES": meta.classes}
    return {"meta": theirs, "state_dict": to_original(weights.tensors)}
