"""Decides on rank 0 when to log, when to save, and which checkpoint is the best."""

import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from mmvis.base.files import write_json
from mmvis.checkpoint.native import Progress
from mmvis.evaluation.runs import FINAL_SCORES, final_scores
from mmvis.evaluation.scores import Scores
from mmvis.training.divergence import DivergenceWatch
from mmvis.training.log import Callback, Record, RunLog, validations
from mmvis.training.provenance import describe_run
from mmvis.training.saver import Saver
from mmvis.training.setup import Setup
from mmvis.training.step import StepReport, TrainStep
from mmvis.training.workdir import WorkDir

# Steps are read this much later, when they are long done, so that the GPU always has work queued.
_LAG = 1


class _QueuedStep(NamedTuple):
    record: Record
    videos: list[str]
    report: StepReport


class Recorder:
    """Writes a run's logs and checkpoints as the training loop reports to it."""

    def __init__(
        self, work_dir: WorkDir, setup: Setup, step: TrainStep, callback: Callback | None
    ) -> None:
        self.work_dir, self.setup, self.step = work_dir, setup, step
        config, start = setup.config, setup.meta.progress
        self.settings = config.checkpoint_config
        describe_run(work_dir.description, config, setup.meta, step.compute)
        self.log = RunLog(work_dir, config.log_config, setup.plan, start, callback)
        self.saver = Saver(work_dir, self.settings)
        self.queued, self.divergence = deque[_QueuedStep](), DivergenceWatch()
        self.clock = time.perf_counter()

    def close(self) -> None:
        """Closes the logs, and waits for the last checkpoint."""
        self.log.close()
        self.saver.close()

    def after_step(self, at: Progress, report: StepReport, rate: float, data_time: float) -> None:
        """Records the step that began at `at`, and saves a checkpoint if one is due."""
        plan = self.setup.plan
        self._catch_up(_LAG)
        began, self.clock = self.clock, time.perf_counter()
        record = {
            "mode": "train",
            "epoch": at.epoch + 1,
            "iter": plan.steps_into_epoch(at) + 1,
            "step": at.iter + 1,
            "lr": rate,
            "time": self.clock - began,
            "data_time": data_time,
        }
        videos = [x for i in plan.batches(at) for x in self.setup.sampler.videos(at.epoch, i)]
        self.queued.append(_QueuedStep(record, videos, report))

        now = plan.after(at)
        wanted = self.setup.validates_at(now) or now.epoch % self.settings.interval == 0
        if self.saver.is_due() or (wanted and not now.batch) or plan.is_over(now):
            self._save(now)
            self.log.plot_now_and_then()

    def awaits_scores(self, now: Progress) -> bool:
        """Returns whether this directory's run has trained up to `now`, and is not scored there."""
        trained_here = any(record["step"] == now.iter for record in self.log.records[-1:])
        return trained_here and now.iter not in validations(self.log.records)

    def add_scores(self, now: Progress, scores: Scores) -> None:
        """Records a validation, and points best.pth at its checkpoint if it is the best so far."""
        figure = self.settings.best
        value = (scores.summary | scores.identity)[figure]
        if all(value > earlier for earlier in validations(self.log.records, figure).values()):
            self.work_dir.link(self.work_dir.best, self._saved(now))
        if self.setup.plan.is_over(now):
            config, held_out = self.setup.config, self.setup.validation
            assert held_out is not None
            final = final_scores(now.iter, scores, config, config.data.val, held_out.annotations)
            write_json(self.work_dir.path / FINAL_SCORES, final)
        self.log.add_scores(now, scores)
        self.clock = time.perf_counter()

    def finish(self, now: Progress) -> Path:
        """Saves everything up to `now`, and returns the checkpoint once it is on the disk."""
        path = self._saved(now)
        self.log.plot()
        return path

    def _catch_up(self, lag: int) -> None:
        """Waits for all but the last `lag` steps, and logs them."""
        while len(self.queued) > lag:
            record, videos, report = self.queued.popleft()
            numbers = report.read()
            self.log.add_step(record | numbers | {"skipped": bool(numbers["skipped"])})
            self.divergence.check(record["step"], numbers, videos)

    def _saved(self, now: Progress) -> Path:
        self.saver.wait()
        if not self.work_dir.checkpoint(now).exists():
            self._save(now)
            self.saver.wait()
        return self.work_dir.checkpoint(now)

    def _save(self, now: Progress) -> None:
        self._catch_up(0)  # A checkpoint must never be ahead of the records.
        self.log.sync()
        self.saver.save(replace(self.setup.meta, progress=now), self.step)
