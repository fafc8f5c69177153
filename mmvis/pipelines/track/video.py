"""Tracks one video into its store, from wherever an earlier run stopped, and exports it."""

import logging
import re
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np

from mmvis.base import limits
from mmvis.base.errors import VideoFault, counted
from mmvis.base.locks import locked
from mmvis.base.logs import kept_warnings, progress_bar
from mmvis.base.names import as_text
from mmvis.base.prefetch import prefetch, submit
from mmvis.base.processes import SideProcesses
from mmvis.distributed.signals import StopRequest
from mmvis.drawing.overlay import caption_of, marks_of
from mmvis.formats.exemplars import EXEMPLARS, write_exemplars
from mmvis.formats.store import VideoStore
from mmvis.formats.tracks_folder import as_tracked, fingerprints
from mmvis.inference.footage import ResumePoint, TrackedBatch, reading, track_footage
from mmvis.inference.streams import Model
from mmvis.pipelines.exports import Exports, new_movie, path_of
from mmvis.pipelines.overlay import MarkedFrame, Panel, with_trails, write_overlay
from mmvis.pipelines.track.arenas import ArenaFile
from mmvis.structures.track_classes import RunningLabels
from mmvis.structures.video_tracks import VideoTracks
from mmvis.tracking.linking import Linker
from mmvis.tracking.second_pass import SecondPass
from mmvis.video.excerpt import WHOLE, Excerpt
from mmvis.video.footage import Footage, FrameFolder, LazyFrame
from mmvis.video.frames import Bookmark, frames_that_fit

log = logging.getLogger(__name__)
log.setLevel(logging.INFO)  # Each rank reports its own videos.

MEASURERS = 4  # threads
_MOST_WARNINGS = 20
_OF_SECOND_PASS = re.compile(r"--count|--identities")  # Each of its warnings names one.
_SURE_SCORE = 0.5  # Fainter detections that fit no identity are only counted, in videos.csv.
_LEAST_ACCURACY = 0.9  # A lower estimate is warned of.


class _Stopped(Exception):
    """Ends the second pass, which the next run begins again."""


@dataclass
class Worker:
    """Tracks videos under one run's settings. Several threads may use it."""

    model: Model
    excerpt: Excerpt
    is_retimed: bool  # The user has given the frame rate.
    exports: Exports
    second_pass: SecondPass | None  # with --count
    arenas: ArenaFile | None
    first_passes: Mapping[str | None, VideoStore]  # of an earlier run, by fingerprint
    limit_remedy: str  # for frames that reach the limit of objects
    processes: SideProcesses
    stop: StopRequest
    abandoned: threading.Event = field(default_factory=threading.Event)  # by a fault or Ctrl-C
    has_advanced: bool = False  # whether any work has been saved

    def stopping(self) -> bool:
        """Tells whether the run is to end."""
        return bool(self.stop.reason) or self.abandoned.is_set()

    def track(self, store: VideoStore, footage: Footage, place: str) -> None:
        """Does what is left of a video. A fault of its footage is noted, and any other raised."""
        info, start = store.info, time.perf_counter()
        # A rank may outlive the run that holds the folder's lock.
        with locked(store.folder, "--out"), kept_warnings() as warnings:
            job = _VideoJob(self, store, footage, warnings)
            try:
                job.run()
            except _Stopped:
                pass
            except VideoFault as error:
                info.status, info.error = "failed", str(error)
                del warnings[5:]  # The last ones depend on how far ahead the threads were.
            job.save_info()
        if info.error:
            log.error("%s %s failed: %s", place, info.title, info.error)
        elif not self.exports.are_finished(store):
            log.info("%s %s was stopped, and will go on from there.", place, info.title)
        elif job.frames:
            speed, tracks = job.frames / (time.perf_counter() - start), store.read()
            counts = (
                counted(len(tracks.rows_by_track), "track"),
                counted(tracks.frame_count, "frame"),
            )
            log.info("%s %s: %s in %s, %.1f frames/s", place, info.title, *counts, speed)


class _VideoJob:
    """Takes one video through its steps: the first pass, any second pass, and the exports."""

    def __init__(
        self, worker: Worker, store: VideoStore, footage: Footage, warnings: list[str]
    ) -> None:
        self.worker, self.store, self.info, self.footage = worker, store, store.info, footage
        self.warnings, self.frames = warnings, 0  # of this run

    def run(self) -> None:
        worker, info = self.worker, self.info
        if info.status != "done":
            info.status, info.error = "stopped", None
            if not info.is_linked:
                self._first_pass()
            if not info.is_linked:
                return
            if worker.second_pass:
                self._second_pass(worker.second_pass)
            info.status, worker.has_advanced = "done", True
        if not worker.exports.are_finished(self.store):
            footage = as_tracked(self.footage, info)
            worker.has_advanced |= worker.exports.write(
                self.store, footage, worker.processes, worker.stopping
            )

    def save_info(self) -> None:
        """Saves the info with the warnings so far, so that they stay with the tracks."""
        known = dict.fromkeys([*self.info.warnings, *map(as_text, list(self.warnings))])
        self.info.warnings = list(known)[:_MOST_WARNINGS]
        self.store.save_info()

    def _first_pass(self) -> None:
        """Runs the network and the online tracker over the frames that the store lacks."""
        worker, store, info = self.worker, self.store, self.info
        self._describe_footage()
        if worker.arenas:
            worker.arenas.of(info)  # Arenas that do not fit are refused before the long work.
        known_as = fingerprints(self.footage, info.fingerprint) if worker.first_passes else ()
        if earlier := next(
            (worker.first_passes[x] for x in known_as if x in worker.first_passes), None
        ):
            log.info("Taking the detections of %s from an earlier run", info.title)
            store.copy_parts(earlier)
            info.keeps_gaps = earlier.info.keeps_gaps
            self.warnings += [x for x in earlier.info.warnings if not _OF_SECOND_PASS.search(x)]
            store.finish_linking()
            return

        linker = Linker(worker.model.config.test_cfg.tracker, worker.processes)
        self.point = self._resume_point(linker)
        finishes = linker.is_offline and not worker.second_pass
        later = worker.second_pass or finishes or self.point.last
        draws = "overlay" in worker.exports.kinds and not later
        arguments = self.footage, self.point, worker.excerpt, worker.stopping, draws
        with (
            closing(track_footage(worker.model.predictor, linker, *arguments)) as batches,
            closing(self._saved(batches)) as saved,
        ):
            if draws:
                self._draw(saved)
            for _ in saved:
                pass
        if worker.stopping():
            return
        if not store.parts() and worker.excerpt == WHOLE:
            raise VideoFault(f"No frame of {self.footage.path} can be read. Restore it.")
        if not store.parts():
            log.warning("%s has no usable frame between --start and --end.", self.footage.path)
        if full := self.point.full_frames:
            frames = f"{counted(full, 'frame')} of {info.title}"
            log.warning("%s reached the limit of objects. %s", frames, worker.limit_remedy)
        if finishes:
            rows = store.read_parts(store.parts()).columns
            store.write_identities(linker.finish(rows["frame"], rows["track"]))
        self.save_info()
        if draws:
            worker.exports.mark(store, "overlay", is_finished=True)
        info.status = "stopped" if worker.second_pass else "done"  # This spares a write.
        store.finish_linking()

    def _describe_footage(self) -> None:
        worker, info, footage = self.worker, self.info, self.footage
        self.save_info()  # The file may crash its decoder, and must then be known as tried.
        with reading():
            info.size, info.pixel_aspect = footage.size, float(footage.pixel_aspect)
        info.rate, info.is_retimed = (
            float(footage.rate) if footage.rate else None,
            worker.is_retimed,
        )
        info.classes = list(map(as_text, worker.model.classes))
        info.stride, info.device = worker.excerpt.stride, worker.model.hardware
        if not footage.rate and not isinstance(footage, FrameFolder):
            log.warning("%s states no frame rate, so its times are blank. Add --fps.", footage.path)

    def _resume_point(self, linker: Linker) -> ResumePoint:
        """Returns where the store ends, and restores the tracker as it was there."""
        predictor = self.worker.model.predictor
        if not self.store.parts():
            counts = self.worker.second_pass.counts if self.worker.second_pass else {}
            arenas = len(self.worker.arenas.of(self.info)) if self.worker.arenas else 1
            room = min(2 * arenas * sum(counts.values()), limits.OBJECTS)  # with duplicates
            return ResumePoint(room=room if predictor.grows and room > predictor.least_room else 0)
        try:
            point = msgspec.msgpack.decode(self.store.resume_point() or b"", type=ResumePoint)
        except msgspec.DecodeError:
            point = ResumePoint()
        if not linker.restore(point.tracker):
            tracks = self.store.read()
            assert tracks.frames is not None
            point.last = point.last or Bookmark(int(tracks.frames[-1]))
            linker.first_track = max(tracks.rows_by_track, default=0) + 1
            log.warning(
                "The tracker's state after frame %d of %s cannot be restored, so new tracks begin "
                "there. Join them in mmvis label, or track the video again with --restart.",
                *(point.last.number, self.info.title),
            )
        assert point.last
        log.info("%s goes on after frame %d", self.info.title, point.last.number)
        return point

    def _saved(self, batches: Iterator[TrackedBatch]) -> Generator[TrackedBatch, None, None]:
        """Passes the batches on, while threads measure their masks and add parts to the store."""
        worker, unsaved, saving = self.worker, list[VideoTracks](), Future[None]()
        saving.set_result(None)

        def save(part: tuple[list[VideoTracks], ResumePoint]) -> None:
            if (tracks := VideoTracks.concatenate(part[0])).frame_count:
                self.save_info()
                self.store.append(tracks, msgspec.msgpack.encode(part[1]))
                worker.has_advanced = True
            self.point = part[1]

        total = worker.excerpt.count(self.footage.count, self.footage.rate)
        last = self.point.last
        done = worker.excerpt.count(last.number + 1, self.footage.rate) if last else 0
        room = frames_that_fit(self.footage.size) // worker.model.predictor.batch_size
        # One side process is left to the tracker, whose work cannot be shared out.
        threads = min(max(len(worker.processes) - 1, 1), MEASURERS)
        with (
            progress_bar(f"Tracking {self.info.title}", total, "frame", done or 0) as bar,
            ThreadPoolExecutor(1, "mmvis-store") as thread,
            closing(prefetch(self._measure, batches, threads, room)) as measured,
        ):
            for batch, tracks in measured:
                unsaved.append(tracks)
                if batch.resume_point or saving.done():
                    saving.result()  # It raises what the last part's writing met.
                if batch.resume_point:
                    saving, unsaved = submit(thread, save, (unsaved, batch.resume_point)), []
                self.frames += len(batch.bookmarks)
                bar.update(len(batch.bookmarks))
                yield batch
        saving.result()

    def _measure(self, batch: TrackedBatch) -> tuple[TrackedBatch, VideoTracks]:
        numbers, times = [x.number for x in batch.bookmarks], [x.time for x in batch.bookmarks]
        call = self.worker.processes.call
        return batch, VideoTracks.from_detections(self.info, numbers, times, batch.detections, call)

    def _draw(self, batches: Iterator[TrackedBatch]) -> None:
        """Draws the overlay while the frames are at hand, which spares decoding them again."""
        worker, labels, style = self.worker, RunningLabels(), self.worker.exports.style

        def frames() -> Iterator[MarkedFrame]:
            for batch in batches:
                for (number, seconds, *_), image, found in zip(*batch[:3], strict=True):
                    names = [self.info.classes[label] for label in labels.update(found)]
                    marks = marks_of(found, names, bool(style.trails))
                    frame = LazyFrame(number, seconds, partial(np.asarray, image))
                    yield frame, [Panel(marks, caption_of(number, seconds))]

        worker.exports.mark(self.store, "overlay", is_finished=False)
        movie = new_movie(path_of(self.store, "overlay"), self.footage, self.info.stride)
        group = worker.model.predictor.batch_size
        write_overlay(movie, with_trails(frames(), style.trails), style, worker.processes, group)

    def _second_pass(self, second_pass: SecondPass) -> None:
        """Gives the detections their identities. It changes none of them, and drops none."""
        store, info = self.store, self.info

        def poll() -> None:
            if self.worker.stopping():
                raise _Stopped

        poll()
        log.info("Finding the identities in %s", info.title)
        detections = store.read_parts(store.parts())
        arenas = self.worker.arenas.of(info).of_rows(detections) if self.worker.arenas else None
        with reading():
            found = second_pass(detections, as_tracked(self.footage, info).frames, poll, arenas)
        if found.exemplars:
            write_exemplars(store.folder / EXEMPLARS, found.exemplars)
        store.write_identities(identities := found.tracks)
        info.joins, info.accuracy = found.joins, found.accuracy and round(found.accuracy, 3)
        log.info("%s: %s", info.title, counted(len(info.joins), "doubtful join"))
        if info.accuracy is not None and info.accuracy < _LEAST_ACCURACY:
            log.warning(
                "--count could not always tell the objects of %s apart, and expects only %.0f%% of "
                "the rows to be right. Check the joins at the top of joins.csv, in mmvis label.",
                *(info.title, 100 * info.accuracy),
            )
        are_sure = detections.columns["score"] >= _SURE_SCORE
        if left_out := int((are_sure & (identities == 0)).sum()):
            log.warning(
                "%d of the %d confident detections in %s have no identity, and are left out of the "
                "tables. If they are real objects, raise --count%s.",
                *(left_out, are_sure.sum(), info.title),
                "" if arenas is None else ", or check that they lie in the --arenas",
            )
