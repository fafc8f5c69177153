"""The commands, on a run of two short epochs."""

import os
import pickle
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from pycocotools import mask as coco

from mmvis.base.outputs import claim
from mmvis.cli import main
from mmvis.training.workdir import WorkDir
from tests.support import ROOT, TINY, metrics, read_json, write_json, write_video

LOW_BAR = "test_cfg.rcnn.score_thr=0.01"  # The model is barely trained.


@pytest.fixture(scope="module")
def trained(shapes, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("run")
    hooks = "log_config.hooks=[{'type':'TextLoggerHook'},{'type':'TensorboardLoggerHook'}]"
    options = [f"data_root={shapes}", "total_epochs=2", "log_config.interval=4", hooks, LOW_BAR]
    flags = ["--validate", "--work_dir", str(work_dir), "--load-from", "none", "--seed", "5"]
    assert main(["train", TINY, *flags, "--cfg-options", *options]) == 0
    return work_dir


@pytest.fixture
def run_test(mmvis, trained, own_shapes):
    def run(*flags, checkpoint=trained / "latest.pth", options=()):
        data = f"data_root={own_shapes}"
        return mmvis("test", TINY, checkpoint, *flags, "--cfg-options", data, LOW_BAR, *options)

    return run


def test_the_work_directory(trained):
    (log,) = trained.glob("????????_??????.log")
    lines = [line for line in log.read_text().splitlines() if "Epoch [" in line]
    terms = "loss_rpn_cls loss_rpn_reg loss_cls acc loss_reg loss_match match_acc loss_mask loss"
    figures = ", ".join(rf"{name}: (\d+\.\d{{4}})" for name in terms.split())
    start = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} - INFO - Epoch \[2\]\[4/6\]\tlr: 0\.\d{5}, "
    found = re.fullmatch(start + r"time: \d+\.\d{3}, data_time: \d+\.\d{3}, " + figures, lines[1])
    mean = sum(record["loss"] for record in metrics(trained)[6:10]) / 4
    assert len(lines) == 2 and float(found[9]) == pytest.approx(mean, abs=1e-4)

    scored = metrics(trained, "val")
    assert [record["epoch"] for record in scored] == [1, 2]
    best = max(scored, key=lambda record: record["AP"])["epoch"]
    assert (trained / "best.pth").samefile(trained / f"epoch_{best}.pth")
    assert (trained / "latest.pth").samefile(trained / "epoch_2.pth")
    assert (trained / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert list((trained / "tf_logs").iterdir())
    description = read_json(trained / "run.json")
    assert description["config"]["seed"] == 5
    assert torch.__version__.startswith(description["versions"]["torch"])
    meta = torch.load(trained / "epoch_1.pth", weights_only=True)["meta"]
    assert meta["classes"] == ["disc", "square", "triangle"]


def test_results_zip_and_scores(run_test, mmvis, trained, own_shapes, tmp_path):
    status, out, _ = run_test("--out", tmp_path / "new/r.json", "--eval", "segm")
    assert status == 0
    assert float(out.split("\n")[0][-5:]) == pytest.approx(
        metrics(trained, "val")[-1]["AP"], abs=1e-3
    )
    assert mmvis("eval", own_shapes / "valid.json", tmp_path / "new/r.json")[:2] == (0, out)
    with zipfile.ZipFile(tmp_path / "new/r.zip") as archive:
        assert archive.namelist() == ["results.json"]
        assert archive.read("results.json") == (tmp_path / "new/r.json").read_bytes()
    masks = [m for track in read_json(tmp_path / "new/r.json") for m in track["segmentations"] if m]
    assert masks and {tuple(mask["size"]) for mask in masks} == {(128, 128)}
    assert coco.area(masks).max() > 0


def test_a_file_with_its_own_ids_and_no_labels(run_test, own_shapes, tmp_path):
    run_test("--out", tmp_path / "before.json")
    data = read_json(own_shapes / "valid.json")
    data["categories"] = [
        {"id": 7, "name": "Triangle"},
        {"id": 0, "name": "disc"},
        {"id": 3, "name": "square"},
    ]
    data["videos"][0]["id"], data["videos"][1]["id"], data["annotations"] = 9, "five", None
    write_json(own_shapes / "valid.json", data)
    status, out, log = run_test("--out", tmp_path / "after.json", "--eval", "segm")
    assert (status, out) == (0, "")
    assert "has no labels" in log

    def ids(name):
        return [(track["video_id"], track["category_id"]) for track in read_json(tmp_path / name)]

    videos, categories = {1: 9, 2: "five"}, {1: 0, 2: 3, 3: 7}
    assert ids("after.json") == [(videos[v], categories[c]) for v, c in ids("before.json")]


def test_the_pickle_load_result_and_pictures(run_test, tmp_path):
    _, scores, _ = run_test("--out", tmp_path / "r.pkl", "--save_path", tmp_path / "pictures")
    frames = pickle.loads((tmp_path / "r.pkl").read_bytes())
    boxes, masks = frames[0]
    assert len(frames) == 16 and boxes.keys() == masks.keys()
    assert boxes[0]["bbox"].shape == (5,) and isinstance(masks[0]["counts"], bytes)
    assert (tmp_path / "pictures/1/7.png").exists() and (tmp_path / "pictures/tracks.jpg").exists()

    results = (tmp_path / "r.pkl.json").read_bytes()
    for out in ("r.pkl", "r.pkl.json"):
        again = run_test("--out", tmp_path / out, "--load-result", "--show", checkpoint="unused")
        assert again[:2] == (0, scores)
        assert (tmp_path / "r.pkl.json").read_bytes() == results
        (tmp_path / "show/tracks.jpg").unlink()

    (tmp_path / "r.pkl").write_bytes(pickle.dumps([print]))
    assert "would run builtins.print" in run_test("--out", tmp_path / "r.pkl", "--load_result")[2]


def test_drawing_loaded_results_reports_a_faulty_mask(run_test, tmp_path):
    out = tmp_path / "r.json"
    run_test("--out", out)
    results = read_json(out)
    results[0]["segmentations"][0] = {"size": [1, 1], "counts": "1"}
    write_json(out, results)
    status, _, log = run_test("--out", out, "--load_result", "--show")
    assert status == 1 and "record 0" in log and "the mask is 1x1" in log


def test_kept_detections_serve_another_tracker(run_test, tmp_path, monkeypatch):
    def results(*flags, options=()):
        status, _, log = run_test("--out", tmp_path / "r.json", *flags, options=options)
        return read_json(tmp_path / "r.json") if status == 0 else log

    kept = ("--detections", tmp_path / "d.npz")
    other = ["test_cfg.tracker={'conflicts':'reassign','classes_per_track':2}"]
    plain, changed = results(), results(options=other)
    assert results(*kept) == plain != changed
    monkeypatch.delattr("mmvis.pipelines.test.Predictor")
    assert results(*kept) == plain and results(*kept, options=other) == changed
    assert isinstance(results(*kept, options=["model.track_head.match_coeff=None"]), list)
    for option in (
        "test_cfg.rpn.max_num=9",
        "precision=bf16",
        "model.mask_roi_extractor.finest_scale=9",
        "img_norm_cfg.to_rgb=False",
    ):
        assert "other weights, videos or detection" in results(*kept, options=[option])
    assert "Cannot take detections" in results("--detections", tmp_path / "data/train.json")
    np.savez(kept[1], origin="[2]")
    assert "format version 2" in results(*kept)


def test_results_go_beside_the_runs_checkpoint_and_old_pictures_go(run_test, trained):
    run_test("--show")
    assert read_json(trained / "results.json") and list(trained.glob("show/*/*.png"))
    run_test("--show", options=["test_cfg.rcnn.score_thr=1"])
    assert not read_json(trained / "results.json") and not list(trained.glob("show/*/*.png"))


def test_pictures_replace_none_of_the_users_own(run_test, tmp_path):
    mask = tmp_path / "masks/1/7.png"
    mask.parent.mkdir(parents=True)
    mask.write_bytes(b"mine")
    assert run_test("--out", tmp_path / "r.json", "--save_path", tmp_path / "masks")[0] == 0
    assert (tmp_path / "masks/previous_1/1/7.png").read_bytes() == b"mine"


def test_a_frame_that_cannot_be_drawn_is_named(run_test, own_shapes, tmp_path):
    run_test("--out", tmp_path / "r.pkl")
    (own_shapes / "valid/JPEGImages/0002/00007.jpg").write_bytes(b"junk")
    status, _, log = run_test("--out", tmp_path / "r.pkl", "--load_result", "--show")
    assert status == 0 and log.count("0002/00007.jpg") == 1
    assert not (tmp_path / "show/1/7.png").exists()


def test_an_undecodable_frame_has_no_objects(run_test, own_shapes, tmp_path):
    (own_shapes / "valid/JPEGImages/0001/00002.jpg").write_bytes(b"junk")
    status, _, log = run_test("--out", tmp_path / "r.pkl")
    assert status == 0 and "0001/00002.jpg" in log
    assert pickle.loads((tmp_path / "r.pkl").read_bytes())[2] == ({}, [[], [], []])


@pytest.mark.parametrize("name", ["a.safetensors", "a.pth --original", "a.safetensors --original"])
def test_exported_weights_give_the_same_results(run_test, mmvis, trained, tmp_path, name):
    name, *flags = name.split()
    assert mmvis("export", trained / "latest.pth", tmp_path / name, *flags)[0] == 0
    run_test("--out", tmp_path / "a.json")
    run_test("--out", tmp_path / "b.json", checkpoint=tmp_path / name)
    assert read_json(tmp_path / "a.json") == read_json(tmp_path / "b.json")
    report = mmvis("inspect", tmp_path / name, "--config", TINY)[1]
    assert ("MaskTrackRCNN" if flags else "mmvis, format 2") in report
    assert re.search(
        "(?s)3: disc, square, triangle.*12, with 2 epochs.*Resumable  no.*Fresh +nothing", report
    )


def test_another_geometry_is_not_exported_as_the_original(mmvis, trained, tmp_path):
    content = torch.load(trained / "latest.pth", weights_only=True)
    content["meta"]["geometry"]["roi_offset"] = 0.5
    torch.save(content, tmp_path / "a.pth")
    assert (
        "another geometry"
        in mmvis("export", tmp_path / "a.pth", tmp_path / "b.pth", "--original")[2]
    )


def test_refusals_are_one_message(run_test, mmvis, trained, own_shapes, tmp_path):
    out = ("--out", tmp_path / "r.json")
    for (status, printed, log), message in [
        (run_test("--out", tmp_path / "r.txt"), "ends in .json or .pkl"),
        (run_test("--out", own_shapes / "valid.json"), "valid.json is an input"),
        (mmvis("export", trained / "epoch_1.pth", trained / "epoch_1.pth"), "is an input"),
        (run_test("--out", own_shapes / "valid.json/r.json"), "Cannot write"),
        (run_test(*out, checkpoint="absent.pth"), "There is no file absent.pth"),
        (
            run_test(*out, checkpoint=own_shapes / "valid.json"),
            "is a JSON file, where a checkpoint belongs",
        ),
        (
            run_test(*out, options=["model.rpn_head.anchor_scales=[4]"]),
            "trained under other settings",
        ),
        (mmvis("train", TINY, "--cfg-options", "seed"), "Write KEY=VALUE"),
        (mmvis("eval", tmp_path / "absent.json", "r.json"), "Cannot read"),
    ]:
        assert (status, printed, log.count("error: ")) == (1, "", 1)
        assert message in log


def test_a_users_files_are_moved_aside_and_a_second_run_adds_nothing(
    run_test, mmvis, trained, tmp_path
):
    out, names = tmp_path / "out", ["r.pkl", "r.pkl.json", "r.pkl.zip", "scores.json", "a.pth"]
    out.mkdir()
    for name in names:
        (out / name).write_text("mine")
    for _ in range(2):
        assert run_test("--out", out / "r.pkl")[0] == 0
        files = tmp_path / "data/valid.json", out / "r.pkl.json"
        assert mmvis("eval", *files, "--json", out / "scores.json")[0] == 0
        assert mmvis("export", trained / "latest.pth", out / "a.pth")[0] == 0
        moved = [(path.name, path.read_text()) for path in sorted(out.glob("previous_*/*"))]
        assert moved == [(name, "mine") for name in names]
    assert not list(out.glob(".*"))


def test_a_test_runs_beside_training_but_not_beside_another_test(run_test, tmp_path):
    with WorkDir(tmp_path / "run").open("INFO"):
        assert run_test("--out", tmp_path / "run/results.json")[0] == 0
    with claim(tmp_path / "run", ["results.json"]):
        assert "Another run" in run_test("--out", tmp_path / "run/results.json", checkpoint="x")[2]


@pytest.fixture
def track(mmvis, trained, own_shapes, tmp_path):
    def run(*flags, sources=(own_shapes / "valid/JPEGImages/0001",)):
        common = ("--out", tmp_path / "o", "--no-overlay", "--min-score", 0.01)
        return mmvis("track", trained / "latest.pth", *sources, *common, *flags)

    return run


def test_a_second_track_is_refused_before_its_model_loads(track, tmp_path, monkeypatch):
    monkeypatch.delattr("mmvis.inference.loading.ModelChoice.load")
    with claim(tmp_path / "o", ["tracking.json"]):
        assert "Another run" in track()[2] and "Another run" in track("--restart")[2]


def test_show_never_moves_the_footage(track, mmvis, tmp_path):
    (tmp_path / "footage").mkdir()
    write_video(video := tmp_path / "footage/a.mp4", np.zeros((2, 64, 64, 3), np.uint8))
    assert track(sources=[video])[0] == 0
    assert "a.mp4 is an input" in mmvis("show", tmp_path / "o", "--out", video.parent)[2]
    assert list(video.parent.iterdir()) == [video]


def test_after_a_full_disk_the_same_track_command_works(track, full_disk, monkeypatch):
    full_disk("tracks.csv")
    assert "run the command again" in track()[2]
    monkeypatch.undo()
    assert track()[0] == 0
    assert "1 of the 1 video is tracked already" in track()[2]


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of any bytes")
def test_names_in_latin_1(track, mmvis, own_shapes, tmp_path):
    frames = own_shapes / "valid/JPEGImages/0001"
    sources = [shutil.copytree(frames, tmp_path / name) for name in ("caf\udce8", "caf\udce9")]
    min(sources[0].iterdir()).unlink()  # Copies would be tracked once.
    status, _, log = track("--save", "results", sources=sources)
    assert status == 0 and r"caf\xe9: " in log
    rows = (tmp_path / "o/tracks.csv").read_text("utf-8-sig").splitlines()[1:]
    assert {row.split(",")[0] for row in rows} == {r'"caf\xe8"', r'"caf\xe9"'}
    assert read_json(tmp_path / "o/videos.json")["videos"][1]["source"].endswith(r"caf\xe9")
    assert mmvis("show", tmp_path / "o/results.json")[0] == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("track a.mp4 --model b.MOV", "b.MOV is a video, where a checkpoint belongs"),
        ("track a.mp4 w.pth", "The form is: mmvis track CHECKPOINT SOURCES"),
        ("track w.pth w.pth --out o", "w.pth is a checkpoint, where a source belongs"),
        ("test w.pth c.py", "The form is: mmvis test CONFIG CHECKPOINT"),
        ("eval gt.json tracks.csv", "tracks.csv is a table, where a results file belongs"),
        ("check b.MOV", "where an annotation file belongs"),
        ("train c.py --load_from c.py", "mmvis train CONFIG --load_from FILE"),
    ],
)
def test_a_file_in_the_wrong_place(mmvis, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    for word in command.split():
        if "." in word:
            (tmp_path / word).touch()
    status, _, log = mmvis(*command.split())
    assert status == 1 and message in log


@pytest.mark.parametrize("allocate", [bytearray, torch.empty])
def test_want_of_memory_is_one_message(mmvis, monkeypatch, allocate):
    monkeypatch.setattr("mmvis.evaluation.evaluate", lambda *_, **__: allocate(2**55))
    status, _, log = mmvis("eval", "a.json", "b.json")
    assert status == 1 and log.startswith("error: Out of memory.")


def test_a_reader_that_has_left_is_no_fault(shapes, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = ["-m", "mmvis", "eval", shapes / "valid.json", write_json(tmp_path / "r.json", [])]
    done = subprocess.run([sys.executable, *arguments], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("tool", ["train", "test_video"])
def test_the_tools_are_the_commands(tool):
    done = subprocess.run(
        [sys.executable, ROOT / f"tools/{tool}.py", "--help"], capture_output=True
    )
    assert done.stdout.startswith(f"usage: mmvis {tool.removesuffix('_video')} ".encode())


def test_the_help_has_every_command_in_a_group_and_imports_nothing_slow():
    slow = "dict.fromkeys(['torch', 'numpy', 'cv2'])"
    script = f"import sys; sys.modules.update({slow}); from mmvis.cli import main; main()"
    text = subprocess.check_output([sys.executable, "-c", script, "--help"], text=True)
    groups = [part for part in text.split("\n\n") if re.match(r"[A-Z].*:\n", part)]
    listed = {name for group in groups for name in re.findall(r"^  (\w+) +\w", group, re.M)}
    files = (ROOT / "mmvis/cli").glob("*.py")
    assert listed == {file.stem for file in files if "\ndef run(" in file.read_text()}
    assert len(groups) == 4


def test_the_editors_help_calls_frames_frames(capsys):
    with pytest.raises(SystemExit):
        main(["label", "--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "--frames PATH where the frames of a label file" in text and "root" not in text


def test_eval_does_not_import_torch(shapes, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from mmvis.cli import main; sys.exit(main())"
    arguments = ["eval", shapes / "valid.json", write_json(tmp_path / "r.json", [])]
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 0
