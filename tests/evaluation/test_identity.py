import numpy as np
import pytest

from mmvis.evaluation import evaluate
from mmvis.masks import rle
from tests.support import read_json, write_json

SIZE = (24, 32)


def mask(box):
    if box is None:
        return None
    bitmap = np.zeros(SIZE, bool)
    x1, y1, x2, y2 = np.maximum(box, 0)
    bitmap[y1:y2, x1:x2] = True
    boundaries = rle.from_bitmap(bitmap)
    return (
        {"size": SIZE, "counts": rle.to_counts(boundaries, *SIZE).tolist()}
        if len(boundaries)
        else None
    )


def write_case(root, videos, truths, results):
    """Tracks are (video, category, boxes, further fields). The paths are TrackEval's."""

    def record(video, category, boxes, fields, compressed):
        masks = list(map(mask, boxes))
        areas = [m and sum(m["counts"][1::2]) for m in masks]
        if compressed:
            masks = [m and rle.encode(rle.from_counts(m["counts"], *SIZE), *SIZE) for m in masks]
        ids = {"video_id": video, "category_id": category, "height": SIZE[0], "width": SIZE[1]}
        return ids | {"segmentations": masks, "areas": areas, "iscrowd": 0, "score": 1} | fields

    frames = range(len(truths[0][2]))
    content = {
        "videos": [
            {"id": v, "height": 24, "width": 32, "file_names": [f"v{v}/{t}.jpg" for t in frames]}
            for v in range(videos)
        ],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [record(*track, False) | {"id": i} for i, track in enumerate(truths)],
    }
    return (
        write_json(root / "gt/youtube_vis_val/gt.json", content),
        write_json(root / "youtube_vis_val/ours/data/r.json", [record(*r, True) for r in results]),
    )


def random_case(root, seed, videos=4, frames=70):
    """Wandering boxes, predicted with noise, gaps, swaps and extra tracks."""
    rng, truths, results = np.random.default_rng(seed), [], []
    for video in range(videos):
        for category in (1, 2):
            count = rng.integers(0 if truths else 1, 5)
            corners = rng.integers(0, 16, (count + 1, 1, 2))
            corners = corners + rng.integers(-1, 2, (count + 1, frames, 2)).cumsum(1)
            paths = np.concatenate([corners, corners + rng.integers(6, 12, (count + 1, 1, 2))], 2)
            guesses = paths + rng.integers(-1, 2, paths.shape)
            for t in rng.integers(frames, size=3):
                guesses[:, t:] = rng.permutation(guesses[:, t:])
            for tracks, chosen in ((truths, paths[1:]), (results, guesses[: rng.integers(7)])):
                for path in chosen:
                    boxes = [box if rng.random() < 0.8 else None for box in path]
                    tracks.append((video, category, boxes, {}))
    return write_case(root, videos, truths, results)


@pytest.mark.parametrize("seed", range(4))
def test_against_trackeval(tmp_path, seed):
    trackeval = pytest.importorskip("trackeval", reason="`make install` installs TrackEval")
    scores = evaluate(*random_case(tmp_path, seed), identity=True)
    folders = {"GT_FOLDER": f"{tmp_path}/gt/", "TRACKERS_FOLDER": f"{tmp_path}/"}
    dataset = trackeval.datasets.YouTubeVIS(folders | {"SPLIT_TO_EVAL": "val"})
    raw = {video: dataset.get_raw_seq_data("ours", video) for video in dataset.seq_list}
    for metric, keys in (
        (trackeval.metrics.HOTA(), {"HOTA": "HOTA", "DetA": "DetA", "AssA": "AssA"}),
        (trackeval.metrics.Identity(), {"IDF1": "IDF1"}),
        (trackeval.metrics.CLEAR(), {"switches": "IDSW"}),
    ):
        cells = {
            (video, name): metric.eval_sequence(dataset.get_preprocessed_seq_data(data, name))
            for video, data in raw.items()
            for name in dataset.class_list
        }
        parts = scores.identity_per_class | scores.identity_per_video
        assert len(parts) == 6
        for part, ours in [(None, scores.identity), *parts.items()]:
            pooled = {key: cell for key, cell in cells.items() if part in (None, *key)}
            theirs = metric.combine_sequences(pooled)
            for key, their_key in keys.items():
                assert ours[key] == pytest.approx(np.mean(theirs[their_key]), abs=1e-9)
    assert 0.1 < scores.identity["HOTA"] < 0.9 and scores.identity["switches"] > 3


A, B, FAR = (0, 0, 8, 8), (10, 0, 18, 8), (20, 12, 30, 22)


def test_a_swap_and_the_command(tmp_path, mmvis):
    truths = [(0, 1, [A] * 4, {}), (1, 1, [A] * 4, {}), (1, 1, [B] * 4, {})]
    results = [(0, 1, [A] * 4, {}), (1, 1, [A, A, B, B], {}), (1, 1, [B, B, A, A], {})]
    results.append((0, 1, [FAR] * 4, {"score": 0.1}))
    files, out = write_case(tmp_path, 2, truths, results), tmp_path / "scores.json"
    status, printed, _ = mmvis("eval", *files, "--min-score", 0.5, "--worst", 1, "--json", out)
    assert status == 0
    assert printed.splitlines()[-1].split() == ["v1", "0.577", "1.000", "0.333", "0.500", "2"]
    assert read_json(out)["identity_per_video"]["v0"]["HOTA"] == 1
    assert mmvis("eval", *files, "--json", out)[0] == 0
    assert "is an input" in mmvis("eval", *files, "--json", files[0])[2]
    assert "is a folder" in mmvis("eval", *files, "--json", out.parent)[2]


def test_crowds_neither_count_nor_make_false_positives(tmp_path):
    truths = [(0, 1, [A], {}), (0, 1, [(0, 0, 32, 24)], {"iscrowd": 1})]
    files = write_case(tmp_path, 1, truths, [(0, 1, [A], {}), (0, 1, [FAR], {})])
    assert evaluate(*files, identity=True).identity["HOTA"] == 1
