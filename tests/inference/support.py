import csv

import msgspec
import torch

from mmvis import load_config
from mmvis.checkpoint import native
from mmvis.checkpoint.building import fresh_model
from mmvis.checkpoint.containers import write_container
from tests.support import TINY_QUERIES, tiny_config

CLASSES = ["=1+1", 'mé, "b"']


def random_checkpoint(path, classes):
    """A model with random weights, which finds three objects in any frame."""
    torch.manual_seed(0)
    config = tiny_config(options={"test_cfg.rcnn.max_per_img": 3})
    model = fresh_model(config, classes, None)
    with torch.no_grad():
        model.box_head.classifier.weight *= 10
        model.box_head.classifier.bias[-1] = -5
    return _saved(path, model, config)


def random_queries(path, classes):
    """The same of the query model, whose scores lie on both sides of the default least score."""
    config = load_config(TINY_QUERIES, {"seed": 0})
    model = fresh_model(config, classes, None)
    with torch.no_grad():
        model.heads.classifier.weight *= 3
    return _saved(path, model, config)


def make_private(path):
    """Gives a checkpoint every kind of path that a run stores, each with the word "secret"."""
    content = torch.load(path)
    config = content["meta"]["config"]
    config |= {name: f"secret/{name}" for name in ("work_dir", "load_from", "resume_from")}
    config["model"]["pretrained"] = "https://secret.example/backbone.pth"
    splits = [config["data"][name] for name in ("train", "val", "test")]
    for split in (*splits, splits[0]["pictures"]):
        split |= {"ann_file": "/home/secret/labels.json", "img_prefix": "secret"}
    splits[0] |= {"ann_file": ["secret.json"] * 2, "img_prefix": ["secret"] * 2}
    splits[0]["augmentations"] = [{"type": "mine:Paste", "options": {"folder": "/secret/floors"}}]
    torch.save(content, path)
    return path


def _saved(path, model, config):
    settings = msgspec.to_builtins(config)
    meta = native.Meta(model.classes, model.geometry, settings, native.Progress(), [], 1)
    write_container(path, native.pack(meta, model.state_dict()))
    return path


def rows_of(out, name="tracks.csv"):
    with (out / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_same_tracks(ours, theirs):
    """Of two runs of TrackedFrames. Returns how many objects they have."""
    count = 0
    for a, b in zip(ours, theirs, strict=True):
        assert [(x.track, x.name) for x in a.objects] == [(x.track, x.name) for x in b.objects]
        for x, y in zip(a.objects, b.objects, strict=True):
            assert abs(x.score - y.score) <= 2e-3
            assert (x.mask & y.mask).sum() >= 0.98 * (x.mask | y.mask).sum()
        count += len(a.objects)
    return count
