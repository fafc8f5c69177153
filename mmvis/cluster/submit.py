"""Checks a run on the login node, writes its job scripts, and queues the first."""

import logging
import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import msgspec
from msgspec.structs import replace

from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import write_json
from mmvis.base.outputs import claim
from mmvis.cluster import scripts
from mmvis.cluster.sites import Request
from mmvis.config import Config, load_config
from mmvis.inference.datasets import check_classes
from mmvis.labels.dataset import open_split
from mmvis.ops.health import Gpu, describe_machine, missing_code
from mmvis.training.resume import changes_to_result, find_start
from mmvis.training.setup import open_data, set_up
from mmvis.training.workdir import WorkDir

log = logging.getLogger(__name__)

_JOB_ID = re.compile(r"\$\{?\w*JOB_?ID\}?")


def submit(
    configs: Sequence[Config],
    request: Request,
    *,
    validate: bool,
    stage: bool,
    restart: bool,
    dry_run: bool,
    jobs: int | None = None,
) -> Iterator[str]:
    """Checks all the runs, then queues each and yields the scheduler's answer.

    With `jobs`, that many are queued now for each run, each after the last. Otherwise each queues
    the next. A dry run writes nothing, and yields the scripts.
    """
    if stage and not request.site.scratch:
        raise MmvisError("This site's file names no local disk. Set its scratch, or drop --stage.")
    _require_storable(configs)
    check_request(request, jobs, dry_run)
    checked = []  # No run is moved aside, or counts as submitted, until all have passed.
    for config in configs:
        work_dir = WorkDir(Path(config.work_dir).expanduser().absolute())
        with nullcontext() if dry_run else work_dir.open(config.log_level):
            checked.append((work_dir, _check_run(config, work_dir, request, validate, restart)))
    for work_dir, config in checked:
        folder = work_dir.path / "job"
        script = scripts.train_script(request, folder, validate, stage, chained=bool(jobs))
        if dry_run:
            yield script
            continue
        with work_dir.open(config.log_level):
            if restart:
                work_dir.move_run_aside()
            _write_job(folder, config, script, scripts.test_script(request, folder))
        yield queue_jobs(request, folder, scripts.TRAIN_SCRIPT, jobs)


def check_request(request: Request, jobs: int | None, dry_run: bool) -> None:
    """Refuses jobs that the site cannot chain, or whose GPUs this torch has no code for."""
    if jobs and not _JOB_ID.search(request.site.follow_up):
        raise MmvisError(
            "This site's follow_up does not name the job to wait for, as $PBS_JOBID does. Add "
            "that to its file, or drop --jobs."
        )
    _check_torch(request, fatal=not dry_run)


def queue_jobs(request: Request, folder: Path, script: str, jobs: int | None) -> str:
    """Queues a script once, or `jobs` times in a chain, and returns the scheduler's answers."""
    answers = [_queue(request.fill(request.site.submit), folder, script)]
    while len(answers) < (jobs or 1):
        command = _JOB_ID.sub(_job_id(answers[-1]), request.fill(request.site.follow_up))
        answers.append(_queue(command, folder, script, answers))
    log.info("The job's scripts and output are in %s", folder)
    return "\n".join(answers)


def _require_storable(configs: Sequence[Config]) -> None:
    try:
        msgspec.json.encode(configs)
    except UnicodeEncodeError as error:
        raise MmvisError(
            f"{error.object} is not UTF-8, so a job's config cannot hold it. Rename it, or give "
            "a link to it."
        ) from None


def _write_job(folder: Path, config: Config, train_script: str, test_script: str) -> None:
    names = [scripts.TRAIN_SCRIPT, scripts.TEST_SCRIPT, scripts.CONFIG]
    with claim(folder, names, "--work_dir") as files:
        files.write(scripts.TRAIN_SCRIPT, os.fsencode(train_script))
        files.write(scripts.TEST_SCRIPT, os.fsencode(test_script))
        # Every job of the run reads this copy, whatever becomes of the config file meanwhile.
        with files.writing(scripts.CONFIG) as draft:
            write_json(draft, config)


def _queue(submitter: str, folder: Path, script: str, earlier: Sequence[str] = ()) -> str:
    """Queues a script and returns the scheduler's answer. `earlier` are its answers so far."""
    command = [*shlex.split(submitter), script]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise MmvisError(f"There is no {command[0]} here. Submit from a login node.") from None
    if done.returncode:
        remedy = "Check --group, or copy the site's file and adapt it."
        if earlier:
            queued = listing(map(_job_id, earlier))
            remedy = f"Jobs {queued} are queued. If the run needs more, submit it again after them."
        raise MmvisError(
            f"`{shlex.join(command)}` in {folder} failed: {(done.stderr or done.stdout).strip()}\n"
            + remedy
        )
    return done.stdout.strip()


def _job_id(answer: str) -> str:
    """Returns the id in a scheduler's answer.

    That reads `12.pbs1`, `Submitted batch job 12` or `Your job 12 ("mmvis") has been submitted`.
    """
    if found := re.findall(r"(?:^|job )(\d[\w.-]*)(?=$| \(| on cluster|;)", answer, re.M):
        return str(found[-1])
    raise MmvisError(
        f"The scheduler took a job, but its answer names no id for the next to wait for: {answer}\n"
        "Submit the run again once that job has ended."
    )


def _check_run(
    config: Config, work_dir: WorkDir, request: Request, validate: bool, restart: bool
) -> Config:
    """Does all that the job will do before its first step, and returns its config with a seed."""
    earlier = work_dir.path / "job" / scripts.CONFIG
    if earlier.exists() and not restart and not work_dir.checkpoints():
        config = _as_submitted(config, earlier)
    start, resumed = find_start(config, work_dir, restart, validate)
    setup = set_up(start, resumed, *open_data(config, validate), request.ranks)
    check_classes(setup.model.classes, open_split(config.data.test).annotations)
    return start.config


def _as_submitted(config: Config, path: Path) -> Config:
    """Returns the config with the seed of an earlier submission, or refuses other settings.

    A job that has saved nothing may still be queued, and must not get another run's config.
    """
    submitted = load_config(path)
    config = replace(config, seed=submitted.seed) if config.seed is None else config
    if changed := changes_to_result(msgspec.to_builtins(submitted), config):
        raise MmvisError(
            f"A job with other settings was submitted for {path.parent.parent}:\n  "
            + "\n  ".join(changed.values())
            + "\nChoose another --work_dir, or cancel that job and add --restart."
        )
    return config


def _check_torch(request: Request, fatal: bool) -> None:
    if architecture := request.site.resources[request.resource].architecture:
        gpu = Gpu(f"GPUs of {request.resource}", architecture, 0)
        if fault := missing_code(describe_machine().torch_architectures, gpu):
            if fatal:
                raise MmvisError(fault.message)
            log.warning(fault.message)
