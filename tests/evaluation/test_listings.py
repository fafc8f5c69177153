"""Results that are listed to suit AP are drawn and counted as the tracks that they are."""

import numpy as np
import pytest

from mmvis import evaluate, load_config
from mmvis.config import PLUS_CONFIG
from mmvis.config.tracker import QueryTrackerConfig, TrackerConfig
from mmvis.evaluation.results import read_results
from mmvis.labels.annotations import read_annotations
from mmvis.masks import rle
from mmvis.pipelines.pictures import result_scenes
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.results import LinkedVideo, to_results
from tests.evaluation.test_identity import FAR, SIZE, A, mask, write_case
from tests.support import read_json

LENGTH = 12


def frame(track):
    """A sure cat in this track, and a faint guess beside it."""
    masks = [rle.encode(rle.from_counts(mask(x)["counts"], *SIZE), *SIZE) for x in (A, FAR)]
    scores = np.array([[0.6, 0.39], [0.1, 0.05]], "f")
    found = np.array([A, FAR], "f"), scores[:, 0], np.zeros(2, int), scores, scores, masks
    return FrameDetections(*found, tracks=np.array([track, 9]))


@pytest.mark.parametrize(
    "tracker", [TrackerConfig(), load_config(PLUS_CONFIG).test_cfg.tracker, QueryTrackerConfig()]
)
def test_a_short_track_keeps_its_switch_and_no_track_counts_twice(tmp_path, tracker):
    truth, path = write_case(tmp_path, 1, [(0, 1, [A] * LENGTH, {})], [])
    labels = read_annotations(truth)
    linked = LinkedVideo(labels.videos[0], [frame(1)] * (LENGTH - 1) + [frame(2)])
    with path.open("wb") as file:
        to_results([linked], labels, tracker).write(file)
    assert ("track_score" in read_json(path)[0]) == (tracker != TrackerConfig())

    scores = evaluate(truth, path, identity=True, mistakes=True)
    assert (scores.identity["DetA"], scores.identity["switches"]) == (1, 1)
    assert list(map(str, scores.mistakes)) == ["cat 0 passes from track 1 to track 3"]
    assert evaluate(truth, path, identity=True, min_score=0).identity["DetA"] == 0.5
    (scene,) = result_scenes(read_results(path, labels), [None], 0.3)
    texts = [[mark.text for mark in scene.marks(at)] for at in (0, LENGTH - 1)]
    assert texts == [["cat 1 (0.60)"], ["cat 3 (0.60)"]]


def test_two_tracks_of_one_class_are_two_even_if_they_are_alike(tmp_path):
    listed = [(0, 2, [A], {"score": 0.5}), (0, 1, [A], {}), (0, 1, [A], {"score": 0.9})]
    files = write_case(tmp_path, 1, [(0, 1, [A], {})], listed)
    assert evaluate(*files, identity=True).identity["DetA"] == 0.5
