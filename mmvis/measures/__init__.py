"""Turns tracks into behaviour: distances, zones, bouts, contacts and groups. It needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmvis.measures.method import Method
from mmvis.structures.video_tracks import VideoTracks

if TYPE_CHECKING:
    from mmvis.measures.measurer import Measures


def measure(
    tracks: str | Path | VideoTracks | Mapping[str, Any],
    *,
    zones: str | Path | Mapping[str, Any] | None = None,
    scale: str | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    bin: float | str | None = None,
    sheet: str | Path | Mapping[str, Any] | None = None,
    group_by: Sequence[str] | None = None,
    fps: float | None = None,
    stride: int | None = None,
    smooth: int | None = None,
    max_gap: int | None = None,
    min_frames: int = Method.min_frames,
    immobile_speed: float = Method.immobile_speed,
    freezing_change: float | None = None,
    min_bout: float = Method.min_bout,
    contact_gap: float = Method.contact_gap,
    out: str | Path | None = None,
    plots: bool | str = True,
    boris: bool = False,
) -> "Measures":
    """Measures the behaviour of tracked animals, as `mmvis measure` does.

    Freezing and contacts need masks, so a plain table gives neither. If a table has the column
    `pixel_aspect`, as `columns` adds it for pixels that are not square, that is allowed for.

    Args:
        tracks: a folder from `mmvis track`, its tracks.csv, what `load_tracks` gives, or a table.
        zones: a file of arenas, zones, lines, periods and scale, or its content. By default it is
            the folder's zones.json.
        scale: the calibration, as in "412px=30cm". It replaces the file's.
        start: when to begin: seconds, or text such as "1:30" or "2250f".
        end: when to stop, in the same way.
        bin: how long each bin of time is, in the same way.
        sheet: a CSV or Excel file, or a table, that gives videos, arenas or tracks more columns.
        group_by: the sheet's columns that make the groups.
        fps: the rate at which the frames were recorded. It replaces the tracks' times.
        stride: every how many frames were tracked, for a table that is not in its folder.
        smooth: how many positions are averaged, an odd number, in place of the noise's removal.
        max_gap: the most missed frames in a row that are bridged. By default, half a second's.
        min_frames: the fewest frames that a track must be found in to be measured.
        immobile_speed: the most body lengths a second of an immobile animal.
        freezing_change: the most that the mask of a freezing animal changes in 0.2 s, as a share.
        min_bout: the fewest seconds of immobility or freezing that count.
        contact_gap: the most body lengths between the masks of two animals in contact.
        out: a folder for the tables, plots and report. By default nothing is written.
        plots: whether `out` gets plots and the report, or "pdf" or "svg" for that format too.
        boris: whether `out` gets each video's bouts as a table that BORIS imports.

    Returns:
        The tables.
    """
    from mmvis.measures.job import Job  # It imports pandas, which `mmvis track` does without.

    path = smooth, max_gap, min_frames, fps, stride
    bouts = immobile_speed, freezing_change, min_bout, contact_gap
    method = Method(*path, start, end, bin, *bouts)
    return Job(tracks, zones, scale, sheet, group_by, method, out, plots, boris).run(True)
