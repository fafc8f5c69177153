import numpy as np
import pytest

from mmvis import train
from mmvis.inference import datasets
from mmvis.masks import rle
from mmvis.structures.detections import FrameDetections
from tests.support import tiny_config


@pytest.mark.parametrize("converged", [True, False])
def test_validation_names_plus_if_only_the_tracks_are_bad(
    shapes, tmp_path, monkeypatch, caplog, converged
):
    def perfect(predictor, dataset, videos, cores):
        """The true objects. A head that has not converged gives products far below zero."""
        for video in videos:
            for frame in range(len(video.file_names)):
                seen = [track for track in video.tracks if frame in track.visible_frames]
                masks = [video.boundaries(track.masks[frame]) for track in seen]
                boxes = np.array([rle.bounding_box(x, 128) for x in masks], np.float32)
                boxes[:, 2:] += boxes[:, :2]
                labels = np.array([track.category_id - 1 for track in seen])
                embeddings = 7 * np.eye(32)[[track.id % 16 for track in seen]]
                if not converged:  # Each frame's own part is opposed to every other frame's.
                    embeddings[:, 16:24] = 25 * (np.eye(8)[frame] - 1 / 8)
                texts = [rle.encode(x, 128, 128) for x in masks]
                scores = np.full(len(seen), 0.9)
                yield FrameDetections(boxes, scores, labels, np.eye(3)[labels], embeddings, texts)

    monkeypatch.setattr(datasets, "_detect", perfect)
    train(tiny_config(shapes, {"work_dir": tmp_path, "max_steps": 1}), validate=True)
    assert ("of 1.0 frames on average, with an AP of 0.000" in caplog.text) != converged
    assert ("Train with masktrack_r50_fpn_plus_youtubevos" in caplog.text) != converged
