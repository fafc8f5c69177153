"""What a folder of tracks tells of its videos, beyond the rows of tracks.csv."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import msgspec

from mmvis.base.errors import MmvisError
from mmvis.base.files import parse_json, read_utf8
from mmvis.base.logs import quiet
from mmvis.base.names import file_names_for, path_of
from mmvis.base.paths import VIDEO_LIST, VIDEO_TABLE
from mmvis.base.tables import number, read_rows, unguarded
from mmvis.video.files import DAMAGED
from mmvis.video.footage import Footage, find_footage
from mmvis.video.frames import Frame, Size

_NUMBERS = (
    "pixel_aspect",
    "rate",
    "frames",
    "first_frame",
    "last_frame",
    "stride",
    "width",
    "height",
)


@dataclass(frozen=True)
class Recording:
    """None stands for what is not known."""

    status: str = "done"
    count: int | None = None  # of the frames that were tracked
    frames: range | None = None  # Any that could not be read are among them.
    size: Size | None = None
    pixel_aspect: float | None = None  # a pixel's width over its height
    source: Path | None = None
    is_overlay: bool = False  # The source is unknown, and its overlay stands in.
    id: int | str | None = None  # in results.json
    damaged: bool = False  # Tracking warned that frames may be missing.
    rate: Fraction | None = None  # frames a second, as tracking took them

    def footage(self, rate: Fraction | None = None) -> Footage | None:
        """If it is still there."""
        if self.source is None or not self.source.exists():
            return None
        return next(iter(find_footage(self.source, rate)), None)

    def among(self, found: Sequence[Footage], title: str, alone: bool) -> "Recording":
        """At its new place, if one of these has its title. A video that is `alone` takes any."""
        named = [x for x in found if x.name in (title, Path(title).stem)]
        named = [x for x in named if str(x.path).endswith(title)] or named
        if len(named) == 1 or (alone and len(found) == 1):
            return replace(self, source=(named or found)[0].path, is_overlay=False)
        return self

    def picture(self) -> Frame | None:
        with suppress(MmvisError), quiet():
            if footage := self.footage():
                with closing(footage.frames()) as shots:
                    return next((shot.load() for shot in shots), None)
        return None


class Recordings:
    """By title. Release 0.1.0 wrote no videos.csv, and a videos.json only with its results."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.listed = folder, dict[str, Recording]()
        self.has_list = folder is not None and (folder / VIDEO_LIST).is_file()
        entries = _read_list(folder / VIDEO_LIST) if folder and self.has_list else []
        self._by_name = {entry.name: entry for entry in entries}
        if folder and (folder / VIDEO_TABLE).is_file():
            self.listed = _read_table(folder / VIDEO_TABLE, {x.source: x for x in entries})

    @property
    def titles(self) -> list[str]:
        """Of the videos that are known to have been tracked, with or without a result."""
        if not self.listed:
            return [name for name, entry in self._by_name.items() if name == entry.path.stem]
        return [title for title, x in self.listed.items() if x.count and x.status != "failed"]

    def __getitem__(self, title: str) -> Recording:
        if self.listed or self.folder is None:
            return self.listed.get(title, Recording())
        (name,), known = file_names_for([title]), Recording()
        if entry := self._by_name.get(name):
            frames, size = range(len(entry.file_names)), (entry.width, entry.height)
            known = Recording("done", len(frames), frames, size, source=entry.path, id=entry.id)
        overlay = replace(known, source=self.folder / "overlays" / f"{name}.mp4", is_overlay=True)
        for recording in (known, overlay):
            with suppress(MmvisError), quiet():
                if footage := recording.footage():
                    return replace(recording, pixel_aspect=float(footage.pixel_aspect))
        return known


class _Entry(msgspec.Struct):
    id: int | str
    width: int
    height: int
    file_names: list[str]
    source: str = ""
    uri: str | None = None  # where `source` only spells the path out

    @property
    def name(self) -> str:
        return "".join(self.file_names[:1]).split("/")[0]

    @property
    def path(self) -> Path:
        return path_of(self.uri, self.source or self.name)


class _List(msgspec.Struct):
    videos: list[_Entry]


def listed_sources(path: Path) -> list[Path | None]:
    """Where the footage of each video in a videos.json lay."""
    return [entry.path if entry.source else None for entry in _read_list(path)]


def _read_list(path: Path) -> list[_Entry]:
    return parse_json(read_utf8(path), _List, path).videos


def _read_table(path: Path, by_source: dict[str, _Entry]) -> dict[str, Recording]:
    recordings = {}
    rows = read_rows(path, ("video", "status", "source"), ("warnings", *_NUMBERS))
    for title, status, source, warnings, *cells in rows:
        try:
            aspect, rate, *whole = (value if (value := number(text)) > 0 else 0 for text in cells)
            count, first, last, stride, width, height = map(int, whole)
            stated = Fraction(rate) or None
        except (ValueError, OverflowError):
            raise MmvisError(
                f"{path}: the row of {title} has text in place of a number. Remove the file, and "
                "run mmvis track again, which writes it anew."
            ) from None
        entry = by_source.get(source)
        recordings[unguarded(title)] = Recording(
            status,
            count or None,
            range(first, last + 1, stride) if count and stride else None,
            (width, height) if width and height else None,
            aspect or None,
            entry.path if entry else Path(source) if source else None,
            id=entry.id if entry else None,
            damaged=DAMAGED in warnings,
            rate=stated,
        )
    return recordings
