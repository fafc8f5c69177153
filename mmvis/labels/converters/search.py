"""Finds the video file or the folder of frames that labels belong to."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from mmvis.base.errors import MmvisError, listing
from mmvis.base.names import entries
from mmvis.labels.converters.clips import Clip, FrameKey, Source
from mmvis.labels.layouts import image_roots_near, picture_roots
from mmvis.video.footage import VIDEO_SUFFIXES, Footage, FrameFolder, VideoFile, find_footage

log = logging.getLogger(__name__)

FRAME_FOLDERS = ("jpegimages", "jpegimages_24fps", "images", "frames", "videos", "image_02", "img1")
TIFF_SUFFIXES = (".tif", ".tiff")
_LEVELS = 4  # of folders around the labels that are searched

_ByName = dict[str, list[Footage]]


class Search:
    """Looks in `chosen`, or else around the labels. In `mask_folders`, masks are not frames."""

    def __init__(self, chosen: Path | None, mask_folders: Iterable[Path] = ()) -> None:
        self.chosen, self.mask_folders = chosen, {folder.resolve() for folder in mask_folders}
        # Thousands of videos may share the same surroundings.
        self.under, self.beside = cache(self._under), cache(self._beside)

    def called(self, name: str, source: Source) -> list[Footage]:
        levels = self._levels(source)
        return _distinct(footage for level in levels for footage in level.get(_plain(name), []))

    def by_name(self, clip: Clip, alone: bool) -> Footage | None:
        """The footage of the clip's name or an alias; for a clip `alone`, also of its zip's."""
        archive = clip.source.archive
        for name in [clip.name, *clip.aliases] + ([archive.stem] if archive and alone else []):
            if namesakes := self.called(name, clip.source):
                footage = _fittest(clip, name, namesakes)
                if name != clip.name and isinstance(footage, VideoFile):
                    _warn_of_stand_in(clip, footage)
                return footage
        return None

    def only_one(self, clip: Clip, alone: bool, taken: Iterable[Path] = ()) -> Footage:
        """For a clip that is `alone` in its file: the nearest footage, if there is no choice."""
        source = clip.source
        levels = [
            _distinct(footage for namesakes in level.values() for footage in namesakes)
            for level in self._levels(source)
        ]
        nearest = next(filter(None, levels), [])
        if alone and len(nearest) == 1 and nearest[0].path.resolve() not in taken:
            if nearest[0].path != self.chosen:
                _warn_of_stand_in(clip, nearest[0])
            return nearest[0]
        seen = _distinct(footage for level in levels for footage in level)
        among = f" among {_paths(source, seen)}" if seen else ""
        raise MmvisError(
            f"{source}: found no video file or folder of frames named {clip.name!r}{among}. Say "
            "where the frames are with --frames, and name each video as its labels are named."
        )

    def _levels(self, source: Source) -> list[_ByName]:
        """Nearest first."""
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
            if isinstance(footage, VideoFile) or footage.files:
                for name in _names(footage):
                    found[_plain(name)].append(footage)
        return found


def named_files(clip: Clip, chosen: Path | None) -> dict[FrameKey, Path]:
    """The files that the labels name by path, under the first folder that has any of them."""
    path = clip.source.path
    for root in [chosen] if chosen else [*image_roots_near(path), *picture_roots(path)]:
        if files := {k: root / str(k) for k in clip.frames if (root / str(k)).is_file()}:
            return files
    return {}


def positions_by_name(clip: Clip, folder: FrameFolder) -> dict[FrameKey, int]:
    """The frames that the labels name as the folder does, but for the suffix."""
    if not isinstance(clip.frames[0], str):
        return {}
    positions = {_plain(file.stem): position for position, file in enumerate(folder.files)}
    stems = {frame: _plain(frame_stem(clip, str(frame))) for frame in clip.frames}
    return {frame: positions[stem] for frame, stem in stems.items() if stem in positions}


def frame_stem(clip: Clip, frame: str) -> str:
    return frame if clip.source.path.is_dir() else PurePosixPath(frame).stem


def _mask_suffixes(folder: FrameFolder) -> tuple[str, ...]:
    """In a folder of masks, TIFFs are the frames if there are PNGs."""
    has_pngs = any(file.suffix.lower() == ".png" for file in entries(folder.path))
    return (".png",) if has_pngs else TIFF_SUFFIXES


def _fittest(clip: Clip, name: str, namesakes: list[Footage]) -> Footage:
    if len(namesakes) == 1:
        return namesakes[0]
    source, ranked = clip.source, [(_fitness(clip, footage), footage) for footage in namesakes]
    highest = max(rank for rank, _ in ranked)
    best, *tied = [footage for rank, footage in ranked if rank == highest]
    if tied:
        raise MmvisError(
            f"{source}: {name!r} may be any of {_paths(source, [best, *tied])}. Say which with "
            "--frames."
        )
    log.warning(
        "%s: taking %s for %r, and not %s. To choose, add --frames.",
        source,
        source.shown(best.path),
        name,
        _paths(source, [footage for footage in namesakes if footage is not best]),
    )
    return best


def _fitness(clip: Clip, footage: Footage) -> tuple[bool, bool, int, int]:
    """The right size, then the most folder names in common, then the kind.

    A folder may be a sample of the video, and is better only if the labels name its files.
    """
    ours, theirs = (set(path.absolute().parent.parts) for path in (clip.source.path, footage.path))
    kind = 2 * bool(positions_by_name(clip, footage)) if isinstance(footage, FrameFolder) else 1
    strays_among_masks = footage.path == clip.source.path and not kind
    return not strays_among_masks, footage.size == clip.size, len(ours & theirs), kind


def _warn_of_stand_in(clip: Clip, footage: Footage) -> None:
    taken = clip.source.shown(footage.path)
    log.warning("%s: there is no video %r. Taking %s.", clip.source, clip.name, taken)


def _names(footage: Footage) -> Iterator[str]:
    yield footage.path.absolute().name if isinstance(footage, FrameFolder) else footage.path.stem
    if footage.name.casefold() in FRAME_FOLDERS:
        yield footage.path.absolute().parent.name.removesuffix(".zip")


def _plain(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def _distinct(found: Iterable[Footage]) -> list[Footage]:
    return [*{footage.path.resolve(): footage for footage in found}.values()]


def _paths(source: Source, found: Iterable[Footage]) -> str:
    return listing(source.shown(footage.path) for footage in found)
