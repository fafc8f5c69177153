"""Boxes and points, with a stand-in for the model that finds an object by its pixels' value."""

import json
from xml.sax.saxutils import quoteattr

import numpy as np
import pytest
from PIL import Image

from mmvis import MmvisError
from mmvis.formats.clips import LeftOut
from mmvis.formats.prompts import Prompt
from tests.labels.conversion import formats
from tests.labels.conversion.formats import CLASSES, box_of, expected, random_videos, save
from tests.support import read_json, write_json, write_video


def point_of(mask):
    return np.argwhere(mask)[0][::-1] + 0.5


def mot(videos, root):
    """As CVAT exports it: pixels count from 0, and an occluded box has a visible share of 0."""
    for video in videos:
        for t, frame in enumerate(formats.frames_of(video), 1):
            save(root / video.name / f"img1/{t:06d}.png", frame)
        lines = [
            f"{t + 1},{n},{x1},{y1},{x2 - x1},{y2 - y1},1,{n % 2 + 1},{t % 2}"
            for t in video.labelled
            for n, mask in video.masks(t).items()
            for x1, y1, x2, y2 in [box_of(mask)]
        ]
        for name, text in {
            "gt/gt.txt": "\n".join(lines),
            "gt/labels.txt": "\n".join(CLASSES),
            "det/det.txt": "1,-1,1,1,2,2,0.9",
        }.items():
            (root / video.name / name).parent.mkdir(exist_ok=True)
            (root / video.name / name).write_text(text)


def table(videos, root):
    lines = ["video,frame,track,x,y,class"]
    for video in videos:
        write_video(root / f"{video.name}.mkv", formats.frames_of(video))
        for t in reversed(video.labelled):
            for n, mask in video.masks(t).items():
                x, y = point_of(mask)
                lines.append(f"{video.name}.mkv,{t},{n},{x},{y},{CLASSES[n % 2]}")
    (root / "clicks.csv").write_text("\n".join(lines))


def cvat(videos, root):
    for video in videos:
        formats.write_frames(video, root / video.name / "images", "frame_{:06d}.png")
        text = ""
        for n in (1, 2, 3):
            text += f'<track id="{n}" label={quoteattr(CLASSES[n % 2])}>'
            for t in video.labelled:
                mask = video.masks(t).get(n)
                if mask is None:
                    text += f'<box frame="{t}" outside="1" xtl="0" ytl="0" xbr="1" ybr="1"/>'
                elif n == 3:
                    text += '<points frame="{}" points="{},{}"/>'.format(t, *point_of(mask))
                else:
                    sides = 'xtl="{}" ytl="{}" xbr="{}" ybr="{}"'.format(*box_of(mask))
                    text += f'<box frame="{t}" {sides}/>'
            text += "</track>"
        xml = formats.cvat_xml(formats.cvat_task(video), text)
        (root / video.name / "annotations.xml").write_text(xml)


def coco(videos, root):
    formats.mmtracking(videos, root)
    content = read_json(root / "ann.json")
    for record in content["annotations"]:
        image, n = content["images"][record["image_id"]], record["instance_id"]
        mask = videos[image["video_id"]].ids[image["frame_id"]] == n
        x1, y1, x2, y2 = box_of(mask)
        points = {"keypoints": [*point_of(mask), 2, 0, 0, 1]}
        record |= points if n == 3 else {"bbox": [x1, y1, x2 - x1, y2 - y1]}
        del record["segmentation"]
    write_json(root / "ann.json", content)


def oracle(videos):
    """Answers only a prompt that is exactly that of an object in the frame that it is shown."""

    def segment(frames):
        for frame in frames:
            video = next(video for video in videos if frame.name.startswith(video.name))
            masks = video.masks(round(np.mean(Image.open(frame.file)) / 20))
            known = {Prompt(points=(tuple(point_of(mask)),)): [mask] for mask in masks.values()}
            for mask in masks.values():
                known.setdefault(Prompt(box_of(mask)), []).append(mask)
            yield {index: known[prompt][0] for index, prompt in frame.prompts.items()}

    return segment


def boxed_videos(seed):
    """No two objects of a frame have the same box, and none covers most of it."""
    videos = random_videos(seed, sparse=seed % 2)
    for video in videos:
        for t, ids in enumerate(video.ids):
            masks = {box_of(mask): n for n, mask in video.masks(t).items()}
            ids[~np.isin(ids, [*masks.values()])] = 0
            ids[ids == next((n for n in (1, 2, 3) if (ids == n).mean() > 0.5), 0)] = 0
        video.ids[0] = np.resize([1, 2, 3, 0], video.ids[0].size).reshape(video.ids[0].shape)
        video.ids[0, 1:] = 0
    return videos


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("write", [mot, table, cvat, coco])
def test_round_trips_leave_out_frames_without_a_label(source, run, write, seed):
    videos = boxed_videos(seed)
    write(videos, source)
    with pytest.raises(MmvisError, match="boxes or points alone.*add --segment"):
        run(source)
    found = run(source, segmenter=oracle(videos))
    for video in videos:
        video.labelled = [t for t in video.labelled if video.ids[t].any()]
    assert found == expected(videos) == run(run.counts.labels.parent.rename(source / "first"))
    assert all(track["model_labelled"] for track in read_json(run.counts.labels)["annotations"])


class Recorder:
    """Fills a box, and marks the pixel under each point."""

    def __call__(self, frames):
        self.frames = frames
        return [{n: self.fill(p, f.size) for n, p in f.prompts.items()} for f in frames]

    @staticmethod
    def fill(prompt, size):
        bitmap = np.zeros(size[::-1], bool)
        x1, y1, x2, y2 = map(round, prompt.box or (0, 0, 0, 0))
        bitmap[y1:y2, x1:x2] = True
        for x, y in prompt.points:
            bitmap[int(y), int(x)] = True
        return bitmap

    @property
    def prompts(self):
        return [[*frame.prompts.values()] for frame in self.frames]


@pytest.fixture
def footage(source):
    write_video(source / "v.mkv", [np.full((8, 12, 3), 20 * t, np.uint8) for t in range(5)])
    return source


def cvat_file(source, *tracks):
    size = "<original_size><width>12</width><height>8</height></original_size>"
    text = "".join(f'<track id="{n}" label="a">{shapes}</track>' for n, shapes in enumerate(tracks))
    task = f"<task><name>v</name><size>5</size>{size}</task>"
    (source / "v.xml").write_text(formats.cvat_xml(task, text))


def test_masks_beside_prompts(footage, run):
    square = '<polygon frame="0" points="0,0;2,0;2,2;0,2"/>'
    cvat_file(
        footage,
        square + '<points frame="0" points="1,1"/><polygon frame="1" outside="1" points="0,0"/>',
        '<box frame="0" xtl="4" ytl="3" xbr="14" ybr="5" rotation="90"/>',
        '<skeleton frame="3"><points points="1,2"/><points outside="1" points="3,3"/></skeleton>',
        '<points frame="4" points="13,1"/>',
    )
    levels, tracks = run(footage, segmenter=(model := Recorder()))["v"]
    assert levels == [0, 60] and sorted(np.sum(masks) for _, masks in tracks) == [1, 4, 16]
    assert model.prompts[0][0].box == pytest.approx((8, 0, 10, 8))
    assert model.prompts[1] == [Prompt(points=((1, 2),))] and [*model.frames[0].drawn] == [0]
    assert +run.counts.left_out == {LeftOut.DRAWN: 1, LeftOut.NO_PIXEL: 1}


@pytest.mark.parametrize("segmenter", [None, lambda frames: [{}] * len(frames)])
def test_a_box_that_gets_no_mask_becomes_a_region_to_ignore(footage, run, segmenter):
    square = '<polygon frame="{}" points="0,0;2,0;2,2;0,2"/>'
    box = '<box frame="{}" xtl="4" ytl="3" xbr="14" ybr="5"/>'
    point = '<points frame="4" points="7,7"/>'
    cvat_file(footage, square.format(3) + square.format(4), box.format(3) + box.format(4), point)
    assert run(footage, skip_empty=True, segmenter=segmenter)["v"][0] == [60]
    tracks = read_json(run.counts.labels)["annotations"]
    found = [(track["iscrowd"], track["bboxes"]) for track in tracks]
    assert found == [(0, [[0, 0, 2, 2]]), (1, [[4, 3, 8, 2]])]
    assert (run.counts.read, run.counts.written, run.counts.left_out.total()) == (5, 2, 3)


def test_a_frame_goes_if_an_object_gets_no_mask(footage, run, tmp_path):
    (footage / "v.csv").write_text("frame,track,x,y\n0,a,1,1\n0,b,5,5\n2,a,1,1\n2,b,6,6\n")

    def blind_at_6(frames):
        return [{n: m for n, m in found.items() if not m[6, 6]} for found in Recorder()(frames)]

    assert run(footage, classes=["fly"], segmenter=blind_at_6)["v"][0] == [0]
    assert +run.counts.left_out == {LeftOut.NOT_FOUND: 1, LeftOut.INCOMPLETE: 1}
    assert len([*(tmp_path / "out/frames/v").iterdir()]) == 1
    with pytest.raises(MmvisError, match="No frame is left"):
        run(footage, classes=["fly"], segmenter=lambda frames: [{}] * len(frames))


@pytest.mark.parametrize(
    "text",
    [
        "frame,track,x,y\n3,1,1.5,2\n3,1,4,5\n4,1,,\n",
        'My flies\r\n\r\n"Y";" X ";Track;Frame;note\r\n2;1,5;1.0;3.0\r\n;;;;\r\n5;4;1;3;"a;b"\r\n',
        "frame\ttrack\tx\ty\r3\t1\t1.5\t2\r3\t1\t4\t5\r4\t1\tNaN\tNaN",
    ],
)
def test_tables_as_people_save_them(footage, run, text):
    (footage / "v.csv").write_bytes(text.encode("utf-16"))
    assert run(footage, classes=["a"], segmenter=(model := Recorder()))["v"][0] == [60]
    assert model.prompts == [[Prompt(points=((1.5, 2), (4, 5)))]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("v.csv", "frame,track,x,y\n0,1,1,5,2,5", "line 2: it has more cells"),
        ("v.csv", "frame;track;x;y\n0;1;1,234;2", "line 2: x is 1,234, whose comma"),
        ("v.csv", "frame,track,x,y\n0,1,1,inf", "line 2: a coordinate is not a finite"),
        ("v.csv", "frame,track,x,y\n0,1,1", "line 2: it has fewer cells"),
        ("v.csv", "frame,track,x,y,x\n0,1,1,1,1", "two columns named x"),
        ("v.csv", "frame,track,x,y\n0,,1,1", "line 2: it has no track"),
        ("v.csv", "frame,track,x,y\n7,1,1,1", "has 5 frames and lacks 7"),
        ("v.csv", "frame,track,x,y\n", "has no row"),
        ("v.txt", "1,1,1,1,2,2,1,1\n2,1,1,1,2,2", "line 2: it is not `frame,id"),
        ("v.txt", "0,1,1,1,2,2", "lacks 0.*--first-frame"),
    ],
)
def test_refused_tables(footage, run, name, text, message):
    (footage / name).write_text(text)
    with pytest.raises(MmvisError, match=message):
        run(footage, classes=["a"], segmenter=Recorder())


@pytest.mark.parametrize(
    "line", ["2;1;1,5;1;2;2", "2\t1\t1.5\t1\t2\t2\t1", '"2.0e+00","1","1.5","1","2","2",']
)
def test_mot_as_spreadsheets_save_it(footage, run, line):
    (footage / "v.txt").write_text(f"frame,id,left,top,width,height\r\n{line}\r\n")
    assert run(footage, classes=["a"], segmenter=(model := Recorder()))["v"][0] == [20]
    assert model.prompts == [[Prompt((0.5, 0, 2.5, 2))]]


def test_a_name_that_was_typed_in_two_ways_is_one(footage, run):
    rows = "0,1,1,1,caf\u00e9 noir\n2,1,1,1,cafe\u0301\u00a0noir"
    (footage / "v.csv").write_text("frame,track,x,y,class\n" + rows, "utf-8")
    assert [name for name, _ in run(footage, segmenter=Recorder())["v"][1]] == ["café noir"]


def test_a_frame_that_lacks_one_of_the_tracks_is_pointed_out(footage, run, caplog):
    rows = "".join(f"{t},{n},{n},1\n" for t, n in ["01", "02", "21", "31", "32", "42"])
    (footage / "v.csv").write_text("frame,track,x,y\n" + rows)
    run(footage, classes=["a"], segmenter=Recorder())
    assert "frames 2 of v lack a track" in caplog.text


def test_mots_flagged_and_hidden_boxes_are_regions_to_ignore(footage, run):
    lines = ["2,1,1,1,2,2,1,1,1", "2,2,5,1,2,2,0,7,1", "2,3,11,7,9,9,1,1,0", "3,2,5,1,2,2,0,7,1"]
    (footage / "v.txt").write_text("\n".join(lines))
    levels, ((name, _),) = run(footage, format="mot", segmenter=(model := Recorder()))["v"]
    assert (levels, name, model.prompts) == ([20], "pedestrian", [[Prompt((0, 0, 2, 2))]])
    assert read_json(run.counts.labels)["annotations"][1]["areas"] == [8]
    (footage / "v.txt").write_text("2,1,1,1,2,2,1,3.5,7.1,0")  # with a place in the world
    with pytest.raises(MmvisError, match="gives objects no class"):
        run(footage, segmenter=model)


def test_boxes_that_are_stored_as_polygons_are_segmented(footage, run):
    image = {"id": 1, "video_id": 1, "file_name": "v/2.png", "width": 12, "height": 8}
    record = {"track_id": 1, "image_id": 1, "category_id": 1}
    record["segmentation"] = [[1, 2, 5, 2, 5, 7, 1, 7]]
    content = {"images": [image], "categories": [{"id": 1, "name": "a"}], "annotations": [record]}
    (footage / "tao.json").write_text(json.dumps(content))
    run(footage, first_frame=0, segmenter=(model := Recorder()))
    assert model.prompts == [[Prompt((1, 2, 5, 7))]]
