import cv2
import pytest

from tests.inference.support import CLASSES, random_checkpoint


@pytest.fixture(autouse=True)
def fixed_room(monkeypatch):
    """Random weights are sure of objects everywhere, and would fill any room that they got."""
    monkeypatch.setattr("mmvis.inference.predictor._LEAST_CROWD_SCORE", 2)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return random_checkpoint(tmp_path_factory.mktemp("model") / "model.pth", CLASSES)


@pytest.fixture
def frames(shapes):
    paths = sorted((shapes / "train/JPEGImages").glob("000[12]/*.jpg"))
    return [cv2.imread(str(path))[:101] for path in paths]  # of an odd height
