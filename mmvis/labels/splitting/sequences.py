"""Gathers the frames that look alike: a video's, and pictures that are copies or frames of one."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmvis.base.names import in_frame_order
from mmvis.formats.names import by_video, original_name, split_named
from mmvis.labels.annotations import Annotations, Video

_Place = tuple[int, int]  # a video's position in the file, and a frame's in the video


class Sequence(NamedTuple):
    """Holds one recording's frames in time order, or a lone picture. Copies count as one."""

    names: list[str]
    copies: list[list[_Place]]  # of each frame
    shown: dict[int, NDArray[np.bool_]]  # by category id, the frames that have such an object
    pictures: bool


def sequences_of(
    annotations: Annotations, wholes: dict[int, object], root: Path | None
) -> list[Sequence]:
    """Returns the sequences among some of a file's videos.

    Args:
        annotations: the file.
        wholes: for each video to take, by its position, what it shares with its other parts.
        root: the image root, if it is known. Without it, copies are known only by their names.
    """
    videos, recordings = annotations.videos, defaultdict[object, list[list[_Place]]](list)
    for at, whole in wholes.items():
        if not videos[at].picture:
            recordings[whole] += [[(at, frame)] for frame in range(len(videos[at].file_names))]
    pictures = {at: videos[at] for at in wholes if videos[at].picture}
    classes = defaultdict[_Place, set[int]](set)
    for at in wholes:
        for track in (track for track in videos[at].tracks if not track.crowd):
            for frame in track.visible_frames.tolist():
                classes[at, frame].add(track.category_id)

    sequences = []
    for copies in (*recordings.values(), *_picture_sequences(pictures, root)):
        shown = dict[int, NDArray[np.bool_]]()
        for position, places in enumerate(copies):
            for category in (category for place in places for category in classes[place]):
                if category not in shown:
                    shown[category] = np.zeros(len(copies), bool)
                shown[category][position] = True
        names = [videos[at].file_names[frame] for (at, frame), *_ in copies]
        sequences.append(Sequence(names, copies, shown, copies[0][0][0] in pictures))
    return sequences


def _picture_sequences(
    pictures: dict[int, Video], root: Path | None
) -> Iterator[list[list[_Place]]]:
    """Yields pictures that have one size and numbered names together, and any other alone."""
    folders = defaultdict[str, dict[str, list[_Place]]](lambda: defaultdict(list))
    for at, name in _originals(pictures, root).items():
        folder, _, stem = name.rpartition("/")
        folders[folder][stem].append((at, 0))
    for copies in folders.values():
        stems = in_frame_order(copies)
        for positions in by_video(stems).values():
            frames = [copies[stems[position]] for position in positions]
            sizes = {
                (*sorted((pictures[at].width, pictures[at].height)),) for (at, _), *_ in frames
            }
            yield from [frames] if len(sizes) == 1 else ([frame] for frame in frames)


def _originals(pictures: dict[int, Video], root: Path | None) -> dict[int, str]:
    """Returns a name for each picture, which its copies share: by their names or their bytes."""
    names = {}
    for at, picture in pictures.items():
        path = PurePosixPath(picture.file_names[0])
        folder = "" if split_named(path.parent.name) else path.parent
        names[at] = f"{folder}/{original_name(path.stem)}"
    files = {at: root / picture.file_names[0] for at, picture in pictures.items() if root}
    sizes = {at: file.stat().st_size for at, file in files.items() if file.is_file()}
    uses, first, same = Counter(sizes.values()), dict[bytes, str](), dict[str, str]()
    for at in sorted((at for at in sizes if uses[sizes[at]] > 1), key=names.__getitem__):
        twin = first.setdefault(hashlib.sha256(files[at].read_bytes()).digest(), names[at])
        if twin != names[at]:
            same[names[at]] = same.get(twin, twin)
    return {at: same.get(name, name) for at, name in names.items()}
