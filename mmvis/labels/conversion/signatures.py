"""Tells a label file's format by its content."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from mmvis.base.errors import listing
from mmvis.base.files import read_head, read_json
from mmvis.formats import cells, labelme, mot, mots, png, points, poses, sav, yolo
from mmvis.formats.clips import Clip, Options, Source
from mmvis.formats.coco.reading import read_coco
from mmvis.formats.cvat.reading import read_cvat
from mmvis.formats.youtube_vis.clips import read_youtube_vis
from mmvis.video.footage import IMAGE_SUFFIXES

log = logging.getLogger(__name__)

Reader = Callable[[Source, Options], list[Clip]]
FolderReader = Callable[[Source, Sequence[Path], Options], list[Clip]]
_Fields = dict[str, msgspec.Raw]

COMPANIONS = (
    png.META, mots.CLASS_LIST, mots.SEQUENCE_INFO, *yolo.CLASS_LISTS, yolo.SETTINGS,
    *cells.LINEAGES, "Thumbs.db", "desktop.ini",
)  # fmt: skip


def reader_of(file: Path) -> Reader | None:
    """Returns the reader of a file that labels whole videos, or None."""
    if poses.is_a_pose_file(file):
        return poses.read_poses
    if file.suffix.lower() not in (".xml", ".json", ".txt"):
        return None
    head = read_head(file)
    if head.startswith("<"):
        return read_cvat if "<annotations" in head else None
    if _is_a_json_object(file, head):
        keys = read_json(file, _Fields).keys()
        if keys >= {"annotations", "images"}:
            return read_coco
        if "masklet" in keys:
            return sav.read_sav
        return read_youtube_vis if keys >= {"annotations", "videos"} else None
    return None


def _is_a_json_object(file: Path, head: str) -> bool:
    """Tells whether a file is a JSON object, or a faulty one that starts with a comment."""
    meant = re.search('"(images|annotations|shapes|masklet)"', head) and not head.startswith("[")
    return head.startswith("{") or (file.suffix.lower() == ".json" and bool(meant))


def per_image_files(files: list[Path]) -> dict[FolderReader, list[Path]]:
    """Returns a folder's files that each label one image, by their reader.

    Beside YOLO's files, empty and faulty text files count too.
    """
    heads = {file: read_head(file) for file in files if file.suffix.lower() in (".json", ".txt")}
    described = [
        file
        for file, head in heads.items()
        if _is_a_json_object(file, head) and re.search('"(shapes|imageData|imagePath)"', head)
        if "imagePath" in read_json(file, _Fields)
    ]
    texts = [file for file in heads if file.suffix.lower() == ".txt"]
    lined = {file for file in texts if yolo.has_a_record(heads[file])}
    if lined:
        images = {file.stem for file in files if file.suffix.lower() in IMAGE_SUFFIXES}
        lined |= {file for file in texts if not heads[file] or file.stem in images or not images}
    texts = [file for file in texts if file in lined and file.name not in COMPANIONS]
    found = {labelme.read_labelme: described, yolo.read_yolo: texts}
    return {reader: labels for reader, labels in found.items() if labels}


def without_automatic_twins(files: list[Path]) -> list[Path]:
    """Returns the files less SA-V's automatic labels of manually labelled videos."""
    names = {file.name for file in files}
    manual = {
        name.replace("_manual.json", "_auto.json") for name in names if "_manual.json" in name
    }
    if twins := sorted(names & manual):
        log.warning("Leaving out %s, since manual labels lie beside.", listing(twins))
    return [file for file in files if file.name not in manual]


def prompt_reader_of(file: Path) -> Reader | None:
    """Returns the reader of a table of points or boxes, or None."""
    if file.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return None
    if any(map(points.is_a_header, (head := read_head(file)).splitlines())):
        return points.read_points
    return mot.read_mot if file.suffix.lower() == ".txt" and mot.has_a_track(head) else None
