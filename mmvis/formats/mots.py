"""Reads MOTS as lines of text or as 16-bit PNGs, and writes it as text.

A line is `frame id class height width rle`. Regions to ignore become a crowd of each class.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from mmvis.base import limits
from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import atomic_write, read_text, write_bytes
from mmvis.base.logs import progress
from mmvis.base.names import as_text
from mmvis.formats.clips import UNSTATED, Clip, Options, Source, TrackMask, blaming, whole_number
from mmvis.formats.cvat.projects import warn_of_joined_tasks
from mmvis.formats.id_maps import CROWD, Flattener
from mmvis.formats.names import video_name
from mmvis.formats.png import read_id_maps, stems
from mmvis.masks import rle
from mmvis.video.frames import Size

log = logging.getLogger(__name__)

_IDS = 1000  # of each class, in the challenge's files
_IGNORE_CLASS = 10
IGNORE = _IGNORE_CLASS * _IDS  # the id of regions that were not labelled
PNG_FOLDER = "instances"
CLASS_LIST, SEQUENCE_INFO = "labels.txt", "seqinfo.ini"
_KITTI_CLASSES = ("car", "pedestrian")
_COLUMNS = ("the frame", "the id", "the class", "the height", "the width")


def has_a_record(text: str) -> bool:
    """Tells whether any line of the text is one of MOTS."""
    return any(re.fullmatch(r"\s*(-?[\d.]+\s+){5}[0-o]+\s*", line) for line in text.splitlines())


def is_challenge_truth(source: Source) -> bool:
    """Tells whether a file is gt/gt.txt, as the challenges name a sequence's labels."""
    return source.path.absolute().parts[-2:] == ("gt", "gt.txt")


def read_mots_texts(sources: Sequence[Source], options: Options) -> list[Clip]:
    """Reads each text file as a clip.

    The files are read together, since a class 0 in one shows how the others count too.
    """
    clips = [_read_text(source) for source in sources]
    from_zero = [clip.source for clip in clips if 0 in _class_numbers(clip)]
    if from_zero and len(options.classes) != 1:
        log.warning("%s has a class 0, so all MOTS text counts classes from 0.", from_zero[0])
    for clip in clips:
        name_classes(clip, clip.source.path.parent, options, 0 if from_zero else 1)
    return clips


def read_mots_pngs(source: Source, files: Sequence[Path], options: Options) -> Clip:
    """Reads a folder of PNGs as a clip. A value is 1000 times the class, plus a number."""
    clip = Clip(video_name(source.path), source, UNSTATED, stems(files))
    for file, size, masks, _ in read_id_maps(files):
        clip.size = size
        for value, mask in masks.items():
            if value == IGNORE:
                clip.ignore(file.stem, mask)
            else:
                clip.add(value, str(value // _IDS), file.stem, mask, value)
    name_classes(clip, source.path, options, 1)
    if files[0].stem.startswith("frame_") and (source.path / CLASS_LIST).is_file():  # as CVAT's
        warn_of_joined_tasks(clip)
    return clip


def _read_text(source: Source) -> Clip:
    """Reads a text file as a clip whose classes are still numbers."""
    clip, frames = Clip(source.path.stem, source, UNSTATED, [], same_numbers=True), set[int]()
    lines, shown = read_text(source.path).splitlines(), str(source)
    for number, line in enumerate(progress(lines, f"Reading {source.path.name}", "line"), 1):
        fields = line.split()
        is_title = not frames and not re.match(r"\s*[-\d]", line)
        if not fields or is_title or fields[0].startswith("#"):
            continue
        with blaming(f"{shown}, line {number}"):
            frame, id_, label, height, width = _numbers(fields)
            if frames and clip.size != (width, height):
                raise ValueError(f"the mask is {width}x{height}, unlike those before it")
            clip.size, mask = (width, height), rle.from_counts(fields[5], height, width)
        if (id_, label) == (IGNORE, _IGNORE_CLASS):
            clip.ignore(frame, mask)
        else:
            identity = len(clip.instances) if id_ < 0 else (label, id_)  # -1 is no id.
            clip.add(identity, str(label), frame, mask, id_)
        frames.add(frame)
    clip.frames = range(min(frames), max(frames) + 1)
    if is_challenge_truth(source):
        _follow_mots_challenge(clip, min(frames), max(frames))
    return clip


def _numbers(fields: list[str]) -> list[int]:
    if len(fields) != 6:
        raise ValueError("it is not `frame id class height width rle`")
    frame, _, _, height, width = numbers = list(map(whole_number, fields, _COLUMNS))
    limits.require_frame_size(width, height)
    if not 0 <= frame < limits.FRAMES or len(fields[5]) > limits.MASK_BYTES:
        raise ValueError("its frame number or its mask is too large")
    return numbers


def _follow_mots_challenge(clip: Clip, first: int, last: int) -> None:
    """Makes a clip label all the frames of its sequence, which count from 1."""
    sequence = clip.source.path.absolute().parent.parent
    clip.name, clip.first_frame, clip.same_numbers = video_name(sequence), 1, False
    if (sequence / SEQUENCE_INFO).is_file():
        info = read_text(sequence / SEQUENCE_INFO)
        length = re.search(r"^\s*seqLength\s*=\s*(\d{1,7})\b", info, re.I | re.M)
        if length and first >= 1 and last <= int(length[1]):
            clip.frames = range(1, int(length[1]) + 1)


def _class_numbers(clip: Clip) -> set[int]:
    return {int(instance.category) for instance in clip.instances.values()}


def name_classes(
    clip: Clip, folder: Path, options: Options, first: int, usual: Sequence[str] = _KITTI_CLASSES
) -> None:
    """Replaces a clip's class numbers, which count from `first`, by names.

    Without --classes or a labels.txt near `folder`, the names are the `usual` ones.
    """
    numbers = _class_numbers(clip)
    clip.categories = [*(options.classes or _listed_classes(clip, folder, first, usual))]
    names = dict(enumerate(clip.categories, first))
    if len(options.classes) == 1 or len(names) == len(numbers) == 1:
        names = dict.fromkeys(numbers, clip.categories[0])
    if unnamed := sorted(numbers - names.keys()):
        raise MmvisError(
            f"{clip.source}: class {listing(unnamed)} has no name. Give --classes one name for all "
            f"objects, or one for each of the classes {first}, {first + 1}, …"
        )
    for instance in clip.instances.values():
        instance.category = names[int(instance.category)]


def _listed_classes(clip: Clip, folder: Path, first: int, usual: Sequence[str]) -> Sequence[str]:
    for file in (folder / CLASS_LIST, folder.absolute().parent / CLASS_LIST):
        if file.is_file():
            if names := [line.strip() for line in read_text(file).splitlines() if line.strip()]:
                return names
            raise MmvisError(
                f"{clip.source.shown(file)} is empty. Write a class name on each line, or add "
                "--classes NAME..."
            )
    if first != 1:
        return []
    log.warning(
        "%s has no %s: taking the classes to be %s.", clip.source, CLASS_LIST, listing(usual)
    )
    return usual


def write_mots(
    path: Path,
    frames: Iterable[tuple[int, Sequence[TrackMask]]],
    size: Size,
    classes: Sequence[str],
) -> Flattener:
    """Writes a video as MOTS text, holding one frame at a time, and labels.txt beside it.

    Args:
        path: the text file.
        frames: each frame's number and its objects. Crowds become the region to ignore.
        size: the frames' width and height.
        classes: all class names. Their numbers count from 1, and skip that of the region, 10.

    Returns:
        The counts of masks that lost pixels to others, since MOTS allows no overlap.
    """
    numbers, flattener = _numbered(classes), Flattener()
    names = {number: " ".join(as_text(name).split()) for name, number in numbers.items()}
    listed = "".join(names.get(n, "ignore") + "\n" for n in range(1, max(names, default=0) + 1))
    write_bytes(path.with_name(CLASS_LIST), listed.encode())
    with atomic_write(path) as file:
        for frame, objects in frames:
            for id_, mask in flattener.flatten(objects, size).masks.items():
                crowd = id_ == CROWD
                ids = (IGNORE, _IGNORE_CLASS) if crowd else (id_, numbers[flattener.classes[id_]])
                fields = frame, *ids, *size[::-1], rle.encode(mask, *size[::-1])["counts"]
                file.write(" ".join(map(str, fields)).encode() + b"\n")
    return flattener


def write_sequence(clip: Clip, folder: Path, classes: Sequence[str]) -> Flattener:
    """Writes a clip whose `files` are known into a folder, as the MOTS Challenge has a sequence.

    Frames count from 1. An id is 1000 times the class, plus the object's number in its class.
    """
    numbers, counts, ids = _numbered(classes), Counter[str](), dict[int, int]()
    for track, one in enumerate((one for one in clip.tracks() if not one.crowd), 1):
        counts[one.category] += 1
        ids[track] = numbers[one.category] * _IDS + counts[one.category]
    if max(counts.values(), default=0) >= _IDS:
        raise MmvisError(f"{clip.name} has more tracks than MOTS has ids. Use --to coco.")
    clip.copy_frames(folder / "img1", "{:06d}", first=1)
    info = (
        f"[Sequence]\nname={clip.name}\nimDir=img1\nseqLength={len(clip.frames)}\n"
        f"imWidth={clip.size[0]}\nimHeight={clip.size[1]}\n"
        f"imExt={clip.files[clip.frames[0]].suffix}\n"
    )
    write_bytes(folder / SEQUENCE_INFO, info.encode())
    frames = (
        (number, [one._replace(track=ids.get(one.track, IGNORE)) for one in objects])
        for number, (_, objects) in enumerate(clip.each_frame(), 1)
    )
    return write_mots(folder / "gt/gt.txt", frames, clip.size, classes)


def _numbered(classes: Sequence[str]) -> dict[str, int]:
    return {name: n + (n >= _IGNORE_CLASS) for n, name in enumerate(classes, 1)}
