"""`mmvis track`: from video files and folders of frames to tables, overlays and masks."""

import hashlib
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import msgspec

from mmvis.base.errors import MmvisError, Unfinished, counted, listing
from mmvis.base.garbage import uncollected
from mmvis.base.names import as_text
from mmvis.base.outputs import Claim
from mmvis.base.paths import TABLE, VIDEO_TABLE
from mmvis.base.prefetch import submit
from mmvis.checkpoint.sources import fetch
from mmvis.distributed.signals import OUT_OF_TIME, StopRequest
from mmvis.distributed.world import join
from mmvis.drawing.overlay import Style
from mmvis.inference.batch.finding import find_sources
from mmvis.inference.batch.planning import (
    claim_tracks,
    goes_on,
    kept_detections,
    plan,
    require_same_detections,
    room_for,
)
from mmvis.inference.batch.queue import videos_at_once, work_through
from mmvis.inference.batch.record import Record, Settings, Video
from mmvis.inference.batch.second_pass import Counts
from mmvis.inference.batch.tables import write_tables, write_video_table
from mmvis.inference.batch.video import Worker
from mmvis.inference.chosen_classes import labels_named
from mmvis.inference.loading import ModelChoice
from mmvis.inference.outputs.writing import MOST_THREADS, TABLE_THREADS
from mmvis.inference.side_work import side_processes
from mmvis.inference.streams import Model
from mmvis.video.excerpt import Excerpt
from mmvis.video.footage import Footage

log = logging.getLogger(__name__)

_LONGEST_VIDEO = timedelta(days=20)  # to track, which is how long one rank may wait for another


@dataclass(frozen=True)
class TrackJob:
    checkpoint: str
    sources: Sequence[Path]
    out: Path
    kinds: list[str]  # of "overlay", "png", "mots", "results" and "joins", sorted
    excerpt: Excerpt
    style: Style  # of the overlay
    rate: Fraction | None  # of footage that has none
    classes: Sequence[str] | None
    counts: Sequence[tuple[str | None, int]]  # the most objects of a class, or of all
    detections: Path | None  # an earlier run's folder
    config: str | None
    options: Mapping[str, object]
    device: str | None
    trust_code: bool
    restart: bool

    def load(self) -> Model:
        room = room_for(sum(count for _, count in self.counts), self.detections)
        settings = (self.classes, self.config, self.options, self.trust_code)
        return ModelChoice(self.checkpoint, *settings, room).load(self.device)

    def counts_for(self, model: Model) -> Counts:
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

    def prepare(
        self, files: Claim, model: Model, sources: Mapping[Path, Footage], digest: str = ""
    ) -> Record:
        """Make the folder ready for the videos. Refuse if it has tracks of other settings.

        `digest` is the checkpoint's, if that is known.
        """
        digest = digest or _digest(fetch(self.checkpoint))
        counts = [
            str(count) if label is None else f"{model.classes[label]}={count}"
            for label, count in self.counts_for(model).items()
        ]
        given = {
            "--count": " ".join(counts) or None,
            "--classes": self.classes and " ".join(sorted(self.classes)),
            "--start": self.excerpt.start,
            "--end": self.excerpt.end,
            "--stride": self.excerpt.stride,
            "--fps": self.rate,
            **{f"--{name}": value or None for name, value in self.style._asdict().items()},
        }
        flags = {flag: None if value is None else as_text(value) for flag, value in given.items()}
        classes, config = list(map(as_text, model.classes)), msgspec.to_builtins(model.config)
        settings = Settings(as_text(self.checkpoint), digest, classes, flags, config)
        asked = Record(kinds=self.kinds, settings=settings)
        if self.detections:
            require_same_detections(self.detections, self.out, asked, model.config)
        afresh = self.restart or not goes_on(self.out, asked, model.config)
        record = plan(files, asked, sources, afresh)
        write_video_table(files, record)
        return record


def run_tracking(job: TrackJob, deadline: float | None = None) -> None:
    """Track whatever is not done yet."""
    with join("gloo", job.out, _LONGEST_VIDEO) as world, ExitStack() as stack:
        work: Any = None
        with world.barrier():
            sources = find_sources(job.sources, job.out, job.rate)
            if world.is_main_process:
                files = stack.enter_context(claim_tracks(job.out, job.kinds, job.restart))
                checkpoint = fetch(job.checkpoint)  # once, rather than by every rank
                digest = submit(stack.enter_context(ThreadPoolExecutor(1)), _digest, checkpoint)
        with world.barrier():
            with uncollected():
                model = job.load()
            if world.is_main_process:
                record = job.prepare(files, model, sources, digest.result())
                videos = [video for video in record.videos if video.path in sources]
                statuses = {video.id: video.outcome(job.out).status for video in videos}
                work = record, _left_to_do(videos, statuses, job.out), files.scratch
        record, queue, scratch = world.gather(work)[0]

        # Frames are shared out over threads already, and OpenCV's own would spin between calls.
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        stop = stack.enter_context(StopRequest(deadline))
        with world.barrier():
            kept = kept_detections(job.detections) if job.detections else {}
            counts = job.counts_for(model)
            writers = MOST_THREADS if "overlay" in record.kinds else TABLE_THREADS
            cores = world.cores if queue else 0  # With no video left, no process starts.
            processes = side_processes(model.device, cores, writers)
            stack.callback(processes.close)
            worker = Worker(
                model, record, job.excerpt, job.style, processes, job.out, stop, counts, kept
            )
            at_once = videos_at_once(model.device, world, len(queue))
            work_through(queue, sources, worker, scratch, at_once)
        reason = world.first(stop.reason)
        with world.barrier():
            if world.is_main_process:
                write_tables(files, record)
                before = Counter[str](statuses.values())
                _conclude(videos, job.out, before, reason, deadline is not None)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _left_to_do(videos: Sequence[Video], statuses: Mapping[int, str], out: Path) -> list[Video]:
    """The video that was tried last comes last, so that none can hold up the rest for ever."""
    left = [video for video in videos if statuses[video.id] != "done"]
    if len(left) < len(videos):
        log.info(
            "%d of the %s done already.",
            len(videos) - len(left),
            counted(len(videos), "video is", "videos are"),
        )

    def last_try(video: Video) -> int:
        return video.part(out).stat().st_mtime_ns if video.part(out).exists() else -1

    return sorted(left, key=lambda video: (statuses[video.id] == "failed", last_try(video)))


def _conclude(
    videos: Sequence[Video], out: Path, before: Counter[str], reason: str | None, is_timed: bool
) -> None:
    """Sum the batch up, and raise unless all of it is done. `before` counts the statuses then."""
    outcomes = {video.title: video.outcome(out) for video in videos}
    now = Counter(outcome.status for outcome in outcomes.values())
    done = [outcome for outcome in outcomes.values() if outcome.status == "done"]
    log.info(
        "Done: %d of %s, with %s in %s. Without tracks: %d. With warnings: %d. See %s and %s",
        len(done),
        counted(len(videos), "video"),
        counted(sum(outcome.tracks for outcome in done), "track"),
        counted(sum(outcome.frames for outcome in done), "frame"),
        sum(not outcome.tracks for outcome in done),
        sum(bool(outcome.warnings) for outcome in done),
        out / TABLE,
        out / VIDEO_TABLE,
    )
    if done and not any(outcome.tracks for outcome in done):
        log.warning("Nothing was found. To see fainter detections, add --min-score 0.05 --restart.")
    if left := now["waiting"] + now["stopped"]:
        has_worked = now["done"] > before["done"] or left < before["waiting"] + before["stopped"]
        if is_timed and reason in (OUT_OF_TIME, "SIGUSR1") and not has_worked:
            raise MmvisError("The time limit came before any video was done. Allow more time.")
        raise Unfinished(
            f"Stopped by {reason or 'footage that a rank cannot see'}, with "
            f"{counted(left, 'video')} to go. Run the same command, less any --restart, "
            "to continue."
        )
    if failed := [title for title, outcome in outcomes.items() if outcome.status == "failed"]:
        raise MmvisError(
            f"{len(failed)} of {counted(len(videos), 'video')} failed: {listing(failed)}. "
            f"{out / VIDEO_TABLE} says why. Mend or remove them, and run the same command."
        )
