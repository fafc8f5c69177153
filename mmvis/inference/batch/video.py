"""Tracks one video of a batch into its files."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from mmvis.base.errors import VideoFault, counted
from mmvis.base.files import Lines, link_or_copy, write_bytes, write_json
from mmvis.base.locks import locked
from mmvis.base.logs import kept_warnings, progress_bar
from mmvis.base.paths import RESULTS, TABLE, is_onnx
from mmvis.base.processes import SideProcesses
from mmvis.distributed.signals import StopRequest
from mmvis.drawing.overlay import Style
from mmvis.inference.batch.planning import clear
from mmvis.inference.batch.record import DETECTIONS, JOINS, OUTCOME, Outcome, Record, Video
from mmvis.inference.batch.second_pass import Counts, SecondPass
from mmvis.inference.footage import reading
from mmvis.inference.outputs.base import Output
from mmvis.inference.outputs.detections import detections
from mmvis.inference.outputs.masks import id_pngs, mots_text
from mmvis.inference.outputs.overlay import overlay
from mmvis.inference.outputs.results import results
from mmvis.inference.outputs.table import table
from mmvis.inference.outputs.writing import Frames, write_frames
from mmvis.inference.streams import Model, track_footage
from mmvis.video.excerpt import WHOLE, Excerpt
from mmvis.video.footage import Footage, VideoFile

log = logging.getLogger(__name__)
log.setLevel(logging.INFO)  # Each rank reports its own videos.

_MOST_WARNINGS = 20
_NOTABLE_LOSS = 0.05  # the share of detections that may go without an identity unremarked


@dataclass
class Worker:
    model: Model
    record: Record
    excerpt: Excerpt
    style: Style
    processes: SideProcesses
    out: Path
    stop: StopRequest
    counts: Counts  # With any, there is a second pass.
    kept: Mapping[tuple[str, str], Path]  # an earlier run's, from `kept_detections`
    abandoned: threading.Event = field(default_factory=threading.Event)  # by a fault or Ctrl-C

    def stopping(self) -> bool:
        return bool(self.stop.reason) or self.abandoned.is_set()

    def track(self, video: Video, footage: Footage, place: str) -> None:
        """A fault of the footage ends in its outcome. Any other, such as a full disk, is raised."""
        part, outcome, start = video.part(self.out), Outcome("done"), time.perf_counter()
        with locked(part, "--out"), kept_warnings() as warnings:  # A rank may outlive its run.
            clear(video, self.out, self.record.kinds)
            part.mkdir()
            try:
                self._write(video, footage, outcome)
            except VideoFault as error:
                outcome.status, outcome.error = "failed", str(error)
                del warnings[5:]  # The last ones depend on how far ahead the threads were.
            for path in [*video.files(self.out, self.record.kinds), *part.iterdir()]:
                _sync(path)
        outcome.warnings = [*dict.fromkeys(warnings)][:_MOST_WARNINGS]  # Two passes warn twice.
        outcome.device = self.model.hardware
        write_json(part / OUTCOME, outcome)
        if outcome.error:
            log.error("%s %s failed: %s", place, video.title, outcome.error)
        elif outcome.status == "stopped":
            log.info("%s %s was stopped, and will be tracked from its start.", place, video.title)
        else:
            speed = outcome.frames / (time.perf_counter() - start)
            counts = f"{counted(outcome.tracks, 'track')} in {counted(outcome.frames, 'frame')}"
            log.info("%s %s: %s, %.1f frames/s", place, video.title, counts, speed)

    def _write(self, video: Video, footage: Footage, outcome: Outcome) -> None:
        with reading():
            outcome.size = footage.size
        outcome.pixel_aspect, outcome.stride = float(footage.pixel_aspect), self.excerpt.stride
        outcome.rate = float(footage.rate) if footage.rate else None
        _warn_of_rate(footage)
        count = self.excerpt.count(footage.count, footage.rate)
        if not self.counts:
            tracked = self._tracked(footage, with_pixels="overlay" in self.record.kinds)
        elif self._first_pass(video, footage, count):
            tracked = self._second_pass(video, footage)
        else:
            outcome.status = "stopped"
            return
        frames = self._watched(tracked, video.title, count, outcome)
        frames = _noting_limit(frames, video.title, is_onnx(Path(self.record.settings.model)))
        write_frames(frames, self._outputs(video, footage), footage.size, self.model.batch_size)
        if outcome.status == "stopped":
            return
        if not outcome.frames and self.excerpt == WHOLE:
            raise VideoFault(f"No frame of {footage.path} can be read. Restore it.")
        if not outcome.frames:
            log.warning("%s has no usable frame between --start and --end.", footage.path)

    def _first_pass(self, video: Video, footage: Footage, count: int | None) -> bool:
        """Put the video's detections into its part. False if it was stopped."""
        path = video.part(self.out) / DETECTIONS
        if (kept := self.kept.get((video.path.name, video.fingerprint))) and kept.is_file():
            log.info("Taking the detections of %s from %s", video.title, kept)
            link_or_copy(kept, path)
            return True
        tracked, outcome = self._tracked(footage, with_pixels=True), Outcome()
        frames = self._watched(tracked, f"{video.title}, first pass", count, outcome)
        outputs = [detections(path, self.model.classes)]
        write_frames(frames, outputs, footage.size, self.model.batch_size)
        return outcome.status != "stopped"

    def _tracked(self, footage: Footage, with_pixels: bool) -> Frames:
        model, excerpt = self.model, self.excerpt
        return track_footage(model, footage, excerpt, self.stopping, with_pixels, self.processes)

    def _watched(self, frames: Frames, title: str, count: int | None, outcome: Outcome) -> Frames:
        """The frames, counted in a bar and in the outcome, until the run is stopping."""
        tracks = set[int]()
        with closing(frames), progress_bar(title, count, "frame") as bar:
            for frame in frames:
                tracks.update(found.track for found in frame.objects)
                outcome.first = outcome.first if outcome.frames else frame.index
                outcome.frames, outcome.length = outcome.frames + 1, frame.index + 1
                outcome.tracks = len(tracks)
                bar.update()
                yield frame
                if self.stopping():
                    break
        if self.stopping():
            outcome.status = "stopped"

    def _second_pass(self, video: Video, footage: Footage) -> Frames:
        part = video.part(self.out)
        found = SecondPass(part / DETECTIONS, self.counts)
        write_bytes(part / JOINS, found.joins_table(video.title).encode())
        log.info(
            "%s: %s, %s, %s left out",
            video.title,
            counted(len(found.tracks), "piece"),
            counted(len(found.joins), "doubtful join"),
            counted(found.left_out, "detection"),
        )
        if found.left_out > _NOTABLE_LOSS * found.detections:
            log.warning(
                "%d of the %d detections in %s have no identity, and are left out. If they are "
                "real, raise --count.",
                found.left_out,
                found.detections,
                video.title,
            )
        return found.frames(footage, self.model.classes, "overlay" in self.record.kinds)

    def _outputs(self, video: Video, footage: Footage) -> list[Output]:
        part, kinds, classes = video.part(self.out), self.record.kinds, self.model.classes
        outputs: list[Output] = [table(part / TABLE, video.title, classes, self.processes)]
        if "overlay" in kinds:
            path, stride = video.place(self.out, "overlay"), self.excerpt.stride
            outputs.append(overlay(path, footage, stride, self.style, self.processes))
        if "png" in kinds:
            outputs.append(id_pngs(video.place(self.out, "png"), footage))
        if "mots" in kinds:
            outputs.append(mots_text(video.place(self.out, "mots"), footage, classes))
        if "results" in kinds:
            outputs.append(results(part / RESULTS, video.id, classes))
        return outputs


def _noting_limit(frames: Frames, title: str, exported: bool) -> Frames:
    full = 0
    with closing(frames):
        for frame in frames:
            full += frame.full
            yield frame
    if full:
        remedy = "Export the model with more" if exported else "Raise"
        frames_of = f"{counted(full, 'frame')} of {title}"
        log.warning("%s reached the limit of objects. %s --max-objects.", frames_of, remedy)


def _sync(path: Path) -> None:
    """Were the power to fail, an outcome must not outlive the files that it speaks for."""
    if path.is_file():
        with closing(Lines(path, append=True)) as file:
            file.sync()


def _warn_of_rate(footage: Footage) -> None:
    if not isinstance(footage, VideoFile):
        return
    if footage.rate is None:
        log.warning("%s states no frame rate, so its times are blank. Add --fps.", footage.path)
    elif footage.given_rate and footage.given_rate != footage.rate:
        log.warning(
            "%s has times of its own, at %.5g frames/s, so --fps does not apply to it.",
            footage.path,
            footage.rate,
        )
