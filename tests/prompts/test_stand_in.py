import numpy as np

from mmvis.prompts.protocol import Hint, Step
from tests.prompts.stand_in import StandIn


def scene(shift):
    frame = np.zeros((40, 60, 3), np.uint8)
    frame[5:15, 5 + shift : 15 + shift] = 200, 0, 0
    frame[25:35, 40 - shift : 50 - shift] = 0, 0, 200
    return frame, frame[..., 0] > 0, frame[..., 2] > 0


def test_the_stand_in_segments_and_carries():
    model, (frame, blue, red) = StandIn(), scene(0)
    hints = Hint(on=((7, 7),)), Hint((38, 22, 52, 38)), Hint(off=((7, 7),), mask=blue | red)
    masks = [answer.mask for answer in model.segment(model.encode(frame), hints)]
    assert np.array_equal(masks, [blue, red, red])

    anchors = [{3: blue}, {8: scene(1)[2]}, {}, {3: None}]
    propagated = [*model.propagate(Step(scene(at)[0], known) for at, known in enumerate(anchors))]
    assert [sorted(answers) for answers in propagated] == [[3], [3, 8], [3, 8], [8]]
    assert np.array_equal([propagated[2][3].mask, propagated[2][8].mask], scene(2)[1:])
