"""Runs `mmvis convert`: reads labels as clips, matches those to their frames, and writes them."""

from collections.abc import Sequence
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.outputs import new_folder
from mmvis.base.paths import LABELS
from mmvis.formats.clips import LeftOut, Options
from mmvis.labels.conversion.counts import MaskCounts, warn_of_passed_over
from mmvis.labels.conversion.exporting import export
from mmvis.labels.conversion.flags import apply_options, note_splits, warn_of_alike_classes
from mmvis.labels.conversion.matching import match_frames
from mmvis.labels.conversion.recognise import read_sources
from mmvis.labels.conversion.writing import write_dataset, write_frames


def convert(sources: Sequence[Path], out: Path, options: Options) -> MaskCounts:
    """Converts the sources into the folder `out`, which appears whole or not at all."""
    if not all(name.strip() for name in options.classes):
        raise MmvisError("--classes has an empty name. Give each class one.")
    if options.same_numbers and options.first_frame is not None:
        raise MmvisError("--first-frame and --same-numbers are two numberings. Give one of them.")
    with new_folder(out) as (draft, scratch):
        reading = read_sources(sources, options, scratch)
        for clips in reading.groups:
            apply_options(clips, options)
        every = [clip for clips in reading.groups for clip in clips]
        if options.to not in (None, "coco") and any(clip.pictures for clip in every):
            raise MmvisError(
                f"--to {options.to} is for videos, and these labels have pictures. Use --to coco."
            )
        matches = match_frames(reading.groups, options)
        for clip in every if options.to == "cvat" else ():
            clip.leave_out_crowds(LeftOut.NOT_EXPORTED)
        if not any(match.clip.instances for match in matches):
            raise MmvisError("No mask is left to write. The warnings above say why.")
        note_splits(every)
        warn_of_passed_over(reading.unread, matches)
        warn_of_alike_classes(match.clip for match in matches)
        if not options.to:
            write_dataset(matches, draft, options)
            return MaskCounts.of(every, out / LABELS)
        hidden = export(write_frames(matches, scratch / "frames", options), options.to, draft)
        return MaskCounts.of(every, out, hidden)
