import json
import tracemalloc

import numpy as np
import pytest
from pycocotools import mask as coco

from benchmarks.direct_scoring import twelve_numbers
from benchmarks.growth import write_long_video
from benchmarks.scoring import write_case
from mmvis import MmvisError
from mmvis.evaluation import evaluate, score
from mmvis.evaluation.results import read_results
from mmvis.labels.annotations import read_annotations
from mmvis.masks import rle
from tests.support import read_json, write_json

A, B = (0, 0, 10, 10), (10, 10, 20, 20)


def masks(*boxes):
    def mask(x1, y1, x2, y2):
        bitmap = np.zeros((20, 20), bool)
        bitmap[y1:y2, x1:x2] = True
        return rle.encode(rle.from_bitmap(bitmap), 20, 20)

    return [box and mask(*box) for box in boxes]


def result(score, *boxes, **changes):
    return {
        "video_id": 9,
        "category_id": 3,
        "score": score,
        "segmentations": masks(*boxes),
    } | changes


@pytest.fixture
def run(tmp_path):
    def run(results, truths=((A, A), (B, B)), crowds=()):
        tracks = [result(1, *t, id=id_, iscrowd=id_ in crowds) for id_, t in enumerate(truths)]
        truth = {
            "videos": [{"id": 9, "width": 20, "height": 20, "file_names": ["a", "b"]}],
            "categories": [{"id": 3, "name": "cat"}, {"id": 4, "name": "dog"}],
            "annotations": tracks,
        }
        return evaluate(
            write_json(tmp_path / "a.json", truth), write_json(tmp_path / "r.json", results)
        )

    return run


def test_a_case_scored_by_the_official_evaluator(run):
    scores = run(
        [result(0.9, A, (0, 0, 10, 5)), result(0.8, (10, 0, 20, 10), None), result(0.7, B, B)]
    )
    expected = [0.568317, 0.834983, 0.834983, 0.568317, -1, -1, 0.3, 0.8, 0.8, 0.8, -1, -1]
    assert list(scores.summary.values()) == pytest.approx(expected, abs=1e-6)
    lines = str(scores).splitlines()
    assert (
        lines[0]
        == " Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.568"
    )
    assert (
        lines[6]
        == " Average Recall     (AR) @[ IoU=0.50:0.95 | area=   all | maxDets=  1 ] = 0.300"
    )
    assert lines[12:] == ["", " AP per class", "  cat  0.568"]


def test_a_track_with_id_0_can_be_found(run):
    assert run([result(1, A, A)], [(A, A)]).summary["AP"] == pytest.approx(1)


def test_no_results_score_0(run):
    assert run([]).summary["AP"] == 0


def test_a_crowd_absorbs_matches_but_not_small_predictions(run):
    found, twice = result(0.5, A, A), [result(0.9, B, B)] * 2
    assert run([found, *twice], crowds=[1]).summary["AP"] == pytest.approx(1)
    inside = result(0.9, (12, 12, 14, 14), None)
    assert run([found, inside], crowds=[1]).summary["AP"] == pytest.approx(0.5)


def test_an_unknown_category_is_left_out_with_a_warning(run, caplog):
    assert run([result(1, A, A, category_id=8)]).summary["AP"] == 0
    assert "no category 8" in caplog.text


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (result(1, A, A, video_id=1), "there is no video 1"),
        (result(1, A), "1 segmentation, but video 9 has 2 frames"),
        (
            result(1, segmentations=[{"size": [5, 5], "counts": [25]}] * 2),
            "5x5, but the video is 20x20",
        ),
        (result("nan", A, A), "the score is nan"),
    ],
)
def test_faulty_results_are_refused_by_record(run, bad, message):
    with pytest.raises(MmvisError, match=f"r.json, record 1 .*{message}"):
        run([result(1, A, A), bad])


def test_no_labels(run):
    with pytest.raises(MmvisError, match="has no labels"):
        run([], truths=())


@pytest.mark.parametrize(("seed", "window"), [(0, 64), (1, 64), (2, 2)])
def test_random_cases_against_the_direct_protocol(tmp_path, monkeypatch, seed, window):
    monkeypatch.setattr("mmvis.evaluation.overlaps._WINDOW", window)
    files = write_case(tmp_path, seed, videos=12, tracks=12, frames=3, size=(640, 480))
    expected = twelve_numbers(*files)
    assert min(expected) > 0
    assert list(evaluate(*files).summary.values()) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_as_editors_save_them(run, tmp_path, encoding):
    scores = run([result(0.5, A, A), result(0.7, B, None)])
    changes = {"video_id": "9", "category_id": 3.0, "note": "é"}
    results = [result("0.5", A, A, **changes), result(0.7, B, None, video_id=9.0)]
    text = json.dumps(results, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "r.json").write_bytes(text.encode(encoding))
    assert evaluate(tmp_path / "a.json", tmp_path / "r.json") == scores


def test_a_list_of_records_scores_as_its_file_does(run, tmp_path):
    scores, truth = run([result(0.5, A, A), result(0.75, B, None)]), tmp_path / "a.json"
    assert evaluate(truth, read_json(tmp_path / "r.json")) == scores

    def encoded(box):  # with its counts as bytes
        return box and coco.encode(rle.to_bitmap(rle.decode(*masks(box)), 20, 20).astype("u1"))

    records = [
        result(np.float32(score), category_id=np.int64(3), segmentations=[*map(encoded, boxes)])
        for score, boxes in ((0.5, (A, A)), (0.75, (B, None)))
    ]
    assert evaluate(truth, records) == scores and evaluate(truth, []).summary["AP"] == 0
    for bad, message in (
        ([result(1, A)], "record 0 .* 1 segmentation,"),
        ([result(object(), A, A)], "record 0 .* Give numbers"),
        ([{"video_id": 9}], "missing required field `category_id`"),
        ({"annotations": []}, "results is a dict"),
        (None, "results is a NoneType"),
    ):
        with pytest.raises(MmvisError, match=message):
            evaluate(truth, bad)


def test_a_track_is_sized_by_all_its_stated_areas(run, tmp_path):
    """As the official evaluator does, even by one of a frame without a mask."""
    run([], truths=[(A, None)])
    truth = read_json(tmp_path / "a.json")
    truth["annotations"][0]["areas"] = [100, 50_000]
    summary = evaluate(write_json(tmp_path / "a.json", truth), [result(1, A, None)]).summary
    assert (summary["APs"], summary["APm"]) == (-1, pytest.approx(1))


def test_brief_tracks_in_a_long_video_against_the_direct_protocol(tmp_path):
    files = write_long_video(tmp_path, tracks=20, frames=200, seen=10)
    expected = twelve_numbers(*files)
    assert 0.05 < expected[0] < 0.95
    assert list(evaluate(*files).summary.values()) == pytest.approx(expected, abs=1e-9)


def test_frames_without_the_object_take_no_memory(tmp_path):
    files = write_long_video(tmp_path, tracks=100, frames=2000, seen=2)
    tracemalloc.start()
    results = read_results(files[1], read_annotations(files[0]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(len(record.masks) for record in results.records) == 200
    assert peak < 1.5 * sum(file.stat().st_size for file in files)


def test_a_long_crowded_video_is_never_decoded_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("mmvis.evaluation.overlaps._BYTES_A_PROCESS", 2**40)
    stripes = [rle.encode(np.arange(200) + 200 * n, 100, 100) for n in range(50)]
    tracks = [result(1, id=n, segmentations=[mask] * 2000) for n, mask in enumerate(stripes)]
    video = {"id": 9, "width": 100, "height": 100, "file_names": ["a"] * 2000}
    truth = {"videos": [video], "categories": [{"id": 3, "name": "cat"}], "annotations": tracks}
    annotations = read_annotations(write_json(tmp_path / "a.json", truth))
    results = read_results(write_json(tmp_path / "r.json", tracks), annotations)
    tracemalloc.start()
    scores, peak = score(results), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    true_boundaries = 50 * 2000 * 200 * 8  # bytes
    assert scores.summary["AP"] == pytest.approx(1) and peak < true_boundaries / 4
