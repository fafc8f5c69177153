import pytest

from benchmarks.cross_validation import (
    deal_folds,
    learnable_classes,
    pool_splits,
    score_pooled,
    write_truth,
)


def test_folds_part_the_videos_and_spread_each_class():
    classes = [[1], [1], [1, 2], [3], [1], [2], [3], [4], [], [1, 1]]
    tracks = [{"video_id": v, "category_id": x} for v, found in enumerate(classes) for x in found]
    labels = {"videos": [{"id": id_} for id_ in range(10)], "annotations": tracks}
    folds = deal_folds(labels, 3)
    assert sorted(id_ for fold in folds for id_ in fold) == list(range(10))
    assert sorted(map(len, folds)) == [3, 3, 4]
    assert learnable_classes(labels, folds) == {1, 2, 3}


def test_wrong_classes_cost_only_the_ap_by_class(shapes, tmp_path):
    labels = pool_splits(shapes, ["train", "valid"], tmp_path / "frames")
    assert [video["id"] for video in labels["videos"]] == [1, 2, 3, 4, 5]
    assert all((tmp_path / "frames" / x["file_names"][0]).is_file() for x in labels["videos"])
    write_truth(labels, deal_folds(labels, 2), tmp_path)

    def listed(shift, score):
        return [
            {name: track[name] for name in ("video_id", "segmentations")}
            | {"category_id": (track["category_id"] + shift - 1) % 3 + 1, "score": score}
            for track in labels["annotations"]
        ]

    perfect = dict.fromkeys(("AP", "class-agnostic AP", "HOTA"), 100)
    assert score_pooled(listed(0, 0.9) + listed(1, 0.4), tmp_path) == pytest.approx(perfect)
    assert score_pooled(listed(1, 0.9), tmp_path) == pytest.approx(perfect | {"AP": 0})
