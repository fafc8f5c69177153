"""A user upgrades, moves their folder, and goes on with each kind of file that a release stored.

Release 0.1.0 has only the kinds that test_releases.py opens.
"""

import shutil
from collections import defaultdict
from pathlib import Path

import pytest
from pycocotools import mask as coco

from mmvis import load_model
from mmvis.editor.corrected import save_corrected
from mmvis.editor.exporting import export_labels
from mmvis.editor.selection import Choices
from tests.editor.test_rounds import commands, working
from tests.editor.test_session import editing
from tests.inference.support import rows_of
from tests.prompts.stand_in import StandIn
from tests.releases import files, outcomes
from tests.releases.record import ARCHIVE, RELEASES
from tests.support import metrics, read_json, write_json

pytestmark = [
    pytest.mark.parametrize(
        "release", [x for x in RELEASES if (x / ARCHIVE).exists()], ids=lambda path: path.name
    ),
    pytest.mark.usefixtures("stored"),
]
TRACKS = Path("tracks")
MEASURES = "per_track.csv", "per_zone.csv", "per_line.csv"


@pytest.fixture
def corrected(release):
    return Path("tracks.edits", "mended_1" if release.name == "0.2.0" else "corrected_1")


@pytest.fixture
def its_method(release):
    """Returns the flags under which `measure` works as it did by default in that release."""
    return "--smooth 1 --max-gap 0" if release.name == "0.2.0" else ""


@pytest.fixture
def after_0_2(release):
    if release.name == "0.2.0":
        pytest.skip("That release did not store this kind of file.")


@pytest.fixture
def run(mmvis):
    """Returns all that the command said."""

    def run_command(command, status=0):
        found, *said = mmvis(*command.split())
        assert found == status, said
        return "".join(said)

    return run_command


def assert_holds(ours, theirs):
    """All that a release said is still said. More may be."""
    if isinstance(theirs, dict):
        for key, value in theirs.items():
            assert_holds(ours[key], value)
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_holds(*pair)
    else:
        assert ours == theirs


def covered(tracks):
    """How many pixels have an object. Where masks overlap, only one of them keeps the pixel."""
    frames = defaultdict(list)
    for track in tracks:
        for frame, mask in enumerate(track["segmentations"]):
            if mask:
                frames[track["video_id"], frame].append(mask)
    return sum(int(coco.area(coco.merge(masks))) for masks in frames.values())


def assert_same_rows(ours, theirs, *names):
    for name in names:
        expected = rows_of(Path(theirs), name)
        assert expected
        assert_holds(rows_of(Path(ours), name), expected)


@pytest.mark.parametrize(
    ("model", "table"),
    [
        ("trained.onnx", "table"),
        ("queries.onnx", "queries table"),
        ("queries.safetensors", "queries table"),
    ],
)
def test_its_models_track_as_their_checkpoints_did(stored, model, table):
    ours, theirs = outcomes.table(model), stored[table]
    for row in (*ours, *theirs):
        if "queries" in model and float(row["score"]) < 0.5:
            del row["track"]  # 0.2.0 linked these faint ones by their query, and one wrongly.
    outcomes.assert_same_table(ours, theirs)


@pytest.mark.parametrize("model", ["trained.onnx", "queries.onnx"])
def test_its_onnx_files_get_the_tracker_for_footage(model):
    test = load_model(model).config.test_cfg
    assert test.tracker.for_footage and test.detection.score_thr < test.tracker.open_thr


def test_its_folder_still_refuses_another_least_score(run, release):
    key = "score_thr" if release.name == "0.2.0" else "open_thr"
    assert f"{key}: was 0.3" in run(f"{files.TRACK} --out stopped --min-score 0.6", status=1)


def test_its_split_keeps_its_sides_and_its_settings(run):
    parts = {name: read_json(f"data/{name}.json")["videos"] for name in ("train", "valid")}
    assert "with another --seed" in run(f"{files.SPLIT} --seed 0", status=1)
    run(f"{files.SPLIT} --out again")
    for name, videos in parts.items():
        assert_holds(read_json(f"again/{name}.json")["videos"], videos)


def test_its_fine_tuning_is_compared_and_goes_on(run):
    steps, final = metrics("tuned"), read_json("tuned/final_scores.json")
    run("compare tuned run")
    tuned, untested = rows_of(Path("comparison"), "runs.csv")
    assert (int(tuned["steps"]), untested["AP"]) == (2, "")
    assert float(tuned["AP"]) == pytest.approx(final["summary"]["AP"], abs=1e-3)
    run(f"{files.FINETUNE} --steps 3")
    assert metrics("tuned")[:-1] == steps and read_json("tuned/final_scores.json")["step"] == 3


def test_its_checkpoint_knows_its_frames(run):
    assert "was trained on 8 frames" in run("test config.json run/epoch_1.pth")


def test_its_finished_batch_is_put_together_from_its_parts(run, its_method):
    shutil.copytree(TRACKS, "before")
    for name in ("tracks.csv", "joins.csv", "per_track.csv", "videos.csv", "results.json"):
        (TRACKS / name).unlink()
    assert "2 of the 2 videos are tracked already" in run(f"{files.TRACK} --out tracks")
    assert_same_rows(TRACKS, "before", "tracks.csv", "joins.csv")
    zones = write_json(Path("none.json"), {"version": 1})
    run(f"measure tracks --out raw --no-plots {its_method} --zones {zones}")
    assert_same_rows("raw", "before", "per_track.csv")
    assert_holds(read_json("tracks/results.json"), read_json("before/results.json"))
    earlier = rows_of(Path("before"), "videos.csv")
    moved = [row | {"source": str(Path.cwd() / f"footage/{row['video']}.mp4")} for row in earlier]
    assert_holds(rows_of(TRACKS, "videos.csv"), moved)


def test_its_stopped_batch_goes_on(run):
    assert [x["status"] for x in rows_of(Path("stopped"), "videos.csv")] == ["done", "stopped"]
    assert "1 of the 2 videos are tracked already" in run(f"{files.TRACK} --out stopped")
    outcomes.assert_same_table(rows_of(Path("stopped")), rows_of(TRACKS))


def test_its_first_pass_spares_the_network(run, monkeypatch):
    monkeypatch.delattr("mmvis.pipelines.track.video.track_footage")
    run(f"{files.TRACK} --out again --detections tracks")
    assert_same_rows("again", TRACKS, "tracks.csv")
    assert_holds(read_json("again/results.json"), read_json("tracks/results.json"))


def test_its_tracks_and_zones_give_its_measures(run, its_method):
    shutil.copytree("tracks/measures", "before")
    run(f"{files.MEASURE} {its_method} --smooth 3")
    assert_same_rows("tracks/measures", "before", *MEASURES)


@pytest.mark.parametrize("saved", ["masks", "mots"])
def test_its_saved_masks_become_labels(run, saved):
    run(f"convert tracks/{saved} labels --frames footage")
    tracks = read_json("labels/labels.json")["annotations"]
    results = read_json("tracks/results.json")
    assert len(tracks) == len(results) and covered(tracks) == covered(results)


def test_its_corrected_tracks_are_measured_and_drawn(run, corrected, its_method):
    run(f"measure {corrected} --out again --no-plots {its_method}")
    assert_same_rows("again", corrected / "measures", *MEASURES)
    run(f"show {corrected} --frames footage --out drawn")
    assert sorted(path.stem for path in Path("drawn").glob("*.mp4")) == ["clip00", "clip01"]


@pytest.mark.parametrize(("source", "frames"), [("data", None), ("tracks", Path("footage"))])
def test_its_edits_are_there_to_redo_and_undo(source, frames):
    *states, undone = read_json("shown.json")[source]
    with editing(Path(source), frames=frames) as editor:
        assert_holds(files.shown(editor), states[-1])
        editor.do("undo", redo=True)
        assert_holds(files.shown(editor), undone)
        for state in reversed(states):
            editor.do("undo")
            assert_holds(files.shown(editor), state)
        assert editor.status()["undo"] is None


def test_its_edits_are_exported_as_they_were(run, release, corrected, its_method):
    with editing(Path("data")) as editor:
        written = export_labels(editor.project, Choices(incomplete=True))  # as that release did
    labels = Path(written.folder, "labels.json")
    assert_holds(read_json(labels), read_json("data.edits/data_labels_1/labels.json"))
    with editing(TRACKS, frames=Path("footage")) as editor:
        folder = save_corrected(editor.project).folder
    assert_same_rows(folder, corrected, "tracks.csv")
    run(f"measure {folder} --out raw --no-plots {its_method}")
    assert_same_rows("raw", corrected / "measures", "per_zone.csv")
    records = read_json(f"{folder}/results.json")
    if release.name == "0.2.0":  # It rounded the scores.
        records = [record | {"score": round(record["score"], 4)} for record in records]
    assert_holds(records, read_json(corrected / "results.json"))


def test_its_stopped_segmenting_goes_on(run, monkeypatch):
    model = StandIn()
    monkeypatch.setattr("mmvis.prompts.load_model", lambda source: model)
    run(files.SEGMENT)
    assert model.encoded == 8 - 3
    run(files.SEGMENT.replace("segmented", "afresh"))
    assert read_json("segmented/labels.json") == read_json("afresh/labels.json")


@pytest.mark.usefixtures("after_0_2")
def test_its_split_in_another_folder_finds_its_frames(run):
    assert not Path("elsewhere/frames").exists()
    assert "No faults." in run("check elsewhere/train.json")


@pytest.mark.usefixtures("after_0_2")
def test_its_exemplars_give_the_same_animals_their_numbers(run):
    command = "track trained.safetensors footage/clip00.mp4 --stride 2 --count 3 --out again"
    run(f"{command} --identities tracks/store/clip00")
    theirs = [row for row in rows_of(TRACKS) if row["video"] == "clip00"]
    outcomes.assert_same_table(rows_of(Path("again")), theirs)


@pytest.mark.usefixtures("after_0_2")
def test_its_unfinished_round_would_go_on_as_it_was_planned():
    with working(files.RECORDING) as workspace:
        assert workspace.status()["state"] == "stopped"
        assert commands(workspace, 1) == [
            "track recording.mp4 --count shape=3 --no-overlay --out recording.mp4.edits/round_1 "
            "--learn"
        ]


def test_its_site_file_gives_a_job_script(run):
    script = run("submit config.json --site site.toml --group lab --work_dir queued --dry-run")
    assert "#PBS -P lab" in script
