"""Reads, writes and measures run-length masks.

Inside mmvis a mask is its *run boundaries*: the ascending positions, counted down the columns, at
which the value flips. Their number is even, so `boundaries[0::2]` start the object's runs and
`boundaries[1::2]` end them. Overlaps, training targets and result files are all made from these,
without a bitmap.
"""

import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, TypedDict

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base import limits

Boundaries = NDArray[np.int64]

EMPTY: Boundaries = np.empty(0, np.int64)
NULL = msgspec.Raw(b"null")

_GROUP_LIMITS = 16 * 32 ** np.arange(7)  # magnitudes that need one more 5-bit group


class Rle(TypedDict):
    """Holds a mask in COCO's compressed form: its (height, width), and its runs as a string."""

    size: tuple[int, int]
    counts: str


class _StoredRle(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[Annotated[int, msgspec.Meta(ge=0, lt=2**40)]]


class _Text(msgspec.Struct):
    size: tuple[int, int]
    counts: str


_texts_decoder = msgspec.json.Decoder(list[_Text | None])
_Stored = _StoredRle | list[list[float]] | None
_decoder: msgspec.json.Decoder[_Stored] = msgspec.json.Decoder(_Stored, strict=False)


def parse(stored: bytes | msgspec.Raw, height: int, width: int) -> Boundaries:
    """Returns the boundaries of a JSON mask: list RLE, string RLE, polygons, or null for none.

    Raises ValueError if the mask is malformed or of another size.
    """
    return _boundaries(_read(stored, height, width), height, width)


def is_empty(stored: bytes | msgspec.Raw, height: int, width: int) -> bool:
    """Tells whether a JSON mask has no pixels. It checks all that `parse` does, but faster."""
    mask = _read(stored, height, width)
    runs = mask.counts if isinstance(mask, _StoredRle) else None
    if isinstance(runs, list) and len(runs) <= limits.RUNS and sum(runs) == height * width:
        return not any(runs[1::2])
    return not area(_boundaries(mask, height, width))


def texts_of(masks: Sequence[bytes | msgspec.Raw], height: int, width: int) -> list[str] | None:
    """Returns COCO's strings of JSON masks, without checking their runs.

    The result is None unless each mask is null, or is string RLE of the given size.
    """
    if max(map(len, masks)) > limits.MASK_BYTES:
        return None
    try:
        found = _texts_decoder.decode(b"[%b]" % b",".join(masks))
    except (msgspec.DecodeError, RecursionError):
        return None
    if any(mask and mask.size != (height, width) for mask in found):
        return None
    return [mask.counts if mask else _empty_text(height * width) for mask in found]


def flat_parts(stored: bytes | msgspec.Raw) -> int:
    """Counts the polygons of a well-formed JSON mask that have fewer than three points."""
    parts = _decoder.decode(stored) if memoryview(stored)[:1] == b"[" else None
    return sum(len(part) < 6 for part in parts) if isinstance(parts, list) else 0


def is_rectangle(stored: bytes | msgspec.Raw) -> bool:
    """Tells whether a JSON mask is one polygon: the four corners of an upright rectangle."""
    try:
        parts = _decoder.decode(stored) if memoryview(stored)[:1] == b"[" else None
    except msgspec.ValidationError:
        return False
    if not isinstance(parts, list) or [len(part) for part in parts] != [8]:
        return False
    return len(set(parts[0][0::2])) == len(set(parts[0][1::2])) == 2


@lru_cache
def _empty_text(pixels: int) -> str:
    return _compress(np.array([pixels]))


def _read(stored: bytes | msgspec.Raw, height: int, width: int) -> _Stored:
    if len(stored) > limits.MASK_BYTES:
        raise ValueError(f"the mask takes over {limits.MASK_BYTES >> 20} MiB")
    try:
        mask = _decoder.decode(stored)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"the mask is neither RLE nor a list of polygons ({error})") from None
    if isinstance(mask, _StoredRle) and mask.size != (height, width):
        raise ValueError(
            f"the mask is {mask.size[1]}x{mask.size[0]}, but the video is {width}x{height}"
        )
    return mask


def _boundaries(mask: _Stored, height: int, width: int) -> Boundaries:
    if isinstance(mask, _StoredRle):
        return from_counts(mask.counts, height, width)
    return from_polygons(mask, height, width) if mask else EMPTY


def from_counts(counts: str | list[int], height: int, width: int) -> Boundaries:
    """Returns the boundaries of a mask whose run lengths are a list or COCO's string."""
    if isinstance(counts, str):
        return from_texts([counts], height, width)[0]
    return _add_up(np.array(counts, np.int64), np.array([0, len(counts)]), height, width)[0]


def from_texts(
    texts: Sequence[str], height: int, width: int
) -> tuple[Boundaries, NDArray[np.int64]]:
    """Decodes several of COCO's strings at once, as if their frames lay end to end.

    Returns all the boundaries, and the offsets at which each mask's boundaries start and end.
    """
    return _add_up(*_decompress(texts), height, width)


def _add_up(
    runs: NDArray[np.int64], bounds: NDArray[np.int64], height: int, width: int
) -> tuple[Boundaries, NDArray[np.int64]]:
    """Turns the run lengths of several masks into boundaries, and checks that they fill frames."""
    counts, pixels = bounds[1:] - bounds[:-1], height * width
    if counts.max() > limits.RUNS:
        raise ValueError(f"the mask has over {limits.RUNS} runs")
    fits = len(runs) and runs.view(np.uint64).max() <= pixels  # A negative run reads as huge.
    ends, last = runs.cumsum(out=runs), bounds[1:] - 1
    if not fits or (ends[last] != pixels * np.arange(1, len(bounds))).any():
        raise ValueError(f"the mask's runs do not add up to {width}x{height} pixels")
    odd = counts % 2  # These end in background, so their last run ends without a flip.
    flips = np.ones(len(ends), np.bool_)
    flips[last] = odd == 0
    return ends[flips], np.concatenate(([0], (counts - odd).cumsum()))


def from_polygons(polygons: list[list[float]], height: int, width: int) -> Boundaries:
    """Returns the boundaries of the union of polygons, which are rasterised by COCO's rule.

    A polygon of fewer than three points has no area.
    """
    from pycocotools import mask as coco

    parts = [part for part in polygons if len(part) >= 6]
    if not parts:
        return EMPTY
    reach = 10 * max(height, width)
    if any(len(part) % 2 or not (np.abs(part) <= reach).all() for part in parts):
        raise ValueError("a polygon is not a list of x, y pairs near the frame")
    corners = (np.reshape(part + part[:2], (-1, 2)) for part in parts)
    # The rasteriser allocates by the outline's length.
    if sum(np.abs(np.diff(points, axis=0)).max(1).sum() for points in corners) > limits.RUNS:
        raise ValueError(f"a polygon's outline is over {limits.RUNS} pixels long")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        merged = coco.merge(coco.frPyObjects(parts, height, width))
    return from_counts(merged["counts"].decode(), height, width)


def from_bitmap(bitmap: NDArray[np.bool_]) -> Boundaries:
    """Returns the boundaries of a boolean image [height, width]."""
    if not len(filled := np.flatnonzero(bitmap.any(0))):
        return EMPTY
    left, right, height = int(filled[0]), int(filled[-1]) + 1, len(bitmap)
    line = np.zeros((right - left) * height + 2, np.bool_)  # It begins and ends in background.
    line[1:-1].reshape(-1, height)[:] = bitmap[:, left:right].T
    return (line[1:] != line[:-1]).nonzero()[0] + left * height


def from_ids(ids: NDArray[np.integer]) -> dict[int, Boundaries]:
    """Returns the boundaries of each object in an image of ids, where 0 is the background."""
    flat = ids.ravel("F")
    bounds = np.concatenate(([0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [len(flat)]))
    runs, values = np.column_stack([bounds[:-1], bounds[1:]]), flat[bounds[:-1]]
    return {int(value): runs[values == value].ravel() for value in np.unique(values) if value}


def to_bitmap(boundaries: Boundaries, height: int, width: int) -> NDArray[np.bool_]:
    """Returns a mask as a boolean image [height, width]."""
    bounds = np.empty(len(boundaries) + 2, np.int64)
    bounds[0], bounds[1:-1], bounds[-1] = 0, boundaries, height * width
    values = np.zeros(len(boundaries) + 1, np.bool_)
    values[1::2] = True
    return values.repeat(bounds[1:] - bounds[:-1]).reshape(width, height).T


def to_counts(boundaries: Boundaries, height: int, width: int) -> NDArray[np.int64]:
    """Returns a mask's run lengths as COCO lists them, starting with a run of background."""
    bounds = np.concatenate(([0], boundaries, [height * width]))
    runs = bounds[1:] - bounds[:-1]
    return runs if runs[-1] else runs[:-1]


def encode(boundaries: Boundaries, height: int, width: int) -> Rle:
    """Returns a mask in COCO's compressed form."""
    return {"size": (height, width), "counts": _compress(to_counts(boundaries, height, width))}


def decode(mask: Rle) -> Boundaries:
    """Returns the boundaries of a mask in COCO's compressed form."""
    return from_counts(mask["counts"], *mask["size"])


def area(boundaries: Boundaries) -> int:
    """Counts the pixels of a mask."""
    return int(boundaries[1::2].sum() - boundaries[0::2].sum())


def bounding_box(boundaries: Boundaries, height: int) -> tuple[int, int, int, int]:
    """Returns a mask's box as (x, y, w, h), which is all zero for an empty mask."""
    starts, ends = boundaries[0::2], boundaries[1::2]
    filled = ends > starts
    if not filled.any():
        return 0, 0, 0, 0
    left, top = np.divmod(starts[filled], height)
    right, bottom = np.divmod(ends[filled] - 1, height)
    y1, y2 = (0, height - 1) if (right > left).any() else (int(top.min()), int(bottom.max()))
    return int(left[0]), y1, int(right[-1] - left[0]) + 1, y2 - y1 + 1


def _compress(runs: NDArray[np.int64]) -> str:
    """Returns COCO's string for run lengths.

    From the fourth on, each run is stored less the one two before it, in groups of 5 bits.
    """
    values = runs.copy()
    values[3:] -= runs[1:-2]
    lengths = np.searchsorted(_GROUP_LIMITS, values ^ (values >> 63), side="right") + 1
    ends = lengths.cumsum()
    place = np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)
    groups = (np.repeat(values, lengths) >> 5 * place) & 31 | 32  # 32: another group follows
    groups[ends - 1] -= 32
    return (groups + 48).astype(np.uint8).tobytes().decode()


def _decompress(texts: Sequence[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the run lengths of all the strings, and the offsets of each string's runs."""
    groups = np.frombuffer("".join(texts).encode(), np.uint8) - 48  # Lower letters wrap around.
    bounds = np.array([0, *map(len, texts)]).cumsum()
    if not all(texts) or groups.max() > 63 or groups[bounds[1:] - 1].max() > 31:
        raise ValueError("the mask's counts are not a COCO run-length string")
    finals = (groups < 32).nonzero()[0]  # Each value ends in its highest group.
    values = ((groups.take(finals).view(np.int8) ^ 16) - 16).astype(np.int64)  # 16 is the sign
    bounds, lower, longest = finals.searchsorted(bounds), finals - 1, len(_GROUP_LIMITS)
    unfinished = (groups.take(lower) > 31).nonzero()[0]
    lower = lower[unfinished]
    while len(unfinished):  # Ever fewer values have one more group.
        if not (longest := longest - 1):
            raise ValueError("the mask's counts hold a run longer than any frame")
        values[unfinished] = values[unfinished] << 5 | groups[lower] & 31
        more = (groups[lower - 1] > 31).nonzero()[0]
        unfinished, lower = unfinished[more], lower[more] - 1

    # Every other value adds up, starting afresh at each mask's first three.
    fresh = bounds[:-1, None] + (0, 1, 2)
    fresh = fresh[fresh < bounds[1:, None]]
    for parity in range(min(2, len(values))):
        # A copy, because NumPy sums a contiguous array several times as fast.
        lane, starts = values[parity::2].copy(), fresh[fresh % 2 == parity] // 2
        lane[starts[1:]] -= np.add.reduceat(lane, starts)[:-1]
        values[parity::2] = lane.cumsum(out=lane)
    return values, bounds
