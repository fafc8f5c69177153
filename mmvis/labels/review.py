"""Runs `mmvis check`: counts an annotation file's labels, and lists faults in it and its frames."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from mmvis.base.errors import MmvisError, counted
from mmvis.base.logs import progress
from mmvis.base.outputs import claim, protect_inputs
from mmvis.base.prefetch import prefetch
from mmvis.distributed.ranks import usable_cores
from mmvis.drawing.overlay import Image, save_image
from mmvis.labels.annotations import Annotations, Selection, Video
from mmvis.labels.checking import read_checked_annotations
from mmvis.labels.dataset import Dataset
from mmvis.labels.layouts import find_image_root
from mmvis.labels.scenes import contact_sheet, label_scenes
from mmvis.labels.sizes import USUAL_BOUNDS, fitted_bounds, warn_of_small_objects
from mmvis.video.frames import require_readable

log = logging.getLogger(__name__)


def review(
    path: Path, frames: Path | None, preview: Path | None, say: Callable[[str], None]
) -> None:
    """Tells `say` a file's counts and faults, draws a preview, and then raises if it had faults.

    Without `preview`, the picture goes beside the file, if it can.
    """
    place = preview or path.with_suffix(".preview.jpg")
    if place.suffix.lower() not in (".jpg", ".png"):
        raise MmvisError(f"Cannot write the preview to {place}: end the name in .jpg or .png.")

    held = claim(place.parent, [place.name], "--preview")
    with ExitStack() as stack:
        outputs = stack.enter_context(held) if preview else None
        faults, picture = _examine(path, frames, place, say)
        try:
            if picture is not None:
                with (outputs or stack.enter_context(held)).writing(place.name) as draft:
                    save_image(draft, picture)
                say(f"\nPreview: {place}")
        except MmvisError as error:
            log.warning("There is no preview; --preview FILE puts it elsewhere. %s", error)
    say("\n".join(["", *faults]) if faults else "No faults.")
    if faults:
        raise MmvisError(f"Faults in {path}: {len(faults)}, as listed above.")


def summarise(
    annotations: Annotations, title: Path | None = None, selection: Selection | None = None
) -> str:
    """Returns a table of each class's counts, in the whole file or in a selection of its frames."""
    columns = {name: Counter[int]() for name in ("videos", "tracks", "masks", "crowds")}
    videos = frames = stills = empty = 0
    for position, video in enumerate(annotations.videos):
        kept = selection[position] if selection else np.ones(len(video.file_names), bool)
        tracks = [track for track in video.tracks if kept.all() or kept[list(track.masks)].any()]
        objects = [track for track in tracks if not track.crowd]
        columns["videos"].update({track.category_id for track in objects})
        columns["crowds"].update(track.category_id for track in tracks if track.crowd)
        for track in objects:
            columns["tracks"][track.category_id] += 1
            columns["masks"][track.category_id] += int(kept[track.visible_frames].sum())
        if video.picture:
            stills += int(kept.sum())
        else:
            videos, frames = videos + bool(kept.any()), frames + int(kept.sum())
        empty += int((kept & ~video.shows(objects)).sum())
    width = max(len(name) for name in ("class", *annotations.categories.values()))
    parts = [counted(stills, "picture")] if stills else []
    if videos or not stills:
        parts.insert(0, f"{counted(videos, 'video')}, {counted(frames, 'frame')}")
    headings = ("pictures", "objects", "masks", "crowds") if annotations.pictures else columns
    lines = [
        f"{title or annotations.path}: {' and '.join(parts)}, of which "
        f"{counted(empty, 'has', 'have')} no object",
        f"  {'class':<{width}}" + "".join(f"{heading:>9}" for heading in headings),
    ]
    for id_, name in annotations.categories.items():
        counts = "".join(f"{column[id_]:9}" for column in columns.values())
        lines.append(f"  {name:<{width}}{counts}")
    return "\n".join(lines)


def _examine(
    path: Path, frames: Path | None, preview: Path, say: Callable[[str], None]
) -> tuple[list[str], Image | None]:
    """Returns a file's faults, and its preview if it can be drawn."""
    faults: list[str] = []
    annotations = read_checked_annotations(path, faults.append)
    say(summarise(annotations))
    warn_of_small_objects(annotations, fitted_bounds(annotations, USUAL_BOUNDS))
    faults += [
        f"{path}, category {id_}: the name is empty. Give it one."
        for id_, name in annotations.categories.items()
        if not name.strip()
    ]
    try:
        annotations.require_objects()
    except MmvisError as error:
        faults.append(str(error))
    try:
        if annotations.videos:
            dataset = Dataset(annotations, find_image_root(frames, annotations))
            faults += _frame_faults(dataset)
            names = (name for video in annotations.videos for name in video.file_names)
            protect_inputs([preview], map(dataset.image_root.joinpath, names), "--preview")
            return faults, contact_sheet(
                label_scenes(annotations, map(dataset.footage, annotations.videos))
            )
    except MmvisError as error:
        faults.append(str(error))
    return faults, None


def _frame_faults(dataset: Dataset) -> list[str]:
    def fault(job: tuple[Video, str]) -> str | None:
        video, name = job
        try:
            require_readable(dataset.image_root / name, (video.width, video.height), dataset.scales)
        except MmvisError as error:
            return str(error) if video.picture else f"Video {video.name}: {error}"
        return None

    jobs = [(video, name) for video in dataset.annotations.videos for name in video.file_names]
    found = prefetch(fault, progress(jobs, "Decoding frames", "frame"), len(usable_cores()))
    return [*filter(None, found)]
