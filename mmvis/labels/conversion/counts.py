"""Tells what became of the masks and the files that `convert` met."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mmvis.base.errors import listing
from mmvis.formats.clips import Clip, LeftOut, Source
from mmvis.labels.conversion.matching import Match
from mmvis.video.footage import IMAGE_SUFFIXES, VIDEO_SUFFIXES

log = logging.getLogger(__name__)

_LISTED = 20


@dataclass(frozen=True)
class MaskCounts:
    """Counts the masks that were read, written and left out."""

    labels: Path  # the annotation file that was written, or the folder of another format
    read: int
    written: int
    left_out: Counter[LeftOut]

    @classmethod
    def of(cls, clips: list[Clip], labels: Path, hidden: int = 0) -> "MaskCounts":
        """Returns the counts of written clips.

        `hidden` masks are in the clips, but were lost on export.
        """
        instances = (instance for clip in clips for instance in clip.instances.values())
        written = sum(len(instance.masks) for instance in instances)
        written += sum(len(clip.ignored) for clip in clips if clip.instances)
        classless = sum(len(clip.ignored) for clip in clips if not clip.instances)
        left_out = sum((clip.left_out for clip in clips), Counter({LeftOut.NO_CLASS: classless}))
        left_out += Counter({LeftOut.NOT_EXPORTED: hidden})
        return cls(labels, sum(clip.read for clip in clips), written - hidden, left_out)

    def __str__(self) -> str:
        title = f"Masks: {self.read} read, {self.written} written."
        reasons = [f"  {reason}: {count}" for reason, count in self.left_out.most_common()]
        return "\n".join([f"{title} The others:", *reasons]) if reasons else title


def warn_of_passed_over(unread: Iterable[Source], matches: list[Match]) -> None:
    """Warns of files that were neither labels nor labelled footage."""
    used = {match.footage.path.resolve() for match in matches}
    used |= {file.parent.resolve() for match in matches for file in match.clip.files.values()}
    footage, others = dict[Path, Source](), []
    for file in unread:
        if (suffix := file.path.suffix.lower()) in IMAGE_SUFFIXES:
            footage.setdefault(file.path.parent, file)
        elif suffix in VIDEO_SUFFIXES:
            footage[file.path] = file
        else:
            others.append(file)
    if others:
        log.warning("Passing over files of no known format: %s.", listing(others, _LISTED))
    if unused := [file.shown(path) for path, file in footage.items() if path.resolve() not in used]:
        log.warning(
            "Passing over pictures and videos that were taken neither as masks nor as labelled "
            "frames: %s.",
            listing(unused, _LISTED),
        )
