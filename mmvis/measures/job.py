"""Runs a whole measurement: opens the tracks, measures each video, and writes the folder."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import pandas

from mmvis import __version__
from mmvis.base.errors import MmvisError, suggestion
from mmvis.base.files import atomic_write, write_bytes, write_json
from mmvis.base.logs import kept_warnings, progress
from mmvis.base.names import file_names_for
from mmvis.base.outputs import Claim, claim
from mmvis.base.tables import to_csv
from mmvis.formats.table import table_from
from mmvis.formats.tracks_folder import TracksFolder, open_table
from mmvis.measures.behaviour import Behaviour
from mmvis.measures.frames import COLUMNS as FRAME_COLUMNS
from mmvis.measures.frames import frame_tables, write_frames
from mmvis.measures.groups import COLUMNS as GROUP_COLUMNS
from mmvis.measures.groups import group_table
from mmvis.measures.measurer import FILES, Measurer, Measures
from mmvis.measures.method import Method
from mmvis.measures.notes import doubts_of, paragraph, values_used
from mmvis.measures.plots import Plots
from mmvis.measures.report import report
from mmvis.measures.timeline import Columns
from mmvis.measures.zones_file import ZONES_FILE, Calibration, ZonesFile, read_zones
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.footage import Footage

log = logging.getLogger(__name__)

REPORT = "report.html"

_VERSION = 2  # of method.json
_FRAMES, _PLOTS, _BORIS, _METHOD = "per_frame.csv", "plots", "boris", "method.json"
_BY_TIME = {"bins": "by_bin", "periods": "by_period"}
_OUTPUTS = (*FILES.values(), _FRAMES, *_BY_TIME.values(), _PLOTS, _BORIS, REPORT, _METHOD)


@dataclass
class Job:
    """Holds the arguments of `measure`, which describes them."""

    tracks: Any
    zones: Any
    scale: str | None
    sheet: Any
    group_by: Sequence[str] | None
    method: Method
    out: str | Path | None
    plots: bool | str
    boris: bool

    def run(self, keep_frames: bool) -> Measures:
        """Measures all videos. The rows of their frames stay in memory only if `keep_frames`."""
        if self.plots not in (True, False, "pdf", "svg"):
            raise MmvisError(f"plots is {self.plots!r}. Give True, False, 'pdf' or 'svg'.")
        with ExitStack() as stack:
            warnings = stack.enter_context(kept_warnings())
            videos = _open(self.tracks)
            folder = videos if isinstance(videos, TracksFolder) else None
            measurer = self._measurer(videos, folder)
            by, names = measurer.sheet.groups(self.group_by), _file_names(videos)
            measurer.sheet.require_free([*FRAME_COLUMNS, *{*GROUP_COLUMNS}.intersection(by)])
            writer, frames = None, list[pandas.DataFrame]()
            if self.out:
                given = self.tracks, self.zones, self.sheet
                inputs = [Path(x) for x in given if isinstance(x, str | PathLike)]
                files = stack.enter_context(claim(Path(self.out), _OUTPUTS, inputs=inputs))
                writer = _Writer(files, stack.enter_context(ExitStack()), self, measurer, names)
            for title in progress(videos, "Measuring", "video"):
                behaviour, tracks = measurer.add(videos[title])
                if keep_frames:
                    frames += frame_tables(behaviour, tracks, measurer.unit, measurer.has_periods)
                if writer:
                    writer.add(behaviour, tracks, _footage(folder, title) if folder else None)
                del behaviour  # It would double the memory while the next video is measured.
            by_kind: dict[str, Any] = {
                kind: Measures(**tables, groups=group_table(tables, by, measurer.unit))
                for kind, tables in measurer.finish().items()
            }
            every = pandas.concat(
                frames or [pandas.DataFrame(columns=FRAME_COLUMNS)], ignore_index=True
            )
            measures = replace(by_kind.pop("whole"), frames=every, **by_kind)
            if writer:
                writer.finish(measures, by, warnings)
        return measures

    def _measurer(self, videos: Mapping[str, VideoTracks], folder: TracksFolder | None) -> Measurer:
        if self.zones is None and folder is not None and (folder.path / ZONES_FILE).is_file():
            self.zones = folder.path / ZONES_FILE
            log.info("Zones, lines and scale are from %s", self.zones)
        zones_file = _read_zones(self.zones, self.scale)
        known = {title: x.info for title, x in videos.items()} if folder is None else folder.infos
        _require_videos(zones_file, known)
        for warning in [] if folder is None else folder.warnings():
            log.warning("%s", warning)
        return Measurer(zones_file, self.method, {x: known[x] for x in videos}, self.sheet)


@dataclass
class _Writer:
    """Writes the folder. Its files appear when `drafts` is closed, and none does after a fault."""

    files: Claim
    drafts: ExitStack
    job: Job
    measurer: Measurer
    names: dict[str, str]  # of each video's files, by its title
    used: dict[str, Any] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.paths = {x: self.drafts.enter_context(self.files.writing(x)) for x in _OUTPUTS}
        self.frames: BinaryIO = self.drafts.enter_context(atomic_write(self.paths[_FRAMES]))
        formats = ["png", *([self.job.plots] if isinstance(self.job.plots, str) else [])]
        self.plots = Plots(self.paths[_PLOTS], formats, self.measurer.unit)

    def add(self, behaviour: Behaviour, tracks: Columns, footage: Footage | None) -> None:
        """Writes the frames and the plots of one video, whose tracks have these names."""
        scene, measurer = behaviour.scene, self.measurer
        tables = frame_tables(behaviour, tracks, measurer.unit, measurer.has_periods)
        texts = [*self.names, *scene.video.info.classes, *measurer.texts()]
        write_frames(self.frames, tables, scene.pixel, texts)
        self.used[scene.title] = values_used(behaviour)
        if self.job.plots:
            self.doubts += doubts_of(scene)
            self.plots.add_video(behaviour, tracks, footage, self.names[scene.title])

    def finish(self, measures: Measures, by: list[str], warnings: list[str]) -> None:
        """Writes all that covers every video, and moves away earlier files that would mislead."""
        measurer, paths = self.measurer, self.paths
        for table, name in FILES.items():
            if columns := getattr(measures, table):
                write_bytes(paths[name], to_csv(columns))
            for kind, folder in _BY_TIME.items():
                if columns := getattr(getattr(measures, kind), table, None):
                    write_bytes(paths[folder] / name, to_csv(columns))
        if self.job.boris:
            from mmvis.measures.boris import write_boris

            for title, bouts in pandas.DataFrame(measures.bouts).groupby("video"):
                write_boris(paths[_BORIS] / f"{self.names[title]}.xlsx", bouts)
        has_zones = bool(measures.zones or measures.lines)
        text = paragraph(measurer.method, [*self.used.values()], measurer.unit, has_zones)
        if measures.groups:
            text += (
                " A group's animals that shared an arena or video were averaged into one replicate."
            )
        method = {"version": _VERSION, "mmvis_version": __version__, "methods": text}
        method |= measurer.method.as_json() | {"group_by": by, "unit": measurer.unit}
        write_json(paths[_METHOD], method | {"zones": measurer.zones, "videos": self.used})
        if self.job.plots:
            self.plots.add_groups(measures, by)
            doubts = [*dict.fromkeys(warnings), *self.doubts]
            write_bytes(paths[REPORT], report(measures, self.plots, doubts, text).encode())
        for name in _OUTPUTS:
            if name != _FRAMES and not paths[name].exists():
                self.files.discard(name)


def _file_names(titles: Collection[str]) -> dict[str, str]:
    return dict(zip(titles, file_names_for(x or "tracks" for x in titles), strict=True))


def _open(tracks: Any) -> Mapping[str, VideoTracks]:
    """Returns the videos by title, whichever form the tracks were given in."""
    if isinstance(tracks, str | PathLike):
        return open_table(Path(tracks))
    if isinstance(tracks, VideoTracks):
        return {tracks.info.title: tracks}
    if isinstance(tracks, TracksFolder):
        return tracks
    if not hasattr(tracks, "keys"):  # A DataFrame is no Mapping.
        raise MmvisError(
            f"tracks is a {type(tracks).__name__}. Give a folder from mmvis track, or a table from "
            "mmvis.columns."
        )
    return table_from(tracks)


def _footage(folder: TracksFolder, title: str) -> Footage | None:
    """Finds a video's footage. Measures do not need it, but a change to it is worth a warning."""
    try:
        return folder.footage(title)
    except MmvisError:
        if (info := folder.infos[title]).path and info.path.exists():
            log.warning(
                "%s has changed since it was tracked. These are its old tracks.", info.source
            )
        return None


def _read_zones(zones: Any, scale: str | None) -> ZonesFile:
    """Reads the zones. A calibration in `scale` replaces every one that they state."""
    if not isinstance(zones, str | PathLike | Mapping | None):
        raise MmvisError(f"zones is a {type(zones).__name__}. Give a file's path, or a dict.")
    zones_file = read_zones({} if zones is None else zones)
    if scale is None:
        return zones_file
    videos = {
        k: msgspec.structs.replace(layout, scale=None) for k, layout in zones_file.videos.items()
    }
    return msgspec.structs.replace(zones_file, scale=Calibration.parse(scale), videos=videos)


def _require_videos(zones_file: ZonesFile, titles: Collection[str]) -> None:
    if unknown := [video for video in zones_file.videos if video not in titles]:
        raise MmvisError(
            f"The zones name a video {unknown[0]!r}, and the tracks have none. "
            + suggestion(unknown[0], titles)
        )
