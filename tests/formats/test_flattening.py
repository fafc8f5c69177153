"""Id maps that are made from runs equal those that are painted pixel by pixel."""

import numpy as np

from mmvis.formats.clips import TrackMask
from mmvis.formats.id_maps import CROWD, Flattener
from mmvis.masks import rle

HEIGHT, WIDTH = 5, 7


def test_runs_agree_with_painting():
    rng = np.random.default_rng(0)
    for count in [0, 1, 2, 5] * 20:
        # Some masks are empty, and some have runs of no pixels. The first is a crowd.
        masks = [np.sort(rng.integers(36, size=2 * rng.integers(4))) for _ in range(count)]
        objects = [
            TrackMask(n + 1, "fish", rle.encode(mask, HEIGHT, WIDTH), n / 10, crowd=n == 0)
            for n, mask in enumerate(masks)
        ]
        painted = np.zeros((HEIGHT, WIDTH), int)
        for one, mask in zip(objects, masks, strict=True):
            painted[rle.to_bitmap(mask, HEIGHT, WIDTH)] = CROWD if one.crowd else one.track
        flattener = Flattener()
        flat = flattener.flatten(objects[::-1], (WIDTH, HEIGHT))
        np.testing.assert_equal(flat.ids.repeat(flat.lengths), painted.ravel("F"))
        np.testing.assert_equal(flat.masks, rle.from_ids(painted))
        areas = [((painted == n).sum(), rle.area(x)) for n, x in enumerate(masks[1:], 2)]
        assert flattener.hidden == sum(left == 0 < area for left, area in areas)
        assert flattener.cut == sum(0 < left < area for left, area in areas)
