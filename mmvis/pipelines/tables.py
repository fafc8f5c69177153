"""Exports the tables that cover all the videos of a folder of tracks, from its store."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from mmvis.base.files import atomic_write
from mmvis.base.logs import quiet
from mmvis.base.outputs import move_aside
from mmvis.base.paths import JOINS, RESULTS, TABLE, VIDEO_LIST, VIDEO_TABLE
from mmvis.base.tables import to_csv
from mmvis.formats.record import checksum, read_record, write_record
from mmvis.formats.results import ListedVideo, VideoList, listed_video, results_of, write_results
from mmvis.formats.store import open_stores
from mmvis.formats.table import write_table
from mmvis.formats.tracks_folder import folder_of
from mmvis.measures.measurer import FILES, Measurer
from mmvis.measures.method import Method
from mmvis.measures.zones_file import read_zones
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks

PER_TRACK = FILES["tracks"]
TABLES = (TABLE, VIDEO_TABLE, PER_TRACK, JOINS, RESULTS, VIDEO_LIST)

_VIDEO_COLUMNS = (
    "video", "status", "frames", "rate", "width", "height", "tracks", "left_out", "first_frame",
    "last_frame", "stride", "pixel_aspect", "warnings", "error", "source", "accuracy",
)  # fmt: skip
_JOIN_COLUMNS = ("video", "frame", "time", "track", "previous_frame", "other_track", "margin")

Row = dict[str, Any]


def write_tables(out: Path, with_results: bool) -> dict[str, Row]:
    """Writes the tables anew, and returns each video's row of videos.csv by its title.

    Results that were exported once are kept up to date. A table that the user has edited is moved
    aside first.
    """
    stores, record = open_stores(out), read_record(out)
    folder = folder_of(out, stores)
    videos, joins = {title: _video_row(info) for title, info in folder.infos.items()}, list[Row]()
    classes = [*dict.fromkeys(name for info in folder.infos.values() for name in info.classes)]

    names = {store.info.title: store.name for store in stores}
    with_results |= RESULTS in record.tables
    measurer, listed = Measurer(read_zones({}), Method(), {}), list[ListedVideo]()

    def tracks() -> Iterator[VideoTracks]:
        """Reads each video once, for all the tables but the results."""
        for title, video in folder.items():
            videos[title] |= _extent(video)
            joins.extend(_join_rows(video))
            measurer.add_paths(video)
            if with_results:
                listed.append(listed_video(video, names[title]))
            yield video

    writers: dict[str, Callable[[BinaryIO], object]] = {
        TABLE: lambda file: write_table(file, tracks(), [*folder, *classes]),
        VIDEO_TABLE: lambda file: file.write(_as_csv([*videos.values()], _VIDEO_COLUMNS)),
        PER_TRACK: lambda file: file.write(to_csv(measurer.finish()["whole"]["tracks"])),
    }
    if record.settings and record.settings.flags["--count"]:
        writers[JOINS] = lambda file: file.write(_as_csv(joins, _JOIN_COLUMNS))
    if with_results:
        results = (x for video in folder.values() for x in results_of(video, classes))
        categories: Any = [{"id": id_, "name": name} for id_, name in enumerate(classes, 1)]
        video_list = VideoList(listed, categories)
        writers[RESULTS] = lambda file: write_results(file, results)
        writers[VIDEO_LIST] = lambda file: file.write(msgspec.json.encode(video_list))

    move_aside(out, (out / name for name in writers if record.is_edited(out / name)))
    # The tables appear together at the end, so that a kill hardly finds the record behind them.
    with ExitStack() as drafts, quiet():  # Measuring would repeat the warnings of tracking.
        for name, write in writers.items():
            write(file := drafts.enter_context(atomic_write(out / name)))
            file.flush()
            record.tables[name] = checksum(Path(file.name))
    write_record(out, record)
    return videos


def _as_csv(rows: list[Row], columns: tuple[str, ...]) -> bytes:
    return to_csv({name: [row.get(name) for row in rows] for name in columns})


def _video_row(info: VideoInfo) -> Row:
    row = msgspec.structs.asdict(info) | {"video": info.title, "frames": 0, "tracks": 0}
    row |= zip(("width", "height"), info.size or (None, None), strict=True)
    return row | {
        "warnings": " | ".join(info.warnings),
        "error": info.error or "",
        "left_out": info.left_out or 0,
    }


def _extent(video: VideoTracks) -> Mapping[str, int]:
    frames = video.columns["frame"] if video.frames is None else video.frames
    ends = {"first_frame": int(frames[0]), "last_frame": int(frames[-1])} if len(frames) else {}
    return {"frames": len(frames), "tracks": len(video.rows_by_track), **ends}


def _join_rows(video: VideoTracks) -> Iterator[Row]:
    frames, times = video.columns["frame"], video.columns["time"]
    for join in video.info.joins:
        seconds = times[frames.searchsorted(join.frame)]
        time = None if np.isnan(seconds) else Decimal(f"{seconds:.4f}")
        rounded = {"video": video.info.title, "time": time, "margin": Decimal(f"{join.margin:.2f}")}
        yield msgspec.structs.asdict(join) | rounded
