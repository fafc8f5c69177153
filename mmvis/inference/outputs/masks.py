"""Id-valued PNGs and MOTS text. In both, a pixel belongs to the best-scoring mask that has it."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmvis.base.errors import VideoFault
from mmvis.base.files import Lines, write_bytes
from mmvis.base.names import as_text, frame_numbers
from mmvis.formats.png import PALETTE
from mmvis.inference.outputs.base import Sink, one_by_one
from mmvis.inference.tracked import TrackedFrame
from mmvis.masks import rle
from mmvis.video.footage import Footage, FrameFolder
from mmvis.video.frames import VOID


@contextmanager
def id_pngs(folder: Path, footage: Footage) -> Iterator[Sink]:
    """With the tracks' classes in meta.json, as YouTube-VOS has them."""
    objects: dict[int, dict[str, str]] = {}

    def sink(frame: TrackedFrame) -> Callable[[], None]:
        ids, content = _id_map(frame), io.BytesIO()
        if (highest := ids.max()) >= 2**16:
            raise VideoFault(f"{footage.path} has more tracks than a PNG has ids. Save it as mots.")
        image = Image.fromarray(ids.astype(np.uint8 if highest < VOID else np.uint16))
        if highest < VOID:
            image.putpalette(PALETTE)
        image.save(content, "png", compress_level=3)
        objects.update({found.track: {"category": as_text(found.name)} for found in frame.objects})
        path = folder / f"{footage.frame_name(frame.index)}.png"
        return partial(write_bytes, path, content.getvalue())

    try:
        yield one_by_one(sink)
    finally:
        meta = {"videos": {folder.name: {"objects": dict(sorted(objects.items()))}}}
        write_bytes(folder / "meta.json", msgspec.json.encode(meta))


@contextmanager
def mots_text(path: Path, footage: Footage, classes: Sequence[str]) -> Iterator[Sink]:
    """Classes count from 1 down the lines of labels.txt. Frames keep their files' numbers."""

    def sink(frame: TrackedFrame) -> Callable[[], None]:
        ids, rows = _id_map(frame), []
        masks, (height, width) = rle.from_ids(ids), ids.shape
        for found in frame.objects:
            if found.track in masks:
                text = rle.encode(masks[found.track], height, width)["counts"]
                label = classes.index(found.name) + 1
                number = numbers[frame.index] if numbers else frame.index
                rows.append(f"{number} {found.track} {label} {height} {width} {text}\n")
        return partial(lines.add, "".join(rows))

    labels = "".join(" ".join(name.split()) + "\n" for name in classes)
    write_bytes(path.with_name("labels.txt"), as_text(labels).encode())
    files = footage.files if isinstance(footage, FrameFolder) else []
    numbers = frame_numbers([file.stem for file in files])
    if numbers and numbers != sorted(numbers):  # They tell the files apart, but do not count them.
        numbers = None
    with closing(Lines(path)) as lines:
        yield one_by_one(sink)


def _id_map(frame: TrackedFrame) -> NDArray[np.int32]:
    ids = np.zeros(frame.image.shape[:2], np.int32, order="F")
    for found in sorted(frame.objects, key=lambda found: found.score):
        ids[found.mask] = found.track
    return ids
