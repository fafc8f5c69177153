"""Handles the keys of the original's configs that the typed settings lack, or hold elsewhere.

Configs and checkpoints have them, so each is checked when it is loaded, and then dropped or moved.
"""

from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.config.convert import Report
from mmvis.config.schema import RCNN, Config
from mmvis.config.sections import Values, names_plugin, plain

_SPLITS, _TEST_SPLITS = ("data.train", "data.val", "data.test"), ("data.val", "data.test")
_EXTRACTORS = ("model.bbox_roi_extractor", "model.mask_roi_extractor")
_STAGES = ("train_cfg.rpn", "train_cfg.rcnn")
_DATASETS = ("YTVOSDataset", "YTVISDataset", "OVISDataset")  # Their files have one layout.
_ABSENT: Any = object()


def _each(sections: tuple[str, ...], **values: object) -> Values:
    return {f"{section}.{key}": value for section in sections for key, value in values.items()}


# mmvis implements one value of each.
FIXED: Values = {
    "model.backbone.num_stages": 4,
    "model.backbone.out_indices": [0, 1, 2, 3],
    "model.backbone.norm_eval": True,
    "model.backbone.with_cp": False,
    "model.backbone.normalize.type": "BN",
    "model.neck.type": "FPN",
    "model.neck.num_outs": 5,
    "model.rpn_head.type": "RPNHead",
    "model.rpn_head.anchor_strides": [4, 8, 16, 32, 64],
    "model.rpn_head.use_sigmoid_cls": True,
    **_each(_EXTRACTORS, type="SingleRoIExtractor", featmap_strides=[4, 8, 16, 32]),
    **_each(_EXTRACTORS, **{"roi_layer.type": "RoIAlign"}),
    "model.bbox_head.type": "SharedFCBBoxHead",
    "model.bbox_head.reg_class_agnostic": False,
    **_each(("model.track_head",), type="TrackHead", with_avg_pool=False, dynamic=True),
    **_each(("model.mask_head",), type="FCNMaskHead", class_agnostic=False),
    **_each(_STAGES, debug=False, **{"sampler.type": "RandomSampler"}),
    **_each(_STAGES, **{"assigner.type": "MaxIoUAssigner", "assigner.ignore_iof_thr": -1}),
    "train_cfg.rpn.sampler.add_gt_as_proposals": False,
    **_each(("train_cfg.rpn_proposal", "test_cfg.rpn"), nms_across_levels=False),
    "test_cfg.rcnn.nms.type": "nms",
    **_each(("data.train",), with_mask=True, with_label=True, with_track=True, test_mode=False),
    **_each(_SPLITS, extra_aug=None, resize_keep_ratio=True),
    **_each(_TEST_SPLITS, flip_ratio=0, overhead=False, least_crop=1, colour_jitter=0),
    **_each(_TEST_SPLITS, with_empty=False, ignore_crowds=False, repeat=1, aug_ref_bbox_param=None),
    "workflow": [["train", 1]],
}
# These have no effect, whatever their values.
IGNORED = (
    *_each(_SPLITS, with_crowd=0, type=0),
    *_each(_TEST_SPLITS, with_mask=0, with_label=0, with_track=0, test_mode=0),
)
# Each repeats what another key decides.
REPEATED = {
    "model.neck.in_channels": "model.backbone.out_channels",
    **{
        f"model.{part}.in_channels": "model.neck.out_channels"
        for part in ("rpn_head", "bbox_head", "track_head", "mask_head")
    },
    **_each(_EXTRACTORS, out_channels="model.neck.out_channels"),
    "model.bbox_head.roi_feat_size": "model.bbox_roi_extractor.roi_layer.out_size",
    "model.track_head.roi_feat_size": "model.bbox_roi_extractor.roi_layer.out_size",
    "train_cfg.rcnn.mask_size": "model.mask_size",
    **_each(_TEST_SPLITS, img_norm_cfg="data.train.img_norm_cfg"),
}
# Each stands elsewhere in the typed settings.
_LINKING = {
    f"model.track_head.{name}": f"test_cfg.tracker.{name}"
    for name in ("match_coeff", "bbox_dummy_iou")
}
MOVED = _LINKING | _each(("model.bbox_head", "model.mask_head"), num_classes="model.num_classes")
# Later releases of mmdetection 1 spell out each loss. Here are our name for it, and what it is.
_LOSSES: dict[str, tuple[str, Values]] = {
    "rpn_head.loss_cls": ("loss_rpn_cls", {"type": "CrossEntropyLoss", "use_sigmoid": True}),
    "rpn_head.loss_bbox": ("loss_rpn_reg", {"type": "SmoothL1Loss"}),
    "bbox_head.loss_cls": ("loss_cls", {"type": "CrossEntropyLoss", "use_sigmoid": False}),
    "bbox_head.loss_bbox": ("loss_reg", {"type": "SmoothL1Loss", "beta": 1.0}),
    "mask_head.loss_mask": ("loss_mask", {"type": "CrossEntropyLoss", "use_mask": True}),
}
_LATER_KEYS = (
    "model.roi_head", "model.detector", "model.train_cfg", "data.samples_per_gpu",
    "train_dataloader", "runner",
)  # fmt: skip


def family_of(values: Values) -> Any:
    """Returns model.type, which the original's configs need not state."""
    return RCNN if (family := _get(values, "model.type")) is _ABSENT else family


def refuse_later_spelling(values: Values, where: object) -> None:
    """Refuses a config of mmdetection 2 or 3 or of mmtracking, and says what to do instead."""
    values = values | {"model": {}} if names_plugin(values.get("model")) else values
    if found := [key for key in _LATER_KEYS if _get(values, key) is not _ABSENT]:
        raise MmvisError(
            f"{where} is a config of mmdetection 2 or 3, or of mmtracking (it has {found[0]}), and "
            "mmvis reads those of the original MaskTrack R-CNN. Start a file with _base_ = "
            '"masktrack_r50_fpn_1x_youtubevos", and add your changes by docs/reference/config.md. '
            "The checkpoints of those projects load as they are."
        )


def keep_original_places(before: Values, merged: Values) -> None:
    """Moves each key of `merged` that has two spellings to where the original has it.

    So while files and options merge, the later of the two spellings wins, and `_delete_` clears the
    same keys as in the original.
    """
    if family_of(merged) != RCNN:
        return
    if isinstance(_get(merged, "test_cfg.detection"), dict):
        for name, value in _pop(merged, "test_cfg.detection").items():
            _put(merged, f"test_cfg.rcnn.{name}", value)
    for old, new in _LINKING.items():
        if not names_plugin(_get(merged, "test_cfg.tracker")):
            _put(merged, old, _pop(merged, new))
        if names_plugin(_get(merged, "model.track_head")) and _get(merged, old) is _ABSENT:
            _put(merged, old, _get(before, old))


def translate(values: Values, report: Report) -> tuple[Values, Values]:
    """Returns the values under the schema's keys alone, and apart from them the REPEATED keys."""
    values = plain(values)
    # The options of a user's network are its own, whatever their names.
    network = {"model": values.pop("model")} if names_plugin(values.get("model")) else {}
    for key in ("dataset_type", *(f"{split}.type" for split in _SPLITS)):
        if (value := _get(values, key)) not in (_ABSENT, *_DATASETS):
            report(
                f"{key} = {value!r} is not supported. Set it to {_DATASETS[0]!r}, and bring labels "
                "of another format into that one with mmvis convert."
            )
            break  # The splits may only repeat dataset_type.
    for key in IGNORED:
        _pop(values, key)
    _move_losses(values, report)
    for old, new in MOVED.items():
        value = _pop(values, old)
        if value is not None and not names_plugin(_get(values, new.rpartition(".")[0])):
            _put(values, new, value)
    for key, supported in FIXED.items():
        if not _is_option(values, key):
            _require(values, key, supported, report)
    repeated = {key: _pop(values, key) for key in REPEATED if not _is_option(values, key)}
    _fill_test_splits(values)
    values |= network
    return values, {key: value for key, value in repeated.items() if value not in (None, _ABSENT)}


def repeated_key_faults(repeated: Values, config: Config) -> Iterator[str]:
    """Yields a fault for each REPEATED key that contradicts the key that it repeats."""
    for key, value in repeated.items():
        with suppress(AttributeError):  # A user's part has no such setting to compare with.
            expected = plain(msgspec.to_builtins(attrgetter(REPEATED[key])(config)))
            stated = {"to_rgb": True} | value if isinstance(value, dict) else value
            if stated != expected:
                yield f"{key} = {value!r} does not fit {REPEATED[key]}. Set it to {expected!r}."


def _is_option(values: Values, key: str) -> bool:
    """Tells whether a key lies within a user's or timm's part, and so is an option of that part."""
    part = _get(values, ".".join(key.split(".")[:2]))
    return names_plugin(part) or _get(part, "type") == "timm"


def _require(values: Values, key: str, supported: object, report: Report) -> None:
    if (value := _pop(values, key)) not in (_ABSENT, supported):
        report(f"{key} = {value!r} is not supported. Set it to {supported!r}.")


def _move_losses(values: Values, report: Report) -> None:
    """Turns the loss sections of later mmdetection 1 configs into train_cfg.loss_weights."""
    _put(values, "train_cfg.rpn.smoothl1_beta", _pop(values, "model.rpn_head.loss_bbox.beta"))
    for place, (name, definition) in _LOSSES.items():
        key, weight_key = f"model.{place}", f"train_cfg.loss_weights.{name}"
        for option, supported in definition.items():
            _require(values, f"{key}.{option}", supported, report)
        weight = _pop(values, f"{key}.loss_weight")
        if weight != 1 and _get(values, weight_key) is _ABSENT:
            _put(values, weight_key, weight)
        if (rest := _pop(values, key)) not in (_ABSENT, {}):
            report(f"{key} = {rest!r} is not supported. Only its loss_weight can vary.")


def _fill_test_splits(values: Values) -> None:
    """Lets data.val and data.test stand in for each other. Without either, both are empty."""
    scale = _get(values, "data.train.img_scale")
    if not isinstance(scale, list) or not scale:
        return
    largest = scale[-1] if isinstance(scale[-1], list) else scale
    given = [split for key in _TEST_SPLITS if (split := _get(values, key)) not in (_ABSENT, None)]
    stand_in = given[0] if given else {"ann_file": None, "img_prefix": "", "img_scale": largest}
    for key in _TEST_SPLITS:
        if _get(values, key) in (_ABSENT, None):
            _put(values, key, stand_in)


def _get(values: Any, key: str) -> Any:
    for name in filter(None, key.split(".")):
        values = values.get(name, _ABSENT) if isinstance(values, dict) else _ABSENT
    return values


def _pop(values: Values, key: str) -> Any:
    section, _, name = key.rpartition(".")
    inner = _get(values, section)
    return inner.pop(name, _ABSENT) if isinstance(inner, dict) else _ABSENT


def _put(values: Any, key: str, value: object) -> None:
    if value is _ABSENT:
        return
    *sections, name = key.split(".")
    for section in sections:
        values = values.setdefault(section, {})
        if not isinstance(values, dict):
            return  # The schema will name this.
    values[name] = value
