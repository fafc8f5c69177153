"""Run-length masks.

Inside mmvis a mask is its *edges*: the ascending positions, counted down the columns, at which the
value flips. Their number is even, so `edges[0::2]` start the object's runs and `edges[1::2]` end
them. Overlaps, training targets and result files are all made from edges, without a bitmap.
"""

import warnings
from typing import Annotated, TypedDict

import msgspec
import numpy as np
from numpy.typing import NDArray

Edges = NDArray[np.int64]

_GROUP_LIMITS = 16 * 32 ** np.arange(7)  # magnitudes that need one more 5-bit group


class Rle(TypedDict):
    """COCO's compressed form, as results hold it."""

    size: tuple[int, int]
    counts: str


class _StoredRle(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[Annotated[int, msgspec.Meta(ge=0, lt=2**40)]]


_Stored = _StoredRle | list[list[float]] | None
_decoder: msgspec.json.Decoder[_Stored] = msgspec.json.Decoder(_Stored, strict=False)


def parse(stored: bytes | msgspec.Raw, height: int, width: int) -> Edges:
    """The edges of a JSON mask: list RLE, string RLE, polygons, or null for an empty one.

    Raises ValueError if the mask is malformed or of another size.
    """
    return _edges(_read(stored, height, width), height, width)


def is_empty(stored: bytes | msgspec.Raw, height: int, width: int) -> bool:
    """This checks all that `parse` does, and is faster for a list of runs."""
    mask = _read(stored, height, width)
    runs = mask.counts if isinstance(mask, _StoredRle) else None
    if isinstance(runs, list) and sum(runs) == height * width:
        return not any(runs[1::2])
    return not area(_edges(mask, height, width))


def _read(stored: bytes | msgspec.Raw, height: int, width: int) -> _Stored:
    try:
        mask = _decoder.decode(stored)
    except msgspec.DecodeError as error:
        raise ValueError(f"the mask is neither RLE nor a list of polygons ({error})") from None
    if isinstance(mask, _StoredRle) and mask.size != (height, width):
        raise ValueError(
            f"the mask is {mask.size[1]}x{mask.size[0]}, but the video is {width}x{height}"
        )
    return mask


def _edges(mask: _Stored, height: int, width: int) -> Edges:
    if isinstance(mask, _StoredRle):
        return from_counts(mask.counts, height, width)
    return from_polygons(mask, height, width) if mask else np.empty(0, np.int64)


def from_counts(counts: str | list[int], height: int, width: int) -> Edges:
    runs = _decompress(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    ends = runs.cumsum()
    if not len(runs) or runs.min() < 0 or ends[-1] != height * width:
        raise ValueError(f"the mask's runs do not add up to {width}x{height} pixels")
    return ends[: len(ends) // 2 * 2]


def from_polygons(polygons: list[list[float]], height: int, width: int) -> Edges:
    """The union of the polygons by COCO's rule. Parts of under three points have no area."""
    from pycocotools import mask as coco

    parts = [part for part in polygons if len(part) >= 6]
    if not parts:
        return np.empty(0, np.int64)
    reach = 10 * max(height, width)  # The rasteriser allocates by the outline's length.
    if any(len(part) % 2 or not (np.abs(part) <= reach).all() for part in parts):
        raise ValueError("a polygon is not a list of x, y pairs near the frame")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        merged = coco.merge(coco.frPyObjects(parts, height, width))
    return from_counts(merged["counts"].decode(), height, width)


def from_bitmap(bitmap: NDArray[np.bool_]) -> Edges:
    return np.flatnonzero(np.diff(bitmap.ravel("F"), prepend=False, append=False))


def to_bitmap(edges: Edges, height: int, width: int) -> NDArray[np.bool_]:
    runs = np.diff(edges, prepend=0, append=height * width)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def to_counts(edges: Edges, height: int, width: int) -> NDArray[np.int64]:
    bounds = np.concatenate(([0], edges, [height * width]))
    runs = bounds[1:] - bounds[:-1]
    return runs if runs[-1] else runs[:-1]


def encode(edges: Edges, height: int, width: int) -> Rle:
    return {"size": (height, width), "counts": _compress(to_counts(edges, height, width))}


def decode(mask: Rle) -> Edges:
    return from_counts(mask["counts"], *mask["size"])


def area(edges: Edges) -> int:
    return int(edges[1::2].sum() - edges[0::2].sum())


def bounding_box(edges: Edges, height: int) -> tuple[int, int, int, int]:
    """(x, y, w, h), all zero for an empty mask."""
    starts, ends = edges[0::2], edges[1::2]
    filled = ends > starts
    if not filled.any():
        return 0, 0, 0, 0
    left, top = np.divmod(starts[filled], height)
    right, bottom = np.divmod(ends[filled] - 1, height)
    y1, y2 = (0, height - 1) if (right > left).any() else (int(top.min()), int(bottom.max()))
    return int(left[0]), y1, int(right[-1] - left[0]) + 1, y2 - y1 + 1


def intersection(a: Edges, b: Edges) -> int:
    """The number of pixels in both masks."""
    if not len(a) or not len(b):
        return 0
    # How many of a's pixels lie before each of b's edges; b's runs are differences of these.
    covered = np.concatenate(([0], (a[1::2] - a[0::2]).cumsum()))
    passed = np.searchsorted(a, b, side="right")
    before = covered[passed // 2] + passed % 2 * (b - a[passed - 1])
    return area(before)


def _compress(runs: NDArray[np.int64]) -> str:
    """COCO's string: from the fourth on, each run less the one two back, in 5-bit groups."""
    values = runs.copy()
    values[3:] -= runs[1:-2]
    lengths = np.searchsorted(_GROUP_LIMITS, values ^ (values >> 63), side="right") + 1
    ends = lengths.cumsum()
    place = np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)
    groups = (np.repeat(values, lengths) >> 5 * place) & 31 | 32  # 32: another group follows
    groups[ends - 1] -= 32
    return (groups + 48).astype(np.uint8).tobytes().decode()


def _decompress(text: str) -> NDArray[np.int64]:
    groups = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    if not len(groups) or groups.min() < 0 or groups.max() > 63 or groups[-1] & 32:
        raise ValueError("the mask's counts are not a COCO run-length string")
    last = np.flatnonzero(groups < 32)
    first = np.concatenate(([0], last[:-1] + 1))
    lengths = last - first + 1
    if lengths.max() > len(_GROUP_LIMITS):
        raise ValueError("the mask's counts hold a run longer than any frame")
    place = np.arange(len(groups)) - np.repeat(first, lengths)
    runs = np.add.reduceat((groups & 31) << 5 * place, first)
    runs -= (groups[last] >> 4) << 5 * lengths  # the sign bit
    runs[1::2] = runs[1::2].cumsum()
    runs[2::2] = runs[2::2].cumsum()
    return runs
