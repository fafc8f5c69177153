"""Reads any frame of some footage by its number, which is the one that it has in `frames`."""

import threading
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice, pairwise
from typing import NamedTuple

from mmvis.video.files import VideoFile
from mmvis.video.footage import Footage, FrameFolder
from mmvis.video.frames import Bookmark, Frame, FrameError, frames_that_fit, read_frame

_QUICK_PIXELS = 10**9  # A video of fewer is decoded in a second or two.
_PROBED = 16  # frames
_NEAR = 48  # frames; decoding on is quicker than seeking
_PRECEDING = 12  # frames before a far one that are decoded too; more if the user is stepping back
_MOST_KEPT = 128

_Numbered = Generator[tuple[int, Callable[[int], Frame]], None, None]


class FrameIndex(NamedTuple):
    """Lists the frames of some footage, in their order."""

    numbers: list[int]
    times: list[float | None]
    stamps: list[int | None]  # Unless every frame has one, a file is read from its start.
    starts: list[int]  # the position of each file's first frame

    def frames(self) -> list[Bookmark]:
        """Returns each frame's number and time."""
        return [*map(Bookmark, self.numbers, self.times)]

    def position(self, number: int) -> int | None:
        """Returns where a frame stands in the lists, if the footage has that frame."""
        position = bisect_left(self.numbers, number)
        return position if number in self.numbers[position : position + 1] else None


def index_of(footage: Footage, thorough: bool = False) -> FrameIndex:
    """Lists the frames by decoding them, or for a long MP4 or Matroska file from its packets.

    A list from the packets includes the frames that cannot be decoded. `thorough` rules it out.
    """
    if isinstance(footage, VideoFile) and not thorough and (listed := listed_index(footage)):
        return listed
    index = FrameIndex([], [], [], [])
    for position, frame in enumerate(footage.frames()):
        index.numbers.append(frame.number)
        index.times.append(frame.time)
        index.stamps.append(frame.bookmark.stamp)
        if frame.bookmark.file == len(index.starts):
            index.starts.append(position)
    return index


def listed_index(video: VideoFile) -> FrameIndex | None:
    """Lists a long file's frames from its packets, or gives None if that is not dependable."""
    stamps, unit = video.listed_stamps() or ([], 0)
    if len(stamps) * video.size[0] * video.size[1] < _QUICK_PIXELS or not _ascend(stamps):
        return None
    with closing(video.stamped_from(None)) as frames:
        if [stamp for stamp, _ in islice(frames, _PROBED)] != stamps[:_PROBED]:
            return None
    numbers, rate = range(len(stamps)), video.given_rate
    times = [float(x / rate) if rate else (stamps[x] - stamps[0]) * float(unit) for x in numbers]
    return FrameIndex([*numbers], [*times], [*stamps], [0])


def _ascend(stamps: list[int]) -> bool:
    return all(earlier < later for earlier, later in pairwise(stamps))


class Seeker:
    """Gives any frame of some footage by its number."""

    def __init__(self, footage: Footage, index: FrameIndex) -> None:
        self.footage, self.index = footage, index
        self._lock, self._open = threading.Lock(), dict[int, _FileSeeker]()

    def __getitem__(self, number: int) -> Frame:
        footage, starts = self.footage, self.index.starts
        if (position := self.index.position(number)) is None:
            raise FrameError(f"{footage.path} has no frame {number}.")
        if isinstance(footage, FrameFolder):
            return read_frame(footage.files[position], footage.size, footage.scales)
        file = bisect_right(starts, position) - 1
        with self._lock:
            if file not in self._open:
                video = footage if isinstance(footage, VideoFile) else footage.videos[file]
                stamps = self.index.stamps[starts[file] : [*starts, None][file + 1]]
                known = [stamp for stamp in stamps if stamp is not None]
                is_usable = len(known) == len(stamps) and _ascend(known)
                self._open = {file: _FileSeeker(video, known if is_usable else None)}
            return self._open[file].read(position - starts[file])

    def close(self) -> None:
        """Frees the decoder and the frames that it has kept."""
        with self._lock:
            self._open.clear()


class _FileSeeker:
    """Reads one file's frames by position, and keeps the latest, so that stepping back is quick."""

    def __init__(self, video: VideoFile, stamps: list[int] | None) -> None:
        self.video, self.stamps = video, stamps
        self._kept = OrderedDict[int, Callable[[int], Frame]]()
        self._stream: _Numbered | None = None
        self._next = 0

    def read(self, number: int) -> Frame:
        """Returns the frame at that position."""
        if number not in self._kept:
            self._decode_to(number)
        return self._kept[number](number)

    def _decode_to(self, number: int) -> None:
        distance = number - self._next
        if distance >= 0 and (distance < _NEAR or not self.stamps) and self._read_on(number):
            return
        # Some containers seek past the mark, so each try starts further back.
        starts = [number - back for back in (0, 8, 64, 512) if self.stamps and back < number]
        needed = number - (_MOST_KEPT if number + 1 in self._kept else _PRECEDING)
        for start in (*starts, 0):
            self._stream = _numbered(self.video, self.stamps, start, max(needed, 0))
            self._next = 0
            if self._read_on(number):
                return
        raise FrameError(f"Cannot decode frame {number} of {self.video.path}. The file is damaged.")

    def _read_on(self, wanted: int) -> bool:
        room = min(2 * frames_that_fit(self.video.size), _MOST_KEPT)
        for number, load in self._stream or ():
            self._kept[number], self._next = load, number + 1
            self._kept.move_to_end(number)
            if len(self._kept) > room:
                self._kept.popitem(last=False)
            if number >= wanted:
                return number == wanted
        return False


def _numbered(video: VideoFile, stamps: list[int] | None, start: int, needed: int) -> _Numbered:
    marks = (stamps[number] if stamps and number else None for number in (start, needed))
    with closing(video.stamped_from(*marks)) as frames:
        for count, (stamp, load) in enumerate(frames):
            if not stamps:
                yield count, load
            elif stamp in stamps[(number := bisect_left(stamps, stamp or 0)) : number + 1]:
                yield number, load
