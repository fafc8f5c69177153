"""Propagates objects' masks from one frame to the following or preceding ones, and saves them."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

from mmvis.base.errors import MmvisError
from mmvis.editor.document import Document, only
from mmvis.editor.edits import Natural, PageRequest
from mmvis.editor.model_thread import Job
from mmvis.editor.project import FrameReader, Project
from mmvis.editor.rows import MaskOrigin, Row, by_hand, present
from mmvis.masks import rle
from mmvis.prompts.protocol import Answer, Bitmap, Promptable, Step


class Propagate(PageRequest, kw_only=True):
    """Asks for these objects to be propagated from `frame` to `last`."""

    title = "propagation"
    objects: list[Natural]
    passed: Natural = 0  # frames after `frame`, through which they are followed but not saved


class Propagation:
    """Runs one propagation as a job. Masks that are set by hand or checked stay, and guide it."""

    def __init__(
        self, project: Project, request: Propagate, edit: int, model: Callable[[], Promptable[Any]]
    ) -> None:
        """Prepares the job. All that it saves becomes part of `edit`, in the history."""
        self.edit, self._passed = edit, request.passed
        self.project, self.video, self.objects = project, request.video, set(request.objects)
        self.document: Document = project.document(request.video)
        self.path = request.frames[:: 1 if request.frames[0] == request.frame else -1]
        self.done, self.seconds = 0, 0.0  # frames after the first; recent seconds a frame
        self.job = Job(self._run(model))
        if not any(row["shape"] and present(row) for row in self._rows(request.frame).values()):
            raise MmvisError(
                "There is no mask to propagate in this frame. Click on an object first."
            )

    @property
    def is_running(self) -> bool:
        """Tells whether more masks may yet be saved."""
        return not (self.job.ended or self.job.stopped)

    def progress(self) -> dict[str, object]:
        """Tells the page how far the job has come, and how many seconds are left."""
        total = len(self.path) - 1
        return {
            "video": self.video,
            "first": self.path[0],
            "frame": self.path[self.done],
            "done": self.done,
            "total": total,
            "left": self.seconds * (total - self.done),
            "running": self.is_running,
            "error": self.job.error,
        }

    def _run(self, model: Callable[[], Promptable[Any]]) -> Generator[None, None, None]:
        with (
            closing(self.project.new_reader(self.video)) as frames,
            closing(model().propagate(self._steps(frames))) as answers,
        ):
            then = time.monotonic()
            for done, found in enumerate(answers):
                with self.project.db.lock:
                    if done and not self.job.stopped:
                        self._save(self.path[done], found if done > self._passed else {})
                        self.done = done
                now = time.monotonic()
                self.seconds += (now - then - self.seconds) / min(max(done, 1), 20)
                then = now
                yield

    def _steps(self, frames: FrameReader) -> Iterator[Step]:
        joined = set[int]()
        for frame in self.path:
            anchors = dict[int, Bitmap | None]()
            known = self._rows(frame) if frame == self.path[0] else self._fixed(frame)
            for number, row in known.items():
                if row["shape"] and (number in joined or present(row)):
                    anchors[number] = self.document.bitmap(row)
                    joined.add(number)
            yield Step(frames[frame], anchors)

    def _rows(self, frame: int) -> dict[int, Row]:
        tracks = self.document.tracks(only(frame))
        return {number: rows[0] for number, rows in tracks.items() if number in self.objects}

    def _fixed(self, frame: int) -> dict[int, Row]:
        """Returns the rows of a frame that the user has set by hand or checked, by object."""
        checked = len(self.document.checked(only(frame)))
        return {key: row for key, row in self._rows(frame).items() if checked or by_hand(row)}

    def _save(self, frame: int, answers: dict[int, Answer]) -> None:
        """Saves a frame's masks, except those that the user has fixed while the model worked."""
        if not (fresh := sorted(answers.keys() - self._fixed(frame).keys())):
            return
        with self.project.history.recording(self.edit):
            for number in fresh:
                mask, confidence = answers[number].mask, answers[number].confidence
                boundaries = rle.from_bitmap(mask)
                self.document.set_mask(
                    number, frame, boundaries, MaskOrigin.PROPAGATED, score=confidence
                )
                if len(boundaries):  # No one has seen this mask yet.
                    self.document.set_checked(only(frame), False)
