"""Checks a config's plain values, and refuses whatever would not take effect as written."""

import re
from collections.abc import Iterator

from mmvis.base.errors import MmvisError, counted, suggestion
from mmvis.config.convert import OWN_CLASS, convert, fields_of
from mmvis.config.loader import SHARED_NAMES
from mmvis.config.original import family_of, repeated_key_faults, translate
from mmvis.config.rcnn import ResNetConfig
from mmvis.config.schema import (
    FAMILIES,
    Config,
    PluginConfig,
    QueryConfig,
    RcnnConfig,
    ScheduleConfig,
    SplitConfig,
)
from mmvis.config.sections import Values, leaves, names_plugin

_PART_TYPE = re.compile(r"(model\.(extra_heads\.)?\w+|test_cfg\.tracker|optimizer|lr_config)\.type")


def checked_family(values: Values, where: str) -> str:
    """Returns the values' model.type, or refuses one that is neither mmvis's nor a class's."""
    if (family := str(family_of(values))) not in FAMILIES and ":" not in family:
        advice = f"{suggestion(family, FAMILIES)} {OWN_CLASS}"
        raise MmvisError(f"{where}: model.type = {family!r} is not supported. {advice}")
    return family


def check(values: Values, where: str) -> Config:
    """Returns the values as typed settings, or reports all their faults in one message.

    This imports nothing that the values name.
    """
    family = checked_family(values, where)
    ours = values | {"model": {}} if names_plugin(values.get("model")) else values
    for key, value in leaves(ours):  # A dot for the colon would cause many misleading faults.
        module, dot, name = str(value).rpartition(".")
        if _PART_TYPE.fullmatch(key) and dot and ":" not in name:
            raise MmvisError(f"{where}: {key} = {value!r} needs a colon. Write {module}:{name}.")
    faults: list[str] = []
    settings, repeated = translate(values, faults.append)
    names = [*fields_of(Config), *SHARED_NAMES]
    faults += [f"unknown key {k}. {suggestion(k, names)}" for k in settings if k not in names]
    settings = {key: value for key, value in settings.items() if key in fields_of(Config)}
    config = convert(settings, FAMILIES.get(family, PluginConfig), "", faults.append)
    inherited = ("unknown key train_cfg.", "unknown key test_cfg.")
    if family not in FAMILIES and any(fault.startswith(inherited) for fault in faults):
        faults.append("To drop another model's train_cfg or test_cfg, add _delete_=True to it.")
    if faults := faults or [*repeated_key_faults(repeated, config), *_faults(config)]:
        raise MmvisError(f"{where}:" + ("\n  " if faults[1:] else " ") + "\n  ".join(faults))
    return config


def _faults(config: Config) -> Iterator[str]:
    """Yields the faults that lie between keys, which no single key's type can express."""
    for name in ("train", "val", "test"):
        yield from _split_faults(f"data.{name}", getattr(config.data, name))
    if isinstance(config, RcnnConfig):
        yield from _rcnn_faults(config)
    if isinstance(config, QueryConfig):
        yield from _query_faults(config)
    split = config.data.train
    if split.clips and split.clips.crop and split.least_crop < 1:
        yield "data.train.clips.crop and least_crop both cut the frames. Use one of them."
    if split.crop_side and split.least_crop < 1:
        yield "data.train.crop_side and least_crop both cut the frames. Use one of them."
    if split.clips and (split.crop_side or split.contacts):
        yield "data.train.crop_side and contacts do not apply to clips. Set them to None and 0."
    if split.clips and split.aug_ref_bbox_param:
        yield "data.train.aug_ref_bbox_param does not apply to clips. Set it to None."

    optimizer = config.optimizer
    if optimizer.type == "AdamW" and optimizer.momentum:
        yield "optimizer.momentum does not apply to AdamW. Set it to 0."
    if optimizer.nesterov and optimizer.momentum == 0:
        yield "optimizer.nesterov needs SGD with a momentum above 0."
    if isinstance(config.lr_config, ScheduleConfig):
        yield from _schedule_faults(config.lr_config)


def _schedule_faults(schedule: ScheduleConfig) -> Iterator[str]:
    if schedule.policy != "step" and schedule.step:
        yield f"lr_config.step does not apply to the {schedule.policy} policy. Set it to None."
    if schedule.policy == "step" and schedule.step is None:
        yield "lr_config.step is missing. Add it, or inherit it through _base_."


def _rcnn_faults(config: RcnnConfig) -> Iterator[str]:
    backbone, train = config.model.backbone, config.train_cfg
    if (
        isinstance(backbone, ResNetConfig)
        and backbone.groups > 1
        and (backbone.type != "ResNeXt" or backbone.depth < 50)
    ):
        yield "model.backbone.groups needs type = 'ResNeXt' and a depth of 50 or more."
    for name in config.model.extra_heads:
        if not str(name).isidentifier():
            yield f"model.extra_heads has the name {name!r}. Use letters, digits and _."
    for name, sampler in (("rpn", train.rpn.sampler), ("rcnn", train.rcnn.sampler)):
        if sampler.max_positives < 1:
            yield f"train_cfg.{name}.sampler takes no positives. Raise num or pos_fraction."
    if config.data.train.clips:
        yield "data.train.clips does not apply to MaskTrack R-CNN, which takes pairs. Remove it."
    if config.optimizer.layer_decay != 1:
        yield "optimizer.layer_decay does not apply to MaskTrack R-CNN. Use backbone_lr_mult."


def _query_faults(config: QueryConfig) -> Iterator[str]:
    model, split = config.model, config.data.train
    if model.query_blocks > model.backbone.depth:
        yield "model.query_blocks must not be more than model.backbone.depth."
    if not split.clips:
        yield "data.train.clips is missing. Add it, or inherit it through _base_."


def _split_faults(key: str, split: SplitConfig) -> Iterator[str]:
    files = len(split.ann_file) if isinstance(split.ann_file, tuple) else 1
    if not isinstance(split.img_prefix, str) and len(split.img_prefix) != files:
        yield f"{key}.img_prefix must be one folder, or one each for {counted(files, 'file')}."
    sides = sum(isinstance(item, int) for item in split.img_scale)
    if sides == 1:
        yield f"{key}.img_scale must be (long side, short side), or a list of two such pairs."
    if key != "data.train" and (files > 1 or len(split.scales) > 1):
        yield f"{key} takes one ann_file and one img_scale. Only data.train takes lists."
