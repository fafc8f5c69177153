"""Plans and runs a sweep, each of whose runs is the same command with a few more flags."""

import logging
import os
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from mmvis.base.errors import MmvisError, Unfinished, counted
from mmvis.base.logs import quiet
from mmvis.base.names import command, relative_path
from mmvis.cli.options import read_options
from mmvis.config import Config
from mmvis.config.compare import BOOKKEEPING
from mmvis.config.sections import leaves
from mmvis.config.sweep import combinations, folder_of
from mmvis.distributed.ranks import find_placement
from mmvis.distributed.spawn import spawn

log = logging.getLogger(__name__)


class Run(NamedTuple):
    """Holds the command line of one run of a sweep, and its config."""

    argv: list[str]
    config: Config

    @property
    def work_dir(self) -> Path:
        """Returns the run's own work directory."""
        return Path(self.config.work_dir).expanduser()


def plan_sweep(args: Namespace, read: Callable[[Namespace], Config], unscored: str) -> list[Run]:
    """Checks the config of every run, and returns the runs, with the first seed's first.

    `read` loads a run's config from its arguments. `unscored` is the split that the command does
    not score, whose keys therefore change nothing.
    """
    sweeps = [f"seed={','.join(map(str, args.seeds))}"] if args.seeds else []
    sweeps += args.sweep
    keys = [sweep.partition("=")[0] for sweep in sweeps]
    for key in keys:
        if [*keys, *read_options(args, "seed")].count(key) > 1:
            raise MmvisError(f"{key} is swept, and is also given another way. Give it once.")
    runs, seen = list[Run](), dict[str, str]()
    for options in combinations(sweeps):
        argv = [*args.argv, "--one-run", *(f"--cfg-options={option}" for option in options)]
        with quiet():
            config = read(args.parser.parse_args(argv[1:]))
        settings = leaves(msgspec.to_builtins(config))
        effect = repr([x for x in settings if not x[0].startswith((*BOOKKEEPING, unscored))])
        if effect in seen:
            raise MmvisError(
                f"The runs with {seen[effect]} and with {' '.join(options)} would be trained and "
                "scored alike. Give distinct values of a key that no flag sets, and that is not "
                f"one of logging, saving, loaders or {unscored}"
            )
        seen[effect] = " ".join(options)
        seed = config.seed or 0  # A random one would differ between the settings.
        folder = str(config.work_dir / folder_of(options) / f"seed={seed}")
        config = msgspec.structs.replace(config, work_dir=folder, seed=seed)
        runs.append(Run([*argv, f"--seed={seed}", f"--work-dir={folder}"], config))
    return runs


def run_sweep(args: Namespace, runs: Sequence[Run], deadline: float | None = None) -> None:
    """Runs each in turn, in processes of its own, so that no run's failure spoils the next."""
    if ((place := find_placement()) and place.size > 1) or args.gpus < 1:
        raise MmvisError("A sweep starts its own ranks. Give --gpus 1 or more, and no launcher.")
    _try_runs(runs, args.restart)
    if args.restart and not getattr(args, "dry_run", False):
        _move_aside(runs)
    failed, signals, logged = list[str](), list[int](), sum(_logged(runs))
    for number, run in enumerate(runs, 1):
        log.info("Run %d of %d: %s", number, len(runs), run.work_dir)
        try:
            status = spawn(run.argv, args.gpus, signals.append)
        except MmvisError as error:  # A signal has ended a process, as for lack of memory.
            log.error(error)
            status = error.status
        late = deadline is not None and time.monotonic() >= deadline
        stopped = signals or (late and sum(_logged(runs)) != logged)
        if status == Unfinished.status or (stopped and (status or number < len(runs))):
            raise Unfinished(
                f"The sweep stopped at run {number} of {len(runs)}. Run the same command, less "
                "any --restart, to continue."
            )
        if status and (late or not _logged(runs)):
            raise SystemExit(status)  # Nothing was trained, and the other runs would say the same.
        if status:
            failed.append(f"\n  {run.work_dir}")
    if failed:
        raise MmvisError(
            f"{len(failed)} of {counted(len(runs), 'run')} failed, as told above. The same command "
            "tries them again:" + "".join(failed)
        )
    if len(runs) > 1 and not getattr(args, "dry_run", False):
        folder = os.path.commonpath([run.work_dir.absolute() for run in runs])
        log.info("For the table, run: %s", command("compare", relative_path(folder)))


def _try_runs(runs: Sequence[Run], restart: bool) -> None:
    """Refuses the faults of any setting with a run to begin now, and not hours into the sweep."""
    from mmvis.training.setup import try_without_data
    from mmvis.training.workdir import WorkDir

    new = (run for run in runs if restart or not WorkDir(run.work_dir).checkpoints())
    for config in {run.work_dir.parent: run.config for run in new}.values():  # one of its seeds
        try_without_data(config)


def _move_aside(runs: Sequence[Run]) -> None:
    """Restarts all runs at once. Else a sweep that was stopped would keep some earlier runs."""
    from mmvis.training.workdir import WorkDir

    for run in runs:
        if run.work_dir.exists():
            with (work_dir := WorkDir(run.work_dir)).open(run.config.log_level):
                work_dir.move_run_aside()


def _logged(runs: Sequence[Run]) -> list[int]:
    """Returns the size of each begun run's records, which grows with any progress."""
    files = (run.work_dir / "metrics.jsonl" for run in runs)
    return [file.stat().st_size for file in files if file.exists()]
