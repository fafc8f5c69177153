"""Opens a folder from `mmvis track`, of any release, and finds its videos' footage again."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path

from mmvis.base.errors import MmvisError, listing, suggestion
from mmvis.base.logs import quiet
from mmvis.base.names import path_of
from mmvis.base.paths import RECORD, RESULTS, TABLE, VIDEO_LIST
from mmvis.base.tables import name_in
from mmvis.formats.migrations import is_old_folder, old_fingerprint, old_settings, read_old_folder
from mmvis.formats.record import read_record
from mmvis.formats.store import VideoStore, open_stores
from mmvis.formats.table import read_table
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.fingerprints import fingerprint
from mmvis.video.footage import VIDEO_SUFFIXES, Footage, VideoFile, find_footage
from mmvis.video.joined import JoinedFiles, join_by_folder

log = logging.getLogger(__name__)


class TracksFolder(Mapping[str, VideoTracks]):
    """Maps each tracked video's title to its tracks, which are read when they are asked for."""

    def __init__(
        self,
        path: Path,
        infos: Iterable[VideoInfo],
        readers: Mapping[str, Callable[[], VideoTracks]],
        moved: Path | None = None,
    ) -> None:
        self.path, self._readers, self.moved = path, readers, moved
        self.infos = {info.title: info for info in infos}  # of the videos without tracks too

    def __getitem__(self, title: str) -> VideoTracks:
        if title not in self._readers:
            raise KeyError(f"{self.path} has no video {title!r}. {suggestion(str(title), self)}")
        return self._readers[title]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)

    def __contains__(self, title: object) -> bool:
        return title in self._readers

    def warnings(self) -> list[str]:
        """Lists what tracking warned of, and the videos that it has not finished."""
        lines = [f"{x.title}: {warning}" for x in self.infos.values() for warning in x.warnings]
        return lines + self.unfinished()

    def unfinished(self) -> list[str]:
        """Returns a line that names the videos that tracking has not finished, if there are any."""
        titles = [title for title, info in self.infos.items() if info.status != "done"]
        return [f"These videos were not tracked to their end: {listing(titles)}"] if titles else []

    def footage(self, title: str, rate: Fraction | None = None) -> Footage:
        """Finds a video's footage by its content: where it was, beside that, or under `moved`.

        `rate` serves footage that had no times when it was tracked.
        """
        info = self.infos[title]
        if info.fingerprint is None:
            found = self._footage_by_name(info)
        else:
            candidates = (x for group in self._candidates(info) for x in group)
            found = next((x for x in candidates if info.fingerprint in fingerprints(x)), None)
        if found is None:
            is_changed = info.path and info.path.exists()
            raise MmvisError(
                f"{info.source} has changed since it was tracked. Give the original as --frames, "
                "or track it again."
                if is_changed
                else f"The footage of {title} is not at {info.source or 'any known place'}. Give "
                "it, or a folder that holds it, as --frames."
            )
        if info.size not in (None, found.size):
            raise MmvisError(
                f"{found.path} is not of the size that was tracked. Give the original."
            )
        return as_tracked(found, info, rate)

    def _candidates(self, info: VideoInfo) -> Iterator[list[Footage]]:
        yield footage_in_place(info)
        yield self._elsewhere
        if (path := info.path) and path.suffix.lower() in VIDEO_SUFFIXES:  # It may be renamed.
            yield [VideoFile(other) for other in sorted(path.parent.glob(f"*{path.suffix}"))]

    def _footage_by_name(self, info: VideoInfo) -> Footage | None:
        """Finds footage of which no fingerprint is known. A lone video takes a lone candidate."""
        given = [x for x in self._elsewhere if not isinstance(x, JoinedFiles)]
        named = [x for x in given if x.name in (info.title, Path(info.title).stem)]
        named = [x for x in named if x.path.as_posix().endswith(info.title)] or named
        if len(named) == 1 or len(self) == len(given) == 1:
            return (named or given)[0]
        return next(iter(footage_in_place(info)), None)

    @cached_property
    def _elsewhere(self) -> list[Footage]:
        found = find_footage(self.moved) if self.moved else []
        return [*found, *(x for x in join_by_folder(found) if isinstance(x, JoinedFiles))]


def load_tracks(folder: str | Path) -> TracksFolder:
    """Opens the tracks that `mmvis track` or the editor has written.

    The masks stay on the disk until you ask for them.

    Args:
        folder: the folder that `--out` named.

    Returns:
        A mapping from each video's title to its `VideoTracks`.
    """
    if (path := tracks_folder(Path(folder).expanduser())) is None:
        raise MmvisError(f"{folder} holds no tracks. Give a folder that mmvis track has written.")
    return open_tracks(path)


def tracks_folder(path: Path) -> Path | None:
    """Returns the folder of tracks that the path is, or whose results or table it names."""
    if path.name == TABLE or (path.name == RESULTS and path.with_name(VIDEO_LIST).is_file()):
        path = path.parent
    return path if (path / RECORD).is_file() or (path / TABLE).is_file() else None


def open_tracks(folder: Path, moved: Path | None = None) -> TracksFolder:
    """Opens a folder of tracks. `moved` is its footage, or a folder with it, if that moved."""
    if is_old_folder(folder):
        tracks = _in_memory(folder, read_old_folder(folder, folder / TABLE, with_masks=True), moved)
    else:
        tracks = folder_of(folder, open_stores(folder), moved)
        if read_record(folder).is_edited(folder / TABLE):
            log.warning(
                "%s has been edited, and only mmvis measure reads it. To correct the tracks for "
                "every command, use mmvis label.",
                folder / TABLE,
            )
    for line in tracks.unfinished():
        log.warning("%s", line)
    return tracks


def excerpt_of(folder: Path) -> dict[str, str]:
    """Returns any --start and --end with which a folder's tracks were made, by flag."""
    if is_old_folder(folder):
        settings = old_settings(folder)
    elif not (settings := (record := read_record(folder)).settings):
        return record.excerpt
    flags = settings.flags if settings else {}
    return {flag: value for flag in ("--start", "--end") if (value := flags.get(flag))}


def folder_of(path: Path, stores: Sequence[VideoStore], moved: Path | None = None) -> TracksFolder:
    """Gathers the stores of a folder of tracks. A video that has failed gives no tracks."""
    readers = {x.info.title: x.read for x in stores if x.info.status != "failed" and x.parts()}
    return TracksFolder(path, [store.info for store in stores], readers, moved)


def open_table(path: Path) -> TracksFolder:
    """Opens a folder of tracks, or a table in it. A table that the user has edited wins.

    A table that is named also stands in for a damaged store.
    """
    folder, table = (path, path / TABLE) if path.is_dir() else (path.parent, path)
    if not table.is_file() and not (path / RECORD).is_file():
        raise MmvisError(f"There is no {table}. Give a folder that mmvis track has written.")
    if is_old_folder(folder):
        return _in_memory(folder, read_old_folder(folder, table, with_masks=False))
    stores, is_edited = open_stores(folder), read_record(folder).is_edited(table)
    if path == folder and not is_edited:
        return folder_of(folder, stores)
    known = {store.info.title: _without_rows(store) for store in stores}
    if is_edited:
        log.info("The rows are those of %s, which has been edited.", table)
    elif all(video.frames is not None for video in known.values()):
        return folder_of(folder, stores)  # Its numbers are not rounded.
    videos = read_table(table)
    for title in videos.keys() - known.keys():
        if original := name_in(title, known.keys() - videos.keys()):
            videos = {original if k == title else k: x for k, x in videos.items()}
    for title in videos.keys() & known.keys():
        known[title].info.classes = videos[title].info.classes
        videos[title] = replace(known[title], columns=videos[title].columns)
    tracks = _in_memory(folder, videos)
    tracks.infos = {title: video.info for title, video in known.items()} | tracks.infos
    return tracks


def _without_rows(store: VideoStore) -> VideoTracks:
    """Reads a video's frames and their times, which stay unknown if the store is damaged."""
    try:
        return replace(store.read(), columns={}, read_masks=None)
    except MmvisError as error:
        log.warning("%s The table is measured without it.", error)
        return VideoTracks(store.info, None, None, {})


def fingerprints(footage: Footage, known: str | None = None) -> Iterator[str]:
    """Yields the fingerprints under which a folder of tracks may know this footage.

    `known` is its present fingerprint, if that is at hand.
    """
    yield known or fingerprint(footage)
    yield old_fingerprint(footage)


def footage_in_place(info: VideoInfo) -> list[Footage]:
    """Returns whatever footage now lies where a video was last seen."""
    if info.joined and info.path:
        return [JoinedFiles(info.path, [VideoFile(path_of(uri, "")) for uri in info.joined])]
    with quiet():
        return find_footage(info.path)[:1] if info.path and info.path.exists() else []


def as_tracked(footage: Footage, info: VideoInfo, rate: Fraction | None = None) -> Footage:
    """Makes the footage number and time its frames as it did when it was tracked.

    `rate` serves footage that had no times.
    """
    if isinstance(footage, JoinedFiles):
        videos = [as_tracked(video, info, rate) for video in footage.videos]
        return replace(footage, videos=videos)  # type: ignore[arg-type]
    if isinstance(footage, VideoFile) and footage.own_rate and not info.is_retimed:
        rate = None
    elif info.rate:
        rate = Fraction(info.rate).limit_denominator(10**6)
    if isinstance(footage, VideoFile):
        return replace(footage, given_rate=rate, keeps_gaps=info.keeps_gaps)
    return replace(footage, rate=rate, keeps_gaps=info.keeps_gaps)


def _in_memory(
    folder: Path, videos: Mapping[str, VideoTracks], moved: Path | None = None
) -> TracksFolder:
    def has_tracks(video: VideoTracks) -> bool:
        is_tracked = video.frames is not None and len(video.frames) > 0
        return len(video) > 0 or (is_tracked and video.info.status != "failed")

    readers = {title: (lambda x=x: x) for title, x in videos.items() if has_tracks(x)}
    return TracksFolder(folder, [video.info for video in videos.values()], readers, moved)
