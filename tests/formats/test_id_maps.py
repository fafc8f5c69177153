"""The MOTS and PNG writers share one rule for overlaps, and take a frame at a time."""

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from mmvis.formats.clips import TrackMask
from mmvis.formats.mots import write_mots
from mmvis.formats.png import write_meta, write_pngs
from tests.labels.conversion.formats import compressed
from tests.support import read_json


def columns(track, start, stop, **fields):
    bitmap = np.zeros((2, 6), bool)
    bitmap[:, start:stop] = True
    return TrackMask(track, "a", {"size": (2, 6), "counts": compressed(bitmap)}, **fields)


@pytest.mark.parametrize(
    ("scores", "row", "lost"),
    [
        ((None, None), [1, 1, 300, 300, -1, -1], (1, 0)),
        ((0.5, 0.5), [1, 1, 300, 300, -1, -1], (1, 0)),
        ((0.9, 0.5), [1, 1, 1, 1, -1, -1], (0, 1)),
    ],
)
def test_the_higher_score_keeps_a_pixel_and_else_the_smaller_mask(tmp_path, scores, row, lost):
    objects = [columns(1, 0, 4, score=scores[0]), columns(300, 2, 4, score=scores[1])]
    objects.append(columns(2, 3, 6, crowd=True))
    text = write_mots(tmp_path / "v.txt", iter([(7, objects)]), (6, 2), ["b", "a"])
    found = np.zeros((2, 6), int)
    for line in (tmp_path / "v.txt").read_text().splitlines():
        *numbers, counts = line.split()
        frame, id_, label, *size = map(int, numbers)
        assert (frame, label) == (7, 10 if id_ == 10000 else 2)
        found += coco.decode({"size": size, "counts": counts}).astype(int) * id_
    assert found[0].tolist() == [10000 if id_ < 0 else id_ for id_ in row]
    assert (tmp_path / "labels.txt").read_text() == "b\na\n"

    pngs = write_pngs(tmp_path / "v", iter([("x", objects)]), (6, 2))
    crowd = 0 if 300 in row else 255
    ids = np.asarray(Image.open(tmp_path / "v/x.png"))
    assert ids[0].tolist() == [crowd if id_ < 0 else id_ for id_ in row]
    assert (text.cut, text.hidden) == (pngs.cut, pngs.hidden) == lost
    write_meta(tmp_path, {"v": pngs.classes})
    assert read_json(tmp_path / "meta.json")["videos"]["v"]["objects"]["300"] == {"category": "a"}
