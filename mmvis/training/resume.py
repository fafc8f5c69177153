"""Decides what a run continues from, and whether it may."""

import logging
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from mmvis.base.errors import MmvisError
from mmvis.checkpoint.containers import DamagedFile
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.weights import Weights, read_weights
from mmvis.config import Config
from mmvis.config.compare import BOOKKEEPING, differences, inference_only
from mmvis.evaluation.runs import read_records
from mmvis.training.log import validations
from mmvis.training.plan import is_over
from mmvis.training.workdir import WorkDir

log = logging.getLogger(__name__)

# Settings that have no bearing on the trained weights. The annotations are compared by content,
# so that the data can move.
_FREE = (
    *BOOKKEEPING, "resume_from", "data.test.", "data.val.",
    "data.train.ann_file", "data.train.img_prefix", "max_steps",
)  # fmt: skip
_WAYS_OUT = (
    "Add --restart to move that run aside and start anew, or continue it under the new settings "
    "with --resume_from {} and another --work_dir."
)


class Start(NamedTuple):
    """Holds where a run starts from, which rank 0 decides for all ranks."""

    config: Config  # with its seed
    checkpoint: Path | None  # to continue from
    same_run: bool  # whether the checkpoint is in the work directory
    finished: bool


def find_start(
    config: Config, work_dir: WorkDir, restart: bool, validate: bool
) -> tuple[Start, Weights | None]:
    """Returns where the run starts, and the checkpoint that it continues, if there is one."""
    if restart:
        source = config.resume_from or config.load_from or config.model.pretrained
        _require_elsewhere(source, work_dir)
    resumed, same_run = _find_resumed(config, work_dir, restart)
    if (
        same_run
        and resumed
        and resumed.meta
        and resumed.meta.config["load_from"] != config.load_from
    ):
        _require_elsewhere(config.load_from, work_dir)
    config = replace(config, seed=_choose_seed(config, work_dir, resumed, restart))
    if resumed is None or resumed.progress is None:
        return Start(config, None, False, False), None
    _check_settings(config, resumed, strict=same_run)
    if same_run and resumed.path != work_dir.latest:
        work_dir.link(work_dir.latest, resumed.path)  # A kill may have left it stale.
    at = resumed.progress
    unscored = same_run and validate and at.iter not in validations(read_records(work_dir.metrics))
    finished = is_over(at, config.total_epochs, config.max_steps) and not unscored
    return Start(config, resumed.path, same_run, finished), resumed


def stored_settings(work_dir: WorkDir) -> dict[str, Any] | None:
    """Returns the config of the run in a directory, if there is one."""
    with suppress(OSError, msgspec.DecodeError, KeyError, TypeError):
        return dict(msgspec.json.decode(work_dir.description.read_bytes())["config"])
    for path in [*work_dir.checkpoints(), *work_dir.lone_copies()]:
        with suppress(MmvisError):
            if meta := read_weights(path).meta:
                return meta.config
    return None


def _require_elsewhere(source: str | None, work_dir: WorkDir) -> None:
    path = Path(source or "").expanduser()
    inside = [*work_dir.checkpoints(), work_dir.latest, work_dir.best]
    if path.is_file() and path.resolve() in map(Path.resolve, inside):
        raise MmvisError(
            f"A new run in {work_dir.path} would displace {path}, which the run starts from. "
            "Choose another --work_dir."
        )


def _find_resumed(config: Config, work_dir: WorkDir, restart: bool) -> tuple[Weights | None, bool]:
    """Returns the checkpoint to continue from, if any, and whether it is in the work directory."""
    newest = None if restart else _with_lone_copies(_newest(work_dir), work_dir)
    if newest is None:
        return (_foreign_start(config) if config.resume_from else None), False
    if newest.meta is None:
        raise MmvisError(
            f"{work_dir.path} holds another program's run. Add --restart to move it aside, or "
            f"continue it with --resume_from {newest.path} and another --work_dir."
        )
    named = config.resume_from
    if named not in (None, newest.meta.config["resume_from"]):
        path, its_names = Path(str(named)), (work_dir.latest, newest.path)
        if not (path.is_file() and any(map(path.samefile, filter(Path.is_file, its_names)))):
            raise MmvisError(
                f"{work_dir.path} has a run of its own, now at {newest.path.name}. Drop "
                "--resume_from to continue it, add --restart to move it aside, or choose another "
                "--work_dir."
            )
    return newest, True


def _with_lone_copies(numbered: Weights | None, work_dir: WorkDir) -> Weights | None:
    """Returns the newest checkpoint. A latest.pth that was copied here must be that one."""
    lone = work_dir.lone_copies()
    if not lone or (numbered and work_dir.latest not in lone):
        return numbered
    if work_dir.latest in lone:
        with suppress(DamagedFile):
            copy = read_weights(work_dir.latest)
            if copy.meta and copy.optimizer and (not numbered or _follows(copy, numbered)):
                return copy
    if numbered:
        raise MmvisError(
            f"{lone[0]} is neither a copy of {numbered.path.name} nor a later step of its run, and "
            "would be lost. Move it away, or choose another --work_dir."
        )
    raise MmvisError(
        f"{work_dir.path} holds {lone[0].name}, but no run that can go on. Choose another "
        f"--work_dir, with --load_from {lone[0]} to start from those weights."
    )


def _follows(later: Weights, earlier: Weights) -> bool:
    if not later.meta or not earlier.meta:
        return False
    same_seed = later.meta.config["seed"] == earlier.meta.config["seed"]
    return same_seed and later.meta.progress >= earlier.meta.progress


def _choose_seed(config: Config, work_dir: WorkDir, resumed: Weights | None, restart: bool) -> int:
    """Returns the config's seed, or else the one that this run was given at its first start."""
    if config.seed is not None:
        return config.seed
    if resumed and resumed.meta:
        return int(resumed.meta.config["seed"])
    if not restart:
        with suppress(OSError, msgspec.DecodeError, KeyError, TypeError):
            return int(msgspec.json.decode(work_dir.description.read_bytes())["config"]["seed"])
    return secrets.randbelow(2**32)


def changes_to_result(stored: dict[str, Any], config: Config) -> dict[str, str]:
    """Returns a line for each changed setting that would alter the trained weights, by key."""
    free = (*_FREE, *inference_only(config))
    if "ignore_crowds" not in stored["data"]["train"]:  # The run is older than that setting.
        free += ("data.train.ignore_crowds",)
    return {k: line for k, line in differences(stored, config).items() if not k.startswith(free)}


def _check_settings(config: Config, resumed: Weights, strict: bool) -> None:
    """Shows how the settings differ from the run's. If `strict`, refuses what alters the result."""
    if resumed.meta is None:
        return
    changed = changes_to_result(resumed.meta.config, config)
    if config.total_epochs > resumed.meta.config["total_epochs"]:
        log.info("%s. The run goes on under the same lr_config.", changed.pop("total_epochs"))
    if config.data.pairs_per_step == resumed.meta.step_pairs:
        changed.pop("data.pairs_per_step", None)  # It only spells out what the run has had.
    if lines := "".join(f"\n  {line}" for line in changed.values()):
        message = f"The settings differ from those of {resumed.path}:{lines}"
        if strict:
            raise MmvisError(f"{message}\n{_WAYS_OUT.format(resumed.path)}")
        log.warning(message)


def check_data(checksums: list[int], same_classes: bool, resumed: Weights, strict: bool) -> None:
    """Refuses to continue with other classes or, if `strict`, with changed annotations."""
    if not same_classes:
        raise MmvisError(
            f"{resumed.path} has other classes than the training data. To fine-tune it, give it as "
            "--load_from, with another --work_dir."
        )
    if strict and resumed.meta and resumed.meta.data_checksums != checksums:
        raise MmvisError(
            f"The training annotations have changed since {resumed.path} was saved. For a second "
            f"round, which goes on from that model, add --load_from {resumed.path}.\n"
            + _WAYS_OUT.format(resumed.path)
        )


def _newest(work_dir: WorkDir) -> Weights | None:
    damaged: list[Path] = []
    for path in work_dir.checkpoints():
        try:
            weights = read_weights(path)
        except DamagedFile:
            damaged.append(path)
            continue
        for bad in damaged if weights.meta else []:
            log.warning("%s is cut off or damaged. Going back to %s.", bad, path.name)
            work_dir.set_aside_damaged(bad)
        return weights
    if damaged:
        raise MmvisError(
            f"Every checkpoint in {work_dir.path} is cut off or damaged. Restore one, or add "
            "--restart to move them aside and start anew."
        )
    return None


def _foreign_start(config: Config) -> Weights:
    weights = read_weights(fetch(str(config.resume_from)))
    if weights.progress is None or weights.optimizer is None:
        raise MmvisError(
            f"{weights.path} holds weights but no training state. Start from it with --load_from."
        )
    return weights
