"""Defines the changes that a user can make without the model. The page sends them as JSON."""

from itertools import pairwise
from typing import Annotated, ClassVar

import cv2
import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mmvis.base import limits
from mmvis.base.errors import MmvisError
from mmvis.editor.document import ALL, Document, ObjectInfo, only
from mmvis.editor.rows import MaskOrigin, Rows, model_labelled, present
from mmvis.masks import rle
from mmvis.measures.zones_file import Point

Natural = Annotated[int, Meta(ge=0, le=10**12)]
Name = Annotated[str, Meta(max_length=200)]

_FINENESS = 4  # bits of a stroke's coordinates after the point


class Question(MmvisError):
    """Reports that a change would replace something. The page asks, and may send it again."""

    def __init__(self, text: str, confirm: str) -> None:
        super().__init__(text)
        self.confirm = confirm  # the words on the button


class PageRequest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, tag=str.lower):
    """Holds what every change from the page states: its tab, the video and the frames."""

    title: ClassVar[str]  # as in "Undo the …"
    tab: Natural = 0  # tells the browser's tabs apart, so that each undoes its own edits
    sure: bool = False  # whether the user has agreed to this change's question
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

    def ask(self, question: str, confirm: str) -> None:
        """Ends the change with a question, and so with nothing saved, unless the user is sure."""
        if not self.sure:
            raise Question(question, confirm)


class Edit(PageRequest, kw_only=True):
    """Describes a change to a document, which is one step of the history."""

    def apply(self, document: Document) -> int | None:
        """Makes the change, and returns an object's number if the page should select that."""
        raise NotImplementedError


class Stroke(Edit, kw_only=True):
    """Paints on an object's mask with the brush, or erases from it."""

    title = "stroke"
    object: Natural | None  # None makes a new object.
    category: Name  # the class of a new object
    points: Annotated[list[Point], Meta(min_length=1)]
    radius: Annotated[float, Meta(gt=0, le=limits.SIDE / 16)]
    erase: bool = False

    def apply(self, document: Document) -> int:
        """Draws the stroke, and returns the number of its object."""
        number = existing_or_new(document, self.object, self.category)
        earlier = document.row(number, self.frame)
        if self.erase and (earlier is None or not earlier["shape"] or not present(earlier)):
            raise MmvisError(
                f"There is no mask of {document.called(number)} here to erase from. Click on the "
                "object first."
            )
        if earlier is not None and not earlier["shape"] and present(earlier):
            self.ask(
                f"There is only a box of {document.called(number)} here, and your stroke would "
                "take its place as the whole mask. To outline it, cancel and use the Click tool.",
                "Replace the box",
            )
        origin = (
            MaskOrigin.ADOPTED
            if earlier is not None and model_labelled(earlier)
            else MaskOrigin.DRAWN
        )
        mask = (before := document.bitmap(earlier)).astype(np.uint8)
        # OpenCV counts from the middle of the first pixel, and the page from its corner.
        points = ((np.array(self.points) - 0.5) * 2**_FINENESS).round().astype(int).tolist()
        width = max(round(2 * self.radius - 1), 1)
        for start, end in pairwise([points[0], *points]):
            cv2.line(mask, start, end, (int(not self.erase),), width, cv2.LINE_8, _FINENESS)
        if not self.erase and not mask.any():
            raise MmvisError("That stroke lies outside the picture.")
        if ((after := mask > 0) != before).any():
            clicks = document.clicks(earlier).still_true_of(after)
            document.set_mask(number, self.frame, rle.from_bitmap(after), origin, clicks)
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
        document.object(self.object)
        document.set_rows(self.object, self.frames)


class Rename(Edit, kw_only=True):
    """Changes an object's name."""

    title = "change of name"
    object: Natural
    name: Name

    def apply(self, document: Document) -> None:
        """Saves the name, without spaces around it."""
        named = replace(document.object(self.object), name=self.name.strip())
        document.set_object(self.object, named)


class Classify(Edit, kw_only=True):
    """Changes the class of an object or, without `object`, of all objects of a video."""

    title = "change of class"
    object: Natural | None = None
    category: Name

    def apply(self, document: Document) -> None:
        """Saves each of the objects with the new class."""
        category = _class_name(self.category)
        for number in document.objects() if self.object is None else [self.object]:
            document.set_object(number, replace(document.object(number), category=category))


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

    def require_two(self, document: Document) -> tuple[ObjectInfo, ObjectInfo]:
        """Returns `object` and `other`, and refuses unless they are two objects that exist."""
        if self.object == self.other:
            raise MmvisError("That is the same object. Choose another.")
        return document.object(self.object), document.object(self.other)


class Swap(_PairEdit, kw_only=True):
    """Swaps the identities of two objects from this frame on."""

    title = "swap"

    def apply(self, document: Document) -> None:
        """Gives each object the other's rows."""
        one, other = self.require_two(document)
        if one.category != other.category:
            self.ask(
                f"Their classes differ. From this frame on, what was {one.category!r} becomes "
                f"{other.category!r}, and the reverse.",
                "Swap",
            )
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
        one, other = self.require_two(document)
        if one.category != other.category:
            self.ask(
                f"Their classes differ. What was {other.category!r} becomes {one.category!r}.",
                "Join",
            )
        rows = np.concatenate([document.rows(self.object), document.rows(self.other)])
        rows = rows[np.argsort(~present(rows), kind="stable")]
        kept, gone = sorted((self.object, self.other))
        document.set_rows(kept, ALL, rows[np.unique(rows["frame"], return_index=True)[1]])
        document.set_object(kept, replace(one, name=one.name or other.name))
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
        number = document.add_object(replace(document.object(self.object), name=""))
        document.set_rows(number, ALL, _confirmed(later))
        document.set_rows(self.object, self.onwards)
        return number


AnyEdit = (
    Stroke | Absent | Clear | Rename | Classify | Delete | Check | Swap | JoinObjects | SplitObject
)


def _confirmed(rows: Rows) -> Rows:
    """Clears the flag of a doubtful join on the first row, since the user has now decided it."""
    rows = rows.copy()
    first = rows["origin"][:1]
    first[first == MaskOrigin.JOINED] = MaskOrigin.TRACKED
    return rows


def _class_name(typed: str) -> str:
    if not typed.strip():
        raise MmvisError("A class needs a name, such as mouse.")
    return typed.strip()


def existing_or_new(document: Document, number: int | None, category: str) -> int:
    """Returns `number` if that object exists. For None, it adds an object of this class."""
    if number is None:
        return document.add_object(ObjectInfo(_class_name(category)))
    document.object(number)
    return number
