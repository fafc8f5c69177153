"""Finds a split's files in the layouts that the data sets are downloaded in."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.base.files import read_versioned, write_json
from mmvis.base.names import relative_path
from mmvis.base.paths import FRAMES, FRAMES_LINK
from mmvis.labels.annotations import Annotations, read_annotations

_Place = tuple[Path, tuple[str, ...]]  # a data root, and the names of a split

_VALIDATION = ("valid", "val")
_SPLITS = (("train",), _VALIDATION, ("test",))
_ANNOTATION_FILES = (
    "annotations/instances_{}_sub.json",  # the original's config
    "{}/instances.json",  # YouTube-VIS 2021 and 2022
    "annotations_{}.json",  # OVIS
    "{}.json",  # YouTube-VIS 2019
    "annotations/annotations_{}.json",  # OVIS, as other projects arrange it
    "annotations/{}.json",
)
# Validation labels come as a download of their own, for videos that another file lists bare.
_VALIDATION_LABELS = tuple(
    folder + name
    for name in ("instances_val_sub_GT.json", "gt.json")
    for folder in ("annotations/", "valid/", "val/", "")
)
_IMAGE_ROOTS = ("{}/JPEGImages", "Images/{}", "{}_images", "{}")
_PICTURES_TRIED = 20
_SUBFOLDERS = ("", "ytvis_2019", "ytvis_2021", "ytvis_2022")  # the Mask2Former family
_LINK_VERSION = 1


class _FramesLink(msgspec.Struct):
    version: int
    root: str  # a path from the link's folder, with URLs' escapes, as it need not be UTF-8


def link_frames(folder: Path, root: Path) -> None:
    """Notes in a folder where its frames lie. Few users of Windows may make a symbolic link."""
    way = relative_path(root, folder.resolve()).as_posix()
    write_json(folder / FRAMES_LINK, _FramesLink(_LINK_VERSION, quote(os.fsencode(way), "/: ")))


def frames_of(folder: Path) -> Path:
    """Returns a data set's folder of frames: its own, or else the one that it links to."""
    if os.path.lexists(folder / FRAMES) or not (folder / FRAMES_LINK).is_file():
        return folder / FRAMES
    way = read_versioned(folder / FRAMES_LINK, _FramesLink, _LINK_VERSION).root
    return (folder.resolve() / unquote(way, errors="surrogateescape")).resolve()


def find_annotations(ann_file: str, remedy: str | None = None) -> Path:
    """Returns the file itself, or the split that it names in another usual layout."""
    given = Path(ann_file)
    tried, labels = [given], list[Path]()
    for root, names in _parse(given, _ANNOTATION_FILES):
        for folder in (root / name for name in _SUBFOLDERS if not name or (root / name).is_dir()):
            tried += _spell(folder, names, _ANNOTATION_FILES)
            labels += [folder / name for name in _VALIDATION_LABELS if names == _VALIDATION]
    listed, labelled = (next(filter(Path.is_file, paths), None) for paths in (tried, labels))
    if labelled and (not listed or _adds_labels(labelled, listed)):
        return labelled
    if listed:
        return listed
    remedy = remedy or "Put the data there, or say where it is with --cfg-options data_root=FOLDER."
    raise MmvisError(f"There is no annotation file at any of:\n{_lines(tried)}\n{remedy}")


def find_image_root(img_prefix: str | Path | None, annotations: Annotations) -> Path:
    """Returns the folder that holds the videos' folders: the prefix, or one nearby."""
    given, path = Path(img_prefix or ""), annotations.path
    named = frames_of(given.parent) if given.name == FRAMES else given
    tried = [named] if img_prefix else image_roots_near(path, annotations.pictures)
    for root, names in _parse(given, _IMAGE_ROOTS)[:1]:
        for home, _ in _places_of(path):
            nearby = [frames_of(home), *_spell(home, names, _IMAGE_ROOTS)]
            # Annotations found in a subfolder go with that subfolder's frames.
            tried = nearby + tried if home.parent == root != home else tried + nearby
        tried += _spell(root, names, _IMAGE_ROOTS)
    files = [Path(video.file_names[0]) for video in annotations.videos]
    if annotations.pictures:
        kind, wanted, exists = "picture", files[:_PICTURES_TRIED], Path.is_file
    else:
        kind, wanted, exists = "video folder", [file.parent for file in files], Path.is_dir
    for root in filter(Path.is_dir, tried):
        if any(exists(root / name) for name in wanted):
            return root
    raise MmvisError(
        f"No {kind} of {path}, such as {min(wanted)}, is in any of:\n{_lines(tried)}\n"
        "Put the frames there, or name their root: img_prefix in a config, else --frames."
    )


def image_roots_near(annotations: Path, coco: bool) -> list[Path]:
    """Returns the folders in which an annotation file's frames usually lie."""
    usual = [root for place in _places_of(annotations) for root in _spell(*place, _IMAGE_ROOTS)]
    folder = annotations.parent
    # CVAT and COCO keep the images of annotations/instances_SUBSET.json in these.
    subset, home = annotations.stem.removeprefix("instances_"), annotations.resolve().parent.parent
    of_coco = [home / "images" / subset, home / "images", home / subset] if coco else []
    return [frames_of(folder), *usual, folder / "JPEGImages", folder / "images", folder, *of_coco]


def _adds_labels(labelled: Path, listed: Path) -> bool:
    """Tells whether `labelled` has the same videos as `listed`, which has no labels."""

    def first_frames(annotations: Annotations) -> set[str]:
        return {video.file_names[0] for video in annotations.videos}

    with suppress(MmvisError):  # A fault is told when the file is used.
        bare = read_annotations(listed)
        return not bare.labelled and first_frames(bare) == first_frames(read_annotations(labelled))
    return False


def _places_of(annotations: Path) -> list[_Place]:
    labels = _parse(annotations, _VALIDATION_LABELS, [_VALIDATION])
    return _parse(annotations, _ANNOTATION_FILES) + labels


def _parse(
    path: Path, patterns: tuple[str, ...], splits: Sequence[tuple[str, ...]] = _SPLITS
) -> list[_Place]:
    """Returns the data root and the split for each of the patterns that the path ends as."""
    return [
        (path.parents[pattern.count("/")], names)
        for pattern in patterns
        for names in splits
        if any(path.match(pattern.format(name)) for name in names)
    ]


def _spell(root: Path, names: tuple[str, ...], patterns: tuple[str, ...]) -> list[Path]:
    return [root / pattern.format(name) for pattern in patterns for name in names]


def _lines(paths: list[Path]) -> str:
    return "\n".join(f"  {path}" for path in dict.fromkeys(paths))
