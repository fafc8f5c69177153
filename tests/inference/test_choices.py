"""What `track` takes for its model, its classes, its folder and its way of linking."""

import shutil
from pathlib import Path

import pytest
import torch

from mmvis import MmvisError, columns, load_model
from mmvis.checkpoint.published import MODELS
from mmvis.checkpoint.weights import read_weights
from mmvis.inference.loading import ModelChoice
from tests.hub import stand_in_hub
from tests.inference.support import random_checkpoint, rows_of
from tests.model.query.oracle import new_oracle
from tests.support import TINY, write_video


@pytest.fixture
def here(tmp_path, monkeypatch, frames):
    monkeypatch.chdir(tmp_path)
    write_video(Path("a.mkv"), frames[:2])
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        yield hub


@pytest.mark.parametrize(
    ("words", "model", "out"),
    [
        ("a.mkv", "ytvis2019-small", "a_tracks"),
        ("a.mkv clips", "ytvis2019-small", "tracks"),
        ("clips/ --model coco", "coco", "clips_tracks"),
        ("clips/odd.seq a.mkv", "ytvis2019-small", "tracks"),
        ("coco a.mkv", "coco", "a_tracks"),
        ("./ovis-large a.mkv", "ytvis2019-small", "tracks"),
        ("w.pth --out o a.mkv", "w.pth", "o"),
        ("w.pth.tar a.mkv", "w.pth.tar", "a_tracks"),
        ("legacy.bin a.mkv", "legacy.bin", "a_tracks"),
        ("blob a.mkv", "blob", "a_tracks"),
        ("hf://owner/net a.mkv", "hf://owner/net", "a_tracks"),
    ],
)
def test_the_model_is_told_from_the_footage(mmvis, here, monkeypatch, words, model, out):
    for folder in ("clips", "ovis-large"):
        Path(folder).mkdir()
    shutil.copy("a.mkv", "clips/odd.seq")
    torch.save({}, "w.pth.tar")
    torch.save({}, "legacy.bin", _use_new_zipfile_serialization=False)
    shutil.copy(Path(__file__).parents[1] / "releases/0.1.0/trained.safetensors", "blob")
    runs = []
    monkeypatch.setattr("mmvis.cli.track.run", runs.append)
    assert mmvis("track", *words.split())[0] == 0
    assert (runs[0].checkpoint, str(runs[0].out)) == (model, out)
    given = [word for word in words.split() if word not in (model, "--model", "--out", out)]
    assert runs[0].sources == list(map(Path, given))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.pth a.mkv", "There is no file absent.pth"),
        ("absent.mp4 a.mkv", "There is no file or folder absent.mp4"),
        ("ytvis2019-smal a.mkv", "Did you mean ytvis2019-small?"),
        ("coco a.mkv", "Write --model coco or ./coco"),
        ("run a.mkv", "Did you mean run/latest.pth?"),
        ("run/latest.pth", "nothing to track"),
        ("run/latest.pth a.mkv --model ovis-large", "Give only one"),
    ],
)
def test_doubtful_arguments_are_refused(mmvis, here, words, message):
    for folder in ("coco", "run"):
        Path(folder).mkdir()
    Path("run/latest.pth").touch()
    status, _, log = mmvis("track", *words.split())
    assert status == 1 and message in log and not here.requests


def test_a_name_serves_wherever_weights_do(mmvis, here, shapes):
    weights = random_checkpoint(Path("w.safetensors"), ["circle", "square", "triangle"])
    files = {"model.safetensors": weights.read_bytes(), "config.json": b"{}"}
    here.repositories[MODELS["ovis-large"].source.removeprefix("hf://")] = files
    assert mmvis("track", "a.mkv", "--model", "ovis-large", "--classes", "Circle")[0] == 0
    assert {row["class"] for row in rows_of(Path("a_tracks"))} == {"circle"}
    here.requests.clear()
    assert "3: circle, square, triangle" in mmvis("inspect", "ovis-large")[1]
    assert mmvis("test", TINY, "ovis-large", "--cfg-options", f"data_root={shapes}")[0] == 0
    assert mmvis("finetune", shapes, "--load-from", "ovis-large", "--dry-run")[0] == 0
    assert load_model("ovis-large").classes[0] == "circle" and not here.requests


def test_a_video_alone_is_enough(mmvis, here):
    oracle = new_oracle(classes=("cat", "dog", "eel"))
    oracle.class_predictor.bias[-1] = -5  # so that its queries find something
    oracle.save_pretrained("saved")
    files = {path.name: path.read_bytes() for path in Path("saved").iterdir()}
    here.repositories["tue-mps/videomt-dinov2-small-ytvis2019"] = files
    assert mmvis("track", "a.mkv")[0] == 0 and Path("a_tracks/overlays/a.mp4").exists()
    rows = rows_of(Path("a_tracks"))
    assert {row["frame"] for row in rows} == {"0", "1"}
    assert mmvis("track", "a.mkv", "--count", 1, "--out", "one", "--no-overlay")[0] == 0
    assert {row["track"] for row in rows_of(Path("one"))} == {"1"}

    here.requests.clear()
    model = load_model()
    assert model.classes == ["cat", "dog", "eel"] and not here.requests
    assert columns(model.track("a.mkv"))["class"] == [row["class"] for row in rows]
    best = rows[0]["class"]
    assert columns(load_model(classes=[best]).track("a.mkv"))["score"][0] == pytest.approx(
        float(rows[0]["score"]), abs=1e-4
    )
    others = set(model.classes) - {best}
    assert mmvis("track", "a.mkv", "--classes", *others, "--out", "o", "--no-overlay")[0] == 0
    assert {row["class"] for row in rows_of(Path("o"))} <= others


def test_chosen_classes_keep_their_scores_and_get_all_the_places(tmp_path, frames):
    names = ["sedan", "giant_panda", "dog"]
    weights = random_checkpoint(tmp_path / "w.pth", names)

    def found(most, classes=None):
        options = {"test_cfg.rcnn": {"max_per_img": most, "max_covered": 1}}
        options["test_cfg.rpn"] = dict.fromkeys(("nms_pre", "nms_post", "max_num"), 1000)
        model = load_model(weights, classes=classes, options=options)
        objects = model.stream().push(frames[0]).objects
        return sorted(((round(o.score, 4), o.name, o.box) for o in objects), reverse=True)

    everything = found(150)
    crowded_out = next(name for _, name, _ in everything if name != everything[0][1])
    assert sum(name == crowded_out for _, name, _ in everything[:3]) < 3
    assert found(3, [crowded_out]) == [each for each in everything if each[1] == crowded_out][:3]
    assert found(3, ["car", "Giant panda", "dog"]) == everything[:3]
    with pytest.raises(MmvisError, match="no class dgo. Did you mean dog?"):
        load_model(weights, classes=["dgo"])


@pytest.mark.parametrize(
    ("stated", "options", "expected"),
    [
        (None, {}, (True, 0.1, 0.3, 150)),
        (None, {"test_cfg.detection.score_thr": 0.3}, (True, 0.3, 0.3, 150)),
        (None, {"test_cfg": {"rcnn": {"score_thr": 0.05}}}, (True, 0.05, 0.05, 150)),
        (None, {"test_cfg.tracker.open_thr": 0.6}, (True, 0.1, 0.6, 150)),
        (None, {"test_cfg.tracker.for_footage": False}, (False, 0.3, 0, 150)),
        (None, {"model.track_head.match_coeff": (1, 1, 1)}, (False, 0.3, 0, 150)),
        ("max_age=7", {}, (True, 0.5, 0.5, 7)),
        ("max_age=7", {"test_cfg.tracker.max_age": 9}, (True, 0.5, 0.5, 9)),
        ("momentum=0.1", {}, (False, 0.5, 0.5, 150)),
        ("momentum=0.1", {"test_cfg.tracker.for_footage": True}, (True, 0.5, 0.5, 150)),
    ],
)
def test_a_users_settings_win_over_the_defaults_for_footage(
    checkpoint, tmp_path, stated, options, expected
):
    config = tmp_path / "mine.py"  # Its base states a least score of 0.5.
    config.write_text(f"_base_ = '{TINY}.py'\ntest_cfg = dict(tracker=dict({stated}))")
    choice = ModelChoice(checkpoint, None, stated and config, options)
    test = choice.settings(read_weights(checkpoint)).test_cfg
    tracker = test.tracker
    assert (tracker.for_footage, test.rcnn.score_thr, tracker.open_thr, tracker.max_age) == expected


def test_the_tracker_is_told_each_frames_time(mmvis, checkpoint, frames, tmp_path, monkeypatch):
    times = []

    def update(self, detections):
        times.append(detections.time)
        return [-1] * len(detections.scores)

    monkeypatch.setattr("mmvis.tracking.footage.FootageTracker.update", update)
    video = write_video(tmp_path / "a.mkv", frames[:5])
    flags = "--out", tmp_path / "out", "--no-overlay", "--device", "cpu"
    assert mmvis("track", checkpoint, video, "--fps", 10, "--stride", 2, *flags)[0] == 0
    load_model(checkpoint, device="cpu").stream().push(frames[0], time=7.5)
    assert times == pytest.approx([0, 0.2, 0.4, 7.5])


def test_faint_detections_open_no_track_and_fill_no_room(tmp_path, frames):
    weights = random_checkpoint(tmp_path / "w.pth", [*"abcdefg"])
    content = torch.load(weights)
    for name, tensor in content["state_dict"].items():
        if name.startswith("box_head.classifier."):
            tensor.zero_()  # Every class scores an eighth.
    torch.save(content, weights)
    faint, sure = (load_model(weights, min_score=x).stream().push(frames[0]) for x in (None, 0.11))
    assert sure.objects and sure.full and not faint.objects and not faint.full
