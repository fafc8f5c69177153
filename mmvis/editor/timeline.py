"""Computes what the page's timeline shows, and caches it by stretch until an edit touches that."""

from bisect import bisect
from collections import defaultdict
from itertools import chain, filterfalse
from typing import NamedTuple

import numpy as np

from mmvis import __version__
from mmvis.base.groups import Flags
from mmvis.editor.database import EditDatabase, ItemKey
from mmvis.editor.document import CHECKED, CHUNK, ROWS, Document
from mmvis.editor.flags import CONTEXT, KINDS, find_flags
from mmvis.editor.rows import ROW, as_bytes, by_hand, present

_STRETCH = 16 * CHUNK  # frames
_AT_ONCE = 8  # stretches in a transaction, which waits for the disk and holds up other requests
_CROWD = 48  # objects. All pairs of them are compared, so a stretch with more is worked in parts.


class Span(NamedTuple):
    """Describes a run of frames in which an object is in one state, or has one kind of flag."""

    object: int
    kind: str
    start: int
    stop: int


def spans_of(document: Document, length: int) -> list[Span]:
    """Returns a video's spans in order of their starts. Those of checked frames have no object.

    A flag is settled, and so left out, once any of its frames is checked.
    """
    merged = defaultdict[tuple[int, str], list[list[int]]](list)
    stretches, parts = range(-(-length // _STRETCH)), list[list[Span]]()
    for first in stretches[::_AT_ONCE]:
        with document.db.transaction():
            parts += (_cached_spans(document, length, x) for x in stretches[first:][:_AT_ONCE])
    for number, kind, start, stop in chain.from_iterable(parts):
        if (runs := merged[number, kind]) and runs[-1][1] == start:
            runs[-1][1] = stop
        else:
            runs.append([start, stop])
    whole = [Span(*key, *run) for key, runs in merged.items() for run in runs]
    checked = merged[-1, "checked"]

    def is_settled(span: Span) -> bool:
        at = bisect(checked, span.start, key=lambda run: run[1])
        return span.kind in KINDS and at < len(checked) and checked[at][0] < span.stop

    return sorted(filterfalse(is_settled, whole), key=lambda span: span.start)


def forget_spans(db: EditDatabase, changed: ItemKey) -> None:
    """Drops the cached spans that may depend on an item which has changed."""
    if changed.kind in (ROWS, CHECKED):
        ends = changed.chunk * CHUNK - CONTEXT, (changed.chunk + 1) * CHUNK + CONTEXT
        for stretch in {frame // _STRETCH for frame in ends}:
            db.set_note(f"stretch {changed.video} {stretch}", None)


def _cached_spans(document: Document, length: int, stretch: int) -> list[Span]:
    """Returns a stretch's spans. Another release may flag otherwise, so its cache is not used."""
    name, db = f"stretch {document.video} {stretch}", document.db
    release, spans = db.note(name) or (None, [])
    if release != __version__:
        spans = _compute_spans(document, length, range(length)[stretch * _STRETCH :][:_STRETCH])
        db.set_note(name, (__version__, spans))
    return spans


def _compute_spans(document: Document, length: int, inner: range) -> list[Span]:
    frames = range(max(inner.start - CONTEXT, 0), min(inner.stop + CONTEXT, length))
    if len(tracks := document.tracks(frames)) > _CROWD and len(inner) > CHUNK:
        parts = inner[: len(inner) // 2], inner[len(inner) // 2 :]
        return [span for part in parts for span in _compute_spans(document, length, part)]
    checked = np.isin(np.arange(frames.start, frames.stop), document.checked(inner))
    rows = np.zeros((len(tracks), len(frames)), ROW)
    known = np.zeros(rows.shape, bool)
    for index, found in enumerate(tracks.values()):
        positions = found["frame"] - frames.start
        as_bytes(rows)[index, positions], known[index, positions] = as_bytes(found), True
    seen, hand = present(rows), by_hand(rows)
    marks = {"hand": seen & hand, "model": seen & ~hand, "absent": known & ~seen}
    marks |= find_flags(rows, known)
    kept = np.s_[:, inner.start - frames.start : inner.stop - frames.start]
    spans = _spans([-1], "checked", checked[None][kept], inner.start)
    for kind, found in marks.items():
        spans += _spans(list(tracks), kind, found[kept], inner.start)
    return spans


def _spans(numbers: list[int], kind: str, marks: Flags, first: int) -> list[Span]:
    changes = np.diff(marks, prepend=False, append=False)
    owners, flips = np.divmod(np.flatnonzero(changes), changes.shape[1])  # quicker than nonzero
    runs = zip(owners[::2].tolist(), (flips + first).reshape(-1, 2).tolist(), strict=True)
    return [Span(numbers[owner], kind, *run) for owner, run in runs]
