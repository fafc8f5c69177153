import runpy

import pytest
import torch

from mmvis.checkpoint.weights import read_weights
from tests.support import GOLDEN


@pytest.fixture(scope="package")
def formula_file(tmp_path_factory):
    """The full-size weights that the reference outputs were made with, in the original's format."""
    path = tmp_path_factory.mktemp("golden") / "formula.pth"
    state = runpy.run_path(str(GOLDEN / "weights.py"))["state_dict"]()
    content = {"meta": {"epoch": 12, "iter": 92028}, "state_dict": state}
    torch.save(content, path, _use_new_zipfile_serialization=False)
    yield path
    path.unlink()


@pytest.fixture(scope="package")
def formula_weights(formula_file):
    return read_weights(formula_file)
