"""Reads the arenas of `mmvis track --arenas`, within each of which the objects are counted."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.base.files import write_json
from mmvis.base.outputs import move_aside
from mmvis.measures.arenas import Arenas
from mmvis.measures.scene import require_fit
from mmvis.measures.zones_file import ZONES_FILE, ZonesFile, read_zones
from mmvis.pipelines.sources import titles_for
from mmvis.structures.video_info import VideoInfo
from mmvis.video.footage import Footage


class ArenaFile:
    """Holds a file of zones that has arenas."""

    def __init__(self, path: Path) -> None:
        self.path, self.zones = path, read_zones(path)
        if not has_arenas(self.zones):
            raise MmvisError(f"{path} has no arenas. docs/measuring.md says how to list them.")

    def __str__(self) -> str:
        """Names the arenas alone, so that other zones may be added without tracking again."""
        return _digest(self.zones)

    def of(self, info: VideoInfo) -> Arenas:
        """Returns a video's arenas, and refuses if it has none or they do not fit it."""
        return _arenas_of(self.zones, info, self.path)

    def most(self) -> int:
        """Returns the most arenas that any video has."""
        return max(len(Arenas(layout, 1.0)) for layout in (self.zones, *self.zones.videos.values()))

    def copy_to(self, out: Path) -> None:
        """Puts the file where `measure` looks for it, unless one with these arenas is there."""
        if (path := out / ZONES_FILE).exists():
            if _digest(read_zones(path)) == str(self):
                return
            move_aside(out, [path])
        write_json(path, self.zones)


def has_arenas(zones: ZonesFile) -> bool:
    """Tells whether any video has arenas."""
    return any(layout.arenas for layout in (zones, *zones.videos.values()))


def require_arenas(zones: ZonesFile, videos: Sequence[Footage], where: object) -> None:
    """Refuses, before a training, the arenas that tracking these videos would refuse after it."""
    for title, video in zip(titles_for(videos, set()), videos, strict=True):
        info = VideoInfo(title)
        with suppress(MmvisError):  # Tracking will say that it cannot be read.
            info.size, info.pixel_aspect = video.size, float(video.pixel_aspect)
        if info.size:
            _arenas_of(zones, info, where)


def _arenas_of(zones: ZonesFile, info: VideoInfo, where: object) -> Arenas:
    layout = zones.of(info.title)
    if not (arenas := Arenas(layout, require_fit(layout, info))):
        raise MmvisError(f"{where} has no arenas for {info.title}. Give it some.")
    _ = arenas.map  # This refuses arenas that overlap.
    return arenas


def _digest(zones: ZonesFile) -> str:
    arenas = zones.arenas, {title: x.arenas for title, x in zones.videos.items() if x.arenas}
    return hashlib.sha256(msgspec.json.encode(arenas, order="sorted")).hexdigest()[:8]
