"""Detection and tracking against the outputs of the original code."""

import io

import cv2
import msgspec
import numpy as np
import pytest
import torch
from pycocotools import mask as coco

from mmvis import load_config
from mmvis.checkpoint.classes import KNOWN
from mmvis.checkpoint.restore import restore_model
from mmvis.config.tracker import TrackerConfig
from mmvis.distributed.world import World
from mmvis.inference.datasets import track_dataset
from mmvis.inference.predictor import Predictor
from mmvis.labels.dataset import open_dataset
from mmvis.tracking.results import to_results
from tests.support import DEFAULT, GOLDEN, compute_on, needs_reference, on_each_device, read_json

pytestmark = needs_reference

LAST_PIXEL = np.array([0, 0, 1, 1])  # The original's boxes end at their last pixel.


def predictor_on(device, weights):
    config = load_config(DEFAULT, {"precision": "fp32", "data.frames_per_gpu": 3})
    model = restore_model(config, weights, KNOWN["ytvis2019"])
    return Predictor(model, config.data.test, config.data, compute_on(device))


@on_each_device
@pytest.mark.parametrize("frame", ["horse/00010.jpg", "fish-upright/00000.jpg"])
def test_stages(device, frame, formula_weights):
    stages = np.load(GOLDEN / "stages.npz")

    def check(name, ours):
        theirs = stages[f"{frame.split('/')[0]}/{name}"]
        difference = np.abs(ours.cpu().numpy().reshape(theirs.shape) - theirs).max()
        assert difference <= 1e-3 * np.abs(theirs).max(), name

    predictor = predictor_on(device, formula_weights)
    model, image = predictor.model, cv2.imread(str(GOLDEN / "frames" / frame))
    inputs = [x[:1].to(device) for x in predictor.prepare([image], image.shape[1::-1]).inputs]
    images, sizes, _ = inputs
    with torch.no_grad(), predictor.compute.backends():
        check("input", model.normalise(images, sizes)[0, :, ::8, ::8])
        pyramid = model.pyramid(images, sizes)
        for level, features in enumerate([*pyramid, pyramid[-1][..., ::2, ::2]], 2):
            check(f"p{level}", features[0, ::32])

        output = model.rpn(pyramid)
        logits, deltas = (x[0].split(output.counts) for x in output[:2])
        for level in range(3, 7):
            check(f"rpn_logits{level}", logits[level - 2].view(-1, 3).T)
            check(f"rpn_deltas{level}", deltas[level - 2].reshape(-1, 12).T)

        proposals = model.rpn.propose(output, sizes, model.test_cfg.rpn)
        boxes = proposals.boxes[0].cpu() - torch.tensor(LAST_PIXEL)
        theirs = torch.tensor(stages[f"{frame.split('/')[0]}/proposals"])[:, :4]
        rows = (theirs[:, None] - boxes).abs().sum(2).argmin(1)  # Near ties swap some rows.
        assert sorted(rows.tolist()) == list(range(200))
        check("proposals", boxes[rows])
        features = model.box_pooler(pyramid, *proposals)
        check("roi_features", features[0, rows, ::128])
        head = model.box_head(features)
        check("class_logits", head.logits[0, rows].roll(1, 1))
        theirs = stages[f"{frame.split('/')[0]}/box_deltas"].reshape(20, 41, 4)[:, 1:]
        difference = np.abs(head.deltas[0, rows[:20]].cpu().numpy() - theirs).max()
        assert difference <= 1e-3 * np.abs(theirs).max()

        found = model.detect(*inputs)
        check("embeddings", found.embeddings[0])
        check("mask_logits", found.masks[0].logit())


@on_each_device
def test_detections_and_tracks(device, formula_weights):
    dataset = open_dataset(str(GOLDEN / "clips.json"), str(GOLDEN / "frames"))
    tracker = load_config(DEFAULT).test_cfg.tracker
    tracked = track_dataset(predictor_on(device, formula_weights), tracker, dataset, World())

    detections = read_json(GOLDEN / "detections.json")
    for video, frames in tracked:
        for name, ours in zip(video.file_names, frames, strict=True):
            rows = {track - 1: row for row, track in enumerate(ours.track_ids())}
            assert sorted(rows) == sorted(theirs["track"] for theirs in detections[name])
            for theirs in detections[name]:
                row = rows[theirs["track"]]
                assert ours.labels[row] + 1 == theirs["label"]
                assert ours.boxes[row] - LAST_PIXEL == pytest.approx(theirs["box"], abs=0.05)
                assert ours.scores[row] == pytest.approx(theirs["score"], abs=1e-4)

    to_results(tracked, dataset.annotations, TrackerConfig()).write(file := io.BytesIO())
    results = msgspec.json.decode(file.getvalue())
    expected = read_json(GOLDEN / "results.json")
    assert len(results) == len(expected) == 40
    assert sum(any(are_twins(ours, theirs) for ours in results) for theirs in expected) >= 39


def are_twins(a, b):
    def outline(track):
        return track["video_id"], track["category_id"], [bool(m) for m in track["segmentations"]]

    if outline(a) != outline(b) or abs(a["score"] - b["score"]) > 2e-3:
        return False
    pairs = [pair for pair in zip(a["segmentations"], b["segmentations"], strict=True) if pair[0]]
    shared, union = (
        sum(int(coco.area(coco.merge(list(pair), intersect))) for pair in pairs)
        for intersect in (True, False)
    )
    return shared >= 0.98 * union
