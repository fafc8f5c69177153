import cv2
import numpy as np
import pytest

from mmvis import FrameDetections, TrackedFrame, TrackedObject
from mmvis.drawing.overlay import Mark, Style, caption_of, draw, track_colour
from mmvis.drawing.tags import TagPlacer
from mmvis.drawing.trails import Trails
from mmvis.masks import rle
from mmvis.structures.video_tracks import measure_masks

GREY = np.full((120, 160, 3), 100, np.uint8)


def square(x, y):
    bitmap = np.zeros(GREY.shape[:2], bool)
    bitmap[y : y + 6, x : x + 6] = True
    return Mark(1, "zebrafish 1", (x, y, x + 6, y + 6), rle.from_bitmap(bitmap))


@pytest.mark.parametrize(("x", "y"), [(60, 60), (0, 0), (154, 114)])
def test_an_outline_leaves_the_object_as_it_is(x, y):
    image = draw(GREY, [square(x, y)], style=Style(outlines=True, ids=True))
    assert (image[y : y + 6, x : x + 6] == 100).all()
    assert tuple(image[y + 3, x - 1 if x else 6]) == track_colour(1)
    assert (image != 100).sum() < (draw(GREY, [square(x, y)]) != 100).sum() / 3


def test_a_trail_has_its_length_and_breaks_at_a_gap():
    trails = Trails(5)
    for frame in range(8):
        marks = trails.added_to([] if frame == 4 else [square(20 * frame, 60)])
    assert [line[:, 0].tolist() for line in marks[0].trail] == [[43, 63], [103, 123, 143]]
    row = (draw(GREY, marks) != 100).any(2)[62]
    assert row[[33, 53, 83, 113]].tolist() == [False, True, False, True]


def test_captions():
    times = [caption_of(7, time) for time in (None, 0.04, 59.999, 3723.5)]
    assert times == ["frame 7", "frame 7  0:00.04", "frame 7  1:00.00", "frame 7  1:02:03.50"]


def test_a_frame_draws_itself_and_shows_in_a_notebook():
    mark = square(60, 60)
    none, masks = np.zeros((1, 0)), [rle.encode(mark.mask, 120, 160)]
    found = np.array([mark.box], float), np.array([0.9]), np.array([0]), none, none, masks
    frame = TrackedFrame(
        7, 0.28, GREY, FrameDetections(*found, tracks=np.array([1])), ["zebrafish"], [0]
    )
    assert (frame.draw() == draw(GREY, [mark], caption="frame 7  0:00.28")).all()
    assert frame.draw()[:14, :100].max() > 200 and (GREY == 100).all()
    assert (cv2.imdecode(np.frombuffer(frame._repr_png_(), np.uint8), 1) == frame.draw()).all()


def test_a_tag_moves_aside_then_shrinks_and_at_last_hides_the_least():
    box, sizes = (40, 40, 50, 50), [(30, 10), (5, 10)]

    def placed(*others):
        return TagPlacer([box, *others], (100, 100)).place(box, sizes)

    assert placed() == placed((0, 0, 100, 100)) == (0, (40, 30, 70, 40))
    assert placed((45, 30, 50, 40)) == (0, (40, 50, 70, 60))
    assert placed((25, 30, 29, 60), (60, 30, 64, 60)) == (1, (40, 30, 45, 40))
    crowd = [(40, 30, 50, 40), (40, 50, 50, 60), (50, 40, 55, 50), (30, 40, 40, 60)]
    assert placed(*crowd) == (1, (35, 40, 40, 50))


def test_masks_that_are_decoded_together_are_as_each_alone():
    bitmaps = np.random.default_rng(0).random((5, 12, 16)) < [[[0.5]], [[0]], [[1]], [[0.1]], [[0]]]
    masks = [rle.encode(rle.from_bitmap(bitmap), 12, 16) for bitmap in bitmaps]
    together = [TrackedObject(1, "a", 0.9, (0, 0, 1, 1), mask) for mask in masks]
    assert np.array_equal([found.mask for found in together], bitmaps)
    marks = [Mark(n, "a", (0, 0, 1, 1), found.rle) for n, found in enumerate(together)]
    decoded = [mark._replace(mask=rle.decode(mark.mask)) for mark in marks]
    for others in (decoded, decoded[:2] + marks[2:]):
        assert np.array_equal(draw(GREY[:12, :16], marks), draw(GREY[:12, :16], others))
    shapes = measure_masks([mask["counts"] for mask in masks], (12, 16))
    alone = [(*x.centroid, x.area, x.orientation) for x in together]
    assert np.array_equal(shapes, alone, equal_nan=True)
