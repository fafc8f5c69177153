"""Runs a video's tracker over its frames, and saves and restores it between runs."""

import pickle
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import accumulate, chain, groupby, pairwise, zip_longest
from operator import itemgetter
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from mmvis.base.errors import MmvisError, counted
from mmvis.base.groups import Ints
from mmvis.base.prefetch import in_lists, prefetch
from mmvis.base.processes import NO_PROCESSES, SideProcesses
from mmvis.config.footage import MAX_AGE, MIN_SCORE
from mmvis.config.plugins import build_plugin
from mmvis.config.tracker import AnyTracker, QueryTrackerConfig, TrackerConfig, TrackerPlugin
from mmvis.formats.pickles import load_plain_pickle
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.footage import FootageTracker
from mmvis.tracking.online import DROPPED, OnlineTracker
from mmvis.video.frames import Frame

# Raise this when a built-in tracker's attributes change, so that no older state is restored.
_STATE_VERSION = 4
_PARTS = ("mmvis.tracking.motion", "mmvis.tracking.cues")  # of the tracker for footage


class Tracker(Protocol):
    """Links the detections of one video into tracks. A new one is made for each video.

    With `wants_images = True`, it gets each frame's `image`. A method `finish()` is called after
    the last frame, and returns a dict from tracks to those that they join, or to -1 to drop them.
    """

    def update(self, detections: FrameDetections) -> ArrayLike:
        """Takes the next frame, even an empty one, and gives each detection a track from 0, or -1.

        A detection that gets -1 is dropped.
        """


def new_tracker(min_score: float = MIN_SCORE, max_age: int | None = MAX_AGE) -> Tracker:
    """Builds the tracker that `mmvis track` uses, to link any detections of one video.

    It needs no model and no torch. If you have masks or embeddings, add them to a frame's
    detections, as in `found._replace(embeddings=array)`.

    Args:
        min_score: the least score that opens a track. Fainter detections may continue one.
        max_age: the frames that a track may go unseen, or None for any number.

    Returns:
        A `Tracker`, whose `update` takes each frame's `FrameDetections` and returns their tracks.
    """
    return FootageTracker(min_score, max_age)


def build_tracker(config: AnyTracker) -> Tracker:
    """Builds the tracker that a config's `test_cfg.tracker` describes."""
    if isinstance(config, TrackerPlugin):
        return build_plugin(config, "test_cfg.tracker", ("update",))
    if not config.for_footage:
        return OnlineTracker(config) if isinstance(config, TrackerConfig) else QueryTracker()
    if isinstance(config, QueryTrackerConfig):
        return FootageTracker(config.open_thr, config.max_age, max_jump=config.max_jump)
    return FootageTracker(config.open_thr, config.max_age, config.max_tracks)


class QueryTracker:
    """Makes each query id one track, as VidEoMT does on a benchmark."""

    def update(self, detections: FrameDetections) -> ArrayLike:
        """Returns the query ids."""
        assert detections.slots is not None
        return detections.slots


class Linker:
    """Fills in the tracks of one video's frames, from the answers of its tracker.

    The built-in trackers make many small NumPy calls, so any `processes` run them.
    """

    def __init__(self, config: AnyTracker, processes: SideProcesses = NO_PROCESSES) -> None:
        self.config, self.tracker = config, build_tracker(config)
        self.processes = NO_PROCESSES if isinstance(config, TrackerPlugin) else processes
        self.first_track = 1  # the id of the tracker's track 0
        self.wants_images = bool(getattr(self.tracker, "wants_images", False))
        self.is_offline = hasattr(self.tracker, "finish")

    def link(
        self,
        frames: Sequence[FrameDetections],
        times: Sequence[float | None] = (),
        images: Iterable[Frame] = (),
    ) -> list[FrameDetections]:
        """Links the next frames, at any `times`, and returns the objects that the tracker keeps.

        Only a tracker that wants them takes anything from `images`, one for each frame.
        """
        sent = _Frames(frames, isinstance(self.tracker, FootageTracker))
        if self.wants_images:
            pixels = iter(images)
            sent[:] = (frame._replace(image=next(pixels, None)) for frame in frames)
        self.tracker, answers = self.processes.call(_update, self.tracker, sent, times)
        linked = []
        for frame, answer in zip(frames, answers, strict=True):
            tracks = np.array(answer, np.int64)
            none = np.empty((len(tracks), 0), np.float32)
            frame = frame._replace(tracks=tracks + self.first_track, embeddings=none)
            linked.append(frame.select(tracks != DROPPED) if DROPPED in answer else frame)
        return linked

    def finish(self, frames: Ints, tracks: Ints) -> Ints:
        """Asks an offline tracker for its last word, and returns each row's final id, or 0.

        The rows are the video's linked detections, with their `frames` and `tracks`.
        """
        tracker: Any = self.tracker
        joins, where = tracker.finish(), f"{type(tracker).__name__}.finish"
        if not isinstance(joins, Mapping) or not all(
            isinstance(x, int | np.integer) and x >= DROPPED for pair in joins.items() for x in pair
        ):
            raise MmvisError(f"{where} must return a dict from tracks to tracks, or to -1.")
        ids, rows = np.unique(tracks, return_inverse=True)
        for place, track in enumerate((ids - self.first_track).tolist()):
            if track >= 0 and track in joins:
                ids[place] = 0 if joins[track] == DROPPED else joins[track] + self.first_track
        final = ids[rows]
        pairs, counts = np.unique(
            np.stack([frames, final])[:, final > 0], axis=1, return_counts=True
        )
        for frame, track in pairs.T[counts > 1][:1].tolist():
            raise MmvisError(
                f"{where} gave the track {track - self.first_track} to two detections of frame "
                f"{frame}. Join only tracks that share no frame."
            )
        return final

    def save(self) -> bytes:
        """Returns the tracker's state, or nothing for a user's tracker that cannot be pickled."""
        try:
            return pickle.dumps((_STATE_VERSION, self.first_track, self.tracker))
        except Exception:  # Pickling runs the tracker's own code.
            return b""

    def restore(self, state: bytes) -> bool:
        """Takes up a saved state, and tells whether that was possible.

        A folder of tracks may come from anyone, so only plain values and the classes of the
        tracker's own modules are unpickled.
        """
        modules = {type(self.tracker).__module__, type(self.config).__module__, *_PARTS}
        try:
            version, first_track, tracker = load_plain_pickle(state, modules)
        except Exception:  # A pickle can hold anything.
            return False
        if version == _STATE_VERSION:
            self.first_track, self.tracker = first_track, tracker
        return version == _STATE_VERSION


def link_video(config: AnyTracker, frames: Iterable[FrameDetections]) -> list[FrameDetections]:
    """Links all the frames of one video."""
    return list(link_videos(config, [frames]))


def link_videos(
    config: AnyTracker,
    videos: Iterable[Iterable[FrameDetections]],
    processes: SideProcesses = NO_PROCESSES,
    group: int = 16,
    images: Iterable[Frame] = (),
) -> Generator[FrameDetections, None, None]:
    """Links one video after another, and yields all of their frames.

    With `processes`, a `group` of frames is linked while the caller's thread makes the next.
    `images` are those of all frames, and are read only for a tracker that wants them.
    """
    pixels = iter(images)

    def groups() -> Iterator[tuple[Linker, list[FrameDetections]]]:
        for frames in videos:
            linker = Linker(config, processes)
            yield from ((linker, some) for some in in_lists(frames, group))

    def link(job: tuple[Linker, list[FrameDetections]]) -> tuple[Linker, list[FrameDetections]]:
        return job[0], job[0].link(job[1], images=pixels)

    with closing(prefetch(link, groups(), 1, room=1 if processes else 0)) as linked:
        for linker, parts in groupby(linked, itemgetter(0)):
            frames = chain.from_iterable(some for _, some in parts)
            yield from _finished(linker, list(frames)) if linker.is_offline else frames


def _finished(linker: Linker, frames: list[FrameDetections]) -> Iterator[FrameDetections]:
    """Yields a whole video's linked frames, with the final tracks of its offline tracker."""
    lengths = [len(frame.scores) for frame in frames]
    tracks = np.array([track for frame in frames for track in frame.track_ids()], np.int64)
    final = linker.finish(np.arange(len(frames)).repeat(lengths), tracks)
    for frame, ids in zip(frames, np.split(final, np.cumsum(lengths)[:-1]), strict=True):
        yield frame._replace(tracks=ids).select(ids > 0)


class _Frames(list[FrameDetections]):
    """Lists frames that go to another process as a few long arrays, and with masks if needed.

    Pickling every frame's small arrays would take a tenth of the main process's time.
    """

    def __init__(self, frames: Iterable[FrameDetections], with_masks: bool) -> None:
        super().__init__(frames)
        self.with_masks = with_masks

    def __reduce__(self) -> tuple[Any, ...]:
        names = self[0].arrays() if self else ()
        arrays = {name: _joined([getattr(x, name) for x in self]) for name in names}
        masks = [mask for x in self for mask in x.masks] if self.with_masks else []
        return _split, (arrays, masks, [len(frame.scores) for frame in self])


def _joined(arrays: list[Any]) -> Any:
    """Concatenates arrays of one type. NumPy would queue for the interpreter lock after each."""
    buffers: list[Any] = [np.ascontiguousarray(array) for array in arrays]
    values = np.frombuffer(bytearray().join(buffers), arrays[0].dtype)
    return values.reshape(sum(map(len, arrays)), *arrays[0].shape[1:])


def _split(arrays: dict[str, Any], masks: list[Any], lengths: list[int]) -> list[FrameDetections]:
    return [
        FrameDetections(masks=masks[a:z], **{name: x[a:z] for name, x in arrays.items()})
        for a, z in pairwise(accumulate(lengths, initial=0))
    ]


def _update(
    tracker: Tracker, frames: Iterable[FrameDetections], times: Sequence[float | None]
) -> tuple[Tracker, list[Any]]:
    """Returns the tracker as it is after these frames, and its checked answer for each."""
    answers = []
    for frame, time in zip_longest(frames, times):
        tracks = np.asarray(tracker.update(frame._replace(time=time))).tolist()
        if not _are_tracks(tracks, len(frame.scores)):
            raise MmvisError(
                f"{type(tracker).__name__}.update gave {tracks} for "
                f"{counted(len(frame.scores), 'detection')}. It must give each a whole number: a "
                "track from 0, at most once in a frame, or -1."
            )
        answers.append(tracks)
    return tracker, answers


def _are_tracks(tracks: Any, count: int) -> bool:
    if not isinstance(tracks, list) or len(tracks) != count:
        return False
    kept = [track for track in tracks if track != DROPPED]
    return {*map(type, kept)} <= {int} and min(kept, default=0) >= 0 and len({*kept}) == len(kept)
