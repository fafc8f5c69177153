"""`mmvis split`: holds frames out for scoring, so that none of them resembles a trained one."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from mmvis.base.errors import MmvisError, listing, require_version
from mmvis.base.outputs import claim
from mmvis.base.paths import FRAMES
from mmvis.labels.annotations import Annotations, Selection
from mmvis.labels.dataset import image_root_of
from mmvis.labels.splitting.earlier import FILES, Earlier, find_nearby, is_split, read_earlier
from mmvis.labels.splitting.excerpts import Excerpts
from mmvis.labels.splitting.placing import place
from mmvis.labels.splitting.sides import VERSION, Settings, Side, Sides

log = logging.getLogger(__name__)


def hold_out(
    annotations: Annotations,
    fraction: float | None,
    seed: int | None,
    out: Path,
    frames: Path | None,
    *,
    by: str | None = None,
    gap: int | None = None,
    keep: Path | None = None,
) -> dict[Path, Selection]:
    """Write train.json and valid.json, link the frames, and return what each file holds.

    Frames stay on the side that an earlier split gave them: the one in `keep`, else the one in
    `out`, else the newest nearby whose settings agree. A setting that is None is that split's.
    """
    _require_splittable(annotations, out)
    flags = {"fraction": fraction, "seed": seed, "by": by, "gap": gap}
    asked = {name: value for name, value in flags.items() if value is not None}
    root, excerpts = _image_root(annotations, frames, out), Excerpts(annotations)

    with claim(out, list(FILES.values())) as outputs:
        here = [_replaceable(out, annotations, asked, keep)] if is_split(out) else []
        nearby = list(find_nearby(annotations, out, root))
        suitable = here + [other for other in nearby if _suits(other, asked)]
        earlier = _named(keep, annotations) if keep else next(iter(suitable), None)
        for other in filter(None, [*here, earlier]):
            version = (other.settings or Settings()).version
            require_version(other.folder / FILES[Side.HELD_OUT], version, VERSION)
        settings = msgspec.structs.replace((earlier and earlier.settings) or Settings(), **asked)
        sides = place(annotations, settings, earlier.sides if earlier else None)
        _report(annotations, sides, earlier, here + nearby)

        training, held_out = ([video == side for video in sides] for side in FILES)
        _link_frames(root, out)
        outputs.write(FILES[Side.TRAINING], excerpts.of(training))
        outputs.write(FILES[Side.HELD_OUT], excerpts.of(held_out, mmvis_split=settings))
    return {out / FILES[Side.TRAINING]: training, out / FILES[Side.HELD_OUT]: held_out}


def _require_splittable(annotations: Annotations, out: Path) -> None:
    if not annotations.labelled:
        raise MmvisError(f"{annotations.path} has no labels. Split a file that has them.")
    annotations.require_objects()
    if annotations.path.resolve() in [(out / name).resolve() for name in FILES.values()]:
        raise MmvisError(
            f"{annotations.path} would be lost, since a part has its name. Choose another --out."
        )


def _named(folder: Path, annotations: Annotations) -> Earlier:
    if not is_split(folder) or not (earlier := read_earlier(folder, annotations)).shared:
        raise MmvisError(
            f"{folder} has no train.json and valid.json with frames of {annotations.path}. Give "
            "--keep the folder that the earlier split was written to."
        )
    return earlier


def _replaceable(
    out: Path, annotations: Annotations, asked: Mapping[str, object], keep: Path | None
) -> Earlier:
    earlier = read_earlier(out, annotations)
    if not earlier.shared:
        cause = "of other videos"
    elif earlier.settings and not keep and (other := _differences(earlier.settings, asked)):
        cause = f"with another {listing(other)}"
    else:
        return earlier
    raise MmvisError(
        f"{out} holds a split {cause}, which would be lost. Choose another --out, or remove its "
        "train.json and valid.json."
    )


def _suits(earlier: Earlier, asked: Mapping[str, object]) -> bool:
    holds_out = any(Side.HELD_OUT in sides for sides in earlier.sides)
    return holds_out and not _differences(earlier.settings or Settings(), asked)


def _differences(settings: Settings, asked: Mapping[str, object]) -> list[str]:
    return [f"--{name}" for name, value in asked.items() if getattr(settings, name) != value]


def _report(
    annotations: Annotations, sides: list[Sides], followed: Earlier | None, others: list[Earlier]
) -> None:
    """Tell of all that may have gone from training to validation."""
    if followed:
        log.info("The frames of the split in %s stay on their sides.", followed.folder)
        if followed.gone:
            log.warning(
                "That split trained on videos that these labels lack: those of %s. If they were "
                "renamed, they may now be held out. To prevent that, restore their names.",
                listing(followed.gone),
            )
    elif not others:
        log.info(
            "This is a new split. If a model was trained on an earlier split of these videos, "
            "run this again with --keep and that split's folder."
        )
    for other in others:
        moved = [
            video.name
            for video, then, now in zip(annotations.videos, other.sides, sides, strict=True)
            if np.any((then == Side.TRAINING) & (now == Side.HELD_OUT))
        ]
        if moved:
            log.warning(
                "The split in %s trains on frames of %s that are held out here, so its models "
                "would score too well. To keep its sides, add --keep %s",
                *(other.folder, listing(moved), other.folder),
            )


def _image_root(annotations: Annotations, frames: Path | None, out: Path) -> Path | None:
    try:
        root = image_root_of(annotations, frames).resolve()
    except MmvisError:
        if frames:
            raise
        log.warning("The frames were not found. Link their root as %s.", out / FRAMES)
        return None
    if os.path.lexists(out / FRAMES) and (out / FRAMES).resolve() != root:
        raise MmvisError(f"{out / FRAMES} holds other frames than {root}. Choose another --out.")
    return root


def _link_frames(root: Path | None, out: Path) -> None:
    """Make `out` a data_root by itself."""
    if root and not os.path.lexists(out / FRAMES):
        (out / FRAMES).symlink_to(os.path.relpath(root, out.resolve()))
