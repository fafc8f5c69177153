"""With SAM 2.1 itself, a click changes the part that is clicked and no pixel far from it.

The boxes and points were read off the pictures by a model.
"""

from contextlib import closing, contextmanager

import cv2
import numpy as np
import pytest

from mmvis.base.errors import MmvisError
from mmvis.prompts import load_model
from mmvis.video.files import VideoFile
from mmvis.video.seeking import Seeker, index_of
from tests.editor import test_session
from tests.editor.scene import centre, truth
from tests.support import REFERENCE

DOG, MICE = REFERENCE / "data/clips/dog_and_person.mp4", REFERENCE / "data/animals/mice2/video.mp4"
LEASH, TAIL, HEAD = (520, 505, 720, 610), (680, 385, 770, 475), (430, 355, 535, 445)
PERSON = (200, 190, 440, 560)

needs_footage = pytest.mark.skipif(
    not (DOG.is_file() and MICE.is_file()), reason=f"no real videos in {REFERENCE}"
)


@pytest.fixture(scope="module")
def model():
    """It encodes each picture once, since that takes seconds."""
    try:
        sam = load_model()
    except MmvisError as error:
        pytest.skip(f"SAM 2.1 cannot be had: {error}")
    encode, known = sam.network.encode, {}

    def encode_once(frame):
        if (key := frame.tobytes()) not in known:
            known[key] = encode(frame)
        return known[key]

    sam.network.encode = encode_once
    return sam


@contextmanager
def editing(model, folder, video, *numbers):
    """Opens just these frames of a video."""
    (folder := folder / "frames").mkdir()
    with closing(Seeker(footage := VideoFile(video), index_of(footage))) as frames:
        for at, number in enumerate(numbers):
            cv2.imwrite(str(folder / f"{at}.png"), frames[number])
    with test_session.editing(folder, model=lambda: model) as editor:
        yield editor


def click(editor, frame, point, number=1, on=True):
    return editor.do("click", frame, object=number, category="animal", point=point, on=on)


def assert_changes_only(part, editor, frame, point, on, least=500):
    before = editor.mask(1, frame)
    click(editor, frame, point, on=on)
    after, (x1, y1, x2, y2) = editor.mask(1, frame), part
    changed = before != after
    assert (after[changed] == on).all() and after[point[::-1]] == on
    assert changed.sum() == changed[y1:y2, x1:x2].sum() > least


def test_a_click_outlines_a_ball(model, video, tmp_path):
    with editing(model, tmp_path, video, 0) as editor:
        click(editor, 0, centre("green", 0), None)
        found, true = editor.mask(1, 0), truth("green", 0)
    assert (found & true).sum() / (found | true).sum() > 0.85


@needs_footage
@pytest.mark.parametrize("made", ["clicked", "retouched", "propagated"])
def test_a_click_changes_one_part_of_the_dog(model, tmp_path, made):
    with editing(model, tmp_path, DOG, 6, 8) as editor:
        click(editor, 0, (590, 430), None)
        frame, leash, removed = 0, (683, 588), (TAIL, (725, 440))
        if made == "retouched":
            dab = {"points": [(745, 445)], "radius": 8, "erase": True}
            editor.do("stroke", object=1, category="animal", **dab)
        elif made == "propagated":
            editor.do("propagate", objects=[1], last=1)
            frame, leash, removed = 1, (673, 588), (HEAD, (470, 395))
        assert editor.mask(1, frame).sum() > 20_000
        for part, point, on in ((LEASH, leash, True), (*removed, False)):
            assert_changes_only(part, editor, frame, point, on)
            editor.do("undo")
        assert_changes_only(LEASH, editor, frame, leash, True)
        assert_changes_only(removed[0], editor, frame, removed[1], False)


@needs_footage
@pytest.mark.parametrize("point", [(330, 320), (340, 305)], ids=["on the dot", "beside it"])
def test_a_right_click_takes_the_person_off_the_dog(model, tmp_path, point):
    with editing(model, tmp_path, DOG, 6) as editor:
        click(editor, 0, (590, 430), None)
        dog = editor.mask(1, 0)
        assert_changes_only(PERSON, editor, 0, (330, 320), True)
        click(editor, 0, point, on=False)
        assert (editor.mask(1, 0) == dog).all()
        assert editor.masks(1, 0)["masks"][0]["clicks"].on == ((590, 430),)


@needs_footage
def test_a_new_object_parts_two_mice(model, tmp_path):
    right, left = [(325, 350), (360, 420), (350, 220)], [(235, 335), (228, 425)]
    with editing(model, tmp_path, MICE, 880) as editor:
        click(editor, 0, right[0], None)
        assert editor.mask(1, 0)[left[0][::-1]]
        assert click(editor, 0, left[0], None)["parted"] == [1]
        masks = np.array([editor.mask(1, 0), editor.mask(2, 0)])
    owners = [masks[:, y, x].tolist() for x, y in right + left]
    assert owners == [[True, False]] * 3 + [[False, True]] * 2 and not masks.all(0).any()
