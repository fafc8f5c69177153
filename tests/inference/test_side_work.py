import os
from contextlib import closing

import numpy as np
import pytest
import torch

from mmvis.drawing.overlay import Mark, Style, draw
from mmvis.inference.side_work import side_processes
from mmvis.masks import rle
from mmvis.pipelines import overlay
from mmvis.video.movie import to_movie_frame

GPU = torch.device("cuda")

pytestmark = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs Linux")


@pytest.mark.parametrize(
    ("device", "cores", "writers", "count"),
    [(torch.device("cpu"), 16, 2, 0), (GPU, 1, 0, 0), (GPU, 5, 5, 3), (GPU, 16, 2, 3)],
)
def test_only_a_gpu_with_cores_to_spare_gets_processes(device, cores, writers, count):
    with closing(side_processes(device, cores, writers)) as processes:
        assert len(processes) == count


def test_a_process_has_the_tracker_ready_and_needs_no_torch():
    with closing(side_processes(GPU, 2)) as processes:
        imported = processes.call(eval, "[*__import__('sys').modules]")
    assert "mmvis.tracking.footage" in imported and "torch" not in imported


def test_a_process_draws_frames_of_any_size_as_they_are_drawn_here(monkeypatch):
    monkeypatch.delattr(overlay, "draw")
    rng, shapes = np.random.default_rng(0), [(2, 40, 60), (5, 301, 401), (1, 1, 1), (3, 40, 60)]
    with closing(side_processes(GPU, 2)) as processes:
        for shape in shapes:
            images = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
            masks = (rle.encode(rle.from_bitmap(x), *x.shape) for x in rng.random(shape) < 0.3)
            marks = [[Mark(n, f"fish {n}", (9, 9, 30, 20), mask)] for n, mask in enumerate(masks)]
            pairs, before = list(zip(images, marks, strict=True)), images.copy()
            drawn = processes.call(
                overlay._paint, [(x, [overlay.Panel(m, "7")]) for x, m in pairs], Style()
            )
            assert np.array_equal(drawn, [to_movie_frame(draw(*x, caption="7")) for x in pairs])
            assert np.array_equal(images, before)
