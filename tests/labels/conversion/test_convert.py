import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from mmvis import MmvisError
from mmvis.formats.clips import LeftOut, Options
from mmvis.labels.annotations import read_annotations
from mmvis.labels.conversion import convert
from mmvis.labels.scenes import label_scenes
from tests.labels.conversion import formats
from tests.labels.conversion.formats import cvat_xml, expected, random_videos, save
from tests.support import read_json, write_json, write_video

DENSE = [formats.mots_text, formats.cvat_project]
SPARSE = [
    formats.youtube_vos,
    formats.sam2,
    formats.mots_png,
    formats.cvat,
    formats.cvat_coco,
    formats.mmtracking,
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("write", DENSE + SPARSE)
def test_round_trips_keep_unlabelled_and_empty_frames_apart(source, run, write, seed):
    videos = random_videos(seed, sparse=write in SPARSE and seed % 2)
    write(videos, source)
    for folder in [path for path in source.rglob("*") if path.is_dir()]:
        for name in (".DS_Store", "._1.png", "Thumbs.db"):
            (folder / name).write_bytes(b"\0clutter")
    assert run(source) == expected(videos)


@pytest.mark.parametrize(
    ("write", "ids"),
    [
        (formats.mots_text, "2001 2002 2003"),
        (formats.mots_png, "1002 2001 2003"),
        *((write, "1 2 3") for write in (formats.youtube_vos, formats.sam2, formats.mmtracking)),
        *((write, "0 1 2") for write in (formats.cvat, formats.cvat_project, formats.cvat_coco)),
    ],
)
def test_pictures_show_the_ids_of_the_source(source, run, tmp_path, write, ids):
    def shown(out):
        scenes = label_scenes(read_annotations(out / "labels.json"), [None, None])
        texts = [[mark.text for mark in scene.marks(0)] for scene in scenes]
        return [sorted(t.split()[-1] for t in video if "crowd" not in t) for video in texts]

    write(random_videos(0), source)
    assert run(source, reader=shown) == [ids.split()] * 2
    assert run(shutil.move(tmp_path / "out", tmp_path / "first"), reader=shown) == [ids.split()] * 2


@pytest.mark.parametrize("write", [formats.youtube_vos, formats.cvat, formats.mmtracking])
def test_frames_come_out_of_video_files(source, run, write):
    videos = random_videos(1, sparse=True)
    write(videos, source)
    for folder in [*source.glob("JPEGImages"), *source.glob("*/images")]:
        shutil.rmtree(folder)
    for video in videos:
        write_video(source / "videos" / f"{video.name}.mkv", formats.frames_of(video))
    assert run(source) == expected(videos)


def test_zips_and_our_own_output_are_sources(source, run, tmp_path):
    videos = random_videos(0)
    formats.cvat(videos, tmp_path / "unpacked")
    for number, video in enumerate(videos):
        shutil.make_archive(source / f"job{number}", "zip", tmp_path / "unpacked" / video.name)
    assert run(source) == expected(videos)
    shutil.move(tmp_path / "out", tmp_path / "first")
    assert run(tmp_path / "first") == expected(videos)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
@pytest.mark.parametrize("write", [formats.cvat, formats.mots_text, formats.mmtracking])
def test_files_as_editors_save_them(source, run, write, encoding):
    videos = random_videos(2)
    write(videos, source)
    for file in (f for f in source.rglob("*") if f.suffix in (".xml", ".txt", ".json")):
        text = file.read_text()
        if file.suffix == ".json":
            numbers = json.loads(text, parse_int=lambda n: float(n) if int(n) % 2 else n)
            text = json.dumps(numbers, indent=1, ensure_ascii=False)
        text = re.sub(r'(frame|top|outside)="(\d+)"', r'\1="\2.0"', text)
        file.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    if encoding == "latin-1":
        with pytest.raises(MmvisError, match="Save the file as UTF-8"):
            run(source)
    else:
        assert run(source) == expected(videos)


def one_video(source, *masks, size=(4, 6), names=("1", "2", "10")):
    for name, mask in zip(names, masks, strict=False):
        save(source / f"masks/v/{name}.png", mask)
        save(source / f"frames/v/{name}.jpg", np.full((*size, 3), 20 * int(name), np.uint8))


SPOT = np.pad(np.ones((2, 2), np.uint8), ((1, 1), (2, 2)))


@pytest.mark.parametrize(
    "mask", [SPOT * 255, SPOT > 0, SPOT * np.uint16(300), np.dstack([SPOT * 255] * 3)]
)
def test_two_valued_masks_are_one_object_in_numeric_order(source, run, mask):
    one_video(source, mask, np.zeros_like(mask), mask)
    bitmaps = [(SPOT * shown > 0).tolist() for shown in (1, 0, 1)]
    assert run(source, classes=["fly"]) == {"v": ([20, 40, 200], [("fly", bitmaps)])}
    assert run(source, classes=["fly"], skip_empty=True)["v"][0] == [20, 200]


def test_sam2s_object_000_counts_and_masks_may_overlap(source, run):
    save(source / "frames/v/0.jpg", np.zeros((4, 6, 3), np.uint8))
    save(source / "masks/v/000/0.png", SPOT)
    save(source / "masks/v/001/0.png", np.ones_like(SPOT))
    tracks = run(source, classes=["a", "b"])["v"][1]
    assert [(name, np.sum(bitmaps)) for name, bitmaps in tracks] == [("a", 4), ("b", 24)]


def test_videos_named_like_sam2s_objects(source, run):
    one_video(source, SPOT)
    for kind in ("masks", "frames"):
        (source / kind / "v").rename(source / kind / "001")
    assert list(run(source, classes=["a"])) == ["001"]


@pytest.mark.parametrize(
    ("masks", "options", "message"),
    [
        ([SPOT], {"classes": []}, "object 1 has no class.*--classes"),
        ([SPOT * 3], {"classes": ["a", "b"]}, "object 3 has no class"),
        ([np.dstack([SPOT, SPOT * 0, SPOT])], {}, "in colour, which has lost its object ids"),
        ([np.arange(256, dtype=np.uint8).reshape(16, 16)], {}, "soft edges"),
        ([SPOT.repeat(2, 0).repeat(2, 1)], {}, "masks of v are 12x8, but .*1.jpg is 6x4"),
        ([SPOT.T.copy()], {}, "are 4x6, but .* is 6x4.*EXIF"),
        ([SPOT, SPOT[:3]], {}, "2.png is 6x3, but its video is 6x4"),
        ([SPOT * 255 + np.eye(4, 6, 4, np.uint8) * np.uint8([0, 0, 0, 0, 64, 128])], {}, "soft"),
        ([SPOT * 0], {}, "has no mask"),
    ],
)
def test_refused_masks_leave_nothing(source, run, tmp_path, masks, options, message):
    one_video(source, *masks)
    with pytest.raises(MmvisError, match=message):
        run(source, **{"classes": ["a"]} | options)
    assert [path.name for path in tmp_path.iterdir()] == ["far"]


@pytest.mark.parametrize("as_video", [False, True])
def test_more_labels_than_frames(source, run, as_video):
    one_video(source, SPOT, SPOT, SPOT, names="123")
    (source / "frames/v/3.jpg").unlink()
    if as_video:
        shutil.rmtree(source / "frames")
        write_video(source / "v.mkv", [np.full((4, 6, 3), 20 * t, np.uint8) for t in (1, 2)])
    with pytest.raises(MmvisError, match="labels 3 frames of v, up to 3, but .* has 2 frames"):
        run(source, classes=["a"], first_frame=1)
    assert run(source, classes=["a"], skip_missing=True, first_frame=1)["v"][0] == [20, 40]


def landing(source, run, masks, frames, **options):
    """The frames, by their position in their video, that masks of these names go with."""
    for name in masks:
        save(source / f"{name}.png", SPOT)
    for path, pattern in frames.items():
        images = [np.full((4, 6, 3), 20 * t + 100 * ("day2" in path), np.uint8) for t in range(7)]
        if path.endswith(".mkv"):
            write_video(source / path, images)
        for t, image in enumerate(images if pattern else []):
            save(source / path / pattern(t), image)
    found = run(source, classes=["a"], **options)
    return {name: [level // 20 for level in levels] for name, (levels, _) in found.items()}


@pytest.mark.parametrize(
    ("masks", "frames", "options", "expected"),
    [
        (["m/f03_cam2", "m/f06_cam2"], {"m.mkv": None}, {"first_frame": 0}, {"m": [3, 6]}),
        (["m/0", "m/3"], {"frames/m": lambda t: f"{t + 1}.jpg"}, {"first_frame": 0}, {"m": [0, 3]}),
        (["m/1", "m/4"], {"frames/m": lambda t: f"{t}.jpg"}, {"first_frame": 1}, {"m": [0, 3]}),
        (
            ["m/mask2"],
            {"frames/m": lambda t: f"img{t + 1}.jpg"},
            {"same_numbers": True},
            {"m": [1]},
        ),
        (["m/mask2"], {"frames/m": lambda t: f"img{t + 1}.jpg"}, {"first_frame": 1}, {"m": [1]}),
        (["m/2"], {"m": lambda t: f"{t}.jpg"}, {}, {"m": [2]}),
        (["m/x0", "m/x2"], {"m.mkv": None}, {}, {"m": [0, 2]}),
        (["m2/m2_4"], {"m2.mkv": None}, {"first_frame": 1}, {"m2": [3]}),
        (
            ["a/masks/1", "b/masks/2"],
            {"a/a.mkv": None, "b/images": "{}.jpg".format},
            {"first_frame": 0},
            {"a": [1], "b": [2]},
        ),
        (
            ["caf\u00e9/1", "x/1"],
            {"cafe\u0301.mkv": None, "x.mkv": None},
            {"first_frame": 0},
            {"café": [1], "x": [1]},
        ),
        (
            ["masks/day1/cam/1", "masks/day2/cam/2"],
            {"videos/day1/cam.mkv": None, "videos/day2/cam.mkv": None},
            {"first_frame": 0},
            {"day1_cam": [1], "day2_cam": [7]},
        ),
    ],
)
def test_masks_land_on_their_frames(source, run, masks, frames, options, expected):
    assert landing(source, run, masks, frames, **options) == expected


@pytest.mark.parametrize(
    ("masks", "frames", "message"),
    [
        (["m/1_a", "m/1_b"], {"m.mkv": None}, "neither are those of frames in .* nor number"),
        (["m/f5_cam0"], {"m.mkv": None}, "neither are those of frames"),
        (["m/1", "m/3"], {"m.mkv": None}, "labels 1, 3, .* --first-frame 0.* --first-frame 1"),
        (["m/a2"], {"frames/m": "b{}.jpg".format}, "labels a2, .* named b0, b1.*--same-numbers"),
        (["m/0"], {"other.mkv": None}, "named 'm' among .*other.mkv.*--frames"),
        (["m/1"], {"videos/a/m.mkv": None, "videos/b/m.mkv": None}, "may be any of"),
    ],
)
def test_what_is_ambiguous_is_refused(source, run, masks, frames, message):
    with pytest.raises(MmvisError, match=message):
        landing(source, run, masks, frames)


def test_two_numberings_are_refused(source, run):
    with pytest.raises(MmvisError, match="two numberings"):
        landing(source, run, ["m/1"], {"m.mkv": None}, first_frame=1, same_numbers=True)


def test_white_beside_a_painted_grey_is_an_object_and_an_earlier_output_no_source(source, run):
    one_video(source, np.where(SPOT, 255, np.eye(4, 6, 4) * 128).astype(np.uint8))
    convert([source], source / "earlier", Options(classes=["a"]))
    found = run(source, classes=["a"])
    assert list(found) == ["v"] and sorted(np.sum(masks) for _, masks in found["v"][1]) == [2, 4]


TASK = (
    "<task><name>{}</name><size>{}</size>"
    "<original_size><width>6</width><height>4</height></original_size></task>"
)
SQUARE = 'points="2,1;4,1;4,3;2,3"'


def cvat_file(source, tracks, name="v", size=3):
    for t in range(size):
        save(source / f"images/frame_{t:06d}.png", np.zeros((4, 6, 3), np.uint8))
    (source / "annotations.xml").write_text(cvat_xml(TASK.format(name, size), tracks))
    return source / "annotations.xml"


@pytest.mark.parametrize(
    ("group", "identity", "tracks"), [(0, None, 3), (4, None, 1), (0, "label", 1), (0, "tag", 2)]
)
def test_cvats_plain_shapes_get_an_identity(source, run, group, identity, tracks):
    shapes = "".join(
        f'<track id="{t}" label="fly" group_id="{group}"><polygon frame="{t}" {SQUARE}>'
        f'<attribute name="tag">{t % 2}</attribute></polygon>'
        f'<polygon frame="{t + 1}" outside="1" {SQUARE}/></track>'
        for t in range(3)
    )
    found = run(cvat_file(source, shapes), identity=identity)["v"][1]
    assert len(found) == tracks
    assert np.sum([bitmaps for _, bitmaps in found], (0, 1)).tolist() == (3 * SPOT).tolist()


def test_cvats_other_shapes_and_slips(source, run, caplog):
    frozen = "".join(f'<polygon frame="{t}" {SQUARE}/>' for t in range(31))
    others = (
        '<ellipse frame="0" cx="3" cy="2" rx="1.2" ry="9" rotation="90"/>'
        '<mask frame="1" left="-1" top="3" width="3" height="2" rle="0, 6"/>'
        '<polygon frame="2" points="1,1;2,2"/><polyline frame="3"/>'
        '<polyline frame="4" outside="1"/>'
    )
    text = f'<track id="0" label="a">{frozen}</track><track id="1" label="b">{others}</track>'
    bitmaps = np.array(run(cvat_file(source, text, size=31))["v"][1][1][1])
    assert bitmaps.sum(2)[:3].tolist() == [[0, 6, 6, 0], [0, 0, 0, 2], [0, 0, 0, 0]]
    for warning in ("object 0 has one and the same mask", "left out 1 line "):
        assert warning in caplog.text
    assert run.counts.left_out[LeftOut.NO_PIXEL] == 1  # the polygon of two points


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ('<box frame="0" xtl="0" ytl="0" xbr="1" ybr="1"/>', "boxes or points alone"),
        (
            f'<polygon frame="3" {SQUARE}/>',
            "track 0: .* in frame 3, but its task has frames 0 to 2",
        ),
        ('<polygon frame="0" points="1,x"/>', "track 0, frame 0: .*'x'"),
        ('<mask frame="0" left="0" top="0" width="2" height="2" rle="1,2"/>', "do not add up"),
        ("<polygon", "not well-formed"),
    ],
)
def test_refused_cvat_files(source, run, shape, message):
    with pytest.raises(MmvisError, match=message):
        run(cvat_file(source, f'<track id="0" label="a">{shape}</track>'))


@pytest.mark.parametrize("name", ["../../up", "/etc/x", "..", "a\\b"])
def test_names_cannot_lead_out_of_the_output(source, run, tmp_path, name):
    file = cvat_file(source, f'<track id="0" label="a"><polygon frame="0" {SQUARE}/></track>', name)
    before = set(tmp_path.rglob("*"))
    run(file)
    new = set(tmp_path.rglob("*")) - before
    assert len(new) == 7 and all(path.is_relative_to(tmp_path / "out") for path in new)


def test_coco_without_identities(source, run):
    videos = random_videos(0)
    formats.mmtracking(videos, source)
    content = read_json(source / "ann.json")
    for record in content["annotations"]:
        record["attributes"] = {"who": record.pop("instance_id")}
    write_json(source / "ann.json", content)
    with pytest.raises(MmvisError, match="no track_id.*--identity"):
        run(source)
    assert run(source, identity="who") == expected(videos)


def test_a_flat_coco_export_of_two_videos(source, run):
    videos = random_videos(0)
    content = formats.coco_content(videos, cvat_style=True)
    for image in content["images"]:
        image["file_name"] = image["file_name"].replace("/", "_")
    for video in videos:
        formats.write_frames(video, source / "images", video.name + "_{}.png")
    assert run(write_json(source / "ann.json", content)) == expected(videos)


def test_nothing_is_overwritten_and_no_video_is_guessed(source, run, tmp_path):
    one_video(source, SPOT)
    with pytest.raises(MmvisError, match="exists, and would be lost"):
        convert([source / "masks"], source / "frames", Options(classes=["a"]))
    with pytest.raises(MmvisError, match="both label the same frame"):
        run(source, source / "masks", classes=["a"])
    shutil.copytree(source / "masks/v", source / "masks/w")
    with pytest.raises(MmvisError, match="no video file or folder of frames named 'w'"):
        run(source, classes=["a"])
    with pytest.raises(MmvisError, match="holds no labels that mmvis knows"):
        run(source / "frames/v/1.jpg")


def test_exif_turns_a_frame_before_it_meets_its_mask(source, run):
    one_video(source, SPOT)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4, 6)).save(source / "frames/v/1.jpg", exif=exif)
    assert list(run(source, classes=["a"])) == ["v"]
