"""Defines the changes that a user can make without the model. The page sends them as JSON."""

from itertools import pairwise
from typing import Annotated, ClassVar

import cv2
import msgspec
import numpy as np
from msgspec import Meta

from mmvis.base import limits
from mmvis.base.errors import MmvisError
from mmvis.editor.document import ALL, Document, ObjectInfo, only
from mmvis.editor.rows import MaskOrigin, Rows, model_labelled, present
from mmvis.masks import rle
from mmvis.measures.zones_file import Layout, Point

Natural = Annotated[int, Meta(ge=0, le=10**12)]
Name = Annotated[str, Meta(max_length=200)]
Category = Annotated[str, Meta(max_length=200, pattern=r"\S")]

_FINENESS = 4  # bits of a stroke's coordinates after the point


class PageRequest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, tag=str.lower):
    """Holds what every change from the page states: the revision, the video and the frames."""

    revision: int  # the revision that the page shows
    video: Natural
    frame: Natural
    last: Natural | None = None  # the other end of a range from `frame`

    @property
    def frames(self) -> range:
        """Returns the frames between `frame` and `last`, both included, in ascending order."""
        first, last = sorted((self.frame, self.frame if self.last is None else self.last))
        return range(first, last + 1)

    @property
    def onwards(self) -> range:
        """Returns the frames from `frame` to the end of the video."""
        return range(self.frame, ALL.stop)


class Edit(PageRequest, kw_only=True):
    """Describes a change to a document, which is one step of the history."""

    title: ClassVar[str]  # as in "Undo the …"

    def apply(self, document: Document) -> int | None:
        """Makes the change, and returns an object's number if the page should select that."""
        raise NotImplementedError


class Stroke(Edit, kw_only=True):
    """Paints on an object's mask with the brush, or erases from it."""

    title = "stroke"
    object: Natural | None  # None makes a new object.
    category: Category  # the class of a new object
    points: Annotated[list[Point], Meta(min_length=1)]
    radius: Annotated[float, Meta(gt=0, le=limits.SIDE / 16)]
    erase: bool = False

    def apply(self, document: Document) -> int:
        """Draws the stroke, and returns the number of its object."""
        number = existing_or_new(document, self.object, self.category)
        earlier = document.row(number, self.frame)
        origin = (
            MaskOrigin.ADOPTED
            if earlier is not None and model_labelled(earlier)
            else MaskOrigin.DRAWN
        )
        mask = document.bitmap(earlier).astype(np.uint8)
        # OpenCV counts from the middle of the first pixel, and the page from its corner.
        points = ((np.array(self.points) - 0.5) * 2**_FINENESS).round().astype(int).tolist()
        width = max(round(2 * self.radius - 1), 1)
        for start, end in pairwise([points[0], *points]):
            cv2.line(mask, start, end, (int(not self.erase),), width, cv2.LINE_8, _FINENESS)
        document.set_mask(number, self.frame, rle.from_bitmap(mask > 0), origin)
        return number


class Absent(Edit, kw_only=True):
    """Marks an object as hidden or away in these frames. Propagation leaves it so."""

    title = "absence"
    object: Natural

    def apply(self, document: Document) -> None:
        """Gives the object an empty mask in each of the frames."""
        document.object(self.object)
        document.set_mask(self.object, self.frame, rle.EMPTY, MaskOrigin.DRAWN)
        rows = np.repeat(document.rows(self.object, only(self.frame)), len(self.frames))
        rows["frame"] = self.frames
        document.set_rows(self.object, self.frames, rows)


class Clear(Edit, kw_only=True):
    """Forgets an object in these frames, so that it can be clicked or propagated anew."""

    title = "clearing"
    object: Natural

    def apply(self, document: Document) -> None:
        """Removes the object's rows in the frames."""
        document.set_rows(self.object, self.frames)


class Describe(Edit, kw_only=True):
    """Changes an object's name and class."""

    title = "change of name or class"
    object: Natural
    name: Name
    category: Category

    def apply(self, document: Document) -> None:
        """Saves the name and the class, without spaces around them."""
        crowd = document.object(self.object).crowd
        document.set_object(
            self.object, ObjectInfo(self.category.strip(), self.name.strip(), crowd)
        )


class Classify(Edit, kw_only=True):
    """Gives one class to all objects of a video."""

    title = "change of classes"
    category: Category

    def apply(self, document: Document) -> None:
        """Saves every object with the new class."""
        for number, one in document.objects().items():
            document.set_object(number, ObjectInfo(self.category.strip(), one.name, one.crowd))


class Delete(Edit, kw_only=True):
    """Deletes an object from all frames."""

    title = "deletion"
    object: Natural

    def apply(self, document: Document) -> None:
        """Removes the object's rows and its description."""
        document.set_rows(self.object, ALL)
        document.set_object(self.object, None)


class Check(Edit, kw_only=True):
    """Marks these frames as checked, or takes the marks away."""

    title = "check mark"
    checked: bool

    def apply(self, document: Document) -> None:
        """Saves the marks."""
        document.set_checked(self.frames, self.checked)


class _PairEdit(Edit, kw_only=True):
    object: Natural
    other: Natural

    def require_two(self, document: Document) -> None:
        """Refuses unless `object` and `other` are two objects that exist."""
        document.object(self.object), document.object(self.other)
        if self.object == self.other:
            raise MmvisError("That is the same object. Choose another.")


class Swap(_PairEdit, kw_only=True):
    """Swaps the identities of two objects from this frame on."""

    title = "swap"

    def apply(self, document: Document) -> None:
        """Gives each object the other's rows."""
        self.require_two(document)
        first, second = (
            document.rows(number, self.onwards) for number in (self.object, self.other)
        )
        document.set_rows(self.object, self.onwards, _confirmed(second))
        document.set_rows(self.other, self.onwards, _confirmed(first))


class JoinObjects(_PairEdit, tag="join", kw_only=True):
    """Makes one object of two. In a frame that has both, the selected object's mask stays."""

    title = "join"

    def apply(self, document: Document) -> int:
        """Merges the rows under the lower of the two numbers, and returns that."""
        self.require_two(document)
        rows = np.concatenate([document.rows(self.object), document.rows(self.other)])
        rows = rows[np.argsort(~present(rows), kind="stable")]
        kept, gone = sorted((self.object, self.other))
        document.set_rows(kept, ALL, rows[np.unique(rows["frame"], return_index=True)[1]])
        document.set_rows(gone, ALL)
        document.set_object(gone, None)
        return kept


class SplitObject(Edit, tag="split", kw_only=True):
    """Makes a new object of what an object has from this frame on."""

    title = "split"
    object: Natural

    def apply(self, document: Document) -> int:
        """Moves the later rows to a new object, and returns its number."""
        earlier, later = (document.rows(self.object, x) for x in (range(self.frame), self.onwards))
        if not (present(earlier).any() and present(later).any()):
            raise MmvisError("To split an object, go to a frame between its first and its last.")
        number = document.add_object(msgspec.structs.replace(document.object(self.object), name=""))
        document.set_rows(number, ALL, _confirmed(later))
        document.set_rows(self.object, self.onwards)
        return number


class SetZones(Edit, tag="zones", kw_only=True):
    """Replaces all of a video's zones and lines, and its calibration."""

    title = "change of zones"
    arena: Layout
    everywhere: bool = False  # for all videos of this size

    def apply(self, document: Document) -> None:
        """Saves them with the size of the frames that they were drawn on."""
        document.set_arena(msgspec.structs.replace(self.arena, size=document.size()))


AnyEdit = (
    Stroke
    | Absent
    | Clear
    | Describe
    | Classify
    | Delete
    | Check
    | Swap
    | JoinObjects
    | SplitObject
    | SetZones
)


def _confirmed(rows: Rows) -> Rows:
    """Clears the flag of a doubtful join on the first row, since the user has now decided it."""
    rows = rows.copy()
    first = rows["origin"][:1]
    first[first == MaskOrigin.JOINED] = MaskOrigin.TRACKED
    return rows


def existing_or_new(document: Document, number: int | None, category: str) -> int:
    """Returns `number` if that object exists. For None, it adds an object of this class."""
    if number is None:
        return document.add_object(ObjectInfo(category.strip()))
    document.object(number)
    return number
