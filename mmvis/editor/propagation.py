"""Carries objects from a frame into those that follow or precede it, and stores their masks."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

from mmvis.base.errors import MmvisError
from mmvis.editor.document import Document, only
from mmvis.editor.edits import Request, Whole
from mmvis.editor.project import Frames, Project
from mmvis.editor.rows import Origin, Row, by_hand, present
from mmvis.editor.worker import Job
from mmvis.masks import rle
from mmvis.prompts.protocol import Answer, Bitmap, Promptable, Step


class Carry(Request, kw_only=True):
    """From `frame` to `last`."""

    objects: list[Whole]


class Carrying:
    """Masks that are set by hand or checked stay as they are, and correct the model's course."""

    def __init__(self, project: Project, request: Carry, model: Callable[[], Promptable[Any]]):
        self.project, self.video, self.objects = project, request.video, set(request.objects)
        self.document: Document = project.document(request.video)
        self.path = request.frames[:: 1 if request.frames[0] == request.frame else -1]
        self.done, self.seconds = 0, 0.0  # frames after the first, and the time for the last few
        self.job = Job(self._run(model))
        self._edit: int | None = None
        if not any(row["shape"] and present(row) for row in self._rows(request.frame).values()):
            raise MmvisError("There is no mask to carry in this frame. Click on an object first.")

    def progress(self) -> dict[str, object]:
        total = len(self.path) - 1
        return {
            "video": self.video,
            "first": self.path[0],
            "frame": self.path[self.done],
            "done": self.done,
            "total": total,
            "left": self.seconds * (total - self.done),
            "running": not (self.job.ended or self.job.stopped),
            "error": self.job.error,
        }

    def _run(self, model: Callable[[], Promptable[Any]]) -> Generator[None, None, None]:
        with (
            closing(self.project.new_frames(self.video)) as frames,
            closing(model().propagate(self._steps(frames))) as answers,
        ):
            then = time.monotonic()
            for done, found in enumerate(answers):
                with self.project.store.lock:
                    if done and not self.job.stopped:
                        self._store(self.path[done], found)
                        self.done = done
                now = time.monotonic()
                self.seconds += (now - then - self.seconds) / min(max(done, 1), 20)
                then = now
                yield

    def _steps(self, frames: Frames) -> Iterator[Step]:
        joined = set[int]()
        for frame in self.path:
            anchors = dict[int, Bitmap | None]()
            known = self._rows(frame) if frame == self.path[0] else self._settled(frame)
            for number, row in known.items():
                if row["shape"] and (number in joined or present(row)):
                    anchors[number] = self.document.bitmap(row)
                    joined.add(number)
            yield Step(frames[frame], anchors)

    def _rows(self, frame: int) -> dict[int, Row]:
        tracks = self.document.tracks(only(frame))
        return {number: rows[0] for number, rows in tracks.items() if number in self.objects}

    def _settled(self, frame: int) -> dict[int, Row]:
        checked = len(self.document.checked(only(frame)))
        return {key: row for key, row in self._rows(frame).items() if checked or by_hand(row)}

    def _store(self, frame: int, answers: dict[int, Answer]) -> None:
        """The user may have settled some of them while the model worked."""
        if not (fresh := sorted(answers.keys() - self._settled(frame).keys())):
            return
        with self.project.store.edit("carrying", self.video, self.path[0], self._edit) as edit:
            for number in fresh:
                mask, confidence = answers[number].mask, answers[number].confidence
                edges = rle.from_bitmap(mask)
                self.document.set_mask(number, frame, edges, Origin.CARRIED, score=confidence)
                if len(edges):  # No one has seen this mask yet.
                    self.document.set_checked(only(frame), False)
        self._edit = edit
