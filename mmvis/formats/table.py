"""Reads and writes tracks.csv, which has a row for each object in each frame."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.prefetch import prefetch
from mmvis.base.tables import NO_TABLE, guarded, marked, number, read_dialect, unguarded
from mmvis.formats.arrays import join_tables, texts_to_arrow, to_arrow
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import BOX, CENTROID, COLUMNS, DTYPES, VideoTracks

_NEEDED = ("track", "frame", *CENTROID)
_NUMBERS = ("track", *(name for name in COLUMNS if name not in ("track", "class")))
_DECIMALS = {"time": 4, "score": 4, "orientation": 1}
_DECIMALS |= dict.fromkeys(BOX, 1) | dict.fromkeys(CENTROID, 2)
_WHOLE, _LARGEST = ("track", "frame"), 1e12
_SPREADSHEET_LINES = 2**20
_GROUPED = r"^\s*-?[1-9][0-9]{0,2}[%s][0-9]{3}\s*$"  # a number that may have a thousands separator
_ROWS_AT_ONCE, _THREADS = 2**16, 4


def write_table(file: BinaryIO, videos: Iterable[VideoTracks], names: Iterable[str]) -> None:
    """Writes the rows of these videos. `names` are all of their titles and classes."""
    file.write(marked(",".join(["video", *COLUMNS]) + "\n", names).encode())
    file.writelines(prefetch(_as_csv, _stretches(videos), _THREADS))


def _stretches(videos: Iterable[VideoTracks]) -> Iterator[tuple[VideoInfo, dict[str, Any]]]:
    for video in videos:
        columns = {**video.columns, "label": video.track_labels()}
        for start in range(0, len(video), _ROWS_AT_ONCE):
            yield video.info, {k: x[start : start + _ROWS_AT_ONCE] for k, x in columns.items()}


def _as_csv(stretch: tuple[VideoInfo, dict[str, Any]]) -> pa.Buffer:
    def cells(name: str) -> pa.Array:
        if name == "class":
            return texts_to_arrow([*map(guarded, info.classes)]).take(to_arrow(columns["label"]))
        if name not in _DECIMALS:
            return to_arrow(columns[name])
        rounded = columns[name].astype(np.float64).round(_DECIMALS[name])
        return to_arrow(rounded, nan_is_null=True).cast(pa.decimal128(24, _DECIMALS[name]))

    (info, columns), text = stretch, pa.BufferOutputStream()
    titles = pa.repeat(texts_to_arrow([guarded(info.title)])[0], len(columns["label"]))
    table = pa.table({"video": titles} | {name: cells(name) for name in COLUMNS})
    pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=False))
    return text.getvalue()


def read_table(path: Path) -> dict[str, VideoTracks]:
    """Reads a table however a spreadsheet has saved it, and returns its videos by title."""
    encoding, delimiter, header, skipped = read_dialect(path, _NEEDED)
    faults = []

    def on_bad_row(row: Any) -> str:
        if not row.text.strip(f"{delimiter} \t"):
            return "skip"
        faults.append(f"line {row.number}: it has {counted(row.actual_columns, 'cell')}")
        return "error"

    wanted = {f"f{header.index(x)}": x for x in ("video", *COLUMNS) if x in header}
    options = (
        pyarrow.csv.ReadOptions(
            skip_rows=skipped + 1,
            column_names=[f"f{n}" for n in range(len(header))],
            encoding=encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_bad_row
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=[*wanted], column_types=dict.fromkeys(wanted, pa.string())
        ),
    )
    try:
        with pa.OSFile(os.fsencode(path)) as file:
            batches = pyarrow.csv.open_csv(file, *options)
            parsed = list(prefetch(lambda x: _parse(x, [*wanted.values()], path), batches, 2))
    except (pa.ArrowInvalid, UnicodeError) as error:
        if "Empty CSV" in str(error) or "Could not skip" in str(error):
            return {}
        if faults:
            raise MmvisError(
                f"{path}, {faults[0]}, and the header has {len(header)}. Correct or remove that "
                "line."
            ) from None
        raise MmvisError(NO_TABLE.format(path)) from None
    if skipped + 1 + sum(map(len, parsed)) == _SPREADSHEET_LINES:
        raise MmvisError(
            f"{path} has {_SPREADSHEET_LINES:,} lines, which is where a spreadsheet cuts a table "
            "off. Give the table as it was before. If it is whole, remove its last line."
        )
    return _by_video(parsed, path) if parsed else {}


def table_from(table: Mapping[str, Iterable[Any]]) -> dict[str, VideoTracks]:
    """Takes a table from its columns. Without `video`, it is one video with an empty title."""
    if absent := [name for name in _NEEDED if name not in table]:
        raise MmvisError(f"The table has no column {listing(absent)}. Make it with mmvis.columns.")
    texts = {x: [str(cell) for cell in table[x]] for x in ("video", *COLUMNS) if x in table}
    if len(set(map(len, texts.values()))) > 1:
        raise MmvisError("The table's columns differ in length. Make it with mmvis.columns.")
    cells = pa.record_batch([pa.array(x, pa.string()) for x in texts.values()], [*texts])
    videos = _by_video([_parse(cells, [*texts], "The table")], "The table")
    if "pixel_aspect" in table:
        titles = texts.get("video") or [""] * len(cells)
        for title, aspect in dict(zip(titles, table["pixel_aspect"], strict=False)).items():
            videos[_name(title)].info.pixel_aspect = float(aspect) if aspect > 0 else None
    return videos


def _parse(cells: pa.RecordBatch, names: Sequence[str], where: object) -> pa.Table:
    """Turns the text of some rows into numbers and names, and drops the blank rows."""
    columns = dict(zip(names, cells.columns, strict=True))
    if pc.any(is_blank := pc.equal(columns["track"], "")).as_py():
        is_blank = pc.equal(pc.binary_join_element_wise(*columns.values(), ""), "")
        columns = {name: column.filter(pc.invert(is_blank)) for name, column in columns.items()}
    for name in {"video", "class"} - columns.keys():
        columns[name] = pa.repeat("", len(columns["track"]))
    _require_plain_numbers({x: columns[x] for x in _NUMBERS if x in columns}, where)
    parsed = {name: columns[name].dictionary_encode() for name in ("video", "class")}
    for name in _NUMBERS:
        values = (
            _numbers(columns[name]) if name in columns else np.full(len(parsed["class"]), np.nan)
        )
        if (
            wrong := (abs(values) > _LARGEST) | (name in _WHOLE and values != values.round())
        ).any():
            row, kind = int(wrong.argmax()), "whole number" if name in _WHOLE else "number"
            raise MmvisError(
                f"{where}, video {_name(columns['video'][row].as_py())!r}: "
                f"{columns[name][row].as_py()!r} in the column {name} is no {kind} of the usual "
                "size. Correct or remove that row."
            )
        parsed[name] = (np.nan_to_num(values) if name == "area" else values).astype(DTYPES[name])
    return pa.table(parsed)


def _require_plain_numbers(columns: Mapping[str, pa.Array], where: object) -> None:
    """Refuses 1,000 unless other cells show that commas are decimal ones, and 1.000 if they do."""
    filtered = (x.filter(pc.match_substring(x, ",")) for x in columns.values())
    if not (commas := [cells for cells in filtered if len(cells)]):
        return
    is_decimal = not all(
        pc.all(pc.match_substring_regex(x, _GROUPED % ",")).as_py() for x in commas
    )
    for name, cells in columns.items():
        doubtful = cells.filter(pc.match_substring_regex(cells, _GROUPED % ",."[is_decimal]))
        if len(doubtful):
            raise MmvisError(
                f"{where}: {doubtful[0].as_py()!r} in the column {name} could be a thousand times "
                "as much or as little. Save the table without thousands separators."
            )


def _numbers(cells: pa.Array) -> NDArray[np.float64]:
    """Parses a column. A blank becomes NaN, and text that is no number becomes infinity."""

    def parse(text: str) -> float:
        try:
            return number(text)
        except ValueError:
            return np.inf

    try:
        filled = pc.if_else(pc.equal(cells, ""), None, cells)
        return filled.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return np.array(list(map(parse, cells.to_pylist())), np.float64)


def _name(cell: str) -> str:
    """Returns the name in a cell. Arrow leaves the quotes on one that follows a space."""
    if cell.startswith(" ") and cell.lstrip().startswith('"'):
        ((cell,),) = csv.reader([cell], skipinitialspace=True)
    return unguarded(cell)


def _by_video(tables: list[pa.Table], where: object) -> dict[str, VideoTracks]:
    def codes(name: str) -> tuple[list[str], NDArray[np.int32]]:
        column = pa.concat_tables(tables)[name].unify_dictionaries().combine_chunks()
        cells = column.dictionary.to_pylist()
        names = [_name(cell).lstrip() if name == "class" else _name(cell) for cell in cells]
        places = {name: place for place, name in enumerate(dict.fromkeys(names))}
        return [*places], np.array([places[x] for x in names], np.int32)[column.indices.to_numpy()]

    (titles, owners), (classes, labels) = codes("video"), codes("class")
    if "" in classes and classes[1:]:
        title = titles[owners[(labels == classes.index("")).argmax()]]
        raise MmvisError(f"{where}, video {title!r}: a row has no class. Correct or remove it.")
    columns = join_tables((x.select(_NUMBERS) for x in tables), len(labels)) | {"label": labels}
    tables.clear()
    pa.default_memory_pool().release_unused()
    whole = VideoTracks(VideoInfo(""), None, None, columns)
    order = np.lexsort((columns["frame"], owners))
    groups = np.split(order, owners[order].searchsorted(np.arange(1, len(titles))))
    videos = {
        title: replace(whole.select(rows), info=VideoInfo(title, classes=classes))
        for title, rows in zip(titles, groups, strict=False)
    }
    for title, video in videos.items():
        _require_order(video, f"{where}, video {title!r}")
    return videos


def _require_order(video: VideoTracks, place: str) -> None:
    is_timed = not np.isnan(video.columns["time"]).all()
    for track, rows in video.rows_by_track.items():
        frames, times = video.columns["frame"][rows], video.columns["time"][rows]
        faults = {
            "has two rows in frame {}. Remove one": np.diff(frames) == 0,
            "goes back in time after frame {}. Correct its times": np.diff(times) < 0,
            "has no time in frame {}. Give all rows one, or none": np.isnan(times) & is_timed,
        }
        for fault, marks in faults.items():
            if marks.any():
                raise MmvisError(f"{place}: track {track} {fault.format(frames[marks.argmax()])}.")
