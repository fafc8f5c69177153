"""The original's per-frame pickle of tracks. docs/commands.md describes it."""

import pickle
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from mmvis.base.errors import MmvisError, counted
from mmvis.base.files import atomic_write
from mmvis.labels.annotations import Annotations
from mmvis.masks import rle
from mmvis.tracking.results import TrackedVideo
from mmvis.tracking.tracks import Sighting

_LAST_PIXEL = np.array([0, 0, 1, 1])  # Its boxes end there.


def write_pickle(path: Path, tracked: Sequence[TrackedVideo], classes: int) -> None:
    """A pair for each frame: boxes and labels by track, and masks by track."""

    def pair(sightings: list[Sighting]) -> tuple[object, object]:
        boxes = {
            s.track: {
                "bbox": np.append(s.box - _LAST_PIXEL, s.score).astype("f4"),
                "label": s.label,
            }
            for s in sightings
        }
        masks = {
            s.track: {"size": list(s.mask["size"]), "counts": s.mask["counts"].encode()}
            for s in sightings
        }
        return boxes, masks or [[] for _ in range(classes)]

    with atomic_write(path) as file:
        pickle.dump([pair(frame) for video in tracked for frame in video.frames], file, protocol=4)


def read_pickle(path: Path, annotations: Annotations) -> list[TrackedVideo]:
    def sighting(track: int, box: Any, mask: Any, size: tuple[int, int]) -> Sighting:
        if tuple(mask["size"]) != size or not 0 <= box["label"] < len(annotations.categories):
            raise ValueError("its masks or labels are not those of the annotation file")
        stored: rle.Rle = {"size": size, "counts": mask["counts"].decode()}
        rle.decode(stored)
        corners = tuple((box["bbox"][:4] + _LAST_PIXEL).tolist())
        return Sighting(int(track), int(box["label"]), float(box["bbox"][4]), corners, stored)

    try:
        with path.open("rb") as file:
            pairs = _PlainUnpickler(file).load()
        expected = sum(len(video.file_names) for video in annotations.videos)
        if len(pairs) != expected:
            raise ValueError(f"it has {counted(len(pairs), 'frame')}, not {expected}")
        remaining, tracked = iter(pairs), []
        for video in annotations.videos:
            size = (video.height, video.width)
            frames = [
                [sighting(track, box, masks[track], size) for track, box in boxes.items()]
                for boxes, masks in islice(remaining, len(video.file_names))
            ]
            tracked.append(TrackedVideo(video, frames))
    except Exception as error:  # A pickle can hold anything.
        raise MmvisError(
            f"Cannot use {path} as results for {annotations.path}: "
            f"{getattr(error, 'strerror', None) or error}. Run again without --load_result."
        ) from None
    return tracked


class _PlainUnpickler(pickle.Unpickler):
    """Opens pickles of containers and NumPy values, and refuses any that would run other code."""

    ALLOWED = frozenset(
        {
            "_codecs.encode",
            "collections.OrderedDict",
            "numpy._core.multiarray._reconstruct",
            "numpy._core.multiarray.scalar",
            "numpy._core.numeric._frombuffer",
            "numpy.dtype",
            "numpy.ndarray",
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # as NumPy 1 wrote it
        if f"{module}.{name}" not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module, name)
