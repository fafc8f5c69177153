"""Scores results against annotations. Nothing here needs torch."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from mmvis.base.errors import MmvisError, counted
from mmvis.evaluation.ap import THRESHOLDS, Judged, average_precision, judge, judge_picture
from mmvis.evaluation.identity import Tally, tally
from mmvis.evaluation.mistakes import find_mistakes
from mmvis.evaluation.overlaps import Overlaps, map_overlaps
from mmvis.evaluation.results import Results, read_results, results_from
from mmvis.evaluation.scores import Figures, Scores
from mmvis.formats.youtube_vis.records import VideoId
from mmvis.labels.annotations import Annotations, read_annotations

log = logging.getLogger(__name__)

# Results list fainter tracks only for AP's sake, so those are neither drawn nor counted.
SURE_SCORE = 0.3
NO_LABELS = (
    "{} has no labels, so there is nothing to score. Give a file that has them, or hold some "
    "training videos out with `mmvis split`."
)


class _Digest(NamedTuple):
    video: VideoId
    category: int
    judged: Judged
    tally: Tally


def evaluate(
    annotations: str | Path,
    results: str | Path | Iterable[Mapping[str, object]],
    *,
    identity: bool = False,
    mistakes: bool = False,
    min_score: float | None = None,
) -> Scores:
    """Scores results against an annotation file, by YouTube-VIS's AP or for pictures COCO's.

    Args:
        annotations: the path of a YouTube-VIS or COCO annotation file.
        results: a results file, the list of records that it would hold, or a folder from
            `mmvis track`. That is scored on those of its frames that have labels.
        identity: whether to add HOTA, IDF1 and identity switches.
        mistakes: whether to list the misses, false tracks, confused classes and switches.
        min_score: the mean score under which tracks are left out of those two. By default it is
            0.3, or 0 for a folder. AP always takes all.

    Returns:
        The scores, which print as the report of `mmvis eval`.
    """
    if not isinstance(annotations, str | PathLike):
        raise MmvisError(f"annotations is a {type(annotations).__name__}. Give the file's path.")
    truth = read_annotations(Path(annotations))
    if not truth.labelled:
        raise MmvisError(NO_LABELS.format(truth.path))
    found = _open_results(results, truth)
    videos = len(found.annotations.videos)
    if 0 < (covered := sum(bool(rows) for _, rows in found.by_video())) < videos / 2:
        log.warning(
            "Only %d of the %s results.", covered, counted(videos, "video has", "videos have")
        )
    if min_score is None:
        min_score = SURE_SCORE if found.ids is None else 0
    if found.boxes:
        from mmvis.evaluation.tracked import as_boxes

        found = replace(found, annotations=as_boxes(found.annotations))
    scores = replace(score(found, identity, min_score), boxes=found.boxes)
    return replace(scores, mistakes=find_mistakes(found, min_score)) if mistakes else scores


def _open_results(results: object, truth: Annotations) -> Results:
    from mmvis.evaluation.tracked import align  # Training scores too, and needs none of these.
    from mmvis.formats.tracks_folder import tracks_folder

    if isinstance(results, str | PathLike):
        folder = tracks_folder(Path(results))
        if not folder and Path(results).is_dir():
            raise MmvisError(f"{results} holds no tracks. Give a results file, or run mmvis track.")
        return align(folder, truth) if folder else read_results(Path(results), truth)
    if isinstance(results, Iterable) and not isinstance(results, Mapping):
        return results_from(results, truth)
    raise MmvisError(
        f"results is a {type(results).__name__}. Give a file's path, or a list with one record a "
        "track (docs/data.md)."
    )


def score(results: Results, identity: bool = False, min_score: float = 0) -> Scores:
    """Computes the AP of some results and, with `identity`, their HOTA, IDF1 and switches."""
    annotations = results.annotations
    annotations.require_objects()
    pictures = annotations.pictures
    match = judge_picture if pictures else judge
    chosen = results.tracks_from(min_score) if identity else None

    def digest(overlaps: Overlaps) -> _Digest:
        counts = Tally() if chosen is None else tally(overlaps, chosen)
        return _Digest(overlaps.video, overlaps.category, match(overlaps), counts)

    digests = map_overlaps(digest, results, least_iou=0 if identity or pictures else THRESHOLDS[0])
    judged = ((group.category, group.judged) for group in digests)
    summary, per_class = average_precision(judged, annotations.categories)
    if not identity:
        return Scores(summary, per_class)
    return Scores(summary, per_class, *_identity(digests, annotations))


def _identity(
    digests: list[_Digest], annotations: Annotations
) -> tuple[Figures, dict[str, Figures], dict[str, Figures]]:
    """Returns the identity figures overall, by class, and by video with the worst first."""
    uses = Counter(video.name for video in annotations.videos)
    names = {
        v.id: f"{v.name} (id {v.id})" if uses[v.name] > 1 else v.name for v in annotations.videos
    }
    classes, videos = defaultdict[int, Tally](Tally), defaultdict[str, Tally](Tally)
    for video, category, _, counts in digests:
        if counts.truths or counts.predictions:
            classes[category] += counts
            videos[names[video]] += counts
    per_video = ((name, counts.figures()) for name, counts in videos.items())
    return (
        sum(classes.values(), Tally()).figures(),
        {name: classes[k].figures() for k, name in annotations.categories.items() if k in classes},
        dict(sorted(per_video, key=lambda item: item[1]["HOTA"])),
    )
