"""Trains a model: the loop that every rank runs.

session.py prepares what the loop uses, step.py computes each update, and recorder.py logs and
saves. examples/train_loop.py is the same loop in plain PyTorch.
"""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from mmvis.config import Config, load_config
from mmvis.tracking.results import LinkedVideo
from mmvis.training.hooks import Hooks
from mmvis.training.log import Callback
from mmvis.training.schedule import learning_rate
from mmvis.training.session import Session, open_session
from mmvis.training.validation import validate_if_due

log = logging.getLogger(__name__)


def train(
    config: Config | str | Path,
    *,
    validate: bool = False,
    restart: bool = False,
    deadline: float | None = None,
    stage_dir: Path | None = None,
    callback: Callback | None = None,
    on_tracks: Callable[[list[LinkedVideo]], None] | None = None,
) -> Path:
    """Trains a model in `config.work_dir`, or continues the run that is there.

    It logs through the `mmvis` logger. In a notebook, the log and a progress bar show under the
    cell.

    Args:
        config: the settings from `load_config`, a config file, or a shipped config's name.
        validate: whether to score `data.val` every `evaluation.interval` epochs, and at the end.
        restart: whether to move an earlier run aside first.
        deadline: when to save and stop, on the clock of `time.monotonic`.
        stage_dir: a folder on each node's own disk, to copy the frames to first.
        callback: a function that is called on rank 0 with each record of metrics.jsonl, as a dict.
        on_tracks: a function that is called on each rank with the last validation's tracks.

    Returns:
        The path of the last checkpoint.

    Raises:
        MmvisError: for a faulty input, and after saving at the deadline or at a signal to stop.
    """
    config = config if isinstance(config, Config) else load_config(config)
    with open_session(config, validate, restart, deadline, stage_dir, callback) as session:
        if isinstance(session, Path):  # The run was finished already.
            return session
        last = _loop(session)
        if on_tracks and session.tracked:
            on_tracks(session.tracked)
        log.info("Finished: %s", last)
        return last


def _loop(session: Session) -> Path:
    """Takes the steps that are left, and returns the last checkpoint."""
    config, plan, recorder = session.setup.config, session.setup.plan, session.recorder
    progress, hooks = session.setup.meta.progress, Hooks(config.custom_hooks)
    validate_if_due(session, progress)  # The last start may have ended between saving and scoring.
    with closing(session.load_batches(progress)) as loader:
        while not plan.is_over(progress):
            session.stop_if_requested(progress)

            began = time.perf_counter()
            batches = next(loader)
            data_time = time.perf_counter() - began

            epochs = plan.schedule_epochs(progress)
            rate = learning_rate(config, epochs, progress.iter)
            backbone_rate = learning_rate(config, epochs, progress.iter, backbone=True)
            hooks.call("before_step", session.step.model, progress.iter + 1)
            report = session.step(batches, rate, backbone_rate)  # forward, backward and update
            hooks.call("after_step", session.step.model, progress.iter + 1)

            if recorder:
                recorder.after_step(progress, report, rate, data_time)
            progress = plan.after(progress)
            validate_if_due(session, progress)
    if recorder:
        recorder.finish(progress)
    return session.work_dir.checkpoint(progress)
