"""Reads the Cell Tracking Challenge's TIFFs of ids, as in 01_GT/TRA, with their frames in 01."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from mmvis.formats.clips import Clip, Options, Source
from mmvis.formats.image_annotations import images_in
from mmvis.formats.png import read_mask_folder

log = logging.getLogger(__name__)

LINEAGES = ("man_track.txt", "res_track.txt")
_NAME = re.compile(r"(man_track|man_seg|mask)([0-9]+)\.tiff?", re.I)


def is_a_mask(file: Path) -> bool:
    """Tells whether a file is named as one of the challenge's masks."""
    return _NAME.fullmatch(file.name) is not None


def read_cells(source: Source, files: Sequence[Path], options: Options) -> Clip:
    """Reads a folder of the challenge's masks as a clip, with the sequence's frames."""
    clip, kind = read_mask_folder(source, files, options), files[0].name.lower()
    clip.first_frame, clip.same_numbers = 0, True
    # The ids of outlines do not last from frame to frame.
    clip.pictures = kind.startswith("man_seg") or source.path.absolute().name.endswith("_ERR_SEG")
    if kind.startswith("man_track"):
        log.warning(
            "%s: in most of the challenge's sets these files hold markers, not outlines. Look at "
            "them with mmvis check. The outlines are in SEG.",
            source,
        )
    for folder in (source.path.absolute(), source.path.absolute().parent):
        if sequence := re.fullmatch(r"(.+)_(GT|ST|RES|ERR_SEG)", folder.name):
            clip.name = sequence[1]
            if sequence[2] == "GT" and clip.pictures:
                log.warning(
                    "%s: the challenge's gold truth may outline only some cells of a frame, and "
                    "the others will teach background. Look at them with mmvis check.",
                    source,
                )
            images = {} if options.frames else images_in(folder.with_name(clip.name))
            names = {frame: re.sub(r"\D+", "t", str(frame)) for frame in clip.frames}
            clip.files = {frame: images[name] for frame, name in names.items() if name in images}
    return clip
