"""A source together with its store: the documents of its videos, and their frames."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.locks import locked
from mmvis.editor.document import Document
from mmvis.editor.sources import open_source, place_of
from mmvis.editor.sources.base import Source, Video
from mmvis.editor.store import Store
from mmvis.inference.batch.finding import fingerprint
from mmvis.video.files import VideoFile
from mmvis.video.frames import Frame, FrameError, LazyFrame
from mmvis.video.seeking import Index, Seeker, index_of

STORE = "edits.db"


class Frames:
    """A video's frames as the editor counts them: from 0, and of tracks only the tracked ones.

    Tracks tell how many there are, and so their footage's first frame shows before it is indexed.
    """

    def __init__(self, video: Video, find_index: Callable[[], Index]) -> None:
        self.video, self._index = video, cache(find_index)
        self._seeker: Seeker | None = None
        tracked = video.recording and video.recording.frames
        self.numbers = tracked or range(len(self._index().times))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, frame: int) -> Frame:
        if (footage := self.video.footage) is None:
            place = self.video.recording and self.video.recording.source
            raise FrameError(
                f"The video is no longer at {place}. Start again with its new place as --frames."
            )
        if shot := self._early(frame):
            return shot.load()
        index = self._index()
        self._seeker = self._seeker or Seeker(footage, index)
        return self._seeker[self.numbers[frame]]

    def time(self, frame: int) -> float | None:
        if shot := self._early(frame):
            return shot.time
        number, times = self.numbers[frame], self._index().times
        return times[number] if number < len(times) else None

    def close(self) -> None:
        if self._seeker:
            self._seeker.close()

    def _early(self, frame: int) -> LazyFrame | None:
        if self.numbers[frame] or self._index.cache_info().currsize or not self.video.footage:
            return None
        with closing(self.video.footage.frames()) as shots:
            return next(shots, None)


class Project:
    """Videos go by their ids in the store."""

    def __init__(self, source: Source, store: Store, out: Path) -> None:
        self.source, self.store, self.out = source, store, out
        self._indexing = threading.Lock()
        self.frames = lru_cache(maxsize=2)(self.new_frames)  # for the page, and for clicks
        with store.transaction():
            self.videos = self._enrol()
            if not store.note("filled"):
                ids = {video.title: id_ for id_, video in self.videos.items()}
                source.fill(lambda title: self.document(ids[title]))
                store.set_note("filled", True)
        store.start_log()

    @property
    def revision(self) -> int:
        """How many edits the user has made, undone or redone."""
        return self.store.note("revision") or 0

    def document(self, id_: int) -> Document:
        return Document(self.store, id_, self.video(id_).size, self.source.masks)

    def video(self, id_: int) -> Video:
        if id_ not in self.videos:
            raise MmvisError(f"That video is no longer in {self.source.path}. Put it back.")
        return self.videos[id_]

    def new_frames(self, id_: int) -> Frames:
        """With a decoder of their own, for work that must not hold up the page."""
        video = self.video(id_)
        if (footage := video.footage) and footage.size != video.size():
            raise MmvisError(f"{footage.path} is not the video that was tracked: its size differs.")
        return Frames(video, partial(self._index, id_))

    def _index(self, id_: int) -> Index:
        video = self.video(id_)
        if not isinstance(footage := video.footage, VideoFile):
            return index_of(footage) if footage else Index([], [], [], [])
        with self._indexing:
            if stored := self.store.note(name := f"frames {id_} {fingerprint(footage)}"):
                return Index(*stored)
            index = index_of(footage, thorough=bool(video.recording and video.recording.damaged))
            self.store.set_note(name, index)
        return index

    def _enrol(self) -> dict[int, Video]:
        """Refuse if the edits are of other content. A folder of footage may gain or lose videos."""
        source, store = self.source, self.store
        if not self.revision:
            if store.note("source") != self._summary():
                store.empty()
            store.set_note("source", self._summary())
        known = store.note("videos") or {}  # by title: its id and fingerprint
        strangers = [video for video in source.videos if video.title not in known]
        changed = [
            x for x in source.videos if known.get(x.title, [x.fingerprint])[-1] != x.fingerprint
        ]
        may_grow = source.kind == "footage" and len(strangers) < len(source.videos)
        if changed or (known and strangers and not may_grow):
            raise MmvisError(
                f"{self.out} holds edits of something else, or {(changed or strangers)[0].title} "
                f"in {source.path} has changed since. Put the original back, or start afresh with "
                "another --out."
            )
        for video in strangers:
            known[video.title] = len(known) + 1, video.fingerprint
        store.set_note("videos", known)
        return {known[video.title][0]: video for video in source.videos}

    def _summary(self) -> list[list[str]]:
        return [[video.title, video.fingerprint] for video in self.source.videos]


@contextmanager
def open_project(
    path: Path, out: Path | None = None, frames: Path | None = None
) -> Iterator[Project]:
    """No other process can open `out` meanwhile. By default it lies beside the source."""
    place = place_of(path)
    place = place.resolve() if place.name in ("", "..") else place
    out = out or place.with_name(f"{place.name}.edits")
    source = open_source(path, out, frames)
    with locked(out / STORE, "--out"), closing(Store(out / STORE)) as store:
        yield Project(source, store, out)
