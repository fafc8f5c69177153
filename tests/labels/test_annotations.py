import json
import os
import random
import time
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from pycocotools import mask as coco

from mmvis import MmvisError
from mmvis.formats.coco.pictures import as_videos
from mmvis.labels.checking import read_checked_annotations
from tests.support import write_json

SQUARE = {"size": [4, 6], "counts": [5, 2, 2, 2, 13]}  # x 1..3, y 1..3

FRAME = {"id": 1, "video_id": 1, "file_name": "0.jpg", "width": 1, "height": 1}


def content(**track):
    video = {"id": 5, "width": 6, "height": 4, "file_names": ["v/0.jpg", "v/1.jpg", "v/2.jpg"]}
    record = {"id": 0, "video_id": 5, "category_id": 7, "segmentations": [SQUARE, None, SQUARE]}
    categories = [{"id": 7, "name": "café"}]
    return {"videos": [video], "categories": categories, "annotations": [record | track]}


def load(tmp_path, data):
    return read_checked_annotations(write_json(tmp_path / "a.json", data))


def test_all_mask_forms_and_derived_boxes(tmp_path):
    masks = [SQUARE, {"size": [4, 6], "counts": "5220;"}, [[1, 1, 3, 1, 3, 3, 1, 3]]]
    (track,) = load(tmp_path, content(segmentations=masks)).videos[0].tracks
    assert track.boxes.tolist() == [[1, 1, 2, 2]] * 3
    assert track.areas.tolist() == [4] * 3


def test_derived_boxes_and_areas_are_those_of_pycocotools(tmp_path):
    rng = np.random.default_rng(0)
    data = content() | {"annotations": []}
    for id_ in range(60):
        bitmaps = np.asfortranarray(rng.random((4, 6, 3)) < rng.choice([0, 0.1, 0.5, 1], 3), "u1")
        masks = [mask | {"counts": mask["counts"].decode()} for mask in coco.encode(bitmaps)]
        data["annotations"] += content(id=id_, segmentations=masks)["annotations"]
    for track, record in zip(load(tmp_path, data).tracks, data["annotations"], strict=True):
        assert track.boxes.tolist() == coco.toBbox(record["segmentations"]).tolist()
        assert track.areas.tolist() == coco.area(record["segmentations"]).tolist()


def test_empty_means_absent(tmp_path):
    masks = [{"size": [4, 6], "counts": [24]}, SQUARE, SQUARE]
    boxes = [[1, 1, 2, 2], [0, 0, 0, 0], [1, 1, 2, 2]]
    (track,) = (
        load(tmp_path, content(segmentations=masks, bboxes=boxes, areas=[4] * 3)).videos[0].tracks
    )
    assert track.visible_frames.tolist() == [2]


@pytest.mark.parametrize("tracks", [{}, {"annotations": None}, {"annotations": []}])
def test_files_without_labels(tmp_path, tracks):
    data = content()
    del data["annotations"]
    assert not load(tmp_path, data | tracks).labelled


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_editors_save_them(tmp_path, encoding):
    data = content(video_id="5", category_id=7.0, iscrowd=0.0, areas=["4", None, 4.0])
    text = json.dumps(data, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "a.json").write_bytes(text.encode(encoding))
    annotations = read_checked_annotations(tmp_path / "a.json")
    assert annotations.categories == {7: "café"}
    assert np.array_equal(annotations.videos[0].tracks[0].areas, [4, 4])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (content(segmentations=[None]), "track 0: segmentations has 1 entry, but video v has 3"),
        (content(video_id=6), "track 0: video_id 6 is not among"),
        (content(category_id=1), "category_id 1 is not among"),
        (
            content(segmentations=[None, {"size": [8, 12], "counts": [96]}, None]),
            "v/1.jpg.*12x8.*6x4",
        ),
        (content(bboxes=[[1, 2], None, None]), r"annotations\[0\].bboxes\[0\]"),
        (content() | {"videos": content()["videos"] * 2}, "video id 5 occurs twice"),
        (content() | {"categories": []}, "lists no categories"),
        ({"images": [FRAME], "videos": [{"id": 1}], "categories": []}, "one record per image"),
        ([], "is a list, as results are"),
    ],
)
def test_refusals(tmp_path, data, message):
    with pytest.raises(MmvisError, match=message):
        load(tmp_path, data)


def test_a_cut_off_file(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(content())[:-9])
    with pytest.raises(MmvisError, match="a.json: not valid JSON, or cut off"):
        read_checked_annotations(tmp_path / "a.json")


def test_a_large_file_is_checked_once_for_each_content(tmp_path, monkeypatch):
    monkeypatch.setenv("MMVIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("mmvis.labels.checking.LARGE_FILE_BYTES", 0)
    data = content()
    data["annotations"] += content(id=1, segmentations=[None, SQUARE, None])["annotations"]

    def areas():
        return [track.areas.tolist() for track in load(tmp_path, data).videos[0].tracks]

    assert areas() == [[4, 4], [4]]
    with monkeypatch.context() as patch:
        patch.delattr("mmvis.labels.checking._measure")
        assert areas() == [[4, 4], [4]]
    next((tmp_path / "cache/annotations").iterdir()).write_bytes(b"damaged")
    assert areas() == [[4, 4], [4]]
    data["annotations"][1]["segmentations"][1] = SQUARE | {"counts": [5, 2, 2, 2, 14]}
    with pytest.raises(MmvisError, match="do not add up"):
        areas()


def test_superseded_and_long_unused_indexes_are_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("MMVIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("mmvis.labels.checking.LARGE_FILE_BYTES", 0)

    def indexes_after(name, id_):
        (tmp_path / name).write_text(json.dumps(content(id=id_)))
        read_checked_annotations(tmp_path / name)
        return set(tmp_path.glob("cache/annotations/*"))

    (first,) = indexes_after("a.json", 1)
    (other,) = indexes_after("b.json", 1) - {first}
    (second,) = (both := indexes_after("a.json", 2)) - {other}
    assert second != first and other in both
    for days, left in ((29, both), (31, {second})):
        for index in both:
            os.utime(index, (time.time() - days * 86_400,) * 2)
        assert indexes_after("a.json", 2) == left
    assert second in indexes_after("b.json", 1)  # Reading it has made it young again.


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("kind", ["videos", "pictures", "long id"])
def test_an_index_gives_all_that_its_file_does(tmp_path, monkeypatch, kind, encoding):
    monkeypatch.setenv("MMVIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("mmvis.labels.checking.LARGE_FILE_BYTES", 0)
    polygon = [[0, 0, 3, 0, 3, 3, 0, 3]]
    data = content(id=10**30 if kind == "long id" else "é", source_id="7", model_labelled=True)
    data["videos"].append({"id": "b", "width": 2, "height": 9, "file_names": ["w\\0.jpg"]})
    for track in (
        {"id": 1, "segmentations": [None, polygon, None], "areas": [3, 9, None], "iscrowd": 1},
        {"id": 2, "segmentations": [None] * 3},
    ):
        data["annotations"] += content(**track)["annotations"]
    if kind == "pictures":
        image = {"id": 3, "file_name": "0.jpg", "width": 6, "height": 4}
        objects = [
            {"id": number, "image_id": 3, "category_id": 7, "segmentation": mask}
            for number, mask in enumerate([SQUARE, polygon])
        ]
        data = {"images": [image], "annotations": objects, "categories": data["categories"]}
    path = tmp_path / "a.json"
    path.write_bytes(json.dumps(data).encode(encoding))

    def spelt_out(value):
        if is_dataclass(value):
            return {field.name: spelt_out(getattr(value, field.name)) for field in fields(value)}
        if isinstance(value, list):
            return list(map(spelt_out, value))
        return (value.dtype, value.shape, value.tolist()) if type(value) is np.ndarray else value

    read = spelt_out(read_checked_annotations(path))
    for index in tmp_path.glob("cache/annotations/*"):
        index.write_bytes(index.read_bytes().replace(b"0.jpg", b"1.jpg"))
    assert spelt_out(read_checked_annotations(path)) == read  # A damaged one is made anew.
    if kind != "long id":  # Such a file has none.
        monkeypatch.delattr("mmvis.labels.checking.parse_annotations")
    assert spelt_out(read_checked_annotations(path)) == read


def test_an_index_serves_only_the_bytes_that_it_points_into(tmp_path, monkeypatch):
    monkeypatch.setenv("MMVIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("mmvis.labels.checking.LARGE_FILE_BYTES", 0)
    data = {
        "images": [{"id": 3, "file_name": "0.jpg", "width": 6, "height": 4}],
        "annotations": [{"id": 1, "image_id": 3, "category_id": 7, "segmentation": SQUARE}],
        "categories": content()["categories"],
    }
    load(tmp_path, data)
    # Pictures are written anew as videos, which another version of msgspec may spell otherwise.
    monkeypatch.setattr("msgspec.__version__", "99")
    monkeypatch.setattr("mmvis.labels.annotations.as_videos", lambda *x: b" " + as_videos(*x))
    assert json.loads(bytes(load(tmp_path, data).tracks[0].masks[0])) == SQUARE


def test_slips_load_with_a_warning(tmp_path, caplog):
    data = content(segmentations=[[[1, 1, 3, 1, 3, 3, 1, 3], [0, 0, 5, 5]], None, None])
    data["annotations"] += content(segmentations=[None, SQUARE, None])["annotations"]
    assert [track.areas.sum() for track in load(tmp_path, data).tracks] == [4, 4]
    assert (
        "dropped 1 polygon part of" in caplog.text and "2 of 2 tracks last one frame" in caplog.text
    )


def test_any_altered_file_loads_or_is_refused_with_a_message(tmp_path):
    rng, refused = random.Random(0), 0
    odd = [None, -1, 0, 1.5, 1e300, 10**30, "", "x", "7", "\0", [], [[]], {}, True, [1] * 4, SQUARE]

    def places(value):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield value, key
            if isinstance(inner, dict | list):
                yield from places(inner)

    for _ in range(600):
        masks = [SQUARE, {"size": [4, 6], "counts": "5220;"}, [[1, 1, 3, 1, 3, 3]]]
        stated = rng.choice([{}, {"bboxes": [[1, 1, 2, 2]] * 3, "areas": [4] * 3}])
        data = json.loads(json.dumps(content(segmentations=masks, **stated)))
        holder, key = rng.choice(list(places(data)))
        holder[key] = rng.choice(odd)
        try:
            for video in load(tmp_path, data).videos:
                assert all(np.isfinite(track.boxes).all() for track in video.tracks)
                assert all(
                    video.boundaries(m).ndim for track in video.tracks for m in track.masks.values()
                )
        except MmvisError:
            refused += 1
    assert 300 < refused < 600
