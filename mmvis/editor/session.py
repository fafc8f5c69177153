"""Answers all that the page can ask for or do, apart from how it is sent."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.base.names import as_text
from mmvis.drawing.overlay import encode_image
from mmvis.editor import edits, layouts
from mmvis.editor.assistant import Assistant
from mmvis.editor.clicking import Click, Outlining
from mmvis.editor.database import ItemKey
from mmvis.editor.document import only
from mmvis.editor.edits import AnyEdit, Edit, PageRequest
from mmvis.editor.project import Project
from mmvis.editor.propagation import Propagate, Propagation
from mmvis.editor.rows import by_hand, present
from mmvis.editor.suggestions import doubtful_frames, varied_frames
from mmvis.editor.timeline import forget_spans, spans_of
from mmvis.video.footage import DEFAULT_RATE

Json = dict[str, object]

_JPEG_QUALITY = 92
_CHANGING_IDENTITIES = (edits.Delete, edits.Swap, edits.JoinObjects, edits.SplitObject)


class Undo(PageRequest, kw_only=True):
    """Asks for the tab's last edit to be undone, or its last undone one to be redone."""

    redo: bool = False


class View(msgspec.Struct):
    """Tells where the user is. With `prepare`, that frame is to be encoded for clicks."""

    video: edits.Natural
    frame: edits.Natural
    object: edits.Natural | None
    category: edits.Name
    prepare: bool


Change = (
    AnyEdit
    | layouts.AddShape
    | layouts.ChangeShape
    | layouts.RemoveShape
    | layouts.SetScale
    | layouts.CopyLayout
    | Click
    | Propagate
    | Undo
)


class EditorSession:
    """Serves one project to any number of pages, which may call it from any thread."""

    def __init__(self, project: Project, assistant: Assistant) -> None:
        self.project, self.db, self.history = project, project.db, project.history
        self.assistant = assistant
        self._propagation: Propagation | None = None
        self._changes = 0  # how often an item has changed, by the model's work too
        self.db.watchers.append(self._note_change)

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
            "trackedClasses": sorted(project.tracked_classes()),
            "warnings": [*project.source.warnings, *project.missing, *project.take_zones_file()],
            "view": self.db.note("view") or {},
        }

    def status(self, tab: int = 0) -> Json:
        """Tells a tab the state of its history, the model and any propagation."""
        with self.db.lock:
            undo, redo = (self.history.next_step(tab, redo) for redo in (False, True))
            return {
                "changes": self._changes,
                "undo": undo and undo.title,
                "redo": redo and redo.title,
                "model": self.assistant.status(self.project),
                "propagation": self._propagation and self._propagation.progress(),
            }

    def video(self, video: int) -> Json:
        """Tells the page a video's size and pace, its frames' numbers, and where the user was."""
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
            "view": self.db.note(f"view {video}") or {},
            "suggested": self.db.note(f"varied {video}"),
        }

    def suggested(self, video: int) -> list[int]:
        """Suggests a few frames that are worth labelling, and keeps them for the next time."""
        with closing(self.project.new_reader(video)) as frames:
            if self.project.source.kind == "tracks":
                chosen = doubtful_frames(self.project.document(video), len(frames))
            else:
                chosen = varied_frames(frames)
        self.db.set_note(f"varied {video}", chosen)
        return chosen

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
                "clicks": msgspec.structs.replace(document.clicks(row), parts=()),
            }
            for number, (row,) in document.tracks(only(frame)).items()
        ]
        return {"masks": masks, "time": self.project.frames(video).time(frame)}

    def set_view(self, view: View) -> None:
        """Saves where the user is, for the next start."""
        self._require_frame(view.video, view.frame)
        if view.prepare:
            self.assistant.prepare(self.project, view.video, view.frame)
        with self.db.transaction():
            for name in ("view", f"view {view.video}"):
                self.db.set_note(name, view)

    def require_rest(self) -> None:
        """Refuses while a propagation runs, since an export would lack the masks to come."""
        if self._propagation and self._propagation.is_running:
            raise MmvisError("A propagation is running. Stop it, or wait for its end.")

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
        return outcome | {"status": self.status(request.tab)}

    def stop(self) -> None:
        """Stops any propagation, which saves no more masks once this returns."""
        with self.db.lock:
            if self._propagation:
                self._propagation.job.stopped = True

    def _edit(self, edit: Edit | layouts.CopyLayout) -> Json:
        with self._editing(edit):
            if isinstance(edit, layouts.CopyLayout):
                edit.apply(self.project)
                return {}
            selected = edit.apply(self.project.document(edit.video))
            is_in_its_way = self._propagation and self._propagation.video == edit.video
            if is_in_its_way and isinstance(edit, _CHANGING_IDENTITIES):
                self.stop()
        return {"select": selected}

    def _click(self, click: Click) -> Json:
        """Answers a click, and does so again if the frame has changed while the model worked."""
        while True:
            outlining = Outlining(self.project.document(click.video), click)
            place = self.project, click.video, click.frame
            outlining.work_out(partial(self.assistant.segment, *place))
            with self.db.lock:
                if outlining.is_current():
                    with self._editing(click):
                        number, parted = outlining.save()
                    return {"select": number, "parted": parted}

    def _propagate(self, request: Propagate) -> Json:
        with self.db.lock:
            with self._editing(request) as edit:
                propagation = Propagation(self.project, request, edit, self.assistant.model)
            self.stop()
            self._propagation = propagation
            self.assistant.thread.start(propagation.job)
        return {}

    def _undo(self, request: Undo) -> Json:
        """Steps through the history. A propagation goes on only past edits made since it began."""
        with self.db.lock:
            if entry := self.history.next_step(request.tab, request.redo):
                running = self._propagation
                if running and running.video == entry.video and entry.id <= running.edit:
                    self.stop()
                self.history.step(entry, request.tab, request.redo)
        return {"went": entry and entry._asdict()}

    @contextmanager
    def _editing(self, request: PageRequest) -> Iterator[int]:
        """Runs the block as one transaction and one edit of the history, and yields its id."""
        with self.db.transaction():
            edit = self.history.begin(request.title, request.video, request.frame, request.tab)
            with self.history.recording(edit):
                yield edit

    def _require_frame(self, video: int, frame: int) -> None:
        if not 0 <= frame < len(self.project.frames(video)):
            raise MmvisError(f"{self.project.video(video).title} has no such frame.")

    def _note_change(self, key: ItemKey, *_: object) -> None:
        self._changes += 1
        forget_spans(self.db, key)
