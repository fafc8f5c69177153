"""Puts a folder's tables together from the parts of its videos. This needs no torch."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

from mmvis.base.files import atomic_write
from mmvis.base.logs import quiet
from mmvis.base.names import as_text
from mmvis.base.outputs import Claim
from mmvis.base.paths import RESULTS, TABLE, VIDEO_LIST, VIDEO_TABLE
from mmvis.base.tables import cell, marked, to_csv
from mmvis.inference.batch.record import JOINS, JOINS_HEADER, Outcome, Record, Video
from mmvis.inference.outputs.table import HEADER
from mmvis.measures import PER_TRACK, measure

_VIDEO_HEADER = (
    "video,status,frames,rate,width,height,tracks,first_frame,last_frame,stride,pixel_aspect,"
    "warnings,error,source\n"
)


def write_video_table(files: Claim, record: Record) -> None:
    rows = [_VIDEO_HEADER]
    for video in record.videos:
        outcome = video.outcome(files.folder)
        rate = f"{outcome.rate:.6g}" if outcome.rate else ""
        numbers = [outcome.frames, rate, *(outcome.size or ("", "")), outcome.tracks]
        extent = (
            outcome.first,
            outcome.length - 1,
            outcome.stride,
            f"{outcome.pixel_aspect or 1:.9g}",
        )
        numbers += extent if outcome.frames else ("",) * len(extent)
        texts = " | ".join(outcome.warnings), outcome.error or "", video.source
        row = cell(video.title), outcome.status, *map(str, numbers), *map(cell, texts)
        rows.append(",".join(row) + "\n")
    files.write(VIDEO_TABLE, marked("".join(rows), rows).encode())


def write_tables(files: Claim, record: Record) -> None:
    out, classes = files.folder, record.settings.classes
    outcomes = [(video, video.outcome(out)) for video in record.videos]
    tracked = [(video, outcome) for video, outcome in outcomes if outcome.counts]
    videos = [video for video, _ in tracked]
    titles = [video.title for video in videos]
    _join_tables(files, TABLE, marked(HEADER, [*classes, *titles]), videos)
    if "joins" in record.kinds:
        _join_tables(files, JOINS, marked(JOINS_HEADER, titles), videos)
    if "results" in record.kinds:
        with files.writing(RESULTS) as draft, atomic_write(draft) as results:
            _join_lists([video.part(out) / RESULTS for video, x in tracked if x.tracks], results)
        files.write(VIDEO_LIST, msgspec.json.encode(_video_list(tracked, classes)))
    write_video_table(files, record)
    with quiet():  # Tracking has warned of the same things.
        files.write(PER_TRACK, to_csv(measure(out, zones={}).tracks))


def _join_tables(files: Claim, name: str, header: str, videos: Sequence[Video]) -> None:
    with files.writing(name) as draft, atomic_write(draft) as table:
        table.write(header.encode())
        for video in videos:
            with (video.part(files.folder) / name).open("rb") as part:
                part.readline()
                shutil.copyfileobj(part, table)


def _join_lists(parts: Sequence[Path], file: BinaryIO) -> None:
    """Of JSON lists that are not empty, and may not fit in memory."""
    file.write(b"[")
    for path in parts:
        with path.open("rb") as part:
            part.seek(1)
            shutil.copyfileobj(part, file)
        file.seek(-1, os.SEEK_CUR)
        file.write(b",")
    file.seek(-bool(parts), os.SEEK_CUR)
    file.write(b"]")


def _video_list(tracked: Sequence[tuple[Video, Outcome]], classes: Sequence[str]) -> object:
    videos = []
    for video, outcome in tracked:
        size = dict(zip(("width", "height"), outcome.size or (), strict=True))
        origin = {"source": video.source} | ({"uri": video.uri} if video.uri else {})
        names = [f"{video.name}/{frame:06d}.jpg" for frame in range(outcome.length)]
        videos.append({"id": video.id, **size, **origin, "file_names": names})
    categories = [{"id": id_, "name": as_text(name)} for id_, name in enumerate(classes, 1)]
    return {"videos": videos, "categories": categories}
