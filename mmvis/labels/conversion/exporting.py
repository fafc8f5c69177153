"""Writes clips for another tool, in the folder layout of its format and with their frames."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mmvis.base.errors import counted
from mmvis.base.logs import progress
from mmvis.formats import mots, png
from mmvis.formats.clips import Clip, class_names
from mmvis.formats.coco.writing import write_coco
from mmvis.formats.cvat.writing import write_cvat

log = logging.getLogger(__name__)


def export(clips: Sequence[Clip], to: str, out: Path) -> int:
    """Fills a folder in the format `to`, and returns how many masks were wholly hidden in it."""
    if to == "coco":
        write_coco(clips, out)
        return 0
    classes, flattened = class_names(clips), {}
    for clip in progress(clips, "Exporting", "video"):
        if to == "cvat":
            write_cvat(clip, out / clip.name, classes)
        elif to == "mots":
            flattened[clip.name] = mots.write_sequence(clip, out / clip.name, classes)
        else:
            clip.copy_frames(out / "JPEGImages" / clip.name)
            frames = ((clip.files[frame].stem, objects) for frame, objects in clip.each_frame())
            folder = out / "Annotations" / clip.name
            flattened[clip.name] = png.write_pngs(folder, frames, clip.size)
    if to == "png":
        png.write_meta(out, {name: video.classes for name, video in flattened.items()})
    if cut := sum(video.cut for video in flattened.values()):
        log.warning(
            "%s lost pixels to smaller ones. --to coco keeps overlaps.", counted(cut, "mask")
        )
    return sum(video.hidden for video in flattened.values())
