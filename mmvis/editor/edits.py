"""The changes that a user can make without the model. The page sends them as JSON."""

from itertools import pairwise
from typing import Annotated, ClassVar

import cv2
import msgspec
import numpy as np
from msgspec import Meta

from mmvis.base import limits
from mmvis.base.errors import MmvisError
from mmvis.editor.document import ALL, Document, Object, only
from mmvis.editor.rows import Origin, Rows, model_labelled, present
from mmvis.masks import rle
from mmvis.measures.zones_file import Places, Point

Whole = Annotated[int, Meta(ge=0, le=10**12)]
Name = Annotated[str, Meta(max_length=200)]
Category = Annotated[str, Meta(max_length=200, pattern=r"\S")]

_FINENESS = 4  # bits of a stroke's coordinates after the point


class Request(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, tag=str.lower):
    revision: int  # that the page shows
    video: Whole
    frame: Whole
    last: Whole | None = None  # of a range from `frame`

    @property
    def frames(self) -> range:
        first, last = sorted((self.frame, self.frame if self.last is None else self.last))
        return range(first, last + 1)

    @property
    def onwards(self) -> range:
        return range(self.frame, ALL.stop)


class Edit(Request, kw_only=True):
    title: ClassVar[str]  # as in "Undo the …"

    def apply(self, document: Document) -> int | None:
        """Returns the object that the page should select, if it should select another."""
        raise NotImplementedError


class Stroke(Edit, kw_only=True):
    title = "stroke"
    object: Whole | None  # None makes a new one,
    category: Category  # of this class.
    points: Annotated[list[Point], Meta(min_length=1)]
    radius: Annotated[float, Meta(gt=0, le=limits.SIDE / 16)]
    erase: bool = False

    def apply(self, document: Document) -> int:
        number = existing_or_new(document, self.object, self.category)
        earlier = document.row(number, self.frame)
        origin = Origin.ADOPTED if earlier is not None and model_labelled(earlier) else Origin.DRAWN
        mask = document.bitmap(earlier).astype(np.uint8)
        # OpenCV counts from the middle of the first pixel, and the page from its corner.
        points = ((np.array(self.points) - 0.5) * 2**_FINENESS).round().astype(int).tolist()
        width = max(round(2 * self.radius - 1), 1)
        for start, end in pairwise([points[0], *points]):
            cv2.line(mask, start, end, (int(not self.erase),), width, cv2.LINE_8, _FINENESS)
        document.set_mask(number, self.frame, rle.from_bitmap(mask > 0), origin)
        return number


class Absent(Edit, kw_only=True):
    """The object is hidden or away in these frames. Carrying leaves it so."""

    title = "absence"
    object: Whole

    def apply(self, document: Document) -> None:
        document.object(self.object)
        document.set_mask(self.object, self.frame, rle.EMPTY, Origin.DRAWN)
        rows = np.repeat(document.rows(self.object, only(self.frame)), len(self.frames))
        rows["frame"] = self.frames
        document.set_rows(self.object, self.frames, rows)


class Clear(Edit, kw_only=True):
    """Forget the object in these frames, so that it can be clicked or carried anew."""

    title = "clearing"
    object: Whole

    def apply(self, document: Document) -> None:
        document.set_rows(self.object, self.frames)


class Describe(Edit, kw_only=True):
    title = "change of name or class"
    object: Whole
    name: Name
    category: Category

    def apply(self, document: Document) -> None:
        crowd = document.object(self.object).crowd
        document.set_object(self.object, Object(self.category.strip(), self.name.strip(), crowd))


class Classify(Edit, kw_only=True):
    """All objects."""

    title = "change of classes"
    category: Category

    def apply(self, document: Document) -> None:
        for number, one in document.objects().items():
            document.set_object(number, Object(self.category.strip(), one.name, one.crowd))


class Delete(Edit, kw_only=True):
    title = "deletion"
    object: Whole

    def apply(self, document: Document) -> None:
        document.set_rows(self.object, ALL)
        document.set_object(self.object, None)


class Check(Edit, kw_only=True):
    title = "check mark"
    checked: bool

    def apply(self, document: Document) -> None:
        document.set_checked(self.frames, self.checked)


class _OfTwo(Edit, kw_only=True):
    object: Whole
    other: Whole

    def require_two(self, document: Document) -> None:
        document.object(self.object), document.object(self.other)
        if self.object == self.other:
            raise MmvisError("That is the same object. Choose another.")


class Swap(_OfTwo, kw_only=True):
    """From this frame on."""

    title = "swap"

    def apply(self, document: Document) -> None:
        self.require_two(document)
        own, others = (document.rows(number, self.onwards) for number in (self.object, self.other))
        document.set_rows(self.object, self.onwards, _decided(others))
        document.set_rows(self.other, self.onwards, _decided(own))


class Join(_OfTwo, kw_only=True):
    """The lower number stays. In a frame that has both, the selected object's mask does."""

    title = "join"

    def apply(self, document: Document) -> int:
        self.require_two(document)
        rows = np.concatenate([document.rows(self.object), document.rows(self.other)])
        rows = rows[np.argsort(~present(rows), kind="stable")]
        kept, gone = sorted((self.object, self.other))
        document.set_rows(kept, ALL, rows[np.unique(rows["frame"], return_index=True)[1]])
        document.set_rows(gone, ALL)
        document.set_object(gone, None)
        return kept


class Split(Edit, kw_only=True):
    """From this frame on, it is a new object."""

    title = "split"
    object: Whole

    def apply(self, document: Document) -> int:
        earlier, later = (document.rows(self.object, x) for x in (range(self.frame), self.onwards))
        if not (present(earlier).any() and present(later).any()):
            raise MmvisError("To split an object, go to a frame between its first and its last.")
        number = document.add_object(msgspec.structs.replace(document.object(self.object), name=""))
        document.set_rows(number, ALL, _decided(later))
        document.set_rows(self.object, self.onwards)
        return number


class Place(Edit, kw_only=True):
    """All of the video's zones and lines, and its scale."""

    title = "change of zones"
    places: Places
    everywhere: bool = False  # for all videos of this size

    def apply(self, document: Document) -> None:
        document.set_places(msgspec.structs.replace(self.places, size=document.size()))


AnyEdit = (
    Stroke | Absent | Clear | Describe | Classify | Delete | Check | Swap | Join | Split | Place
)


def _decided(rows: Rows) -> Rows:
    """The user has said which track these rows continue, so that join is no longer in doubt."""
    rows = rows.copy()
    first = rows["origin"][:1]
    first[first == Origin.JOINED] = Origin.TRACKED
    return rows


def existing_or_new(document: Document, number: int | None, category: str) -> int:
    if number is None:
        return document.add_object(Object(category.strip()))
    document.object(number)
    return number
