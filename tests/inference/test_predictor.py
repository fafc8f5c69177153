from concurrent.futures import ThreadPoolExecutor
from threading import current_thread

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


def test_frames_that_run_side_by_side_give_what_they_give_alone(monkeypatch):
    config = load_config(TINY, {"test_cfg.rcnn.max_per_img": 2, "test_cfg.rcnn.score_thr": 0})
    model = start_model(config, ["thing"], starting_weights(config))
    predictor = Predictor(model, config.data.test, config.data, compute_on("cpu"), grows=True)
    monkeypatch.setattr("mmvis.base.limits.OBJECTS", 8)
    monkeypatch.setattr("mmvis.inference.predictor._LEAST_CROWD_SCORE", 0)
    frames = np.random.default_rng(0).integers(0, 256, (5, 36, 64, 3), np.uint8)
    batches, runs = [predictor.prepare([frame], (64, 36)) for frame in frames], []
    model_threads, before = set(), torch.get_num_threads()
    predictor.model.backbone.register_forward_hook(
        lambda *_: model_threads.add((current_thread().name[:13], torch.get_num_threads()))
    )
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            runs.append(list(predictor.detect(batches)))
        with ThreadPoolExecutor(1) as later:
            assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert ("mmvis-network", 1) in model_threads and ("mmvis-network", 2) not in model_threads
    assert max(len(frame.scores) for frame in runs[0]) > 2
    np.testing.assert_equal(*([tuple(frame) for frame in run] for run in runs))
