"""Reads and writes the original's per-frame pickle of tracks. `mmvis test --help` describes it."""

import io
import pickle
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmvis.base.errors import counted
from mmvis.base.files import atomic_write
from mmvis.masks import rle
from mmvis.structures.detections import FrameDetections

_LAST_PIXEL = np.array([0, 0, 1, 1])  # Its boxes end there.
_PLAIN_VALUES = {
    "_codecs.encode",
    "collections.OrderedDict",
    "collections.deque",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.numeric._frombuffer",
    "numpy.dtype",
    "numpy.ndarray",
}


def write_pickle(path: Path, frames: Iterable[FrameDetections], classes: int) -> None:
    """Writes a pair for each frame: boxes and labels by track, and masks by track, from 0."""

    def pair(frame: FrameDetections) -> tuple[object, object]:
        tracks = [track - 1 for track in frame.track_ids()]
        rows = np.column_stack([frame.boxes - _LAST_PIXEL, frame.scores]).astype("f4")
        boxes = [{"bbox": x, "label": k} for x, k in zip(rows, frame.labels.tolist(), strict=True)]
        masks = [{"size": list(x["size"]), "counts": x["counts"].encode()} for x in frame.masks]
        by_track = [dict(zip(tracks, values, strict=True)) for values in (boxes, masks)]
        return by_track[0], by_track[1] or [[] for _ in range(classes)]

    with atomic_write(path) as file:
        pickle.dump(list(map(pair, frames)), file, protocol=4)


def read_pickle(
    path: Path, sizes: Sequence[tuple[int, int]], classes: int
) -> list[FrameDetections]:
    """Reads frames of these heights and widths. A faulty file may raise any exception."""

    def frame(boxes: dict[int, Any], masks: Any, size: tuple[int, int]) -> FrameDetections:
        labels = np.array([box["label"] for box in boxes.values()], np.int64)
        if any(tuple(masks[x]["size"]) != size for x in boxes) or (labels // classes).any():
            raise ValueError("its masks or labels are not those of the annotation file")
        stored = [rle.Rle(size=size, counts=masks[track]["counts"].decode()) for track in boxes]
        for mask in stored:
            rle.decode(mask)
        rows = np.array([box["bbox"] for box in boxes.values()], np.float32).reshape(-1, 5)
        found = (
            (rows[:, :4] + _LAST_PIXEL).astype("f4"),
            rows[:, 4],
            labels,
            rows[:, :0],
            rows[:, :0],
        )
        return FrameDetections(*found, stored, tracks=np.array([*boxes], np.int64) + 1)

    pairs = load_plain_pickle(path.read_bytes())
    if len(pairs) != len(sizes):
        raise ValueError(f"it has {counted(len(pairs), 'frame')}, not {len(sizes)}")
    return [frame(boxes, masks, size) for (boxes, masks), size in zip(pairs, sizes, strict=True)]


def load_plain_pickle(content: bytes, modules: Collection[str] = ()) -> Any:
    """Unpickles containers, NumPy values and the classes of `modules`, and nothing else."""

    class PlainUnpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            module = module.replace("numpy.core.", "numpy._core.")  # as NumPy 1 wrote it
            if f"{module}.{name}" in _PLAIN_VALUES:
                return super().find_class(module, name)
            found = super().find_class(module, name) if module in modules else None
            if isinstance(found, type) and found.__module__ == module:
                return found
            raise pickle.UnpicklingError(f"it would run {module}.{name}")

    return PlainUnpickler(io.BytesIO(content)).load()
