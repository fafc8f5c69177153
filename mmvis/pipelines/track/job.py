"""Runs `mmvis track`: sets the folder up, shares the videos out, and sums up how far they came."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import msgspec

from mmvis.base import limits
from mmvis.base.errors import MmvisError, Unfinished, counted, listing
from mmvis.base.files import sha256_of
from mmvis.base.garbage import uncollected
from mmvis.base.names import as_text
from mmvis.base.outputs import claim
from mmvis.base.paths import RECORD, TABLE, VIDEO_TABLE, is_onnx
from mmvis.base.prefetch import submit
from mmvis.checkpoint.sources import fetch
from mmvis.distributed.signals import OUT_OF_TIME, StopRequest
from mmvis.distributed.world import join
from mmvis.formats.exemplars import Exemplars
from mmvis.formats.record import Settings
from mmvis.formats.store import VideoStore, open_stores
from mmvis.inference.chosen_classes import labels_named
from mmvis.inference.loading import ModelChoice
from mmvis.inference.side_work import side_processes
from mmvis.inference.streams import Model
from mmvis.pipelines.exports import Exports
from mmvis.pipelines.overlay import PAINTERS
from mmvis.pipelines.sources import find_sources
from mmvis.pipelines.tables import Row, write_tables
from mmvis.pipelines.track.arenas import ArenaFile
from mmvis.pipelines.track.planning import Task, plan
from mmvis.pipelines.track.queue import videos_at_once, work_through
from mmvis.pipelines.track.settings import LINKING, first_passes, known_identities, prepare_folder
from mmvis.pipelines.track.video import MEASURERS, Worker
from mmvis.tracking.second_pass import Counts, SecondPass
from mmvis.video.excerpt import Excerpt
from mmvis.video.footage import Footage

log = logging.getLogger(__name__)

_LONGEST_VIDEO = timedelta(days=20)  # to track, which is how long one rank may wait for another
_NOTABLE_SHRINKING = 4  # times

Sources = Mapping[str, Sequence[Footage]]


@dataclass(frozen=True)
class TrackJob:
    """Holds the arguments of `mmvis track`."""

    model: ModelChoice
    sources: Sequence[Path]
    out: Path
    exports: Exports
    with_results: bool
    excerpt: Excerpt
    rate: Fraction | None  # in place of the footage's own
    join: bool  # The video files of a folder are one recording.
    counts: Sequence[tuple[str | None, int]]  # the most objects of a class, or of all
    arenas: ArenaFile | None  # for each of which the counts hold
    with_appearance: bool
    identities: Path | None  # an earlier recording's tracks, whose numbers are to be used
    detections: Path | None  # an earlier run's folder
    device: str | None
    restart: bool

    def find_sources(self) -> Sources:
        """Finds the footage, grouped by its content."""
        return find_sources(self.sources, self.rate, self.join)

    @contextmanager
    def locking(self) -> Iterator[Path]:
        """Keeps other runs out of the folder, and yields an empty folder for scratch."""
        with claim(self.out, [RECORD]) as files:
            yield files.scratch

    def counts_for(self, model: Model) -> Counts:
        """Returns the counts by the model's labels."""
        counts: dict[int | None, int] = {}
        for name, count in self.counts:
            labels = labels_named(name, model.classes) if name else [None]
            if labels[1:]:
                names = listing(model.classes[label or 0] for label in labels)
                raise MmvisError(f"--count {name}={count} could mean {names}. Name one of them.")
            if labels[0] in counts:
                raise MmvisError(f"--count is given twice for {name}. Give it once.")
            counts[labels[0]] = count
        return dict(sorted(counts.items()))

    @cached_property
    def known(self) -> tuple[str, Exemplars] | None:
        """Returns the name and the exemplars of the recording that `--identities` gives."""
        return known_identities(self.identities) if self.identities else None

    def second_pass(self, model: Model) -> SecondPass | None:
        """Returns the second pass, if there is to be one."""
        if not (counts := self.counts_for(model)):
            return None
        known = self.known[1] if self.known else None
        names = {"" if label is None else as_text(model.classes[label]) for label in counts}
        if known and names.isdisjoint(had := sorted(set(known.classes.tolist()))):
            flags = " ".join(f"--count {name}=N" if name else "--count N" for name in had)
            raise MmvisError(f"{self.identities} was tracked with {flags}. Count in the same way.")
        return SecondPass(counts, self.with_appearance, known)

    def prepare(
        self, model: Model, sources: Sources, scratch: Path, digest: str = ""
    ) -> tuple[list[Task], list[VideoStore]]:
        """Makes the locked folder ready, and returns its tasks and any first passes to take over.

        `digest` is the checkpoint's, if that is known.
        """
        settings, earlier = self._settings(model, digest), []
        if self.detections:
            earlier = first_passes(self.detections, self.out, settings, model.config, scratch)
        inputs = (file for group in sources.values() for x in group for file in x.files)
        prepare_folder(self.out, settings, model.config, self.restart, inputs)
        if self.arenas:
            self.arenas.copy_to(self.out)
        tasks = plan(self.out, sources, self.exports)
        if self.with_results or self.exports.needs_masks():
            for store in open_stores(self.out):
                store.read_parts(store.parts()[:1]).require_masks()
        return tasks, earlier

    def _settings(self, model: Model, digest: str) -> Settings:
        counts = [
            str(count) if label is None else f"{model.classes[label]}={count}"
            for label, count in self.counts_for(model).items()
        ]
        given = {
            "--count": " ".join(counts) or None,
            "--arenas": self.arenas,
            "--no-appearance": None if self.with_appearance else "given",
            "--identities": self.known and self.known[0],
            "--classes": self.model.classes and " ".join(sorted(self.model.classes)),
            "--max-objects": None if model.predictor.grows else model.predictor.least_room,
            "--start": self.excerpt.start,
            "--end": self.excerpt.end,
            "--stride": self.excerpt.stride,
            "--fps": self.rate,
            "--join": "given" if self.join else None,
        }
        flags = {flag: None if value is None else as_text(value) for flag, value in given.items()}
        classes, config = list(map(as_text, model.classes)), msgspec.to_builtins(model.config)
        digest = digest or sha256_of(fetch(self.model.source))
        return Settings(as_text(self.model.source), digest, classes, flags, config, LINKING)


def run_tracking(job: TrackJob, deadline: float | None = None) -> None:
    """Tracks and exports whatever is not done yet, and raises unless that is all of it."""
    with join("gloo", job.out, _LONGEST_VIDEO) as world, ExitStack() as stack:
        work: Any = None
        with world.barrier():
            sources, _ = job.find_sources(), job.known  # Wrong paths are refused before the model.
            if world.is_main_process:
                scratch = stack.enter_context(job.locking())
                checkpoint = fetch(job.model.source)  # once, rather than by every rank
                digest = submit(stack.enter_context(ThreadPoolExecutor(1)), sha256_of, checkpoint)
        with world.barrier():
            with uncollected():
                model = job.model.load(job.device)
            second_pass = job.second_pass(model)
            if world.is_main_process:
                tasks, earlier = job.prepare(model, sources, scratch, digest.result())
                work = _left_to_do(tasks, job.exports), earlier, scratch
        queue, earlier, scratch = world.gather(work)[0]

        # Frames are shared out over threads already, and OpenCV's own would spin between calls.
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        stop, device = stack.enter_context(StopRequest(deadline)), model.predictor.compute.device
        with world.barrier():
            writers = PAINTERS if "overlay" in job.exports.kinds else MEASURERS
            processes = side_processes(device, world.cores if queue else 0, writers)
            stack.callback(processes.close)
            worker = Worker(
                model=model,
                excerpt=job.excerpt,
                is_retimed=job.rate is not None,
                exports=job.exports,
                second_pass=second_pass,
                arenas=job.arenas,
                first_passes={store.info.fingerprint: store for store in earlier},
                limit_remedy=_limit_remedy(job.model),
                processes=processes,
                stop=stop,
            )
            videos = [(x.store, _footage_of(x, sources)) for x in queue]
            work_through(videos, worker, scratch, videos_at_once(device, world, len(queue)))
        reason, has_advanced = world.first(stop.reason), any(world.gather(worker.has_advanced))
        with world.barrier():
            if world.is_main_process:
                stores = [VideoStore.open(task.store.folder) for task in tasks]
                rows = write_tables(job.out, job.with_results)
                _report([rows[store.info.title] for store in stores], job.out, model)
                if deadline and reason in (OUT_OF_TIME, "SIGUSR1") and queue and not has_advanced:
                    raise MmvisError("The time limit came before any work was saved. Allow more.")
                _require_done(stores, job, reason)


def _footage_of(task: Task, sources: Sources) -> Footage | None:
    """Returns a task's footage, unless this rank cannot see it."""
    return next(iter(sources.get(str(task.store.info.fingerprint), [])[task.copy :]), None)


def _limit_remedy(model: ModelChoice) -> str:
    if is_onnx(Path(model.source)):
        return "Export the model with a higher --max-objects."
    if model.limits_objects:
        return "Raise --max-objects, or leave it out."
    return f"It grows for up to {limits.OBJECTS} sure ones. Raise --min-score or --max-objects."


def _left_to_do(tasks: Sequence[Task], exports: Exports) -> list[Task]:
    """Lists the unfinished tasks. The last one tried comes last, so that none blocks the rest."""
    if done := sum(task.store.info.status == "done" for task in tasks):
        log.info(
            "%d of the %s tracked already.", done, counted(len(tasks), "video is", "videos are")
        )

    def last_try(task: Task) -> tuple[bool, int]:
        status, folder = task.store.info.status, task.store.folder
        return (
            status == "failed",
            0 if status == "waiting" else folder.stat().st_mtime_ns,
        )

    return sorted((x for x in tasks if not exports.are_finished(x.store)), key=last_try)


def _report(rows: Sequence[Row], out: Path, model: Model) -> None:
    """Sums the run's videos up, and says what to try if they gave nothing."""
    done = [row for row in rows if row["status"] == "done"]
    log.info(
        "Done: %d of %s, with %s in %s. Without tracks: %d. With warnings: %d. See %s and %s",
        len(done),
        counted(len(rows), "video"),
        counted(sum(row["tracks"] for row in rows), "track"),
        counted(sum(row["frames"] for row in rows), "frame"),
        sum(not row["tracks"] for row in done),
        sum(bool(row["warnings"]) for row in done),
        out / TABLE,
        out / VIDEO_TABLE,
    )
    if len(done) == len(rows) and not any(row["frames"] for row in done):
        raise MmvisError("No video has a frame between --start and --end. Give an earlier --start.")
    if done and not any(row["tracks"] for row in done):
        size = done[0]["width"], done[0]["height"]
        if (shrinking := max(size) / max(model.predictor.view(size).size)) > _NOTABLE_SHRINKING:
            log.warning(
                "Nothing was found, in frames that were shrunk %.0f times for the network. If the "
                "objects are small, add --size %d --restart.",
                *(shrinking, max(size) // 2),
            )
        else:
            log.warning(
                "Nothing was found. For fainter detections, add --min-score 0.05 --restart."
            )


def _require_done(stores: Sequence[VideoStore], job: TrackJob, reason: str | None) -> None:
    failed = [store.info.title for store in stores if store.info.status == "failed"]
    if left := sum(not job.exports.are_finished(store) for store in stores) - len(failed):
        raise Unfinished(
            f"Stopped by {reason or 'footage that a rank cannot see'}, with "
            f"{counted(left, 'video')} to go. Run the same command, less any --restart, "
            "to continue."
        )
    if failed:
        raise MmvisError(
            f"{len(failed)} of {counted(len(stores), 'video')} failed: {listing(failed)}. "
            f"{job.out / VIDEO_TABLE} says why. Repair or remove them, and run the same command."
        )
