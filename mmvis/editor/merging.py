"""Applies a change to a stored item that has changed otherwise too, as version control does.

An item is split into its parts: the frames of a chunk, the fields of an object, or the named
shapes of a layout. Two changes conflict only where they set the same part differently.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import msgspec

from mmvis.editor.document import ARENA, CHECKED, OBJECT, ROWS, SHAPE_GROUPS, ObjectInfo
from mmvis.editor.rows import ROW
from mmvis.measures.zones_file import Layout

Parts = dict[Any, Any]


class Conflict(Exception):
    """Reports that two changes cannot both be made."""


def merged(
    kind: str, start: bytes | None, end: bytes | None, now: bytes | None, strict: bool = True
) -> bytes | None:
    """Returns the value `now`, changed as `start` was to become `end`. None is a missing item.

    A part that both have changed is a conflict or, unless `strict`, stays as it is now.
    """
    if now == start:
        return end
    split, join = _FORMS[kind]
    starts, ends, parts = (split(value) if value else {} for value in (start, end, now))
    for key in starts | ends:
        if parts.get(key) == starts.get(key):
            parts[key] = ends.get(key)
        elif strict and ends.get(key) not in (starts.get(key), parts.get(key)):
            raise Conflict
    parts = {key: part for key, part in parts.items() if part is not None}
    try:
        return join(parts) if parts else None
    except msgspec.ValidationError:
        raise Conflict from None


def _split_records(size: int, value: bytes) -> Parts:
    """Splits records of one size, each of which begins with its frame."""
    records = (value[at : at + size] for at in range(0, len(value), size))
    return {int.from_bytes(record[:4], "little"): record for record in records}


def _join_records(parts: Parts) -> bytes:
    return b"".join(parts[frame] for frame in sorted(parts))


def _join_fields(kind: type, fields: Parts) -> bytes:
    return msgspec.json.encode(msgspec.convert(fields, kind))


def _split_layout(value: bytes) -> Parts:
    parts: dict[Hashable, Any] = msgspec.json.decode(value)
    for group in SHAPE_GROUPS:
        parts |= {(group, shape.get("name")): shape for shape in parts.pop(group, [])}
    return parts


def _join_layout(parts: Parts) -> bytes:
    fields = {key: part for key, part in parts.items() if isinstance(key, str)}
    for key in [key for key in parts if key not in fields]:
        fields.setdefault(key[0], []).append(parts[key])
    return _join_fields(Layout, fields)


_FORMS: dict[str, tuple[Callable[[bytes], Parts], Callable[[Parts], bytes]]] = {
    ROWS: (partial(_split_records, ROW.itemsize), _join_records),
    CHECKED: (partial(_split_records, 4), _join_records),
    OBJECT: (msgspec.json.decode, partial(_join_fields, ObjectInfo)),
    ARENA: (_split_layout, _join_layout),
}
