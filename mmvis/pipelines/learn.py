"""Labels raw footage into a work directory, for `finetune --count` and `track --learn`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.locks import remove
from mmvis.base.outputs import claim
from mmvis.base.paths import LABELS, LEARNT_LABELS, PREVIEW
from mmvis.labels.background.labelling import label_from_background
from mmvis.video.excerpt import WHOLE, Excerpt
from mmvis.video.footage import Footage

log = logging.getLogger(__name__)

DEFAULT_CLASS = "animal"


def make_labels(
    videos: Sequence[Footage],
    counts: Sequence[tuple[str | None, int]],
    work_dir: Path,
    excerpt: Excerpt = WHOLE,
) -> bool:
    """Labels the videos into the work directory, and tells whether that replaced other labels."""
    if counts[1:]:
        raise MmvisError(
            "The background does not tell classes apart. Give --count once, for all the animals, "
            "or label them by clicks with mmvis label."
        )
    [(name, count)] = counts
    with claim(work_dir, [LEARNT_LABELS], "work directory") as outputs:
        with outputs.writing(LEARNT_LABELS) as draft:
            label_from_background(videos, count, name or DEFAULT_CLASS, draft, excerpt)
            kept = work_dir / LEARNT_LABELS / LABELS
            if kept.is_file() and kept.read_bytes() == (draft / LABELS).read_bytes():
                remove(draft)  # The folder stays as it is, with any edits that were made in it.
        log.info("To check the labels, look at %s", work_dir / LEARNT_LABELS / PREVIEW)
        return bool(outputs.moved)
