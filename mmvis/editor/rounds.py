"""Plans the rounds of training and tracking, as the commands that a user could type.

A round is a folder of tracks among the edits, as `mmvis track` writes it, with the model in model/,
the plan in round.json and the commands' output in round.log. Round 0 stands for what was opened.
"""

import re
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Annotated

import msgspec

from mmvis.base import limits
from mmvis.base.errors import MmvisError
from mmvis.base.files import read_versioned, sha256_of, write_json
from mmvis.base.paths import LEARNT_LABELS, MODEL
from mmvis.editor.background import Words
from mmvis.editor.edits import Name
from mmvis.editor.project import Project
from mmvis.formats.record import Settings, read_record
from mmvis.formats.store import open_stores
from mmvis.formats.tracks_folder import excerpt_of
from mmvis.measures import zones_file
from mmvis.measures.zones_file import ZONES_FILE, Layout, ZonesFile, read_zones
from mmvis.pipelines.sources import find_sources, location_of, titles_for
from mmvis.pipelines.track.arenas import has_arenas, require_arenas
from mmvis.video.joined import JoinedFiles

VERSION = 1
CHECKED_LABELS, LOG = "checked_labels", "round.log"

_PLAN, _CHECKPOINT = "round.json", "latest.pth"
_PICTURE_SHARE = 0.5  # A few corrected frames must not drown among those from the background.

Count = Annotated[int, msgspec.Meta(ge=1, le=limits.OBJECTS)]


class Plan(msgspec.Struct, kw_only=True):
    """Holds the content of round.json. It has no paths, so that the edits can be moved."""

    version: int = VERSION
    count: Count | None  # of the animals in a video, or in each arena
    from_background: bool  # Its labels come from there, and not from checked frames.
    category: Name = ""  # of the labels from the background
    parent: int  # the round whose zones it gets, and whose model a training on frames starts from
    with_pictures: bool = False  # It trains on the parent's labels from the background too.


class Rounds:
    """Finds, makes and describes the rounds of what was opened."""

    def __init__(self, opened: Project) -> None:
        self.opened, self.out = opened, opened.out.absolute()

    def numbers(self) -> list[int]:
        """Lists the rounds that have been begun."""
        names = (re.fullmatch("round_([0-9]+)", x.parent.name) for x in self.out.glob(f"*/{_PLAN}"))
        return sorted(int(name[1]) for name in names if name)

    def edited(self) -> list[int]:
        """Lists the rounds that have been opened, even if their tracks have since gone."""
        names = (re.fullmatch(r"round_([0-9]+)\.edits", x.name) for x in self.out.iterdir())
        return sorted(int(name[1]) for name in names if name)

    def folder(self, number: int) -> Path:
        """Returns the folder of a round."""
        return self.out / f"round_{number}" if number else self.opened.source.path.absolute()

    def plan(self, number: int) -> Plan:
        """Reads the plan of a round."""
        return read_versioned(self.folder(number) / _PLAN, Plan, VERSION)

    def is_finished(self, number: int) -> bool:
        """Tells whether a round's tracks are final, and so may be edited."""
        try:
            states = {store.info.status for store in open_stores(self.folder(number))}
        except MmvisError:
            return True  # They are damaged, as the attempt to open them will say.
        return states - {"failed"} == {"done"}

    def write_plan(self, folder: Path, plan: Plan) -> None:
        """Writes the plan of a new round."""
        folder.mkdir(exist_ok=True)
        write_json(folder / _PLAN, plan)

    def write_zones(self, number: int, zones: ZonesFile) -> None:
        """Puts zones into a round's folder, in place of any earlier ones."""
        if (path := self.folder(number) / ZONES_FILE).exists() or zones.videos:
            write_json(path, zones)

    def commands(self, number: int) -> list[Words]:
        """Returns the commands that carry a round out, or go on with it."""
        folder, plan = self.folder(number), self.plan(number)
        flags: list[object] = [*self.sources(), *self._reading_flags()]
        count = f"{plan.category}={plan.count}" if plan.category else str(plan.count)
        if plan.count:
            flags += [f"--count={count}"] if count.startswith("-") else ["--count", count]
            if (zones := folder / ZONES_FILE).is_file() and has_arenas(read_zones(zones)):
                flags += ["--arenas", zones]
        flags += ["--no-overlay", "--out", folder]
        if plan.from_background:
            return [["track", *flags, "--learn"]]
        training = ["finetune", folder / CHECKED_LABELS, "--seed", 0, "--work-dir", folder / MODEL]
        if start := self.checkpoint(plan.parent):
            training += ["--load-from", start]
        if plan.with_pictures and (pictures := self.pictures(plan.parent)):
            training += ["--pictures", pictures, "--picture-share", _PICTURE_SHARE]
        return [training, ["track", folder / MODEL / _CHECKPOINT, *flags]]

    def sources(self) -> list[Path]:
        """Lists the footage to track, and refuses if there is none or some has gone."""
        source = self.opened.source
        if source.kind == "footage":
            return [source.path.absolute()]
        videos = [x.footage for x in source.videos if not x.picture]
        if not videos:
            raise MmvisError(f"{source.path} has only still pictures, and so nothing to track.")
        if source.kind == "labels" and len(set(map(location_of, videos))) < len(videos):
            raise MmvisError(
                f"Several videos of {source.path} share a folder, and would be tracked as one. "
                "Export the labels, and open that export instead."
            )
        places = (x.files if isinstance(x, JoinedFiles) else [location_of(x)] for x in videos)
        return list(dict.fromkeys(chain.from_iterable(places)))

    def checkpoint(self, number: int) -> Path | None:
        """Returns the model that made a round's tracks, if that is a checkpoint on this disk."""
        if (own := self.folder(number) / MODEL / _CHECKPOINT).is_file():
            return own
        if settings := self._settings(number):
            named = Path(settings.model).absolute()
            if named.suffix == ".pth" and named.is_file() and sha256_of(named) == settings.sha256:
                return named
        return None

    def pictures(self, number: int) -> Path | None:
        """Returns the labels from the background that a round's model has learnt from, if any."""
        if (own := self.folder(number) / MODEL / LEARNT_LABELS).is_dir():
            return own
        plan = self.plan(number) if number in self.numbers() else None
        return self.pictures(plan.parent) if plan and plan.with_pictures else None

    def counting(self, number: int) -> tuple[int | None, bool]:
        """Returns a round's count, summed over the classes, and whether it was for each arena."""
        flags = settings.flags if (settings := self._settings(number)) else {}
        counts = re.findall(r"(?:^|=)([0-9]+)(?= |$)", flags.get("--count") or "")
        return sum(map(int, counts)) or None, bool(flags.get("--arenas"))

    def zones_from(self, parent: Project, with_count: bool) -> ZonesFile:
        """Returns what is drawn in a round's videos, under the titles that `track` will give.

        A video that the round lacks has its drawings from round 0. With a count, arenas that
        `track` would refuse are refused now.
        """
        drawn = dict[Path, Layout]()
        for project in dict.fromkeys((self.opened, parent)):
            overrides = bool(drawn)  # What the parent has rubbed out must not come back.
            for id_, video in project.videos.items():
                if (layout := project.document(id_).arena()) != Layout() or overrides:
                    with suppress(MmvisError):  # A video that has gone is not tracked.
                        drawn[location_of(video.footage)] = layout
        found = find_sources(self.sources(), join=self._is_joined()) if drawn else {}
        videos = [copies[0] for copies in found.values()]
        titled = zip(titles_for(videos, set()), map(location_of, videos), strict=True)
        layouts = {title: drawn[place] for title, place in titled if place in drawn}
        zones = ZonesFile(version=zones_file.VERSION, videos=layouts)
        if with_count and has_arenas(zones):
            require_arenas(zones, videos, "What you have drawn")
        return zones

    def _settings(self, number: int) -> Settings | None:
        """Returns the settings of a round's tracks. Older and corrected folders have none."""
        with suppress(MmvisError):
            return read_record(self.folder(number)).settings
        return None

    def _is_joined(self) -> bool:
        return any(video.info and video.info.joined for video in self.opened.videos.values())

    def _reading_flags(self) -> list[object]:
        """Returns the flags that give the same frames and times as the opened tracks have."""
        info = self.opened.source.videos[0].info
        flags: dict[str, object] = {**excerpt_of(self.folder(0))} if info else {}
        flags["--stride"] = info and info.stride != 1 and info.stride
        flags["--fps"] = info and info.is_retimed and info.rate
        words = [word for flag, value in flags.items() if value for word in (flag, value)]
        return [*words, "--join"] if self._is_joined() else words
