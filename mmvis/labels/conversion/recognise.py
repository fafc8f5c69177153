"""Finds the label files under a path, and reads each by its content."""

import logging
import shutil
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import read_head, require_bounded
from mmvis.base.paths import LABELS, RECORD, RESULTS, TABLE, VIDEO_LIST
from mmvis.formats import mots
from mmvis.formats.clips import Clip, Options, Source
from mmvis.formats.unsupported import refuse_known_files
from mmvis.labels.conversion.mask_trees import mask_folders, read_masks
from mmvis.labels.conversion.signatures import (
    COMPANIONS,
    FolderReader,
    per_image_files,
    prompt_reader_of,
    reader_of,
    without_automatic_twins,
)
from mmvis.labels.layouts import frames_of
from mmvis.video.footage import walk

log = logging.getLogger(__name__)

_FORMATS = (
    "id-valued PNGs or TIFFs, CVAT for video 1.1, COCO, labelme, YOLO, SA-V, MOTS, MOTChallenge, "
    "YouTube-VIS, SLEAP, DeepLabCut, TrackMate's spots, or a CSV with the columns frame, track, x "
    "and y"
)


@dataclass
class Reading:
    """Gathers the clips of all sources, and the files that are read later or not at all."""

    groups: list[list[Clip]] = field(default_factory=list)  # by label file, or by tree of PNGs
    mots_texts: list[Source] = field(default_factory=list)  # These are read last, and together.
    # So are a folder's files that each label one image.
    per_image: dict[tuple[FolderReader, Source], dict[Path, None]] = field(default_factory=dict)
    unread: list[Source] = field(default_factory=list)

    @property
    def count(self) -> int:
        """Returns how many sources of labels have been found so far."""
        return len(self.groups) + len(self.mots_texts) + sum(map(len, self.per_image.values()))


def read_sources(paths: Sequence[Path], options: Options, scratch: Path) -> Reading:
    """Reads all the labels at or under these paths. Zips are unpacked in `scratch`."""
    for path in paths:
        if not path.exists():
            raise MmvisError(f"There is no file or folder {path}.")
    reading = Reading()
    for path in paths:
        count, unread = reading.count, len(reading.unread)
        _read(Source(path), reading, options, scratch)
        if reading.count == count:
            inside = [file for file in reading.unread[unread:] if file.path != path]
            seen = f" It has {listing(inside, 3)}." if inside else ""
            raise MmvisError(f"{path} holds no labels that mmvis knows.{seen} Give {_FORMATS}.")
    reading.groups += ([clip] for clip in mots.read_mots_texts(reading.mots_texts, options))
    by_format = defaultdict[FolderReader, list[Clip]](list)
    for (reader, folder), files in reading.per_image.items():
        by_format[reader] += reader(folder, [*files], options)
    reading.groups += by_format.values()
    return reading


def _read(root: Source, reading: Reading, options: Options, scratch: Path) -> None:
    folder = root.path.parent if root.path.name == RESULTS else root.path
    if (folder / RECORD).is_file() or (
        (folder / VIDEO_LIST).is_file() and (folder / TABLE).is_file()
    ):
        from mmvis.formats.model_labels import read_tracks_as_labels  # Arrow is slow to import.

        reading.groups.append(read_tracks_as_labels(replace(root, path=folder), options))
        return
    folders = _folders(root.path) if root.path.is_dir() else {root.path.parent: [root.path]}
    count, unread = reading.count, []
    others = []
    for folder, files in folders.items():
        taken = set[Path]()
        for format_, labels in per_image_files(files).items():
            key = format_, replace(root, path=folder)
            reading.per_image.setdefault(key, {}).update(dict.fromkeys(labels))
            taken.update(labels)
        others += [file for file in without_automatic_twins(files) if file not in taken]
    for file in others:
        source = replace(root, path=file)
        if file.suffix.lower() == ".zip" and not root.archive:
            _read_zip(file, reading, options, scratch)
        elif reader := reader_of(file) or (options.segmenter and prompt_reader_of(file)):
            reading.groups.append(reader(source, options))
        elif file.suffix.lower() == ".txt" and mots.has_a_record(read_head(file)):
            reading.mots_texts.append(source)
        elif file.name not in COMPANIONS and file.suffix not in (".yaml", ".yml"):
            unread.append(file)
    # Beside label files, PNGs are frames.
    may_hold_masks = root.path.is_dir() and reading.count == count
    if reading.count == count:
        refuse_known_files(replace(root, path=file) for file in unread)
    if may_hold_masks and (masks := mask_folders(root.path, folders, options)):
        read = {file for files in masks.values() for file in files}
        unread = [file for file in unread if file not in read]
        reading.groups.append(read_masks(root, masks, options))
    # Beside masks, a table is more likely a measurement of them, unless --segment asks for it.
    for file in [*unread] if reading.count == count else []:
        if reader := prompt_reader_of(file):
            reading.groups.append(reader(replace(root, path=file), options))
            unread.remove(file)
    reading.unread += (replace(root, path=file) for file in unread)


def _folders(root: Path) -> dict[Path, list[Path]]:
    """Returns each folder's files, less those of earlier conversions, which would come twice."""
    if _is_converted(root):
        return {root: [root / LABELS]}  # and not its splits too
    folders = dict(walk(root))
    for done in [*filter(_is_converted, folders)]:
        log.warning("Leaving out %s, which is converted already. To add it, name it too.", done)
        folders = {path: files for path, files in folders.items() if not path.is_relative_to(done)}
    return folders


def _is_converted(folder: Path) -> bool:
    return (folder / LABELS).is_file() and frames_of(folder).is_dir()


def _read_zip(file: Path, reading: Reading, options: Options, scratch: Path) -> None:
    folder = Path(tempfile.mkdtemp(dir=scratch), file.name)
    try:
        with zipfile.ZipFile(file) as archive:
            sizes = [member.file_size for member in archive.infolist()]
            free = shutil.disk_usage(scratch).free
            if sum(sizes) > free:
                raise OSError(
                    f"it would take {sum(sizes) >> 20} MiB, more than the output's disk has free"
                )
            require_bounded(file, max(sizes, default=0))
            archive.extractall(folder)  # This keeps every member inside the folder.
    except (OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise MmvisError(f"Cannot unpack {file}: {error}. Give its unpacked content.") from None
    try:
        _read(Source(folder, file, folder), reading, options, scratch)
    except MmvisError as error:
        raise MmvisError(str(error).replace(str(folder), str(file))) from None
