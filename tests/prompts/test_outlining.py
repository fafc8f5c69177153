import numpy as np
import pytest

from mmvis.formats.prompts import Prompt
from mmvis.masks import rle
from mmvis.prompts.outlining import MOST_OFF, outline
from mmvis.prompts.protocol import Answer
from tests.prompts.stand_in import StandIn


class Watched(StandIn):
    def __init__(self):
        super().__init__()
        self.shapes, self.hints = [], []

    def encode(self, frame):
        self.shapes.append(frame.shape[:2])
        return frame

    def segment(self, encoded, hints):
        self.hints += hints
        return super().segment(encoded, hints)


def painted(boxes, size=(200, 100), colours=None):
    frame, masks = np.zeros((*size[::-1], 3), np.uint8), []
    for at, (x1, y1, x2, y2) in enumerate(boxes):
        frame[y1:y2, x1:x2] = colours[at] if colours else 200
        masks.append(np.zeros(size[::-1], bool))
        masks[-1][y1:y2, x1:x2] = True
    return frame, masks


def clicks(boxes):
    return [Prompt(points=(((x1 + x2) / 2, (y1 + y2) / 2),)) for x1, y1, x2, y2 in boxes]


def masks_of(model, frame, prompts, taken=None):
    taken = np.zeros(frame.shape[:2], bool) if taken is None else taken
    found = outline(model, frame, dict(enumerate(prompts)), taken)
    return [rle.to_bitmap(found[key].mask, *taken.shape) for key in sorted(found)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("clicked", [False, True])
def test_small_objects_share_crops_and_come_back_to_their_places(seed, clicked):
    rng, size = np.random.default_rng(seed), (720, 400) if seed % 2 else (840, 120)
    cells = [(x, y) for x in range(0, size[0], 40) for y in range(0, size[1], 40)]
    boxes = [(0, 0, 5, 7), (size[0] - 9, size[1] - 4, *size)]
    boxes += [(x, y, x + rng.integers(2, 38), y + 9) for x, y in rng.permutation(cells[1:-1])[:18]]
    (frame, masks), model = painted(boxes, size), Watched()
    prompts = clicks(boxes) if clicked else [*map(Prompt, boxes)]
    assert np.array_equal(masks_of(model, frame, prompts), masks)
    crops = [shape for shape in model.shapes if shape != frame.shape[:2]]
    assert len(model.shapes) - len(crops) == clicked and len(crops) <= len(boxes) // 2
    assert all(max(shape) <= size[0] / 2 for shape in crops)


def test_large_objects_need_one_encoding_and_few_negative_clicks():
    boxes = [(x, 0, x + 50, 60) for x in range(0, 600, 60)]
    (frame, masks), model = painted(boxes, (600, 100)), Watched()
    assert np.array_equal(masks_of(model, frame, clicks(boxes)), masks)
    assert model.shapes == [(100, 600)]
    assert model.hints[0].off == ((85, 30),) and len(model.hints) == len(boxes)


def test_objects_that_merge_are_asked_for_again_and_parted_between_their_clicks():
    boxes = [(x, 10, x + 20, 30) for x in range(0, 120, 20)]
    (frame, masks), model = painted(boxes), Watched()
    assert np.array_equal(masks_of(model, frame, clicks(boxes)), masks)
    assert [len(hint.off) for hint in model.hints] == [1] * 6 + [MOST_OFF] * 6


def test_the_smaller_box_wins_and_a_drawn_mask_is_left_whole():
    boxes = [(10, 10, 90, 90), (20, 20, 40, 40), (80, 80, 120, 95), (150, 0, 160, 10)]
    frame, (horse, rider, drawn, hidden) = painted(boxes)
    prompts = [Prompt(boxes[0]), Prompt(boxes[1]), Prompt(boxes[3])]
    found = masks_of(StandIn(), frame, prompts, drawn | hidden)
    assert np.array_equal(found, [horse & ~rider & ~drawn, rider])


def test_a_box_behind_another_yields_the_pixels_that_it_claims_weakly():
    frame, (front, behind) = painted([(10, 10, 60, 90), (40, 20, 80, 80)])

    class Overlapping(StandIn):
        def segment(self, encoded, hints):
            claims = np.uint8([80 * front, np.where(front, 20, 80) * behind])
            return [Answer(claim > 0, 0.9, claim) for claim in claims]

    found = masks_of(Overlapping(), frame, [Prompt((10, 10, 60, 90)), Prompt((40, 20, 80, 80))])
    assert np.array_equal(found, [front, behind & ~front])


@pytest.mark.parametrize(
    ("width", "height", "shape"),
    [(30, 200, (400, 400)), (90, 90, (500, 800)), (30, 300, (500, 800))],
)
def test_a_thin_box_gets_a_crop_if_it_fits_one(width, height, shape):
    boxes = [(300, 100, 300 + width, 100 + height)]
    (frame, masks), model = painted(boxes, (800, 500)), Watched()
    assert np.array_equal(masks_of(model, frame, [Prompt(boxes[0])]), masks)
    assert model.shapes == [shape]


def test_a_mask_loses_its_specks_and_what_lies_outside_its_box():
    frame, (body, limb, speck) = painted([(0, 0, 50, 50), (60, 0, 80, 20), (60, 40, 62, 42)])

    class Loose(StandIn):
        def segment(self, encoded, hints):
            return [Answer(body | limb | speck, 0.9)]

    [found] = masks_of(Loose(), frame, [Prompt((10.5, 0, 90, 60))])
    assert np.array_equal(found, (body | limb) & (np.arange(200) >= 10))


@pytest.mark.parametrize("length", [6, 400])
def test_an_unsure_click_is_tried_in_a_crop_which_must_hold_its_object(length):
    boxes = [(300, 50, 300 + length, 56)]
    frame, masks = painted(boxes, (800, 100))

    class Shortsighted(StandIn):
        def segment(self, encoded, hints):
            masks = [answer.mask for answer in super().segment(encoded, hints)]
            if encoded.shape == frame.shape:
                return [Answer(mask | (length < 10), 0.2) for mask in masks]
            return [Answer(mask, 0.9) for mask in masks]

    assert np.array_equal(masks_of(Shortsighted(), frame, clicks(boxes)), masks)
