"""Folders of tracks with planted mistakes, against labels on some of their frames."""

import cv2
import numpy as np
import pytest

from mmvis import MmvisError, evaluate
from mmvis.masks import rle
from mmvis.video.footage import VideoFile
from tests.evaluation.test_identity import random_case
from tests.support import edit_json, read_json, write_json, write_video

HEIGHT, WIDTH, LENGTH, LABELLED = 64, 96, 20, [2, 6, 7, 12, 17]
A, B, C, D = ((x, 0 if x == 4 else 30, x + 14, 64 if x == 4 else 44) for x in (4, 28, 52, 76))
TRUTH = {"a": (1, A), "b": (1, B), "c": (2, C)}
TRACKS = {  # Their numbers have holes, as after a second pass.
    1: ("cat", dict.fromkeys(range(10), A) | {12: D}),
    2: ("cat", dict.fromkeys([*range(5), *range(10, 20)], B)),
    4: ("Cat", dict.fromkeys(range(7), C)),
    5: ("cat", dict.fromkeys(range(10, 20), A)),
    6: ("dog", dict.fromkeys(range(7, 20), C)),
    8: ("dog", dict.fromkeys([2, 3, 17], D)),
    9: ("dog", dict.fromkeys([3, 4], A)),  # in no labelled frame
}
PLANTED = {
    ("switch", 12, 12, "cat a passes from track 1 to track 5"),
    ("miss", 6, 7, "cat b is missed"),
    ("confused class", 2, 6, "dog c is taken for cat, as track 4"),
    ("false mask", 12, 12, "track 1 (cat) matches nothing"),
    ("false track", 2, 17, "track 8 (dog) matches nothing"),
}


def mask(box):
    bitmap = np.zeros((HEIGHT, WIDTH), bool)
    bitmap[box[1] : box[3], box[0] : box[2]] = True
    return rle.encode(rle.from_bitmap(bitmap), HEIGHT, WIDTH)


@pytest.fixture
def labels(tmp_path):
    names = [f"pond/{frame:06d}.jpg" for frame in LABELLED]
    (tmp_path / "labels/frames/pond").mkdir(parents=True)
    for name in names:
        cv2.imwrite(str(tmp_path / "labels/frames" / name), np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    tracks = [
        {"id": id_, "video_id": 7, "category_id": kind, "segmentations": [mask(box)] * len(names)}
        for id_, (kind, box) in TRUTH.items()
    ]
    videos = [{"id": 7, "width": WIDTH, "height": HEIGHT, "file_names": names}]
    videos[0]["mmvis_footage"] = {"name": "pond", "numbered": True}
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    content = {"videos": videos, "categories": categories, "annotations": tracks}
    return write_json(tmp_path / "labels/labels.json", content)


@pytest.fixture
def folder(tmp_path):
    """As release 0.1.0 wrote it, with --save results."""
    video = write_video(tmp_path / "pond.mkv", np.zeros((LENGTH, HEIGHT, WIDTH, 3), np.uint8))
    lines = ["video,frame,time,track,class,score,x1,y1,x2,y2,centroid_x,centroid_y"]
    records = []
    for track, (name, boxes) in TRACKS.items():
        for frame, box in boxes.items():
            cells = "pond", frame, frame / 25, track, name, 0.9, *box, box[0] + 7, 37
            lines.append(",".join(map(str, cells)))
        masks = [mask(boxes[frame]) if frame in boxes else None for frame in range(LENGTH)]
        records.append({"video_id": 1, "category_id": 1, "score": 0.9, "segmentations": masks})
    out = write_json(tmp_path / "tracks/results.json", records).parent
    (out / "tracks.csv").write_text("\n".join(lines))
    names = [f"pond/{frame:06d}.jpg" for frame in range(LENGTH)]
    listed = {"id": 1, "width": WIDTH, "height": HEIGHT, "source": str(video), "file_names": names}
    write_json(out / "videos.json", {"videos": [listed]})
    return out


def found_in(scores):
    return {(x.kind, x.frame, x.last_frame, str(x)) for x in scores.mistakes}


def test_each_planted_mistake_is_found_with_masks_or_boxes(mmvis, labels, folder, tmp_path):
    scores = evaluate(labels, folder, identity=True, mistakes=True)
    assert found_in(scores) == PLANTED and scores.identity["switches"] == 1 and not scores.boxes
    assert scores.identity["DetA"] == pytest.approx(11 / (15 + 16 - 11))

    (folder / "results.json").unlink()
    boxed = evaluate(labels, folder, identity=True, mistakes=True)
    assert found_in(boxed) == PLANTED and boxed.identity == scores.identity
    status, out, _ = mmvis("eval", labels.parent, folder, "--json", tmp_path / "scores.json")
    assert status == 0 and "are of boxes" in out and "pond, frame 12: cat a passes" in out
    assert read_json(tmp_path / "scores.json")["mistakes"][0]["file"] == "pond/000002.jpg"


def test_frames_that_were_skipped_do_not_count(labels, folder, caplog):
    table = "video,status,frames,first_frame,last_frame,stride,source\npond,done,3,2,12,5,p.mp4"
    (folder / "videos.csv").write_text(table)
    header, *rows = (folder / "tracks.csv").read_text().splitlines()
    tracked = [row for row in rows if row.split(",")[1] in ("2", "7", "12")]
    (folder / "tracks.csv").write_text("\n".join([header, *tracked]))
    scores = evaluate(labels, folder, mistakes=True)
    assert {(x.kind, x.frame, x.frames) for x in scores.mistakes if not x.track} == {("miss", 7, 1)}
    assert "Only 3 of the 5 labelled frames" in caplog.text


def test_frames_of_a_folder_go_by_their_names(labels, folder, tmp_path):
    (frames := tmp_path / "pond").mkdir()
    for number in range(LENGTH):
        cv2.imwrite(str(frames / f"t{number + 100}.png"), np.zeros((HEIGHT, WIDTH), np.uint8))
    edit_json(folder / "videos.json", lambda file: file["videos"][0].update(source=str(frames)))
    names = [f"pond/t{frame + 100}.png" for frame in LABELLED]
    edit_json(labels, lambda file: file["videos"][0].update(file_names=names))
    assert found_in(evaluate(labels, folder, mistakes=True)) == PLANTED


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"width": 64, "height": 96}, "tracked at 96x64, and is labelled at 64x96"),
        ({"file_names": [f"pond/{x}.jpg" for x in "abcde"]}, "does not tell which frame"),
        ({"file_names": [f"pond/9{x}.jpg" for x in range(5)]}, "none of the labelled frames"),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels, folder, change, fault):
    edit_json(labels, lambda file: file["videos"][0].update(change))
    with pytest.raises(MmvisError, match=fault):
        evaluate(labels, folder)


@pytest.mark.parametrize(("name", "first"), [("pond", 1), ("job", 0)])
def test_names_alone_are_no_proof_and_convert_settles_them(
    mmvis, labels, folder, tmp_path, name, first
):
    def rename(file):
        del file["videos"][0]["mmvis_footage"]
        file["videos"][0]["file_names"] = [f"{name}/{frame + first:06d}.jpg" for frame in LABELLED]

    edit_json(labels, rename)
    with pytest.raises(MmvisError, match="mmvis convert .*--frames VIDEO"):
        evaluate(labels, folder)
    flags = "--frames", tmp_path / "pond.mkv", "--first-frame", first
    assert mmvis("convert", labels, tmp_path / "new", *flags)[0] == 0
    assert mmvis("convert", tmp_path / "new", tmp_path / "again")[0] == 0
    assert found_in(evaluate(tmp_path / "again/labels.json", folder, mistakes=True)) == PLANTED


def test_the_parts_of_a_cut_video_are_scored_as_one(mmvis, labels, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("mmvis.formats.youtube_vis.clips._ENTRIES", 1)
    monkeypatch.setattr("mmvis.formats.youtube_vis.clips._ENTRIES_PER_MASK", 0)
    assert mmvis("convert", labels, tmp_path / "cut")[0] == 0
    cut = tmp_path / "cut/labels.json"
    assert len(read_json(cut)["videos"]) == len(LABELLED)
    scores, whole = (evaluate(x, folder, identity=True, mistakes=True) for x in (cut, labels))
    assert found_in(scores) == PLANTED and scores.identity == whole.identity


def test_masks_of_an_edited_table_are_not_used(labels, folder, caplog):
    table = folder / "tracks.csv"
    table.write_text(table.read_text().replace(",2,cat,", ",7,cat,"))
    assert evaluate(labels, folder).boxes and "differs from the table" in caplog.text


def test_results_name_frames_as_the_labels_do(labels):
    records = [track | {"score": 1} for track in read_json(labels)["annotations"]]
    records[0]["segmentations"][3] = None
    assert found_in(evaluate(labels, records, mistakes=True)) == {
        ("miss", 12, 12, "cat a is missed")
    }


def test_the_switches_that_are_listed_are_those_that_are_counted(tmp_path):
    scores = evaluate(*random_case(tmp_path, 0), identity=True, mistakes=True)
    assert sum(x.kind == "switch" for x in scores.mistakes) == scores.identity["switches"] > 5


def drawn(path):
    """Whether each frame is coloured at the centres of the four places, in each panel."""
    frames = np.array([lazy.load() for lazy in VideoFile(path).frames()])
    return (frames[:, 37, 11::24].max(2) > 70).astype(int).tolist()


def test_show_draws_the_tracks_again_and_beside_the_labels(mmvis, labels, folder):
    assert mmvis("show", folder, "--start", "5f", "--end", "8f")[0] == 0
    assert drawn(folder / "show/pond.mp4") == [[1, 0, 1, 0]] * 3
    assert mmvis("show", folder, "--outlines", "--ids", "--end", "1f")[0] == 0
    assert drawn(folder / "show/pond.mp4") == [[0, 0, 0, 0]]
    assert mmvis("show", folder, "--truth", labels.parent)[0] == 0
    tracks = [[1, 1, 1, 1], [1, 0, 1, 0], [1, 0, 1, 0], [1, 1, 1, 1], [1, 1, 1, 1]]
    assert drawn(folder / "show/pond.mp4") == [[1, 1, 1, 0, *row] for row in tracks]


def test_show_opens_an_old_folder_that_does_not_know_its_footage(mmvis, folder, tmp_path):
    for name in ("results.json", "videos.json"):
        (folder / name).unlink()
    assert "holds it, as --frames" in mmvis("show", folder)[2]
    assert mmvis("show", folder, "--frames", tmp_path / "pond.mkv")[0] == 0
    assert len(drawn(folder / "show/pond.mp4")) == LENGTH
