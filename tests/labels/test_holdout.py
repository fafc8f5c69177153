"""mmvis split: stretches of time, and what stays where when labels are added."""

import json

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco

from mmvis.labels.splitting.videos import choose_videos
from tests.support import TINY, edit_json, read_json, write_json


def write_labels(folder, videos, seed=0):
    """`videos` maps names to frame numbers. Each has a cat throughout, and a dog in frames 3-5."""
    content = {"videos": [], "annotations": []}
    content["categories"] = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    for id_, (name, numbers) in enumerate(videos.items(), 1):
        files = [f"{name}/{number:04d}.png" for number in numbers]
        (folder / "frames" / name).mkdir(parents=True, exist_ok=True)
        for file in files:
            cv2.imwrite(str(folder / "frames" / file), np.full((64, 64, 3), seed, np.uint8))
        size = {"width": 64, "height": 64, "length": len(files)}
        content["videos"].append({"id": id_, "file_names": files, **size})
        for category in (1, 2):
            masks = [square(n) if category == 1 or 3 <= n <= 5 else None for n in numbers]
            ids = {"id": 2 * id_ + category, "video_id": id_, "category_id": category}
            content["annotations"].append(ids | {"segmentations": masks, "note": [*numbers]})
    return write_json(folder / "labels.json", content)


def square(number):
    bitmap = np.zeros((64, 64), np.uint8, "F")
    bitmap[8:40, number % 32 : number % 32 + 30] = 1
    return {"size": [64, 64], "counts": coco.encode(bitmap)["counts"].decode()}


def clips(count, first=0):
    return {f"clip{number}": range(3, 5) for number in range(first, first + count)}


def frames_of(folder):
    """The trained frames and the held-out ones."""
    files = (read_json(folder / name) for name in ("train.json", "valid.json"))
    return [{name for video in file["videos"] for name in video["file_names"]} for file in files]


def names(video, *ranges):
    return {f"{video}/{number:04d}.png" for numbers in ranges for number in numbers}


def test_the_held_out_videos_are_balanced_and_seeded(monkeypatch):
    has = np.random.default_rng(0).random((200, 8)) < [0.5, 0.3, 0.2, 0.1, 0.1, 0.05, 0.05, 0]
    has[0, 7] = True  # a class with one video
    picks = [choose_videos(has, np.full(200, np.nan), 40, seed) for seed in (0, 0, 1, 2, 3)]
    assert picks[0] == picks[1] and set(picks[0]) != set(picks[2])
    monkeypatch.setattr("mmvis.labels.splitting.videos._POOL", 70)
    for held in (*picks, choose_videos(has, np.full(200, np.nan), 40, 0)):
        assert len(set(held)) == 40 and 0 not in held
        assert np.abs(has[held].sum(0) - has.sum(0) / 5).max() <= 1


def test_one_video_is_split_by_time_and_its_parts_serve_every_command(mmvis, tmp_path):
    folder, run = tmp_path / "mine", tmp_path / "run"
    status, out, log = mmvis("split", write_labels(folder, {"v": range(6, 26)}), "--gap", 10)
    assert status == 0 and "valid.json: 1 video, 4 frames" in out and "0022.png to v/0025" in log
    assert frames_of(folder) == [names("v", range(6, 12)), names("v", range(22, 26))]
    held = read_json(folder / "valid.json")
    (track,) = held["annotations"]
    assert held["videos"][0]["length"] == 4 and track["note"] == [22, 23, 24, 25]
    assert track["segmentations"] == [square(number) for number in track["note"]]

    assert [mmvis("check", folder / name)[0] for name in ("train.json", "valid.json")] == [0, 0]
    status, scores, _ = mmvis("finetune", folder, "--config", TINY, "--steps", 2, "--work-dir", run)
    scores, identities = scores.split("\n Identity")
    assert status == 0 and "AP per class" in scores and "HOTA" in identities
    assert mmvis("test", run / "finetune.json", run / "latest.pth")[1] == scores
    assert mmvis("eval", folder / "valid.json", run / "results.json")[1] == scores


def test_a_split_of_a_newer_format_is_not_passed_over(mmvis, tmp_path):
    labels = write_labels(tmp_path / "mine", clips(5))
    assert mmvis("split", labels)[0] == 0
    edit_json(labels.with_name("valid.json"), lambda part: part["mmvis_split"].update(version=2))
    status, _, log = mmvis("split", labels, "--out", tmp_path / "other")
    assert status == 1 and "valid.json has format version 2" in log


def test_the_stretch_leaves_each_class_in_both_splits_and_follows_the_seed(mmvis, tmp_path):
    labels = write_labels(tmp_path / "dog", {"v": range(20)})
    assert mmvis("split", labels, "--gap", 0)[0] == 0
    assert frames_of(labels.parent)[1] == names("v", range(4, 8))
    labels = write_labels(tmp_path / "cat", {"w": range(10, 50)})
    assert mmvis("split", labels, "--seed", 1)[0] == 0
    expected = [names("w", range(10, 32), range(44, 50)), names("w", range(34, 42))]
    assert frames_of(labels.parent) == expected


@pytest.mark.parametrize(
    ("videos", "flags", "held"),
    [
        (dict.fromkeys("ab", range(10, 20)), (), 4),
        (dict.fromkeys("ab", range(10, 20)), ("--by", "videos"), 10),
        (dict.fromkeys("ab", range(2)), (), 2),  # too short to cut
        (dict.fromkeys("abc", range(10, 20)), (), 10),
        (dict.fromkeys("abc", range(10, 20)), ("--by", "time"), 6),
    ],
)
def test_videos_or_time(mmvis, tmp_path, videos, flags, held):
    assert mmvis("split", write_labels(tmp_path / "a", videos), *flags)[0] == 0
    assert len(frames_of(tmp_path / "a")[1]) == held


def test_what_cannot_be_split(mmvis, tmp_path):
    labels = write_labels(tmp_path / "a", {"v": range(2)})
    assert "too few frames" in mmvis("split", labels)[2]
    assert "only one video" in mmvis("split", labels, "--by", "videos")[2]
    assert "Give --keep the folder" in mmvis("split", labels, "--keep", tmp_path)[2]
    assert mmvis("split", labels, "--gap", 0)[0] == 0
    assert "would be lost" in mmvis("split", labels.with_name("train.json"))[2]


@pytest.mark.parametrize("seed", range(2))
def test_splits_stay_as_videos_and_frames_are_added(mmvis, tmp_path, seed):
    rng, folder = np.random.default_rng(seed), tmp_path / "a"
    videos, before = {"v0": range(20, 40, 2)}, [set(), set()]
    for step in range(1, 12):
        shuffled = {str(name): videos[name] for name in rng.permutation([*videos])}
        assert mmvis("split", write_labels(folder, shuffled), "--seed", seed)[0] == 0
        trained, held = now = frames_of(folder)
        assert before[0] <= trained and before[1] <= held and not trained & held
        assert mmvis("split", folder)[0] == 0 and frames_of(folder) == now
        for name, numbers in videos.items():
            files = sorted(names(name, numbers))
            sides = "".join("h" if f in held else "t" if f in trained else " " for f in files)
            assert "ht" not in sides and "th" not in sides
        before, name = now, str(rng.choice([*videos]))
        videos[name] = sorted({*videos[name], *rng.integers(10, 60, 3).tolist()})
        videos[f"v{step}"] = range(20, 26)
    assert 0.1 < len(held) / len(trained | held) < 0.3


def test_a_converted_folder_brings_its_split_into_the_next(mmvis, tmp_path):
    old, new, bare = (tmp_path / name for name in ("old", "new", "bare"))
    labels = write_labels(old, clips(20) | {"v": range(6, 46)})
    more = write_labels(tmp_path / "more", clips(5, first=20))
    assert mmvis("convert", more, labels, bare)[0] == mmvis("split", old, "--seed", 3)[0] == 0
    trained, held = frames_of(old)
    assert mmvis("convert", more, old, new)[0] == 0

    assert "stay in the split that their source gave" in mmvis("split", new, "--seed", 3)[2]
    assert frames_of(new)[0] >= trained and frames_of(new)[1] >= held
    assert len({name.split("/")[0] for name in frames_of(new)[1]}) == 5

    assert "new split" in mmvis("split", bare)[2] and frames_of(bare)[1] & trained
    assert mmvis("split", bare, "--keep", old)[0] == 0 and frames_of(bare) == frames_of(new)
    assert "Give one of them" in mmvis("split", bare, "--keep", old, "--fresh")[2]


def test_another_seed_is_another_split_and_says_what_it_moves(mmvis, tmp_path):
    labels = write_labels(tmp_path / "a", clips(20))
    assert mmvis("split", labels)[0] == 0
    assert "another --seed, which would be lost" in mmvis("split", labels, "--seed", 1)[2]
    status, _, log = mmvis("split", labels, "--seed", 1, "--out", tmp_path / "b")
    moved = frames_of(tmp_path / "a")[0] & frames_of(tmp_path / "b")[1]
    assert status == 0 and moved and all(name.split("/")[0] in log for name in moved)
    assert f"The split in {tmp_path / 'a'} trains on" in log and "--keep" in log


def test_a_lost_video_is_told_of_and_an_edited_part_is_kept(mmvis, tmp_path):
    folder, videos = tmp_path / "a", clips(5)
    assert mmvis("split", write_labels(folder, videos))[0] == 0
    name = min(frames_of(folder)[0]).split("/")[0]
    del videos[name]
    assert f"lack: {name}." in mmvis("split", write_labels(folder, videos))[2]
    edit_json(folder / "train.json", lambda content: content["annotations"].pop())
    assert "Moved the earlier train.json to" in mmvis("split", folder)[2]


def test_a_split_without_a_record_is_followed(mmvis, tmp_path):
    """As release 0.1.0 left it: the file's own records, in compact JSON."""
    labels = write_labels(tmp_path / "a", clips(10))

    def save(path, last):
        content = read_json(labels)
        kept = {"videos": content["videos"][last], "annotations": content["annotations"]}
        ids = [video["id"] for video in kept["videos"]]
        kept["annotations"] = [track for track in kept["annotations"] if track["video_id"] in ids]
        path.write_text(json.dumps(content | kept, separators=(",", ":")))

    save(labels.with_name("train.json"), slice(4))
    save(labels.with_name("valid.json"), slice(4, 5))
    save(labels, slice(10))
    trained, held = frames_of(labels.parent)
    assert mmvis("split", labels)[0] == 0
    assert frames_of(labels.parent)[0] > trained and frames_of(labels.parent)[1] > held


def write_pictures(folder, names, seeds=None):
    """As YOLO has them. Pictures with equal `seeds` have equal bytes."""
    for name, seed in zip(names, seeds or range(len(names)), strict=True):
        (path := folder / f"{name}.txt").parent.mkdir(parents=True, exist_ok=True)
        path.write_text("0 0.2 0.2 0.8 0.2 0.8 0.8 0.2 0.7")
        cv2.imwrite(str(folder / f"{name}.png"), np.full((64, 64, 3), seed, np.uint8))


def split_pictures(mmvis, tmp_path, *flags):
    """The log, and the names of the trained pictures and of the held-out ones."""
    if not (out := tmp_path / "out").exists():
        assert mmvis("convert", tmp_path / "in", out, "--classes", "a")[0] == 0
    status, _, log = mmvis("split", out, *flags)
    assert status == 0, log
    return log, *({name.split("/")[1][:-4] for name in part} for part in frames_of(out))


@pytest.mark.parametrize("by", ["name", "content"])
def test_copies_of_a_picture_stay_together(mmvis, tmp_path, by):
    mark = "_jpg.rf." if by == "name" else ""
    copies = [f"{name}{mark}{copy}" for name in "abcdefghij" for copy in "xyz"]
    write_pictures(tmp_path / "in", copies, None if mark else [ord(name[0]) for name in copies])
    _, trained, held = split_pictures(mmvis, tmp_path)
    assert len(held) == 6 and {name[0] for name in held}.isdisjoint(name[0] for name in trained)


def test_pictures_that_are_frames_of_a_video_are_split_by_time(mmvis, tmp_path):
    write_pictures(tmp_path / "in", [*(f"tank_{t}" for t in range(40)), *"abcde"])
    _, trained, held = split_pictures(mmvis, tmp_path)
    assert {name for name in held if "_" in name} == {f"tank_{t}" for t in range(32, 40)}
    assert {name for name in trained if "_" in name} == {f"tank_{t}" for t in range(30)}


def test_the_sources_split_is_kept_unless_a_fresh_one_is_asked_for(mmvis, tmp_path):
    folders = {t: "valid" if t % 4 == 0 else "train" for t in range(39)} | {39: "test"}
    write_pictures(tmp_path / "in", [f"{folder}/tank_{t}" for t, folder in folders.items()])
    log, *parts = split_pictures(mmvis, tmp_path)
    assert "from between trained ones" in log and "test split is in neither" in log
    for part, split in zip(parts, ("train", "valid"), strict=True):
        assert part == {f"tank_{t}" for t, folder in folders.items() if folder == split}
    assert mmvis("convert", tmp_path / "out", tmp_path / "again/out")[0] == 0
    assert [*split_pictures(mmvis, tmp_path / "again")[1:]] == parts
    _, *fresh = split_pictures(mmvis, tmp_path, "--fresh")
    assert fresh[1] == {f"tank_{t}" for t in range(32, 40)}
    assert [*split_pictures(mmvis, tmp_path)[1:]] == fresh


def test_renamed_videos_that_were_trained_on_stay_in_training(mmvis, tmp_path):
    videos = {f"clip{n}": range(2 * n + 2, 2 * n + 4) for n in range(10)}
    old = tmp_path / "old"
    assert mmvis("split", write_labels(old, videos))[0] == 0
    renamed = {f"day_{9 - n}": numbers for n, numbers in reversed([*enumerate(videos.values())])}
    labels = write_labels(new := tmp_path / "new", renamed)
    status, _, log = mmvis("split", labels, "--keep", old)
    assert status == 0 and "lack" not in log
    before, after = ({name[-8:] for name in frames_of(x)[0]} for x in (old, new))
    assert before == after
