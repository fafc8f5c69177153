"""mmvis check's preview."""

import errno
import os

import cv2
import numpy as np

from mmvis.drawing.overlay import Mark, draw, track_colour
from mmvis.labels.annotations import read_annotations
from mmvis.labels.scenes import label_scenes
from mmvis.masks import rle
from tests.support import edit_json


def test_sound_labels_in_a_read_only_folder_have_no_faults(mmvis, own_shapes, monkeypatch):
    real = os.open

    def read_only(path, flags, *arguments, **options):
        if str(path).startswith(str(own_shapes)) and flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return real(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", read_only)
    labels, elsewhere = own_shapes / "valid.json", own_shapes.parent / "p.png"
    status, out, log = mmvis("check", labels)
    assert status == 0 and out.endswith("No faults.\n") and "no preview; --preview FILE" in log
    assert mmvis("check", labels, "--preview", elsewhere)[0] == 0 and elsewhere.exists()
    status, out, log = mmvis("check", labels, "--preview", own_shapes / "p.png")
    assert (status, out) == (1, "") and "Read-only file system" in log


def test_the_preview_never_takes_the_place_of_a_frame(mmvis, own_shapes):
    labels, frame = own_shapes / "valid.json", own_shapes / "valid/JPEGImages/0001/00000.jpg"
    before = frame.read_bytes()
    assert "is an input" in mmvis("check", labels, "--preview", frame)[1]
    assert frame.read_bytes() == before
    assert "Preview: " in mmvis("check", labels)[1] and "Preview: " in mmvis("check", labels)[1]
    assert not list(own_shapes.glob("previous_*"))


def test_an_empty_class_name_is_a_fault(mmvis, own_shapes):
    labels = edit_json(
        own_shapes / "valid.json", lambda file: file["categories"][1].update(name=" ")
    )
    status, out, _ = mmvis("check", labels)
    assert status == 1 and "category 2: the name is empty" in out


def test_objects_have_the_numbers_of_their_labels(own_shapes):
    def change(content):
        first = content["annotations"][0] | {"category_id": 1}
        content["annotations"] = [first | {"id": 7}, first | {"id": 8, "source_id": 2003}]

    annotations = read_annotations(edit_json(own_shapes / "valid.json", change))
    scene, _ = label_scenes(annotations, [None, None])
    assert [mark.text for mark in scene.marks(0)] == ["disc 7", "disc 2003"]


def test_tags_and_outlines_leave_small_objects_in_sight():
    ids = np.zeros((192, 256), np.uint8)
    for number in range(12):
        x, y = 100 + number % 4 * 26, 70 + number // 4 * 14
        cv2.rectangle(ids, (x, y), (x + 3, y + 3), number + 1, cv2.FILLED)
    marks = []
    for track, boundaries in rle.from_ids(ids).items():
        x, y, w, h = rle.bounding_box(boundaries, 192)
        marks.append(Mark(track, f"zebrafish larva {track}", (x, y, x + w, y + h), boundaries))
    image = draw(np.zeros((192, 256, 3), np.uint8), marks)
    for mark in marks:
        assert np.abs(image[ids == mark.track] - np.divide(track_colour(mark.track), 2)).max() <= 1
