"""Turns a click or a box into masks. A click changes one part of a mask, and keeps the rest."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.editor.document import Clicks, Document, only
from mmvis.editor.edits import Name, Natural, PageRequest, existing_or_new
from mmvis.editor.rows import MaskOrigin, Row, present
from mmvis.formats.prompts import Box
from mmvis.masks import rle
from mmvis.measures.zones_file import Point
from mmvis.prompts.protocol import Bitmap, Hint
from mmvis.prompts.refining import (
    Segment,
    covers,
    inner_points,
    part_to_add,
    part_to_keep,
    part_to_remove,
)

_SAME_PLACE = 3  # pixels, within which a click means what another object's click meant


class Click(PageRequest, kw_only=True):
    """Asks for an object's mask from a click or a box."""

    title = "click"
    object: Natural | None  # None makes a new object.
    category: Name  # the class of a new object
    point: Point
    corner: Point | None = None  # If it is given, `point` is the opposite corner of a box.
    on: bool = True  # whether the point is on the object, or off it


class _Clicked(NamedTuple):
    mask: Bitmap
    clicks: Clicks


class Outlining:
    """Works out what a click does, which takes long and needs no lock, and then saves that."""

    def __init__(self, document: Document, click: Click) -> None:
        self.document, self.click = document, click
        with document.db.lock:
            self.objects, self.rows = document.objects(), self._rows()
            self.category = click.category.strip()
            if click.object is not None:
                self.category = document.object(click.object).category
        self.found: dict[int | None, _Clicked] = {}  # None stands for a new object.

    def work_out(self, segment: Segment) -> None:
        """Finds the object's new mask, and that of any object which it is parted from."""
        click = self.click
        row = None if click.object is None else self.rows.get(click.object)
        if click.corner:
            (x1, x2), (y1, y2) = np.sort([click.point, click.corner], 0).T.tolist()
            self._ask_before_replacing(row, (x1, y1, x2, y2))
            self._outline(segment, Hint((x1, y1, x2, y2)))
        elif row is None or not present(row):
            if not click.on:
                raise MmvisError("There is no mask here to take from. Click on the object first.")
            self._outline(segment, Hint(on=(click.point,)))
        elif not row["shape"]:  # The track has a box and no mask.
            points = ((click.point,), ()) if click.on else ((), (click.point,))
            self._outline(segment, Hint(tuple(row["box"].tolist()), *points))
        else:
            refine = self._added if click.on else self._removed
            earlier = _Clicked(self.document.bitmap(row), self.document.clicks(row))
            self.found[click.object] = refine(segment, earlier)

    def is_current(self) -> bool:
        """Tells whether the frame's masks are still those that the work began with."""
        now, then = (
            {k: x.tobytes() for k, x in rows.items()} for rows in (self._rows(), self.rows)
        )
        return now == then

    def save(self) -> tuple[int, list[int]]:
        """Saves the masks, and returns the object's number and those of the others that changed."""
        document, click = self.document, self.click
        number = existing_or_new(document, click.object, click.category)
        for key, (mask, clicks) in self.found.items():
            key = number if key is None else key
            if mask.any():
                boundaries, clicks = rle.from_bitmap(mask), clicks.still_true_of(mask)
                document.set_mask(key, click.frame, boundaries, MaskOrigin.CLICKED, clicks)
            else:  # No click says that an object is absent.
                document.set_rows(key, only(click.frame))
        return number, [key for key in self.found if key is not None and key != number]

    def _rows(self) -> dict[int, Row]:
        return {key: row for key, (row,) in self.document.tracks(only(self.click.frame)).items()}

    def _ask_before_replacing(self, row: Row | None, box: Box) -> None:
        """Asks if the box leaves out most of the object, and so may be round another animal."""
        if row is None or not present(row):
            return
        corners = np.reshape([row["box"], box], (2, 2, 2))
        shared = (corners[:, 1].min(0) - corners[:, 0].max(0)).clip(0).prod()
        if shared < np.diff(corners[0], axis=0).prod() / 2:
            self.click.ask(
                f"This box replaces the mask of {self.document.called(self.click.object)} in this "
                "frame. For a new object, cancel and press N first.",
                "Replace the mask",
            )

    def _outline(self, segment: Segment, hint: Hint) -> None:
        """Makes a mask anew, and makes it again without any other objects that it covers."""
        mask, meant = segment(hint), self._meant()
        if taken := self._taken_from_others(mask):
            hint = hint._replace(off=(*hint.off, *(x for some in taken.values() for x in some)))
            mask = segment(hint)
        if not mask.any():
            raise MmvisError("The model finds nothing there. Try a box, or the brush.")
        parts = (self.document.text_of(mask),) if hint.on else ()
        self.found[self.click.object] = _Clicked(mask, Clicks(hint.box, hint.on, hint.off, parts))
        for number, points in taken.items():
            theirs = self.document.bitmap(row := self.rows[number])
            # One mask may have covered two animals, and then the click tells which is the second.
            is_shared = self.objects[number].category == self.category and covers(theirs, meant)
            if is_shared and (rest := part_to_keep(segment, theirs, points, mask, meant)).any():
                self.found[number] = _Clicked(rest, self.document.clicks(row))

    def _added(self, segment: Segment, earlier: _Clicked) -> _Clicked:
        (mask, clicks), point = earlier, self.click.point
        part = part_to_add(segment, mask, point)
        taken = self._taken_from_others(part)
        if off := [x for points in taken.values() for x in points]:
            part = part_to_add(segment, mask, point, off)
        if not part.any() and not covers(mask, point):
            raise MmvisError("The model finds nothing there. Try the brush.")
        return _Clicked(mask | part, clicks.with_part(point, self.document.text_of(part)))

    def _removed(self, segment: Segment, earlier: _Clicked) -> _Clicked:
        """Takes a part away. On the dot of an earlier click, that is what the click added."""
        (mask, clicks), point = earlier, self.click.point
        if (text := clicks.parts_by_point().get(point)) is not None:
            return _Clicked(mask & ~self.document.bitmap_of(text), clicks.without(point))
        part = part_to_remove(segment, mask, point)
        if not part.any() and covers(mask, point):
            count, pieces = cv2.connectedComponents(mask.view(np.uint8))
            x, y = np.minimum(point, np.subtract(self.document.size(), 1)).astype(int)
            part = (pieces == pieces[y, x]) & (count > 2)
        if not part.any():
            raise MmvisError("The model finds no part to take away there. Try the eraser.")
        clicks = clicks.without(point)
        return _Clicked(
            mask & ~part, Clicks(clicks.box, clicks.on, (*clicks.off, point), clicks.parts)
        )

    def _meant(self) -> Point:
        x, y = np.mean([self.click.point, self.click.corner or self.click.point], 0).tolist()
        return x, y

    def _taken_from_others(self, mask: Bitmap) -> dict[int, tuple[Point, ...]]:
        """Finds the points of other objects that a mask covers, as it may where animals touch."""
        others = (number for number in self.rows if number != self.click.object)
        return {number: points for number in others if (points := self._points_of(number, mask))}

    def _points_of(self, number: int, mask: Bitmap) -> tuple[Point, ...]:
        """Returns an object's points within a mask.

        They are the user's clicks on it. If it has none and is of the same class, it is its
        centroid. A click on such an object asks for that very animal, unless it makes a new
        object: then the far end stays with the old one.
        """
        document, row, meant = self.document, self.rows[number], self._meant()
        points = document.clicks(row).on
        if not points and row["area"] and self.objects[number].category == self.category:
            centre, (x1, y1, x2, y2) = tuple(row["centre"].tolist()), row["box"]
            if covers(mask, centre) or (x1 <= meant[0] <= x2 and y1 <= meant[1] <= y2):
                theirs = document.bitmap(row)
                if not (self.click.on and covers(theirs, meant)):
                    points = (centre,) if covers(theirs, centre) else ()
                elif self.click.object is None:
                    points = inner_points(theirs, meant)[:1]
        return tuple(x for x in points if covers(mask, x) and math.dist(x, meant) > _SAME_PLACE)
