"""Runs `mmvis test`: tracks the test split, writes the results, and scores them if it can."""

import logging
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from mmvis.base.errors import MmvisError, counted
from mmvis.base.files import atomic_write, write_json
from mmvis.base.outputs import Claim, claim
from mmvis.base.paths import RESULTS
from mmvis.checkpoint.restore import restore_model
from mmvis.checkpoint.sources import fetch
from mmvis.checkpoint.weights import read_weights
from mmvis.config import Config
from mmvis.distributed.world import World, join
from mmvis.evaluation import NO_LABELS, SURE_SCORE, score
from mmvis.evaluation.results import Results, read_results
from mmvis.evaluation.runs import FINAL_SCORES, final_scores, read_records
from mmvis.evaluation.scores import Scores
from mmvis.formats.pickles import read_pickle, write_pickle
from mmvis.inference.datasets import check_classes, detect_dataset, images_of, track_dataset
from mmvis.inference.predictor import Predictor
from mmvis.inference.side_work import side_processes
from mmvis.labels.annotations import Annotations
from mmvis.labels.dataset import Dataset, open_split
from mmvis.labels.fingerprints import warn_if_trained_on
from mmvis.ops.device import Compute
from mmvis.ops.health import check_machine
from mmvis.pipelines.pictures import OVERVIEW, claim_pictures, write_pictures
from mmvis.tracking.cache import load_detections, origin_of, save_detections
from mmvis.tracking.linking import build_tracker, link_videos
from mmvis.tracking.results import LinkedVideo, to_results
from mmvis.training.plan import is_over
from mmvis.training.workdir import WorkDir

log = logging.getLogger(__name__)


@dataclass
class _Claims:
    """Holds the outputs that this process is to write. Ranks other than 0 have none."""

    results: Claim | None = None
    pictures: Claim | None = None
    detections: Claim | None = None


def run_test(
    config: Config,
    checkpoint: str,
    out: Path,
    pictures: Path | None = None,
    reuse: bool = False,
    cache: Path | None = None,
    identity: bool = False,
    tracked: list[LinkedVideo] | None = None,
) -> Scores | None:
    """Tracks the test split into `out`, and returns the scores on rank 0 if there are labels.

    If `out` is a run's results.json, and `checkpoint` its last, they become its final scores.

    Args:
        config: the model, the tracker and the split.
        checkpoint: the weights.
        out: a .json file, or a pickle that gets one beside it.
        pictures: a folder for drawings of the tracks.
        reuse: whether to read the results from `out`, and skip the network.
        cache: a file of detections, which is written if it is absent, and else spares the network.
        identity: whether to add the identity figures.
        tracked: the split's tracks, if they are known already.
    """
    if out.suffix not in (".json", ".pkl", ".pickle") or out.is_dir():
        raise MmvisError(f"Cannot write results to {out}: name a file that ends in .json or .pkl.")
    with join(config.dist_params.backend, out.parent) as world, ExitStack() as stack:
        claims = _Claims()
        with world.barrier():
            build_tracker(config.test_cfg.tracker)  # so that a wrong option is refused now
            dataset = open_split(config.data.test)
            if world.is_main_process:
                inputs = [dataset.annotations.path, Path(checkpoint), *filter(None, [cache])]
                if (path := _json_path(out)) != out or not reuse:
                    names = [path.name, path.with_suffix(".zip").name]
                    if path != out and not reuse:
                        names.append(out.name)
                    claims.results = stack.enter_context(claim(out.parent, names, inputs=inputs))
                if pictures:
                    claims.pictures = stack.enter_context(claim_pictures(pictures, dataset))
                if cache and not reuse and not cache.exists():
                    held = claim(cache.parent, [cache.name], "file for --detections")
                    claims.detections = stack.enter_context(held)
        if not (reuse or tracked):
            tracked = _track(config, checkpoint, dataset, world, cache, claims)
        with world.barrier():
            if not world.is_main_process:
                return None
            step = None if reuse else _final_step(checkpoint, out)
            scores = _report(config, tracked, dataset, out, claims, identity or bool(step))
            if scores and step and claims.results:
                final = final_scores(step, scores, config, config.data.test, dataset.annotations)
                with claims.results.writing(FINAL_SCORES) as draft:
                    write_json(draft, final)
            return scores if identity or not scores else Scores(scores.summary, scores.per_class)


def _final_step(checkpoint: str, out: Path) -> int | None:
    """Returns the checkpoint's step, if it ends the run whose results.json is `out`."""
    run = WorkDir(out.parent)
    if out.name != RESULTS or not run.description.is_file():
        return None
    path = fetch(checkpoint)
    if not path.parent.samefile(run.path) or not (meta := read_weights(path).meta):
        return None
    over = is_over(meta.progress, meta.config["total_epochs"], meta.config.get("max_steps"))
    steps = (record["step"] for record in read_records(run.metrics))
    return meta.progress.iter if over and meta.progress.iter == max(steps, default=0) else None


def _track(
    config: Config,
    checkpoint: str,
    dataset: Dataset,
    world: World,
    cache: Path | None,
    claims: _Claims,
) -> list[LinkedVideo]:
    annotations, tracker = dataset.annotations, config.test_cfg.tracker
    if cache is None:
        with _predicting(config, checkpoint, dataset, world) as predictor:
            device = predictor.compute.device
            with closing(side_processes(device, world.cores)) as processes:
                return track_dataset(predictor, tracker, dataset, world, None, processes) or []
    with world.barrier():
        origin = origin_of(config, fetch(checkpoint), annotations)
    if world.first(claims.detections is None):
        with world.barrier():
            found = load_detections(cache, origin, config, annotations)
        log.info("Took the detections from %s", cache)
    else:
        with _predicting(config, checkpoint, dataset, world) as predictor:
            found = detect_dataset(chain.from_iterable, predictor, dataset, world) or []
        with world.barrier():
            if claims.detections:
                with claims.detections.writing(cache.name) as draft:
                    save_detections(draft, origin, found)
    return [
        LinkedVideo(video, list(link_videos(tracker, [frames], images=images_of(dataset, [video]))))
        for video, frames in zip(annotations.videos, found, strict=True)
    ]


@contextmanager
def _predicting(
    config: Config, checkpoint: str, dataset: Dataset, world: World
) -> Iterator[Predictor]:
    """Yields the checkpoint's predictor, and logs how long the block took."""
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
    """Writes, draws and scores the tracks. If there are none, it takes them from `out`."""
    annotations, path = dataset.annotations, _json_path(out)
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
        submission = _write_submission(claims.results, path, results)
        log.info("Wrote %s to %s and %s", counted(len(results.records), "track"), path, submission)
    if claims.pictures:
        write_pictures(claims.pictures, dataset, results, tracked)
        folder = claims.pictures.folder
        log.info("Drew the tracks in %s; %s is an overview", folder, folder / OVERVIEW)
    if not annotations.labelled:
        log.warning(NO_LABELS.format(annotations.path))
        return None
    return score(results, identity and not annotations.pictures, SURE_SCORE)


def _json_path(out: Path) -> Path:
    return out if out.suffix == ".json" else out.with_name(f"{out.name}.json")


def _write_submission(outputs: Claim, path: Path, results: Results) -> Path:
    """Writes the .json file and the zip that a scoring server takes, and returns the zip's path."""
    with outputs.writing(path.name) as draft, atomic_write(draft) as file:
        results.write(file)
    submission = path.with_suffix(".zip")
    with (
        outputs.writing(submission.name) as draft,
        atomic_write(draft) as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        member = zipfile.ZipInfo(RESULTS)  # It has no date, so equal results give equal zips.
        archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=1)
    return submission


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
