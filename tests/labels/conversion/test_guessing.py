"""A label lands on its own frame and as what it is, or else the refusal names a flag that works."""

import base64
import io
import unicodedata

import numpy as np
import pytest
from PIL import Image

from mmvis import MmvisError
from mmvis.formats.prompts import Prompt
from tests.labels.conversion.formats import compressed, grey, save
from tests.labels.conversion.test_images import labelme_file
from tests.labels.conversion.test_prompts import Recorder
from tests.support import read_json, write_json, write_video

FRAMES, SIDE = 10, 12


def picture(t):
    """Its grey level tells its number."""
    return np.full((SIDE, SIDE, 3), grey(t), np.uint8)


def mask(t):
    """Its column tells the number of its frame."""
    bitmap = np.zeros((SIDE, SIDE), bool)
    bitmap[2:6, t] = True
    return bitmap


def outline(t):
    return [[t, 2], [t + 1, 2], [t + 1, 6], [t, 6]]


def footage(folder, name="v"):
    return write_video(folder / f"{name}.mkv", [*map(picture, range(FRAMES))])


def as_pngs(folder, names):
    for t, name in names.items():
        save(folder / f"{name}.png", mask(t).astype(np.uint8))


def as_labelme(folder, names):
    for t, name in names.items():
        shape = {"label": "a", "group_id": 1, "points": outline(t)}
        labelme_file(folder / f"{name}.json", [shape], (SIDE, SIDE))


def as_yolo(folder, names):
    for t, name in names.items():
        corners = " ".join(map(str, np.ravel(outline(t)) / SIDE))
        (folder / f"{name}.txt").write_text(f"0 {corners} 0.9 2")


def as_label_studio(folder, names):
    images = [
        {"id": t, "file_name": f"images/{(t + 1) * 0x9E3779B1 % 2**32:08x}-{name}.png"}
        | {"width": SIDE, "height": SIDE}
        for t, name in names.items()
    ]
    records = [
        {"image_id": t, "category_id": 1, "segmentation": [np.ravel(outline(t)).tolist()]}
        for t in names
    ]
    content = {"images": images, "annotations": records, "categories": [{"id": 1, "name": "a"}]}
    write_json(folder / "result.json", content)


def landed(out):
    """For each mask, the frame that it was drawn for and the frame that it is on."""
    content, pairs = read_json(out / "labels.json"), []
    for track in content["annotations"]:
        names = content["videos"][track["video_id"] - 1]["file_names"]
        for name, box in zip(names, track["bboxes"], strict=True):
            pairs.append((box[0], round(np.mean(Image.open(out / "frames" / name)) / 20)))
    return sorted(pairs)


def naming(rng):
    """A tool's way to name frames: a pattern, and the number of the first."""
    prefix = rng.choice(["", "frame", "img", "tank", "cam2", "2024-05-01"])
    separator = rng.choice(["_", "-", " "] + [""] * prefix.isalpha()) if prefix else ""
    pattern = f"{prefix}{separator}{{:0{rng.choice([1, 4, 6])}d}}{rng.choice(['', '', '_c1'])}"
    return pattern, int(rng.choice([0, 1, 1, 100]))


@pytest.mark.parametrize("write", [as_pngs, as_labelme, as_yolo, as_label_studio])
def test_every_mask_is_on_its_own_frame_or_refused(tmp_path, run, write):
    outcomes = set()
    for seed in range(40):
        rng, root = np.random.default_rng(seed), tmp_path / str(seed)
        (labels := root / "labels").mkdir(parents=True)
        pattern, first = theirs = naming(rng)
        if rng.random() < 0.3:
            frames = footage(root)
        else:
            for t in range(FRAMES):
                save((frames := root / "shots") / f"{pattern.format(first + t)}.png", picture(t))
        if rng.random() < 0.7:
            pattern, first = naming(rng)
            if pattern.format(1) == theirs[0].format(1) or "{:01d}" in pattern + theirs[0]:
                pattern = "m" + pattern  # Equal names mean one frame, so these must not coincide.
        labelled = sorted(rng.choice(FRAMES, rng.integers(2, FRAMES), replace=False).tolist())
        write(labels, {t: pattern.format(first + t) for t in labelled})
        options = {"frames": frames, "classes": ["a"], "reader": landed}
        try:
            found = run(labels, **options)
            outcomes.add("taken")
        except MmvisError as error:
            assert "--first-frame" in str(error), seed
            found = run(labels, first_frame=first, **options)
            outcomes.add("asked")
        assert found == [(t, t) for t in labelled], seed
    assert outcomes == {"taken", "asked"}


@pytest.mark.parametrize(
    ("files", "clicked", "levels"),
    [
        (range(FRAMES), [3, 6], [3, 6]),
        (range(1, FRAMES + 1), [0, 6], [0, 6]),
        (range(0, 30, 3), [3, 27], [1, 9]),
        (range(1, FRAMES + 1), [3, 6], None),
        (range(0, 30, 3), [3, 6], None),
        (range(100, 110), [3, 6], None),
    ],
)
def test_counted_frames_go_to_a_folder_only_if_one_reading_fits(
    source, run, files, clicked, levels
):
    for t, number in enumerate(files):
        save(source / f"frames/v/f{number}.png", picture(t))
    (source / "v.csv").write_text("frame,track,x,y\n" + "".join(f"{t},1,1,1\n" for t in clicked))
    options = {"classes": ["a"], "segmenter": Recorder()}
    if not levels:
        with pytest.raises(MmvisError, match="--first-frame N .* --same-numbers"):
            run(source, **options)
        levels, options = clicked, options | {"first_frame": 0}
    assert run(source, **options)["v"][0] == [*map(grey, levels)]


def test_a_copied_labelme_file_goes_with_the_image_of_its_name(source, run):
    for t in (0, 1):
        save(source / f"f{t}.png", picture(t))
        shape = {"label": "a", "group_id": 1, "points": outline(t)}
        labelme_file(source / f"f{t}.json", [shape], (SIDE, SIDE), "f0.png")
    assert run(source, reader=landed) == [(0, 0), (1, 1)]
    (source / "f1.png").unlink()
    with pytest.raises(MmvisError, match=r"\(f0\) and .* \(f1\) both label the same frame"):
        run(source)


def test_a_labelme_mask_is_placed_at_its_rounded_corner(source, run):
    save(source / "0.png", picture(0))
    Image.fromarray(np.ones((2, 2), np.uint8)).save(png := io.BytesIO(), "PNG")
    shape = {"label": "a", "shape_type": "mask", "points": [[2.7, 3.7], [3.7, 4.7]]}
    shape["mask"] = base64.b64encode(png.getvalue()).decode()
    labelme_file(source / "0.json", [shape], (SIDE, SIDE))
    run(source)
    assert read_json(run.counts.labels)["annotations"][0]["bboxes"] == [[3, 4, 2, 2]]


def test_videos_of_one_name_in_two_folders_stay_apart(source, run):
    for t, day in enumerate(("day1", "día2")):
        write_video(source / day / "cam.mkv", [picture(t), picture(t + 5)])
    decomposed = unicodedata.normalize("NFD", "día2")
    rows = f"day1/cam.mkv,0,1,1,1\ndía2\\cam.mkv,0,1,2,2\n{decomposed}/cam.mkv,1,1,2,2"
    (table := source / "clicks.csv").write_text("video,frame,track,x,y\n" + rows, "utf-8")
    options = {"classes": ["a"], "segmenter": Recorder()}
    for frames in (None, source):
        found = run(table, frames=frames, **options)
        assert {name: x[0] for name, x in found.items()} == {"day1_cam": [0], "día2_cam": [20, 120]}
    with pytest.raises(MmvisError, match="no video file or folder of frames named 'día2/cam'"):
        run(table, frames=source / "day1", **options)


def test_an_overlay_is_never_the_footage(source, run):
    as_pngs(source / "t/masks/v", {0: "0"})
    overlay = footage(source / "t/overlays")
    (source / "t/tracking.json").touch()
    with pytest.raises(MmvisError, match="found no video file"):
        run(source / "t/masks", frames=source, classes=["a"])
    with pytest.raises(MmvisError, match="masks of mmvis track painted in"):
        run(source / "t/masks", frames=overlay, classes=["a"])
    write_video(source / "footage/v.mkv", [picture(3)])
    assert run(source / "t/masks", frames=source, classes=["a"])["v"][0] == [60]


def test_exported_masks_find_footage_whose_name_no_export_can_have(source, run):
    as_pngs(source / "t/masks/12_30", {0: "0"})
    write_video(source / "footage/12:30.mkv", [picture(3)])
    footage(source / "footage", "other")
    assert run(source / "t/masks", frames=source / "footage", classes=["a"])["12_30"][0] == [60]


BOX, POLYGON = "0.5 0.5 0.5 0.5", "0.25 0.25 0.75 0.25 0.75 0.5 0.5 0.75 0.25 0.5"


@pytest.mark.parametrize("shape", [BOX, POLYGON])
@pytest.mark.parametrize(
    ("tails", "tracks"),
    [
        (["", ""], 2),
        (["0.91", "1"], 2),
        (["1", "1"], 1),
        (["0.91 7", "1 7"], 1),
        (["0.91", "0.8 1"], 2),
        (["0.91 1", "0.8 1"], 1),
    ],
)
def test_ultralytics_scores_and_ids_are_no_corners(source, run, shape, tails, tracks):
    def areas(tails, **options):
        for t, tail in enumerate(tails, 1):
            (source / f"v_{t}.txt").write_text(f"0 {shape} {tail}")
        run(source, classes=["a"], first_frame=1, segmenter=Recorder(), **options)
        return [track["areas"] for track in read_json(run.counts.labels)["annotations"]]

    footage(source)
    (area,), _ = areas(["", ""])
    options = {}
    if shape == POLYGON and tails[0] == "0.91 1":
        with pytest.raises(MmvisError, match="--format yolo-scores .* --format yolo"):
            areas(tails)
        assert areas(tails, format="yolo")[0] != [area]
        options["format"] = "yolo-scores"
    assert areas(tails, **options) == [[area] * (2 // tracks)] * tracks
    assert area == 36 if shape == BOX else 24 <= area <= 30


def test_a_turned_yolo_box_is_a_prompt_and_a_bare_class_no_fault(source, run, caplog):
    save(source / "a.png", picture(0))
    (source / "a.txt").write_text("0 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5\n0\n")
    run(source, classes=["a"], segmenter=(model := Recorder()))
    assert model.prompts == [[Prompt((3, 3, 9, 9))]] and "no outline" in caplog.text


@pytest.mark.parametrize("sure", ["", "0.9"])
def test_a_predicted_pose_is_no_polygon(source, run, sure):
    save(source / "a.png", picture(0))
    points = "".join(f" {x} 0.75 {sure}" for x in (0.7, 0.75, 0.8))
    (source / "a.txt").write_text(f"0 0.75 0.75 0.25 0.25 {points} 0.9 4")
    with pytest.raises(MmvisError, match="boxes with poses.*kpt_shape"):
        run(source, classes=["a"])
    (source / "data.yaml").write_text(f"names: [a]\nkpt_shape: [3, {3 if sure else 2}]")
    run(source, segmenter=(model := Recorder()))
    assert model.prompts[0][0].box == (7.5, 7.5, 10.5, 10.5)


def test_data_yaml_names_the_classes_and_two_others_are_a_question(source, run):
    save(source / "a.png", picture(0))
    (source / "a.txt").write_text(f"0 {POLYGON}")
    for name, label in {"coco8": "person", "mine": "rat"}.items():
        (source / f"{name}.yaml").write_text(f"names: [{label}]")
    with pytest.raises(MmvisError, match="several lists of classes.*--classes"):
        run(source)
    (source / "mine.yaml").rename(source / "data.yaml")
    assert run(source)["source"][1][0][0] == "rat"


@pytest.mark.parametrize(
    ("dialect", "level", "name", "box"),
    [
        ("mot", 2, "fish", (1, 2, 4, 6)),
        ("mot-cvat", 2, "fish", (2, 3, 5, 7)),
        ("mot-anylabeling", 3, "crab", (2, 3, 5, 7)),
    ],
)
def test_mot_files_count_as_their_tools_do(source, run, dialect, level, name, box):
    footage(source)
    (source / "v.txt").write_text("3,1,2,3,3,4,1,1,1")
    options = {"classes": ["fish", "crab"], "segmenter": (model := Recorder())}
    with pytest.raises(MmvisError, match=f"--format {dialect} "):
        run(source, **options)
    levels, ((found, _),) = run(source, format=dialect, **options)["v"]
    assert (levels, found, model.prompts) == ([grey(level)], name, [[Prompt(box)]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("_classes.csv", "Pixel Value, Class\n0, background", "Roboflow.*COCO Segmentation"),
        ("SegmentationClass/a.png", "", "values are classes"),
        ("a.xml", "<annotation><folder/></annotation>", "Pascal VOC"),
        ("a.xml", '<?xml version="1.0"?><TrackMate/>', "TrackMate.*spots as CSV"),
        ("a.json", '[{"annotations": [{"completed_by": 1}]}]', "Label Studio.*as COCO"),
        ("a.json", '{"_via_settings": {}}', "VGG Image Annotator"),
        ("aDLC.csv", "scorer,a\nbodyparts,b\ncoords,likelihood", "DeepLabCut's predictions"),
    ],
)
def test_a_well_known_other_format_is_refused_by_name(source, run, name, text, message):
    save(source / "a_mask.png", mask(0).astype(np.uint8))
    (source / name).parent.mkdir(exist_ok=True)
    (source / name).write_text(text)
    with pytest.raises(MmvisError, match=message):
        run(source, classes=["a"])


def test_masks_of_unrelated_photographs_are_pictures(source, run):
    for name, side in {"alder": 8, "birch": SIDE}.items():
        save(source / f"masks/{name}.png", mask(1)[:side].astype(np.uint8))
        save(source / f"images/{name}.jpg", picture(0)[:side])
    run(source, classes=["a"])
    assert [video["picture"] for video in read_json(run.counts.labels)["videos"]] == [True] * 2


def test_the_cell_challenges_faulty_outlines_find_their_frames(source, run):
    for t in range(3):
        save(source / f"01/t{t:03d}.tif", picture(t))
    save(source / "01_ERR_SEG/mask002.tif", mask(2).astype(np.uint16))
    assert run(source / "01_ERR_SEG", classes=["cell"], reader=landed) == [(2, 2)]


@pytest.mark.parametrize("kind", ["rectangle", "point", "linestrip"])
def test_an_object_without_a_mask_is_ignored_or_takes_its_frame_out(source, run, kind):
    for t in (0, 1):
        save(source / f"{t}.png", picture(t))
        shapes = [{"label": "a", "points": outline(t)}]
        shapes += [{"label": "a", "shape_type": kind, "points": [[8, 8], [10, 10]]}] * t
        labelme_file(source / f"{t}.json", shapes, (SIDE, SIDE))
    boxed = [(1, 1), (8, 1)] if kind == "rectangle" else []
    assert run(source, reader=landed) == [(0, 0), *boxed]
    tracks = read_json(run.counts.labels)["annotations"]
    assert sum(track["iscrowd"] for track in tracks) == (kind == "rectangle")


def test_void_is_a_region_to_ignore(source, run):
    footage(source)
    save(source / "v/0.png", (mask(0) + mask(5) * 255).astype(np.uint8), palette=True)
    run(source / "v", classes=["a"])
    tracks = read_json(run.counts.labels)["annotations"]
    assert [(x["iscrowd"], x["segmentations"][0]["counts"]) for x in tracks] == [
        (0, compressed(mask(0))),
        (1, compressed(mask(5))),
    ]


def test_a_click_on_the_floor_or_outside_is_no_label(source, run):
    def floor_at_5(frames):
        for frame in frames:
            yield {n: mask(1) ^ (p.points[0][0] == 5) for n, p in frame.prompts.items()}

    footage(source)
    (source / "v.csv").write_text("frame,track,x,y\n0,1,5,5\n1,1,1,3\n2,1,1,3\n2,2,99,3")
    assert run(source, classes=["a"], segmenter=floor_at_5, reader=landed) == [(1, 1)]
    (source / "v.csv").write_text("frame,track,x,y\n0,1,5,5")
    with pytest.raises(MmvisError, match="pixels, counted from the top left"):
        run(source, classes=["a"], segmenter=floor_at_5)


def test_trackmates_spots_are_read_in_pixels_only(source, run):
    footage(source)
    head = "ID,TRACK_ID,POSITION_X,POSITION_Y,FRAME\n" + "Spot ID,Track ID,X,Y,Frame\n" * 2
    (source / "v.csv").write_text(f"{head},,(pixel),(pixel),\n7,0,3,4,0\n8,0,5,4,2\n9,,1,1,2")
    levels, tracks = run(source, classes=["a"], segmenter=(model := Recorder()))["v"]
    assert (levels, len(tracks)) == ([0, 40], 2) and model.prompts[0] == [Prompt(points=((3, 4),))]
    (source / "v.csv").write_text(f"{head},,(micron),(micron),\n7,0,3,4,0")
    with pytest.raises(MmvisError, match="TrackMate gave these positions in micron"):
        run(source, classes=["a"], segmenter=model)


def test_deeplabcuts_body_parts_are_prompts(source, run):
    pytest.importorskip("sleap_io")
    rows = ["scorer,,,a,a,a,a,a,a", "individuals,,,m1,m1,m2,m2,single,single"]
    rows += ["bodyparts,,,snout,snout,snout,snout,corner,corner", "coords,,,x,y,x,y,x,y"]
    for t in (1, 4, 7):
        save(source / f"labeled-data/cage/img{t}.png", picture(t))
        rows.append(f"labeled-data,cage,img{t}.png,{t},2,{'9,9' if t == 4 else ','},0,0")
    (source / "labeled-data/cage/CollectedData_a.csv").write_text("\n".join(rows))
    levels, tracks = run(source, classes=["mouse"], segmenter=(model := Recorder()))["cage"]
    assert (levels, len(tracks)) == ([20, 80, 140], 2)
    assert [[x.points for x in prompts] for prompts in model.prompts] == [
        [((1.5, 2.5),)],
        [((4.5, 2.5),), ((9.5, 9.5),)],
        [((7.5, 2.5),)],
    ]
    (source / "labeled-data/cage/img1.png").unlink()
    with pytest.raises(MmvisError, match="names images that do not lie beside it"):
        run(source, classes=["mouse"], segmenter=model)


def test_sleaps_labelled_poses_are_prompts_and_its_predictions_are_not(source, run):
    sleap = pytest.importorskip("sleap_io")
    footage(source)
    video, track = sleap.Video("C:\\lab\\v.mkv", open_backend=False), sleap.Track("m")
    skeleton, frames = sleap.Skeleton(["head", "tail"]), []
    for t, kind in {5: sleap.Instance, 2: sleap.Instance, 3: sleap.PredictedInstance}.items():
        pose = kind.from_numpy(np.array([[t, 2], [np.nan] * 2]), skeleton=skeleton, track=track)
        frames.append(sleap.LabeledFrame(video, t, [pose]))
    sleap.save_slp(sleap.Labels(frames), str(source / "mine.slp"), embed=False)
    assert run(source, classes=["a"], segmenter=Recorder(), reader=landed) == [(2, 2), (5, 5)]
    (source / "mine.slp").write_text("damaged")
    with pytest.raises(MmvisError, match="Cannot read .*mine.slp"):
        run(source, classes=["a"], segmenter=Recorder())


def test_a_video_of_many_short_tracks_is_cut_and_joined_again(source, run, mmvis, monkeypatch):
    monkeypatch.setattr("mmvis.formats.youtube_vis.clips._ENTRIES", 64)
    monkeypatch.setattr("mmvis.formats.youtube_vis.clips._ENTRIES_PER_MASK", 2)

    def entries(frames):
        lines = [f"{t} {t // 7} 1 {SIDE} {SIDE} {compressed(mask(t % 9))}" for t in range(frames)]
        (source / "v.txt").write_text("\n".join(lines))
        run(source / "v.txt", classes=["a"])
        return sum(len(x["segmentations"]) for x in read_json(run.counts.labels)["annotations"])

    for t in range(400):
        save(source / f"frames/v/{t}.png", picture(0))
    assert entries(40) * 12 > entries(400)
    cut = read_json(run.counts.labels)
    folder = run.counts.labels.parent.rename(source.parent / "cut")
    assert len(cut["videos"]) > 10 and mmvis("check", folder)[0] == mmvis("split", folder)[0] == 0
    held = [name for x in read_json(folder / "valid.json")["videos"] for name in x["file_names"]]
    assert held == [f"v/{t}.png" for t in range(320, 400)]
    monkeypatch.undo()
    run(folder)
    whole = read_json(run.counts.labels)
    assert (len(whole["videos"]), len(whole["annotations"])) == (1, 58)
