"""Writes checkpoints in the background."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from torch import Tensor

from mmvis.checkpoint import native
from mmvis.checkpoint.containers import write_container
from mmvis.config.schema import CheckpointConfig
from mmvis.training.step import TrainStep
from mmvis.training.workdir import WorkDir

log = logging.getLogger(__name__)


class Saver:
    """Saves checkpoints in a thread, so that training pauses only for the copy to the host."""

    def __init__(self, work_dir: WorkDir, config: CheckpointConfig) -> None:
        self.work_dir, self.config = work_dir, config
        self.thread = ThreadPoolExecutor(1, "mmvis-saver")
        self.writing: Future[None] | None = None
        self.last_time = time.monotonic()

    def close(self) -> None:
        """Waits for the last write, and ends the thread."""
        self.thread.shutdown()
        self.wait()

    def is_due(self) -> bool:
        """Returns whether the last save is `minutes` old, or raises the error of a failed write."""
        if self.writing and self.writing.done():
            self.wait()
        return time.monotonic() - self.last_time >= 60 * self.config.minutes

    def save(self, meta: native.Meta, step: TrainStep) -> None:
        """Copies the model and the optimizer to the host, and starts to write them."""
        self.wait()
        with step.averaged():
            weights = _snapshot(step.model.state_dict())
        content = native.pack(meta, weights, _snapshot(step.state()))
        self.writing = self.thread.submit(self._write, meta.progress, content)
        self.last_time = time.monotonic()

    def wait(self) -> None:
        """Waits for the write in progress, and raises its error if it fails."""
        writing, self.writing = self.writing, None
        if writing:
            writing.result()

    def _write(self, progress: native.Progress, content: dict[str, Any]) -> None:
        path = self.work_dir.checkpoint(progress)
        write_container(path, content)
        self.work_dir.link(self.work_dir.latest, path)
        self.work_dir.prune(self.config.max_keep_ckpts)
        log.debug("Saved %s", path)


def _snapshot(state: Any) -> Any:
    if isinstance(state, Tensor):
        return state.detach().to("cpu", copy=True)
    if isinstance(state, dict):
        return {key: _snapshot(value) for key, value in state.items()}
    return type(state)(map(_snapshot, state)) if isinstance(state, list | tuple) else state
