"""The training loop, which every rank runs."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from mmvis.base.errors import MmvisError, Unfinished
from mmvis.base.prefetch import loader_threads, prefetch
from mmvis.checkpoint.native import Progress
from mmvis.data.batch import AnyBatch
from mmvis.data.canvas import deferring
from mmvis.distributed.signals import OUT_OF_TIME, StopRequest
from mmvis.evaluation import SURE_SCORE, score
from mmvis.inference.datasets import track_dataset
from mmvis.inference.predictor import Predictor
from mmvis.tracking.results import TrackedVideo, to_results
from mmvis.training.linking import broken_tracks, tracker_to_try
from mmvis.training.recorder import Recorder
from mmvis.training.schedule import learning_rate
from mmvis.training.setup import Setup
from mmvis.training.step import TrainStep

log = logging.getLogger(__name__)


class Loop:
    """Only rank 0 has a `recorder`, which writes the logs and checkpoints."""

    def __init__(
        self, setup: Setup, step: TrainStep, recorder: Recorder | None, stop: StopRequest
    ) -> None:
        self.setup, self.step, self.recorder, self.stop = setup, step, recorder, stop
        self.config, self.plan, self.world = setup.config, setup.plan, step.world
        self.progress = setup.meta.progress
        self.has_worked = False
        self.tracked: list[TrackedVideo] | None = None  # by the latest validation

    def run(self) -> Progress:
        self._validate()  # The last start may have ended between saving and scoring.
        share = slice(self.world.rank, None, self.world.size)
        steps = self.plan.steps(self.progress)
        places = ((at.epoch, index) for at in steps for index in self.plan.batches(at)[share])
        workers = self.config.data.workers_per_gpu
        threads = loader_threads(workers, self.world.cores, self.step.compute.on_gpu)
        with closing(prefetch(self._load, places, threads)) as batches:
            while not self.plan.is_over(self.progress):
                self._obey_stop()
                self._train(batches)
                self._validate()
        if self.recorder:
            self.recorder.finish(self.progress)
        return self.progress

    def _load(self, place: tuple[int, int]) -> AnyBatch:
        sampler, compute = self.setup.sampler, self.step.compute
        return deferring(
            lambda defer: sampler.collate(sampler.load(*place, defer), compute.gpu), compute
        )

    def _train(self, batches: Iterator[AnyBatch]) -> None:
        at, began = self.progress, time.perf_counter()
        share = list(islice(batches, self.plan.step_batches // self.world.size))
        data_time = time.perf_counter() - began
        moment = self.config, self.plan.schedule_epochs(at), at.iter
        rate = learning_rate(*moment)
        report = self.step(share, rate, learning_rate(*moment, backbone=True))
        self.progress, self.has_worked = self.plan.after(at), True
        if self.recorder:
            self.recorder.after_step(at, report, rate, data_time)

    def _validate(self) -> None:
        dataset, recorder = self.setup.validation, self.recorder
        if dataset is None or (self.progress.batch and not self.plan.is_over(self.progress)):
            return
        if not self.world.first(recorder and recorder.awaits_scores(self.progress)):
            return
        data, tracker = self.config.data, self.config.test_cfg.tracker
        predictor = Predictor(self.step.model, data.val, data, self.step.compute)
        tracked = track_dataset(predictor, tracker, dataset, self.world, self.stop)
        if tracked is None:
            return self._obey_stop()
        self.has_worked, self.tracked = True, tracked
        other, labels = None, dataset.annotations
        if recorder:
            scores = score(to_results(tracked, labels, tracker), True, SURE_SCORE)
            recorder.add_scores(self.progress, scores)
            other = tracker_to_try(tracker, scores) if self.plan.is_over(self.progress) else None
        if other := self.world.first(other):
            relinked = track_dataset(predictor, other, dataset, self.world, self.stop)
            if recorder and relinked:
                other_ap = score(to_results(relinked, labels, other)).summary["AP"]
                if finding := broken_tracks(tracked, scores.summary["AP"], relinked, other_ap):
                    log.warning(finding)

    def _obey_stop(self) -> None:
        """If any rank was asked to stop, all do so here, once rank 0 has saved."""
        reason = self.world.first(self.stop.reason)
        if reason is None:
            return
        with self.world.barrier():
            if reason == OUT_OF_TIME and not self.has_worked:
                raise MmvisError("The time limit came before any progress. Allow more time.")
            if self.recorder:
                path = self.recorder.finish(self.progress)
                raise Unfinished(
                    f"Stopped by {reason} after step {self.progress.iter}, and saved {path}. "
                    "Run the same command, less any --restart, to continue."
                )
