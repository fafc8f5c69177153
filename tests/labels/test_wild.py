"""Files as other projects and tools really wrote them."""

import numpy as np
import pytest
from pycocotools import mask as coco

from mmvis import MmvisError, evaluate
from mmvis.formats.clips import Options
from mmvis.labels.checking import read_checked_annotations
from mmvis.labels.conversion import convert
from mmvis.masks import rle
from tests.labels.conversion.formats import save
from tests.support import REFERENCE, needs_reference, read_json, write_json

pytestmark = needs_reference
WILD, MINIVIS = REFERENCE / "data/wild", REFERENCE / "data/minivis"


@pytest.mark.parametrize(("name", "tracks"), [("saco_veval_gt", 33), ("univs_custom_test", 0)])
def test_files_that_load(name, tracks):
    assert len(read_checked_annotations(WILD / f"{name}.json").tracks) == tracks


@pytest.mark.parametrize(("name", "tracks"), [("train", 1), ("valid", 0)])
def test_files_that_lack_only_categories(tmp_path, name, tracks):
    path = WILD / f"ytvis2019_tfds_{name}.json"
    with pytest.raises(MmvisError, match="lists no categories"):
        read_checked_annotations(path)
    whole = read_json(path) | {"categories": [{"id": n, "name": str(n)} for n in range(41)]}
    assert len(read_checked_annotations(write_json(tmp_path / "a.json", whole)).tracks) == tracks


def test_results():
    scores = evaluate(WILD / "saco_veval_gt.json", WILD / "saco_veval_results.json", identity=True)
    assert 0 < scores.summary["AP"] < 1 and 0 < scores.identity["HOTA"] < 1
    with pytest.raises(MmvisError, match="mmtracking writes it with"):
        evaluate(WILD / "saco_veval_gt.json", WILD / "mmtracking_vis_results.json")


@pytest.mark.parametrize(("name", "tracks"), [("mmtracking_vis_ann", 1), ("tao_coco_tracks", 2)])
def test_per_image_files_convert(tmp_path, name, tracks):
    path = WILD / f"{name}.json"
    with pytest.raises(MmvisError, match="one record per image.*mmvis convert"):
        read_checked_annotations(path)
    content = read_json(path)
    if name.startswith("tao"):
        with pytest.raises(MmvisError, match="category_id 95 is not among the categories"):
            convert([path], tmp_path / "out", Options())
        content["categories"].append({"id": 95, "name": "bicycle"})
        path = write_json(tmp_path / "whole.json", content)
    for image in content["images"]:
        blank = np.zeros((image["height"], image["width"], 3), np.uint8)
        save(tmp_path / "frames" / image["file_name"], blank)
    found = read_checked_annotations(
        convert([path], tmp_path / "out", Options(tmp_path / "frames")).labels
    )
    assert len(found.tracks) == tracks
    areas = sum(record["area"] for record in content["annotations"])
    assert sum(track.areas.sum() for track in found.tracks) == areas


def filled(frames):
    ys, xs = np.ogrid[0.5:720, 0.5:1280]
    for frame in frames:
        boxes = {index: prompt.box for index, prompt in frame.prompts.items()}
        yield {
            n: rle.from_bitmap((xs > a) & (ys > b) & (xs < c) & (ys < d))
            for n, (a, b, c, d) in boxes.items()
        }


def test_cvat_with_boxes_alone(tmp_path):
    source = WILD / "cvat_video_traffic.xml"
    with pytest.raises(MmvisError, match="boxes or points alone.*--segment"):
        convert([source], tmp_path / "out", Options())
    save(tmp_path / "frames/frame_000000.png", np.zeros((720, 1280), np.uint8))
    options = Options(tmp_path / "frames", first_frame=0, skip_missing=True, segmenter=filled)
    counts = convert([source], tmp_path / "out", options)
    assert counts.read == source.read_text().count('outside="0"')
    assert read_json(counts.labels)["annotations"][0]["bboxes"] == [[731, 259, 168, 425]]


def test_kitti_mots_gives_the_masks_of_minivis(tmp_path):
    source, frames = [WILD / "kitti_mots_0017.txt"], MINIVIS / "valid/JPEGImages/kitti-0017"
    with pytest.raises(MmvisError, match="labels 145 frames .* has 20 frames"):
        convert(source, tmp_path / "out", Options(frames))
    ours = read_json(convert(source, tmp_path / "out", Options(frames, skip_missing=True)).labels)
    theirs = read_json(next(MINIVIS.rglob("*val*.json")))
    video = next(video["id"] for video in theirs["videos"] if "kitti" in video["file_names"][0])
    expected = {
        tuple(
            m and coco.frPyObjects(m, *m["size"])["counts"].decode() for m in track["segmentations"]
        )
        for track in theirs["annotations"]
        if track["video_id"] == video
    }
    objects = [track["segmentations"] for track in ours["annotations"] if not track["iscrowd"]]
    assert {tuple(m and m["counts"] for m in masks) for masks in objects} == expected
    assert len(ours["annotations"]) == len(objects) + 1  # the regions to ignore
