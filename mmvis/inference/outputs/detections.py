"""detections.jsonl: all that the second pass needs of the first, with a line for each frame."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from mmvis.base.errors import VideoFault
from mmvis.base.files import Lines
from mmvis.inference.outputs.base import Sink, one_by_one
from mmvis.inference.tracked import TrackedFrame
from mmvis.tracking.looks import WIDTH, describe
from mmvis.tracking.pieces import Seen

_FIRST_LINE, _LAST_LINE = '{"version":1}\n', "null\n"


class KeptFrame(msgspec.Struct):
    frame: int
    time: float | None
    full: bool
    tracks: list[int]  # the online tracker's
    labels: list[int]
    scores: list[float]
    boxes: list[tuple[float, ...]]
    masks: list[str]  # COCO's counts
    described: bytes  # by `describe`, as little-endian float32

    def seen(self) -> Seen:
        described = np.frombuffer(self.described, "<f4").reshape(-1, WIDTH)
        return Seen(self.tracks, self.labels, self.scores, described)


@contextmanager
def detections(path: Path, classes: Sequence[str]) -> Iterator[Sink]:
    def sink(frame: TrackedFrame) -> Callable[[], None]:
        objects = frame.objects
        kept = KeptFrame(
            frame.index,
            frame.time,
            frame.full,
            tracks=[found.track for found in objects],
            labels=[classes.index(found.name) for found in objects],
            scores=[found.score for found in objects],
            boxes=[found.box for found in objects],
            masks=[found.rle["counts"] for found in objects],
            described=describe(frame.image, [x.rle for x in objects]).astype("<f4").tobytes(),
        )
        return partial(lines.add, msgspec.json.encode(kept).decode() + "\n")

    with closing(Lines(path)) as lines:
        lines.add(_FIRST_LINE)
        yield one_by_one(sink)
        lines.add(_LAST_LINE)


def read_detections(path: Path) -> Iterator[KeptFrame]:
    decoder = msgspec.json.Decoder(KeptFrame | None)
    try:
        with path.open("rb") as file:
            if file.readline().strip() != _FIRST_LINE.strip().encode():
                raise ValueError("it is not of format version 1")
            while frame := decoder.decode(file.readline()):
                yield frame
    except (OSError, ValueError) as error:
        raise VideoFault(f"Cannot read {path}: {error}. Leave out --detections.") from None
