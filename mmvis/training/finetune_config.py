"""Fits a config to a folder of labels: its data, model, sizes and schedule."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec
import torch

from mmvis.base.errors import MmvisError
from mmvis.base.logs import quiet
from mmvis.base.paths import LABELS
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.stored_config import config_for, refuse_stored_code
from mmvis.checkpoint.weights import read_weights
from mmvis.config import PLUS_CONFIG, Config, load_config, stated_family, with_options
from mmvis.config.geometry import ORIGINAL
from mmvis.config.schema import ScheduleConfig
from mmvis.config.sections import leaves
from mmvis.distributed.ranks import find_placement
from mmvis.labels.checking import read_checked_annotations
from mmvis.labels.dataset import Dataset
from mmvis.labels.layouts import find_annotations
from mmvis.labels.sizes import Bounds
from mmvis.training.fitting import (
    contact_settings,
    crop_settings,
    explain,
    motion_settings,
    size_settings,
    turning_settings,
)
from mmvis.training.mixing import open_training_sets
from mmvis.training.plan import batches_per_step
from mmvis.training.recipes import SMALL, choose_recipe, recipe_for
from mmvis.training.resume import stored_settings
from mmvis.training.setup import new_sampler
from mmvis.training.workdir import WorkDir

EPOCHS = 12
SHARE = "data.train.pictures.share"


def fit_config(
    data: Path,
    base: str | None,
    options: Mapping[str, object],
    steps: int | None,
    trust_code: bool = False,
    restart: bool = False,
    pictures: Path | None = None,
    size: Bounds | None = None,
    is_for_gpu: bool = False,
) -> Config:
    """Returns the config of a fine-tuning run, in which `options` override all that is chosen.

    The arguments are those of `finetune`, whose `config` is `base` here. With `is_for_gpu`, the
    run will have a GPU even if this machine has none.
    """
    training, held_out = _find_files(data)
    trained, scored = (
        {"ann_file": file.absolute(), "img_prefix": "", "reader": None}
        for file in (training, held_out or training)
    )
    read_labels = quiet()(read_checked_annotations)  # Only the config says where the frames are.
    labels = main_labels = read_labels(training.absolute())
    mixed: dict[str, object] = {"ann_file": None, "img_prefix": "", "share": None}
    if pictures:
        mixed["ann_file"] = file = str(_find_files(pictures)[0].absolute())
        if not (more := read_labels(Path(file))).pictures:
            raise MmvisError(f"{file} has videos. Merge them with yours by mmvis convert.")
        labels = replace(labels, videos=labels.videos + more.videos)
    kinds = {video.picture for video in labels.videos}
    if options.get(SHARE) and len(kinds) < 2 and "data.train.pictures.ann_file" not in options:
        raise MmvisError("A share needs both videos and pictures. Give VIDEOS --pictures PICTURES.")
    work_dir = str(options.get("work_dir") or _default_work_dir(training, options.get("load_from")))
    weights = read_weights(fetch(str(options["load_from"]))) if options.get("load_from") else None
    place = WorkDir(Path(work_dir).expanduser())
    earlier = None if restart else stored_settings(place)
    if base:
        recipe = SMALL if base == SMALL.config else recipe_for(stated_family(base), None)
    elif weights:
        recipe = recipe_for(weights.family, weights.meta.config if weights.meta else None)
    else:
        recipe = choose_recipe(labels, earlier, is_for_gpu or torch.cuda.is_available())
    sampling = {"with_empty": True, "ignore_crowds": True, "repeat": 1, "pictures": mixed}
    settings = {
        "data": {
            "train": trained | sampling,
            "val": scored,
            "test": scored,
        },
        **recipe.always,
        "max_steps": None,
        "work_dir": work_dir,
        "resume_from": None,
        "seed": None,
        **options,
    }
    if weights:
        config = config_for(weights, base, settings, recipe.config)
        if not base and not trust_code:
            refuse_stored_code(weights, config)
    else:
        config = load_config(base or recipe.config, settings)
    with quiet():
        datasets = open_training_sets(config.data.train)
    saved = place.checkpoints() or place.lone_copies()
    began = {}
    if earlier and saved and earlier["model"]["type"] == config.model.type:
        began = dict(leaves(msgspec.to_builtins(with_options(earlier, {}, place.description))))

    def changed(settings: Mapping[str, object]) -> Config:
        return with_options(msgspec.to_builtins(config), {**settings, **options}, training)

    def as_before(chosen: Mapping[str, object]) -> Config:
        """Applies the settings, except that a continued run keeps the values it began with."""
        return changed({key: began.get(key, value) for key, value in chosen.items()})

    automatic = base in (None, recipe.config)  # Any other config is left as it is, but for --size.
    sizes = crop_settings if config.data.train.crop_side else size_settings
    if size:
        config = changed(sizes(config, main_labels, size))
    elif automatic and not any(key.endswith("img_scale") for key, _ in leaves(dict(options))):
        config = as_before(sizes(config, main_labels, None))
    if automatic and recipe.config == PLUS_CONFIG:
        config = as_before({"model.geometry": None})  # A short run should not have to relearn it.
    if automatic:
        config = as_before(
            recipe.make_room(config, labels, weights)
            | contact_settings(config, labels)
            | motion_settings(config, main_labels)
            | turning_settings(config, labels)
        )
    epochs = config.total_epochs if "total_epochs" in options else None
    # A run that began without a limit, as all of release 0.1.0's did, goes on without one.
    limit = None if epochs or (earlier and not earlier.get("max_steps")) else steps
    config = changed(_fit_schedule(config, datasets, steps, recipe.least_steps, epochs, limit))
    explain(config, main_labels)
    return config


def _default_work_dir(training: Path, start: object) -> Path:
    """Returns work_dirs/NAME, or NAME_round2 and so on if `start` is from the round before."""
    first = Path("work_dirs", training.absolute().parent.name)
    last = Path(str(start)).expanduser().parent.resolve()
    found = re.fullmatch(rf"{re.escape(first.name)}(?:_round(\d+))?", last.name)
    if found and last.parent == first.parent.resolve():
        return first.with_name(f"{first.name}_round{int(found[1] or 1) + 1}")
    return first


def _fit_schedule(
    config: Config,
    datasets: list[Dataset],
    steps: int | None,
    least_steps: int,
    epochs: int | None,
    limit: int | None,
) -> dict[str, object]:
    """Returns the schedule. A small set is repeated, to have few epochs to save and to score."""
    place = find_placement()
    sampler = new_sampler(datasets, config.data, 0, ORIGINAL)
    step_batches = batches_per_step(config, place.size if place else 1)
    once = len(sampler) / step_batches  # steps
    steps = steps or max(least_steps, round(EPOCHS * once))
    epochs = epochs or min(EPOCHS, math.ceil(steps / once))
    repeat = max(round(steps / once / epochs), 1)
    if limit and epochs * once < limit:  # Enough to reach it, however full the batches are.
        repeat = math.ceil(limit * step_batches * sampler.batch_size / sampler.samples / epochs)
    drops = [math.ceil(epochs * 8 / 12), math.ceil(epochs * 11 / 12)]
    stepped = isinstance(config.lr_config, ScheduleConfig) and config.lr_config.policy == "step"
    return {
        "data.train.repeat": repeat,
        "total_epochs": epochs,
        "max_steps": limit,
        **({"lr_config.step": drops} if stepped else {}),
        "lr_config.warmup_iters": min(config.lr_config.warmup_iters, steps // 5),
    }


def _find_files(data: Path) -> tuple[Path, Path | None]:
    """Returns the annotation file to train on, and the held-out one if there is one."""
    if data.is_file():
        return data, None
    found = []
    for name in ("train.json", "valid.json"):
        try:
            found.append(find_annotations(str(data / name)))
        except MmvisError:
            break
    if not found and not (data / LABELS).is_file():
        raise MmvisError(
            f"{data} has neither {LABELS} nor train.json. Run mmvis convert first. If it holds "
            "footage that has no labels, add --count N."
        )
    return found[0] if found else data / LABELS, found[1] if len(found) > 1 else None
