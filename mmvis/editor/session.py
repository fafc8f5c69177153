"""All that the page can ask for or do, apart from how it is sent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cv2

from mmvis.base.errors import MmvisError
from mmvis.base.names import as_text
from mmvis.editor import edits
from mmvis.editor.assistant import Assistant, Click
from mmvis.editor.document import only
from mmvis.editor.edits import AnyEdit, Request, existing_or_new
from mmvis.editor.project import Project
from mmvis.editor.propagation import Carry, Carrying
from mmvis.editor.rows import Origin, by_hand, present
from mmvis.editor.store import Key
from mmvis.editor.timeline import forget_spans, spans_of
from mmvis.masks import rle
from mmvis.prompts.protocol import Promptable
from mmvis.video.footage import DEFAULT_RATE

Json = dict[str, object]

_JPEG_QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 92]
_CHANGING_IDENTITIES = (edits.Delete, edits.Swap, edits.Join, edits.Split)


class Undo(Request, kw_only=True):
    redo: bool = False


Change = AnyEdit | Click | Carry | Undo


class Stale(MmvisError):
    """The page had not seen the latest edit."""


class Session:
    def __init__(self, project: Project, load_model: Callable[[], Promptable[Any]]) -> None:
        self.project, self.store = project, project.store
        self.assistant = Assistant(project, load_model)
        self._carrying: Carrying | None = None
        self._changes = 0  # to items, the model's too
        self.store.watchers.append(self._note_change)

    def close(self) -> None:
        self.stop()
        self.assistant.worker.close()

    def outline(self) -> Json:
        project = self.project
        objects = (one for x in project.videos for one in project.document(x).objects().values())
        return {
            "kind": project.source.kind,
            "source": as_text(project.source.path),
            "out": as_text(project.out),
            "videos": [{"id": id_, "title": video.title} for id_, video in project.videos.items()],
            "classes": list(dict.fromkeys(one.category for one in objects)),
            "warnings": project.warnings,
            "view": self.store.note("view") or {},
        }

    def status(self) -> Json:
        with self.store.lock:
            undo, redo = self.store.next_step(False), self.store.next_step(True)
            return {
                "revision": self.project.revision,
                "changes": self._changes,
                "undo": undo and undo.title,
                "redo": redo and redo.title,
                "model": self.assistant.status(),
                "carrying": self._carrying and self._carrying.progress(),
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
        """All of a video that is not of one frame."""
        document = self.project.document(video)
        spans = spans_of(document, len(self.project.frames(video)))
        objects = [
            {"number": number, "name": one.name, "category": one.category}
            for number, one in document.objects().items()
        ]
        self.assistant.wake()
        return {"objects": objects, "places": document.places(), "spans": spans}

    def picture(self, video: int, frame: int) -> bytes:
        self._require_frame(video, frame)
        return cv2.imencode(".jpg", self.project.frames(video)[frame], _JPEG_QUALITY)[1].tobytes()

    def masks(self, video: int, frame: int) -> Json:
        self._require_frame(video, frame)
        document = self.project.document(video)
        masks = [
            {
                "object": number,
                "box": row["box"].tolist() if present(row) else None,
                "edges": document.edges(row).tolist() if row["shape"] else None,
                "hand": bool(by_hand(row)),
                "clicks": document.clicks(row),
            }
            for number, (row,) in document.tracks(only(frame)).items()
        ]
        return {"masks": masks, "time": self.project.frames(video).time(frame)}

    def look(self, view: dict[str, Any], prepare: bool) -> None:
        """Remember where the user is, for the next start."""
        self._require_frame(view["video"], view["frame"])
        if prepare:
            self.assistant.prepare(view["video"], view["frame"])
        self.store.set_note("view", view)

    def change(self, request: Change) -> Json:
        """Once this returns, the change is on the disk."""
        for frame in (request.frames[0], request.frames[-1]):
            self._require_frame(request.video, frame)
        if isinstance(request, Click):
            outcome = self._click(request)
        elif isinstance(request, Carry):
            outcome = self._carry(request)
        elif isinstance(request, Undo):
            outcome = self._undo(request)
        else:
            outcome = self._edit(request)
        return outcome | {"status": self.status() | {"revision": request.revision + 1}}

    def stop(self) -> None:
        """No more carried masks are stored once this returns."""
        with self.store.lock:
            if self._carrying:
                self._carrying.job.stopped = True

    def _edit(self, edit: AnyEdit) -> Json:
        project, videos = self.project, [edit.video]
        if isinstance(edit, edits.Place) and edit.everywhere:
            size = project.video(edit.video).size()
            videos = [id_ for id_, video in project.videos.items() if video.size() == size]
        with self._revising(edit), self.store.edit(edit.title, edit.video, edit.frame):
            if isinstance(edit, _CHANGING_IDENTITIES):
                self.stop()
            selected, *_ = [edit.apply(project.document(video)) for video in videos]
        return {"select": selected}

    def _click(self, click: Click) -> Json:
        mask, clicks = self.assistant.answer(click)
        if click.object is None and not mask.any():
            raise MmvisError("The model finds nothing there. Try a box, or the brush.")
        document = self.project.document(click.video)
        with self._revising(click), self.store.edit("click", click.video, click.frame):
            number = existing_or_new(document, click.object, click.category)
            document.set_mask(number, click.frame, rle.from_bitmap(mask), Origin.CLICKED, clicks)
        return {"select": number}

    def _carry(self, request: Carry) -> Json:
        with self._revising(request):
            carrying = Carrying(self.project, request, self.assistant.model)
            self.stop()
        self._carrying = carrying
        self.assistant.worker.start(carrying.job)
        return {}

    def _undo(self, request: Undo) -> Json:
        with self._revising(request):
            self.stop()
            entry = self.store.step(request.redo)
        return {"went": entry and entry._asdict()}

    @contextmanager
    def _revising(self, request: Request) -> Iterator[None]:
        with self.store.transaction():
            if request.revision != self.project.revision:
                raise Stale(
                    "Another tab has changed these labels, so your last step was not taken. "
                    "This tab is up to date now."
                )
            yield
            self.store.set_note("revision", request.revision + 1)

    def _require_frame(self, video: int, frame: int) -> None:
        if not 0 <= frame < len(self.project.frames(video)):
            raise MmvisError(f"{self.project.video(video).title} has no such frame.")

    def _note_change(self, key: Key) -> None:
        self._changes += 1
        forget_spans(self.store, key)
