"""Reads the folders of tracks that releases 0.1.0 and 0.2.0 wrote. Nothing else knows them.

Both have tracks.csv and, if masks were saved, results.json with videos.json. 0.2.0 added
videos.csv, joins.csv, version 1 of tracking.json, and parts/VIDEO/ with that video's share of the
tables. A folder that holds nothing but a user's own tracks.csv reads like one of 0.1.0.
"""

import csv
import hashlib
import io
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.files import parse_json, read_json, read_text, read_utf8, read_version
from mmvis.base.groups import Ints, grouped
from mmvis.base.logs import quiet
from mmvis.base.names import file_names_for
from mmvis.base.outputs import move_aside
from mmvis.base.paths import JOINS, RECORD, RESULTS, TABLE, VIDEO_LIST, VIDEO_TABLE
from mmvis.base.tables import number, read_dialect, unguarded
from mmvis.formats.record import Record, Settings, write_record
from mmvis.formats.results import Result, VideoList, parse_results
from mmvis.formats.store import STORE, VideoStore
from mmvis.formats.table import read_table
from mmvis.masks import rle
from mmvis.structures.detections import FrameDetections
from mmvis.structures.video_info import Join, VideoInfo
from mmvis.structures.video_tracks import BOX, VideoTracks, mask_list
from mmvis.video.footage import Footage, VideoFile

log = logging.getLogger(__name__)

_PARTS = "parts"
FOLDERS = (_PARTS,)  # that hold tracks in an old folder, and that no newer one has
_NUMBERS = ("pixel_aspect", "rate", "first_frame", "last_frame", "stride", "width", "height")
_STYLE_FLAGS = ("--outlines", "--ids", "--trails")
_END_BYTES = 2**16


class _Video(msgspec.Struct):
    id: int
    title: str
    name: str
    source: str
    fingerprint: str
    uri: str | None = None


class _Record(msgspec.Struct):
    videos: list[_Video]
    kinds: list[str]
    settings: Settings


class _FirstPassFrame(msgspec.Struct):
    frame: int
    time: float | None
    tracks: list[int]
    labels: list[int]
    scores: list[float]
    boxes: list[list[float]]
    masks: list[str]


def is_old_folder(folder: Path) -> bool:
    """Tells whether a folder of tracks has no store."""
    return not (folder / RECORD).is_file() or read_version(folder / RECORD) == 1


def old_fingerprint(footage: Footage) -> str:
    """Hashes footage as 0.2.0 did: the files' sizes, and the first and the last bytes."""
    digest, files = hashlib.sha256(), footage.files
    for file in files:
        with suppress(OSError):
            digest.update(b"%d " % file.stat().st_size)
    with suppress(OSError), files[0].open("rb") as first, files[-1].open("rb") as last:
        last.seek(max(os.fstat(last.fileno()).st_size - _END_BYTES, 0))
        digest.update(first.read(_END_BYTES) + last.read(_END_BYTES))
    return digest.hexdigest()[:16]


def read_old_folder(folder: Path, table: Path, with_masks: bool) -> dict[str, VideoTracks]:
    """Reads the videos of a folder without a store, by title. `table` is its tracks.csv."""
    videos = read_table(table)
    path = folder / VIDEO_LIST
    listed = read_json(path, VideoList) if path.is_file() else VideoList([])
    if (folder / VIDEO_TABLE).is_file():
        described = _read_video_table(folder / VIDEO_TABLE, listed)
    else:
        described = _describe_without_video_table(folder, videos, listed)
    originals = (
        {x.title: x for x in _read_record(folder).videos} if (folder / RECORD).is_file() else {}
    )
    joins, path = _read_joins(folder / JOINS), folder / RESULTS
    has_masks = with_masks and listed.videos and path.is_file()
    results = grouped(_read_results(path) if has_masks else [], lambda result: result.video_id)
    classes = [str(category["name"]) for category in listed.categories]
    for title, (info, frames) in described.items():
        if original := originals.get(title):
            info.fingerprint, info.uri = original.fingerprint, original.uri
        info.joins, info.classes = joins[title], classes
        videos[title] = _described(videos.get(title), info, frames)
        if has_masks:
            videos[title] = _with_masks(videos[title], results[info.id], path)
    return videos


def old_settings(folder: Path) -> Settings | None:
    """Returns the settings of a folder of 0.2.0, if its videos can be taken into a store."""
    if not (folder / RECORD).is_file() or not (folder / _PARTS).is_dir():
        return None
    return _read_record(folder).settings


def import_old_videos(folder: Path, target: Path) -> list[VideoStore]:
    """Writes each finished video of a folder of 0.2.0 as a store under `target`."""
    record, stores = _read_record(folder), []
    style = " ".join(f"{x}={value}" for x in _STYLE_FLAGS if (value := record.settings.flags[x]))
    for video in record.videos:
        part = folder / _PARTS / video.name
        if not (path := part / "outcome.json").is_file():
            continue
        if (outcome := read_json(path, dict[str, Any]))["status"] != "done":
            continue
        facts = msgspec.structs.asdict(video) | outcome | {"classes": record.settings.classes}
        info = msgspec.convert(facts | {"keeps_gaps": False}, VideoInfo)
        info.joins = _read_joins(part / JOINS)[video.title]
        kinds = {"overlay": style, "png": "", "mots": ""}
        info.exports = {kind: kinds[kind] for kind in kinds if kind in record.kinds}
        frames = np.arange(outcome["first"], outcome["length"], outcome["stride"])
        tracks = _described(read_table(part / TABLE).get(video.title), info, frames)
        store = VideoStore(target / video.name, info)
        if not store.parts():  # An import that was stopped may have written it.
            _import_part(part, tracks, store)
        store.finish_linking()
        stores.append(store)
    return stores


def upgrade_in_place(folder: Path) -> None:
    """Gives a folder of 0.2.0 a store, so that `mmvis track` can go on in it."""
    old = _read_record(folder)
    import_old_videos(folder, folder / STORE)
    tables = {RESULTS: 0} if "results" in old.kinds else {}  # It goes on being exported.
    write_record(folder, Record(settings=old.settings, tables=tables))
    log.info("Upgraded %s. Its %s/ is no longer used.", folder, _PARTS)
    move_aside(folder, [folder / _PARTS])


def match_rows(video: VideoTracks, frames: Ints, boxes: np.ndarray) -> Ints:
    """Finds the row that has each frame number and box [N, 4], to a tenth of a pixel, or -1."""

    def keys(numbers: Ints, corners: np.ndarray) -> Ints:
        tenths = np.rint(np.nan_to_num(corners).astype(np.float64) * 10).astype(np.int64)
        return np.column_stack([numbers, tenths]) @ salts

    if not len(video):
        return np.full(len(frames), -1)
    salts = np.random.default_rng(0).integers(2**62, size=5)
    known = keys(video.columns["frame"], np.column_stack([video.columns[x] for x in BOX]))
    order, wanted = known.argsort(), keys(frames, boxes)
    rows = order[known[order].searchsorted(wanted).clip(max=len(known) - 1)]
    return np.where(known[rows] == wanted, rows, -1)


def _import_part(part: Path, tracks: VideoTracks, store: VideoStore) -> None:
    if (path := part / "detections.jsonl").is_file():
        detections = _read_first_pass(path, tracks.info)
        boxes = np.column_stack([tracks.columns[name] for name in BOX])
        rows = match_rows(detections, tracks.columns["frame"], boxes)
        identities = np.zeros(len(detections), np.int64)
        identities[rows[rows >= 0]] = tracks.columns["track"][rows >= 0]
        store.write_identities(identities)
        store.append(detections)
    elif (path := part / RESULTS).is_file():
        store.append(_with_masks(tracks, _read_results(path), path))
    else:
        store.append(tracks)


def _read_first_pass(path: Path, info: VideoInfo) -> VideoTracks:
    """Reads detections.jsonl: a line with its version, a line for each frame, and null."""

    def detections(frame: _FirstPassFrame) -> FrameDetections:
        boxes = np.array(frame.boxes, np.float32).reshape(-1, 4)
        masks = [rle.Rle(size=(height, width), counts=text) for text in frame.masks]
        found = boxes, np.array(frame.scores), np.array(frame.labels, np.int64), boxes, boxes
        return FrameDetections(*found, masks, tracks=np.array(frame.tracks, np.int64))

    (width, height), lines = info.size or (0, 0), read_utf8(path).splitlines()
    if lines[-1:] != [b"null"]:
        raise MmvisError(f"{path} is cut off. Restore it, or track the video again.")
    frames = [parse_json(line, _FirstPassFrame, path) for line in lines[1:-1]]
    numbers, times = [x.frame for x in frames], [x.time and round(x.time, 4) for x in frames]
    return VideoTracks.from_detections(info, numbers, times, list(map(detections, frames)))


def _read_results(path: Path) -> list[Result]:
    return [result for result, _ in parse_results(read_utf8(path), path)]


def _read_record(folder: Path) -> _Record:
    return read_json(folder / RECORD, _Record)


def _read_rows(path: Path, needed: Sequence[str], more: Sequence[str] = ()) -> list[list[str]]:
    """Reads each row's cells in these columns. Those of `more` are blank if they are absent."""
    _, delimiter, header, skipped = read_dialect(path, needed)
    text = io.StringIO(read_text(path), newline="")
    lines = csv.reader(text.readlines()[skipped:], delimiter=delimiter, skipinitialspace=True)
    try:
        _, *rows = (dict(zip(header, cells, strict=True)) for cells in filter(any, lines))
    except (ValueError, csv.Error):
        raise MmvisError(
            f"{path}, line {skipped + lines.line_num}: it does not have the header's {len(header)} "
            "cells. Correct or remove that line."
        ) from None
    return [[row.get(name, "") for name in (*needed, *more)] for row in rows]


def _read_video_table(path: Path, listed: VideoList) -> dict[str, tuple[VideoInfo, Ints | None]]:
    entries = {entry.source: entry for entry in listed.videos}
    described = dict[str, tuple[VideoInfo, Ints | None]]()
    rows = _read_rows(path, ("video", "status", "source"), ("warnings", *_NUMBERS))
    for position, (title, status, source, warnings, *cells) in enumerate(rows, 1):
        try:
            aspect, rate, *whole = (value if (value := number(text)) > 0 else 0 for text in cells)
            first, last, stride, width, height = map(int, whole)
            info = msgspec.convert({"title": unguarded(title), "status": status}, VideoInfo)
        except (ValueError, OverflowError):
            raise MmvisError(f"{path}: the row of {title} is damaged. Restore the file.") from None
        info.source, info.warnings = source, warnings.split(" | ") if warnings else []
        info.size = (width, height) if width and height else None
        info.pixel_aspect, info.rate, info.stride = aspect or None, rate or None, stride or None
        info.id, info.uri = (x.id, x.uri) if (x := entries.get(source)) else (position, None)
        described[info.title] = info, np.arange(first, last + 1 if stride else 0, stride or 1)
    return described


def _describe_without_video_table(
    folder: Path, videos: dict[str, VideoTracks], listed: VideoList
) -> dict[str, tuple[VideoInfo, Ints | None]]:
    """Gathers what 0.1.0 left of each video. Its overlay has the footage's size and pixels."""
    entries = {"".join(entry.file_names[:1]).split("/")[0]: entry for entry in listed.videos}
    titles = [*videos, *(name for name, x in entries.items() if name == Path(x.source).stem)]
    described = dict[str, tuple[VideoInfo, Ints | None]]()
    for position, title in enumerate(dict.fromkeys(titles), 1):
        name = title if title in entries else file_names_for([title])[0]
        info, frames = VideoInfo(title, position), None
        if entry := entries.get(name):
            info.id, info.source, info.uri, info.stride = entry.id, entry.source, entry.uri, 1
            info.size, frames = (entry.width, entry.height), np.arange(len(entry.file_names))
        for path in (info.path, folder / "overlays" / f"{name}.mp4"):
            if path and path.is_file() and not info.pixel_aspect:
                with suppress(MmvisError), quiet():
                    info.pixel_aspect = float(VideoFile(path).pixel_aspect)
        if title in videos and (seconds := videos[title].columns["time"].max()) > 0:
            rate = Fraction(videos[title].columns["frame"].max() / seconds)
            info.rate = float(rate.limit_denominator(1001))
        described[title] = info, frames
    return described


def _described(table: VideoTracks | None, info: VideoInfo, frames: Ints | None) -> VideoTracks:
    """Joins a video's rows to its info. Only a frame that has a row has a known time."""
    table = table or VideoTracks.from_detections(info, [], [], [])
    info.keeps_gaps, info.classes = False, [*dict.fromkeys([*info.classes, *table.info.classes])]
    labels = np.array([info.classes.index(name) for name in table.info.classes], np.int32)
    columns = {**table.columns, "label": labels[table.columns["label"]]}
    times = None
    if frames is not None:
        frames = np.union1d(frames, columns["frame"])
        times = np.full(len(frames), np.nan)
        times[frames.searchsorted(columns["frame"])] = columns["time"]
    return VideoTracks(info, frames, times, columns, table.read_masks)


def _with_masks(video: VideoTracks, results: Sequence[Result], path: Path) -> VideoTracks:
    """Adds the masks. Results do not name their tracks, but come in the order of their numbers."""
    texts, (width, height) = np.empty(len(video), object), video.info.size or (0, 0)
    if len(results) != len(video.rows_by_track):
        return _without_masks(video, path)
    for rows, result in zip(video.rows_by_track.values(), results, strict=True):
        masks = [result.masks.get(frame) for frame in video.columns["frame"][rows].tolist()]
        if None in masks or (found := rle.texts_of([*filter(None, masks)], height, width)) is None:
            return _without_masks(video, path)
        texts[rows] = found
    return replace(video, read_masks=mask_list(texts.tolist()))


def _without_masks(video: VideoTracks, path: Path) -> VideoTracks:
    log.warning(
        "%s differs from the table in %s, so its masks are not used.", path, video.info.title
    )
    return video


def _read_joins(path: Path) -> defaultdict[str, list[Join]]:
    joins = defaultdict[str, list[Join]](list)
    rows = _read_rows(path, ("video", *Join.__struct_fields__)) if path.is_file() else ()
    try:
        for title, *cells in rows:
            values = [cell.strip() or None for cell in cells]
            joins[unguarded(title)].append(msgspec.convert(values, Join, strict=False))
    except msgspec.ValidationError:
        raise MmvisError(
            f"{path} has text in place of a number. Restore it, or remove it."
        ) from None
    return joins
