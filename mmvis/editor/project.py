"""Joins a source to its database, and gives its videos' documents and frames."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, lru_cache, partial
from pathlib import Path

import msgspec

from mmvis.base.errors import MmvisError, listing
from mmvis.base.locks import locked
from mmvis.base.logs import progress
from mmvis.base.paths import DATABASE
from mmvis.editor.database import EditDatabase, ItemKey
from mmvis.editor.document import ARENA, Document
from mmvis.editor.history import History
from mmvis.editor.merging import Conflict, merged
from mmvis.editor.migrations import KnownVideos, take_over_old_edits
from mmvis.editor.sources import ProjectSource, ProjectVideo, open_source, source_path
from mmvis.measures.zones_file import ZONES_FILE, read_zones
from mmvis.video.files import DAMAGED
from mmvis.video.footage import FrameFolder
from mmvis.video.frames import Frame, LazyFrame
from mmvis.video.seeking import FrameIndex, Seeker, index_of

log = logging.getLogger(__name__)


class FrameReader:
    """Reads a video's frames by their positions: from 0, and of tracks only the tracked ones.

    Tracks tell how many there are, and so their footage's first frame shows before it is indexed.
    """

    def __init__(self, video: ProjectVideo, find_index: Callable[[], FrameIndex]) -> None:
        self.video, self._index = video, cache(find_index)
        self._seeker: Seeker | None = None
        tracked = video.tracks().frames if video.tracks else None
        self.numbers: list[int] = self._index().numbers if tracked is None else tracked.tolist()

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, frame: int) -> Frame:
        if first := self._early(frame):
            return first.load()
        self._seeker = self._seeker or Seeker(self.video.footage, self._index())
        return self._seeker[self.numbers[frame]]

    def time(self, frame: int) -> float | None:
        """Returns a frame's time in seconds, if the footage is there and has times."""
        with suppress(MmvisError):
            if first := self._early(frame):
                return first.time
            if (position := self._index().position(self.numbers[frame])) is not None:
                return self._index().times[position]
        return None

    def close(self) -> None:
        """Frees the decoder."""
        if self._seeker:
            self._seeker.close()

    def _early(self, frame: int) -> LazyFrame | None:
        """Returns the footage's first frame, if that is the one and there is no index yet."""
        if self.numbers[frame] or self._index.cache_info().currsize:
            return None
        with closing(self.video.footage.frames()) as frames:
            return next(frames, None)


class Project:
    """Joins a source to its database. Videos go by their ids in the database."""

    def __init__(self, source: ProjectSource, db: EditDatabase, out: Path) -> None:
        self.source, self.db, self.out = source, db, out
        self.missing = list[str]()  # a warning that names the edited videos that have gone
        self._indexing = threading.Lock()
        self.frames = lru_cache(maxsize=2)(self.new_reader)  # for the page, and for clicks
        self.videos = dict[int, ProjectVideo]()
        self.history = History(db, self.videos)
        with db.transaction():
            self._register_videos()
        for warning in [*source.warnings, *self.missing, *self.take_zones_file()]:
            log.warning("%s", warning)

    def document(self, id_: int) -> Document:
        """Returns a video's document."""
        return Document(self.db, id_, self.video(id_).size, self.video(id_).tracks)

    def video(self, id_: int) -> ProjectVideo:
        """Returns the video of that id, and refuses if the source no longer has it."""
        if id_ not in self.videos:
            raise MmvisError(f"That video is no longer in {self.source.path}. Put it back.")
        return self.videos[id_]

    def tracked_classes(self) -> set[str]:
        """Returns the classes of the model that made the source, if that is a folder of tracks."""
        return {name for x in self.videos.values() if x.info for name in x.info.classes}

    def find_first_footage(self) -> None:
        """Looks for the footage that a page will open first, so that it need not wait for that."""
        last = (self.db.note("view") or {}).get("video")
        with suppress(MmvisError):  # The page will meet the same fault, and tell of it.
            _ = self.videos.get(last or 0, self.source.videos[0]).footage.size

    def new_reader(self, id_: int) -> FrameReader:
        """Returns a reader with its own decoder, for work that must not hold up the page."""
        return FrameReader(self.video(id_), partial(self._index, id_))

    def take_zones_file(self) -> list[str]:
        """Takes over what has changed in the tracks' zones.json, and returns any warnings.

        A zone that the user has changed in the editor too stays as it is there.
        """
        if self.source.kind != "tracks":
            return []
        path, db, warnings = self.source.path / ZONES_FILE, self.db, []
        try:
            zones = read_zones(path if path.is_file() else {})
        except MmvisError as error:
            return [f"{error} Until it is mended, the zones are those that the editor has."]
        with db.transaction():
            for id_, video in self.videos.items():
                key, name = ItemKey(id_, ARENA), f"zones file {id_}"
                stated, now = msgspec.json.encode(zones.of(video.title)), db.get(key)
                if (taken := db.note(name)) and (taken == stated or not path.is_file()):
                    continue
                # Release 0.2.0 did not note what it had read. If it holds any zones, it was this.
                taken = taken or (now if now in (None, b"{}") else stated)
                try:
                    db.put(key, merged(ARENA, taken, stated, now, strict=False))
                    db.set_note(name, stated)
                except Conflict:
                    warnings.append(f"{path} does not fit the editor's zones of {video.title}.")
        return warnings

    def _index(self, id_: int) -> FrameIndex:
        footage, info = self.video(id_).footage, self.video(id_).info
        if isinstance(footage, FrameFolder):
            return index_of(footage)
        with self._indexing:
            if stored := self.db.note(name := f"frames {id_} {footage.rate}"):
                return FrameIndex(*stored)
            is_damaged = info is not None and any(DAMAGED in line for line in info.warnings)
            self.db.set_note(name, index := index_of(footage, thorough=is_damaged))
        return index

    def _register_videos(self) -> None:
        """Finds each video's edits by its content, and gives a new video a new document."""
        source, db = self.source, self.db
        known: KnownVideos = db.note("enrolled") or {}
        take_over_old_edits(db, source, known)
        keys = _distinct(video.key for video in source.videos)
        edited = {key for key, (id_, _) in known.items() if db.note(f"edited {id_}")}
        if not edited and set(known) != set(keys):
            db.empty()
            known = {}
        if lost := sorted(known[key][1] for key in edited.difference(keys)):
            self.missing.append(
                f"{self.out} holds edits of {listing(lost)}, which {source.path} no longer has as "
                "it was. They are kept, and return when it does."
            )
        for key, video in zip(progress(keys, "Reading", "video"), source.videos, strict=True):
            id_ = known[key][0] if key in known else len(known) + 1
            self.videos[id_] = video
            if key not in known:
                video.fill(self.document(id_))
            known[key] = id_, video.title
        db.set_note("enrolled", known)


def _distinct(keys: Iterable[str]) -> list[str]:
    """Numbers any key that comes again, as that of a video which an old folder has twice."""
    uses = Counter[str]()
    numbered = []
    for key in keys:
        numbered.append(f"{key} {uses[key]}" if uses[key] else key)
        uses[key] += 1
    return numbered


@contextmanager
def open_project(
    path: Path, out: Path | None = None, frames: Path | None = None
) -> Iterator[Project]:
    """Opens a source with its edits, which are in `out` or else beside the source.

    No other process can open those edits meanwhile. `frames` is as for `open_source`.
    """
    place = source_path(path)
    place = place.resolve() if place.name in ("", "..") else place
    out = out or place.with_name(f"{place.name}.edits")
    source = open_source(path, frames)
    with locked(out / DATABASE, "--out"), closing(EditDatabase(out / DATABASE)) as db:
        yield Project(source, db, out)
