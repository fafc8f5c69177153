"""`mmvis track` and the Python API, with a model whose weights are random."""

import os
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import zip_longest

import msgspec
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco

from mmvis import MmvisError, Stream, columns, evaluate, load_model
from mmvis.video.footage import VideoFile
from tests.inference.support import CLASSES, rows_of
from tests.support import TINY, on_each_device, read_json, write_video
from tests.video.encoding import encode, pixels


def test_every_output_tells_the_same_tracks(mmvis, checkpoint, frames, tmp_path):
    times, out = [0, 40, 50, 300, 340, 900], tmp_path / "out"
    stored = [np.rot90(frame, -1) for frame in frames[:6]]
    video = write_video(tmp_path / "@cage 1.mp4", stored, times, rotation=90)
    kinds = ("--save", "results", "png", "mots")
    assert mmvis("track", checkpoint, video, "--out", out, *kinds)[0] == 0

    rows, results = rows_of(out), read_json(out / "results.json")
    assert {row["video"] for row in rows} == {"'@cage 1"}
    assert {row["class"] for row in rows} <= {"'=1+1", CLASSES[1]}
    assert len({(row["track"], row["class"]) for row in rows}) == len(results)
    assert len(rows) == sum(bool(mask) for track in results for mask in track["segmentations"]) > 6
    for row in rows:
        frame, track = int(row["frame"]), int(row["track"])
        bitmap = coco.decode(results[track - 1]["segmentations"][frame])
        y, x = bitmap.nonzero()
        assert (float(row["time"]), int(row["area"])) == (times[frame] / 1000, len(x))
        if len(x):
            centroid = [float(row[f"centroid_{axis}"]) for axis in "xy"]
            assert centroid == pytest.approx([x.mean() + 0.5, y.mean() + 0.5], abs=0.006)
        ids = np.asarray(Image.open(out / f"masks/@cage 1/{frame:06d}.png"))
        assert ids[y, x].all() and not (ids == track)[bitmap == 0].any()

    lazy_frames = list(VideoFile(out / "overlays/@cage 1.mp4").frames())
    assert [lazy.time for lazy in lazy_frames] == pytest.approx([t / 1000 for t in times])
    assert lazy_frames[0].load().shape == (102, 128, 3)
    change = np.abs(lazy_frames[0].load()[:101].astype(int) - frames[0]).max(2)
    covered = np.asarray(Image.open(out / "masks/@cage 1/000000.png")) > 0
    assert np.median(change[covered]) > 40 > 2 * np.percentile(change[~covered], 25)

    for kind in ("masks", "mots"):  # Both read back, and as the same labels.
        assert mmvis("convert", out / kind, tmp_path / kind, "--frames", video)[0] == 0
    labels = read_json(tmp_path / "mots/labels.json")
    names = {kind["id"]: kind["name"] for kind in labels["categories"]}
    ids = {
        kind["name"]: kind["id"] for kind in read_json(tmp_path / "masks/labels.json")["categories"]
    }
    found = [
        t | {"score": 1, "category_id": ids[names[t["category_id"]]]} for t in labels["annotations"]
    ]
    (tmp_path / "r.json").write_bytes(msgspec.json.encode(found))
    scores = evaluate(tmp_path / "masks/labels.json", tmp_path / "r.json")
    assert scores.summary["AP"] == pytest.approx(1)
    assert evaluate(tmp_path / "mots/labels.json", out / "results.json").summary["AP"] > 0
    assert mmvis("show", out / "results.json")[0] == 0


def test_oblong_pixels_play_in_their_shape(mmvis, checkpoint, frames, tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    video = encode(tmp_path / "dv.mp4", [frames[0][:100]] * 2, "h264", "yuv420p", prepare=widen)
    assert mmvis("track", checkpoint, video, "--out", tmp_path / "o", "--save", "results")[0] == 0
    assert mmvis("show", tmp_path / "o/results.json")[0] == 0
    for name in ("overlays/dv.mp4", "results.show/dv.mp4"):
        assert VideoFile(tmp_path / "o" / name).pixel_aspect == Fraction(4, 3)


def test_folders_flags_and_nothing_lost(mmvis, checkpoint, own_shapes):
    (own_shapes / "valid/JPEGImages/0002/00003.jpg").write_bytes(b"junk")
    out = own_shapes / "valid/out"
    command = ("track", checkpoint, own_shapes / "valid", own_shapes / "train/JPEGImages/0001")
    status, _, log = mmvis(*command, "--out", out, "--save", "png")
    assert status == 0 and "00003.jpg" in log
    assert len(list((out / "overlays").iterdir())) == len({r["video"] for r in rows_of(out)}) == 3
    assert {row["time"] for row in rows_of(out)} == {""}
    assert {row["frame"] for row in rows_of(out) if row["video"] == "0002"} == set("0124567")

    flags = ("--restart", "--no-overlay", "--fps", 4, "--max-objects", 1)
    assert "Raise --max-objects" in mmvis(*command, "--out", out, *flags)[2]
    written = ["per_track.csv", "previous_1", "store", "tracking.json", "tracks.csv", "videos.csv"]
    assert sorted(path.name for path in out.iterdir()) == written
    assert (out / "previous_1/masks/0002/00007.png").exists()  # named as its frame
    assert [row["time"] for row in rows_of(out)][:3] == ["0.0000", "0.2500", "0.5000"]
    assert len(rows_of(out)) == 23

    (out / "masks/0002").mkdir(parents=True)
    (out / "masks/0002/notes.txt").write_text("the user's own")
    assert mmvis(*command, "--out", out, *flags[1:], "--save", "png")[0] == 0
    assert (out / "previous_2/masks/0002/notes.txt").exists()
    status, _, log = mmvis(*command[:2], own_shapes / "train.json", "--out", own_shapes / "new")
    assert status == 1 and "Cannot open" in log and not (own_shapes / "new").exists()


@pytest.fixture
def only_that_device(device, monkeypatch):
    """load_model takes a GPU if it sees one."""
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@on_each_device
def test_streams_share_a_model(checkpoint, frames, tmp_path, only_that_device):
    model = load_model(checkpoint, options={"precision": "fp32", "data.frames_per_gpu": 3})
    clips = frames[:8], frames[8:]
    files = [write_video(tmp_path / f"{n}.mkv", clip) for n, clip in enumerate(clips)]

    def objects(tracked):
        return [frame.objects for frame in tracked]

    def pushed(clip):
        return objects(map(model.stream().push, clip))

    assert objects(model.track(files[0])) and pushed(clips[0])  # A GPU records its graphs.
    read = [objects(model.track(file)) for file in files]
    assert read[0] != read[1] and all(read[0])
    in_turns = zip(*zip_longest(*map(model.track, files)), strict=True)
    assert list(map(objects, in_turns)) == read
    alone = list(map(pushed, clips))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(pushed, clips)) == alone
    assert alone[0][0][0].box == pytest.approx(read[0][0][0].box, abs=0.01)
    assert alone[0][0][0].mask.shape == (101, 128)


@on_each_device
def test_a_plain_video_keeps_its_pixels_and_has_one_table_with_or_without_an_overlay(
    mmvis, checkpoint, frames, tmp_path, only_that_device
):
    video = encode(tmp_path / "a.mp4", [frame[:100] for frame in frames], "h264", "yuv420p")
    tracked = list(load_model(checkpoint).track(video))
    assert np.array_equal([frame.image for frame in tracked], pixels(VideoFile(video)))
    assert mmvis("track", checkpoint, video, "--out", tmp_path / "drawn")[0] == 0
    assert mmvis("track", checkpoint, video, "--out", tmp_path / "plain", "--no-overlay")[0] == 0
    assert rows_of(tmp_path / "drawn") == rows_of(tmp_path / "plain") != []
    drawn = pixels(VideoFile(tmp_path / "drawn/overlays/a.mp4")).astype(int)
    likeness = np.abs(drawn[:, None] - [frame.draw() for frame in tracked]).mean((2, 3, 4))
    assert likeness.argmin(1).tolist() == list(range(len(frames)))


@on_each_device
def test_duplicates_are_left_out_by_default(checkpoint, frames, only_that_device):
    def tracked(options):
        stream = load_model(
            checkpoint, options={"test_cfg.rcnn.max_per_img": 20} | options
        ).stream()
        return stream.push(frames[0])

    frame, everything = tracked({}), tracked({"test_cfg.rcnn.max_covered": 1}).objects
    kept = frame.objects
    assert frame.full and not tracked({"test_cfg.rcnn.score_thr": 1}).full
    assert set() < {found.box for found in kept} < {found.box for found in everything}
    assert max(found.score for found in kept) == max(found.score for found in everything)


def test_a_stored_config_with_an_unknown_key_is_refused(mmvis, checkpoint, shapes, tmp_path):
    content = torch.load(checkpoint)
    content["meta"]["config"]["lr_config"]["of_a_later_release"] = 1
    torch.save(content, tmp_path / "later.pth")
    flags = ("--out", tmp_path / "r.json", "--cfg-options", f"data_root={shapes}")
    status, _, log = mmvis("test", TINY, tmp_path / "later.pth", *flags)
    assert status == 1 and "unknown key lr_config.of_a_later_release" in log


def test_a_streams_memory_is_bounded_and_odd_frames_are_refused(checkpoint, frames):
    options = {
        "test_cfg": {"tracker": {"max_age": 2}, "rcnn": {"max_covered": 1}},
        "model.track_head": {"match_coeff": (1, 1, 1), "bbox_dummy_iou": 1000},
    }
    stream = load_model(checkpoint, options=options).stream()  # Every detection is a new track.
    assert isinstance(stream, Stream)
    assert [stream.push(frame) for frame in frames][-1].objects[-1].track == 48
    assert len(stream._linker.tracker.live.embeddings) == 9
    sixteen_bit = Image.fromarray(frames[0][..., 0].astype(np.uint16))
    for image in (frames[0].transpose(2, 0, 1), frames[0] / 255, sixteen_bit, None):
        with pytest.raises(MmvisError, match="^A frame "):
            stream.push(image)


def test_any_frames_give_the_columns_of_the_table(mmvis, checkpoint, frames, tmp_path):
    model, clip = load_model(checkpoint, device="cpu"), frames[:3]
    video = write_video(tmp_path / "a.mkv", clip)
    assert mmvis("track", checkpoint, video, "--out", tmp_path, "--device", "cpu")[0] == 0
    table, rows = columns(model.track(video)), rows_of(tmp_path)
    assert ["video", *table] == list(rows[0])
    for name in set(table) - {"class"}:
        written = [float(row[name] or "nan") for row in rows]
        assert table[name] == pytest.approx(written, abs=0.051, nan_ok=True)

    def objects(pictures):
        return [frame.objects for frame in model.track(pictures)]

    in_rgb = (Image.fromarray(frame[..., ::-1]) for frame in clip)
    assert objects(in_rgb) == objects(np.stack(clip)) == objects(video)
    grey = np.stack(clip)[..., 0]
    assert objects(grey) == objects(map(Image.fromarray, grey))
    assert objects(grey) == objects(grey[..., None].repeat(3, 3)) != objects(clip)
    with pytest.raises(MmvisError, match="Put a lone one in a list"):
        model.track(clip[0])
    with pytest.raises(MmvisError, match="no device cuda:99. Choose from: cpu"):
        load_model(checkpoint, device="cuda:99")


def test_names_in_latin_1_stay_apart(mmvis, checkpoint, frames, tmp_path):
    for name, frame in ((b"caf\xe9", frames[0]), (b"caf\xe8", frames[1])):
        (folder := tmp_path / "in" / os.fsdecode(name)).mkdir(parents=True)
        Image.fromarray(frame).save(folder / os.fsdecode(name + b".png"))
    out = tmp_path / "out"
    assert (
        mmvis("track", checkpoint, tmp_path / "in", "--out", out, "--save", "png", "mots")[0] == 0
    )
    assert {row["video"] for row in rows_of(out)} == {r"caf\xe9", r"caf\xe8"}
    assert len(list(out.glob("overlays/*.mp4"))) == len(list(out.glob("masks/*/*.png"))) == 2


def test_fps_times_any_file(mmvis, checkpoint, frames, tmp_path):
    raw = encode(tmp_path / "raw.mjpeg", frames[:2], "mjpeg", "yuvj420p")
    timed = write_video(tmp_path / "timed.mkv", frames[:2])
    assert "Add --fps" in mmvis("track", checkpoint, raw, "--out", tmp_path / "a")[2]
    assert {row["time"] for row in rows_of(tmp_path / "a")} == {""}
    assert mmvis("track", checkpoint, raw, timed, "--out", tmp_path / "b", "--fps", 2)[0] == 0
    second = {(row["video"], row["time"]) for row in rows_of(tmp_path / "b") if row["frame"] == "1"}
    assert second == {("raw", "0.5000"), ("timed", "0.5000")}


def test_large_frames_go_in_short_batches(checkpoint, frames, tmp_path, monkeypatch):
    model, video = load_model(checkpoint), write_video(tmp_path / "a.mkv", frames[:5])
    predictor, batches = model.predictor, []
    prepare, predictor.batch_size = predictor.prepare, 4

    def counting(images, size):
        batches.append(len(images := list(images)))
        return prepare(images, size)

    monkeypatch.setattr(predictor, "prepare", counting)
    monkeypatch.setattr("mmvis.video.frames._STAGE_BYTES", 2 * frames[0].nbytes)
    assert [frame.index for frame in model.track(video)] == [0, 1, 2, 3, 4]
    assert sorted(batches) == [1, 2, 2]


@on_each_device
def test_a_folder_of_jpeg_files_has_one_table_and_skips_a_damaged_frame(
    mmvis, checkpoint, frames, tmp_path, only_that_device, monkeypatch
):
    monkeypatch.setattr("mmvis.data.canvas._decodes_on_gpu", lambda _: True)  # A CPU tries too.
    (folder := tmp_path / "frames").mkdir()
    for number, frame in enumerate(frames[:5]):
        Image.fromarray(frame).save(folder / f"{number}.jpg")
    (folder / "3.jpg").write_bytes((folder / "3.jpg").read_bytes()[:200] + b"\xff\xd9")
    assert mmvis("track", checkpoint, folder, "--out", tmp_path / "drawn")[0] == 0
    status, _, log = mmvis("track", checkpoint, folder, "--out", tmp_path / "plain", "--no-overlay")
    assert status == 0 and "3.jpg" in log
    assert {int(row["frame"]) for row in rows_of(tmp_path / "plain")} == {0, 1, 2, 4}
    assert rows_of(tmp_path / "drawn") == rows_of(tmp_path / "plain")
