import numpy as np
import pytest

from mmvis.drawing.overlay import Mark, Style, draw
from mmvis.inference.outputs import painters as module
from mmvis.inference.outputs.painters import Painters
from mmvis.masks import rle
from mmvis.video.movie import to_movie_frame


@pytest.fixture
def painters():
    yield (made := Painters(1))
    made.close()


def check(painters, count, height, width):
    rng = np.random.default_rng(0)
    images = list(rng.integers(256, size=(count, height, width, 3), dtype=np.uint8))
    masks = map(rle.from_bitmap, rng.random((count, height, width)) < 0.3)
    marks = [[Mark(n, f"fish {n}", (9, 9, 30, 20), mask)] for n, mask in enumerate(masks)]
    expected = [
        to_movie_frame(draw(*pair, caption="7")) for pair in zip(images, marks, strict=True)
    ]
    before = np.array(images)
    assert np.array_equal(painters.paint(images, [(x, Style(), "7") for x in marks]), expected)
    assert np.array_equal(images, before)


def test_a_process_draws_frames_of_any_size_as_they_are_drawn_here(painters, monkeypatch):
    monkeypatch.delattr(module, "draw_on")
    for shape in [(2, 40, 60), (5, 91, 121), (1, 1, 1), (3, 40, 60)]:
        check(painters, *shape)


def test_the_frames_of_a_process_that_was_killed_are_drawn_here(painters):
    check(painters, 2, 40, 60)
    painters._all[0].process.kill()
    check(painters, 3, 40, 60)
    check(painters, 1, 40, 60)


def test_a_process_ends_once_its_command_is_gone(painters):
    (painter,) = painters._all
    painter.line.close()
    assert painter.process.wait() is not None
