"""Scoring results against annotations. Nothing here needs torch."""

from pathlib import Path

from mmvis.data.annotations import load_annotations
from mmvis.errors import MmvisError
from mmvis.evaluation.ap import Scores, score
from mmvis.evaluation.results import read_results

NO_LABELS = (
    "{} has no labels, so there is nothing to score. The official validation and test labels are "
    "withheld: to score locally, hold some training videos out in a file of their own."
)


def evaluate(annotations: str | Path, results: str | Path) -> Scores:
    """Score a YouTube-VIS results file against an annotation file."""
    truth = load_annotations(Path(annotations))
    if not truth.labelled:
        raise MmvisError(NO_LABELS.format(truth.path))
    return score(truth, read_results(Path(results), truth))
