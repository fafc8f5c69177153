"""The training loop."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from mmvis.checkpoint.native import Progress
from mmvis.config import Config
from mmvis.data.batch import Batch, collate
from mmvis.data.prefetch import loader_threads, prefetch
from mmvis.distributed.signals import StopRequest
from mmvis.errors import Unfinished
from mmvis.evaluation.ap import score
from mmvis.inference.predictor import Predictor
from mmvis.inference.tracks import to_results
from mmvis.inference.videos import track_videos
from mmvis.training import resume
from mmvis.training.log import Pending, Record, RunLog, describe_run, read_metrics
from mmvis.training.saver import Saver
from mmvis.training.schedule import learning_rate
from mmvis.training.setup import Setup, set_up
from mmvis.training.workdir import WorkDir

log = logging.getLogger(__name__)


def train(config: Config, *, validate: bool = False, restart: bool = False) -> Path:
    """Train in `config.work_dir`, continuing the run that is there; return the last checkpoint.

    `validate` scores `data.val` after each epoch. `restart` moves an earlier run aside first.
    After SIGINT, SIGTERM, SIGUSR1 or SIGUSR2, this saves and raises an MmvisError.
    """
    work_dir = WorkDir(Path(config.work_dir).expanduser())
    with work_dir.open(config.log_level):
        resumed, same_run = resume.find_resumed(config, work_dir, restart)
        config = replace(config, seed=resume.choose_seed(config, work_dir, resumed, restart))
        if resumed:
            resume.check_settings(config, resumed, strict=same_run)
        if resumed and resumed.progress and resumed.progress.epoch >= config.total_epochs:
            unscored = validate and resumed.progress.epoch not in _scores(read_metrics(work_dir))
            if not (same_run and unscored):
                if same_run:
                    work_dir.link(work_dir.latest, resumed.path)
                log.info("This run is finished: %s. Raise total_epochs to go on.", resumed.path)
                return resumed.path

        setup = set_up(config, resumed, same_run, validate)
        del resumed  # its tensors
        if restart:
            work_dir.move_run_aside()
        describe_run(work_dir, setup.meta, setup.step.compute)
        with (
            StopRequest() as stop,
            RunLog(work_dir, config, setup.meta.progress, len(setup.pairs)) as run_log,
            Saver(work_dir, config.checkpoint_config) as saver,
        ):
            last = _Loop(config, setup, run_log, saver, stop).run()
        log.info("Finished: %s", last)
        return last


class _Loop:
    def __init__(
        self, config: Config, setup: Setup, run_log: RunLog, saver: Saver, stop: StopRequest
    ) -> None:
        self.config, self.setup, self.stop = config, setup, stop
        self.run_log, self.saver, self.work_dir = run_log, saver, saver.work_dir
        self.progress = setup.meta.progress
        self.predictor = Predictor(setup.step.model, config.data.val, setup.step.compute)

    def run(self) -> Path:
        config, epoch_size = self.config, len(self.setup.pairs)
        if self.progress.epoch and self.work_dir.checkpoint(self.progress).exists():
            self._validate()  # The last start may have ended between saving and scoring.
        first = self.progress.epoch * epoch_size + self.progress.batch
        places = (divmod(i, epoch_size) for i in range(first, config.total_epochs * epoch_size))
        threads = loader_threads(config.data.workers_per_gpu, self.setup.step.compute.on_gpu)
        with closing(prefetch(self._load, places, threads)) as batches:
            while self.progress.epoch < config.total_epochs:
                self._step(batches)
                if not self.progress.batch:
                    self._end_epoch()
                elif self.saver.is_due() and not self.stop.reason:
                    self._save()
                if self.progress.epoch < config.total_epochs:
                    self._obey_stop()
        self.run_log.plot()
        return self.work_dir.checkpoint(self.progress)

    def _load(self, place: tuple[int, int]) -> tuple[Batch, list[str]]:
        pairs = self.setup.pairs.load(*place)
        pin = self.setup.step.compute.on_gpu
        return collate(pairs, self.config.data.train.size_divisor, pin), [p.video for p in pairs]

    def _step(self, batches: Iterator[tuple[Batch, list[str]]]) -> None:
        epoch, index, step = self.progress.epoch, self.progress.batch, self.progress.iter
        began = time.perf_counter()
        batch, videos = next(batches)
        loaded = time.perf_counter()
        rate = learning_rate(self.config, epoch, step)
        report = self.setup.step(batch, rate)
        self.run_log.catch_up()
        record = {
            "mode": "train",
            "epoch": epoch + 1,
            "iter": index + 1,
            "step": step + 1,
            "lr": rate,
        }
        times = {"time": time.perf_counter() - began, "data_time": loaded - began}
        self.run_log.add_step(Pending(record | times, videos, report))
        finished, index = divmod(index + 1, len(self.setup.pairs))
        self.progress = Progress(epoch + finished, index, step + 1)

    def _end_epoch(self) -> None:
        epoch, config = self.progress.epoch, self.config
        due = epoch % config.checkpoint_config.interval == 0 or epoch == config.total_epochs
        if due or self.setup.validation or self.saver.is_due():
            self._save()
        self._validate()

    def _save(self) -> None:
        self.run_log.sync()
        self.saver.save(replace(self.setup.meta, progress=self.progress), self.setup.step)
        self.run_log.plot_now_and_then()

    def _validate(self) -> None:
        dataset, earlier = self.setup.validation, _scores(self.run_log.records)
        if dataset is None or self.progress.batch or self.progress.epoch in earlier:
            return
        tracked = []
        with closing(track_videos(self.predictor, dataset)) as videos:
            for video in videos:
                tracked.append(video)
                self._obey_stop()
        scores = score(dataset.annotations, to_results(tracked, dataset.annotations))
        if all(scores.summary["AP"] > ap for ap in earlier.values()):
            self.saver.wait()
            self.work_dir.link(self.work_dir.best, self.work_dir.checkpoint(self.progress))
        self.run_log.add_scores(self.progress, scores)

    def _obey_stop(self) -> None:
        if not self.stop.reason:
            return
        self.saver.wait()
        path = self.work_dir.checkpoint(self.progress)
        if not path.exists():
            self._save()
        raise Unfinished(
            f"Stopped by {self.stop.reason} after step {self.progress.iter}, and saved {path}. "
            "Run the same command to continue."
        )


def _scores(records: list[Record]) -> dict[int, float]:
    """The validation AP of each epoch that has been scored."""
    return {record["epoch"]: record["AP"] for record in records if record["mode"] == "val"}
