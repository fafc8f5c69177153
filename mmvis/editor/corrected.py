"""Saves corrected tracks as a new folder like that of `mmvis track`, and measures them."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.files import write_bytes, write_json
from mmvis.base.groups import grouped
from mmvis.base.logs import kept_warnings, quiet
from mmvis.base.names import as_text, command, file_names_for
from mmvis.base.outputs import new_folder
from mmvis.base.paths import RESULTS
from mmvis.base.tables import to_csv
from mmvis.editor.document import Snapshot
from mmvis.editor.outputs import ExportReport, next_folder
from mmvis.editor.project import Project
from mmvis.editor.rows import NO_ROWS, as_bytes, by_tracking, present
from mmvis.formats.record import Record, write_record
from mmvis.formats.store import STORE, VideoStore
from mmvis.formats.tracks_folder import TracksFolder, excerpt_of, open_tracks
from mmvis.measures import measure
from mmvis.measures.job import REPORT
from mmvis.measures.scene import unit_of
from mmvis.measures.zones_file import VERSION, ZONES_FILE, Layout, ZonesFile
from mmvis.pipelines.tables import PER_TRACK, write_tables
from mmvis.structures.video_tracks import BOX, CENTROID, DTYPES, VideoTracks

_NAMES = "names.csv"  # a sheet for mmvis measure


def save_corrected(project: Project) -> ExportReport:
    """Writes the tracks as they are now, with their zones and measures."""
    if project.source.kind != "tracks":
        raise MmvisError("Only a folder from mmvis track has tracks to save. Export the labels.")
    notes, zones, has_masks = [*project.missing, *project.take_zones_file()], {}, True
    names = file_names_for(video.title for video in project.videos.values())
    animals = dict[str, dict[int, str]]()  # the names that the user has given, by video and track
    with (
        next_folder(project, "corrected") as folder,
        new_folder(folder) as (draft, _),
        quiet(),
        kept_warnings() as warnings,
    ):
        write_record(draft, Record(excerpt=excerpt_of(project.source.path)))
        for id_, name in zip(project.videos, names, strict=True):
            snapshot = project.document(id_).snapshot()
            tracks, objects = _as_tracks(project, id_, snapshot), snapshot.objects
            store = VideoStore(draft / STORE / name, tracks.info)
            store.append(tracks)
            store.finish_linking()
            has_masks &= tracks.read_masks is not None
            if snapshot.arena != Layout():
                zones[tracks.info.title] = snapshot.arena
            animals[tracks.info.title] = {
                key: objects[key].name for key in snapshot.tracks if objects[key].name
            }
        if zones:
            write_json(draft / ZONES_FILE, ZonesFile(version=VERSION, videos=zones))
        rows = write_tables(draft, has_masks and (project.source.path / RESULTS).is_file())
        (draft / PER_TRACK).unlink()  # It is in pixels, and measures/ has one of the same name.
        if sheet := _sheet(animals, animals):
            write_bytes(draft / _NAMES, to_csv(sheet))
        reports = {unit: folder / x for unit, x in _measure(draft, zones, animals, notes).items()}
    named = ["--sheet", folder / _NAMES] if sheet else []
    frames = ["--frames", project.source.frames] if project.source.frames else []
    commands = [
        ("Measure again, with other settings", command("measure", folder, *named, "--bin", 60)),
        ("Draw the corrected tracks as a video", command("show", folder, *frames)),
    ]
    summary = counted(sum(row["tracks"] for row in rows.values()), "track")
    notes = [*dict.fromkeys(notes + warnings)]
    return ExportReport(as_text(folder), summary, commands, notes, reports)


def _sheet(animals: dict[str, dict[int, str]], titles: Iterable[str]) -> dict[str, Any] | None:
    """Returns the columns of a sheet with the names in these videos, if they have any.

    Each video has a blank row too, which stands for its animals without a name.
    """
    rows = [(title, *x) for title in titles for x in [(None, ""), *animals[title].items()]]
    columns = dict(zip(("video", "track", "name"), zip(*rows, strict=True), strict=True))
    return (
        {key: np.array(x, object) for key, x in columns.items()} if any(columns["name"]) else None
    )


def _measure(
    folder: Path, layouts: dict[str, Layout], animals: dict[str, dict[int, str]], notes: list[str]
) -> dict[str, Path]:
    """Measures the tracks, and returns the report's place within the folder for each unit.

    Warnings are added to `notes`. A fault here must not cost the tracks, and so it is one too.
    """
    tracks, reports = open_tracks(folder), {}
    by_unit = grouped(tracks, lambda title: unit_of(layouts.get(title, Layout())))
    for name, (unit, titles) in zip(file_names_for(by_unit), by_unit.items(), strict=True):
        out = Path("measures", name) if len(by_unit) > 1 else Path("measures")
        readers = {title: partial(tracks.__getitem__, title) for title in titles}
        try:
            some = TracksFolder(folder, tracks.infos.values(), readers)
            measure(some, sheet=_sheet(animals, titles), out=folder / out)
        except MmvisError as error:
            notes.append(f"The tracks of {listing(titles)} are saved, but not measured. {error}")
            continue
        reports[unit] = out / REPORT
        if len(by_unit) > 1:
            notes.append(f"The units differ, so the measures of {listing(titles)} are in {out}.")
    return reports


def _as_tracks(project: Project, id_: int, snapshot: Snapshot) -> VideoTracks:
    """Turns a video's document into tracks, which have no row where an object is absent."""
    video, document = project.video(id_), project.document(id_)
    assert video.tracks
    original = video.tracks()
    tracks = {key: x[present(x) | by_tracking(x)] for key, x in snapshot.tracks.items()}
    categories = [snapshot.objects[key].category for key in tracks]
    classes = list(dict.fromkeys([*original.info.classes, *categories]))
    lengths = [len(rows) for rows in tracks.values()]
    rows = np.concatenate([as_bytes(x) for x in (NO_ROWS, *tracks.values())]).view(NO_ROWS.dtype)
    order = rows["frame"].argsort(kind="stable")
    rows = as_bytes(rows)[order].view(rows.dtype)

    frames, times = original.frames, original.times
    if frames is None or times is None:
        frames = np.array(project.frames(id_).numbers)
        times = np.full(len(frames), np.nan)
        times[frames.searchsorted(original.columns["frame"])] = original.columns["time"]
    times = times.copy()
    if not np.isnan(times).all():  # An old folder knows only the times of frames that had a row.
        for position in np.unique(rows["frame"][np.isnan(times[rows["frame"]])]).tolist():
            times[position] = project.frames(id_).time(position)

    values = {name: rows[name] for name in ("score", "area", "orientation")}
    values |= {"frame": frames[rows["frame"]], "time": times[rows["frame"]]}
    values["track"] = np.repeat([*tracks], lengths)[order]
    values["label"] = np.repeat([classes.index(name) for name in categories], lengths)[order]
    values |= zip(BOX, rows["box"].T, strict=True)
    # Rounding drops the noise of float32, in which the editor keeps them.
    centres = np.where(rows["area"][:, None] > 0, rows["centre"].astype(float).round(2), np.nan)
    values |= zip(CENTROID, centres.T, strict=True)
    columns = {name: np.asarray(values[name], kind) for name, kind in DTYPES.items()}
    info = msgspec.structs.replace(
        original.info, classes=classes, joins=[], exports={}, parts=0, left_out=None, accuracy=None
    )
    masks = (lambda some: document.counts(rows[some])) if rows["shape"].all() else None
    return VideoTracks(info, frames, times, columns, masks)
