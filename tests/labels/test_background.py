"""Labels from the background are the true masks, and footage that would spoil them is refused."""

from pathlib import Path

import numpy as np
import pytest

from mmvis import MmvisError
from mmvis.base.paths import PREVIEW
from mmvis.labels.annotations import read_annotations
from mmvis.labels.background.labelling import label_from_background
from mmvis.masks import rle
from mmvis.video.excerpt import Excerpt, Moment
from mmvis.video.files import VideoFile
from tests.tanks import HEIGHT, WIDTH, tank

KINDS = {
    "dark": {},
    "light": {"colours": [220], "floor": 50},
    "dark and light": {"colours": [30, 230], "floor": 125},
    "as bright as the floor": {"colours": [(40, 90, 235)], "floor": (200, 150, 60)},
    "of very different sizes": {"sizes": (2, 0.6, 1)},
    "one that rests": {"resting": 0.85},
    "a single one that rests": {"sizes": [1], "resting": 0.85},
    "with shadows": {"shadow": True},
    "at dusk": {"dusk": True},
    "after a blackout": {"blackout": 6},
    "never all apart": {"sizes": [0.8] * 16},
}


def labelled(folder, count, *videos, **more):
    label_from_background([*map(VideoFile, videos)], count, "fish", folder / "labels", **more)
    return read_annotations(folder / "labels/labels.json")


@pytest.mark.parametrize("kind", KINDS)
def test_each_label_is_one_animal_and_no_animal_is_left_as_background(tmp_path, kind):
    truth = tank(tmp_path / "tank.mp4", **KINDS[kind])
    labels, overlaps = labelled(tmp_path, truth.shape[1], tmp_path / "tank.mp4"), []
    assert len(labels.videos) >= 15 and (tmp_path / "labels" / PREVIEW).is_file()
    for picture in labels.videos:
        animals = truth[int(Path(picture.file_names[0]).stem)]
        covered = np.zeros((HEIGHT, WIDTH), bool)
        for track in picture.tracks:
            covered |= (mask := rle.to_bitmap(picture.boundaries(track.masks[0]), HEIGHT, WIDTH))
            if not track.crowd:
                overlaps.append(((animals & mask).sum((1, 2)) / (animals | mask).sum((1, 2))).max())
        assert ((animals & covered).sum((1, 2)) > 0.7 * animals.sum((1, 2))).all()
    assert np.median(overlaps) > 0.75 and np.mean(np.less(overlaps, 0.6)) < 0.02


@pytest.mark.parametrize(
    ("settings", "count", "cause"),
    [
        ({"pan": 2}, 3, "the camera or most of the scene moves"),
        ({"pan": 2, "sizes": [1]}, 1, "the camera or most of the scene moves"),
        ({"pace": 0}, 3, "nothing moves"),
        ({"pace": 0, "dusk": True}, 3, "nothing moves"),
        ({}, 2, "the commonest number of moving things is 3"),
        ({}, 4, "the commonest number of moving things is 3"),
        ({}, 30, "surely show 30 animals"),
        ({"resting": 1}, 3, "never moves"),
        ({"frames": 5}, 3, "needs 10 frames"),
    ],
)
def test_unsuitable_footage_is_refused_with_the_way_by_clicks(tmp_path, settings, count, cause):
    tank(video := tmp_path / "tank.mp4", **settings)
    with pytest.raises(MmvisError, match=f"Cannot learn from .*tank.mp4: .*{cause}.*mmvis label"):
        labelled(tmp_path, count, video)


def test_an_unsuitable_video_among_others_is_left_out_with_a_warning(tmp_path, caplog):
    tank(tmp_path / "still.mp4", pace=0), tank(tmp_path / "tank.mp4")
    (tmp_path / "empty.mp4").touch()
    labels = labelled(tmp_path, 3, *sorted(tmp_path.glob("*.mp4")))
    assert {Path(x.file_names[0]).parent.name for x in labels.videos} == {"tank"}
    assert "still.mp4: nothing moves" in caplog.text


def test_only_the_excerpt_is_labelled(tmp_path):
    tank(tmp_path / "tank.mp4")
    excerpt = Excerpt(Moment.parse("0.4"), Moment.parse("50f"))
    labels = labelled(tmp_path, 3, tmp_path / "tank.mp4", excerpt=excerpt)
    assert {int(Path(x.file_names[0]).stem) for x in labels.videos} <= {*range(10, 50)}
