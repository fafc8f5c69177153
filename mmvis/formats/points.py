"""Reads tables of points: a CSV with the columns frame, track, x and y, or TrackMate's spots."""

import csv
import io
import logging
import re
from collections.abc import Iterator

from mmvis.base import limits
from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import read_text
from mmvis.base.tables import delimiter_of
from mmvis.formats.clips import Clip, FrameKey, LeftOut, Options, Source, blaming, whole_number
from mmvis.formats.names import typed_name
from mmvis.formats.prompts import Prompt
from mmvis.formats.search import clips_of_videos

log = logging.getLogger(__name__)

_NEEDED, _OPTIONAL = ("frame", "track", "x", "y"), ("class", "video")
_TRACKMATE = {"frame": "frame", "track_id": "track", "position_x": "x", "position_y": "y"}
_BLANK = ("", "nan", "na")

_Row = dict[str, str]


def is_a_header(line: str) -> bool:
    """Tells whether a line names the columns of a table of points."""
    words = {*re.findall(r"\w+", line.casefold())}
    return words >= {*_NEEDED} or words >= _TRACKMATE.keys()


def read_points(source: Source, options: Options) -> list[Clip]:
    """Reads a table as a clip of prompts for each video. Only a frame with a point is labelled."""
    if not (rows := dict(_rows(source))):
        raise MmvisError(f"{source} has no row. Give each point one.")
    of_video = clips_of_videos(source, dict.fromkeys(row.get("video", "") for row in rows.values()))
    for number, row in rows.items():
        with blaming(f"{source}, line {number}"):
            _add(of_video[row.get("video", "")], row, options)
    clips = [*{clip.name: clip for clip in of_video.values()}.values()]
    for clip in clips:
        clip.frames = sorted(clip.frames_with_objects())
        _warn_of_gaps(clip)
    return clips


def _rows(source: Source) -> Iterator[tuple[int, _Row]]:
    """Yields each row with its line number. A title may stand above the header."""
    lines = [*io.StringIO(read_text(source.path), newline="")]
    above = line = next(number for number, text in enumerate(lines) if is_a_header(text))
    try:
        delimiter = delimiter_of(lines[above])
        table = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True)
        header = [name.strip().casefold() for name in next(table)]
        if spots := {*header} >= _TRACKMATE.keys():
            header = [_TRACKMATE.get(name, "") for name in header]
        if absent := [name for name in _NEEDED if name not in header]:
            raise csv.Error(f"it has no column named just {absent[0]}")
        if twice := [name for name in (*_NEEDED, *_OPTIONAL) if header.count(name) > 1]:
            raise csv.Error(f"it has two columns named {twice[0]}")
        for cells in ([cell.strip() for cell in row] for row in table):
            line, row = above + table.line_num - 1, dict(zip(header, cells, strict=False))
            if any(cells[len(header) :]):
                raise csv.Error("it has more cells than the header")
            if spots and line <= above + 3 and not row.get("frame", "").isdecimal():
                _require_pixels(source, row.get("x", ""))
            elif spots and row.get("track") in ("", "None"):  # Such a spot is in no track.
                yield line + 1, row | {"track": f"spot {line + 1}"}
            elif any(cells):
                yield line + 1, row
    except csv.Error as error:
        raise MmvisError(f"{source}, line {line + 1}: {error}. Correct it.") from None


def _require_pixels(source: Source, heading: str) -> None:
    """Checks one of TrackMate's further headings of x, the last of which is its unit."""
    if heading.startswith("(") and not heading.startswith("(pixel"):
        raise MmvisError(
            f"{source}: TrackMate gave these positions in {heading.strip('()')}. Divide POSITION_X "
            f"and POSITION_Y by a pixel's size, and write (pixel) for {heading}."
        )


def _add(clip: Clip, row: dict[str, str], options: Options) -> None:
    if not 0 <= (frame := whole_number(row.get("frame", ""), "the frame")) < limits.FRAMES:
        raise ValueError(f"the frame is {frame}")
    if not (track := typed_name(row.get("track", "")).removesuffix(".0")):
        raise ValueError("it has no track")
    if "y" not in row or "x" not in row:
        raise ValueError("it has fewer cells than the header")
    if row["x"].casefold() in _BLANK and row["y"].casefold() in _BLANK:
        clip.leave_out(LeftOut.NO_PIXEL)
        return
    given = options.classes[0] if len(options.classes) == 1 else ""
    name = typed_name(row.get("class", "")) or given
    point = _coordinate(row["x"], "x"), _coordinate(row["y"], "y")
    clip.add(f"{name} {track}", name, frame, Prompt(points=(point,)), track)


def _coordinate(text: str, what: str) -> float:
    """Parses a coordinate, which a spreadsheet may have written with a decimal comma."""
    if re.fullmatch(r"[1-9][0-9]?,[0-9]{3}", text):
        raise ValueError(f"{what} is {text}, whose comma may mark decimals or thousands")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{what} is {text!r}, not a number") from None


def _warn_of_gaps(clip: Clip) -> None:
    """Warns of labelled frames that lack a track which has points before and after them."""
    positions, gaps = {frame: at for at, frame in enumerate(clip.frames)}, set[FrameKey]()
    for prompts in (instance.prompts for instance in clip.instances.values()):
        gaps |= {*clip.frames[positions[min(prompts)] : positions[max(prompts)]]} - prompts.keys()
    if gaps:
        log.warning(
            "%s: frames %s of %s lack a track that they lie within. If its object shows there, it "
            "will teach background: give it a point, or remove those frames' rows.",
            clip.source,
            listing(sorted(gaps)),
            clip.name,
        )
