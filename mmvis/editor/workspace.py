"""Holds the sessions of what was opened and of each round's tracks, and starts new rounds."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.base.files import read_errors
from mmvis.base.names import as_text, command
from mmvis.base.paths import LEARNT_LABELS, MODEL, PREVIEW
from mmvis.editor.assistant import Assistant
from mmvis.editor.background import BackgroundRun, last_lines
from mmvis.editor.edits import Name, Natural
from mmvis.editor.outputs import ExportReport, next_folder
from mmvis.editor.project import Project, open_project
from mmvis.editor.rounds import CHECKED_LABELS, LOG, Count, Plan, Rounds
from mmvis.editor.selection import Choices, Selection
from mmvis.editor.session import EditorSession, Json
from mmvis.measures.zones_file import ZonesFile
from mmvis.prompts.protocol import Promptable


class Train(msgspec.Struct):
    """Asks for a new round. Without `choices` of frames, the labels come from the background."""

    count: Count | None
    choices: Choices | None = None
    category: Name = ""


class Visit(msgspec.Struct):
    """Asks for a round to be opened. None stands for the one that was opened last."""

    round: Natural | None


class Workspace:
    """Serves every round to any number of pages, which may call it from any thread."""

    def __init__(self, opened: Project, load_model: Callable[[], Promptable[Any]]) -> None:
        self.opened, self.rounds, self._resources = opened, Rounds(opened), ExitStack()
        self._assistant = Assistant(load_model)
        self._sessions = {0: EditorSession(opened, self._assistant)}
        self._opening, self._starting = threading.RLock(), threading.Lock()
        numbers = self.rounds.numbers()
        self._last = max(numbers, default=0)
        self._finished = set(filter(self.rounds.is_finished, numbers))
        self._run: BackgroundRun | None = None  # of the last round
        self._ended: BackgroundRun | None = None  # the last one whose outcome has been looked at

    def close(self) -> None:
        """Stops the training and the propagations, waits for them, and closes the rounds' edits."""
        self.stop()
        for session in list(self._sessions.values()):
            session.stop()
        self._assistant.close()
        self._resources.close()
        if self._run:
            self._run.wait()

    def session(self, number: int) -> EditorSession:
        """Returns the session of a round, and opens its tracks if that is yet to be done."""
        if number not in self._sessions:
            if number not in self._finished:
                raise MmvisError(f"Round {number} has no finished tracks.")
            with self._opening:
                if number not in self._sessions:
                    self._sessions[number] = EditorSession(self._open(number), self._assistant)
        return self._sessions[number]

    def visit(self, request: Visit) -> int:
        """Opens a round, notes it for the next start, and returns its number."""
        if request.round is None:
            with suppress(MmvisError):  # Its folder may have been deleted.
                self.session(last := self.opened.db.note("round") or 0)
                return last
            return 0
        self.session(request.round)
        self.opened.db.set_note("round", request.round)
        return request.round

    def status(self) -> Json:
        """Tells the page which rounds are finished, and how the last one stands."""
        run, last = self._run, self._last
        is_running = run is not None and run.is_running
        if not is_running and run is not self._ended:
            self._finished |= {last} if self.rounds.is_finished(last) else set()
            self._ended = run
        if run and is_running:
            state = "stopping" if run.is_stopping else "running"
        elif last in self._finished or not last:
            state = "finished"
        else:
            state = "failed" if run and run.error else "stopped"
        report, error = (run.report, run.error) if run else (None, None)
        return {
            "finished": sorted(self._finished),
            "last": last,
            "state": state,
            "report": report,
            "error": error and as_text(error),
        }

    def details(self, number: int) -> Json:
        """Tells the page a round's commands, the end of its log, and whether it has a preview."""
        folder = self.rounds.folder(number)
        return {
            "commands": [command(*words) for words in self.rounds.commands(number)],
            "log": last_lines(folder / LOG),
            "hasPreview": (folder / MODEL / LEARNT_LABELS / PREVIEW).is_file(),
        }

    def preview(self, number: int) -> bytes:
        """Returns the picture of the labels that a round has made from the background."""
        with read_errors(path := self.rounds.folder(number) / MODEL / LEARNT_LABELS / PREVIEW):
            return path.read_bytes()

    def review(self, number: int, choices: Choices) -> Json:
        """Tells the page what an export of labels would hold, and what is missing."""
        project = self.session(number).project
        others, faults = self._others(number)
        selection = Selection(project, choices, others)
        count, had_arenas = self.rounds.counting(number)
        return {
            "summary": selection.summary(),
            "classes": list(selection.classes),
            "gaps": [gap._asdict() for gap in selection.gaps],
            "warnings": [*selection.warnings(), *faults],
            "obstacle": selection.obstacle(),
            "count": count,
            "hadArenas": had_arenas,
            "hasArenas": any(project.document(x).arena().arenas for x in project.videos),
            "hasModel": self.rounds.checkpoint(number) is not None,
        }

    def export(self, number: int, choices: Choices) -> ExportReport:
        """Writes the labels of a round, with those of the others, to a new folder."""
        from mmvis.editor.exporting import export_labels  # The converters would slow the start.

        self._require_rest()
        return export_labels(self.session(number).project, choices, self._others(number)[0])

    def train(self, number: int, request: Train) -> Json:
        """Starts a new round from the one that a page has open, and tells the status."""
        from mmvis.editor.exporting import write_labels

        if not request.choices and not request.count:
            raise MmvisError("To learn from the background, give the number of animals.")
        project, rounds = self.session(number).project, self.rounds
        with self._starting:
            self._require_idle()
            self._require_rest()
            rounds.sources()  # This refuses if there is nothing to track.
            zones = rounds.zones_from(project, bool(request.count))
            plan = Plan(count=request.count, from_background=not request.choices, parent=number)
            with next_folder(self.opened, "round") as folder:
                if request.choices:
                    selection = Selection(project, request.choices, self._others(number)[0])
                    write_labels(selection, folder / CHECKED_LABELS)
                    plan.with_pictures = project.tracked_classes() <= set(selection.classes)
                else:
                    plan.category = request.category.strip()
                rounds.write_plan(folder, plan)
            return self._start(rounds.numbers()[-1], zones)

    def resume(self) -> Json:
        """Goes on with the last round from where it has ended, and tells the status."""
        with self._starting:
            self._require_idle()
            if self.status()["state"] == "finished":
                raise MmvisError("There is no unfinished round to go on with.")
            plan = self.rounds.plan(self._last)
            zones = self.rounds.zones_from(self.session(plan.parent).project, bool(plan.count))
            return self._start(self._last, zones)

    def stop(self) -> Json:
        """Asks the running round to save its work and stop, and tells the status."""
        if self._run:
            self._run.stop()
        return self.status()

    def _open(self, number: int) -> Project:
        """Opens a round's tracks. The first time, they get what was drawn while they were made."""
        rounds = self.rounds
        if number not in rounds.edited():
            with suppress(MmvisError):  # Then they have the zones that they began with.
                parent = self.session(rounds.plan(number).parent).project
                rounds.write_zones(number, rounds.zones_from(parent, with_count=False))
        opening = open_project(rounds.folder(number), frames=self.opened.source.frames)
        return self._resources.enter_context(opening)

    def _start(self, number: int, zones: ZonesFile) -> Json:
        self.rounds.write_zones(number, zones)
        commands, log = self.rounds.commands(number), self.rounds.folder(number) / LOG
        self._last, self._run = number, BackgroundRun(commands, log)
        return self.status()

    def _require_idle(self) -> None:
        if self.status()["state"] in ("running", "stopping"):
            raise MmvisError("A round is running. Stop it, or wait for its end.")

    def _require_rest(self) -> None:
        for session in list(self._sessions.values()):
            session.require_rest()

    def _others(self, number: int) -> tuple[list[Project], list[str]]:
        """Opens the other rounds that may have checked frames, and names any that it cannot."""
        others, faults = [], []
        for other in sorted({0, *self.rounds.edited()} - {number}, reverse=True):
            try:
                others.append(self.session(other).project)
            except MmvisError as error:
                faults.append(f"Any checked frames of round {other} are left out. {as_text(error)}")
        return others, faults
