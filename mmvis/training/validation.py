"""Scores the model on the validation set during training."""

import logging

from mmvis.checkpoint.native import Progress
from mmvis.config.schema import RcnnConfig
from mmvis.evaluation import SURE_SCORE, score
from mmvis.inference.datasets import track_dataset
from mmvis.inference.predictor import Predictor
from mmvis.tracking.results import to_results
from mmvis.training.linking import broken_tracks, tracker_to_try
from mmvis.training.session import Session

log = logging.getLogger(__name__)


def validate_if_due(session: Session, progress: Progress) -> None:
    """Tracks and scores the validation set if that is due, and not done yet.

    All ranks must call this. After the last step it may try a second tracker, to explain a low AP.
    """
    setup, world, recorder = session.setup, session.world, session.recorder
    dataset, is_last = setup.validation, setup.plan.is_over(progress)
    if dataset is None or not setup.validates_at(progress):
        return
    if not world.first(recorder and recorder.awaits_scores(progress)):
        return
    data, tracker = setup.config.data, setup.config.test_cfg.tracker
    with session.step.averaged():
        predictor = Predictor(session.step.model, data.val, data, session.step.compute)
    tracked = track_dataset(predictor, tracker, dataset, world, session.stop)
    if tracked is None:
        return session.stop_if_requested(progress)
    session.tracked = tracked
    other, labels = None, dataset.annotations
    if recorder:
        scores = score(to_results(tracked, labels, tracker), True, SURE_SCORE)
        recorder.add_scores(progress, scores)
        has_match_head = isinstance(setup.config, RcnnConfig)
        other = tracker_to_try(tracker, scores) if is_last and has_match_head else None
    if other := world.first(other):
        relinked = track_dataset(predictor, other, dataset, world, session.stop)
        if recorder and relinked:
            other_ap = score(to_results(relinked, labels, other)).summary["AP"]
            if finding := broken_tracks(tracked, scores.summary["AP"], relinked, other_ap):
                log.warning(finding)
