"""Makes sure that all the tracks in a folder come from one model and one set of settings."""

import logging
from collections.abc import Iterable
from pathlib import Path

from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import sha256_of
from mmvis.base.outputs import move_aside, protect_inputs
from mmvis.base.paths import RECORD
from mmvis.config import Config
from mmvis.config.compare import differences
from mmvis.config.footage import sure_score
from mmvis.config.tracker import TrackerPlugin
from mmvis.formats import migrations
from mmvis.formats.exemplars import EXEMPLARS, Exemplars, read_exemplars
from mmvis.formats.record import Record, Settings, read_record, write_record
from mmvis.formats.store import STORE, VideoStore, open_stores
from mmvis.formats.tracks_folder import tracks_folder
from mmvis.pipelines.exports import FORMATS
from mmvis.pipelines.tables import TABLES, write_tables

log = logging.getLogger(__name__)

_DECISIVE_KEYS = (
    "model.", "test_cfg.", "precision", "data.test.img_scale", "data.test.size_divisor",
    "data.train.img_norm_cfg.",
)  # fmt: skip
LINKING = 2  # Raise this when the default tracker changes, so that older folders can go on.
_OF_SECOND_PASS = ("--count:", "--arenas:", "--no-appearance:", "--identities:")
_REMEDY = "Choose another --out, or add --restart to move them aside."


def prepare_folder(
    out: Path, asked: Settings, config: Config, restart: bool, inputs: Iterable[Path]
) -> None:
    """Leaves `out` as a folder of tracks under these settings, and refuses if it has others.

    `config` is that of `asked`, and `inputs` are files that must not be moved.
    """
    has_tracks = tracks_folder(out) is not None
    if has_tracks and not restart:
        if (earlier := _settings_of(out)) is None:
            raise MmvisError(f"{out} has tracks already, which cannot be continued. {_REMEDY}")
        if not (changes := _changes(earlier, asked, config)):
            if earlier.linking < LINKING:
                log.info("%s was begun with an earlier tracker. Its finished tracks stay.", out)
            if migrations.is_old_folder(out):
                migrations.upgrade_in_place(out)
                write_tables(out, with_results=False)
            return
        if migrations.is_old_folder(out) or any(store.parts() for store in open_stores(out)):
            lines = "".join(f"  {line}\n" for line in changes)
            raise MmvisError(f"{out} has tracks of other settings:\n{lines}{_REMEDY}")
    exports = [*TABLES, *migrations.FOLDERS, *(export.folder for export in FORMATS.values())]
    names = [RECORD, STORE, *exports] if has_tracks else [STORE]
    # The record goes first, so that a kill meanwhile leaves nothing to go on with.
    paths = [out / x for x in names if (out / x).exists()]
    protect_inputs(paths, inputs)
    move_aside(out, paths)
    write_record(out, Record(settings=asked))


def first_passes(
    folder: Path, out: Path, asked: Settings, config: Config, scratch: Path
) -> list[VideoStore]:
    """Opens the finished first passes in the folder that `--detections` names.

    They are refused unless these settings would give the same detections.
    """
    if folder.resolve() == out.resolve():
        raise MmvisError(f"--detections and --out are both {out}. Choose another --out.")
    earlier = _settings_of(folder) if tracks_folder(folder) else None
    if earlier is None or (migrations.is_old_folder(folder) and not earlier.flags["--count"]):
        raise MmvisError(f"{folder} keeps no first pass. Give the --out of an earlier run.")
    changes = [x for x in _changes(earlier, asked, config) if not x.startswith(_OF_SECOND_PASS)]
    if lines := "".join(f"  {line}\n" for line in changes):
        raise MmvisError(
            f"{folder} has detections of other settings:\n{lines}Use those, or leave out "
            "--detections."
        )
    if migrations.is_old_folder(folder):
        return migrations.import_old_videos(folder, scratch / STORE)
    return [store for store in open_stores(folder) if store.info.is_linked]


def known_identities(folder: Path) -> tuple[str, Exemplars]:
    """Reads the exemplars that `--identities` names, and returns them with a name for them.

    `folder` holds the tracks of one video, or is one video's folder in the store.
    """
    paths = [*folder.glob(EXEMPLARS), *sorted(folder.glob(f"{STORE}/*/{EXEMPLARS}"))]
    if not paths:
        raise MmvisError(
            f"{folder} keeps no identities. Give --identities the --out of a run with a --count of "
            "2 or more. If an earlier release made it, track that video again."
        )
    if paths[1:]:
        raise MmvisError(
            f"{folder} has several videos. Give --identities the one whose numbers are to be "
            f"used: {listing(path.parent for path in paths)}"
        )
    exemplars = read_exemplars(paths[0])
    return f"{paths[0].resolve().parent.name} ({sha256_of(paths[0])[:8]})", exemplars


def _settings_of(folder: Path) -> Settings | None:
    is_old = migrations.is_old_folder(folder)
    return migrations.old_settings(folder) if is_old else read_record(folder).settings


def _changes(was: Settings, now: Settings, config: Config) -> list[str]:
    """Lists the differences that bear on the tracks. The limit of objects counts as its flag."""
    lines = [
        f"{flag}: was {was.flags.get(flag) or 'none'}, is now {value or 'none'}"
        for flag, value in now.flags.items()
        if was.flags.get(flag, None if f"{flag}:" in _OF_SECOND_PASS else value) != value
    ]
    if (was.sha256, was.classes) != (now.sha256, now.classes):
        other = f"was {was.model}, is now {now.model}" if was.model != now.model else "has changed"
        return [*lines, f"the model {other}"]
    excused = (".max_per_img", *(_new_defaults(was, config) if was.linking < LINKING else ()))
    for key, line in differences(was.config, config).items():
        if key.startswith(_DECISIVE_KEYS) and not key.endswith(excused):
            lines.append(line)
    return lines


def _new_defaults(was: Settings, config: Config) -> list[str]:
    """Lists the endings of the keys that may differ only because the default tracker is another."""
    test, tracker = was.config["test_cfg"], config.test_cfg.tracker
    names = () if isinstance(tracker, TrackerPlugin) else tracker.__struct_fields__
    endings = [".max_covered", *(f".tracker.{name}" for name in names)]
    least = (test.get("rcnn") or test["detection"])["score_thr"]
    return [*endings, ".score_thr"] if least == sure_score(config) else endings
