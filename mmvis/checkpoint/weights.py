"""Reads any checkpoint that mmvis can open into one form, whichever project wrote it."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from torch import Tensor

from mmvis.checkpoint import dialects, native, vit_dialects
from mmvis.checkpoint.classes import KNOWN
from mmvis.checkpoint.containers import read_container
from mmvis.checkpoint.dialects import Dialect, Tensors
from mmvis.config.geometry import VIDEOMT, Geometry
from mmvis.config.original import family_of
from mmvis.config.schema import QUERY, RCNN

_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")


@dataclass(frozen=True)
class Weights:
    """Holds a checkpoint's tensors under mmvis's names, with all that the file says of them."""

    path: Path
    dialect: str
    tensors: Tensors  # under our names, with our order of class rows
    geometry: Geometry | None  # None for a backbone alone
    classes: list[str] | None  # None if the file does not tell
    progress: native.Progress | None
    optimizer: dict[str, Any] | None  # as TrainStep.state() gives it
    style: str | None  # of the ResNet, if the file tells
    meta: native.Meta | None = None  # for our own files
    family: str = RCNN  # the model.type that takes them
    # What a config must say, by dotted key, for another project's tensors to fit.
    settings: dict[str, object] = field(default_factory=dict)

    @property
    def class_count(self) -> int:
        """Counts the classes, without the background. A backbone has none."""
        return len(self.meta.classes) if self.meta else _class_count(self.tensors)

    @property
    def is_backbone(self) -> bool:
        """Tells whether the file holds a backbone alone."""
        return self.geometry is None

    @property
    def has_match_head(self) -> bool:
        """Tells whether the file holds the head that embeds objects for tracking."""
        return any(name.startswith("track_head.") for name in self.tensors)

    @property
    def expects_match_head(self) -> bool:
        """Tells whether a match head belongs in the file. A plain Mask R-CNN has none."""
        plain = self.dialect in (dialects.TORCHVISION.name, dialects.MMDETECTION.name)
        # mmdetection 1.x shares the original's names, and only its COCO classes give it away.
        coco = self.dialect == dialects.ORIGINAL.name and self.class_count == len(KNOWN["coco"])
        return not (plain or coco)


def read_weights(path: Path) -> Weights:
    """Reads a checkpoint of mmvis or of a project whose dialect is known."""
    return _interpret(read_container(path), path)


def read_backbone(path: Path) -> Weights:
    """Reads weights for a timm backbone or a user's own, whose tensors keep their names."""
    content = read_container(path)
    if native.unpack_meta(content, path):
        return _interpret(content, path)
    tensors = {f"backbone.{name}": tensor for name, tensor in _tensors(content).items()}
    return Weights(path, "a backbone", tensors, None, None, None, None, None)


def _interpret(content: dict[str, Any], path: Path) -> Weights:
    if meta := native.unpack_meta(content, path):
        return Weights(
            path=path,
            dialect=f"mmvis, format {content['version']}",
            tensors=_tensors(content),
            geometry=meta.geometry,
            classes=meta.classes,
            progress=meta.progress,
            optimizer=content.get("optimizer"),
            style=_lookup(meta.config, "model", "backbone", "style"),
            meta=meta,
            family=family_of(meta.config),
        )

    foreign = _tensors(content)
    if vit := vit_dialects.read_vit(foreign, path):
        trained = VIDEOMT if _class_count(vit.tensors) else None
        named = (path, vit.dialect, vit.tensors, trained, vit.classes)
        return Weights(*named, None, None, None, family=QUERY, settings=vit.settings)

    dialect = dialects.recognise(foreign, path)
    tensors = dialect.translate(foreign)
    geometry = dialect.geometry
    # torchvision runs its COCO weights with eps = 0. Their frozen norms count no batches.
    counts_batches = any(name.endswith("num_batches_tracked") for name in foreign)
    if geometry and dialect is dialects.TORCHVISION and not counts_batches:
        geometry = replace(geometry, bn_eps=0.0)

    epoch, step = (_lookup(content, "meta", name) for name in ("epoch", "iter"))
    counted = isinstance(epoch, int) and isinstance(step, int)
    config_text = _lookup(content, "meta", "config") or _lookup(content, "meta", "cfg")
    style = re.search(r"style=['\"](caffe|pytorch)", str(config_text))
    return Weights(
        path=path,
        dialect=dialect.name,
        tensors=tensors,
        geometry=geometry,
        classes=_class_names(content, _class_count(tensors)),
        progress=native.Progress(epoch, 0, step) if counted else None,
        optimizer=_sgd_state(content, foreign, dialect),
        style=style[1] if style else None,
    )


def _lookup(content: Any, *keys: object) -> Any:
    """Returns the value at a path of keys in nested dicts, or None."""
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content


def _tensors(content: dict[str, Any]) -> Tensors:
    """Returns a file's state dict, wherever the file keeps it, without DataParallel's prefix."""
    inner = (content.get(key) for key in ("state_dict", "model"))
    state = next((value for value in inner if isinstance(value, dict)), content)
    return {
        name.removeprefix("module."): value.detach()
        for name, value in state.items()
        if isinstance(name, str) and isinstance(value, Tensor)
    }


def _class_count(tensors: Tensors) -> int:
    names = (f"{layer}.bias" for layer in (dialects.CLASSIFIER, vit_dialects.CLASSIFIER))
    return next((tensors[name].numel() - 1 for name in names if name in tensors), 0)


def _class_names(content: dict[str, Any], count: int) -> list[str] | None:
    """Returns the class names that OpenMMLab's files store, or COCO's if there are 80."""
    for keys in (("CLASSES",), ("dataset_meta", "classes"), ("dataset_meta", "CLASSES")):
        names = _lookup(content, "meta", *keys)
        listed = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        if listed and len(names) == count > 0:
            return list(names)
    return KNOWN["coco"] if count == len(KNOWN["coco"]) else None


def _sgd_state(
    content: dict[str, Any], foreign: Tensors, dialect: Dialect
) -> dict[str, Any] | None:
    """Returns the momenta of a foreign SGD under our names, or None if they cannot be matched.

    They can if its one group lists all parameters, in the state dict's order.
    """
    groups = _lookup(content, "optimizer", "param_groups")
    keys = _lookup(groups[0], "params") if isinstance(groups, list) and len(groups) == 1 else None
    names = [name for name in foreign if not name.endswith(_STATISTICS)]
    if not isinstance(keys, list) or len(keys) != len(names):
        return None
    found = {
        name: _lookup(content, "optimizer", "state", key, "momentum_buffer")
        for name, key in zip(names, keys, strict=True)
    }
    buffers = {name: buffer for name, buffer in found.items() if isinstance(buffer, Tensor)}
    return {"momentum_buffer": dialect.translate(buffers)}
