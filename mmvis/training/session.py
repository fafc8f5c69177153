"""Prepares a training run on every rank: the work directory, the data, the model and the step."""

import logging
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import torch

from mmvis.base.errors import MmvisError, Unfinished
from mmvis.base.garbage import uncollected
from mmvis.base.logs import log_to_notebook
from mmvis.base.prefetch import in_lists, loader_threads, prefetch
from mmvis.checkpoint.native import Progress
from mmvis.checkpoint.start import fetch_start
from mmvis.checkpoint.weights import read_weights
from mmvis.config import Config
from mmvis.data.batch import AnyBatch
from mmvis.data.canvas import deferring
from mmvis.data.side_loading import processes_for, side_loading
from mmvis.data.staging import staged
from mmvis.distributed.signals import OUT_OF_TIME, StopRequest
from mmvis.distributed.world import World, join
from mmvis.ops.device import Compute
from mmvis.ops.health import check_machine
from mmvis.tracking.results import LinkedVideo
from mmvis.training.log import Callback, require_hooks
from mmvis.training.mixing import require_training_sets
from mmvis.training.recorder import Recorder
from mmvis.training.resume import find_start
from mmvis.training.setup import Setup, open_data, set_up
from mmvis.training.step import StepSettings, TrainStep
from mmvis.training.workdir import WorkDir

log = logging.getLogger(__name__)


@dataclass
class Session:
    """Holds what the training loop works with, from one start of a run until it stops."""

    world: World
    work_dir: WorkDir
    setup: Setup
    step: TrainStep
    recorder: Recorder | None  # on rank 0 alone
    stop: StopRequest
    tracked: list[LinkedVideo] | None = None  # by the latest validation

    def load_batches(self, start: Progress) -> Generator[list[AnyBatch], None, None]:
        """Yields this rank's batches of each step from `start` on, which threads load ahead."""
        plan, sampler, world = self.setup.plan, self.setup.sampler, self.world
        compute, workers = self.step.compute, self.setup.config.data.workers_per_gpu

        def load(job: tuple[int, int]) -> AnyBatch:
            return deferring(partial(load_batch, *job), compute)

        share = slice(world.rank, None, world.size)
        jobs = ((at.epoch, index) for at in plan.steps(start) for index in plan.batches(at)[share])
        threads = loader_threads(workers, world.cores, compute.on_gpu)
        processes = processes_for(sampler, world.cores) if compute.on_gpu else 0
        with (
            side_loading(sampler, processes, compute.gpu) as load_batch,
            closing(prefetch(load, jobs, threads)) as batches,
        ):
            yield from in_lists(batches, plan.step_batches // world.size)

    def stop_if_requested(self, progress: Progress) -> None:
        """Saves, and raises Unfinished on all ranks, if any rank was asked to stop."""
        reason = self.world.first(self.stop.reason)
        if reason is None:
            return
        with self.world.barrier():
            has_worked = progress != self.setup.meta.progress or self.tracked is not None
            if reason == OUT_OF_TIME and not has_worked:
                raise MmvisError("The time limit came before any progress. Allow more time.")
            if self.recorder:
                path = self.recorder.finish(progress)
                raise Unfinished(
                    f"Stopped by {reason} after step {progress.iter}, and saved {path}. "
                    "Run the same command, less any --restart, to continue."
                )


@contextmanager
def open_session(
    config: Config,
    validate: bool,
    restart: bool,
    deadline: float | None,
    stage_dir: Path | None,
    callback: Callback | None,
) -> Iterator[Session | Path]:
    """Yields a session that is ready to train, or the last checkpoint of a run that is finished.

    The arguments are those of `train`. The work directory is locked until the block ends.
    """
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
            yield start.checkpoint
            return

        with world.barrier():
            compute = Compute.choose(config.precision, config.cudnn_benchmark)
            with compute.warming_up(backward=True), uncollected(), ThreadPoolExecutor(1) as helper:
                # This takes seconds, most of them for torch's compiler, which the optimizers
                # import too. Until it is done, this thread must import nothing of torch's.
                imported = helper.submit(import_module, "torchvision")
                datasets, validation = open_data(config, validate)
                imported.result()
                helper.submit(deferring, partial(_warm_up_decoder, compute), compute)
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
                recorder = stack.enter_context(closing(Recorder(work_dir, setup, step, callback)))
        log.info("Training on %s", compute)
        world.broadcast(step.flat.values)
        if step.average:
            world.broadcast(step.average.values)
        yield Session(world, work_dir, setup, step, recorder, stop)


def _warm_up_decoder(compute: Compute, on_gpu: bool) -> None:
    """Starts nvJPEG before the first batch. A failure here recurs there, and is reported then."""
    from torchvision.io import ImageReadMode, decode_jpeg, encode_jpeg

    if on_gpu:
        picture = encode_jpeg(torch.zeros(3, 256, 256, dtype=torch.uint8))
        decode_jpeg([picture], ImageReadMode.RGB, compute.device)
