"""Everything that can go wrong before the first step: data, weights, and the run to continue."""

import logging
from dataclasses import dataclass

import msgspec

from mmvis.checkpoint.loading import restore_model, start_model, starting_weights
from mmvis.checkpoint.native import Meta, Progress
from mmvis.checkpoint.weights import Weights
from mmvis.config import Config
from mmvis.data.dataset import Dataset, open_dataset
from mmvis.data.pairs import Pairs, class_names
from mmvis.evaluation import NO_LABELS
from mmvis.inference.videos import check_classes
from mmvis.ops.device import Compute
from mmvis.training.resume import check_data
from mmvis.training.step import TrainStep

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    pairs: Pairs
    validation: Dataset | None
    step: TrainStep
    meta: Meta  # as of the start


def set_up(config: Config, resumed: Weights | None, same_run: bool, validate: bool) -> Setup:
    assert config.seed is not None
    compute = Compute.choose(config.precision, config.cudnn_benchmark)
    datasets = [open_dataset(*source) for source in config.data.train.sources]
    classes = class_names(datasets)
    checksums = [dataset.annotations.checksum for dataset in datasets]
    for head in (config.model.bbox_head, config.model.mask_head):
        if head.num_classes not in (None, len(classes) + 1):
            log.warning(
                "num_classes is %d, but the data has %d classes and the background. "
                "The model follows the data.",
                head.num_classes,
                len(classes),
            )
            break
    validation = _validation(config, classes) if validate else None

    if resumed:
        model = restore_model(config, resumed, classes)
    else:
        model = start_model(config, classes, starting_weights(config))
    pairs = Pairs(datasets, config.data, config.seed, model.geometry.inclusive)
    step, start = TrainStep(model, compute), Progress()
    if resumed and resumed.progress:
        check_data(checksums, model.classes == classes, resumed, strict=same_run)
        step.load_state(resumed.optimizer or {}, resumed.path)
        start = resumed.progress
        if start.batch >= len(pairs):  # The epoch has become shorter.
            start = Progress(start.epoch + 1, 0, start.iter)
        log.info("Continuing from %s, after step %d", resumed.path, start.iter)
    log.info(
        "Training on %s: %d classes, %s geometry, %d epochs of %d steps with %d pairs, seed %d",
        compute,
        len(classes),
        model.geometry.name,
        config.total_epochs,
        len(pairs),
        pairs.batch_size,
        config.seed,
    )
    meta = Meta(classes, model.geometry, msgspec.to_builtins(config), start, checksums)
    return Setup(pairs, validation, step, meta)


def _validation(config: Config, classes: list[str]) -> Dataset | None:
    dataset = open_dataset(*config.data.val.sources[0])
    if not dataset.annotations.labelled:
        log.warning("%s Training without validation.", NO_LABELS.format(dataset.annotations.path))
        return None
    check_classes(classes, dataset.annotations)
    return dataset
