"""A training run from its config: meet the other ranks, take the work directory, set up, loop."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path

import torch

from mmvis.base.garbage import uncollected
from mmvis.base.logs import log_to_notebook
from mmvis.checkpoint.start import fetch_start
from mmvis.checkpoint.weights import read_weights
from mmvis.config import Config, load_config
from mmvis.data.canvas import deferring
from mmvis.data.staging import staged
from mmvis.distributed.signals import StopRequest
from mmvis.distributed.world import join
from mmvis.ops.device import Compute
from mmvis.ops.health import check_machine
from mmvis.tracking.results import TrackedVideo
from mmvis.training.log import Callback, require_hooks
from mmvis.training.loop import Loop
from mmvis.training.mixing import require_training_sets
from mmvis.training.recorder import Recorder
from mmvis.training.resume import find_start
from mmvis.training.setup import open_data, set_up
from mmvis.training.step import StepSettings, TrainStep
from mmvis.training.workdir import WorkDir

log = logging.getLogger(__name__)


def train(
    config: Config | str | Path,
    *,
    validate: bool = False,
    restart: bool = False,
    deadline: float | None = None,
    stage_dir: Path | None = None,
    callback: Callback | None = None,
    on_tracks: Callable[[list[TrackedVideo]], None] | None = None,
) -> Path:
    """Train in `config.work_dir`, continuing the run that is there; return the last checkpoint.

    Args:
        config: from `load_config`, or what that takes: a file, or a shipped config's name.
        validate: score `data.val` after each epoch.
        restart: move an earlier run aside first.
        deadline: when to save and stop, on the clock of `time.monotonic`.
        stage_dir: a folder on each node's own disk, to copy the frames to first.
        callback: called on rank 0 with each record of metrics.jsonl, as a dict.
        on_tracks: called on each rank with the tracks of the validation after the last step.

    After the deadline or a signal to stop, this saves and raises an MmvisError.
    """
    config = config if isinstance(config, Config) else load_config(config)
    work_dir = WorkDir(Path(config.work_dir).expanduser())
    with join(config.dist_params.backend, work_dir.path) as world, ExitStack() as stack:
        stack.enter_context(log_to_notebook())
        start, resumed = None, None
        with world.barrier():
            check_machine(world.size)
            if world.is_main_process:
                stack.enter_context(work_dir.open(config.log_level))
                start, resumed = find_start(config, work_dir, restart, validate)
                if not resumed:
                    require_hooks(config.log_config)  # These are quick, and a download is not.
                    require_training_sets(config.data.train)
                    fetch_start(config)  # once, rather than by every rank
        start = world.first(start)
        assert start is not None
        if start.finished and start.checkpoint:
            limit = "--steps" if config.max_steps else "total_epochs"
            log.info("This run is finished: %s. Raise %s to go on.", start.checkpoint, limit)
            return start.checkpoint

        with world.barrier():
            compute = Compute.choose(config.precision, config.cudnn_benchmark)
            with compute.waking(backward=True), uncollected(), ThreadPoolExecutor(1) as aside:
                # This takes seconds, most of them for torch's compiler, which the optimizers
                # import too. Until it is done, this thread must import nothing of torch's.
                imported = aside.submit(import_module, "torchvision")
                datasets, validation = open_data(config, validate)
                imported.result()
                aside.submit(deferring, partial(_wake_decoder, compute), compute)
                if stage_dir:
                    copy = world.local_rank == 0
                    datasets = [staged(dataset, Path(stage_dir), copy) for dataset in datasets]
                    validation = validation and staged(validation, Path(stage_dir), copy)
                if start.checkpoint and not resumed:
                    resumed = read_weights(start.checkpoint)
                setup = set_up(start, resumed, datasets, validation, world.size)
            step = TrainStep(
                setup.model, StepSettings.of(config), compute, world, setup.plan.step_batches
            )
            if resumed:
                step.load_state(resumed.optimizer or {}, resumed.path)
            del resumed  # its tensors

        recorder = None
        with world.barrier():
            stop = stack.enter_context(StopRequest(deadline))
            if world.is_main_process:
                if restart:
                    work_dir.move_run_aside()
                recorder = stack.enter_context(Recorder(work_dir, setup, step, callback))
        log.info("Training on %s", compute)
        world.broadcast(step.flat.values)
        loop = Loop(setup, step, recorder, stop)
        last = work_dir.checkpoint(loop.run())
        if on_tracks and loop.tracked:
            on_tracks(loop.tracked)
        log.info("Finished: %s", last)
        return last


def _wake_decoder(compute: Compute, on_gpu: bool) -> None:
    """Spare the first batch the start of nvJPEG. Whatever fails here fails again, in the open."""
    from torchvision.io import ImageReadMode, decode_jpeg, encode_jpeg

    if on_gpu:
        picture = encode_jpeg(torch.zeros(3, 256, 256, dtype=torch.uint8))
        decode_jpeg([picture], ImageReadMode.RGB, compute.device)
