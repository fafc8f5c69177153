"""The database, the edits and the sources, without a browser."""

import shlex
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager

import msgspec
import numpy as np
import pytest

from mmvis.base.errors import MmvisError
from mmvis.editor import document, history, timeline
from mmvis.editor.assistant import Assistant
from mmvis.editor.corrected import save_corrected
from mmvis.editor.exporting import export_labels
from mmvis.editor.project import open_project
from mmvis.editor.selection import Choices
from mmvis.editor.session import Change, EditorSession
from mmvis.labels.checking import read_checked_annotations
from tests.editor import scene
from tests.editor.scene import LENGTH, centre, truth
from tests.inference.support import CLASSES, random_checkpoint, rows_of
from tests.prompts.stand_in import StandIn
from tests.support import edit_json, read_json


class Editor(EditorSession):
    def do(self, kind, frame=0, video=1, **fields):
        place = {"video": video, "frame": frame}
        answer = self.change(msgspec.convert({"type": kind, **place, **fields}, Change))
        while (propagation := self.status()["propagation"]) and propagation["running"]:
            time.sleep(0.005)
        assert not (propagation and propagation["error"])
        return answer

    def click(self, colour, frame, number=None):
        return self.do("click", frame, object=number, category="ball", point=centre(colour, frame))

    def mask(self, number, frame):
        found = self.project.document(1)
        return found.bitmap(found.row(number, frame))

    def content(self):
        found = self.project.document(1)
        rows = {number: rows.tobytes() for number, rows in found.tracks().items()}
        return found.objects(), rows, found.checked().tolist()


@contextmanager
def editing(source, out=None, frames=None, model=StandIn):
    with open_project(source, out, frames) as project, closing(Assistant(model)) as assistant:
        yield Editor(project, assistant)


def frames_of(spans):
    return {(number, kind, x) for number, kind, start, stop in spans for x in range(start, stop)}


def test_any_edits_are_undone_and_redone_after_a_restart(video, tmp_path, monkeypatch):
    for module in (document, timeline):
        monkeypatch.setattr(module, "CHUNK", 5)
    monkeypatch.setattr("mmvis.editor.flags.CONTEXT", 4)
    for name, value in (("CONTEXT", 4), ("_STRETCH", 15), ("_CROWD", 4)):
        monkeypatch.setattr(timeline, name, value)
    tracks, rng = scene.tracked(tmp_path / "tracks", video), np.random.default_rng(0)
    with editing(tracks) as editor:
        states = [editor.content()]
        for _ in range(60):
            frame, last = rng.integers(LENGTH, size=2).tolist()
            one, other = rng.choice([*states[-1][0], 9], 2).tolist()
            stroke = {"category": "dot", "points": [[frame, last]], "radius": 3}
            kind, fields = [
                ("stroke", {"object": None, **stroke}),
                ("stroke", {"object": one, **stroke}),
                *((kind, {"object": one, "other": other}) for kind in ("swap", "join")),
                *((kind, {"object": one, "last": last}) for kind in ("absent", "clear")),
                *((kind, {"object": one}) for kind in ("split", "delete")),
                ("check", {"checked": one > other, "last": last}),
            ][rng.integers(9)]
            try:
                editor.do(kind, frame, sure=True, **fields)
                states.append(editor.content())
            except MmvisError:
                assert editor.content() == states[-1]
            kept = editor.overview(1)["spans"]
            whole = timeline._compute_spans(editor.project.document(1), LENGTH, range(LENGTH))
            monkeypatch.setattr(timeline, "__version__", f"{timeline.__version__}+")  # All anew.
            assert kept == editor.overview(1)["spans"] and frames_of(kept) == frames_of(whole)
    assert len(states) > 30
    with editing(tracks) as editor:
        for redo, expected in ((False, states[-2::-1]), (True, states[1:])):
            for state in expected:
                editor.do("undo", redo=redo)
                assert editor.content() == state
            assert editor.do("undo", redo=redo)["went"] is None


def test_the_history_is_bounded_and_a_new_edit_ends_redoing(video, monkeypatch):
    monkeypatch.setattr(history, "_MOST_EDITS", 3)
    with editing(video) as editor:
        for frame in range(6):
            editor.do("check", frame, checked=True)
        while editor.do("undo")["went"]:
            pass
        assert editor.content()[2] == [0, 1, 2]
        editor.do("check", 9, checked=True)
        assert editor.status()["redo"] is None


def test_propagation_keeps_what_the_user_has_set_and_unchecks_what_it_adds_to(video):
    with editing(video) as editor:
        editor.click("red", 0)
        editor.do("absent", 2, object=1)
        editor.do("propagate", 0, objects=[1], last=8)
        editor.do("check", 5, last=6, checked=True)
        editor.do("clear", 3, object=1)
        editor.click("green", 3, 1)
        editor.do("propagate", 3, objects=[1], last=8)
        expected = ["red", "red", "blue", "green", "green", "red", "red", "red", "red"]
        assert all((editor.mask(1, at) == truth(x, at)).all() for at, x in enumerate(expected))
        assert editor.content()[2] == [5, 6]

        editor.click("green", 0)
        before = editor.content()
        editor.do("propagate", 0, objects=[2], last=5)
        assert editor.content()[1][1] == before[1][1] and editor.content()[2] == [6]
        editor.do("undo")
        assert editor.content() == before


class Greedy(StandIn):
    """It takes the red ball for a part of the green one, unless told otherwise."""

    def segment(self, encoded, hints):
        (found,) = super().segment(encoded, hints)
        red = truth("red", 0) & (not hints[0].off)
        return [found._replace(mask=found.mask | red)]


def test_a_click_does_not_swallow_the_animal_beside_it(video):
    with editing(video, model=Greedy) as editor:
        for number, colour in enumerate(("red", "green", "red"), 1):
            editor.click(colour, 0)
            assert (editor.mask(number, 0) == truth(colour, 0)).all()
        assert [len(mask["clicks"].off) for mask in editor.masks(1, 0)["masks"]] == [0, 1, 0]


def test_a_click_spares_a_tracked_animal_but_may_cover_another_class(video, tmp_path):
    tracks = scene.tracked(tmp_path / "tracks", video)
    with editing(tracks, model=Greedy) as editor:
        editor.do("clear", object=2)
        editor.click("green", 0, 2)
        assert (editor.mask(2, 0) == truth("green", 0)).all()
        editor.do("undo")
        editor.do("classify", object=1, category="spot")
        editor.click("green", 0, 2)
        assert (editor.mask(2, 0) == truth("green", 0) | truth("red", 0)).all()


def test_only_checked_frames_are_exported_unless_asked(video):
    with editing(video) as editor:
        editor.click("red", 0)
        editor.do("propagate", 0, objects=[1], last=2)
        editor.do("absent", 3, object=1)
        editor.do("check", 2, last=3, checked=True)
        for unchecked, frames in ((False, [2, 3]), (True, [0, 1, 2, 3])):
            written = export_labels(editor.project, Choices(unchecked))
            labels = read_json(editor.project.out / written.folder / "labels.json")
            assert labels["videos"][0]["file_names"] == [f"balls/{x:06d}.jpg" for x in frames]
            assert labels["annotations"][0]["model_labelled"]
            assert written.warnings == ["Without any object, so all background: 1 frame."]


@pytest.mark.parametrize("pictures", [False, True])
def test_a_label_file_comes_out_as_it_went_in(own_shapes, pictures):
    def change(labels):
        labels["annotations"][0]["iscrowd"] = 1
        for video in labels["videos"] if pictures else []:
            video |= {"picture": True, "file_names": video["file_names"][:1]}
        for track in labels["annotations"] if pictures else []:
            track |= {key: track[key][:1] for key in ("segmentations", "bboxes", "areas")}

    def content(path):
        found = read_checked_annotations(path)
        return [
            (
                x.picture,
                str(t.shown_id),
                t.crowd,
                found.categories[t.category_id],
                at,
                x.boundaries(mask).tolist(),
            )
            for x in found.videos
            for t in x.tracks
            for at, mask in t.masks.items()
        ]

    edit_json(source := own_shapes / "valid.json", change)
    with editing(source) as editor:
        folder = editor.project.out / export_labels(editor.project).folder
    assert content(folder / "labels.json") == content(source)
    with editing(folder) as editor:
        assert editor.summary()["kind"] == "labels" and len(editor.summary()["videos"]) == 2


@pytest.mark.parametrize("masks", [False, True])
def test_tracks_of_every_third_frame(video, tmp_path, masks):
    tracks = scene.tracked(tmp_path / "tracks", video, masks=masks, frames=range(2, LENGTH, 3))
    with editing(tracks / "tracks.csv") as editor:
        saved = tmp_path / save_corrected(editor.project).folder
        assert (saved / "tracks.csv").read_bytes() == (tracks / "tracks.csv").read_bytes()
        assert (saved / "results.json").exists() == masks
        if masks:
            records = read_json(tracks / "results.json")
            expected = [record | {"score": pytest.approx(record["score"])} for record in records]
            assert read_json(saved / "results.json") == expected
        assert (editor.project.frames(1)[1] == scene.picture(5)).all()

        editor.do("check", 1, last=2, checked=True)
        if not masks:
            with pytest.raises(MmvisError, match="track the video again"):
                export_labels(editor.project)
            for number, colour in ((1, "red"), (2, "green")):
                editor.do("click", 1, object=number, category="ball", point=centre(colour, 5))
        written = export_labels(editor.project)
        names = read_json(tmp_path / written.folder / "labels.json")["videos"][0]["file_names"]
        assert names == ["balls/000005.jpg", "balls/000008.jpg"][: 1 + masks]
        assert bool(written.warnings) != masks
    with editing(saved) as editor:
        assert list(editor.content()[0]) == [1, 2, 3]


def test_the_first_tracked_frame_shows_before_the_video_is_indexed(video, tmp_path, monkeypatch):
    with editing(scene.tracked(tmp_path / "tracks", video)) as editor:
        with monkeypatch.context() as patch:
            patch.delattr("mmvis.editor.project.index_of")
            assert editor.video(1)["length"] == LENGTH
            early = editor.picture(1, 0), editor.masks(1, 0)
        assert (editor.project.frames(1)[1] == scene.picture(1)).all()
        assert early == (editor.picture(1, 0), editor.masks(1, 0)) and early[1]["masks"]


def test_edits_stay_with_their_own_videos(video, tmp_path):
    folder = tmp_path / "videos"
    scene.film(folder / "b.mp4")
    with editing(folder) as editor:
        editor.click("red", 0)
    scene.write_video(folder / "a.mp4", [scene.picture(5)] * 2)
    (folder / "b.mp4").rename(folder / "c.mp4")
    with editing(folder) as editor:
        assert editor.summary()["videos"] == [
            {"id": 2, "title": "a.mp4"},
            {"id": 1, "title": "c.mp4"},
        ]
        assert editor.mask(1, 0).any()
    (folder / "c.mp4").rename(tmp_path / "away.mp4")
    with editing(folder) as editor:
        assert "holds edits of c.mp4" in editor.summary()["warnings"][0]
    with editing(tmp_path / "away.mp4", tmp_path / "videos.edits") as editor:
        assert editor.mask(1, 0).any()
    other = scene.write_video(tmp_path / "other.mp4", [scene.picture(3)])
    with editing(other, tmp_path / "videos.edits") as editor:
        assert "holds edits of away.mp4" in editor.summary()["warnings"][0]
        assert not editor.project.document(*editor.project.videos).objects()


def test_tracks_keep_their_edits_and_masks_when_the_folder_changes(video, tmp_path):
    tracks = scene.tracked(tmp_path / "tracks", video, warnings=["It was dark."])
    with editing(tracks) as editor:
        editor.do("swap", 5, object=1, other=2)
    scene.tracked(
        tracks, scene.write_video(tmp_path / "new.mp4", [scene.picture(3)]), frames=range(1)
    )
    lines = (tracks / "tracks.csv").read_text().splitlines(keepends=True)
    (tracks / "tracks.csv").write_text("".join(lines[:3] + lines[4:]))
    video.rename(tmp_path / "renamed.mp4")
    with editing(tracks) as editor:
        assert [x["title"] for x in editor.summary()["videos"]] == ["balls", "new"]
        assert editor.summary()["warnings"] == ["balls: It was dark."]
        assert (editor.mask(1, 5) == truth("green", 5)).all()
        assert (editor.project.frames(1)[5] == scene.picture(5)).all()


def test_a_real_folder_of_tracks_and_its_changed_video(video, tmp_path, mmvis):
    model, tracks = random_checkpoint(tmp_path / "model.pth", CLASSES), tmp_path / "tracks"
    flags = "--save", "results", "--no-overlay", "--start", "3f", "--end", "9f", "--max-objects", 3
    assert mmvis("track", model, video, "--out", tracks, *flags)[0] == 0
    with editing(tracks) as editor:
        saved = tmp_path / save_corrected(editor.project).folder
        assert editor.video(1)["numbers"] == [*range(3, 9)] and editor.masks(1, 0)["masks"]
    ours, theirs = ((folder / "tracks.csv").read_bytes() for folder in (saved, tracks))
    assert sorted(ours.splitlines()) == sorted(theirs.splitlines())
    assert rows_of(saved, "videos.csv") == rows_of(tracks, "videos.csv")
    scene.write_video(video, [scene.picture(3)] * LENGTH)
    with editing(tracks) as editor, pytest.raises(MmvisError, match="changed since it was tracked"):
        editor.picture(1, 0)


def test_tracks_without_edits_are_read_anew(video, tmp_path):
    for number, expected in ((scene.right, [1, 2, 3]), (lambda colour, _: len(colour), [3, 4, 5])):
        shutil.rmtree(tmp_path / "tracks", ignore_errors=True)
        with editing(scene.tracked(tmp_path / "tracks", video, number)) as editor:
            assert list(editor.content()[0]) == expected


def test_edits_are_never_laid_over_other_masks(video, tmp_path):
    tracks = scene.tracked(tmp_path / "tracks", video)
    with editing(tracks / "results.json") as editor:
        editor.do("swap", 5, object=1, other=2)
    tracks.rename(tmp_path / "original")
    scene.tracked(tracks, video, lambda colour, _: len(colour))
    with editing(tracks) as editor:
        assert "holds edits of balls" in editor.summary()["warnings"][0]
        found = editor.project.document(*editor.project.videos)
        assert (found.bitmap(found.row(3, 5)) == truth("red", 5)).all()
        assert editor.status()["undo"] is None
    with editing(tmp_path / "original", tmp_path / "tracks.edits") as editor:
        assert (editor.mask(1, 5) == truth("green", 5)).all()


def test_a_second_export_is_split_as_the_first_was(video, tmp_path, mmvis):
    def frames_of(file):
        return {name for video in read_json(file)["videos"] for name in video["file_names"]}

    exports, tracks = [], scene.tracked(tmp_path / "tracks", video)
    with editing(tracks) as editor:
        for frames in (range(5, 10), range(5)):
            for frame in frames:
                editor.do("check", frame, checked=True)
            written = export_labels(editor.project)
            assert mmvis(*shlex.split(written.commands[0][1])[1:])[0] == 0
            exports.append(tmp_path / written.folder)
    assert frames_of(exports[0] / "train.json") <= frames_of(exports[1] / "train.json")
    assert mmvis("eval", exports[0] / "valid.json", tracks)[0] == 0


def test_a_folder_of_release_0_1_0_without_results(video, tmp_path, mmvis):
    (old := tmp_path / "old").mkdir()
    shutil.copy(table := scene.tracked(tmp_path / "tracks", video) / "tracks.csv", old)
    scene.write_video(old / "overlays/balls.mp4", [scene.picture(0)] * LENGTH)
    with pytest.raises(MmvisError, match="footage of balls is not.* --frames"), editing(old):
        pass
    with editing(old, frames=video) as editor:
        assert (editor.project.frames(1)[7] == scene.picture(7)).all()
        written = save_corrected(editor.project)
        assert (tmp_path / written.folder / "tracks.csv").read_text() == table.read_text()
        assert mmvis(*shlex.split(written.commands[-1][1])[1:])[0] == 0
        for number, colour in ((1, "red"), (2, "green")):
            editor.click(colour, 0, number)
        editor.do("check", checked=True)
        assert export_labels(editor.project).summary == "2 masks in 1 frame"


def test_the_export_tells_which_tracks_a_model_had_a_part_in(video):
    def exported(editor):
        folder = editor.project.out / export_labels(editor.project).folder
        tracks = read_json(folder / "labels.json")["annotations"]
        return folder, [track.get("model_labelled", False) for track in tracks]

    stroke = {"category": "ball", "points": [[80, 70]], "radius": 4}
    with editing(video) as editor:
        editor.click("red", 0)
        editor.do("stroke", object=1, **stroke)  # It only retouches the model's mask.
        editor.do("stroke", object=None, **stroke)
        editor.do("stroke", 1, object=2, **stroke)
        editor.do("check", last=1, checked=True)
        folder, marks = exported(editor)
        assert marks == [True, False]
    with editing(folder) as editor:
        assert exported(editor)[1] == [True, False]
        editor.do("swap", object=1, other=2)
        assert exported(editor)[1] == [False, True]


def test_what_cannot_be_opened(video, tmp_path, mmvis):
    def refusal(*arguments):
        status, _, log = mmvis("label", *arguments)
        assert status == 1 and log.count("\n") == 1
        return log

    (tmp_path / "cvat.xml").touch()
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.mp4").write_bytes(video.read_bytes()[:100])
    assert "no file or folder" in refusal(tmp_path / "absent.mp4")
    assert "mmvis convert" in refusal(tmp_path / "cvat.xml")
    assert "no video file" in refusal(tmp_path / "empty")
    assert "Cannot open" in refusal(tmp_path / "cut.mp4")
    assert not list(tmp_path.glob("*.edits"))

    with editing(video) as editor:
        path = editor.db.path
    with closing(sqlite3.connect(path)) as file:
        file.execute("PRAGMA user_version = 3")
    assert "format version 3" in refusal(video)
    path.write_bytes(b"something else" * 100)
    assert "not a database" in refusal(video) and path.stat().st_size == 1400


def test_an_edit_that_finds_the_disk_full_changes_nothing(video):
    with editing(video) as editor:
        editor.click("red", 0)
        before = editor.content(), editor.status()["undo"]
        editor.db.run("PRAGMA max_page_count = 1")
        with pytest.raises(MmvisError, match="disk is full"):
            for frame in range(1, 999):
                before = editor.content(), editor.status()["undo"]
                editor.do(
                    "stroke", frame % LENGTH, object=None, category="a", points=[[5, 5]], radius=9
                )
        assert (editor.content(), editor.status()["undo"]) == before
