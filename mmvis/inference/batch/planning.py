"""Takes a folder for a batch, and works out what is left to do in it."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import partial_of, write_json
from mmvis.base.locks import locked, remove
from mmvis.base.names import as_text, file_names_for
from mmvis.base.outputs import Claim, claim, move_aside
from mmvis.base.paths import RESULTS, TABLE, VIDEO_LIST, VIDEO_TABLE
from mmvis.config import Config
from mmvis.config.check import check
from mmvis.config.compare import differences
from mmvis.drawing.overlay import Style
from mmvis.inference.batch.finding import fingerprint
from mmvis.inference.batch.record import (
    DETECTIONS,
    JOINS,
    OUTCOME,
    PARTS,
    PLACES,
    RECORD,
    Record,
    Video,
    read_record,
)
from mmvis.measures import PER_TRACK
from mmvis.video.footage import Footage

log = logging.getLogger(__name__)

_DECISIVE_KEYS = (
    "model.", "test_cfg.", "precision", "data.test.img_scale", "data.test.size_divisor",
    "data.train.img_norm_cfg.",
)  # fmt: skip
_AFTER_DETECTION = ("--count:", "outputs:", *(f"--{name}:" for name in Style._fields))
_REMEDY = "Choose another --out, or add --restart to move them aside."


def _folders(kinds: Sequence[str]) -> list[str]:
    return [PARTS, *(folder for kind, (folder, _) in PLACES.items() if kind in kinds)]


def _names(kinds: Sequence[str]) -> list[str]:
    results = [RESULTS, VIDEO_LIST] if "results" in kinds else []
    joins = [JOINS] if "joins" in kinds else []
    return [TABLE, VIDEO_TABLE, PER_TRACK, RECORD, *results, *joins, *_folders(kinds)]


@contextmanager
def claim_tracks(out: Path, kinds: Sequence[str], restart: bool) -> Iterator[Claim]:
    with ExitStack() as stack:
        files = stack.enter_context(claim(out, _names(kinds)))
        if "results" in kinds:  # `mmvis test` writes this name too.
            stack.enter_context(locked(out / RESULTS, "--out"))
        if (out / TABLE).exists() and not (restart or _has_parts(out)):
            raise MmvisError(
                f"{out} has tracks already, which cannot be continued without {RECORD} and "
                f"{PARTS}/. {_REMEDY}"
            )
        yield files


def _has_parts(out: Path) -> bool:
    return (out / RECORD).exists() and (out / PARTS).exists()


def goes_on(out: Path, asked: Record, config: Config) -> bool:
    """Whether the folder holds a batch of these settings. `config` is that of `asked`.

    Finished videos of other settings are refused.
    """
    if not (out / RECORD).exists():
        return False
    earlier = read_record(out)
    changes = _changes(earlier, asked, config)
    if changes and any(video.outcome(out).status == "done" for video in earlier.videos):
        lines = "".join(f"  {line}\n" for line in changes)
        raise MmvisError(f"{out} has tracks of other settings:\n{lines}{_REMEDY}")
    return not changes


def require_same_detections(folder: Path, out: Path, asked: Record, config: Config) -> None:
    """Refuse unless `folder` keeps the detections that these settings would give."""
    if folder.resolve() == out.resolve():
        raise MmvisError(f"--detections and --out are both {out}. Choose another --out.")
    if not (folder / RECORD).exists() or "joins" not in (earlier := read_record(folder)).kinds:
        raise MmvisError(f"{folder} keeps no detections. Give the --out of a run with --count.")
    changes = _changes(earlier, asked, config)
    if lines := "".join(f"  {x}\n" for x in changes if not x.startswith(_AFTER_DETECTION)):
        raise MmvisError(
            f"{folder} has detections of other settings:\n{lines}Use those, or leave out "
            "--detections."
        )


def room_for(count: int, detections: Path | None) -> int:
    """How many objects a frame must be able to hold. Kept detections bring their own limit."""
    if detections and (detections / RECORD).exists():
        config = check(read_record(detections).settings.config, str(detections / RECORD))
        return config.test_cfg.detection.max_per_img
    return 2 * count  # Duplicates and false detections take places too.


def kept_detections(folder: Path) -> dict[tuple[str, str], Path]:
    """The file of each video that is done, by its footage's name and fingerprint."""
    return {
        (video.path.name, video.fingerprint): video.part(folder) / DETECTIONS
        for video in read_record(folder).videos
        if video.outcome(folder).status == "done"
    }


def _changes(earlier: Record, asked: Record, config: Config) -> list[str]:
    was, now = earlier.settings, asked.settings
    pairs = {flag: (was.flags.get(flag), value) for flag, value in now.flags.items()}
    pairs["outputs"] = " ".join(earlier.kinds), " ".join(asked.kinds)
    lines = [
        f"{k}: was {a or 'none'}, is now {b or 'none'}" for k, (a, b) in pairs.items() if a != b
    ]
    if (was.sha256, was.classes) != (now.sha256, now.classes):
        other = f"was {was.model}, is now {now.model}" if was.model != now.model else "has changed"
        lines.append(f"the model {other}")
    else:
        changed = differences(was.config, config)
        lines += [line for key, line in changed.items() if key.startswith(_DECISIVE_KEYS)]
    return lines


def plan(files: Claim, asked: Record, sources: Mapping[Path, Footage], afresh: bool) -> Record:
    """Write the folder's record, with every source among its videos."""
    out = files.folder
    if afresh:
        record, every_name = asked, _names([*PLACES, "results", "joins"])
        earlier = [out / name for name in every_name if (out / name).exists()]
        # The record goes first, so that a kill meanwhile leaves nothing to go on with.
        earlier.sort(key=lambda path: path.name != RECORD)
        for path in earlier:
            files.discard(path.name)
    else:
        record = read_record(out)
    prints = {path: fingerprint(footage) for path, footage in sources.items()}
    _follow_moves(record.videos, sources, prints)
    _forget_removed(record, out)
    _add_new(record.videos, sources)
    _clear_outdated(record, out, prints)
    with files.writing(RECORD) as draft:
        write_json(draft, record)
    for folder in _folders(record.kinds):
        (out / folder).mkdir(exist_ok=True)
        for leftover in filter(partial_of, list((out / folder).iterdir())):
            remove(leftover)
    return record


def _follow_moves(
    videos: Sequence[Video], sources: Mapping[Path, Footage], prints: Mapping[Path, str]
) -> None:
    """Footage of the same name and content is the same, if its earlier place is empty."""
    known = {video.path for video in videos}
    new = {(path.name, prints[path]): path for path in sources if path not in known}
    for video in videos:
        if not video.path.exists() and (
            path := new.pop((video.path.name, video.fingerprint), None)
        ):
            video.lies_at(path)


def _forget_removed(record: Record, out: Path) -> None:
    """Footage that is gone keeps its row only if it gave tracks."""
    for video in [video for video in record.videos if not video.path.exists()]:
        if video.outcome(out).status in ("waiting", "failed"):
            clear(video, out, record.kinds)
            record.videos.remove(video)


def _add_new(videos: list[Video], sources: Mapping[Path, Footage]) -> None:
    """Earlier videos keep their titles and names."""
    known = {video.path for video in videos}
    new = {path: footage for path, footage in sources.items() if path not in known}
    taken = {video.title for video in videos}
    uses = Counter([*taken, *(as_text(footage.name) for footage in new.values())])
    titles = []
    for path, footage in new.items():
        choices = [footage.name] * (uses[as_text(footage.name)] == 1) + [str(footage.path)]
        titles.append(next((x for x in choices if as_text(x) not in taken), str(path)))
        taken.add(as_text(titles[-1]))
    reserved = ["labels", *(video.name for video in videos)]  # MOTS has a labels.txt of its own.
    names = file_names_for([*reserved, *titles])[len(reserved) :]
    first = max((video.id for video in videos), default=0) + 1
    for id_, (path, title, name) in enumerate(zip(new, titles, names, strict=True), first):
        videos.append(Video(id_, as_text(title), name, source="", fingerprint=""))
        videos[-1].lies_at(path)


def _clear_outdated(record: Record, out: Path, prints: Mapping[Path, str]) -> None:
    """Move aside the tracks of footage that has changed, and whatever else is in a video's way."""
    changed, in_the_way = list[str](), list[Path]()
    for video in (video for video in record.videos if video.path in prints):
        is_outdated = (
            video.fingerprint != prints[video.path] and video.outcome(out).status == "done"
        )
        if is_outdated or not video.part(out).exists():
            in_the_way += filter(Path.exists, video.files(out, record.kinds))
        elif video.fingerprint != prints[video.path]:
            clear(video, out, record.kinds)
        changed += [video.title] * is_outdated
        video.fingerprint = prints[video.path]
    if changed:
        log.warning("This footage has changed, and is tracked again: %s", listing(changed))
    if in_the_way:
        log.info("Moved %s to %s", listing(in_the_way), move_aside(out, in_the_way))


def clear(video: Video, out: Path, kinds: list[str]) -> None:
    """Remove what an unfinished attempt left. Without its part, a file is not the attempt's."""
    if video.part(out).exists():
        remove(video.part(out) / OUTCOME)  # first, as it speaks for the rest
        for path in video.files(out, kinds):
            remove(path)
