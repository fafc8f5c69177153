"""Fine-tunes a model: trains under a config fitted to the labels, and tests on held-out videos."""

import logging
from collections.abc import Mapping
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.files import write_json
from mmvis.base.paths import LEARNT_LABELS, RESULTS
from mmvis.checkpoint.weights import read_weights
from mmvis.config import Config
from mmvis.distributed.ranks import find_placement
from mmvis.evaluation.scores import Scores
from mmvis.labels.annotations import read_annotations
from mmvis.labels.layouts import find_annotations
from mmvis.labels.sizes import bounds_of
from mmvis.pipelines.test import run_test
from mmvis.tracking.results import LinkedVideo
from mmvis.training.finetune_config import fit_config
from mmvis.training.resume import check_data
from mmvis.training.run import train

log = logging.getLogger(__name__)


def finetune(
    data: str | Path,
    *,
    config: str | Path | None = None,
    steps: int | None = None,
    size: int | tuple[int, int] | None = None,
    work_dir: str | Path | None = None,
    load_from: str | Path | None = None,
    seed: int | None = None,
    pictures: str | Path | None = None,
    options: Mapping[str, object] | None = None,
    restart: bool = False,
    trust_code: bool = False,
) -> tuple[Path, Scores | None]:
    """Trains a model on a user's labels, as `mmvis finetune` does with these flags.

    Args:
        data: a folder from `mmvis convert` or `mmvis split`, or an annotation file.
        config: a config file or a shipped config's name. By default the weights or the labels
            choose.
        steps: how many steps to train. By default that follows from the number of labelled frames.
        size: the input size, as `--size` takes it. By default it suits the objects.
        work_dir: the folder of the run. A run that is there is continued.
        load_from: the weights to start from, such as those of an earlier round.
        seed: the seed of the run. By default it is drawn at random.
        pictures: labelled pictures to train on as well.
        options: config values by dotted key, which override all that is chosen.
        restart: whether to move an earlier run in `work_dir` aside first.
        trust_code: whether to import the plug-ins that the checkpoint `load_from` names.

    Returns:
        The last checkpoint, and its scores if any videos are held out.
    """
    if steps is not None and not (isinstance(steps, int) and steps > 0):
        raise MmvisError(f"steps is {steps!r}. Give a whole number from 1.")
    given = {"work_dir": work_dir and str(work_dir), "load_from": load_from and str(load_from)}
    settings = {key: value for key, value in (given | {"seed": seed}).items() if value is not None}
    base, more = str(config) if config else None, Path(pictures) if pictures else None
    chosen, bounds = {**(options or {}), **settings}, None if size is None else bounds_of(size)
    fitted = fit_config(Path(data), base, chosen, steps, trust_code, restart, more, bounds)
    return train_and_score(fitted, restart)


def train_and_score(config: Config, restart: bool) -> tuple[Path, Scores | None]:
    """Trains under a fitted config, and returns the last checkpoint and, on rank 0, its scores."""
    training, place = config.data.train.ann_file, find_placement()
    held_out = config.data.val.ann_file != training
    if not held_out and Path(str(training)).parent.name != LEARNT_LABELS:  # They are no truth.
        log.warning("No videos are held out, so nothing is scored. Run: mmvis split %s", training)
    # Validation picks the best of several epochs, and its last tracks serve as the test's.
    validate, tracked = held_out and config.total_epochs > 1, list[LinkedVideo]()
    keep = tracked.extend if config.data.val == config.data.test else None
    checkpoint = train(config, validate=validate, restart=restart, on_tracks=keep)
    # A finished run is not checked against its data, but a new split would spoil the scores.
    files = [find_annotations(file) for file, _ in config.data.train.sources]
    checksums = [read_annotations(file).checksum for file in files]
    check_data(checksums, True, read_weights(checkpoint), strict=True)
    if not place or not place.rank:
        save_config(config)
    if not held_out:
        return checkpoint, None
    results = checkpoint.with_name(RESULTS)
    return checkpoint, run_test(config, str(checkpoint), results, identity=True, tracked=tracked)


def save_config(config: Config) -> Path:
    """Writes the config as finetune.json, for commands such as test, and returns the file."""
    path = Path(config.work_dir, "finetune.json").expanduser()
    write_json(path, config)
    return path
