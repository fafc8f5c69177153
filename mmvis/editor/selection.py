"""Chooses the frames that an export takes, and tells what is missing in them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.groups import grouped
from mmvis.editor.document import Snapshot
from mmvis.editor.project import Project
from mmvis.editor.rows import NO_ROWS, by_tracking, present
from mmvis.pipelines.sources import location_of
from mmvis.video.footage import FrameFolder

Frames = NDArray[np.integer]

DEFAULT_CLASS = "object"  # as the page offers it


class Choices(msgspec.Struct, frozen=True):
    """Holds which frames the user wants exported beside the checked and complete ones."""

    unchecked: bool = False  # those in which any object has a mask
    incomplete: bool = False  # those that say nothing of some object


class Gap(NamedTuple):
    """Describes the frames in which an object has no mask, and is not marked as absent."""

    video: int
    object: int
    frame: int  # the first
    text: str


class ChosenFrames(NamedTuple):
    """Holds the frames that one video gives, and a snapshot with only their rows."""

    project: Project
    video: int
    found: Snapshot
    frames: list[int]


class Selection:
    """Holds each video's chosen frames and their masks, and all that the user should know first.

    The `others` add their checked and complete frames. A frame that is checked in several comes
    from the project, or else from the first of the others.
    """

    def __init__(self, project: Project, choices: Choices, others: Sequence[Project] = ()) -> None:
        self.project, self.choices = project, choices
        self.videos = list[ChosenFrames]()
        self.gaps, self.classes = list[Gap](), Counter[str]()  # The classes count masks.
        self.boxed = self.incomplete = self._empty = self._incomplete_elsewhere = 0  # frames
        self._faults = list[str]()
        self._taken = set[object]() if others else None  # the identities of the frames
        own = set[object]()
        for id_ in project.videos if others else ():
            with suppress(MmvisError):  # Its footage has gone, as is said below.
                own.update(_identities(project, id_, project.document(id_).checked()))
        for other in others:
            self._add_all(other, Choices(), own)
        self._add_all(project, choices, set())

    def summary(self) -> str:
        """Says how many masks and frames there are."""
        frames = sum(len(x.frames) for x in self.videos)
        text = f"{counted(self.classes.total(), 'mask')} in {counted(frames, 'frame')}"
        others = sum(len(x.frames) for x in self.videos if x.project is not self.project)
        return f"{text} ({others} from other rounds)" if others else text

    def warnings(self) -> list[str]:
        """Lists what is left out, what is all background, and the classes that seem mistaken."""
        fate = "Taken as they are" if self.choices.incomplete else "Left out"
        counts = {
            f"{fate}, for an object without a mask": self.incomplete,
            "Left out of other rounds, for an object without a mask": self._incomplete_elsewhere,
            "Left out, for a box without a mask": self.boxed,
            "Without any object, so all background": self._empty,
        }
        notes = [f"{note}: {counted(count, 'frame')}." for note, count in counts.items() if count]
        for alike in grouped(self.classes, str.casefold).values():
            if len(alike) > 1:
                notes.append(f"{listing(map(repr, alike))} are learnt as different classes.")
        if DEFAULT_CLASS in self.classes:
            masks = counted(self.classes[DEFAULT_CLASS], "mask")
            notes.append(
                f"The class is still {DEFAULT_CLASS!r} for {masks}. You may want to name it."
            )
        return [*notes, *self._faults, *self.project.missing]

    def obstacle(self) -> str | None:
        """Says why nothing can be exported, if that is so."""
        if self.classes:
            return None
        if self._faults:
            return self._faults[0]
        if self.boxed:
            return (
                "These tracks have boxes, but no masks. Click on each object in the checked "
                "frames, or track the video again."
            )
        if self.incomplete and not self.choices.incomplete:
            return "No frame is complete yet. Outline each missing object, or mark it Not here."
        return (
            "No checked frame has a mask yet. Press Enter on those in which every object is right."
        )

    def _add_all(self, project: Project, choices: Choices, reserved: set[object]) -> None:
        for id_ in project.videos:
            if choices.unchecked or len(project.document(id_).checked()):
                self._add(project, id_, choices, reserved)

    def _add(self, project: Project, id_: int, choices: Choices, reserved: set[object]) -> None:
        video, found = project.video(id_), project.document(id_).snapshot()
        shown = {number: rows[present(rows)] for number, rows in found.tracks.items()}
        every = np.concatenate([NO_ROWS, *shown.values()])
        masked, boxed = (every["frame"][(every["shape"] != 0) == x] for x in (True, False))
        wanted = np.union1d(found.checked, masked) if choices.unchecked else found.checked
        if not len(wanted):
            return
        try:
            video.footage  # noqa: B018 - It is looked for now, so that it holds up no other video.
        except MmvisError as error:
            self._faults.append(f"{video.title} is left out. {error}")
            return
        frames = np.setdiff1d(wanted, boxed)
        self.boxed += len(wanted) - len(frames)
        incomplete = self._find_gaps(project, id_, found, frames)
        if project is self.project:
            self.incomplete += len(incomplete)
        else:
            self._incomplete_elsewhere += len(incomplete)
        frames = frames if choices.incomplete else np.setdiff1d(frames, incomplete)
        if self._taken is not None:
            keys = _identities(project, id_, frames)
            frames = frames[
                np.array([x not in self._taken and x not in reserved for x in keys], bool)
            ]
            self._taken.update(set(keys) - reserved)
        self._empty += len(np.setdiff1d(frames, masked))
        tracks = {number: rows[np.isin(rows["frame"], frames)] for number, rows in shown.items()}
        tracks = {number: rows for number, rows in tracks.items() if len(rows)}
        for number, rows in tracks.items():
            self.classes[found.objects[number].category] += len(rows)
        if len(frames):
            chosen = ChosenFrames(project, id_, found._replace(tracks=tracks), frames.tolist())
            self.videos.append(chosen)

    def _find_gaps(self, project: Project, id_: int, found: Snapshot, frames: Frames) -> Frames:
        """Notes the objects that any of these frames says nothing of, and returns those frames.

        A label file has said all of its own objects. A track is expected only between its ends.
        """
        video, lacking = project.video(id_), [frames[:0]]
        for number, rows in found.tracks.items():
            missing = frames[~np.isin(frames, rows["frame"])]
            if by_tracking(rows).any():
                missing = missing[(rows["frame"][0] < missing) & (missing < rows["frame"][-1])]
            if number > video.given_objects and len(missing):
                lacking.append(missing)
                if project is self.project:
                    where = f" of {video.title}" if len(project.videos) > 1 else ""
                    called = project.document(id_).called(number)
                    text = f"No mask for {called} in {counted(len(missing), 'frame')}{where}"
                    self.gaps.append(Gap(id_, number, int(missing[0]), text))
        return np.unique(np.concatenate(lacking))


def _identities(project: Project, id_: int, frames: Frames) -> list[object]:
    """Names frames alike in all projects. Those of a folder go by file, as numberings differ."""
    if not len(frames):
        return []
    footage, numbers = project.video(id_).footage, project.frames(id_).numbers
    if isinstance(footage, FrameFolder):
        files = dict(zip(footage.numbers, footage.files, strict=True))
        return [files[numbers[frame]].resolve() for frame in frames]
    place = location_of(footage)
    return [(place, numbers[frame]) for frame in frames]
