"""Runs `mmvis split`: holds frames out for scoring, so that none resembles a trained one."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from mmvis.base.errors import MmvisError, listing, require_version
from mmvis.base.outputs import claim
from mmvis.base.paths import FRAMES
from mmvis.formats.names import TEST, VALID
from mmvis.formats.youtube_vis.records import is_split
from mmvis.labels.annotations import Annotations, Selection, Video
from mmvis.labels.layouts import find_image_root, frames_of, link_frames
from mmvis.labels.splitting.earlier import FILES, Earlier, as_splits, read_earlier
from mmvis.labels.splitting.excerpts import Excerpts
from mmvis.labels.splitting.placing import place
from mmvis.labels.splitting.sequences import sequences_of
from mmvis.labels.splitting.settings import VERSION, Split, Splits, SplitSettings

log = logging.getLogger(__name__)


def hold_out(
    annotations: Annotations, out: Path, frames: Path | None, keep: Path | None, **asked: object
) -> dict[Path, Selection]:
    """Writes train.json and valid.json, links the frames, and returns what each file holds.

    Unless the split is to be fresh, a frame stays where an earlier one put it: that in `keep`,
    else that in `out`, else that beside the labels if its settings agree. A setting that is not
    `asked` for is that split's. Any other frame stays in the split that its source brought.
    """
    _require_splittable(annotations, out)
    if (fresh := asked.get("fresh")) and keep:
        raise MmvisError("--keep follows an earlier split, and --fresh none. Give one of them.")
    root, excerpts = _image_root(annotations, frames, out), Excerpts(annotations)

    with claim(out, list(FILES.values())) as outputs:
        binding = {} if keep or fresh else asked
        here = [_replaceable(out, annotations, binding)] if is_split(out) else []
        beside = _beside(annotations, out)
        suitable = here + [
            x for x in beside if not _differences(x.settings or SplitSettings(), asked)
        ]
        earlier = _named(keep, annotations) if keep else next(iter(suitable), None)
        for other in filter(None, [*here, earlier]):
            version = (other.settings or SplitSettings()).version
            require_version(other.folder / FILES[Split.VALID], version, VERSION)
        earlier = None if fresh else earlier
        settings = msgspec.structs.replace(
            (earlier and earlier.settings) or SplitSettings(), **asked
        )
        known, wholes = _known(annotations.videos, earlier, settings.fresh)
        splits = place(annotations, sequences_of(annotations, wholes, root), settings, known)
        _report(annotations, splits, earlier, here + beside)

        training, held_out = ([video == split for video in splits] for split in FILES)
        if root and not os.path.lexists(out / FRAMES):  # This makes `out` a data_root by itself.
            link_frames(out, root)
        outputs.write(FILES[Split.TRAIN], excerpts.of(training))
        outputs.write(FILES[Split.VALID], excerpts.of(held_out, mmvis_split=settings))
    return {out / FILES[Split.TRAIN]: training, out / FILES[Split.VALID]: held_out}


def _known(
    videos: list[Video], earlier: Earlier | None, fresh: bool
) -> tuple[list[Splits], dict[int, object]]:
    """Returns the splits that frames have already, and the `wholes` for `sequences_of`.

    A source's test split is held out if it has no validation split, and is else not taken.
    """
    brought = set() if fresh else {split for video in videos for split in video.splits}
    known, wholes = [], dict[int, object]()
    for at, video in enumerate(videos):
        names = video.splits if brought and video.splits else [None] * len(video.file_names)
        splits = as_splits(VALID if name == TEST else name for name in names)
        known.append(
            np.where(earlier.splits[at], earlier.splits[at], splits) if earlier else splits
        )
        if not (TEST in names and VALID in brought):
            wholes[at] = video.part_of or video.id
    if brought:
        log.info("Frames stay in the split that their source gave them. --fresh ignores it.")
    elif not earlier and not fresh:
        log.info(
            "This is a new split. If a model was trained on an earlier split of these videos, "
            "run this again with --keep and that split's folder."
        )
    if len(wholes) < len(videos):
        log.info("The source's test split is in neither file.")
    return known, wholes


def _beside(annotations: Annotations, out: Path) -> list[Earlier]:
    """Returns the split of these labels that lies in their own folder, if that is not `out`."""
    home = annotations.path.parent
    if home.resolve() != out.resolve() and annotations.path.name not in FILES.values():
        with suppress(MmvisError):  # There is none, or it is another program's.
            earlier = read_earlier(home, annotations)
            return [earlier] if any(Split.VALID in splits for splits in earlier.splits) else []
    return []


def _require_splittable(annotations: Annotations, out: Path) -> None:
    if not annotations.labelled:
        raise MmvisError(f"{annotations.path} has no labels. Split a file that has them.")
    annotations.require_objects()
    if annotations.path.resolve() in [(out / name).resolve() for name in FILES.values()]:
        raise MmvisError(
            f"{annotations.path} would be lost, since a part has its name. Choose another --out."
        )


def _named(folder: Path, annotations: Annotations) -> Earlier:
    if not is_split(folder) or not (earlier := read_earlier(folder, annotations)).shares_frames:
        raise MmvisError(
            f"{folder} has no train.json and valid.json with frames of {annotations.path}. Give "
            "--keep the folder that the earlier split was written to."
        )
    return earlier


def _replaceable(out: Path, annotations: Annotations, asked: Mapping[str, object]) -> Earlier:
    """Returns the split in `out`, or refuses to replace one of other videos or settings."""
    earlier = read_earlier(out, annotations)
    if not earlier.shares_frames:
        cause = "of other videos"
    elif earlier.settings and (other := _differences(earlier.settings, asked)):
        cause = f"with another {listing(other)}"
    else:
        return earlier
    raise MmvisError(
        f"{out} holds a split {cause}, which would be lost. Choose another --out, or remove its "
        "train.json and valid.json."
    )


def _differences(settings: SplitSettings, asked: Mapping[str, object]) -> list[str]:
    return [f"--{name}" for name, value in asked.items() if getattr(settings, name) != value]


def _report(
    annotations: Annotations, splits: list[Splits], followed: Earlier | None, others: list[Earlier]
) -> None:
    """Warns of all that may have gone from training to validation."""
    if followed:
        log.info("Frames stay where the split in %s put them.", followed.folder)
        if followed.gone:
            log.warning(
                "That split trained on videos that these labels lack: %s. If they were both "
                "renamed and relabelled, they may now be held out. Restore their names then.",
                listing(followed.gone),
            )
    for other in others:
        moved = [
            video.name
            for video, then, now in zip(annotations.videos, other.splits, splits, strict=True)
            if np.any((then == Split.TRAIN) & (now == Split.VALID))
        ]
        if moved:
            log.warning(
                "The split in %s trains on frames of %s that are now held out, so its models "
                "would score too well here. --keep DIR follows a split.",
                other.folder,
                listing(moved),
            )


def _image_root(annotations: Annotations, frames: Path | None, out: Path) -> Path | None:
    try:
        root = find_image_root(frames, annotations).resolve()
    except MmvisError:
        if frames:
            raise
        log.warning("The frames were not found. Run this again with their root as --frames.")
        return None
    if os.path.lexists(present := frames_of(out)) and present.resolve() != root:
        raise MmvisError(f"{out} has other frames than {root}, in {present}. Choose another --out.")
    return root
