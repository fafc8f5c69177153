"""A test run: track the test split, write the results, and score them if there are labels."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from mmvis.base.errors import MmvisError, counted
from mmvis.base.outputs import Claim, claim
from mmvis.checkpoint.restore import restore_model
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.weights import read_weights
from mmvis.config import Config
from mmvis.distributed.world import World, join
from mmvis.evaluation import NO_LABELS, SURE_SCORE, score
from mmvis.evaluation.results import read_results
from mmvis.evaluation.scores import Scores
from mmvis.formats.pickles import read_pickle, write_pickle
from mmvis.inference.datasets import check_classes, detect_dataset, track_dataset
from mmvis.inference.predictor import Predictor
from mmvis.inference.side_work import side_processes
from mmvis.labels.annotations import Annotations
from mmvis.labels.dataset import Dataset, open_dataset
from mmvis.labels.fingerprints import warn_if_trained_on
from mmvis.ops.device import Compute
from mmvis.ops.health import check_machine
from mmvis.pipelines.pictures import OVERVIEW, claim_pictures, write_pictures
from mmvis.pipelines.submission import claim_results, json_path, write_submission
from mmvis.tracking.cache import load_detections, origin_of, save_detections
from mmvis.tracking.linking import link_video, new_tracker
from mmvis.tracking.results import LinkedVideo, to_results

log = logging.getLogger(__name__)


@dataclass
class _Claims:
    """What this process is to write. On ranks other than 0, that is nothing."""

    results: Claim | None = None
    pictures: Claim | None = None
    detections: Claim | None = None


def run_test(
    config: Config,
    checkpoint: str,
    out: Path,
    pictures: Path | None = None,
    reuse: bool = False,
    kept: Path | None = None,
    identity: bool = False,
    tracked: list[LinkedVideo] | None = None,
) -> Scores | None:
    """Return the scores on rank 0, if there are labels.

    `out` is a .json file, or a pickle that gets one beside it. `reuse` reads `out` instead.
    `kept` is a file of detections, which is written if it is absent, and else spares the network.
    So does `tracked`, the split's tracks if they are known already.
    """
    if out.suffix not in (".json", ".pkl", ".pickle") or out.is_dir():
        raise MmvisError(f"Cannot write results to {out}: name a file that ends in .json or .pkl.")
    with join(config.dist_params.backend, out.parent) as world, ExitStack() as stack:
        claims = _Claims()
        with world.barrier():
            new_tracker(config.test_cfg.tracker)  # so that a wrong option is refused now
            dataset = open_dataset(*config.data.test.sources[0])
            if world.is_main_process:
                inputs = [dataset.annotations.path, Path(checkpoint), *filter(None, [kept])]
                if not reuse or out != json_path(out):
                    with_pickle = not reuse and out != json_path(out)
                    claims.results = stack.enter_context(claim_results(out, with_pickle, inputs))
                if pictures:
                    claims.pictures = stack.enter_context(claim_pictures(pictures, dataset))
                if kept and not reuse and not kept.exists():
                    held = claim(kept.parent, [kept.name], "file for --detections")
                    claims.detections = stack.enter_context(held)
        if not (reuse or tracked):
            tracked = _track(config, checkpoint, dataset, world, kept, claims)
        with world.barrier():
            return (
                _report(config, tracked, dataset, out, claims, identity)
                if world.is_main_process
                else None
            )


def _track(
    config: Config,
    checkpoint: str,
    dataset: Dataset,
    world: World,
    kept: Path | None,
    claims: _Claims,
) -> list[LinkedVideo]:
    annotations, tracker = dataset.annotations, config.test_cfg.tracker
    if kept is None:
        with _predicting(config, checkpoint, dataset, world) as predictor:
            device = predictor.compute.device
            with closing(side_processes(device, world.cores)) as processes:
                return track_dataset(predictor, tracker, dataset, world, None, processes) or []
    with world.barrier():
        origin = origin_of(config, fetch(checkpoint), annotations)
    if world.first(claims.detections is None):
        with world.barrier():
            found = load_detections(kept, origin, config, annotations)
        log.info("Took the detections from %s", kept)
    else:
        with _predicting(config, checkpoint, dataset, world) as predictor:
            found = detect_dataset(chain.from_iterable, predictor, dataset, world) or []
        with world.barrier():
            if claims.detections:
                with claims.detections.writing(kept.name) as draft:
                    save_detections(draft, origin, found)
    return list(map(LinkedVideo, annotations.videos, map(partial(link_video, tracker), found)))


@contextmanager
def _predicting(
    config: Config, checkpoint: str, dataset: Dataset, world: World
) -> Iterator[Predictor]:
    """The log tells how long the block took."""
    with world.barrier():
        check_machine(world.size)
        compute = Compute.choose(config.precision, config.cudnn_benchmark)
        names = list(dataset.annotations.categories.values())
        weights = read_weights(fetch(checkpoint))
        model = restore_model(config, weights, names)
        check_classes(model.classes, dataset.annotations)
        if weights.meta:
            warn_if_trained_on(dataset.annotations, weights.meta.trained_on)
        del weights  # its tensors
    start = time.perf_counter()
    yield Predictor(model, config.data.test, config.data, compute)
    frames = sum(len(video.file_names) for video in dataset.annotations.videos)
    log.info(
        "Tracked %s in %.1f s on %s", counted(frames, "frame"), time.perf_counter() - start, compute
    )


def _report(
    config: Config,
    tracked: list[LinkedVideo] | None,
    dataset: Dataset,
    out: Path,
    claims: _Claims,
    identity: bool,
) -> Scores | None:
    """Write, draw and score the tracks. Without any, take them from `out`."""
    annotations, path = dataset.annotations, json_path(out)
    if claims.results is None:
        results = read_results(out, annotations)
    else:
        if tracked is None:
            tracked = _read_pickle(out, annotations)
        elif out != path:
            with claims.results.writing(out.name) as draft:
                frames = chain.from_iterable(video.frames for video in tracked)
                write_pickle(draft, frames, len(annotations.categories))
        results = to_results(tracked, annotations, config.test_cfg.tracker)
        submission = write_submission(claims.results, path, results)
        log.info("Wrote %s to %s and %s", counted(len(results.records), "track"), path, submission)
    if claims.pictures:
        write_pictures(claims.pictures, dataset, results, tracked)
        folder = claims.pictures.folder
        log.info("Drew the tracks in %s; %s is an overview", folder, folder / OVERVIEW)
    if not annotations.labelled:
        log.warning(NO_LABELS.format(annotations.path))
        return None
    return score(results, identity and not annotations.pictures, SURE_SCORE)


def _read_pickle(path: Path, annotations: Annotations) -> list[LinkedVideo]:
    sizes = [(x.height, x.width) for x in annotations.videos for _ in x.file_names]
    try:
        frames = iter(read_pickle(path, sizes, len(annotations.categories)))
    except Exception as error:  # A pickle can hold anything.
        raise MmvisError(
            f"Cannot use {path} as results for {annotations.path}: "
            f"{getattr(error, 'strerror', None) or error}. Run again without --load_result."
        ) from None
    return [LinkedVideo(x, list(islice(frames, len(x.file_names)))) for x in annotations.videos]
