"""`convert --to`: read back by mmvis, and held to each format's rules by other readers."""

import configparser
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco
from pycocotools.coco import COCO

from mmvis import MmvisError
from mmvis.formats.clips import LeftOut, Options
from mmvis.labels.conversion import convert
from tests.labels.conversion import formats
from tests.labels.conversion.formats import expected, random_videos, save
from tests.labels.conversion.test_images import as_yolo, random_pictures, read_pictures
from tests.support import read_json, write_json

FORMATS = ["coco", "cvat", "mots", "png"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("to", FORMATS)
def test_round_trips(source, run, mmvis, tmp_path, to, seed):
    videos = random_videos(seed, sparse=seed % 2)
    formats.mmtracking(videos, source)
    status, out, _ = mmvis("convert", source, tmp_path / "a/b/export", "--to", to)
    assert status == 0 and run(tmp_path / "a/b/export") == expected(videos)
    assert out.endswith(f"Masks: {run.counts.read} read, {run.counts.read} written.\n")


def test_pictures_go_to_coco_alone(source, run, tmp_path):
    as_yolo(random_pictures(0), source, boxes=False)
    with pytest.raises(MmvisError, match="is for videos.*--to coco"):
        convert([source], tmp_path / "export", Options(to="mots"))
    convert([source], tmp_path / "export", Options(to="coco"))
    assert run(tmp_path / "export", reader=read_pictures) == run(source, reader=read_pictures)


def block(top, bottom, left, right):
    bitmap = np.zeros((6, 8), bool)
    bitmap[top:bottom, left:right] = True
    return bitmap


LARGE, SMALL, CROWD = block(1, 5, 1, 6), block(4, 6, 5, 8), block(0, 2, 0, 3)


@pytest.fixture
def export(source, tmp_path):
    """Frame 0 has overlaps and a crowd. In frame 1, one object hides another. 12 classes."""
    tracks = [(1, [LARGE, None, None]), (10, [SMALL, SMALL, None]), (10, [None, SMALL, None])]
    tracks += [(1, [CROWD, None, None])]
    tracks += [(n, [None, None, block(n % 6, n % 6 + 1, n // 6, n // 6 + 1)]) for n in range(1, 13)]
    content = {
        "videos": [{"id": 1, "width": 8, "height": 6, "file_names": [f"v/{t}.png" for t in "059"]}],
        "categories": [{"id": n, "name": f"<{n}>"} for n in range(1, 13)],
        "annotations": [
            {"id": id_, "video_id": 1, "category_id": category, "iscrowd": id_ == 3}
            | {"segmentations": [None if m is None else stored(m) for m in masks]}
            for id_, (category, masks) in enumerate(tracks)
        ],
    }
    for t in "059":
        save(source / f"frames/v/{t}.png", np.zeros((6, 8), np.uint8))

    def export(to):
        counts = convert([write_json(source / "a.json", content)], tmp_path / to, Options(to=to))
        assert counts.read == 17 == counts.written + counts.left_out.total()
        return tmp_path / to, +counts.left_out

    return export


def stored(bitmap):
    return {"size": bitmap.shape, "counts": formats.compressed(bitmap)}


def test_coco_loses_nothing(export):
    out, left_out = export("coco")
    file = COCO(out / "annotations/instances_videos.json")
    assert not left_out and len(file.anns) == 17 and 0 not in {*file.anns, *file.imgs}
    assert all((out / "images/videos" / x["file_name"]).is_file() for x in file.imgs.values())
    first = file.imgToAnns[1]
    assert np.array_equal([*map(file.annToMask, first)], [LARGE, SMALL, CROWD])
    assert [record["iscrowd"] for record in first] == [0, 0, 1]
    for record in file.anns.values():
        assert record["bbox"] == coco.toBbox(record["segmentation"]).tolist()
        assert record["area"] == coco.area(record["segmentation"])


def test_cvat_gets_each_mask_as_its_importer_takes_it(export):
    """It keeps a track's first shape, if that is a key frame, and that shape's attributes."""
    out, left_out = export("cvat")
    root, found = ElementTree.parse(out / "v/annotations.xml"), []
    labels = {label.findtext("name") for label in root.iterfind("meta/task/labels/label")}
    for track in root.iterfind("track"):
        first, *rest = track
        assert first.get("keyframe") == "1" and track.get("label") in labels
        assert [shape.get("outside") for shape in rest] == ["1"] * (first.get("frame") != "2")
        left, top, width, height = (int(first.get(x)) for x in ("left", "top", "width", "height"))
        runs, bitmap = [*map(int, first.get("rle").split(","))], np.zeros((6, 8), bool)
        pixels = np.repeat(np.arange(len(runs)) % 2, runs).reshape(height, width)
        bitmap[top : top + height, left : left + width] = pixels
        found.append((first.get("frame"), first.findtext("attribute"), bitmap.tolist()))
    large, small = LARGE.tolist(), SMALL.tolist()
    assert found[:4] == [("0", "1", large), ("0", "2", small), ("1", "2", small), ("1", "3", small)]
    assert len(found) == 16 and left_out == {LeftOut.NOT_EXPORTED: 1}


def test_mots_has_no_overlaps_and_keeps_class_10_for_crowds(export, run, caplog):
    out, left_out = export("mots")
    info = configparser.ConfigParser()
    info.read(out / "v/seqinfo.ini")
    assert info["Sequence"].getint("seqLength") == 3 and (out / "v/img1/000003.png").is_file()
    frames, names = {}, (out / "v/gt/labels.txt").read_text().splitlines()
    for line in (out / "v/gt/gt.txt").read_text().splitlines():
        frame, id_, label, height, width = map(int, line.split()[:5])
        assert id_ // 1000 == label and (label == 10) == (id_ == 10000)
        mask = coco.decode({"size": [height, width], "counts": line.split()[5]})
        frames.setdefault(frame, {})[names[label - 1]] = mask
    assert all(sum(masks.values()).max() == 1 for masks in frames.values()) and len(frames[3]) == 12
    wanted = {"<1>": LARGE & ~SMALL, "<10>": SMALL, "ignore": CROWD & ~LARGE}
    assert all(np.array_equal(frames[1][name], mask) for name, mask in wanted.items())
    assert left_out == {LeftOut.NOT_EXPORTED: 1} and "1 mask lost pixels" in caplog.text
    assert {name for name, _ in run(out)["v"][1]} == {f"<{n}>" for n in range(1, 13)}


def test_pngs_have_a_palette_and_void(export):
    out, left_out = export("png")
    image = Image.open(out / "Annotations/v/0.png")
    assert image.mode == "P" and left_out == {LeftOut.NOT_EXPORTED: 1}
    assert np.array_equal(image, np.select([SMALL, LARGE, CROWD], [2, 1, 255]))
    assert read_json(out / "meta.json")["videos"]["v"]["objects"]["2"] == {"category": "<10>"}


def test_many_tracks_get_16_bits_or_a_refusal(source, run, tmp_path):
    ids = np.arange(1024, dtype=np.uint16).reshape(32, 32).repeat(2, 0)
    save(source / "masks/v/0.png", ids)
    save(source / "frames/v/0.png", np.zeros_like(ids, np.uint8))
    convert([source], tmp_path / "png", Options(classes=["a"], to="png"))
    assert len(np.unique(Image.open(tmp_path / "png/Annotations/v/0.png"))) == 1024
    with pytest.raises(MmvisError, match="more tracks than MOTS has ids"):
        convert([source], tmp_path / "mots", Options(classes=["a"], to="mots"))
    assert not (tmp_path / "mots").exists()
