"""Answers all that the page can ask for or do, apart from how it is sent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.base.names import as_text
from mmvis.drawing.overlay import encode_image
from mmvis.editor import edits
from mmvis.editor.assistant import Assistant, Click
from mmvis.editor.database import ItemKey
from mmvis.editor.document import only
from mmvis.editor.edits import AnyEdit, PageRequest, existing_or_new
from mmvis.editor.project import Project
from mmvis.editor.propagation import Propagate, Propagation
from mmvis.editor.rows import MaskOrigin, by_hand, present
from mmvis.editor.timeline import forget_spans, spans_of
from mmvis.masks import rle
from mmvis.prompts.protocol import Promptable
from mmvis.video.footage import DEFAULT_RATE

Json = dict[str, object]

_JPEG_QUALITY = 92
_CHANGING_IDENTITIES = (edits.Delete, edits.Swap, edits.JoinObjects, edits.SplitObject)


class Undo(PageRequest, kw_only=True):
    """Asks for the last edit to be undone, or the last undone one to be redone."""

    redo: bool = False


class View(msgspec.Struct):
    """Tells where the user is. With `prepare`, that frame is to be encoded for clicks."""

    video: edits.Natural
    frame: edits.Natural
    object: edits.Natural | None
    category: edits.Name
    prepare: bool


Change = AnyEdit | Click | Propagate | Undo


class StaleRevision(MmvisError):
    """Reports that a change came from a page which had not seen the latest edit."""


class EditorSession:
    """Serves one project to any number of pages, which may call it from any thread."""

    def __init__(self, project: Project, load_model: Callable[[], Promptable[Any]]) -> None:
        self.project, self.db = project, project.db
        self.assistant = Assistant(project, load_model)
        self._propagation: Propagation | None = None
        self._changes = 0  # how often an item has changed, by the model's work too
        self.db.watchers.append(self._note_change)

    def close(self) -> None:
        """Stops any propagation, and waits for the model's thread to end."""
        self.stop()
        self.assistant.thread.close()

    def summary(self) -> Json:
        """Tells the page what was opened: its kind, videos, classes, warnings and last view."""
        project = self.project
        objects = (one for x in project.videos for one in project.document(x).objects().values())
        return {
            "kind": project.source.kind,
            "source": as_text(project.source.path),
            "out": as_text(project.out),
            "videos": [{"id": id_, "title": video.title} for id_, video in project.videos.items()],
            "classes": list(dict.fromkeys(one.category for one in objects)),
            "warnings": project.warnings,
            "view": self.db.note("view") or {},
        }

    def status(self) -> Json:
        """Tells the page the state of the history, the model and any propagation."""
        with self.db.lock:
            undo, redo = self.db.next_step(False), self.db.next_step(True)
            return {
                "revision": self.project.revision,
                "changes": self._changes,
                "undo": undo and undo.title,
                "redo": redo and redo.title,
                "model": self.assistant.status(),
                "propagation": self._propagation and self._propagation.progress(),
            }

    def video(self, video: int) -> Json:
        """Tells the page a video's size and pace, and the numbers of its frames."""
        frames = self.project.frames(video)
        facts, (width, height) = frames.video.info or frames.video.footage, frames.video.size()
        return {
            "id": video,
            "width": width,
            "height": height,
            "length": len(frames),
            "numbers": frames.numbers,
            "stride": (frames.video.info and frames.video.info.stride) or 1,
            "rate": float(facts.rate or DEFAULT_RATE),
            "aspect": float(facts.pixel_aspect or 1),
        }

    def overview(self, video: int) -> Json:
        """Tells the page a video's objects, zones and timeline, and starts to load the model."""
        document = self.project.document(video)
        spans = spans_of(document, len(self.project.frames(video)))
        objects = [
            {"number": number, "name": one.name, "category": one.category}
            for number, one in document.objects().items()
        ]
        self.assistant.start_loading()
        return {"objects": objects, "arena": document.arena(), "spans": spans}

    def picture(self, video: int, frame: int) -> bytes:
        """Returns a frame as a JPEG."""
        self._require_frame(video, frame)
        return encode_image(".jpg", self.project.frames(video)[frame], _JPEG_QUALITY)

    def masks(self, video: int, frame: int) -> Json:
        """Tells the page a frame's masks, with their boxes and clicks, and its time."""
        self._require_frame(video, frame)
        document = self.project.document(video)
        masks = [
            {
                "object": number,
                "box": row["box"].tolist() if present(row) else None,
                "boundaries": document.boundaries(row).tolist() if row["shape"] else None,
                "hand": bool(by_hand(row)),
                "clicks": document.clicks(row),
            }
            for number, (row,) in document.tracks(only(frame)).items()
        ]
        return {"masks": masks, "time": self.project.frames(video).time(frame)}

    def set_view(self, view: View) -> None:
        """Saves where the user is, for the next start."""
        self._require_frame(view.video, view.frame)
        if view.prepare:
            self.assistant.prepare(view.video, view.frame)
        self.db.set_note("view", view)

    def change(self, request: Change) -> Json:
        """Makes a change, which is on the disk once this returns, and tells the new status."""
        for frame in (request.frames[0], request.frames[-1]):
            self._require_frame(request.video, frame)
        if isinstance(request, Click):
            outcome = self._click(request)
        elif isinstance(request, Propagate):
            outcome = self._propagate(request)
        elif isinstance(request, Undo):
            outcome = self._undo(request)
        else:
            outcome = self._edit(request)
        return outcome | {"status": self.status() | {"revision": request.revision + 1}}

    def stop(self) -> None:
        """Stops any propagation, which saves no more masks once this returns."""
        with self.db.lock:
            if self._propagation:
                self._propagation.job.stopped = True

    def _edit(self, edit: AnyEdit) -> Json:
        project, videos = self.project, [edit.video]
        if isinstance(edit, edits.SetZones) and edit.everywhere:
            size = project.video(edit.video).size()
            videos = [id_ for id_, video in project.videos.items() if video.size() == size]
        with self._revising(edit), self.db.edit(edit.title, edit.video, edit.frame):
            if isinstance(edit, _CHANGING_IDENTITIES):
                self.stop()
            selected, *_ = [edit.apply(project.document(video)) for video in videos]
        return {"select": selected}

    def _click(self, click: Click) -> Json:
        mask, clicks = self.assistant.answer(click)
        if click.object is None and not mask.any():
            raise MmvisError("The model finds nothing there. Try a box, or the brush.")
        document = self.project.document(click.video)
        with self._revising(click), self.db.edit("click", click.video, click.frame):
            number = existing_or_new(document, click.object, click.category)
            document.set_mask(
                number, click.frame, rle.from_bitmap(mask), MaskOrigin.CLICKED, clicks
            )
        return {"select": number}

    def _propagate(self, request: Propagate) -> Json:
        with self._revising(request):
            propagation = Propagation(self.project, request, self.assistant.model)
            self.stop()
        self._propagation = propagation
        self.assistant.thread.start(propagation.job)
        return {}

    def _undo(self, request: Undo) -> Json:
        with self._revising(request):
            self.stop()
            entry = self.db.step(request.redo)
        return {"went": entry and entry._asdict()}

    @contextmanager
    def _revising(self, request: PageRequest) -> Iterator[None]:
        """Runs the block as one transaction and one revision, unless the page is out of date."""
        with self.db.transaction():
            if request.revision != self.project.revision:
                raise StaleRevision(
                    "Another tab has changed these labels, so your last step was not taken. "
                    "This tab is up to date now."
                )
            yield
            self.db.set_note("revision", request.revision + 1)

    def _require_frame(self, video: int, frame: int) -> None:
        if not 0 <= frame < len(self.project.frames(video)):
            raise MmvisError(f"{self.project.video(video).title} has no such frame.")

    def _note_change(self, key: ItemKey) -> None:
        self._changes += 1
        forget_spans(self.db, key)
