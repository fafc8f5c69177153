"""From labelling tools' files to a data set: readers give clips, which are matched to frames."""

from collections.abc import Sequence
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.outputs import new_folder
from mmvis.base.paths import FRAMES, LABELS
from mmvis.labels.annotations import read_annotations
from mmvis.labels.converters.account import Account, warn_of_passed_over
from mmvis.labels.converters.clips import LeftOut, Options
from mmvis.labels.converters.matching import match_frames
from mmvis.labels.converters.recognise import read_sources
from mmvis.labels.converters.settling import apply_options, note_splits, warn_of_alike_classes
from mmvis.labels.converters.writing import write_dataset
from mmvis.labels.dataset import Dataset
from mmvis.labels.exporters import export, require_suitable


def convert(sources: Sequence[Path], out: Path, options: Options) -> Account:
    """Write `out`, whole or not at all."""
    if not all(name.strip() for name in options.classes):
        raise MmvisError("--classes has an empty name. Give each class one.")
    with new_folder(out) as (draft, scratch):
        reading = read_sources(sources, options, scratch)
        for clips in reading.groups:
            apply_options(clips, options)
        every = [clip for clips in reading.groups for clip in clips]
        if options.to:
            require_suitable(options.to, any(clip.pictures for clip in every))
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
            return Account.of(every, out / LABELS)
        write_dataset(matches, ours := scratch / "converted", options)
        dataset = Dataset(read_annotations(ours / LABELS), ours / FRAMES)
        return Account.of(every, out, hidden=export(dataset, options.to, draft))
