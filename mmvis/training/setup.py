"""Opens and checks the data, the weights and the settings before a run's first step."""

import copy
import logging
from dataclasses import dataclass

import msgspec
import torch

from mmvis.base.errors import MmvisError, counted
from mmvis.base.logs import quiet
from mmvis.checkpoint.building import uninitialised_model
from mmvis.checkpoint.native import Meta, Progress
from mmvis.checkpoint.restore import restore_model
from mmvis.checkpoint.start import fetch_start, start_model, starting_weights
from mmvis.checkpoint.weights import Weights
from mmvis.config import Config
from mmvis.config.geometry import Geometry
from mmvis.config.schema import DataConfig
from mmvis.config.sections import Plugin, plugins_in
from mmvis.data.clips import Clips
from mmvis.data.pairs import Pairs
from mmvis.data.sampler import Sampler, build_augmentations
from mmvis.data.videos import class_names
from mmvis.evaluation import NO_LABELS
from mmvis.inference.datasets import check_classes
from mmvis.inference.predictor import Predictor
from mmvis.labels.dataset import Dataset, open_split
from mmvis.labels.fingerprints import fingerprints, warn_if_trained_on
from mmvis.model.network import Network
from mmvis.ops.device import Compute
from mmvis.tracking.linking import build_tracker
from mmvis.training.hooks import Hooks
from mmvis.training.log import require_hooks
from mmvis.training.mixing import open_training_sets, require_training_sets
from mmvis.training.optimizers import try_optimizer
from mmvis.training.plan import Plan, batches_per_step
from mmvis.training.resume import Start, check_data
from mmvis.training.schedule import learning_rate
from mmvis.training.terms import with_total
from mmvis.video.frames import blank

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    """Holds the model, the data and the plan of a run, all still on the host."""

    config: Config  # with its seed
    model: Network
    sampler: Sampler
    validation: Dataset | None
    plan: Plan
    meta: Meta  # what a checkpoint would say before the first step

    def validates_at(self, at: Progress) -> bool:
        """Tells whether the run is scored there: every few epochs, and after its last step."""
        due = not at.batch and at.epoch % self.config.evaluation.interval == 0
        return self.validation is not None and (due or self.plan.is_over(at))


def open_data(config: Config, validate: bool) -> tuple[list[Dataset], Dataset | None]:
    """Returns the training sets, and the validation set if it is wanted and has labels."""
    datasets = open_training_sets(config.data.train)
    if not validate:
        return datasets, None
    validation = open_split(config.data.val)
    if not validation.annotations.labelled:
        path = validation.annotations.path
        log.warning("%s Training without validation.", NO_LABELS.format(path))
        return datasets, None
    check_classes(class_names(datasets), validation.annotations)
    return datasets, validation


def new_sampler(
    datasets: list[Dataset], data: DataConfig, seed: int, geometry: Geometry
) -> Sampler:
    """Returns a sampler of clips or of pairs, as the config asks."""
    if data.train.clips:
        return Clips(datasets, data, seed, geometry.antialias)
    return Pairs(datasets, data, seed, geometry.inclusive)


def try_without_data(config: Config) -> None:
    """Refuses what can be found quickly: missing files, and faulty options of any part."""
    _try_parts(config)
    build_augmentations(config.data.train)
    with quiet():
        uninitialised_model(config, ["object"], None)
    require_training_sets(config.data.train)
    if not config.resume_from:
        fetch_start(config)


def _try_parts(config: Config) -> None:
    """Refuses the faults of a config that show once its parts are built, less model and data."""
    require_hooks(config.log_config)
    try_optimizer(config.optimizer)
    learning_rate(config, 0, 0)
    Hooks(config.custom_hooks)
    build_tracker(config.test_cfg.tracker)


def _step_batches(start: Start, resumed: Weights | None, ranks: int) -> int:
    """Returns how many batches a step has. A run keeps its own on any number of GPUs."""
    if not (start.same_run and resumed and resumed.meta):
        return batches_per_step(start.config, ranks)
    pairs, each = resumed.meta.step_pairs, start.config.data.imgs_per_gpu
    if pairs % (each * ranks):
        raise MmvisError(
            f"The run's steps have {counted(pairs, 'pair')}, which {counted(ranks, 'GPU')} cannot "
            f"share in batches of {each}. Use as many GPUs as before, or continue with other steps "
            f"by --resume_from {resumed.path} and another --work_dir."
        )
    return pairs // each


def set_up(
    start: Start,
    resumed: Weights | None,
    datasets: list[Dataset],
    validation: Dataset | None,
    ranks: int,
) -> Setup:
    """Builds the model, the sampler and the plan, and logs what the run will do.

    It needs no GPU, so a login node can try it before a job is queued.
    """
    config, classes = start.config, class_names(datasets)
    assert config.seed is not None
    _try_parts(config)
    if config.model.num_classes not in (None, len(classes) + 1):
        log.warning(
            "num_classes is %d, but the data has %s and the background. "
            "The model follows the data.",
            config.model.num_classes,
            counted(len(classes), "class"),
        )
    checksums = [dataset.annotations.checksum for dataset in datasets]
    weights = resumed or starting_weights(config)
    if resumed:
        model = restore_model(config, resumed, classes)
        check_data(checksums, model.classes == classes, resumed, strict=start.same_run)
    else:
        model = start_model(config, classes, weights)
    earlier = weights.meta.trained_on if weights and weights.meta else b""
    trained_on = fingerprints((dataset.annotations for dataset in datasets), earlier)
    if validation:
        warn_if_trained_on(validation.annotations, trained_on)
    _require_room(model, datasets)
    sampler = new_sampler(datasets, config.data, config.seed, model.geometry)
    if sampler.pictures:
        samples = counted(sampler.samples, f"{sampler.unit} is", f"{sampler.unit}s are")
        log.info("%d of an epoch's %s made from pictures", sampler.pictures, samples)
    _try_losses(model, sampler, config)
    if isinstance(config.model, Plugin):
        _try_detecting(model, config.data)
    step_batches = _step_batches(start, resumed, ranks)
    plan = Plan(config.total_epochs, len(sampler), step_batches, config.max_steps)
    step_pairs = plan.step_batches * sampler.batch_size

    at = resumed.progress if resumed and resumed.progress else Progress()
    if at.batch >= len(sampler):  # The epoch has become shorter.
        at = Progress(at.epoch + 1, 0, at.iter)
    if resumed:
        log.info("Continuing from %s, after step %d", resumed.path, at.iter)
    if resumed and resumed.meta and resumed.meta.step_pairs != step_pairs:
        log.warning(
            "A step had %s and now has %d, at the same rate. The epoch goes on where it was.",
            counted(resumed.meta.step_pairs, "pair"),
            step_pairs,
        )
    log.info(
        "%s of %s; %s, %s geometry, seed %d",
        counted(plan.epochs, "epoch"),
        counted(plan.epoch_steps, "step"),
        counted(len(classes), "class"),
        model.geometry.name,
        config.seed,
    )
    if plan.total_steps < plan.epochs * plan.epoch_steps:
        log.info(
            "The run ends after step %d, and its schedule is shortened to fit.", plan.total_steps
        )
    log.info(
        "A step has %s (%d a batch x %s x %d accumulated) at a base rate of %g",
        counted(step_pairs, sampler.unit),
        sampler.batch_size,
        counted(ranks, "rank"),
        plan.step_batches // ranks,
        config.optimizer.lr,
    )
    meta = Meta(
        classes,
        model.geometry,
        msgspec.to_builtins(config),
        at,
        checksums,
        step_pairs,
        trained_on=trained_on,
    )
    return Setup(config, model, sampler, validation, plan, meta)


def _require_room(model: Network, datasets: list[Dataset]) -> None:
    for labels in (dataset.annotations for dataset in datasets):
        if model.most_objects and (most := labels.most_objects()) > model.most_objects:
            raise MmvisError(
                f"{labels.path} has {most} objects in one frame, and the model has room for "
                f"{model.most_objects}. Raise model.queries, and start from a backbone."
            )


@torch.no_grad()
def _try_losses(model: Network, sampler: Sampler, config: Config) -> None:
    """Computes a copy's losses once if the config has plug-ins or loss weights, to fail early."""
    weights, split = config.train_cfg.loss_weights, config.data.train
    if weights or split.augmentations or any(plugins_in(config.model)):
        batch = sampler.collate(sampler.load(0, 0)[:1])
        with_total(copy.deepcopy(model).eval().losses(batch), weights)


def _try_detecting(model: Network, data: DataConfig) -> None:
    """Runs a user's network on a black frame, so that a fault does not wait for the first test."""
    size = data.test.scales[0]
    predictor = Predictor(model, data.test, data, Compute.choose("fp32", on_cpu=True))
    next(predictor.detect([predictor.prepare([blank(size)], size)]))
