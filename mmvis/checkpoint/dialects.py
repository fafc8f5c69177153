"""Translates the tensors of other projects' Mask R-CNNs into mmvis's names and class order.

A dialect is one project's way to name and order them. No other module knows those names.
"""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mmvis.base.errors import MmvisError
from mmvis.checkpoint.classes import COCO_IDS
from mmvis.config import geometry

Tensors = dict[str, Tensor]

CLASSIFIER, REGRESSOR, MASK_PREDICTOR = (
    "box_head.classifier",
    "box_head.regressor",
    "mask_head.predictor",
)
ROWS_PER_CLASS = {CLASSIFIER: 1, REGRESSOR: 4, MASK_PREDICTOR: 1}

_MOST_BLOCKS, _MOST_LAYERS = 36, 16
_RESNET_MARK = "layer1.0.conv1.weight"


def _resnet(prefix: str) -> dict[str, str]:
    """Maps torchvision's names of a ResNet's modules, under a prefix, to ours."""
    names = {"conv1": "stem", "bn1": "stem.norm"}
    for stage in range(4):
        for block in range(_MOST_BLOCKS):
            theirs, ours = f"layer{stage + 1}.{block}", f"stages.{stage}.{block}"
            for conv in range(3):
                names[f"{theirs}.conv{conv + 1}"] = f"{ours}.convs.{conv}"
                names[f"{theirs}.bn{conv + 1}"] = f"{ours}.convs.{conv}.norm"
            names[f"{theirs}.downsample.0"] = f"{ours}.shortcut"
            names[f"{theirs}.downsample.1"] = f"{ours}.shortcut.norm"
    return {prefix + theirs: f"backbone.{ours}" for theirs, ours in names.items()}


def _numbered(theirs: str, ours: str, first: int = 0) -> dict[str, str]:
    """Maps a numbered series of modules, whose numbers start at `first`, to ours."""
    return {theirs.format(i + first): f"{ours}.{i}" for i in range(_MOST_LAYERS)}


def _open_mmlab(detector: str, heads: str) -> dict[str, str]:
    """Maps OpenMMLab's names to ours, given the prefixes of the detector and its RoI heads."""
    return {
        **_resnet(f"{detector}backbone."),
        **_numbered(detector + "neck.lateral_convs.{}.conv", "fpn.laterals"),
        **_numbered(detector + "neck.fpn_convs.{}.conv", "fpn.outputs"),
        f"{detector}rpn_head.rpn_conv": "rpn.conv",
        f"{detector}rpn_head.rpn_cls": "rpn.classifier",
        f"{detector}rpn_head.rpn_reg": "rpn.regressor",
        **_numbered(heads + "bbox_head.shared_fcs.{}", "box_head.fcs"),
        f"{heads}bbox_head.fc_cls": CLASSIFIER,
        f"{heads}bbox_head.fc_reg": REGRESSOR,
        **_numbered(heads + "mask_head.convs.{}.conv", "mask_head.convs"),
        f"{heads}mask_head.upsample": "mask_head.upsample",
        f"{heads}mask_head.conv_logits": MASK_PREDICTOR,
    }


def _torchvision() -> dict[str, str]:
    """Maps torchvision's names to ours: those of the published file, and those of today."""
    return {
        **_resnet("backbone.body."),
        **_numbered("backbone.fpn.inner_blocks.{}", "fpn.laterals"),
        **_numbered("backbone.fpn.inner_blocks.{}.0", "fpn.laterals"),
        **_numbered("backbone.fpn.layer_blocks.{}", "fpn.outputs"),
        **_numbered("backbone.fpn.layer_blocks.{}.0", "fpn.outputs"),
        "rpn.head.conv": "rpn.conv",
        "rpn.head.conv.0.0": "rpn.conv",
        "rpn.head.cls_logits": "rpn.classifier",
        "rpn.head.bbox_pred": "rpn.regressor",
        **_numbered("roi_heads.box_head.fc{}", "box_head.fcs", first=6),
        "roi_heads.box_predictor.cls_score": CLASSIFIER,
        "roi_heads.box_predictor.bbox_pred": REGRESSOR,
        **_numbered("roi_heads.mask_head.mask_fcn{}", "mask_head.convs", first=1),
        **_numbered("roi_heads.mask_head.{}.0", "mask_head.convs"),
        "roi_heads.mask_predictor.conv5_mask": "mask_head.upsample",
        "roi_heads.mask_predictor.mask_fcn_logits": MASK_PREDICTOR,
    }


@dataclass(frozen=True)
class Dialect:
    """Describes how one project saves a Mask R-CNN. `modules` maps its module names to ours."""

    name: str
    key_prefix: str  # one that the dialects after this one in DIALECTS lack
    modules: dict[str, str]
    geometry: geometry.Geometry | None
    # The background comes first and has box and mask rows. Ours is last, and has none.
    background_first: bool = False
    # A classifier of 91 rows has each class at its COCO id.
    rows_are_coco_ids: bool = False

    def translate(self, tensors: Mapping[str, Tensor]) -> Tensors:
        """Returns the tensors under our names, with class rows in our order.

        A tensor that the dialect does not know keeps its name.
        """
        renamed = _rename(tensors, self.modules)
        for name, tensor in renamed.items():
            module = name.rpartition(".")[0]
            if self.background_first and module in ROWS_PER_CLASS:
                renamed[name] = self._reorder(tensor, module)
        return renamed

    def _reorder(self, tensor: Tensor, module: str) -> Tensor:
        """Moves the classifier's background row to the end, and drops that of other layers."""
        if not tensor.ndim or len(tensor) % ROWS_PER_CLASS[module]:
            return tensor  # Loading will report its shape.
        by_class = tensor.unflatten(0, (-1, ROWS_PER_CLASS[module]))
        coco = self.rows_are_coco_ids and len(by_class) == COCO_IDS[-1] + 1
        classes = COCO_IDS if coco else list(range(1, len(by_class)))
        order = [*classes, 0] if module == CLASSIFIER else classes
        return by_class[order].flatten(0, 1)


ORIGINAL = Dialect(
    "MaskTrackRCNN or mmdetection 1.x",
    "bbox_head.",
    _open_mmlab("", "") | _numbered("track_head.fcs.{}", "track_head.fcs"),
    geometry.ORIGINAL,
    background_first=True,
)
MMDETECTION = Dialect(
    "mmdetection 2.x or 3.x Mask R-CNN",
    "roi_head.",
    _open_mmlab("", "roi_head."),
    geometry.MMDETECTION,
)
MMTRACKING = Dialect(
    "mmtracking or mmdetection 3.x MaskTrack R-CNN",
    "detector.",
    _open_mmlab("detector.", "detector.roi_head.")
    | _numbered("track_head.embed_head.fcs.{}", "track_head.fcs"),
    geometry.MMTRACKING,
)
TORCHVISION = Dialect(
    "torchvision Mask R-CNN",
    "roi_heads.",
    _torchvision(),
    geometry.TORCHVISION,
    background_first=True,
    rows_are_coco_ids=True,
)
DIALECTS = (MMTRACKING, TORCHVISION, MMDETECTION, ORIGINAL)


def recognise(tensors: Mapping[str, Tensor], path: Path) -> Dialect:
    """Returns the dialect that the tensors' names belong to, or refuses the file."""
    if "rpn.head.conv.1.0.weight" in tensors:
        raise MmvisError(
            f"{path} is torchvision's Mask R-CNN v2, which is another network. "
            "Use the weights of maskrcnn_resnet50_fpn."
        )
    for dialect in DIALECTS:
        if any(name.startswith(dialect.key_prefix) for name in tensors):
            return dialect
    for name in tensors:
        if name.endswith(_RESNET_MARK):
            return Dialect("ResNet", "", _resnet(name.removesuffix(_RESNET_MARK)), None)
    raise MmvisError(
        f"{path} holds neither a Mask R-CNN nor VidEoMT, nor a ResNet or DINOv2, under "
        "names that mmvis knows. "
        "docs/weights.md lists the files that it opens."
    )


def to_original(tensors: Mapping[str, Tensor]) -> OrderedDict[str, Tensor]:
    """Returns our tensors under the original's names, with class rows in its order.

    Its box and mask layers get zeros for the background, since it never reads those rows.
    """
    ordered = dict(tensors)
    for name, tensor in tensors.items():
        module = name.rpartition(".")[0]
        if module == CLASSIFIER:
            ordered[name] = tensor.roll(1, 0)
        elif module in ROWS_PER_CLASS:
            ordered[name] = torch.cat([torch.zeros_like(tensor[: ROWS_PER_CLASS[module]]), tensor])
    renamed = _rename(ordered, {ours: theirs for theirs, ours in ORIGINAL.modules.items()})
    return OrderedDict((name, tensor.contiguous()) for name, tensor in renamed.items())


def _rename(tensors: Mapping[str, Tensor], modules: Mapping[str, str]) -> Tensors:
    renamed = {}
    for name, tensor in tensors.items():
        module, _, leaf = name.rpartition(".")
        if leaf != "num_batches_tracked":
            renamed[f"{modules[module]}.{leaf}" if module in modules else name] = tensor
    return renamed
