"""MOTS text, in the layouts that TrackEval reads and as other tools write it."""

import numpy as np
import pytest

from mmvis import MmvisError
from tests.labels.conversion.formats import compressed, grey, save
from tests.support import read_json, write_video

SPOT = np.pad(np.ones((2, 2), bool), ((1, 1), (2, 2)))
NONE = np.zeros_like(SPOT)


def write_lines(path, *records, head="", end="\n"):
    """Each record is (frame, id, class)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = ["{} {} {} 4 6 {}".format(*record, compressed(SPOT)) for record in records]
    path.write_bytes((head + end.join(lines)).encode())
    return path


def pictures(levels):
    return [np.full((4, 6, 3), grey(level), np.uint8) for level in levels]


def write_frames(folder, levels, first=0):
    for number, picture in enumerate(pictures(levels), first):
        save(folder / f"{number:06d}.png", picture)


def sequence(root, name, levels):
    write_frames(root / name / "img1", levels, first=1)
    (root / name / "seqinfo.ini").write_text(f"[Sequence]\nname={name}\nseqLength={len(levels)}\n")
    return write_lines(root / name / "gt/gt.txt", (2, 2001, 2))


def on_the_second(levels):
    return [*map(grey, levels)], [("pedestrian", np.array([NONE, SPOT, NONE]).tolist())]


def test_mots_challenge_puts_each_sequence_on_its_own_frames(source, run):
    sequence(source, "MOTS20-02", (1, 2, 3))
    labels = sequence(source, "MOTS20-09", (4, 5, 6))
    both = {"MOTS20-02": on_the_second((1, 2, 3)), "MOTS20-09": on_the_second((4, 5, 6))}
    assert run(source) == run(source, frames=source) == both
    for one in (labels, source / "MOTS20-09"):
        assert run(one) == run(one, frames=source) == {"MOTS20-09": both["MOTS20-09"]}


def test_mots_challenge_counts_a_video_file_from_1(source, run):
    labels = sequence(source, "a", (1, 2, 3))
    video = write_video(source / "videos/a.mkv", pictures((7, 8, 9)))
    assert run(labels, frames=video) == {"a": on_the_second((7, 8, 9))}


def test_other_text_that_starts_at_1_is_a_question_on_a_video_file(source, run):
    write_lines(source / "a.txt", (1, 1, 1))
    write_video(source / "a.mkv", pictures((1, 2)))
    with pytest.raises(MmvisError, match="--first-frame 1"):
        run(source)
    assert [run(source, first_frame=first)["a"][0] for first in (0, 1)] == [[40], [20]]


def test_labels_never_take_the_frames_of_another_sequence(source, run):
    labels = write_lines(source / "labels/c.txt", (1, 1, 1))
    write_frames(source / "train/a/img1", (1, 2))
    assert run(labels, frames=source / "train")["c"][0] == [40]
    write_lines(source / "labels/a.txt", (0, 1, 1))
    with pytest.raises(MmvisError, match="no video file or folder of frames named 'c'"):
        run(source / "labels", frames=source / "train")
    write_frames(source / "train/b/img1", (3, 4))
    with pytest.raises(MmvisError, match="named 'c' among .*a/img1, .*b/img1"):
        run(labels, frames=source / "train")


@pytest.mark.parametrize(
    ("head", "end"),
    [
        ("frame id class height width rle\n", "\n"),
        ("# 2 mice\n\n", "\r\n"),
        ("", "\r"),
        ("", "\n "),
    ],
)
def test_titles_comments_and_line_ends(source, run, head, end):
    for name in "ab":
        write_frames(source / "images" / name, (1, 2))
    write_lines(source / "a.txt", (0, 1, 1), (1, 1, 1))
    write_lines(source / "b.txt", (0, 1, 1), (1, 1, 1), head=head, end=end)
    found = run(source)
    assert found["a"] == found["b"] and run.counts.written == 4


def test_a_class_0_in_one_file_holds_for_all(source, run):
    for name, records in {"a": [(0, 1, 1)], "b": [(0, 1, 0), (0, 2, 1)]}.items():
        write_frames(source / "images" / name, (1,))
        write_lines(source / f"{name}.txt", *records)
    found = run(source, classes=["sow", "piglet"])
    names = [[name for name, _ in tracks] for _, tracks in found.values()]
    assert names == [["piglet"], ["piglet", "sow"]]
    with pytest.raises(MmvisError, match="class 1 has no name.*classes 0, 1, …"):
        run(source)


@pytest.mark.parametrize(
    ("names", "message"), [("\n", "labels.txt is empty.*--classes"), ("cow", "class 2 has no name")]
)
def test_a_list_of_too_few_classes(source, run, names, message):
    write_frames(source / "images/a", (1,))
    write_lines(source / "a.txt", (0, 1, 1), (0, 2, 2))
    (source / "labels.txt").write_text(names)
    with pytest.raises(MmvisError, match=message):
        run(source)
    assert [name for name, _ in run(source, classes=["a", "b"])["a"][1]] == ["a", "b"]


def test_regions_to_ignore_become_a_crowd_of_each_class(source, run):
    write_frames(source / "images/a", (1, 2))
    write_lines(source / "a.txt", (0, 1, 1), (0, 2, 2), (0, 10000, 10), (1, 10000, 10))
    run(source, no_crowds=True)
    tracks = read_json(run.counts.labels)["annotations"]
    assert [(t["category_id"], t["areas"]) for t in tracks if t["iscrowd"]] == [
        (1, [4, 4]),
        (2, [4, 4]),
    ]
    assert str(run.counts) == "Masks: 4 read, 4 written."
    run(source, skip_empty=True)
    assert "3 written. The others:\n  crowds on frames without an object: 1" in str(run.counts)


def test_cvats_pngs_may_join_a_projects_videos(source, run, caplog):
    for number, picture in enumerate(pictures((1, 2, 3))):
        save(source / f"default/images/frame_{number:06d}.png", picture)
        ids = np.roll(SPOT, 2 * (number == 2), 1) * np.uint16(1000)
        save(source / f"default/instances/frame_{number:06d}.png", ids)
    (source / "default/instances/labels.txt").write_text("fly")
    assert run(source)["default"][0] == [20, 40, 60]
    assert "longest jump is at frame_000002" in caplog.text


def test_a_frame_far_beyond_the_video(source, run):
    write_lines(source / "a.txt", (0, 1, 1), (4_000_000, 1, 1))
    write_video(source / "a.mkv", pictures((1, 2, 3)))
    with pytest.raises(MmvisError, match="has 3 frames and lacks 3, 4, .* and 3999992 more"):
        run(source)
    assert run(source, skip_missing=True)["a"][0] == [20, 40, 60]
    write_lines(source / "a.txt", (0, 10000, 10), (9, 1, 1))
    with pytest.raises(MmvisError, match="No mask is left"):
        run(source, skip_missing=True)
