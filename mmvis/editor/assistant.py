"""Turns the user's clicks into masks with the model, and encodes frames before they are clicked."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.editor.document import Clicks, Document, only
from mmvis.editor.edits import Category, Natural, PageRequest
from mmvis.editor.model_thread import ModelThread, error_message
from mmvis.editor.project import Project
from mmvis.editor.rows import Row, by_hand, present
from mmvis.formats.prompts import Box
from mmvis.measures.zones_file import Point
from mmvis.prompts.protocol import Bitmap, Hint, Promptable

_PREPARED_FRAMES = 4


class Click(PageRequest, kw_only=True):
    """Asks for an object's mask from a click or a box."""

    object: Natural | None  # None makes a new object.
    category: Category  # the class of a new object
    point: Point
    corner: Point | None = None  # If it is given, `point` is the opposite corner of a box.
    on: bool = True  # whether the point is on the object, or off it


class Assistant:
    """Holds the model, the thread that it runs in, and the last few encoded frames."""

    def __init__(self, project: Project, load: Callable[[], Promptable[Any]]) -> None:
        self.project, self.thread = project, ModelThread()
        self._load, self._loading = load, Future[Promptable[Any]]()
        self._prepared = OrderedDict[tuple[int, int], object]()

    def start_loading(self) -> None:
        """Starts to load the model. That slows all else for seconds, so serve the page first."""
        self.thread.submit(self.model)

    def model(self) -> Promptable[Any]:
        """Returns the model, and loads it at the first call, which the model's thread must make."""
        if not self._loading.done():
            try:
                self._loading.set_result(self._load())
            except Exception as error:
                self._loading.set_exception(MmvisError(error_message(error)))
        return self._loading.result()

    def status(self) -> dict[str, object]:
        """Tells the page whether the model is loading, failed or ready, and for which frames."""
        if not self._loading.done():
            return {"state": "loading"}
        if error := self._loading.exception():
            return {"state": "failed", "error": str(error)}
        return {"state": "ready", "slow": self.model().slow, "prepared": list(self._prepared)}

    def prepare(self, video: int, frame: int) -> None:
        """Encodes a frame when the model is idle, so that a click on it is answered quickly."""
        self.thread.when_idle(lambda: self._encoded(video, frame))

    def answer(self, click: Click) -> tuple[Bitmap, Clicks]:
        """Waits for the model, and returns the new mask with all the clicks that it rests on."""
        document = self.project.document(click.video)
        hint = _hint(document, click)

        def segment(hint: Hint) -> Bitmap:
            return self.model().segment(self._encoded(click.video, click.frame), [hint])[0].mask

        mask = self.thread.submit(partial(segment, hint)).result()
        if taken := _taken_from_others(document, click, hint, mask):
            hint = hint._replace(off=(*hint.off, *taken))
            mask = self.thread.submit(partial(segment, hint)).result()
        return mask, Clicks(hint.box, hint.on, hint.off)

    def _encoded(self, video: int, frame: int) -> object:
        if (key := (video, frame)) not in self._prepared:
            self._prepared[key] = self.model().encode(self.project.frames(video)[frame])
            if len(self._prepared) > _PREPARED_FRAMES:
                self._prepared.popitem(last=False)
        self._prepared.move_to_end(key)
        return self._prepared[key]


def _hint(document: Document, click: Click) -> Hint:
    """Builds the model's prompt from the click and the object's earlier clicks and mask.

    A box starts anew, and so does a click that is far from a mask which a model made alone.
    """
    if click.corner:
        (x1, x2), (y1, y2) = np.sort([click.point, click.corner], 0).T.tolist()
        return Hint((x1, y1, x2, y2))
    row = None if click.object is None else document.row(click.object, click.frame)
    added, earlier = (click.point,), document.clicks(row)
    if row is None or not present(row):
        if not click.on:
            raise MmvisError("There is no mask here to take away from. Click on the object first.")
        return Hint(on=added)
    box: Box = tuple(row["box"].tolist())
    if click.on and not by_hand(row) and not _is_near(click.point, box):
        return Hint(on=added)
    on, off = (earlier.on + added, earlier.off) if click.on else (earlier.on, earlier.off + added)
    mask = document.bitmap(row) if row["area"] and row["shape"] else None
    return Hint(earlier.box if row["shape"] else box, on, off, mask)


def _taken_from_others(document: Document, click: Click, hint: Hint, mask: Bitmap) -> list[Point]:
    """Finds the points of other objects that the mask covers, as it may where animals touch.

    An object's points are the user's clicks on it or, if it has none and is of the same class, its
    centroid.
    """

    def holds(bitmap: Bitmap, point: Point) -> bool:
        x, y = np.clip(point, 0, np.subtract(document.size(), 1)).astype(int)
        return bool(bitmap[y, x])

    def points_of(number: int, row: Row) -> Sequence[Point]:
        if (clicks := document.clicks(row).on) or objects[number].category != category:
            return clicks
        centre: Point = tuple(row["centre"].tolist())
        is_swallowed = row["area"] and holds(mask, centre)
        return [centre] if is_swallowed and holds(document.bitmap(row), centre) else []

    objects = document.objects()
    category = click.category if click.object is None else document.object(click.object).category
    meant = np.mean([click.point, click.corner or click.point], 0).tolist()
    taken = list[Point]()
    for number, (row,) in document.tracks(only(click.frame)).items():
        swallowed = [x for x in points_of(number, row) if holds(mask, x) and x not in hint.off]
        if number == click.object or not swallowed:
            continue
        if not (click.on and holds(document.bitmap(row), meant)):  # A click on it asks for it.
            taken += swallowed
    return taken


def _is_near(point: Point, box: Box) -> bool:
    (x, y), (x1, y1, x2, y2) = point, box
    margin = max(x2 - x1, y2 - y1) / 4
    return x1 - margin <= x <= x2 + margin and y1 - margin <= y <= y2 + margin
