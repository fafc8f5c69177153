"""Holds the tracks of one video, as a table with a row for each object in each frame."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError
from mmvis.base.groups import Floats, Ints, batches, rows_by
from mmvis.masks import rle
from mmvis.masks.volumes import Volume
from mmvis.structures.detections import FrameDetections
from mmvis.structures.track_classes import label_and_score
from mmvis.structures.video_info import VideoInfo

if TYPE_CHECKING:
    import pandas

MaskReader = Callable[[Ints], list[str]]  # from row numbers to the masks' run-length strings

BOX = ("x1", "y1", "x2", "y2")
CENTROID = ("centroid_x", "centroid_y")
SHAPE = (*CENTROID, "area", "orientation")
COLUMNS = ("frame", "time", "track", "class", "score", *BOX, *SHAPE)  # as users see them
DTYPES = {
    "frame": np.int64, "time": np.float64, "track": np.int64, "label": np.int32,
    **dict.fromkeys(("score", *BOX), np.float32), **dict.fromkeys(CENTROID, np.float64),
    "area": np.int32, "orientation": np.float32,
}  # fmt: skip

_FRAMES_AT_ONCE = 64  # whose masks are read together
_LETTERS_AT_ONCE = 2**18  # of masks that are measured together, so that they stay in the cache


@dataclass(frozen=True, eq=False, repr=False)
class VideoTracks:
    """Holds the tracks of one video. `mmvis.load_tracks` gives one for each video of a folder.

    Attributes:
        info: what the footage is, with its `title`, `size` (width, height), `rate`, `classes`,
            `status` and `warnings`.
        frames: the numbers of all frames that were tracked, those without objects too. It is None
            if they are not known.
        times: the seconds of those frames. NaN stands for an unknown time.
        columns: the table as arrays, ordered by frame. `label` is each detection's own class.
        read_masks: gives the masks of some rows. It is None if the masks are not known.
    """

    info: VideoInfo
    frames: Ints | None
    times: Floats | None
    columns: Mapping[str, NDArray[Any]]
    read_masks: MaskReader | None = None

    @classmethod
    def from_detections(
        cls,
        info: VideoInfo,
        numbers: Sequence[int],
        times: Sequence[float | None],
        frames: Sequence[FrameDetections],
        call: Callable[..., Any] = lambda function, *arguments: function(*arguments),
    ) -> Self:
        """Builds the table of some linked frames, which have these numbers and times.

        `call(function, *arguments)` runs the measuring of the masks, perhaps in another process.
        """
        lengths, seconds = [len(frame.scores) for frame in frames], np.array(times, np.float64)
        masks = [mask for frame in frames for mask in frame.masks]
        texts = [mask["counts"] for mask in masks]
        values = {"frame": np.repeat(numbers, lengths), "time": seconds.repeat(lengths)}
        if masks:
            for name in ("track", "label", "score"):
                values[name] = np.concatenate([getattr(frame, f"{name}s") for frame in frames])
            values |= zip(BOX, np.concatenate([frame.boxes for frame in frames]).T, strict=True)
            values |= zip(SHAPE, call(measure_masks, texts, masks[0]["size"]).T, strict=True)
            values |= {name: values[name].round(2) for name in CENTROID}  # as tracks.csv has them
        columns = {name: np.asarray(values.get(name, ()), kind) for name, kind in DTYPES.items()}
        return cls(info, np.array(numbers, np.int64), seconds, columns, mask_list(texts))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Joins stretches of one video that follow each other, and whose masks are in memory."""
        names = parts[0].columns
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in names}
        frames, times = (
            np.concatenate([getattr(x, k) for x in parts]) for k in ("frames", "times")
        )
        texts = [text for part in parts for text in part.mask_texts(np.arange(len(part)))]
        return cls(parts[0].info, frames, times, columns, mask_list(texts))

    def __len__(self) -> int:
        return len(self.columns["frame"])

    def __repr__(self) -> str:
        return f"<VideoTracks of {self.info.title}: {len(self.rows_by_track)} tracks>"

    @property
    def frame_count(self) -> int:
        """Returns how many frames were tracked, or 0 if that is not known."""
        return 0 if self.frames is None else len(self.frames)

    @cached_property
    def table(self) -> "pandas.DataFrame":
        """Returns a DataFrame with the columns of tracks.csv, less `video`. Blanks are NaN.

        If pixels are not square, the column `pixel_aspect` says so.
        """
        import pandas

        classes = np.array(self.info.classes, object)[self.track_labels()]
        table = pandas.DataFrame({x: classes if x == "class" else self.columns[x] for x in COLUMNS})
        aspect = self.info.pixel_aspect
        return table if aspect in (None, 1) else table.assign(pixel_aspect=aspect)

    def masks(self, frame: int) -> dict[int, NDArray[np.bool_]]:
        """Returns the masks [height, width] in the frame of that number, by track."""
        rows = np.arange(*self.columns["frame"].searchsorted([frame, frame + 1]))
        return {
            track: rle.to_bitmap(rle.decode(mask), *mask["size"])
            for track, mask in zip(
                self.columns["track"][rows].tolist(), self.rles(rows), strict=True
            )
        }

    def mask_texts(self, rows: Ints) -> list[str]:
        """Returns the run-length strings of these rows' masks."""
        self.require_masks()
        return self.read_masks(rows) if self.read_masks else []

    def require_masks(self) -> None:
        """Refuses if the rows have no masks, as those from an early release may not."""
        if len(self) and self.read_masks is None:
            raise MmvisError(
                f"The masks of {self.info.title} were not kept. Track it again, with --restart."
            )

    def rles(self, rows: Ints) -> list[rle.Rle]:
        """Returns these rows' masks in COCO's form."""
        width, height = self.info.size or (0, 0)
        size = height, width  # A tuple for each mask would keep the garbage collector busy.
        return [{"size": size, "counts": text} for text in self.mask_texts(rows)]

    def select(self, rows: Ints) -> Self:
        """Returns the same video with only these rows, which must keep the frames in order."""
        read = self.read_masks
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, read_masks=read and (lambda some: read(rows[some])))

    @cached_property
    def rows_by_track(self) -> dict[int, Ints]:
        """Returns each track's row numbers in the order of time, by ascending track."""
        return rows_by(self.columns["track"])

    @cached_property
    def labels_and_scores(self) -> dict[int, tuple[int, float]]:
        """Returns each track's label and score."""
        labels, scores = self.columns["label"], np.nan_to_num(self.columns["score"])
        return {k: label_and_score(labels[x], scores[x]) for k, x in self.rows_by_track.items()}

    def class_of(self, track: int) -> str:
        """Returns the name of a track's class."""
        return self.info.classes[self.labels_and_scores[track][0]]

    def track_labels(self) -> NDArray[np.int32]:
        """Returns for each row the label of its track."""
        labels = np.empty(len(self), np.int32)
        for track, rows in self.rows_by_track.items():
            labels[rows] = self.labels_and_scores[track][0]
        return labels

    def detections(self, numbers: Ints) -> Iterator[FrameDetections]:
        """Yields the objects of these frames, which ascend. Each has the label of its track."""
        columns, labels = self.columns, self.track_labels().astype(np.int64)
        for first in range(0, len(numbers), _FRAMES_AT_ONCE):
            some = numbers[first : first + _FRAMES_AT_ONCE]
            starts, stops = (columns["frame"].searchsorted(some, x) for x in ("left", "right"))
            rows = np.concatenate(list(map(np.arange, starts, stops)))
            masks = self.rles(rows) if self.read_masks else []
            boxes = np.column_stack([columns[name][rows] for name in BOX])
            for start, stop in pairwise([0, *(stops - starts).cumsum().tolist()]):
                own, none = rows[start:stop], boxes[start:stop, :0]
                found = boxes[start:stop], columns["score"][own], labels[own], none, none
                yield FrameDetections(*found, masks[start:stop], tracks=columns["track"][own])


def measure_masks(texts: Sequence[str], size: tuple[int, int]) -> Floats:
    """Returns [masks, 4], the columns of SHAPE. An empty mask has NaN for all but its area."""
    measured = np.empty((len(texts), len(SHAPE)))
    for part in batches(np.array([*map(len, texts)]), _LETTERS_AT_ONCE):
        volume = Volume.decode(texts[part], *size)
        shapes = np.where(volume.areas[:, None] > 0, volume.centroids_and_orientations(), np.nan)
        measured[part] = np.insert(shapes, SHAPE.index("area"), volume.areas, 1)
    return measured


def mask_list(texts: Sequence[str]) -> MaskReader:
    """Makes a reader of masks that are in memory."""
    return partial(_pick, texts)


def _pick(texts: Sequence[str], rows: Ints) -> list[str]:
    return [texts[row] for row in rows.tolist()]
