"""What the formats share: a video's masks frame by frame, and copies of its frames."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mmvis.base.files import link_or_copy
from mmvis.base.logs import progress_bar
from mmvis.labels.annotations import Track, Video
from mmvis.labels.dataset import Dataset
from mmvis.masks import rle


class Seen(NamedTuple):
    number: int  # of the track in its video, from 1, and 0 for a crowd
    track: Track
    edges: rle.Boundaries


def each_video(dataset: Dataset) -> Iterator[Video]:
    videos = dataset.annotations.videos
    with progress_bar("Exporting", sum(len(video.file_names) for video in videos), "frame") as bar:
        for video in videos:
            yield video
            bar.update(len(video.file_names))


def objects_of(video: Video) -> list[Track]:
    return [track for track in video.tracks if not track.crowd]


def each_frame(video: Video) -> Iterator[list[Seen]]:
    tracks: list[list[tuple[int, Track]]] = [[] for _ in video.file_names]
    crowds = ((0, track) for track in video.tracks if track.crowd)
    for number, track in (*enumerate(objects_of(video), 1), *crowds):
        for frame in track.masks:
            tracks[frame].append((number, track))
    for frame, here in enumerate(tracks):
        yield [Seen(number, track, video.edges(track.masks[frame])) for number, track in here]


def copy_frames(
    dataset: Dataset, video: Video, folder: Path, pattern: str | None = None, first: int = 0
) -> None:
    """With a `pattern`, they are named by their positions."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(map(PurePosixPath, video.file_names), first):
        copy = pattern.format(number) + name.suffix if pattern else name.name
        link_or_copy(dataset.image_root / name, folder / copy)
