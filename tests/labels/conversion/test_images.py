"""Formats with a file for each image, id-valued TIFFs, SA-V, and sets of pictures."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from mmvis import MmvisError
from mmvis.formats.prompts import Prompt
from tests.labels.conversion import formats
from tests.labels.conversion.formats import CLASSES, box_of, expected, random_videos, save
from tests.labels.conversion.test_prompts import Recorder
from tests.support import read_json, write_json, write_video


def columns(mask):
    """Rectangles that make up a mask: each run of each column."""
    for x, column in enumerate(mask.T):
        for top, bottom in np.flatnonzero(np.diff(column, prepend=0, append=0)).reshape(-1, 2):
            yield [[x, int(top)], [x + 1, int(top)], [x + 1, int(bottom)], [x, int(bottom)]]


def labelme_file(path, shapes, size, image=None):
    content = {"version": "5.4.1", "flags": {}, "shapes": shapes, "imageData": None}
    content |= {"imageHeight": size[0], "imageWidth": size[1]}
    write_json(path, content | {"imagePath": image or f"{path.stem}.png"})


def labelme(videos, root):
    for video in videos:
        formats.write_frames(video, root / "images" / video.name, "{}.png")
        (root / video.name).mkdir()
        for t in video.labelled:
            shapes = []
            for n, mask in video.masks(t).items():
                shape = {"label": CLASSES[n % 2], "group_id": n - 1}
                if n < 3:
                    shapes += [
                        shape | {"shape_type": "polygon", "points": p} for p in columns(mask)
                    ]
                    continue
                (x1, y1, x2, y2), png = box_of(mask), io.BytesIO()
                Image.fromarray(mask[y1:y2, x1:x2].astype(np.uint8)).save(png, "PNG")
                shape |= {"shape_type": "mask", "mask": base64.b64encode(png.getvalue()).decode()}
                shapes.append(shape | {"points": [[x1, y1], [x2 - 1, y2 - 1]]})
            image = f"..\\images\\{video.name}\\{t}.png"
            labelme_file(root / video.name / f"{t}.json", shapes, video.ids[t].shape, image)


def yolo(videos, root):
    for video in videos:
        formats.write_frames(video, root / "images/train", video.name + "_{}.png")
        (root / "labels/train").mkdir(parents=True, exist_ok=True)
        for t in video.labelled:
            lines = [
                " ".join(map(str, [n % 2, *np.divide(part, mask.shape[::-1]).ravel(), n]))
                for n, mask in video.masks(t).items()
                for part in columns(mask)
            ]
            (root / f"labels/train/{video.name}_{t}.txt").write_text("\n".join(lines))
    (root / "data.yaml").write_text(
        "train: images/train\nnames:\n  0: {}\n  1: {}".format(*CLASSES)
    )


def cell_tracking(videos, root):
    for video in videos:
        formats.write_frames(video, root / video.name, "t{:03d}.tif")
        for t in video.labelled:
            ids = video.ids[t].astype(np.uint16)
            save(root / f"{video.name}_GT/TRA/man_track{t:03d}.tif", ids)
        (root / f"{video.name}_GT/TRA/man_track.txt").write_text("1 0 3 0\n")


def tiffs(videos, root):
    for video in videos:
        formats.write_frames(video, root / "frames" / video.name, "{}.tif")
        for t in video.labelled:
            kind = (np.int32, np.float32)[t % 2]
            save(root / "masks" / video.name / f"{t}.tif", video.ids[t].astype(kind))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("write", [labelme, yolo, cell_tracking, tiffs])
def test_round_trips(source, run, write, seed):
    videos = random_videos(seed, sparse=seed % 2)
    write(videos, source)
    classes = [] if write in (labelme, yolo) else [CLASSES[n % 2] for n in (1, 2, 3)]
    assert run(source, classes=classes) == expected(videos)


@pytest.mark.parametrize("seed", range(4))
def test_masklets_label_every_fourth_frame(source, run, seed):
    videos = random_videos(seed)
    for video in videos:
        video.labelled, (length, height, width) = video.labelled[::4], video.ids.shape
        write_video(source / f"{video.name}.mkv", formats.frames_of(video))
        masks = [[formats.compressed(video.ids[t] == n) for n in (1, 2, 3)] for t in video.labelled]
        content = {"video_id": video.name, "video_frame_count": float(length)}
        content |= {"video_height": float(height), "video_width": float(width)}
        content["masklet"] = [[{"size": [height, width], "counts": m} for m in t] for t in masks]
        for kind in ("manual", "auto"):
            write_json(source / f"{video.name}_{kind}.json", content | {"masklet_id": [0, 1, 2]})
    assert run(source, classes=["a"]) == {
        name: (levels, sorted(("a", masks) for _, masks in tracks))
        for name, (levels, tracks) in expected(videos).items()
    }
    write_json(source / "x.json", content | {"masklet_id": [0, 1, 2], "video_frame_count": 99})
    with pytest.raises(MmvisError, match="not every fourth of 99"):
        run(source / "x.json", classes=["a"])


def random_pictures(seed):
    """Of different sizes, each with some rectangles, which are by class."""
    rng, pictures = np.random.default_rng(seed), {}
    for number in range(5):
        size, masks = rng.integers(6, 20, 2).tolist(), []
        for _ in range(number % 3):
            (y, x), mask = rng.integers(4, size=2), np.zeros(size, bool)
            mask[y : rng.integers(5, size[0]), x : rng.integers(5, size[1])] = True
            masks.append((int(rng.integers(2)), mask))
        pictures[f"IMG_{number}"] = size, masks
    return pictures


def corners(mask):
    x1, y1, x2, y2 = box_of(mask)
    return [[x1, y1], [x2, y1], [x2, y2], [x1, y2], [x1, y1]]


def as_labelme(pictures, root, boxes):
    for name, (size, masks) in pictures.items():
        save(root / f"{name}.png", np.zeros(size, np.uint8))
        shapes = [
            {"label": CLASSES[label], "group_id": 1 if len(masks) == 1 else None}
            | ({"shape_type": "rectangle"} if boxes else {})
            | {"points": corners(mask)[2::-2] if boxes else corners(mask)}
            for label, mask in masks
        ]
        labelme_file(root / f"{name}.json", shapes, size)


def as_yolo(pictures, root, boxes):
    (root / "train/labels").mkdir(parents=True)
    for name, (size, masks) in pictures.items():
        save(root / f"train/images/{name}.png", np.zeros(size, np.uint8))
        lines = []
        for label, mask in masks:
            points = np.divide(corners(mask), size[::-1])
            box = [*(points[0] + points[2]) / 2, *(points[2] - points[0])]
            lines.append(" ".join(map(str, [label, *(box if boxes else points.ravel())])))
        (root / f"train/labels/{name}.txt").write_text("\r\n".join(lines))
    save(root / "train/images/unlabelled.png", np.zeros((4, 4), np.uint8))
    (root / "data.yaml").write_text(f"nc: 2\nnames: {CLASSES}\n")


def as_coco(pictures, root, boxes):
    images, annotations = [], []
    for id_, (name, (size, masks)) in enumerate(pictures.items()):
        save(root / f"train/{name}.png", np.full(size, id_, np.uint8))
        images.append({"id": id_, "file_name": f"{name}.png", "height": size[0], "width": size[1]})
        for label, mask in masks:
            x1, y1, x2, y2 = box_of(mask)
            record = {"id": len(annotations), "image_id": id_, "category_id": label + 1}
            outline = [] if boxes else [np.ravel(corners(mask)).tolist()]
            annotations.append(
                record | {"segmentation": outline, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            )
    categories = [{"id": id_, "name": name} for id_, name in enumerate([CLASSES[0], *CLASSES])]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return write_json(root / "train/_annotations.coco.json", content)


def read_pictures(out):
    content, found = read_json(out / "labels.json"), {}
    names = {category["id"]: category["name"] for category in content["categories"]}
    for video in content["videos"]:
        (file,) = (out / "frames" / name for name in video["file_names"])
        assert video["picture"] and Image.open(file).size == (video["width"], video["height"])
        found[file.stem] = sorted(
            (names[track["category_id"]], (coco.decode(track["segmentations"][0]) > 0).tolist())
            for track in content["annotations"]
            if track["video_id"] == video["id"]
        )
    return found


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("boxes", [False, True])
@pytest.mark.parametrize("write", [as_labelme, as_yolo, as_coco])
def test_pictures_round_trip(source, run, tmp_path, write, boxes, seed):
    write(pictures := random_pictures(seed), source, boxes)
    if boxes:
        with pytest.raises(MmvisError, match="boxes or points alone.*--segment"):
            run(source)
    wanted = {
        name: sorted((CLASSES[label], mask.tolist()) for label, mask in masks)
        for name, (_, masks) in pictures.items()
        if masks or not boxes
    }
    assert run(source, reader=read_pictures, segmenter=Recorder() if boxes else None) == wanted
    assert run((tmp_path / "out").rename(tmp_path / "first"), reader=read_pictures) == wanted
    assert len([*(tmp_path / "out/frames").iterdir()]) == 1


def test_a_coco_file_is_checked_and_split_as_it_is(source, mmvis, tmp_path):
    path = as_coco(random_pictures(0), source, boxes=False)
    status, out, _ = mmvis("check", path)
    assert status == 0 and "5 pictures, of which 2 have no object" in out
    width, height = Image.open(path.with_suffix(".preview.jpg")).size
    assert width > 3 * height  # They stand in a row.
    assert mmvis("split", path, "--out", tmp_path / "split", "--fraction", "0.4")[0] == 0
    parts = [tmp_path / "split" / name for name in ("train.json", "valid.json")]
    names = [{video["file_names"][0] for video in read_json(part)["videos"]} for part in parts]
    assert [*map(len, names)] == [3, 2] and len(names[0] | names[1]) == 5
    assert "2 pictures" in mmvis("check", parts[1])[1]
    status, _, log = mmvis("check", as_coco(random_pictures(0), source, boxes=True))
    assert status == 1 and "--segment" in log


@pytest.mark.parametrize("write", [formats.cvat, formats.mmtracking, labelme])
def test_frames_can_be_taken_as_pictures(source, run, write):
    video, _ = random_videos(0)
    write([video], source)
    found = run(source, reader=read_pictures, pictures=True)
    assert sorted(found.values()) == sorted(
        sorted((CLASSES[n % 2], mask.tolist()) for n, mask in video.masks(t).items())
        for t in video.labelled
    )


def test_the_challenges_outlines_are_pictures(source, run):
    for t in (0, 1, 2):
        save(source / f"01/t{t:03d}.tif", np.zeros((2, 2), np.uint8))
    for t in (0, 2):
        save(source / f"01_GT/SEG/man_seg{t:03d}.tif", np.uint16([[255, 0], [0, 1]]))
    found = run(source, classes=["cell"], reader=read_pictures)
    assert {name: len(objects) for name, objects in found.items()} == {"t000": 2, "t002": 2}


@pytest.mark.parametrize("kind", [np.uint16, np.float32])
def test_a_deep_photograph_is_no_mask(source, run, kind):
    save(source / "masks/v/0.tif", np.random.default_rng(0).uniform(0, 999, (20, 20)).astype(kind))
    with pytest.raises(MmvisError, match="is a photograph"):
        run(source, classes=["a"])


def test_labelmes_other_shapes(source, run):
    save(source / "0.png", np.zeros((20, 20), np.uint8))
    shapes = [
        ("ball", None, "circle", [[10, 10], [10, 15]]),
        ("mouse", 4, "rotation", [[2, 1], [3, 2], [2, 3], [1, 2]]),
        ("nose", 4, "point", [[2.5, 2.5]]),
        ("edge", None, "linestrip", [[0, 0], [1, 1], [2, 0]]),
        ("__ignore__", None, "polygon", [[0, 18], [2, 18], [2, 20], [0, 20]]),
    ]
    keys = ("label", "group_id", "shape_type", "points")
    labelme_file(source / "0.json", [dict(zip(keys, s, strict=True)) for s in shapes], (20, 20))
    run(source / "0.json", segmenter=(model := Recorder()))
    assert model.prompts == [[Prompt((1, 1, 3, 3), ((2.5, 2.5),))]]
    tracks = read_json(run.counts.labels)["annotations"]
    assert [track["areas"][0] for track in tracks] == [pytest.approx(25 * np.pi, abs=2), 4, 4, 4]


@pytest.mark.parametrize(
    ("other", "alike"),
    [(name, True) for name in ("BIG FISH", "big fish.", "big_fish", "Bigfish")]
    + [(name, False) for name in ("big fish 2", "big fish+", "big dish")],
)
@pytest.mark.parametrize("tool", ["labelme", "yolo"])
def test_classes_that_are_spelt_nearly_alike_get_a_warning(source, run, caplog, tool, other, alike):
    save(source / "a.png", np.zeros((10, 10), np.uint8))
    names, corners = ["big fish", other], [[1, 1], [8, 1], [8, 8]]
    if tool == "labelme":
        shapes = [{"label": names[n], "points": corners} for n in (1, 0, 0)]
        labelme_file(source / "a.json", shapes, (10, 10))
    else:
        (source / "a.txt").write_text("".join(f"{n} .1 .1 .8 .1 .8 .8\n" for n in (1, 0, 0)))
        (source / "data.yaml").write_text(f"names: {names}")
    run(source, reader=read_pictures)
    assert len(read_json(run.counts.labels)["categories"]) == 2
    assert (f"punctuation: 'big fish' (2 objects), '{other}' (1 object)." in caplog.text) == alike


def test_a_yolo_pose_is_no_polygon(source, run):
    save(source / "a.png", np.zeros((10, 20), np.uint8))
    (source / "a.txt").write_text("0 0.5 0.5 0.5 0.4 0.5 0.5 2 0.1 0.1 1")
    (source / "data.yaml").write_text("kpt_shape: [2, 3]\nnames: [no]")
    found = run(source, segmenter=(model := Recorder()), reader=read_pictures)
    assert model.prompts == [[Prompt((5, 3, 15, 7), ((10, 5),))]] and found["a"][0][0] == "no"


UNKNOWN = '{"shapes": [{"label": 1, "points": [], "shape_type": "blob"}], "imagePath": "b.png"}'


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"b.txt": "0 1 1 5 1 5 5"}, "b.txt, line 1: its coordinates are not fractions"),
        ({"b.txt": "\n3 0 0 1 0 1 1"}, "b.txt, line 2: class 3 has no name"),
        ({"b.txt": "0 0 0 1 0 1 1 0.87"}, "a.txt, line 1: .* '0.9'.* Other lines end in a score"),
        ({"c.txt": "0 0 0 1 0 1 0.9"}, "c.txt has no image"),
        ({"data.yaml": "names: [a"}, "data.yaml: while parsing.* line 1"),
        ({"data.yaml": "nc: 1"}, "no data.yaml or classes.txt that names its classes"),
        ({"b.json": json.dumps({"shapes": [{"label": "a"}], "imagePath": "b.png"})}, "`points`"),
        ({"b.json": '// mine\n{"shapes": [], "imagePath": "b.png"}'}, "b.json: not valid JSON"),
        ({"b.json": UNKNOWN}, "b.json, shape 1: its shape_type 'blob' is not known"),
    ],
)
def test_refused_files(source, run, files, message):
    for name in "ab":
        save(source / f"{name}.png", np.zeros((8, 8), np.uint8))
    for name, text in ({"a.txt": "0 0 0 1 0 1 0.9", "data.yaml": "names: [a]"} | files).items():
        (source / name).write_text(text)
    with pytest.raises(MmvisError, match=message):
        run(source)
