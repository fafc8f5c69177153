"""From tracks to distances, speeds, zones and lines. Nothing here needs torch."""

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
from mmvis.measures.measurer import Measures, Survey
from mmvis.measures.paths import Method
from mmvis.measures.plots import plot_video
from mmvis.measures.zones_file import PLACES, VERSION, Scale, ZonesFile, read_zones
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
    """Distances, speeds, times in zones and crossings of lines, as `mmvis measure` gives them.

    Args:
        tracks: a folder from `mmvis track`, its tracks.csv, what `load_tracks` gives, or a table.
        zones: a file of zones, lines and scale, or its content. Default: the folder's zones.json.
        scale: as in "412px=30cm". It replaces the file's.
        fps: the rate at which the frames were recorded. It replaces the table's times.
        stride: every how many frames were tracked, if no videos.csv tells.
        smooth: how many positions are averaged; an odd number.
        max_gap: the most missed frames in a row that a straight line bridges.
        min_frames: leave out tracks that are found in fewer.
        out: a folder for the tables and, with `plots`, the plots. By default nothing is written.
    """
    method = Method(smooth, max_gap, min_frames, fps, stride)
    videos = _open(tracks)
    folder = videos if isinstance(videos, TracksFolder) else None
    if zones is None and folder is not None and (folder.path / PLACES).is_file():
        log.info("Zones, lines and scale are from %s", zones := folder.path / PLACES)
    places, titles = _places(zones, scale), list(videos)
    _require_videos(places, titles if folder is None else folder.infos)
    for warning in [] if folder is None else folder.warnings():
        log.warning("%s", warning)

    survey = Survey(places, method)
    with ExitStack() as stack:
        names = [PER_TRACK, _ZONES, _LINES, _PLOTS, _METHOD]
        inputs = [Path(x) for x in (tracks, zones) if isinstance(x, str | PathLike)]
        files = stack.enter_context(claim(Path(out), names, inputs=inputs)) if out else None
        drafts = stack.enter_context(files.writing(_PLOTS)) if files and plots else None
        bar = stack.enter_context(progress_bar("Measuring", len(titles), "video"))
        for title, name in zip(titles, file_names_for(x or "tracks" for x in titles), strict=True):
            measured = survey.add(video := videos[title])
            footage = _footage(folder, title) if files and folder is not None else None
            if drafts:
                plot_video(video.info, measured, footage, drafts / f"{name}.png")
            bar.update()
        if drafts:
            drafts.mkdir(exist_ok=True)
        measures = survey.finish()
        if files:
            _write(files, measures, survey, plots)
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


def _places(zones: Any, scale: str | None) -> ZonesFile:
    if not isinstance(zones, str | PathLike | Mapping | None):
        raise MmvisError(f"zones is a {type(zones).__name__}. Give a file's path, or a dict.")
    places = read_zones({} if zones is None else zones)
    if scale is None:
        return places
    videos = {k: msgspec.structs.replace(own, scale=None) for k, own in places.videos.items()}
    return msgspec.structs.replace(places, scale=Scale.parse(scale), videos=videos)


def _require_videos(places: ZonesFile, titles: Collection[str]) -> None:
    if unknown := [video for video in places.videos if video not in titles]:
        raise MmvisError(
            f"The zones name a video {unknown[0]!r}, and the tracks have none. "
            + suggestion(unknown[0], titles)
        )


def _write(files: Claim, measures: Measures, survey: Survey, plots: bool) -> None:
    """Whatever an earlier run wrote and this one does not would mislead, and is moved."""
    tables = {PER_TRACK: measures.tracks, _ZONES: measures.zones, _LINES: measures.lines}
    for name, table in tables.items():
        if table:
            files.write(name, to_csv(table))
        else:
            files.discard(name)
    if not plots:
        files.discard(_PLOTS)
    method = {"version": VERSION, "mmvis_version": __version__, **vars(survey.method)}
    with files.writing(_METHOD) as draft:
        write_json(draft, method | {"zones": survey.places})
