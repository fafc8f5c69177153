import numpy as np
import pytest
import torch

from mmvis import load_config
from mmvis.checkpoint.start import start_model, starting_weights
from mmvis.inference.predictor import Predictor
from tests.support import TINY, compute_on


@pytest.mark.gpu
def test_a_lone_frame_is_halved_on_the_gpu_as_on_the_host():
    config = load_config(TINY)
    model = start_model(config, ["thing"], starting_weights(config))
    predictor = Predictor(model, config.data.test, config.data, compute_on("cuda", torch.float16))
    width, height = config.data.test.scales[0]
    frame = np.random.default_rng(0).integers(0, 256, (2 * height, 2 * width, 3), np.uint8)
    alone, among = (
        predictor.prepare([frame], (2 * width, 2 * height), rows).inputs[0][0, :height, :width]
        for rows in (1, 2)
    )
    assert alone.is_cuda and not among.is_cuda
    assert torch.equal(alone.cpu(), among)
