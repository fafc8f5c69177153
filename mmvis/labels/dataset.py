"""Opens a data set: an annotation file together with its frames on disk."""

import logging
import os
from collections import defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cache
from pathlib import Path

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.config.schema import SplitConfig
from mmvis.config.sections import Plugin
from mmvis.labels.annotations import Annotations, Video
from mmvis.labels.checking import read_checked_annotations
from mmvis.labels.layouts import find_annotations, find_image_root
from mmvis.labels.readers import read_through
from mmvis.video.footage import FrameFolder
from mmvis.video.frames import DepthScales, require_size, single_frame_size

log = logging.getLogger(__name__)

_VIDEOS_LISTED = 20


@dataclass(frozen=True)
class Dataset:
    """Holds an annotation file and the folder under which its frames lie."""

    annotations: Annotations
    image_root: Path
    scales: DepthScales = field(default_factory=DepthScales, compare=False, repr=False)

    def footage(self, video: Video, rate: Fraction | None = None) -> FrameFolder:
        """Returns a video's listed frames as footage."""
        files = [self.image_root / name for name in video.file_names]
        return FrameFolder(files[0].parent, files, rate, (video.width, video.height), self.scales)


def open_split(split: SplitConfig) -> Dataset:
    """Opens a config's `data.val` or `data.test`."""
    return open_dataset(*split.sources[0], split.reader)


def open_dataset(ann_file: str, img_prefix: str, reader: Plugin | None = None) -> Dataset:
    """Finds and loads a split, by a user's `reader` if given, and makes sure of all its frames."""
    path = Path(ann_file) if reader else find_annotations(ann_file)
    content = read_through(reader, path) if reader else None
    annotations = read_checked_annotations(path, content=content)
    videos = annotations.videos
    root = find_image_root(img_prefix, annotations)
    _require_frames(annotations, root)
    for video in videos:
        first = root / video.file_names[0]
        if size := single_frame_size(first):
            require_size(first, size, (video.width, video.height))
    frames = sum(len(video.file_names) for video in videos)
    counts = f"{counted(len(videos), 'video')}, {counted(frames, 'frame')}"
    counts = counted(frames, "picture") if annotations.pictures else counts
    log.info("%s: %s in %s", annotations.path, counts, root)
    return Dataset(annotations, root)


def _require_frames(annotations: Annotations, root: Path) -> None:
    @cache
    def files_in(folder: str) -> set[str]:
        """Lists a folder once, since a look-up for each frame is slow on a cluster."""
        return set(next(os.walk(root / folder), ("", [], []))[2])

    missing = defaultdict(list)
    for video in annotations.videos:
        for file_name in video.file_names:
            folder, name = os.path.split(file_name)
            if name not in files_in(folder) and not (root / file_name).is_file():
                missing[video.name].append(name)
    if missing:
        lines = [f"  {video}: {listing(names)}" for video, names in missing.items()]
        if len(lines) > _VIDEOS_LISTED:
            lines[_VIDEOS_LISTED:] = [f"  and {counted(len(lines) - _VIDEOS_LISTED, 'more video')}"]
        raise MmvisError(
            f"{root} lacks {sum(map(len, missing.values()))} of the frames that "
            f"{annotations.path} lists:\n" + "\n".join(lines) + "\nRestore them, or remove "
            "those videos from the file."
        )
