"""Finds the video file or the folder of frames that labels name. It never chooses between two."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from mmvis.base.errors import MmvisError, listing
from mmvis.base.names import entries, file_names_for
from mmvis.base.paths import RECORD
from mmvis.formats.clips import UNSTATED, Clip, Source
from mmvis.formats.names import FRAME_FOLDERS, composed, distinct_names, naming_parts
from mmvis.video.footage import VIDEO_SUFFIXES, Footage, FrameFolder, find_footage

TIFF_SUFFIXES = (".tif", ".tiff")
_LEVELS = 4  # of folders around the labels that are searched

_ByName = dict[str, list[Footage]]


class Search:
    """Searches for footage under `chosen`, which is --frames, or else around the labels.

    In `mask_folders`, masks are not taken for frames.
    """

    def __init__(self, chosen: Path | None, mask_folders: Iterable[Path] = ()) -> None:
        self.chosen, self.mask_folders = chosen, {folder.resolve() for folder in mask_folders}
        # Thousands of videos may share the same surroundings.
        self.under, self.beside = cache(self._under), cache(self._beside)
        if chosen and _is_overlay(chosen):
            raise MmvisError(
                f"{chosen} has the masks of mmvis track painted in, and a model must not learn "
                "from that. Give --frames the video that was tracked."
            )

    def called(self, name: str, source: Source) -> list[Footage]:
        """Returns all footage of a name, which may begin with folders, as day1/cam does."""
        *folders, last = composed(name).split("/")
        found = _distinct(x for level in self._levels(source) for x in level.get(last, []))
        return [x for x in found if [*_parts(x)[-1 - len(folders) : -1]] == folders]

    def by_name(self, clip: Clip, alone: bool) -> Footage | None:
        """Returns the footage that a clip names. One that is `alone` in a zip has its name too."""
        if not self.chosen and clip.footage and len(found := _footage_at(clip.footage)) == 1:
            return found[0]
        archive = clip.source.archive
        for name in [clip.name, *clip.aliases] + ([archive.stem] if archive and alone else []):
            if len(namesakes := self.called(name, clip.source)) > 1:
                raise MmvisError(
                    f"{clip.source}: {name!r} may be any of {_paths(clip.source, namesakes)}. Say "
                    "which with --frames."
                )
            if namesakes:
                return namesakes[0]
        return None

    def find(self, clip: Clip, alone: bool, taken: Collection[Path] = ()) -> Footage:
        """Returns the footage that a clip names, or else the only one that --frames gives.

        Args:
            clip: the labels.
            alone: whether their file labels no other video. If it does, only names count.
            taken: footage that other labels name, and that is therefore not this clip's.
        """
        if named := self.by_name(clip, alone):
            return named
        source = clip.source
        seen = _distinct(x for level in self._levels(source) for xs in level.values() for x in xs)
        if self.chosen and alone and len(seen) == 1 and seen[0].path.resolve() not in taken:
            return seen[0]
        among = f" among {_paths(source, seen)}" if seen else ""
        remedy = (
            "Name the video file or the folder that was labelled with --frames."
            if alone
            else "Name each video as its labels are named, and the folder above with --frames."
        )
        raise MmvisError(
            f"{source}: found no video file or folder of frames named {clip.name!r}{among}. "
            + remedy
        )

    def _levels(self, source: Source) -> list[_ByName]:
        if self.chosen:
            return [self.under(self.chosen)]
        levels = [self.under(source.path)] if source.path.is_dir() else []
        for start in filter(None, (source.path, source.archive)):
            levels += map(self.beside, [start.absolute(), *start.absolute().parents][:_LEVELS])
        return levels

    def _beside(self, folder: Path) -> _ByName:
        content, found = list[Path](), defaultdict[str, list[Footage]](list)
        with suppress(OSError):
            content = entries(folder)
        for place in content:
            if place.name.casefold() in FRAME_FOLDERS or place.suffix.lower() in VIDEO_SUFFIXES:
                for name, namesakes in self.under(place).items():
                    found[name] += namesakes
        return found

    def _under(self, place: Path) -> _ByName:
        found = defaultdict(list)
        for footage in find_footage(place):
            folder = footage.path.resolve()
            if isinstance(footage, FrameFolder) and self.mask_folders & {folder, folder.parent}:
                masks = _mask_suffixes(footage)
                footage.files = [file for file in footage.files if file.suffix.lower() not in masks]
            if not _is_overlay(folder) and (not isinstance(footage, FrameFolder) or footage.files):
                plain = composed(footage.name)  # The exports of 12:30.mp4 are named 12_30.
                for name in {plain, *file_names_for([plain]), _parts(footage)[-1]}:
                    found[name].append(footage)
        return found


def clips_of_videos(source: Source, stated: Iterable[str]) -> dict[str, Clip]:
    """Returns an empty clip for each video whose path a label file states. Frames count from 0."""
    paths = {text: PurePosixPath(text.replace("\\", "/") or source.path.stem) for text in stated}
    plain = {
        text: path.with_suffix("") if path.suffix.lower() in VIDEO_SUFFIXES else path
        for text, path in paths.items()
    }
    names, clips = distinct_names(plain.values()), dict[str, Clip]()
    for text, path in plain.items():
        # As text, since a POSIX path takes the drive of C:/a for a folder.
        footage = source.path.parent / str(paths[text]) if text else None
        clip = Clip(names[path], source, UNSTATED, [], footage=footage, first_frame=0)
        clips.setdefault(clip.name, clip)
    return {text: clips[names[path]] for text, path in plain.items()}


def _footage_at(path: Path) -> list[Footage]:
    with suppress(MmvisError, OSError, ValueError):  # The path may be another machine's.
        return [footage for footage in find_footage(path) if not _is_overlay(footage.path)]
    return []


def _is_overlay(path: Path) -> bool:
    """Tells whether a path lies among the videos that `mmvis track` has drawn masks into."""
    folders = [path.resolve(), *path.resolve().parents]
    return any(x.name == "overlays" and x.with_name(RECORD).exists() for x in folders)


def _mask_suffixes(folder: FrameFolder) -> tuple[str, ...]:
    """Returns the suffixes of a folder's masks. Beside PNGs, TIFFs are the frames."""
    has_pngs = any(file.suffix.lower() == ".png" for file in entries(folder.path))
    return (".png",) if has_pngs else TIFF_SUFFIXES


def _parts(footage: Footage) -> tuple[str, ...]:
    return naming_parts(footage.path.absolute().parent / footage.name)


def _distinct(found: Iterable[Footage]) -> list[Footage]:
    return [*{footage.path.resolve(): footage for footage in found}.values()]


def _paths(source: Source, found: Iterable[Footage]) -> str:
    return listing(source.shown(footage.path) for footage in found)
