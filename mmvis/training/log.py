"""Reports a run in log lines, metrics.jsonl, the curves, TensorBoard and a progress bar."""

import logging
import time
from collections.abc import Callable
from importlib.util import find_spec
from statistics import fmean, median
from typing import Any

import msgspec

from mmvis.base.errors import MmvisError, counted
from mmvis.base.files import Lines, write_bytes
from mmvis.base.logs import progress_bar, rough_time
from mmvis.checkpoint.native import Progress
from mmvis.config.schema import LogConfig
from mmvis.drawing.curves import plot_curves
from mmvis.evaluation.runs import read_records
from mmvis.evaluation.scores import Scores
from mmvis.training.plan import Plan
from mmvis.training.terms import BOOKKEEPING
from mmvis.training.workdir import WorkDir

log = logging.getLogger(__name__)

Record = dict[str, Any]
Callback = Callable[[Record], object]

_SECONDS_BETWEEN_PLOTS = 60
_STEPS_TIMED, _SECONDS_TIMED = 30, 20


class RunLog:
    """Takes up the records of the work directory as far as `start`, and adds to them."""

    def __init__(
        self,
        work_dir: WorkDir,
        config: LogConfig,
        plan: Plan,
        start: Progress,
        callback: Callback | None,
    ) -> None:
        self.work_dir, self.interval, self.epoch_size = work_dir, config.interval, plan.epoch_steps
        self.records = [x for x in read_records(work_dir.metrics) if x["step"] <= start.iter]
        self.callback, self.total_steps = callback, plan.total_steps
        self.paces: list[float] | None = []  # seconds a step
        self.plotted = time.monotonic()
        hooks = {hook.type for hook in config.hooks}
        self.writes_text = "TextLoggerHook" in hooks
        self.board = _board(work_dir, start) if "TensorboardLoggerHook" in hooks else None

        write_bytes(work_dir.metrics, msgspec.json.Encoder().encode_lines(self.records))
        self.file = Lines(work_dir.metrics, append=True)
        done = start.epoch * plan.epoch_steps + plan.steps_into_epoch(start)
        self.bar = progress_bar("Training", plan.total_steps, "step", done)

    def close(self) -> None:
        """Closes the progress bar, metrics.jsonl and TensorBoard's file."""
        self.bar.close()
        self.file.close()
        if self.board:
            self.board.close()

    def add_step(self, record: Record) -> None:
        """Records a step, and logs the means at the end of each interval and epoch."""
        self._write(record)
        self.bar.set_postfix_str(f"epoch {record['epoch']}, loss {record['loss']:.3f}", False)
        self.bar.update()
        self._log_time_left(record)
        if record["iter"] % self.interval == 0:
            self._log_interval(record)
        if record["iter"] == self.epoch_size:
            losses = self._recent("loss", self.epoch_size)
            log.info("Finished epoch %d with a mean loss of %.4f", record["epoch"], losses)

    def sync(self) -> None:
        """Flushes every record so far to the disk."""
        self.file.sync()

    def add_scores(self, progress: Progress, scores: Scores) -> None:
        """Records and logs the scores of a validation."""
        epoch = progress.epoch + bool(progress.batch)
        values = scores.summary | scores.identity
        self._write({"mode": "val", "epoch": epoch, "step": progress.iter} | values)
        figures = ", ".join(
            f"{k}: {v:{'d' if k == 'switches' else '.4f'}}" for k, v in values.items()
        )
        log.info("Epoch(val) [%d]\t%s", epoch, figures)
        self._chart("val", values, progress.iter)

    def plot(self) -> None:
        """Draws curves.png."""
        plot_curves(self.records, self.work_dir.curves)
        self.plotted = time.monotonic()

    def plot_now_and_then(self) -> None:
        """Draws curves.png at most once a minute, as that can take longer than a short epoch."""
        if time.monotonic() - self.plotted >= _SECONDS_BETWEEN_PLOTS:
            self.plot()

    def _log_time_left(self, record: Record) -> None:
        """Logs the time left once, as soon as the pace is known. The slow first step is ignored."""
        if self.paces is not None:
            self.paces.append(record["time"])
            later, left = self.paces[1:], self.total_steps - record["step"]
            if len(later) == _STEPS_TIMED or (len(later) > 1 and sum(later) > _SECONDS_TIMED):
                self.paces, duration = None, rough_time(left * median(later))
                log.info(
                    "The other %s will take %s on this machine.", counted(left, "step"), duration
                )

    def _log_interval(self, last: Record) -> None:
        names = ["time", "data_time", *(name for name in last if name not in BOOKKEEPING)]
        means = {name: self._recent(name, self.interval) for name in names}
        self._chart("train", means | {"lr": last["lr"]}, last["step"])
        if self.writes_text:
            figures = (f"{k}: {v:.{3 if k.endswith('time') else 4}f}" for k, v in means.items())
            place = f"[{last['epoch']}][{last['iter']}/{self.epoch_size}]"
            log.info("Epoch %s\tlr: %.5f, %s", place, last["lr"], ", ".join(figures))

    def _recent(self, name: str, steps: int) -> float:
        applied = (r for r in self.records[-steps:] if r["mode"] == "train" and not r["skipped"])
        return fmean([record[name] for record in applied if name in record] or [float("nan")])

    def _chart(self, mode: str, values: dict[str, float], step: int) -> None:
        if self.board:
            for name, value in values.items():
                self.board.add_scalar(f"{mode}/{name}", value, step)

    def _write(self, record: Record) -> None:
        self.records.append(record)
        self.file.add(msgspec.json.encode(record).decode() + "\n")
        if self.callback:
            self.callback(dict(record))


def validations(records: list[Record], figure: str = "AP") -> dict[int, float]:
    """Returns one figure of each validation, by the step that it followed."""
    return {x["step"]: x[figure] for x in records if x["mode"] == "val" and figure in x}


def require_hooks(config: LogConfig) -> None:
    """Refuses a TensorBoard hook if TensorBoard is not installed."""
    wanted = any(hook.type == "TensorboardLoggerHook" for hook in config.hooks)
    if wanted and not find_spec("tensorboard"):
        raise MmvisError(
            "TensorBoard is not installed. Run `pip install tensorboard`, or drop --tensorboard "
            "and any TensorboardLoggerHook in log_config.hooks."
        )


def _board(work_dir: WorkDir, start: Progress) -> Any:
    from torch.utils.tensorboard import SummaryWriter

    return SummaryWriter(str(work_dir.path / "tf_logs"), purge_step=start.iter + 1)
