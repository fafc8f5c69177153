"""A test run: track the test split, write the results, and score them if there are labels."""

import logging
import time
from pathlib import Path

from mmvis.checkpoint.loading import restore_model
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.weights import read_weights
from mmvis.config import Config
from mmvis.data.dataset import Dataset, open_dataset
from mmvis.distributed.world import World, join
from mmvis.errors import MmvisError
from mmvis.evaluation import NO_LABELS, score
from mmvis.evaluation.results import read_results
from mmvis.evaluation.scores import Scores
from mmvis.files import require_writable
from mmvis.inference import writers
from mmvis.inference.predictor import Predictor
from mmvis.inference.tracks import TrackedVideo, to_results
from mmvis.inference.videos import check_classes, track_dataset
from mmvis.ops.device import Compute
from mmvis.ops.health import check_machine

log = logging.getLogger(__name__)


def run_test(
    config: Config, checkpoint: str, out: Path, pictures: Path | None = None, reuse: bool = False
) -> Scores | None:
    """Return the scores on rank 0, if there are labels.

    `out` is a .json file, or a pickle that gets one beside it. `reuse` reads `out` instead.
    """
    if out.suffix not in (".json", ".pkl", ".pickle") or out.is_dir():
        raise MmvisError(f"Cannot write results to {out}: name a file that ends in .json or .pkl.")
    with join(config.dist_params.backend, out.parent) as world:
        with world.together():
            dataset = open_dataset(*config.data.test.sources[0])
            if not reuse or out != _json_path(out):
                writers.require_replaceable(_json_path(out))
            for folder in filter(None, (out.parent, pictures)):
                require_writable(folder)
        tracked = None if reuse else _track(config, checkpoint, dataset, world)
        with world.together():
            return _report(tracked, dataset, out, pictures) if world.leads else None


def _json_path(out: Path) -> Path:
    return out if out.suffix == ".json" else out.with_name(f"{out.name}.json")


def _track(config: Config, checkpoint: str, dataset: Dataset, world: World) -> list[TrackedVideo]:
    with world.together():
        check_machine(world.size)
        compute = Compute.choose(config.precision, config.cudnn_benchmark)
        names = list(dataset.annotations.categories.values())
        model = restore_model(config, read_weights(fetch(checkpoint)), names)
        check_classes(model.classes, dataset.annotations)
    start = time.perf_counter()
    tracked = track_dataset(Predictor(model, config.data.test, compute), dataset, world) or []
    frames = sum(len(video.frames) for video in tracked)
    log.info("Tracked %d frames in %.1f s on %s", frames, time.perf_counter() - start, compute)
    return tracked


def _report(
    tracked: list[TrackedVideo] | None, dataset: Dataset, out: Path, pictures: Path | None
) -> Scores | None:
    """Write, draw and score the tracks. Without any, take them from `out`."""
    annotations, json_path = dataset.annotations, _json_path(out)
    if tracked is None and out == json_path:
        results = read_results(out, annotations)
        tracked = writers.from_results(results) if pictures else []
    else:
        if tracked is None:
            tracked = writers.read_pickle(out, annotations)
        elif out != json_path:
            writers.write_pickle(out, tracked, len(annotations.categories))
        results = to_results(tracked, annotations)
        writers.write_results(json_path, results)
        submission = writers.write_submission(json_path)
        log.info("Wrote %d tracks to %s and %s", len(results.records), json_path, submission)
    if pictures:
        writers.write_pictures(pictures, tracked, dataset)
        log.info("Drew the tracks in %s; %s is an overview", pictures, pictures / "tracks.jpg")
    if not annotations.labelled:
        log.warning(NO_LABELS.format(annotations.path))
        return None
    return score(results)
