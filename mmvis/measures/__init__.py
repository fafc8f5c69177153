"""Measures tracks: their distances, speeds, times in zones and crossings. It needs no torch."""

import logging
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from mmvis import __version__
from mmvis.base.errors import MmvisError, suggestion
from mmvis.base.files import write_json
from mmvis.base.logs import progress_bar
from mmvis.base.names import file_names_for
from mmvis.base.outputs import Claim, claim
from mmvis.base.tables import to_csv
from mmvis.formats.table import table_from
from mmvis.formats.tracks_folder import TracksFolder, open_table
from mmvis.measures.measurer import Measurer, Measures
from mmvis.measures.paths import Method
from mmvis.measures.plots import plot_video
from mmvis.measures.zones_file import VERSION, ZONES_FILE, Calibration, ZonesFile, read_zones
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.footage import Footage

log = logging.getLogger(__name__)

PER_TRACK = "per_track.csv"
_ZONES, _LINES, _PLOTS, _METHOD = "per_zone.csv", "per_line.csv", "plots", "method.json"


def measure(
    tracks: str | Path | VideoTracks | Mapping[str, Any],
    *,
    zones: str | Path | Mapping[str, Any] | None = None,
    scale: str | None = None,
    fps: float | None = None,
    stride: int | None = None,
    smooth: int = 1,
    max_gap: int = 0,
    min_frames: int = 1,
    out: str | Path | None = None,
    plots: bool = True,
) -> Measures:
    """Measures distances, speeds, times in zones and crossings of lines, as `mmvis measure` does.

    Args:
        tracks: a folder from `mmvis track`, its tracks.csv, what `load_tracks` gives, or a table.
        zones: a file of zones, lines and scale, or its content. Default: the folder's zones.json.
        scale: the calibration, as in "412px=30cm". It replaces the file's.
        fps: the rate at which the frames were recorded. It replaces the tracks' times.
        stride: every how many frames were tracked, for a table that is not in its folder.
        smooth: how many positions are averaged; an odd number.
        max_gap: the most missed frames in a row that a straight line bridges.
        min_frames: the fewest frames that a track must be found in to be measured.
        out: a folder for the tables and plots. By default nothing is written.
        plots: whether `out` gets a plot of each video.

    Returns:
        The tables of tracks, zones and lines.
    """
    method = Method(smooth, max_gap, min_frames, fps, stride)
    videos = _open(tracks)
    folder = videos if isinstance(videos, TracksFolder) else None
    if zones is None and folder is not None and (folder.path / ZONES_FILE).is_file():
        log.info("Zones, lines and scale are from %s", zones := folder.path / ZONES_FILE)
    zones_file, titles = _read_zones(zones, scale), list(videos)
    _require_videos(zones_file, titles if folder is None else folder.infos)
    for warning in [] if folder is None else folder.warnings():
        log.warning("%s", warning)

    measurer = Measurer(zones_file, method)
    with ExitStack() as stack:
        names = [PER_TRACK, _ZONES, _LINES, _PLOTS, _METHOD]
        inputs = [Path(x) for x in (tracks, zones) if isinstance(x, str | PathLike)]
        files = stack.enter_context(claim(Path(out), names, inputs=inputs)) if out else None
        drafts = stack.enter_context(files.writing(_PLOTS)) if files and plots else None
        bar = stack.enter_context(progress_bar("Measuring", len(titles), "video"))
        for title, name in zip(titles, file_names_for(x or "tracks" for x in titles), strict=True):
            measured = measurer.add(videos[title])
            footage = _footage(folder, title) if files and folder is not None else None
            if drafts:
                plot_video(measured, footage, drafts / f"{name}.png")
            bar.update()
        if drafts:
            drafts.mkdir(exist_ok=True)
        measures = measurer.finish()
        if files:
            _write(files, measures, measurer, plots)
    return measures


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
        k: msgspec.structs.replace(arena, scale=None) for k, arena in zones_file.videos.items()
    }
    return msgspec.structs.replace(zones_file, scale=Calibration.parse(scale), videos=videos)


def _require_videos(zones_file: ZonesFile, titles: Collection[str]) -> None:
    if unknown := [video for video in zones_file.videos if video not in titles]:
        raise MmvisError(
            f"The zones name a video {unknown[0]!r}, and the tracks have none. "
            + suggestion(unknown[0], titles)
        )


def _write(files: Claim, measures: Measures, measurer: Measurer, plots: bool) -> None:
    """Writes the tables and the method, and moves away earlier files that would now mislead."""
    tables = {PER_TRACK: measures.tracks, _ZONES: measures.zones, _LINES: measures.lines}
    for name, table in tables.items():
        if table:
            files.write(name, to_csv(table))
        else:
            files.discard(name)
    if not plots:
        files.discard(_PLOTS)
    method = {"version": VERSION, "mmvis_version": __version__, **vars(measurer.method)}
    with files.writing(_METHOD) as draft:
        write_json(draft, method | {"zones": measurer.zones})
