"""The files of a test run: results, the submission zip, the original's pickle, and pictures."""

import pickle
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mmvis import rle
from mmvis.data.annotations import Annotations, video_key
from mmvis.data.dataset import Dataset
from mmvis.data.frames import BadFrames, read_frame
from mmvis.drawing.overlay import Image, Mark, draw, save_image, stack, strip
from mmvis.errors import MmvisError
from mmvis.evaluation.results import Results
from mmvis.files import PlainUnpickler, atomic_write, read_head, write_bytes
from mmvis.inference.tracks import Sighting, TrackedVideo

_LEAST_SCORE_SHOWN = 0.1
_SHEET_VIDEOS, _SHEET_FRAMES = 6, 8
# The pickle's boxes end at their last pixel, as the original's.
_LAST_PIXEL = np.array([0, 0, 1, 1])


def require_replaceable(path: Path) -> None:
    """Refuse a results file's name if it, or its zip's, belongs to something else."""
    submission, taken = path.with_suffix(".zip"), []
    if path.is_file() and read_head(path)[:1] not in ("[", ""):
        taken.append(path)
    if submission.is_file():
        try:
            with zipfile.ZipFile(submission) as archive:
                taken += [] if archive.namelist() == ["results.json"] else [submission]
        except zipfile.BadZipFile:
            taken.append(submission)
    if taken:
        raise MmvisError(
            f"{taken[0]} does not hold results, and would be lost. Choose another --out."
        )


def write_results(path: Path, results: Results) -> None:
    write_bytes(path, msgspec.json.encode(results.records))


def write_submission(path: Path) -> Path:
    """Put a results file into the zip that a scoring server takes, beside it."""
    submission = path.with_suffix(".zip")
    with (
        atomic_write(submission) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.write(path, "results.json")
    return submission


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
        corners = (box["bbox"][:4] + _LAST_PIXEL).tolist()
        return Sighting(int(track), int(box["label"]), float(box["bbox"][4]), corners, stored)

    try:
        with path.open("rb") as file:
            pairs = PlainUnpickler(file).load()
        expected = sum(len(video.file_names) for video in annotations.videos)
        if len(pairs) != expected:
            raise ValueError(f"it has {len(pairs)} frames, not {expected}")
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


def from_results(results: Results) -> list[TrackedVideo]:
    """A results file as sightings, for drawing. Each has its track's score and class."""
    annotations = results.annotations
    labels = {category: label for label, category in enumerate(annotations.categories)}
    tracked = {
        video_key(video.id): TrackedVideo(video, [[] for _ in video.file_names])
        for video in annotations.videos
    }
    for track, result in enumerate(results.records):
        video, frames = tracked[video_key(result.video_id)]
        for sightings, stored in zip(frames, results.masks(track, video), strict=True):
            if len(edges := video.edges(stored)) and result.category_id in labels:
                x, y, w, h = rle.bounding_box(edges, video.height)
                mask = rle.encode(edges, video.height, video.width)
                label = labels[result.category_id]
                sightings.append(Sighting(track, label, result.score, (x, y, x + w, y + h), mask))
    return list(tracked.values())


def write_pictures(folder: Path, tracked: Sequence[TrackedVideo], dataset: Dataset) -> None:
    """<video position>/<frame position>.png for each frame with an object, and tracks.jpg."""
    names = list(dataset.annotations.categories.values())
    bad_frames = BadFrames(limit=sum(len(video.frames) for video in tracked))
    rows: list[Image] = []
    for position, (video, frames) in enumerate(tracked):
        on_sheet = np.linspace(0, len(frames) - 1, _SHEET_FRAMES).round()
        row = []
        for index, (name, sightings) in enumerate(zip(video.file_names, frames, strict=True)):
            path, frame = folder / str(position) / f"{index}.png", None
            path.unlink(missing_ok=True)  # an earlier test's
            with bad_frames.skipping(dataset.image_root / name):
                frame = read_frame(dataset.image_root / name, (video.width, video.height))
            if frame is None:
                continue
            marks = [
                Mark(
                    s.track,
                    f"{names[s.label]} {s.track}",
                    s.box,
                    rle.decode(s.mask),
                )
                for s in sightings
                if s.score > _LEAST_SCORE_SHOWN
            ]
            picture = draw(frame, marks)
            if sightings:
                save_image(path, picture)
            if len(rows) < _SHEET_VIDEOS and index in on_sheet:
                row.append(picture)
        if row:
            rows.append(strip(row, video.name))
    if rows:
        save_image(folder / "tracks.jpg", stack(rows))
