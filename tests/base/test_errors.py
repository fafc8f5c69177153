import numpy as np

from mmvis.base.errors import counted


def test_only_one_of_a_thing_is_singular():
    assert [counted(number, "class") for number in range(3)] == [
        "0 classes",
        "1 class",
        "2 classes",
    ]
    assert [counted(np.int64(number), "rank") for number in (1, 11)] == ["1 rank", "11 ranks"]
    assert [counted(number, "entry", "entries") for number in (1, 2)] == ["1 entry", "2 entries"]
